/* Seen backwards, a node was reached by each edge in proportion to that edge's flow. Without back
 * edges and side entrances, every way back from inside a loop meets its header, so one search for
 * the likeliest ways back serves all loops. Chances are kept as logarithms. */
#include "flow/rounds.h"

#include <math.h>

/* So that code that never ran has a round too. */
static const double LEAST_FLOW = 1e-30;

typedef struct {
    double inflow;
    double arrival, round; /* the greatest flow along one way to the node, and back to it */
} Chances;

static void offer(double chance, uint32_t from, double *best, uint32_t *choice)
{
    if (*choice == NO_INDEX || chance > *best) {
        *best = chance;
        *choice = from;
    }
}

Rounds find_likeliest_rounds(Graph graph, const Loops *loops, const double *probabilities,
                             const double *frequencies, Arena *arena)
{
    Rounds rounds = {arena_indexes(arena, graph.node_count),
                     arena_indexes(arena, graph.node_count)};
    Chances *chances = arena_array(arena, Chances, graph.node_count);
    for (uint32_t i = 0; i < loops->reached_count; i++) {
        uint32_t node = loops->order[i];
        double share = i == 0 ? 0 : chances[node].arrival - log(chances[node].inflow);
        EACH_EDGE_OUT (edge, loops, node) {
            uint32_t to = graph.edges[edge].to;
            double flow = MAX(frequencies[node] * probabilities[edge], LEAST_FLOW);
            if (loops->edges[edge].is_back) {
                offer(share + log(flow), node, &chances[to].round, &rounds.latches[to]);
            } else if (loops->edges[edge].target == to) {
                offer(share + log(flow), node, &chances[to].arrival, &rounds.previous[to]);
                chances[to].inflow += flow;
            }
        }
    }
    return rounds;
}
