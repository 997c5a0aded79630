/* A moved function costs a jump for each call from code that stays. So hot code moves together or
 * not at all: with its callers, which stacks name, and with the callees of its hot blocks. */
#include "rewrite/sampled.h"

#include "passes/pipelines.h"

enum {
    MIN_SAMPLES = 3000,
    MIN_BRANCH_RECORD_SAMPLES = 200, /* each holds many branches */
    MIN_CALLS_OF_UNSEEN = INSTRUCTIONS_PER_SAMPLE / 100,
};

static const double MAX_UNSEEN_SHARE = 0.07;

/* Of forward branches. A compiler that had a profile leaves about a fifth of them taken, and one
 * that guessed two fifths. Timer samples cannot improve on the first. */
static const double MIN_TAKEN_SHARE = 0.3;

typedef struct {
    double taken, all;
} BranchCounts;

typedef struct {
    Copier *copier;
    PassManager *manager;
    Evidence evidence;
    const ProfileFunction **profiles;
    CallSummary *summaries;
    uint64_t *samples; /* by region number, as are those below */
    BranchCounts *forward_branches;
    bool *is_seen, *is_chosen;
} Chooser;

static BranchCounts count_forward_branches(const ProfileFunction *description)
{
    BranchCounts counts = {0};
    const ProfileBlock *blocks = description->blocks.items;
    for (uint32_t i = 0; i + 1 < description->edges.count; i++) {
        const ProfileEdge *edge = &description->edges.items[i];
        if (blocks[edge->from].end == PROFILE_END_BRANCH && edge[1].from == edge->from &&
            blocks[edge->to].address > blocks[edge->from].address) {
            counts.taken += (double)edge->count;
            counts.all += (double)blocks[edge->from].count;
        }
    }
    return counts;
}

static Reason optimize(void *context, Function *function, Arena *kept)
{
    Chooser *chooser = context;
    ProfileFunction description;
    Reason reason =
        optimize_sampled_function(chooser->manager, function, &chooser->evidence, &description);
    ProfileFunction *totals = arena_array(kept, ProfileFunction, 1);
    *totals = (ProfileFunction){.address = description.address,
                                .size = description.size,
                                .calls = description.calls,
                                .sample_count = description.sample_count};
    uint32_t number = region_number(function->program, function->entry);
    chooser->profiles[number] = totals;
    chooser->summaries[number] = summarize_calls(function, kept);
    chooser->forward_branches[number] = count_forward_branches(&description);
    return reason;
}

static uint32_t function_at(const Program *program, uint64_t address)
{
    const Region *entry = program_function_at(program, address);
    return entry ? region_number(program, entry) : NO_INDEX;
}

static void see(Chooser *chooser, uint64_t address, uint64_t samples)
{
    uint32_t number = function_at(&chooser->copier->program, address);
    if (number != NO_INDEX) {
        chooser->is_seen[number] = true;
        chooser->samples[number] += samples;
    }
}

/* The share of samples in functions that have just one estimates the share of time in functions
 * that have none (Good and Turing). */
static bool is_too_thin(const Chooser *chooser)
{
    uint64_t total = 0, lone = 0;
    VEC_EACH (number, &chooser->copier->program.functions) {
        total += chooser->samples[*number];
        lone += chooser->samples[*number] == 1;
    }
    if (chooser->evidence.runs.count)
        return total < MIN_BRANCH_RECORD_SAMPLES;
    return total < MIN_SAMPLES || (double)lone > MAX_UNSEEN_SHARE * (double)total;
}

static bool is_well_ordered(const Chooser *chooser, const IndexVec *functions)
{
    BranchCounts total = {0};
    VEC_EACH (number, functions) {
        total.taken += chooser->forward_branches[*number].taken;
        total.all += chooser->forward_branches[*number].all;
    }
    return !chooser->evidence.runs.count && total.taken < MIN_TAKEN_SHARE * total.all;
}

static void choose(Chooser *chooser, uint32_t number, IndexVec *chosen)
{
    static const ProfileFunction not_lifted;
    if (number == NO_INDEX || chooser->is_chosen[number])
        return;
    chooser->is_chosen[number] = true;
    chooser->profiles[number] = &not_lifted;
    vec_push(&chooser->copier->arena, chosen, number);
}

static IndexVec choose_callees(Chooser *chooser, const IndexVec *callers)
{
    IndexVec callees = {0};
    VEC_EACH (caller, callers)
        VEC_EACH (call, &chooser->summaries[*caller].calls)
            if (chooser->copier->copies[*caller] && call->count >= MIN_CALLS_OF_UNSEEN)
                choose(chooser, function_at(&chooser->copier->program, call->callee), &callees);
    return callees;
}

static IndexVec choose_seen(Chooser *chooser, const ProfileModule *module)
{
    VEC_EACH (sample, &chooser->evidence.samples)
        see(chooser, sample->address, sample->count);
    VEC_EACH (call, &chooser->evidence.calls)
        see(chooser, call->address, 0);
    VEC_EACH (function, &module->functions)
        VEC_EACH (run, &function->ranges)
            see(chooser, run->from, 0);
    IndexVec seen = {0};
    VEC_EACH (number, &chooser->copier->program.functions)
        if (chooser->is_seen[*number])
            choose(chooser, *number, &seen);
    return seen;
}

IndexVec copy_sampled_functions(Copier *copier, PassManager *manager, const Profile *whole,
                                const ProfileModule *module, const ProfileFunction **profiles,
                                CallSummary *summaries, uint32_t *thin_count)
{
    Arena *arena = &copier->arena;
    uint32_t count = copier->program.regions.count;
    Chooser chooser = {copier,
                       manager,
                       collect_evidence(whole, module, arena),
                       profiles,
                       summaries,
                       arena_array(arena, uint64_t, count),
                       arena_array(arena, BranchCounts, count),
                       arena_array(arena, bool, count),
                       arena_array(arena, bool, count)};
    IndexVec chosen = choose_seen(&chooser, module);
    bool is_thin = is_too_thin(&chooser);
    if (!is_thin)
        copier_copy(copier, &chosen, optimize, &chooser);
    if (is_thin || is_well_ordered(&chooser, &chosen)) {
        *thin_count = chosen.count;
        return (IndexVec){0};
    }
    IndexVec callees = choose_callees(&chooser, &chosen);
    copier_copy(copier, &callees, optimize, &chooser);
    VEC_EACH (number, &callees)
        vec_push(arena, &chosen, *number);
    return chosen;
}
