#include "flow/block_order.h"

#include <string.h>

#include "flow/merging.h"
#include "flow/queue.h"

static const double CONDITIONAL_FALL_THROUGH = 1.0;
static const double UNCONDITIONAL_FALL_THROUGH = 1.05; /* it saves a whole instruction */
static const double SHORT_JUMP = 0.1;
static const double FORWARD_REACH = 1024, BACKWARD_REACH = 640;

/* A chain this much colder than another would only thin it out. */
static const double WIDEST_DENSITY_RATIO = 100;

enum {
    LONGEST_CHAIN = 512,
    MOST_JUMPS_TO_CUT = 256, /* trying the cuts takes time that grows with the square of this */
};

typedef struct {
    Chains chains;
    uint32_t *successor_counts;
} Layout;

/* The search for the best merge of two chains. */
typedef struct {
    const Layout *layout;
    JumpList between;
    Merge best;
} Search;

static inline double jump_score(const Layout *layout, const Jump *jump, int64_t distance)
{
    if (distance == 0)
        return jump->count * (layout->successor_counts[jump->from] > 1
                                  ? CONDITIONAL_FALL_THROUGH
                                  : UNCONDITIONAL_FALL_THROUGH);
    double nearness =
        1 - (double)distance * (distance > 0 ? 1 / FORWARD_REACH : -1 / BACKWARD_REACH);
    return jump->count * SHORT_JUMP * MAX(nearness, 0);
}

static double placed_score(const Layout *layout, const Placement *placement, JumpList list)
{
    const Jump *jumps = layout->chains.jumps;
    double score = 0;
    for (uint32_t i = list.first; i != NO_INDEX; i = jumps[i].next)
        score += jump_score(layout, &jumps[i], placed_distance(placement, &jumps[i]));
    return score;
}

/* What the host's own jumps gain or lose. Only those across the cut change their length. */
static double gain_across_cut(const Layout *layout, const Placement *placement, JumpList list)
{
    const Jump *jumps = layout->chains.jumps;
    int64_t stretch = placement->back_shift - placement->front_shift;
    double gain = 0;
    for (uint32_t i = list.first; i != NO_INDEX; i = jumps[i].next) {
        uint64_t from = placement->nodes[jumps[i].from].offset;
        uint64_t to = placement->nodes[jumps[i].to].offset;
        if ((from < placement->front_size) == (to < placement->front_size))
            continue;
        int64_t distance = (int64_t)(to - from - jumps[i].departure);
        gain += jump_score(layout, &jumps[i], distance + (from < to ? stretch : -stretch)) -
                jump_score(layout, &jumps[i], distance);
    }
    return gain;
}

static void consider(Search *search, Merge merge)
{
    const Layout *layout = search->layout;
    const Chain *host = &layout->chains.chains[merge.host];
    Placement placement = place_merge(&layout->chains, merge);
    uint32_t entry_chain = layout->chains.nodes[0].chain;
    if ((entry_chain == merge.host || entry_chain == merge.guest) &&
        placed_offset(&placement, 0) != 0)
        return;
    merge.gain = placed_score(layout, &placement, search->between);
    if (merge.cut != host->tail) {
        if (merge.arrangement == FRONT_GUEST_BACK && merge.gain <= search->best.gain)
            return; /* an insertion only stretches the host's jumps */
        merge.gain += gain_across_cut(layout, &placement, host->inner_jumps);
    }
    if (merge.gain > search->best.gain)
        search->best = merge;
}

static void consider_cut(Search *search, uint32_t host, uint32_t guest, uint32_t cut,
                         Arrangement arrangement)
{
    if (cut != NO_INDEX && cut != search->layout->chains.chains[host].tail)
        consider(search, (Merge){host, guest, cut, arrangement, 0});
}

/* Only the cuts that let a jump into or out of the guest fall through. Trying all the others as
 * well adds 0.01% to the score of real programs. */
static void consider_cuts(Search *search, uint32_t host, uint32_t guest)
{
    const Chains *chains = &search->layout->chains;
    if (chains->chains[host].inner_jumps.length + search->between.length > MOST_JUMPS_TO_CUT)
        return;
    for (uint32_t i = search->between.first; i != NO_INDEX; i = chains->jumps[i].next) {
        const Jump *jump = &chains->jumps[i];
        if (jump->to == chains->chains[guest].head) {
            consider_cut(search, host, guest, jump->from, FRONT_GUEST_BACK);
            consider_cut(search, host, guest, jump->from, BACK_FRONT_GUEST);
        } else if (jump->from == chains->chains[guest].tail) {
            uint32_t cut = chains->nodes[jump->to].previous;
            consider_cut(search, host, guest, cut, FRONT_GUEST_BACK);
            consider_cut(search, host, guest, cut, GUEST_BACK_FRONT);
        }
    }
}

