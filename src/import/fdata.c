/* fdata.c - BOLT's profiles. A place is a kind, a name and a hex offset.
 *
 *     1 main 2d 1 helper/1 0 0 87      a branch or fall-through: from, to, mispredictions, count
 *     1 main 2d 87                     samples, after a line that starts with "no_lbr"
 */
#include <inttypes.h>
#include <string.h>

#include "import/importer.h"

enum { KIND_OTHER_FILE = 0, KIND_FIRST_OF_MEMORY = 3, LAST_KIND = 5, MAX_UNKNOWN_PERCENT = 10 };

typedef struct {
    Importer *importer;
    Binary *binary;
    Lines *lines;
    bool has_samples;
    uint64_t known, unknown;   /* places, by their symbols */
    const char *first_unknown; /* with its line */
} Fdata;

/* BOLT's name for a function that it knows only from the unwind table ends with its address. */
static uint64_t address_of_symbol(Binary *binary, char *name)
{
    uint64_t address;
    if (scan_text(&name, "__BOLT_FDE_FUNCat") || scan_text(&name, "FUNCat0x"))
        return scan_hex(&name, &address) ? address : 0;
    const NamedCode *code = symbols_find_unique(&binary->symbols, name);
    return code ? code->address : 0;
}

/* 0 for a place that is not in the binary's own code. */
static uint64_t find_place(Fdata *fdata, char *name, uint64_t offset)
{
    uint64_t start = address_of_symbol(fdata->binary, name);
    if (start && binary_at_address(fdata->binary, start + offset).file) {
        fdata->known++;
        return start + offset;
    }
    if (!strstr(name, "@PLT") && !strstr(name, "__BOLT_") && !fdata->unknown++)
        fdata->first_unknown = arena_printf(&fdata->importer->arena, "'%.200s' in line %" PRIu64,
                                            name, fdata->lines->number);
    return 0;
}

static bool take_place(Fdata *fdata, char **text, uint64_t *kind, uint64_t *address, Error *err)
{
    static const char what[] = "a kind of place, from 0 to 5";
    uint64_t offset;
    if (!take_decimal(text, what, kind, err))
        return false;
    if (*kind > LAST_KIND)
        return error_set(err, "expected %s, but found %" PRIu64, what, *kind);
    char *name = take_word(text);
    if (!take_hex(text, "a hex offset", &offset, err))
        return false;
    *address = *kind != KIND_OTHER_FILE && *kind < KIND_FIRST_OF_MEMORY
                   ? find_place(fdata, name, offset)
                   : 0;
    return true;
}

static bool read_counts(Fdata *fdata, char *text, Error *err)
{
    Importer *importer = fdata->importer;
    uint64_t kind, other_kind, from = 0, to = 0, mispredictions, count;
    if (!take_place(fdata, &text, &kind, &from, err))
        return false;
    bool is_memory = kind >= KIND_FIRST_OF_MEMORY, is_branch = !is_memory && !fdata->has_samples;
    if (((is_memory || is_branch) && !take_place(fdata, &text, &other_kind, &to, err)) ||
        (is_branch && !take_decimal(&text, "a count of mispredictions", &mispredictions, err)) ||
        !take_decimal(&text, "a count", &count, err) || !expect_line_end(text, err) ||
        !importer_admit(importer, count, err))
        return false;
    if (is_branch && count && (from || to)) {
        vec_push(&importer->arena, &importer->edges, (ProfileSpan){from, to, count});
    } else if (!is_branch && !is_memory && count) {
        Stack stack = {0};
        stack_push(importer, &stack, binary_at_address(fdata->binary, from), false);
        stack_count(importer, &stack, count);
    }
    return true;
}

static bool read_line(Fdata *fdata, Error *err)
{
    char *text = past_blanks(fdata->lines->text);
    if (scan_text(&text, "boltedcollection"))
        return expect_line_end(text, err);
    if (!scan_text(&text, "no_lbr"))
        return read_counts(fdata, text, err);
    fdata->has_samples = true;
    return !fdata->importer->edges.count ||
           error_set(err, "samples cannot follow branches; import each file by itself");
}

bool read_fdata(Importer *importer, Lines *lines, Error *err)
{
    Fdata fdata = {.importer = importer, .binary = only_binary(importer), .lines = lines};
    if (!fdata.binary)
        return error_set(err, BOLT_NEEDS_BINARY);
    while (lines_next(lines, err))
        if (!read_line(&fdata, err))
            return lines_blame(lines, err);
    if (lines->failed || !fdata.unknown)
        return !lines->failed;
    const char *unknown = arena_printf(
        &importer->arena, "%" PRIu64 " of %" PRIu64 " places are not in %s, such as %s",
        fdata.unknown, fdata.known + fdata.unknown, fdata.binary->path, fdata.first_unknown);
    importer_notice(importer, "%s", unknown);
    return fdata.unknown * 100 <= (fdata.known + fdata.unknown) * MAX_UNKNOWN_PERCENT ||
           error_set(err, "%s; name the build that was measured, with its symbols", unknown);
}
