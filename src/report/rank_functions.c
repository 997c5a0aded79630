/* rank_functions.c - the tables by module and by function, which need only the profile. */
#include "report/facts.h"
#include "report/names.h"
#include "report/ranking.h"

typedef struct {
    uint32_t selected, ran, not_measured;
} FunctionTally;

static void collect_modules(Ranking *ranking)
{
    VEC_EACH (number, &ranking->modules) {
        const ProfileModule *module = ranked_module(ranking, *number);
        FunctionTally *tally = arena_array(&ranking->arena, FunctionTally, 1);
        uint64_t cost = 0;
        VEC_EACH (function, &module->functions) {
            if (!is_function_selected(ranking->selection, *number, function))
                continue;
            cost += function_cost(function);
            tally->selected++;
            tally->ran += function_cost(function) > 0;
            tally->not_measured += function->reason != NULL;
        }
        if (!ranking->selection->matches)
            add_candidate(ranking, (Candidate){module_cost(module), *number, .detail = tally});
        else if (tally->selected > 0)
            add_candidate(ranking, (Candidate){cost, *number, .detail = tally});
    }
}

static void describe_ranked_module(Ranking *ranking, const Candidate *candidate, Row *row)
{
    const ProfileModule *module = ranked_module(ranking, candidate->module);
    const FunctionTally *tally = candidate->detail;
    bool is_sampled = ranking->mode == PROFILE_SAMPLE;
    describe_cost(ranking, candidate, row);
    add_count(row, "runs", "runs", module->runs);
    add_count(row, "functions", "functions", tally->selected)->is_unknown = is_sampled;
    add_count(row, "functions_run", is_sampled ? "functions" : "ran", tally->ran);
    add_count(row, "functions_not_measured", "not measured", tally->not_measured)->is_unknown =
        is_sampled;
    add_text(row, "module", "module", display_text(row->arena, module->path));
}

const TableKind MODULE_TABLE = {"module", "Modules", "no module has such a function",
                                collect_modules, describe_ranked_module};

static uint64_t inclusive_samples(const Ranking *ranking, uint32_t module,
                                  const ProfileFunction *function)
{
    const ProfileFunction *first = ranked_module(ranking, module)->functions.items;
    return ranking->stacks->inclusive[module][function - first];
}

/* A function that the user names is listed even if it never ran. */
static void collect_functions(Ranking *ranking)
{
    VEC_EACH (number, &ranking->modules)
        VEC_EACH (function, &ranked_module(ranking, *number)->functions)
            if (ranking->selection->matches
                    ? is_function_selected(ranking->selection, *number, function)
                    : function_cost(function) || inclusive_samples(ranking, *number, function))
                add_candidate(ranking,
                              (Candidate){function_cost(function), *number, .function = function});
}

static void describe_blocks(const ProfileFunction *function, Row *row)
{
    uint32_t all = 0, ran = 0;
    VEC_EACH (block, &function->blocks) {
        all += block->instruction_count > 0;
        ran += block->instruction_count > 0 && block->count > 0;
    }
    add_count(row, "blocks", "blocks", all)->is_unknown = all == 0;
    add_count(row, "blocks_run", "ran", ran)->is_unknown = all == 0;
}

static void describe_ranked_function(Ranking *ranking, const Candidate *candidate, Row *row)
{
    const ProfileFunction *function = candidate->function;
    describe_cost(ranking, candidate, row);
    if (ranking->mode == PROFILE_SAMPLE) {
        uint64_t inclusive = inclusive_samples(ranking, candidate->module, function);
        add_share(row, "inclusive_share", "inclusive", inclusive, ranking->total);
        add_count(row, "inclusive_samples", "samples", inclusive);
    } else {
        add_count(row, "calls", "calls", function->calls)->is_unknown =
            function->reason || ranking->mode == PROFILE_COVER;
        describe_blocks(function, row);
    }
    add_count(row, "size", "bytes", function->size);
    add_text(row, "reason", "not measured", display_optional(row->arena, function->reason));
    describe_owner(ranking, candidate, row);
}

const TableKind FUNCTION_TABLE = {"function", "Functions", "no such function was seen to run",
                                  collect_functions, describe_ranked_function};
