/* diff_graphs.c - the calls, branches and coverage of a function in two profiles. */
#include <math.h>

#include "profile/counts.h"
#include "profile/graph_index.h"
#include "report/diff_findings.h"
#include "report/facts.h"

static const double LEAST_CHANGE_OF_BIAS = 0.05;

/* With fewer, the bias that bursts show is mostly chance. */
enum { LEAST_RUNS_IN_BURSTS = 100 };

static const ProfileFunction NO_FUNCTION;

static const ProfileFunction *function_on(const FunctionPair *pair, Side side)
{
    return pair->functions[side] ? pair->functions[side] : &NO_FUNCTION;
}

static void add_if_changed(Diff *diff, FindingKind kind, Finding finding)
{
    if (finding.counts[SIDE_OLD] != finding.counts[SIDE_NEW])
        add_finding(diff, kind, finding);
}

typedef struct {
    uint64_t key; /* the same for both of a pair of callees; 0 outside the module */
    uint64_t count;
    Side side;
    const ProfileFunction *callee;
} Call;

typedef VEC(Call) Calls;

static uint64_t callee_key(const ModulePair *modules, Side side, const ProfileFunction *callee)
{
    uint32_t index = (uint32_t)(callee - modules->modules[side]->functions.items);
    if (side == SIDE_NEW && has_both(modules) && is_paired(&modules->match.functions, side, index))
        return 1 + (uint64_t)modules->match.functions.partners[side][index] * SIDE_COUNT + SIDE_OLD;
    return 1 + (uint64_t)index * SIDE_COUNT + side;
}

static void list_calls(const FunctionPair *pair, Side side, Calls *calls, Arena *scratch)
{
    ProfiledCalls sites = find_call_sites(function_on(pair, side), scratch);
    VEC_EACH (site, &sites) {
        const ProfileFunction *callee =
            site->target ? function_with_entry(pair->modules->modules[side], site->target) : NULL;
        uint64_t key = callee ? callee_key(pair->modules, side, callee) : 0;
        vec_push(scratch, calls, (Call){key, site->count, side, callee});
    }
}

static void compare_calls(Diff *diff, const FunctionPair *pair, Arena *scratch)
{
    add_if_changed(
        diff, FOUND_CALLS,
        (Finding){.pair = pair,
                  {function_on(pair, SIDE_OLD)->calls, function_on(pair, SIDE_NEW)->calls}});
    Calls calls = {0};
    list_calls(pair, SIDE_OLD, &calls, scratch);
    list_calls(pair, SIDE_NEW, &calls, scratch);
    vec_sort_by_address(&calls);
    for (uint32_t start = 0, end = 0; start < calls.count; start = end) {
        Finding finding = {.pair = pair};
        for (; end < calls.count && calls.items[end].key == calls.items[start].key; end++) {
            const Call *call = &calls.items[end];
            finding.counts[call->side] = count_sum(finding.counts[call->side], call->count);
            if (!finding.callee || call->side == SIDE_NEW)
                finding.callee = call->callee;
        }
        add_if_changed(diff, FOUND_CALL_EDGE, finding);
    }
}

/* The taken edge, which the other follows; NULL if the block is no branch. */
static const ProfileEdge *branch_edges(const ProfileFunction *function, const uint32_t *first_edges,
                                       uint32_t block)
{
    bool is_branch = block != NO_INDEX && function->blocks.items[block].end == PROFILE_END_BRANCH &&
                     first_edges[block + 1] - first_edges[block] == 2;
    return is_branch ? &function->edges.items[first_edges[block]] : NULL;
}

/* Blocks that were paired only for their place in the graph prove nothing. */
static bool lead_to_same(const FunctionPair *pair, const Pairing *blocks, const ProfileEdge *old,
                         const ProfileEdge *new)
{
    uint32_t difference = pair->functions[SIDE_OLD]->blocks.items[old->to].fingerprint ^
                          pair->functions[SIDE_NEW]->blocks.items[new->to].fingerprint;
    return blocks->partners[SIDE_OLD][old->to] == new->to &&
           (is_same_build(pair->modules) || !(difference & FINGERPRINT_OPERATIONS));
}

/* Another build may have turned the condition round. -1 if the targets do not tell. */
static int edge_taken_in_new(const FunctionPair *pair, const Pairing *blocks,
                             const ProfileEdge *old, const ProfileEdge *new)
{
    int votes = 0;
    for (int i = 0; i < 2; i++)
        votes += lead_to_same(pair, blocks, old + i, new + i) -
                 lead_to_same(pair, blocks, old + i, new + (1 - i));
    return votes == 0 ? -1 : votes < 0;
}

