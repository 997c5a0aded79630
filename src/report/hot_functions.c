#include "report/hot_functions.h"

#include <inttypes.h>

#include "report/facts.h"
#include "report/names.h"
#include "report/numbers.h"

enum { PATHS_PER_FUNCTION = 3, BLOCKS_PER_PATH = 8 };

static int compare_hottest_first(const void *left, const void *right)
{
    const ProfileFunction *a = *(const ProfileFunction *const *)left;
    const ProfileFunction *b = *(const ProfileFunction *const *)right;
    int order = compare_numbers(function_cost(b), function_cost(a));
    return order ? order : compare_numbers(a->address, b->address);
}

void sort_hottest_first(FunctionList *functions)
{
    vec_sort(functions, compare_hottest_first);
}

static const char *name_of(const HotFunctions *hot, const ProfileFunction *function)
{
    return display_name(hot->arena, function->name, function->address);
}

static const char *more_functions(const HotFunctions *hot)
{
    return arena_printf(hot->arena, "(%s)",
                        counted(hot->arena, hot->functions.count - hot->top, "more function"));
}

static uint64_t cost_of_rest(const HotFunctions *hot)
{
    uint64_t cost = 0;
    for (uint32_t i = hot->top; i < hot->functions.count; i++)
        cost += function_cost(hot->functions.items[i]);
    return cost;
}

static void print_count_row(const HotFunctions *hot, uint64_t instructions, const char *calls,
                            const char *name)
{
    fprintf(hot->out, "  %6.2f%% %18s %15s  %s\n",
            100 * share_of(instructions, hot->module->instructions_run),
            grouped(hot->arena, instructions), calls, name);
}

static void print_counts(const HotFunctions *hot)
{
    fprintf(hot->out, "\n  %7s %18s %15s  %s\n", "share", "instructions", "calls", "function");
    for (uint32_t i = 0; i < hot->top; i++) {
        const ProfileFunction *function = hot->functions.items[i];
        print_count_row(hot, function->instructions_run, grouped(hot->arena, function->calls),
                        name_of(hot, function));
    }
    if (hot->top < hot->functions.count)
        print_count_row(hot, cost_of_rest(hot), "", more_functions(hot));
}

/* For the functions from `start` up to `end`, together. */
static void print_coverage_row(const HotFunctions *hot, uint32_t start, uint32_t end,
                               const char *name)
{
    uint64_t blocks[2] = {0}, edges[2] = {0}; /* by whether they ran */
    for (uint32_t i = start; i < end; i++) {
        VEC_EACH (block, &hot->functions.items[i]->blocks)
            blocks[block->count > 0] += block->instruction_count > 0;
        VEC_EACH (edge, &hot->functions.items[i]->edges)
            edges[edge->count > 0]++;
    }
    fprintf(hot->out, "  %10s %9s %12s %9s  %s\n", grouped(hot->arena, blocks[true]),
            grouped(hot->arena, blocks[false]), grouped(hot->arena, edges[true]),
            grouped(hot->arena, edges[false]), name);
}

static void print_coverage(const HotFunctions *hot)
{
    fprintf(hot->out, "\n  %10s %9s %12s %9s  %s\n", "blocks ran", "did not", "edges ran",
            "did not", "function");
    for (uint32_t i = 0; i < hot->top; i++)
        print_coverage_row(hot, i, i + 1, name_of(hot, hot->functions.items[i]));
    if (hot->top < hot->functions.count)
        print_coverage_row(hot, hot->top, hot->functions.count, more_functions(hot));
    print_coverage_row(hot, 0, hot->functions.count, "(all functions that ran)");
}

static const char *samples_cell(const HotFunctions *hot, uint64_t count)
{
    return arena_printf(hot->arena, "%6.2f%% %11s", 100 * share_of(count, hot->all_samples),
                        grouped(hot->arena, count));
}

static void print_samples(const HotFunctions *hot)
{
    fprintf(hot->out, "\n  %19s   %19s  %s\n", "self", "inclusive", "function");
    for (uint32_t i = 0; i < hot->top; i++) {
        const ProfileFunction *function = hot->functions.items[i];
        fprintf(hot->out, "  %s   %s  %s\n", samples_cell(hot, function->sample_count),
                samples_cell(hot, hot->inclusive_samples[function - hot->module->functions.items]),
                name_of(hot, function));
    }
    if (hot->top < hot->functions.count)
        fprintf(hot->out, "  %s   %19s  %s\n", samples_cell(hot, cost_of_rest(hot)), "",
                more_functions(hot));
}

static void print_path(const HotFunctions *hot, const ProfileFunction *function,
                       const ProfilePath *path, uint64_t total)
{
    fprintf(hot->out, "    %6.2f%% %15s ", 100 * share_of(path->count, total),
            grouped(hot->arena, path->count));
    uint32_t seen = 0;
    for (uint32_t i = 0; i < path->block_count; i++) {
        const ProfileBlock *block = &function->blocks.items[path->blocks[i]];
        if (block->instruction_count > 0 && seen++ < BLOCKS_PER_PATH)
            fprintf(hot->out, " %" PRIx64, block->address);
    }
    if (seen > BLOCKS_PER_PATH)
        fprintf(hot->out, " and %u more", seen - BLOCKS_PER_PATH);
    fputs(seen ? "\n" : " (a jump alone)\n", hot->out);
}

static void print_paths(const HotFunctions *hot)
{
    const char *heading = "\n  Most frequent paths, by the addresses of their blocks:\n";
    for (uint32_t i = 0; i < hot->top; i++) {
        const ProfileFunction *function = hot->functions.items[i];
        if (function->paths.count == 0)
            continue;
        fprintf(hot->out, "%s    %s: %s ran\n", heading, name_of(hot, function),
                counted(hot->arena, function->paths.count, "path"));
        heading = "";
        uint64_t total = 0;
        VEC_EACH (path, &function->paths)
            total += path->count;
        for (uint32_t j = 0; j < MIN(function->paths.count, PATHS_PER_FUNCTION); j++)
            print_path(hot, function, &function->paths.items[j], total);
    }
}

void print_hot_functions(HotFunctions *hot)
{
    sort_hottest_first(&hot->functions);
    hot->top = MIN(hot->top, hot->functions.count);
    if (hot->top == 0)
        return;
    if (hot->module->mode == PROFILE_SAMPLE)
        print_samples(hot);
    else if (hot->module->mode == PROFILE_COVER)
        print_coverage(hot);
    else
        print_counts(hot);
    print_paths(hot);
}
