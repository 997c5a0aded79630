#include <math.h>

#include "flow/frequency.h"
#include "flow_graphs.h"

enum { MOST_NODES = 7, NONE = MOST_NODES };

typedef struct {
    const char *name;
    Graph graph;
    uint32_t unlikely;
    double runs[MOST_NODES];
} Shape;

static void check_shape(const Shape *shape, Arena *arena)
{
    bool unlikely[MOST_NODES + 1] = {0};
    unlikely[shape->unlikely] = true;
    const double *runs = estimate_frequencies(shape->graph, unlikely, arena).nodes;
    for (uint32_t node = 0; node < shape->graph.node_count; node++)
        if (fabs(runs[node] - shape->runs[node]) > 0.01)
            fail_msg("%s: node %u runs %g times", shape->name, node, runs[node]);
}

static void common_shapes_get_the_expected_runs(void **state)
{
    const Shape shapes[] = {
        {"diamond", GRAPH(4, {0, 1}, {0, 2}, {1, 3}, {2, 3}), NONE, {1, 0.5, 0.5, 1}},
        {"unreached", GRAPH(3, {0, 1}, {2, 1}, {2, 2}), NONE, {1, 1, 0}},
        {"entry loops", GRAPH(2, {0, 0}, {0, 1}), NONE, {8, 1}},
        {"while", GRAPH(4, {0, 1}, {1, 2}, {2, 1}, {1, 3}), NONE, {1, 8, 7, 1}},
        {"endless", GRAPH(3, {0, 1}, {1, 1}, {0, 2}), NONE, {1, 4, 0.5}},
        {"nest", GRAPH(4, {0, 1}, {1, 1}, {1, 2}, {2, 0}, {2, 3}), NONE, {8, 64, 8, 1}},
        {"two exits", GRAPH(4, {0, 1}, {0, 2}, {1, 0}, {1, 3}), NONE, {8, 7.5, 0.5, 0.5}},
        {"exit from a nest", GRAPH(4, {0, 1}, {1, 1}, {1, 2}, {2, 0}, {1, 3}), NONE, {8, 64, 8, 1}},
        {"irreducible", GRAPH(4, {0, 1}, {0, 2}, {1, 2}, {2, 1}, {2, 3}), NONE, {1, 8, 8, 1}},
        {"failure", GRAPH(4, {0, 1}, {1, 2}, {0, 3}), 2, {1, 0, 0, 1}},
        {"possible failure", GRAPH(4, {0, 1}, {1, 2}, {1, 3}, {0, 3}), 2, {1, 0.5, 0, 1}},
        {"certain failure", GRAPH(3, {0, 1}, {1, 2}), 2, {1, 1, 1}},
        {"loop, then failure", GRAPH(4, {0, 1}, {1, 1}, {1, 2}, {0, 3}), 2, {1, 0, 0, 1}},
        {"failure in a loop", GRAPH(4, {0, 1}, {1, 0}, {1, 2}, {0, 3}), 2, {8, 7, 0, 1}},
        {"recovery", GRAPH(4, {0, 1}, {0, 2}, {1, 2}, {2, 0}, {2, 3}), 1, {8, 0, 8, 1}},
    };
    for (size_t i = 0; i < COUNT(shapes); i++)
        check_shape(&shapes[i], *state);
}

static double *flow_out_of_nodes(Graph graph, Frequencies frequencies, Arena *arena)
{
    double *out = arena_array(arena, double, graph.node_count);
    for (uint32_t i = 0; i < graph.edge_count; i++) {
        assert_true(frequencies.edges[i] >= 0);
        out[graph.edges[i].from] += frequencies.edges[i];
    }
    return out;
}

static void check_bounds(Graph graph, const bool *unlikely, Arena *arena)
{
    Frequencies frequencies = estimate_frequencies(graph, unlikely, arena);
    const double *out = flow_out_of_nodes(graph, frequencies, arena);
    for (uint32_t node = 0; node < graph.node_count; node++) {
        assert_true(isfinite((float)frequencies.nodes[node]));
        assert_true(out[node] <= frequencies.nodes[node] * 1.000001);
    }
}

static void no_more_leaves_a_node_than_runs_in_it(void **state)
{
    uint64_t seed = 1;
    for (uint32_t node_count = 1; node_count < 400; node_count++) {
        bool *unlikely = arena_array(*state, bool, node_count);
        for (uint32_t node = 0; node < node_count; node++)
            unlikely[node] = random_below(&seed, 8) == 0;
        check_bounds(random_graph(&seed, node_count, 2 * node_count, *state), unlikely, *state);
        check_bounds(random_branches(&seed, node_count, *state), unlikely, *state);
    }
}

static void without_loops_all_flow_reaches_the_end(void **state)
{
    enum { NODES = 40, EDGES = 2 * (NODES - 1) };
    uint64_t seed = 2;
    for (int round = 0; round < 200; round++) {
        GraphEdge edges[EDGES];
        bool unlikely[NODES] = {0};
        for (uint32_t i = 0; i < EDGES; i++)
            edges[i] = (GraphEdge){i / 2, i / 2 + 1 + random_below(&seed, NODES - 1 - i / 2)};
        unlikely[random_below(&seed, NODES)] = true;
        const double *runs =
            estimate_frequencies((Graph){NODES, EDGES, edges}, unlikely, *state).nodes;
        assert_true(fabs(runs[NODES - 1] - 1) < 1e-9);
    }
}

static void a_very_deep_nest_stays_finite(void **state)
{
    enum { DEPTH = 50000, NODES = 2 * DEPTH + 1, EDGES = 3 * DEPTH };
    GraphEdge *edges = arena_array(*state, GraphEdge, EDGES);
    for (uint32_t node = 0; node < 2 * DEPTH; node++)
        edges[node] = (GraphEdge){node, node + 1};
    for (uint32_t header = 0; header < DEPTH; header++)
        edges[2 * DEPTH + header] = (GraphEdge){2 * DEPTH - 1 - header, header};
    Graph graph = {NODES, EDGES, edges};
    const bool *unlikely = arena_array(*state, bool, NODES);
    check_bounds(graph, unlikely, *state);
    assert_true(estimate_frequencies(graph, unlikely, *state).nodes[DEPTH] > 1e20);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        ARENA_TEST(common_shapes_get_the_expected_runs),
        ARENA_TEST(no_more_leaves_a_node_than_runs_in_it),
        ARENA_TEST(without_loops_all_flow_reaches_the_end),
        ARENA_TEST(a_very_deep_nest_stays_finite),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