static void compare_branch(Diff *diff, const FunctionPair *pair, const Pairing *blocks,
                           const ProfileEdge *const edges[SIDE_COUNT])
{
    int taken[SIDE_COUNT] = {edge_taken_in_new(pair, blocks, edges[SIDE_OLD], edges[SIDE_NEW]), 0};
    if (taken[SIDE_OLD] < 0)
        return;
    Finding finding = {.pair = pair};
    double biases[SIDE_COUNT];
    for (Side side = SIDE_OLD; side < SIDE_COUNT; side++) {
        finding.counts[side] = count_sum(edges[side][0].count, edges[side][1].count);
        if (finding.counts[side] <
            (pair->modules->units[side] == PROFILE_BURST ? LEAST_RUNS_IN_BURSTS : 1))
            return;
        finding.branch.taken[side] = edges[side][taken[side]].count;
        finding.branch.addresses[side] =
            last_instruction(&pair->functions[side]->blocks.items[edges[side]->from]);
        biases[side] = share_of(finding.branch.taken[side], finding.counts[side]);
    }
    double change = fabs(biases[SIDE_NEW] - biases[SIDE_OLD]);
    finding.size = change * (double)MIN(finding.counts[SIDE_OLD], finding.counts[SIDE_NEW]);
    if (change >= LEAST_CHANGE_OF_BIAS)
        add_finding(diff, FOUND_BRANCH, finding);
}

static void compare_branches(Diff *diff, const FunctionPair *pair, const Pairing *blocks,
                             Arena *scratch)
{
    const ProfileFunction *old = pair->functions[SIDE_OLD], *new = pair->functions[SIDE_NEW];
    const uint32_t *old_firsts = find_first_edges(old, scratch);
    const uint32_t *new_firsts = find_first_edges(new, scratch);
    for (uint32_t i = 0; i < new->blocks.count; i++) {
        const ProfileEdge *edges[] = {branch_edges(old, old_firsts, blocks->partners[SIDE_NEW][i]),
                                      branch_edges(new, new_firsts, i)};
        if (edges[SIDE_OLD] && edges[SIDE_NEW])
            compare_branch(diff, pair, blocks, edges);
    }
}

/* Finds what ran on this side only. A block with no partner may just have changed its looks. */
static void compare_coverage(Diff *diff, const FunctionPair *pair, const Pairing *blocks, Side side)
{
    const ProfileFunction *own = function_on(pair, side);
    const ProfileFunction *other = function_on(pair, side == SIDE_NEW ? SIDE_OLD : SIDE_NEW);
    bool has_partners = blocks->partners[side];
    Finding finding = {.pair = pair, .coverage = {{0}, 0}};
    for (uint32_t i = 0; i < own->blocks.count; i++) {
        const ProfileBlock *block = &own->blocks.items[i];
        if (block->count == 0 || block->instruction_count == 0)
            continue;
        if (has_partners && !is_paired(blocks, side, i)) {
            pair->modules->unmatched++;
        } else if (!has_partners || other->blocks.items[blocks->partners[side][i]].count == 0) {
            vec_push(&diff->arena, &finding.coverage.blocks, block->address);
            finding.coverage.instructions += block->instruction_count;
        }
    }
    finding.size = (double)finding.coverage.instructions;
    if (finding.coverage.blocks.count > 0)
        add_finding(diff, side == SIDE_NEW ? FOUND_GAINED : FOUND_LOST, finding);
}

Pairing compare_graphs(Diff *diff, const FunctionPair *pair, Arena *scratch)
{
    const ModulePair *modules = pair->modules;
    const ProfileFunction *old = function_on(pair, SIDE_OLD), *new = function_on(pair, SIDE_NEW);
    Pairing blocks = {0};
    if (old->blocks.count > 0 && new->blocks.count > 0) {
        blocks = match_blocks(&modules->match, old, new, scratch);
        if (!modules->only_coverage)
            compare_branches(diff, pair, &blocks, scratch);
    }
    if (has_calls(modules))
        compare_calls(diff, pair, scratch);
    for (Side side = SIDE_OLD; side < SIDE_COUNT && modules->has_coverage; side++)
        compare_coverage(diff, pair, &blocks, side);
    return blocks;
}
