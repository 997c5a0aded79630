/* A minimum-cost circulation. An edge's cost is the negative log-likelihood of its events under a
 * Poisson law, which is convex, and is taken as linear between a few multiples of the likeliest
 * flow. Every edge starts at that flow. What then does not add up at a node is sent along cheapest
 * paths to the nearest node that lacks flow. Node potentials keep the costs from being negative, so
 * each search is Dijkstra's and stays near its start. */
#include "flow/inference.h"

#include "flow/queue.h"

/* Where the pieces start, and the slope 1 - 1/x in the middle of each. */
static const double PIECE_STARTS[] = {0, 0.2, 0.6, 1, 1.7, 4};
static const double PIECE_SLOPES[] = {-9, -1.5, -0.25, 0.26, 0.65, 0.9};

static const double LARGEST_FLOW = 0x1p40; /* of an edge at the start, so that sums cannot wrap */
static const double LARGEST_EXPOSURE = 0x1p24; /* as a cost */

enum { PIECE_COUNT = COUNT(PIECE_STARTS), WORK_PER_EDGE = 2000, MIN_WORK = 1 << 20 };

typedef struct {
    int64_t flow;
    double likeliest, weight;
} Arc;

/* A way to change an arc: twice its number to add flow, one more to take flow away. */
typedef uint32_t Move;

typedef struct {
    int64_t cost, room;
} Offer;

typedef struct {
    int64_t excess, potential, distance;
    uint32_t search; /* the last one that reached it */
    Move arrival;
    bool is_settled;
} Node;

typedef struct {
    Graph graph;
    Arc *arcs;
    Node *nodes;
    Offer *offers;                /* by move */
    Move *first_move, *next_move; /* lists, by the node that a move starts at */
    Queue queue;
    IndexVec settled;
    uint32_t search;
    int64_t work_left;
    Arena *arena;
} Solver;

static uint32_t move_start(const Solver *solver, Move move)
{
    const GraphEdge *edge = &solver->graph.edges[move / 2];
    return move % 2 ? edge->to : edge->from;
}

static int64_t piece_start(const Arc *arc, uint32_t piece)
{
    return piece < PIECE_COUNT ? (int64_t)(arc->likeliest * PIECE_STARTS[piece]) : INT64_MAX;
}

/* One is added so that flow takes no detour where nothing was seen. */
static int64_t piece_cost(const Arc *arc, uint32_t piece)
{
    return (int64_t)(arc->weight * PIECE_SLOPES[piece]) + (PIECE_SLOPES[piece] > 0);
}

static void set_flow(Solver *solver, uint32_t number, int64_t flow)
{
    Arc *arc = &solver->arcs[number];
    GraphEdge edge = solver->graph.edges[number];
    solver->nodes[edge.from].excess -= flow - arc->flow;
    solver->nodes[edge.to].excess += flow - arc->flow;
    arc->flow = flow;

    uint32_t below = 0, above = 0;
    for (uint32_t piece = 1; piece < PIECE_COUNT; piece++) {
        below += piece_start(arc, piece) < flow;
        above += piece_start(arc, piece) <= flow;
    }
    solver->offers[2 * number] =
        (Offer){piece_cost(arc, above), piece_start(arc, above + 1) - flow};
    solver->offers[2 * number + 1] =
        (Offer){-piece_cost(arc, below), flow - piece_start(arc, below)};
}

static void reach(Solver *solver, uint32_t number, int64_t distance, Move arrival)
{
    Node *node = &solver->nodes[number];
    if (node->search == solver->search && node->distance <= distance)
        return;
    *node = (Node){node->excess, node->potential, distance, solver->search, arrival, false};
    queue_push(solver->arena, &solver->queue, -(double)distance, number);
}

static void settle(Solver *solver, uint32_t number)
{
    Node *node = &solver->nodes[number];
    node->is_settled = true;
    vec_push(solver->arena, &solver->settled, number);
    for (Move move = solver->first_move[number]; move != NO_INDEX; move = solver->next_move[move]) {
        uint32_t end = move_start(solver, move ^ 1);
        solver->work_left--;
        if (solver->offers[move].room > 0)
            reach(solver, end,
                  node->distance + solver->offers[move].cost + node->potential -
                      solver->nodes[end].potential,
                  move);
    }
}

/* There always is one, as taking all flow away is a solution. */
static uint32_t nearest_lack(Solver *solver, uint32_t source)
{
    solver->search++;
    solver->queue.count = solver->settled.count = 0;
    reach(solver, source, 0, NO_INDEX);
    uint32_t number;
    while (solver->nodes[number = queue_pop(&solver->queue).index].excess >= 0)
        if (!solver->nodes[number].is_settled)
            settle(solver, number);
    VEC_EACH (settled, &solver->settled)
        solver->nodes[*settled].potential +=
            solver->nodes[*settled].distance - solver->nodes[number].distance;
    return number;
}

