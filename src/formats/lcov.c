/* lcov.c - a tracefile as lcov 1.16 reads it, with one record for each source file:
 *
 *     SF:/src/parse.c
 *     FN:10,parse        a function and its line
 *     FNDA:1,parse       how often it was entered
 *     BRDA:12,0,1,97     line 12's branch 0 went its way 1 97 times; `-` if it was never reached
 *     DA:12,100          how often line 12 ran
 *     end_of_record
 */
#include <inttypes.h>
#include <string.h>

#include "base/string_table.h"
#include "debug/source_text.h"
#include "formats/digits.h"
#include "formats/export.h"
#include "profile/graph_index.h"
#include "report/names.h"
#include "study/call_sites.h"
#include "study/line_counts.h"

/* A conditional or indirect jump of the machine code, with its ways. */
typedef struct {
    const LineCount *line;
    uint32_t number; /* in the order of finding, which sorting keeps within a line */
    uint32_t way_count;
    const ProfileEdge *ways;
    bool was_reached;
} Branch;

typedef struct {
    Study *study;
    FILE *out;
    SourceCounts counts;
    VEC(Branch) branches; /* sorted by line */
    const char **paths;   /* by file; NULL if it is left out */
    uint32_t next_function, next_branch;
    Arena arena, scratch;
} Writer;

static bool is_system_library(const char *path)
{
    return strncmp(path, "/usr/lib/", 9) == 0 || strncmp(path, "/usr/lib64/", 11) == 0 ||
           strncmp(path, "/lib/", 5) == 0 || strncmp(path, "/lib64/", 7) == 0 || path[0] == '[';
}

/* A file with both modes has both taken: each is of other runs. */
static bool tells_coverage(const ProfileModule *module)
{
    return module->mode == PROFILE_EXACT || module->mode == PROFILE_COVER;
}

/* System libraries have to be asked for: their debug information is often at hand, but they are
 * seldom what was tested. */
static bool choose_modules(Study *study, const ExportOptions *options, uint32_t busiest,
                           IndexVec *modules, Error *err)
{
    const ProfileModule *all = study->profile.modules.items;
    for (uint32_t i = 0; i < study->profile.modules.count; i++) {
        bool is_main = memcmp(all[i].identity, all[busiest].identity, sizeof all->identity) == 0;
        if (export_selects(study, options, i) && tells_coverage(&all[i]) &&
            (options->modules.count > 0 || is_main || !is_system_library(all[i].path)))
            vec_push(&study->arena, modules, i);
    }
    return modules->count > 0 ||
           error_set(err,
                     "coverage needs all that ran, and %s was recorded with --mode %s; record "
                     "with --mode cover or exact",
                     all[busiest].path, profile_mode_name(all[busiest].mode));
}

static void tell_of_skipped(Study *study, const ExportOptions *options, const IndexVec *chosen)
{
    uint32_t selected = 0, taken = 0;
    VEC_EACH (index, chosen) {
        const ProfileModule *module = &study->profile.modules.items[*index];
        taken += module->mode == PROFILE_EXACT ||
                 !profile_find_in_mode(&study->profile, module->identity, PROFILE_EXACT);
    }
    for (uint32_t i = 0; i < study->profile.modules.count; i++)
        selected += export_selects(study, options, i) && study_is_best(study, i);
    if (selected > taken)
        study->notify(arena_printf(&study->arena,
                                   "left out %u of %u modules: system libraries that --module "
                                   "does not name, or those with only bursts or samples",
                                   selected - taken, selected));
}

static void add_branch(Writer *writer, uint32_t module, const ProfileBlock *block,
                       const ProfileEdge *ways, uint32_t way_count)
{
    const SourceRow *row =
        source_row_at(study_source(writer->study, module, ALL_CODE), last_instruction(block));
    if (!row || row->position.file == NO_INDEX || way_count < 2)
        return;
    const LineCount *line = find_line_count(&writer->counts.lines,
                                            writer->counts.file_numbers[module][row->position.file],
                                            row->position.line);
    if (line)
        vec_push(&writer->arena, &writer->branches,
                 (Branch){line, writer->branches.count, way_count, ways, block->count > 0});
}

/* Where several jumps share a dispatch block, nothing tells which of them went where. */
static void add_branches(Writer *writer, uint32_t module, const ProfileFunction *function)
{
    const uint32_t *first_edges = find_first_edges(function, &writer->scratch);
    const uint32_t *ways_in = count_ways_in(function, &writer->scratch);
    const ProfileEdge *edges = function->edges.items;
    for (uint32_t i = 0; i < function->blocks.count; i++) {
        const ProfileBlock *block = &function->blocks.items[i];
        uint32_t fork = block->end == PROFILE_END_BRANCH ? i : NO_INDEX;
        if (block->end == PROFILE_END_INDIRECT_JUMP && first_edges[i] < first_edges[i + 1] &&
            ways_in[edges[first_edges[i]].to] == 1)
            fork = edges[first_edges[i]].to;
        if (fork != NO_INDEX)
            add_branch(writer, module, block, &edges[first_edges[fork]],
                       first_edges[fork + 1] - first_edges[fork]);
    }
    arena_reset(&writer->scratch);
}

static int compare_branches(const void *a, const void *b)
{
    const Branch *first = a, *second = b;
    if (first->line != second->line)
        return first->line < second->line ? -1 : 1;
    return compare_numbers(first->number, second->number);
}

static void find_branches(Writer *writer, const IndexVec *modules)
{
    VEC_EACH (module, modules) {
        if (!writer->counts.file_numbers[*module])
            continue;
        VEC_EACH (function, &study_graphs(writer->study, *module, ALL_CODE)->functions)
            if (function->blocks.count > 0)
                add_branches(writer, *module, function);
    }
    vec_sort(&writer->branches, compare_branches);
}

