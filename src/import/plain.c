/* plain.c - hone's own form, for any profiler to write.
 *
 *     module PATH
 *     sample COUNT PLACE [CALLER...]      branch COUNT FROM TO      range COUNT FIRST LAST
 */
#include <inttypes.h>
#include <string.h>

#include "base/prefixes.h"
#include "import/importer.h"

typedef struct {
    Importer *importer;
    Binary *current;
    IndexMap declared; /* binaries, by the hashes of their paths and of their last parts */
} Plain;

static bool declare_module(Plain *plain, const char *path, Error *err)
{
    Importer *importer = plain->importer;
    if (!*path)
        return error_expected(err, "a path", path);
    Binary *binary = binary_named(importer, path, strlen(path), (Bytes){0});
    if (!binary_open(importer, binary))
        return error_set(err, "%s", vec_last(&importer->notices));
    const char *names[] = {path, basename(path)};
    for (size_t i = 0; i < COUNT(names); i++)
        map_put(&importer->arena, &plain->declared, hash_name(names[i], strlen(names[i])),
                binary->number);
    plain->current = binary;
    return true;
}

/* Moves past a module's name, if the place starts with one. */
static bool take_module(Plain *plain, char **place, Binary **binary, Error *err)
{
    char *mark = strchr(*place, '!');
    uint32_t number =
        mark ? map_get(&plain->declared, hash_name(*place, (size_t)(mark - *place))) : NO_INDEX;
    if (number != NO_INDEX) {
        *place = mark + 1;
        *binary = plain->importer->binaries.items[number];
    } else {
        *binary = plain->current ? plain->current : only_binary(plain->importer);
    }
    return *binary || error_set(err, "no module is named yet; put 'module PATH' before this line, "
                                     "or add one --binary FILE");
}

static bool find_symbol(Binary *binary, const char *name, uint64_t *address, Error *err)
{
    const NamedCode *code = symbols_find_unique(&binary->symbols, name);
    if (!code) {
        code = symbols_first(&binary->symbols, hash_name(name, strlen(name)));
        if (code && symbols_next(&binary->symbols, code))
            return error_set(err,
                             "%s has more than one '%.200s'; give the address, or the symbol "
                             "with /1, /2 and so on for local ones",
                             binary->path, name);
    }
    if (!code)
        return error_set(err, "%s has no symbol '%.200s'%s", binary->path, name,
                         strchr(name, '!')              ? "; name its module in a line before"
                         : *name >= '0' && *name <= '9' ? "; an address starts with 0x"
                                                        : "");
    *address = code->address;
    return true;
}

/* Cuts "+OFFSET" from the end of a symbol. C++ operators have other plus signs. */
static uint64_t cut_offset(char *place)
{
    char *plus = strrchr(place, '+'), *digits = plus ? plus + 1 : NULL;
    uint64_t offset = 0;
    if (!digits || !(scan_text(&digits, "0x") ? scan_hex : scan_decimal)(&digits, &offset) ||
        *digits)
        return 0;
    *plus = '\0';
    return offset;
}

/* `is_entry` tells a bare symbol, which cannot be a return address. */
static bool take_place(Plain *plain, char **text, Location *location, bool *is_entry, Error *err)
{
    char *place = take_word(text);
    Binary *binary;
    uint64_t number = 0;
    *location = (Location){0};
    *is_entry = false;
    if (!*place || !strcmp(place, "?"))
        return *place || error_expected(err, "a place", place);
    if (!take_module(plain, &place, &binary, err))
        return false;
    bool is_offset = scan_text(&place, "@");
    if (is_offset || starts_with(place, "0x")) {
        if (!take_hex(&place, "a hex number", &number, err))
            return false;
    } else {
        uint64_t offset = cut_offset(place);
        if (!find_symbol(binary, place, &number, err))
            return false;
        number += offset;
        *is_entry = !offset;
    }
    *location = is_offset ? binary_at_offset(plain->importer, binary, number)
                          : binary_at_address(binary, number);
    return location->file ||
           error_set(err, "%s has no code at %s 0x%" PRIx64 "%s", binary->path,
                     is_offset ? "offset" : "address", number,
                     is_offset ? "" : "; addresses are those in the file, as nm prints them");
}

static bool read_stack(Plain *plain, char *text, uint64_t count, Error *err)
{
    Stack stack = {0};
    do {
        Location location;
        bool is_entry;
        if (!take_place(plain, &text, &location, &is_entry, err))
            return false;
        if (count)
            stack_push(plain->importer, &stack, location, stack.depth && !is_entry);
    } while (!is_line_end(text));
    stack_count(plain->importer, &stack, count);
    return true;
}

static bool read_span(Plain *plain, char *text, bool is_branch, uint64_t count, Error *err)
{
    Location from, to;
    bool ignored;
    if (!take_place(plain, &text, &from, &ignored, err) ||
        !take_place(plain, &text, &to, &ignored, err) || !expect_line_end(text, err))
        return false;
    if (!is_branch &&
        (!from.file || from.file != to.file || to.address - from.address > MAX_RUN_BYTES))
        return error_set(err, "a range must run forwards within one module, for at most %d bytes",
                         MAX_RUN_BYTES);
    if (count)
        (is_branch ? collector_add_branch : collector_add_run)(&plain->importer->collector, from,
                                                               to, count);
    return true;
}

static bool read_line(Plain *plain, char *text, Error *err)
{
    const char *kind = take_word(&text);
    bool is_sample = !strcmp(kind, "sample"), is_branch = !strcmp(kind, "branch");
    uint64_t count;
    if (!strcmp(kind, "module"))
        return declare_module(plain, past_blanks(text), err);
    if (!is_sample && !is_branch && strcmp(kind, "range") != 0)
        return error_expected(err, "module, sample, branch or range", kind);
    if (!take_decimal(&text, "a count", &count, err) ||
        !importer_admit(plain->importer, count, err))
        return false;
    return is_sample ? read_stack(plain, text, count, err)
                     : read_span(plain, text, is_branch, count, err);
}

bool read_plain(Importer *importer, Lines *lines, Error *err)
{
    Plain plain = {.importer = importer};
    while (lines_next(lines, err))
        if (!read_line(&plain, lines->text, err))
            return lines_blame(lines, err);
    return !lines->failed;
}
