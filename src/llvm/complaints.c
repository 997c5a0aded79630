/* A complaint is a sentence, and then the values that it is about as LLVM prints them. The file may
 * spell those otherwise. So an instruction is found in LLVM's print of its function, and is then
 * looked for in the file by its first word: "%sum", or the third "store". */
#include "llvm/complaints.h"

#include <ctype.h>
#include <string.h>

#include "base/prefixes.h"
#include "llvm/texts.h"

static const char *indented(const char *line)
{
    return line + strspn(line, " \t");
}

static size_t word_length(const char *word)
{
    if (word[0] && word[1] == '"')
        return 2 + strcspn(word + 2, "\"\n");
    return strcspn(word, " \t\n=(,;");
}

static bool is_same_word(const char *a, const char *b)
{
    return word_length(a) == word_length(b) && memcmp(a, b, word_length(a)) == 0;
}

/* Numbers of attributes and metadata differ from one print to another. */
static bool is_same_instruction(const char *a, const char *b)
{
    size_t length = strcspn(a, "#!\n");
    return length == strcspn(b, "#!\n") && memcmp(a, b, length) == 0;
}

static bool is_sentence(const char *line)
{
    return isupper((unsigned char)*line) ||
           (islower((unsigned char)*line) && !starts_with(line, "label ") &&
            !starts_with(line, "ptr") && line[strcspn(line, "%@\n")] == '\n' &&
            line[strcspn(line, " \n")] == ' ' && !isdigit((unsigned char)line[1]));
}

/* The last instruction of the first complaint: a use follows the value that it uses. */
static const char *blamed_instruction(const char *complaint)
{
    const char *blamed = NULL;
    for (const char *line = next_line(complaint); *line && !is_sentence(line);
         line = next_line(line))
        if (starts_instruction(line))
            blamed = indented(line);
    return blamed;
}

static const char *find_definition(const char *source, uint32_t number)
{
    for (const char *line = source; *line; line = next_line(line))
        if (is_same_word(indented(line), "define") && number-- == 0)
            return line;
    return NULL;
}

/* Passes over a label on the same line. */
static const char *first_word(const char *line)
{
    const char *word = indented(line);
    size_t length = word_length(word);
    return length && word[length - 1] == ':' ? indented(word + length) : word;
}

static bool calls_debug_intrinsic(const char *line)
{
    return memmem(line, strcspn(line, "\n"), "@llvm.dbg.", strlen("@llvm.dbg."));
}

static const char *find_instruction(const char *definition, const char *printed, const char *blamed)
{
    uint32_t earlier = 0;
    for (; *printed && !is_same_instruction(indented(printed), blamed);
         printed = next_line(printed))
        earlier += is_same_word(indented(printed), blamed);
    for (const char *line = next_line(definition); *printed && *line && *indented(line) != '}';
         line = next_line(line))
        if (is_same_word(first_word(line), blamed) && !calls_debug_intrinsic(line) &&
            earlier-- == 0)
            return line;
    return definition;
}

/* The line that declares the first global that the complaint names. */
static const char *find_global(const char *source, const char *complaint)
{
    const char *name = strchr(complaint, '@');
    if (!name)
        name =
            strcasestr(complaint, "module flag") ? "!llvm.module.flags" : strstr(complaint, "\n!");
    for (const char *line = source; name && *line; line = next_line(line)) {
        const char *word = indented(line);
        if (is_same_word(word, "declare") || is_same_word(word, "define"))
            word += strcspn(word, "@\n");
        if (is_same_word(word, name + (*name == '\n')))
            return line;
    }
    return NULL;
}

static uint32_t line_number(const char *source, const char *place)
{
    uint32_t number = 1;
    for (const char *line = source; line < place; line = next_line(line))
        number++;
    return number;
}

static const char *find_place(const char *source, const char *complaint, IrValue function,
                              uint32_t number)
{
    const char *definition = function ? find_definition(source, number) : NULL;
    if (!definition)
        return find_global(source, complaint);
    const char *blamed = blamed_instruction(complaint);
    return blamed ? find_instruction(definition, llvm.PrintValueToString(function), blamed)
                  : definition;
}

bool report_complaint(Unit *unit, const char *source, const char *complaint, Error *err)
{
    Definitions definitions = list_definitions(unit);
    uint32_t number = 0;
    while (number < definitions.count &&
           !llvm.VerifyFunction(definitions.items[number].value, IR_ReturnStatusAction))
        number++;
    const Definition *faulty = number < definitions.count ? &definitions.items[number] : NULL;
    const char *place =
        source ? find_place(source, complaint, faulty ? faulty->value : NULL, number) : NULL;
    error_set(err, "%.*s", (int)strcspn(complaint, "\n"), complaint);
    if (faulty)
        error_wrap(err, "in %.200s", faulty->name);
    if (place)
        return error_wrap(err, "%s:%u", unit->options->path, line_number(source, place));
    return error_wrap(err, "%s", unit->options->path);
}
