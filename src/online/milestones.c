#include "online/milestones.h"

#include "code/lift.h"
#include "passes/milestones.h"

/* Runs in a second of CPU time. The second is for all milestones together, whose detours then take
 * under half a percent of the original's time. */
enum { LEAST_RATE = 200, MOST_RATE = 2000000 };
enum { FEWER = 6 }; /* milestones may each run that much more often */
enum { MAX_FUNCTIONS_LIFTED = 4 * MAX_MILESTONES, MAX_PER_FUNCTION = 8 };

typedef struct {
    OnlineModule *module;
    const ProfileFunction *profile;
    Wish *wish;
    AddressVec blocks; /* the most frequent first */
} Candidate;

typedef VEC(Candidate) Candidates;

typedef struct {
    uint64_t count, address;
} CountedBlock;

static int compare_candidates(const void *left, const void *right)
{
    const Candidate *a = left, *b = right;
    return compare_numbers(b->profile->instructions_run, a->profile->instructions_run);
}

static void add_candidates(OnlineModule *module, Candidates *candidates, Arena *arena)
{
    const Program *program = &module->copier.program;
    for (uint32_t i = 0; i < program->regions.count; i++)
        if (module->wishes[i])
            module->wishes[i]->milestones = (MilestoneVec){0};
    VEC_EACH (counts, &module->latest.modules)
        VEC_EACH (profile, &counts->functions) {
            const Region *entry = program_entry_at(program, profile->address);
            Wish *wish = entry ? module->wishes[region_number(program, entry)] : NULL;
            if (wish && profile->instructions_run)
                vec_push(arena, candidates, (Candidate){module, profile, wish, {0}});
        }
}

static bool has_good_rate(const Candidate *candidate, const ProfileBlock *block, uint32_t wanted)
{
    double rate = (double)block->count / candidate->module->latest_seconds;
    return block->instruction_count && rate >= LEAST_RATE && rate * wanted <= MOST_RATE;
}

/* The profile numbers its blocks as a fresh lift does. */
static void find_blocks(Candidate *candidate, uint32_t wanted, Arena *arena)
{
    Program *program = &candidate->module->copier.program;
    const ProfileFunction *profile = candidate->profile;
    Arena scratch = {0};
    Function function;
    VEC(CountedBlock) found = {0};
    if (!lift_function(program, program_entry_at(program, profile->address), &program->decoders[0],
                       &scratch, &function)) {
        Liveness liveness = liveness_compute(&function, LIVENESS_SAFE);
        for (BlockId id = 0; id < MIN(function.blocks.count, profile->blocks.count); id++) {
            const ProfileBlock *block = &profile->blocks.items[id];
            if (has_good_rate(candidate, block, wanted) &&
                can_be_milestone(&liveness, function_block(&function, id)))
                vec_push(&scratch, &found,
                         (CountedBlock){block->count, function_block(&function, id)->address});
        }
    }
    vec_sort_by_address(&found);
    while (found.count && candidate->blocks.count < MAX_PER_FUNCTION)
        vec_push(arena, &candidate->blocks, vec_pop(&found).address);
    arena_free(&scratch);
}

static uint32_t spread_milestones(Candidates *candidates, uint32_t wanted, Arena *arena)
{
    uint32_t count = 0;
    for (uint32_t round = 0; round < MAX_PER_FUNCTION; round++)
        for (uint32_t i = 0; i < candidates->count && count < wanted; i++) {
            Candidate *candidate = &candidates->items[i];
            if (round == 0)
                find_blocks(candidate, wanted, arena);
            if (round < candidate->blocks.count)
                vec_push(arena, &candidate->wish->milestones,
                         (Milestone){candidate->blocks.items[round], count++});
        }
    return count;
}

void choose_milestones(Arena *arena)
{
    Candidates candidates = {0};
    VEC_EACH (module, &online.modules)
        if ((*module)->has_new_wishes)
            add_candidates(*module, &candidates, arena);
    vec_sort(&candidates, compare_candidates);
    candidates.count = MIN(candidates.count, MAX_FUNCTIONS_LIFTED);
    for (uint32_t wanted = MAX_MILESTONES; wanted > 0; wanted /= FEWER)
        if (spread_milestones(&candidates, wanted, arena))
            break;
}