/* genhtml stops at a file that it cannot open, such as one of Rust's standard library. If no source
 * is here at all, the tracefile must be meant for another machine, and keeps them all. */
static void find_paths(Writer *writer)
{
    const char **recorded = writer->counts.files.items, *missing = NULL;
    uint32_t found_count = 0, missing_count = 0;
    writer->paths = arena_array(&writer->arena, const char *, writer->counts.files.count);
    VEC_EACH (line, &writer->counts.lines) {
        if (line != writer->counts.lines.items && line[-1].file == line->file)
            continue;
        const char *path =
            find_source_file(&writer->study->search, recorded[line->file], &writer->arena);
        writer->paths[line->file] = path;
        missing = missing || path ? missing : recorded[line->file];
        ++*(path ? &found_count : &missing_count);
    }
    if (found_count == 0)
        writer->paths = recorded;
    if (missing)
        writer->study->notify(arena_printf(
            &writer->arena, "cannot find %u of %u source files, such as %s%s; see --source-dir",
            missing_count, missing_count + found_count, missing,
            found_count ? ", so they are left out" : ""));
}

/* lcov ends a name at a comma, and takes functions with one name in one file for the same. */
static const char *function_name(Writer *writer, const FunctionCount *function, StringTable *used)
{
    char *name = display_text(&writer->scratch, function->name);
    for (char *comma = name; (comma = strchr(comma, ','));)
        *comma = ';';
    if (string_is_new(used, name, &writer->scratch))
        return name;
    return arena_printf(&writer->scratch, "%s:%u", name, function->line);
}

static void write_functions(Writer *writer, uint32_t file)
{
    const FunctionCount *functions = writer->counts.functions.items;
    uint32_t count = writer->counts.functions.count, hit = 0;
    StringTable used = {0};
    VEC(const char *) names = {0};
    while (writer->next_function < count && functions[writer->next_function].file < file)
        writer->next_function++;
    const FunctionCount *first = &functions[writer->next_function];
    for (; writer->next_function < count && first[names.count].file == file;
         writer->next_function++) {
        const char *name = function_name(writer, &first[names.count], &used);
        fprintf(writer->out, "FN:%u,%s\n", first[names.count].line, name);
        vec_push(&writer->scratch, &names, name);
    }
    for (uint32_t i = 0; i < names.count; i++) {
        fprintf(writer->out, "FNDA:%" PRIu64 ",%s\n", first[i].count, names.items[i]);
        hit += first[i].count > 0;
    }
    fprintf(writer->out, "FNF:%u\nFNH:%u\n", names.count, hit);
}

/* Gives the number of ways that were taken. */
static uint32_t write_branch(FILE *out, const Branch *branch, uint32_t number)
{
    uint32_t hit = 0;
    for (uint32_t way = 0; way < branch->way_count; way++) {
        put_decimal(out, "BRDA:", branch->line->line);
        put_decimal(out, ",", number);
        put_decimal(out, ",", way);
        if (branch->was_reached)
            put_decimal(out, ",", branch->ways[way].count);
        fputs(branch->was_reached ? "\n" : ",-\n", out);
        hit += branch->was_reached && branch->ways[way].count > 0;
    }
    return hit;
}

static void write_branches(Writer *writer, uint32_t file)
{
    uint32_t found = 0, hit = 0, number = 0;
    for (; writer->next_branch < writer->branches.count; writer->next_branch++) {
        const Branch *branch = &writer->branches.items[writer->next_branch];
        if (branch->line->file > file)
            break;
        if (branch->line->file < file)
            continue;
        number = found > 0 && branch[-1].line == branch->line ? number + 1 : 0;
        hit += write_branch(writer->out, branch, number);
        found += branch->way_count;
    }
    fprintf(writer->out, "BRF:%u\nBRH:%u\n", found, hit);
}

static void write_record(Writer *writer, const LineCount *lines, uint32_t count)
{
    uint32_t hit = 0;
    fprintf(writer->out, "TN:\nSF:%s\n",
            display_text(&writer->scratch, writer->paths[lines->file]));
    write_functions(writer, lines->file);
    write_branches(writer, lines->file);
    for (const LineCount *line = lines; line < lines + count; line++) {
        put_decimal(writer->out, "DA:", line->line);
        put_decimal(writer->out, ",", line->count);
        putc_unlocked('\n', writer->out);
        hit += line->count > 0;
    }
    fprintf(writer->out, "LF:%u\nLH:%u\nend_of_record\n", count, hit);
    arena_reset(&writer->scratch);
}

static void write_records(Writer *writer)
{
    const LineCount *lines = writer->counts.lines.items;
    for (uint32_t first = 0, end = 0; first < writer->counts.lines.count; first = end) {
        while (end < writer->counts.lines.count && lines[end].file == lines[first].file)
            end++;
        if (writer->paths[lines[first].file])
            write_record(writer, &lines[first], end - first);
    }
}

bool lcov_write(Study *study, const ExportOptions *options, FILE *out, Error *err)
{
    Writer writer = {.study = study, .out = out};
    IndexVec ran, modules = {0};
    if (!export_modules(study, options, &ran, err) ||
        !choose_modules(study, options, ran.items[0], &modules, err))
        return false;
    writer.counts = count_source(study, &modules, &writer.arena);
    bool has_lines = writer.counts.lines.count > 0;
    if (has_lines) {
        tell_of_skipped(study, options, &modules);
        find_branches(&writer, &modules);
        find_paths(&writer);
        write_records(&writer);
    }
    arena_free(&writer.scratch);
    arena_free(&writer.arena);
    return has_lines ||
           export_nothing(study, ran.items[0], "no measured code has debug information", err);
}
