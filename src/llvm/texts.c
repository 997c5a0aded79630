#include "llvm/texts.h"

#include <string.h>

#include "base/bytes.h"
#include "base/prefixes.h"

const char *next_line(const char *line)
{
    const char *end = strchrnul(line, '\n');
    return *end ? end + 1 : end;
}

/* Debug records and the further lines of an instruction are indented more, but for a "]". */
bool starts_instruction(const char *line)
{
    return line[0] == ' ' && line[1] == ' ' && line[2] != ' ' && line[2] != ']';
}

const char *next_definition(const char *listing)
{
    do
        listing = next_line(listing);
    while (*listing && !starts_with(listing, "define "));
    return listing;
}

/* Up to the attached metadata, whose numbers say nothing by themselves. */
static void append_line(Buffer *text, const char *line)
{
    const char *start = line + strspn(line, " "), *end = start;
    for (bool is_quoted = false; *end && *end != '\n'; end++) {
        is_quoted ^= *end == '"';
        if (!is_quoted && end[0] == ',' && end[1] == ' ' && end[2] == '!')
            break;
    }
    write_bytes(text, start, end - start);
}

/* Makes one line of the next instruction, and returns what follows it. */
static const char *take_instruction(const char *line, Buffer *text)
{
    while (*line && !starts_instruction(line))
        line = next_line(line);
    text->size = 0;
    append_line(text, line);
    for (line = next_line(line);
         *line == ' ' && !starts_instruction(line) && !starts_with(line, "    #");
         line = next_line(line)) {
        write_byte(text, ' ');
        append_line(text, line);
    }
    write_byte(text, 0);
    return line;
}

void add_texts(IrBody *body, const char *definition)
{
    FrontInstruction *next = (FrontInstruction *)body->result->instructions;
    const char *line = definition;
    Buffer text = {0};
    EACH_BLOCK (block, body->function) {
        EACH_INSTRUCTION (instruction, block) {
            line = take_instruction(line, &text);
            if (!is_marker(instruction))
                next++->text = arena_copy(body->keep, text.data, text.size, 1);
        }
    }
    buffer_free(&text);
}
