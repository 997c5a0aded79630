/* rank_code.c - the tables of what lies within functions: lines, loops and paths. */
#include "report/facts.h"
#include "report/names.h"
#include "report/places.h"
#include "report/ranking.h"
#include "study/line_counts.h"

static LineCounts count_selected_lines(Ranking *ranking, uint32_t module)
{
    if (!ranking->selection->matches)
        return count_lines(ranking->study, module, CODE_THAT_RAN, &ranking->arena);
    AddressVec entries = {0};
    VEC_EACH (function, &ranked_module(ranking, module)->functions)
        if (is_function_selected(ranking->selection, module, function))
            vec_push(&ranking->arena, &entries, function->address);
    return entries.count ? count_lines_in(ranking->study, module, &entries, &ranking->arena)
                         : (LineCounts){0};
}

static void collect_lines(Ranking *ranking)
{
    ranking->has_estimates = counts_are_estimates(ranking->mode);
    VEC_EACH (module, &ranking->modules) {
        if (module_cost(ranked_module(ranking, *module)) == 0)
            continue;
        LineCounts lines = count_selected_lines(ranking, *module);
        VEC_EACH (line, &lines)
            if (line->cost > 0 || (line->count > 0 && !ranking->has_estimates))
                add_candidate(ranking, (Candidate){line->cost, *module, .detail = line});
    }
}

/* Both are unknown without a line. */
static void describe_position(const SourceMap *source, uint32_t file, uint32_t line, Row *row)
{
    bool is_known = source && file != NO_INDEX && line > 0;
    add_text(row, "file", NULL,
             is_known ? display_text(row->arena, source->files.items[file]) : NULL);
    add_number(row, "line", NULL, is_known ? line : 0);
    add_text(row, NULL, "line", is_known ? display_line(row->arena, source, file, line) : NULL);
}

static void describe_line(Ranking *ranking, const Candidate *candidate, Row *row)
{
    const LineCount *line = candidate->detail;
    const SourceMap *source = study_source(ranking->study, candidate->module, CODE_THAT_RAN);
    const char *text =
        line->file == NO_INDEX
            ? NULL
            : cached_source_line(&ranking->sources, source->files.items[line->file], line->line);
    const char *shown = text ? display_source(row->arena, text) : NULL;
    describe_cost(ranking, candidate, row);
    add_count(row, "count", ranking->mode == PROFILE_COVER ? NULL : "count", line->count)
        ->is_estimate = ranking->has_estimates;
    describe_module(ranking, candidate->module, row);
    describe_position(source, line->file, line->line, row);
    add_text(row, "text", NULL, shown);
    add_text(row, NULL, "source", shown ? shown + strspn(shown, " ") : NULL);
}

const TableKind LINE_TABLE = {"line", "Source lines",
                              "this needs the binary of code that ran, and its debug information",
                              collect_lines, describe_line};

static void collect_loops_of(Ranking *ranking, uint32_t module, const ProfileModule *graphs,
                             const Evidence *samples)
{
    Arena scratch = {0};
    VEC_EACH (function, &graphs->functions) {
        if (!function->blocks.count || !is_function_selected(ranking->selection, module, function))
            continue;
        LoopNest nest = cost_loops(function, samples, &scratch);
        VEC_EACH (loop, &nest.loops)
            if (loop->total_cost > 0)
                add_candidate(ranking, (Candidate){loop->total_cost, module, function,
                                                   .detail = arena_copy(&ranking->arena, loop, 1,
                                                                        sizeof *loop)});
        arena_reset(&scratch);
    }
    arena_free(&scratch);
}

static void collect_loops(Ranking *ranking)
{
    ranking->has_estimates = counts_are_estimates(ranking->mode);
    VEC_EACH (number, &ranking->modules) {
        const ProfileModule *module = ranked_module(ranking, *number);
        const ProfileModule *graphs =
            module_cost(module) ? study_graphs(ranking->study, *number, CODE_THAT_RAN) : NULL;
        if (graphs && ranking->mode == PROFILE_SAMPLE) {
            Evidence samples = collect_evidence(&ranking->study->profile, module, &ranking->arena);
            collect_loops_of(ranking, *number, graphs, &samples);
        } else if (graphs) {
            collect_loops_of(ranking, *number, graphs, NULL);
        }
    }
}

