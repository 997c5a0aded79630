/* lcov.c - coverage for a tracefile, from the counts of machine code and its debug information. */
#include <string.h>

#include "base/prefixes.h"
#include "base/string_table.h"
#include "formats/export.h"
#include "formats/tracefile.h"
#include "profile/graph_index.h"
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
    Coverage coverage; /* from `hone cc` */
    SourceCounts counts;
    VEC(Branch) branches; /* sorted by line */
    const char **paths;   /* by file; NULL if it is left out */
    uint32_t next_function, next_branch;
    Arena arena, scratch;
} Writer;

static bool is_system_library(const char *path)
{
    return starts_with(path, "/usr/lib/") || starts_with(path, "/usr/lib64/") ||
           starts_with(path, "/lib/") || starts_with(path, "/lib64/") || path[0] == '[';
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

/* Source counts are exact, so a file that has them gets nothing from a binary. */
static void find_paths(Writer *writer)
{
    StringTable counted = {0};
    VEC_EACH (file, &writer->coverage.files)
        if (file->lines.count > 0)
            string_number(&counted, file->source->path, &writer->arena);
    uint32_t counted_count = counted.texts.count;
    writer->paths = arena_array(&writer->arena, const char *, writer->counts.files.count);
    VEC_EACH (line, &writer->counts.lines) {
        const char *path = writer->counts.files.items[line->file];
        if ((line == writer->counts.lines.items || line[-1].file != line->file) &&
            string_number(&counted, path, &writer->arena) >= counted_count)
            writer->paths[line->file] = path;
    }
    find_traced_files(writer->study, writer->paths, writer->counts.files.count, &writer->arena);
}

static void trace_functions(Writer *writer, uint32_t file, TracedFile *traced)
{
    for (; writer->next_function < writer->counts.functions.count; writer->next_function++) {
        const FunctionCount *function = &writer->counts.functions.items[writer->next_function];
        if (function->file > file)
            break;
        if (function->file == file)
            vec_push(&writer->scratch, &traced->functions,
                     (CoveredEntry){function->name, function->line, function->count});
    }
}

static void trace_branches(Writer *writer, uint32_t file, TracedFile *traced)
{
    for (; writer->next_branch < writer->branches.count; writer->next_branch++) {
        const Branch *branch = &writer->branches.items[writer->next_branch];
        if (branch->line->file > file)
            break;
        TracedWay way = {branch->line->line, .was_reached = branch->was_reached};
        if (traced->ways.count && vec_last(&traced->ways).line == way.line)
            way.block = vec_last(&traced->ways).block + 1;
        for (; way.way < branch->way_count && branch->line->file == file; way.way++) {
            way.count = branch->ways[way.way].count;
            vec_push(&writer->scratch, &traced->ways, way);
        }
    }
}

static void write_record(Writer *writer, const LineCount *lines, uint32_t count)
{
    TracedFile traced = {.path = writer->paths[lines->file]};
    trace_functions(writer, lines->file, &traced);
    trace_branches(writer, lines->file, &traced);
    for (const LineCount *line = lines; line < lines + count; line++)
        vec_push(&writer->scratch, &traced.lines, (CoveredLine){line->line, .count = line->count});
    write_traced_file(&traced, writer->out, &writer->scratch);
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

static bool trace_binaries(Writer *writer, const ExportOptions *options, Error *err)
{
    Study *study = writer->study;
    IndexVec ran, modules = {0};
    if (!export_modules(study, options, &ran, err) ||
        !choose_modules(study, options, ran.items[0], &modules, err))
        return false;
    writer->counts = count_source(study, &modules, &writer->arena);
    if (writer->counts.lines.count == 0)
        return export_nothing(study, ran.items[0], "no measured code has debug information", err);
    tell_of_skipped(study, options, &modules);
    find_branches(writer, &modules);
    find_paths(writer);
    write_records(writer);
    return true;
}

static bool trace_all(Writer *writer, const ExportOptions *options, Error *err)
{
    Study *study = writer->study;
    if (!writer->coverage.has_file)
        return trace_binaries(writer, options, err);
    bool has_source = trace_source_counts(study, &writer->coverage, writer->out, err);
    bool has_module = false;
    for (uint32_t i = 0; i < study->profile.modules.count; i++)
        has_module |= export_selects(study, options, i);
    if (!has_module)
        return has_source;
    if (!has_source)
        writer->coverage.files.count = 0;
    Error lack;
    if (trace_binaries(writer, options, &lack))
        return true;
    study->notify(arena_printf(&writer->arena, "from the binaries: %s", lack.message));
    return has_source;
}

bool lcov_write(Study *study, const ExportOptions *options, FILE *out, Error *err)
{
    Writer writer = {.study = study, .out = out};
    writer.coverage =
        cover_source(&study->source, (CoverageChoice){.files = options->modules}, &writer.arena);
    bool ok = trace_all(&writer, options, err);
    arena_free(&writer.scratch);
    arena_free(&writer.arena);
    return ok;
}
