#include "formats/tracefile.h"

#include <inttypes.h>
#include <string.h>

#include "base/string_table.h"
#include "formats/digits.h"
#include "report/names.h"

/* genhtml stops at a file that it cannot open, such as one of Rust's standard library. If no source
 * is here at all, the tracefile must be meant for another machine, and keeps them all. */
void find_traced_files(Study *study, const char **paths, uint32_t count, Arena *arena)
{
    const char **found = arena_array(arena, const char *, count), *missing = NULL;
    uint32_t found_count = 0, missing_count = 0;
    for (uint32_t i = 0; i < count; i++) {
        if (!paths[i])
            continue;
        found[i] = find_source_file(&study->search, paths[i], arena);
        missing = missing || found[i] ? missing : paths[i];
        ++*(found[i] ? &found_count : &missing_count);
    }
    for (uint32_t i = 0; i < count && found_count > 0; i++)
        paths[i] = found[i];
    if (missing)
        study->notify(
            arena_printf(arena, "cannot find %u of %u source files, such as %s%s; see --source-dir",
                         missing_count, missing_count + found_count, missing,
                         found_count ? ", so they are left out" : ""));
}

/* lcov ends a name at a comma, and takes functions with one name in one file for the same. */
static const char *function_name(const CoveredEntry *function, StringTable *used, Arena *scratch)
{
    char *name = display_text(scratch, function->name);
    for (char *comma = name; (comma = strchr(comma, ','));)
        *comma = ';';
    if (string_is_new(used, name, scratch))
        return name;
    return arena_printf(scratch, "%s:%u", name, function->line);
}

static void write_functions(const TracedFile *file, FILE *out, Arena *scratch)
{
    const CoveredEntry *functions = file->functions.items;
    const char **names = arena_array(scratch, const char *, file->functions.count);
    StringTable used = {0};
    uint32_t hit = 0;
    for (uint32_t i = 0; i < file->functions.count; i++) {
        names[i] = function_name(&functions[i], &used, scratch);
        fprintf(out, "FN:%u,%s\n", functions[i].line, names[i]);
    }
    for (uint32_t i = 0; i < file->functions.count; i++) {
        fprintf(out, "FNDA:%" PRIu64 ",%s\n", functions[i].calls, names[i]);
        hit += functions[i].calls > 0;
    }
    fprintf(out, "FNF:%u\nFNH:%u\n", file->functions.count, hit);
}

static void write_branches(const TracedFile *file, FILE *out)
{
    uint32_t hit = 0;
    VEC_EACH (way, &file->ways) {
        put_decimal(out, "BRDA:", way->line);
        put_decimal(out, ",", way->block);
        put_decimal(out, ",", way->way);
        if (way->was_reached)
            put_decimal(out, ",", way->count);
        fputs(way->was_reached ? "\n" : ",-\n", out);
        hit += way->was_reached && way->count > 0;
    }
    fprintf(out, "BRF:%u\nBRH:%u\n", file->ways.count, hit);
}

void write_traced_file(const TracedFile *file, FILE *out, Arena *scratch)
{
    uint32_t hit = 0;
    fprintf(out, "TN:\nSF:%s\n", display_text(scratch, file->path));
    write_functions(file, out, scratch);
    write_branches(file, out);
    VEC_EACH (line, &file->lines) {
        put_decimal(out, "DA:", line->line);
        put_decimal(out, ",", line->count);
        putc_unlocked('\n', out);
        hit += line->count > 0;
    }
    fprintf(out, "LF:%u\nLH:%u\nend_of_record\n", file->lines.count, hit);
}