static Merge best_merge(void *context, uint32_t first, uint32_t second, JumpList between)
{
    Search search = {.layout = context, .between = between};
    const Chains *chains = &search.layout->chains;
    double ratio = chain_density(&chains->chains[first]) / chain_density(&chains->chains[second]);
    if (ratio > WIDEST_DENSITY_RATIO || ratio < 1 / WIDEST_DENSITY_RATIO)
        return search.best;
    consider(&search, concatenation(chains, first, second));
    consider(&search, concatenation(chains, second, first));
    consider_cuts(&search, first, second);
    consider_cuts(&search, second, first);
    return search.best;
}

/* Whether the edge leads from the end of one chain to the start of another that may follow it.
 * Code that ran is kept apart from code that did not. */
static bool joins_loose_ends(const Chains *chains, GraphEdge edge)
{
    const ChainNode *from = &chains->nodes[edge.from], *to = &chains->nodes[edge.to];
    return from->next == NO_INDEX && to->previous == NO_INDEX && edge.to != 0 &&
           from->chain != to->chain &&
           (chains->chains[from->chain].count > 0) == (chains->chains[to->chain].count > 0);
}

/* Takes the fall-throughs that are still free: those that never ran, and those between chains too
 * long or too unlike to merge. Among equals, one that the input has goes first. */
static void join_loose_ends(Chains *chains, WeightedGraph blocks, Arena *scratch)
{
    Queue candidates = {0};
    for (uint32_t i = 0; i < blocks.graph.edge_count; i++) {
        GraphEdge edge = blocks.graph.edges[i];
        double tie_break = edge.to == edge.from + 1 ? 0.5 : 0;
        if (joins_loose_ends(chains, edge))
            queue_push(scratch, &candidates, (double)blocks.edge_counts[i] + tie_break, i);
    }
    while (candidates.count > 0) {
        GraphEdge edge = blocks.graph.edges[queue_pop(&candidates).index];
        if (joins_loose_ends(chains, edge))
            attach_chain(chains, chains->nodes[edge.from].chain, chains->nodes[edge.to].chain);
    }
}

static double order_score(const Layout *layout, const uint32_t *order, Arena *scratch)
{
    const Chains *chains = &layout->chains;
    int64_t *offsets = arena_reserve(scratch, chains->node_count, sizeof *offsets), end = 0;
    for (uint32_t i = 0; i < chains->node_count; i++) {
        offsets[order[i]] = end;
        end += chains->nodes[order[i]].size;
    }
    double score = 0;
    for (uint32_t i = 0; i < chains->jump_count; i++) {
        const Jump *jump = &chains->jumps[i];
        score +=
            jump_score(layout, jump, offsets[jump->to] - offsets[jump->from] - jump->departure);
    }
    return score;
}

/* Greedy merging can lose to the order that the compiler chose. */
static void keep_input_if_better(const Layout *layout, uint32_t *order, Arena *scratch)
{
    uint32_t count = layout->chains.node_count;
    uint32_t *input = arena_reserve(scratch, count, sizeof *input);
    for (uint32_t i = 0; i < count; i++)
        input[i] = i;
    if (order_score(layout, input, scratch) > order_score(layout, order, scratch))
        memcpy(order, input, count * sizeof *order);
}

uint32_t *order_blocks(WeightedGraph blocks, Arena *arena)
{
    if (blocks.graph.node_count <= 1)
        return arena_array(arena, uint32_t, blocks.graph.node_count);
    Arena scratch = {0};
    Layout layout = {make_chains(blocks, NULL, &scratch),
                     arena_array(&scratch, uint32_t, blocks.graph.node_count)};
    for (uint32_t i = 0; i < blocks.graph.edge_count; i++)
        layout.successor_counts[blocks.graph.edges[i].from]++;

    Chains *chains = &layout.chains;
    merge_greedily(chains, (MergePolicy){best_merge, &layout, LONGEST_CHAIN}, &scratch);
    join_loose_ends(chains, blocks, &scratch);
    uint32_t *order = order_by_density(chains, chains->nodes[0].chain, arena, &scratch);
    keep_input_if_better(&layout, order, &scratch);
    arena_free(&scratch);
    return order;
}
