#include <math.h>

#include "flow/spanning_tree.h"
#include "flow_graphs.h"

static float *random_weights(uint64_t *seed, uint32_t count, Arena *arena)
{
    static const float special[] = {0.0F, -0.0F, 1e-42F, 1, 1.0000001F, 3e38F, INFINITY};
    float *weights = arena_array(arena, float, count);
    for (uint32_t i = 0; i < count; i++)
        weights[i] = random_below(seed, 2) ? special[random_below(seed, COUNT(special))]
                                           : (float)random_below(seed, 1 << 20) / 7;
    return weights;
}

/* An edge belongs to the tree unless the edges that beat it already connect its ends. */
static bool belongs_in_tree(Graph graph, const float *weights, uint32_t edge, Arena *arena)
{
    bool *reached = arena_array(arena, bool, graph.node_count);
    reached[graph.edges[edge].from] = true;
    for (bool grew = true; grew;) {
        grew = false;
        for (uint32_t i = 0; i < graph.edge_count; i++) {
            GraphEdge other = graph.edges[i];
            bool beats = weights[i] > weights[edge] || (weights[i] == weights[edge] && i < edge);
            if (beats && reached[other.from] != reached[other.to])
                grew = reached[other.from] = reached[other.to] = true;
        }
    }
    return !reached[graph.edges[edge].to];
}

static void the_tree_is_the_heaviest_and_earlier_edges_win(void **state)
{
    uint64_t seed = 1;
    for (uint32_t edge_count = 0; edge_count < 150; edge_count++) {
        Graph graph = random_graph(&seed, 1 + random_below(&seed, 60), edge_count, *state);
        const float *weights = random_weights(&seed, edge_count, *state);
        const bool *in_tree = maximum_spanning_tree(graph, weights, *state);
        for (uint32_t i = 0; i < edge_count; i++)
            assert_int_equal(in_tree[i], belongs_in_tree(graph, weights, i, *state));
    }
}

static void check_walk_is_recovered(uint64_t *seed, uint32_t node_count, Arena *arena)
{
    Graph graph = random_branches(seed, node_count, arena);
    const uint64_t *walked = random_walk(seed, graph, 20 * node_count, arena);
    const bool *in_tree =
        maximum_spanning_tree(graph, random_weights(seed, graph.edge_count, arena), arena);
    int64_t *flows = arena_array(arena, int64_t, graph.edge_count);
    for (uint32_t i = 0; i < graph.edge_count; i++)
        flows[i] = in_tree[i] ? -1 : (int64_t)walked[i];
    assert_true(derive_tree_flows(graph, in_tree, flows, arena));
    assert_memory_equal(flows, walked, graph.edge_count * sizeof *flows);
}

static void walks_are_recovered_exactly(void **state)
{
    uint64_t seed = 2;
    for (uint32_t node_count = 1; node_count < 200; node_count++)
        check_walk_is_recovered(&seed, node_count, *state);
    check_walk_is_recovered(&seed, 50000, *state);
}

static void flows_may_be_negative_and_wrap(void **state)
{
    Graph graph = GRAPH(4, {0, 1}, {0, 1}, {1, 0}, {2, 3}, {2, 3});
    int64_t flows[] = {INT64_MAX, 1, 0, 5, 0};
    assert_true(derive_tree_flows(graph, (bool[]){false, false, true, false, true}, flows, *state));
    assert_int_equal(flows[2], INT64_MIN);
    assert_int_equal(flows[4], -5);
}

static void a_cycle_in_the_tree_is_refused(void **state)
{
    const Graph cyclic[] = {
        GRAPH(2, {0, 1}, {1, 1}),
        GRAPH(2, {0, 1}, {0, 1}),
        GRAPH(4, {0, 1}, {1, 2}, {1, 3}, {2, 3}),
    };
    const bool in_tree[] = {true, true, true, true};
    int64_t flows[COUNT(in_tree)] = {0};
    for (size_t i = 0; i < COUNT(cyclic); i++)
        assert_false(derive_tree_flows(cyclic[i], in_tree, flows, *state));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        ARENA_TEST(the_tree_is_the_heaviest_and_earlier_edges_win),
        ARENA_TEST(walks_are_recovered_exactly),
        ARENA_TEST(flows_may_be_negative_and_wrap),
        ARENA_TEST(a_cycle_in_the_tree_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
