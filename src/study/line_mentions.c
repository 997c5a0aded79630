#include "study/line_mentions.h"

#include <ctype.h>
#include <string.h>
#include <xxhash.h>

#include "base/hash.h"
#include "base/map.h"
#include "base/prefixes.h"
#include "debug/paths.h"
#include "study/outline.h"

enum { MAX_ADDED_HEADERS = 4096 };

typedef struct {
    VEC(const char *) files;
    IndexMap known_files; /* by the hash of the path */
    uint32_t most_files;
    Passages passages;
    Arena *arena;
} Library;

typedef struct {
    Library *library;
    LineKey line;
    Passage function, macro; /* those at hand; `first` is 0 if there is none */
    uint32_t braces, parentheses;
    bool has_parameters, is_in_comment;
} Scanner;

static void add_file(Library *library, const char *path)
{
    map_put(library->arena, &library->known_files, hash_text(path), 0);
    vec_push(library->arena, &library->files, path);
}

/* Debug information names no header that has only macros. */
static void follow_include(Scanner *scanner, const char *text)
{
    Library *library = scanner->library;
    Arena *arena = library->arena;
    const char *open = strchr(text, '"'), *close = open ? strchr(open + 1, '"') : NULL;
    if (!close || library->files.count >= library->most_files)
        return;
    const char *folder = path_folder(arena, library->files.items[scanner->line >> 32]);
    const char *name = arena_printf(arena, "%.*s", (int)(close - open - 1), open + 1);
    const char *path = path_simplify(arena, path_join(arena, folder, name));
    if (map_get(&library->known_files, hash_text(path)) == NO_INDEX)
        add_file(library, path);
}

static void end_passage(Scanner *scanner, Passage *passage)
{
    passage->last = scanner->line;
    if (passage->brace)
        vec_push(scanner->library->arena, &scanner->library->passages, *passage);
    *passage = (Passage){0};
}

static const char *skip_blanks(const char *text)
{
    return text + strspn(text, " \t");
}

static const char *read_word(Scanner *scanner, const char *text, size_t length)
{
    Arena *arena = scanner->library->arena;
    const char *next = text + length;
    Mention mention = {XXH3_64bits(text, length), (uint32_t)scanner->line,
                       *skip_blanks(next) == '(' || *next == '<' || starts_with(next, "::<")};
    Passage *macro = &scanner->macro, *function = &scanner->function;
    if (macro->first) {
        vec_push(arena, macro->names.count ? &macro->mentions : &macro->names, mention);
    } else if (scanner->braces) {
        vec_push(arena, &function->mentions, mention);
    } else {
        function->first = function->first ? function->first : scanner->line;
        function->is_operator |= length == strlen("operator") && starts_with(text, "operator");
        if (scanner->parentheses || mention.is_call)
            vec_push(arena, scanner->parentheses ? &function->mentions : &function->names, mention);
    }
    return next;
}

/* Braces with no parameters before them are those of a type or a namespace. */
static void read_outer_sign(Scanner *scanner, char sign)
{
    scanner->has_parameters |= sign == '(';
    scanner->parentheses += (sign == '(') - (sign == ')' && scanner->parentheses);
    if (sign != '{' && sign != '}' && sign != ';')
        return;
    if (sign == '{' && scanner->has_parameters && scanner->function.first) {
        scanner->function.brace = scanner->line;
        scanner->braces = 1;
    } else {
        end_passage(scanner, &scanner->function);
    }
    scanner->has_parameters = false;
    scanner->parentheses = 0;
}

static void read_sign(Scanner *scanner, char sign)
{
    if (scanner->macro.first)
        return;
    if (!scanner->braces)
        read_outer_sign(scanner, sign);
    else if (sign == '{')
        scanner->braces++;
    else if (sign == '}' && --scanner->braces == 0)
        end_passage(scanner, &scanner->function);
}

static const char *skip_quoted(const char *text)
{
    char quote = *text++;
    for (; *text && *text != quote; text++)
        text += text[0] == '\\' && text[1];
    return text + (*text == quote);
}

static const char *read_token(Scanner *scanner, const char *text)
{
    if (scanner->is_in_comment) {
        const char *end = strstr(text, "*/");
        scanner->is_in_comment = !end;
        return end ? end + 2 : "";
    }
    if (text[0] == '/' && (text[1] == '/' || text[1] == '*')) {
        scanner->is_in_comment = text[1] == '*';
        return scanner->is_in_comment ? text + 2 : "";
    }
    /* An apostrophe may also start a lifetime, or part digits. */
    if (*text == '"' || (*text == '\'' && text[1] && (text[1] == '\\' || text[2] == '\'')))
        return skip_quoted(text);
    size_t length = word_length(text);
    if (length)
        return isdigit((unsigned char)*text) ? text + length : read_word(scanner, text, length);
    read_sign(scanner, *text);
    return text + 1;
}

/* Any directive reads like a macro, but only a definition is kept. */
static const char *start_directive(Scanner *scanner, const char *text)
{
    scanner->macro = (Passage){.first = scanner->line, .is_macro = true};
    if (starts_with(text, "define"))
        scanner->macro.brace = scanner->line;
    else if (starts_with(text, "include"))
        follow_include(scanner, text);
    return text + word_length(text);
}

static void read_line(Scanner *scanner, const char *line)
{
    const char *text = skip_blanks(line);
    bool is_plain = !scanner->is_in_comment && !scanner->macro.first;
    if (is_plain && *text == '#')
        text = start_directive(scanner, skip_blanks(text + 1));
    if (is_plain && *line == '}') /* the alternatives of an #if may each have opened a brace */
        scanner->braces = MIN(scanner->braces, 1);
    while (*text)
        text = read_token(scanner, text);
    if (scanner->macro.first && (!*line || line[strlen(line) - 1] != '\\'))
        end_passage(scanner, &scanner->macro);
}

Passages read_passages(const Search *search, const char *const *files, uint32_t file_count,
                       Arena *arena)
{
    Library library = {.most_files = file_count + MAX_ADDED_HEADERS, .arena = arena};
    Arena scratch = {0};
    for (uint32_t file = 0; file < file_count; file++)
        add_file(&library, files[file]);
    for (uint32_t file = 0; file < library.files.count; file++) {
        Scanner scanner = {.library = &library};
        SourceText text;
        if (source_text_read(&text, search, library.files.items[file], &scratch))
            for (uint32_t i = 0; i < text.lines.count; i++) {
                scanner.line = line_key(file, i + 1);
                read_line(&scanner, text.lines.items[i]);
            }
        end_passage(&scanner, &scanner.function);
        arena_reset(&scratch);
    }
    arena_free(&scratch);
    return library.passages;
}
