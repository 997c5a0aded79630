#include "flow/inference.h"
#include "flow_graphs.h"

static void expect_conserved(Graph graph, const uint64_t *flows, Arena *arena)
{
    uint64_t *balances = arena_array(arena, uint64_t, graph.node_count);
    for (uint32_t i = 0; i < graph.edge_count; i++) {
        assert_true(flows[i] < (uint64_t)1 << 62);
        balances[graph.edges[i].from] -= flows[i];
        balances[graph.edges[i].to] += flows[i];
    }
    for (uint32_t node = 0; node < graph.node_count; node++)
        assert_int_equal(balances[node], 0);
}

static void counts_that_add_up_stay(void **state)
{
    uint64_t seed = 1;
    for (int round = 0; round < 100; round++) {
        Graph graph = random_branches(&seed, 1 + random_below(&seed, 40), *state);
        const uint64_t *counts = random_walk(&seed, graph, 2000, *state);
        Observation *seen = arena_array(*state, Observation, graph.edge_count);
        for (uint32_t i = 0; i < graph.edge_count; i++)
            seen[i] = (Observation){(double)counts[i], 1};
        assert_memory_equal(infer_flows(graph, seen, *state), counts,
                            graph.edge_count * sizeof *counts);
    }
}

static void any_observations_give_a_flow_that_adds_up(void **state)
{
    uint64_t seed = 2;
    for (int round = 0; round < 500; round++) {
        WeightedGraph weighted = random_weighted_graph(&seed, *state);
        Graph graph = weighted.graph;
        Observation *seen = arena_array(*state, Observation, graph.edge_count);
        for (uint32_t i = 0; i < graph.edge_count; i++)
            seen[i] =
                (Observation){(double)weighted.edge_counts[i], random_below(&seed, 5) / 100.0};
        expect_conserved(graph, infer_flows(graph, seen, *state), *state);
    }
}

static void an_unseen_arm_takes_the_rest(void **state)
{
    Graph graph = GRAPH(3, {0, 1}, {1, 2}, {1, 2}, {2, 0});
    const Observation seen[] = {{1000, 1}, {300, 1}, {0, 0}, {1000, 1}};
    const uint64_t expected[] = {1000, 300, 700, 1000};
    assert_memory_equal(infer_flows(graph, seen, *state), expected, sizeof expected);
}

static void the_better_observed_edge_wins(void **state)
{
    Graph graph = GRAPH(2, {0, 1}, {1, 0}, {1, 0});
    const Observation seen[] = {{100000, 100}, {40, 0.1}, {0, 1}};
    const uint64_t expected[] = {1000, 1000, 0};
    assert_memory_equal(infer_flows(graph, seen, *state), expected, sizeof expected);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        ARENA_TEST(counts_that_add_up_stay),
        ARENA_TEST(any_observations_give_a_flow_that_adds_up),
        ARENA_TEST(an_unseen_arm_takes_the_rest),
        ARENA_TEST(the_better_observed_edge_wins),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