/* Compilers leave some branches without a line; the header's first line then has to do. */
static SourcePosition loop_position(const CostedLoop *loop, const ProfileBlock *header,
                                    const SourceMap *source)
{
    const SourceRow *row = source ? source_row_at(source, loop->test) : NULL;
    uint64_t address = header->address;
    for (uint32_t i = 0; source && i < header->instruction_count; i++) {
        if (row && row->position.line > 0)
            break;
        row = source_row_at(source, address);
        address += header->lengths[i];
    }
    return row ? row->position : (SourcePosition){.file = NO_INDEX};
}

static void describe_turns(Field *field, ProfileMode mode, bool is_unknown)
{
    field->is_estimate = counts_are_estimates(mode);
    field->is_unknown = mode == PROFILE_COVER || is_unknown;
}

void describe_loop(const CostedLoop *loop, const ProfileFunction *function, ProfileMode mode,
                   const SourceMap *source, Row *row)
{
    const ProfileBlock *header = &function->blocks.items[loop->header];
    add_count(row, "cost", cost_heading(mode), loop->total_cost)->is_estimate =
        mode == PROFILE_BURST;
    add_count(row, "own_cost", "own", loop->own_cost)->is_estimate = mode == PROFILE_BURST;
    /* Samples give only ratios. */
    describe_turns(add_count(row, "entries", "entries", loop->entries), mode,
                   mode == PROFILE_SAMPLE);
    describe_turns(add_count(row, "iterations", NULL, loop->iterations), mode,
                   mode == PROFILE_SAMPLE);
    Field *ratio = add_field(row, "iterations_per_entry", "iterations each", FIELD_RATIO);
    ratio->real = iterations_per_entry(loop);
    describe_turns(ratio, mode, loop->entries == 0);
    add_number(row, "depth", "depth", loop->depth);
    add_count(row, "blocks", "blocks", loop->block_count);
    add_field(row, "header", "header", FIELD_ADDRESS)->number = header->address;
    SourcePosition position = loop_position(loop, header, source);
    describe_position(source, position.file, position.line, row);
}

static void describe_ranked_loop(Ranking *ranking, const Candidate *candidate, Row *row)
{
    add_share(row, "share", "share", candidate->cost, ranking->total);
    describe_loop(candidate->detail, candidate->function, ranking->mode,
                  study_source(ranking->study, candidate->module, CODE_THAT_RAN), row);
    describe_owner(ranking, candidate, row);
}

const TableKind LOOP_TABLE = {"loop", "Loops", "no loop was seen to run", collect_loops,
                              describe_ranked_loop};

typedef struct {
    const ProfilePath *path;
    uint64_t all_runs; /* of its function's paths */
} RankedPath;

static void collect_paths_of(Ranking *ranking, uint32_t module, const ProfileFunction *function)
{
    uint64_t all_runs = 0;
    VEC_EACH (path, &function->paths)
        all_runs += path->count;
    VEC_EACH (path, &function->paths) {
        uint64_t length = 0;
        for (uint32_t i = 0; i < path->block_count; i++)
            length += function->blocks.items[path->blocks[i]].instruction_count;
        const RankedPath *ranked =
            arena_copy(&ranking->arena, &(RankedPath){path, all_runs}, 1, sizeof *ranked);
        if (length > 0)
            add_candidate(ranking,
                          (Candidate){length * path->count, module, function, .detail = ranked});
    }
}

static void collect_paths(Ranking *ranking)
{
    VEC_EACH (module, &ranking->modules)
        VEC_EACH (function, &ranked_module(ranking, *module)->functions)
            if (function->paths.count &&
                is_function_selected(ranking->selection, *module, function))
                collect_paths_of(ranking, *module, function);
}

static void describe_path(Ranking *ranking, const Candidate *candidate, Row *row)
{
    const RankedPath *ranked = candidate->detail;
    describe_cost(ranking, candidate, row);
    add_count(row, "count", "count", ranked->path->count);
    add_share(row, "share_of_paths", "of its paths", ranked->path->count, ranked->all_runs);
    describe_owner(ranking, candidate, row);
    AddressVec addresses = {0};
    for (uint32_t i = 0; i < ranked->path->block_count; i++) {
        const ProfileBlock *block = &candidate->function->blocks.items[ranked->path->blocks[i]];
        if (block->instruction_count > 0)
            vec_push(row->arena, &addresses, block->address);
    }
    add_field(row, "blocks", "blocks", FIELD_ADDRESSES)->addresses = addresses;
}

const TableKind PATH_TABLE = {"path", "Paths", "paths are counted in mode exact, with --paths",
                              collect_paths, describe_path};