static void send(Solver *solver, uint32_t source, uint32_t sink)
{
    const Node *nodes = solver->nodes;
    int64_t amount = MIN(nodes[source].excess, -nodes[sink].excess);
    for (uint32_t node = sink; node != source; node = move_start(solver, nodes[node].arrival))
        amount = MIN(amount, solver->offers[nodes[node].arrival].room);
    for (uint32_t node = sink; node != source; node = move_start(solver, nodes[node].arrival)) {
        Move move = nodes[node].arrival;
        set_flow(solver, move / 2, solver->arcs[move / 2].flow + (move % 2 ? -amount : amount));
    }
}

static void add_arcs(Solver *solver, const Observation *observations)
{
    double most = 0;
    for (uint32_t i = 0; i < solver->graph.edge_count; i++)
        most = MAX(most, observations[i].exposure);
    for (uint32_t i = 0; i < solver->graph.edge_count; i++) {
        Observation seen = observations[i];
        if (seen.exposure > 0)
            solver->arcs[i] = (Arc){0, MIN(seen.events / seen.exposure, LARGEST_FLOW),
                                    seen.exposure / most * LARGEST_EXPOSURE};
        set_flow(solver, i, (int64_t)solver->arcs[i].likeliest);
    }
    for (Move move = 0; move < 2 * solver->graph.edge_count; move++) {
        solver->next_move[move] = solver->first_move[move_start(solver, move)];
        solver->first_move[move_start(solver, move)] = move;
    }
}

static const Arc *solve(Graph graph, const Observation *observations, Arena *arena)
{
    Solver solver = {.graph = graph,
                     .arcs = arena_array(arena, Arc, graph.edge_count),
                     .nodes = arena_array(arena, Node, graph.node_count),
                     .offers = arena_array(arena, Offer, 2 * (size_t)graph.edge_count),
                     .first_move = arena_indexes(arena, graph.node_count),
                     .next_move = arena_indexes(arena, 2 * (size_t)graph.edge_count),
                     .work_left = MIN_WORK + (int64_t)graph.edge_count * WORK_PER_EDGE,
                     .arena = arena};
    add_arcs(&solver, observations);
    for (uint32_t node = 0; node < graph.node_count; node++)
        while (solver.nodes[node].excess > 0 && solver.work_left > 0)
            send(&solver, node, nearest_lack(&solver, node));
    return solver.arcs;
}

/* For each node with one edge in and one out, the latter; else NO_INDEX. */
static uint32_t *find_onward_edges(Graph graph, Arena *arena)
{
    uint32_t *onward = arena_indexes(arena, graph.node_count);
    uint32_t *ins = arena_array(arena, uint32_t, graph.node_count);
    uint32_t *outs = arena_array(arena, uint32_t, graph.node_count);
    for (uint32_t i = 0; i < graph.edge_count; i++) {
        ins[graph.edges[i].to]++;
        outs[graph.edges[i].from]++;
    }
    for (uint32_t i = 0; i < graph.edge_count; i++)
        if (ins[graph.edges[i].from] == 1 && outs[graph.edges[i].from] == 1)
            onward[graph.edges[i].from] = i;
    return onward;
}

/* Edges in a row carry one flow, so they become one edge with the sum of what was seen. */
uint64_t *infer_flows(Graph graph, const Observation *observations, Arena *arena)
{
    const uint32_t *onward = find_onward_edges(graph, arena);
    uint32_t *row_of = arena_indexes(arena, graph.edge_count), count = 0;
    GraphEdge *rows = arena_array(arena, GraphEdge, graph.edge_count);
    Observation *sums = arena_array(arena, Observation, graph.edge_count);
    for (int in_cycles = 0; in_cycles < 2; in_cycles++)
        for (uint32_t first = 0; first < graph.edge_count; first++) {
            if (row_of[first] != NO_INDEX ||
                (!in_cycles && onward[graph.edges[first].from] == first))
                continue;
            for (uint32_t i = first; i != NO_INDEX && row_of[i] == NO_INDEX;
                 i = onward[graph.edges[i].to]) {
                row_of[i] = count;
                rows[count] = (GraphEdge){graph.edges[first].from, graph.edges[i].to};
                sums[count].events += observations[i].events;
                sums[count].exposure += observations[i].exposure;
            }
            count++;
        }
    const Arc *arcs = solve((Graph){graph.node_count, count, rows}, sums, arena);
    uint64_t *flows = arena_array(arena, uint64_t, graph.edge_count);
    for (uint32_t i = 0; i < graph.edge_count; i++)
        flows[i] = (uint64_t)arcs[row_of[i]].flow;
    return flows;
}
