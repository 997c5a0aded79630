#include "flow/function_order.h"
#include "flow_graphs.h"

static void any_graph_gets_one_order(void **state)
{
    uint64_t seed = 1;
    for (int round = 0; round < 2000; round++) {
        WeightedGraph calls = random_weighted_graph(&seed, *state);
        const uint32_t *offsets = random_numbers(&seed, calls.graph.edge_count, 100, *state);
        const uint32_t *order = order_functions(calls, offsets, *state);
        places_in(order, calls.graph.node_count, *state);
        assert_memory_equal(order, order_functions(calls, offsets, *state),
                            calls.graph.node_count * sizeof *order);
    }
    assert_non_null(order_functions((WeightedGraph){0}, NULL, *state));
}

static void a_callee_goes_to_the_side_nearer_its_call(void **state)
{
    WeightedGraph calls = {GRAPH(4, {0, 1}, {0, 2}), (uint32_t[]){1000, 50, 50, 9000},
                           (uint64_t[]){10, 10, 10, 0}, (uint64_t[]){10, 10}};
    const uint32_t expected[] = {2, 0, 1, 3};
    assert_memory_equal(order_functions(calls, (uint32_t[]){990, 10}, *state), expected,
                        sizeof expected);
}

static void without_calls_the_densest_go_first(void **state)
{
    WeightedGraph calls = {.graph.node_count = 5,
                           .sizes = (uint32_t[]){10, 1000, 10, 10, 10},
                           .node_counts = (uint64_t[]){0, 100, 5, 0, 50}};
    const uint32_t expected[] = {4, 2, 1, 0, 3};
    assert_memory_equal(order_functions(calls, NULL, *state), expected, sizeof expected);
}

static void a_rare_callee_does_not_thin_out_hot_code(void **state)
{
    WeightedGraph calls = {GRAPH(3, {0, 1}), (uint32_t[]){100, 100000, 100},
                           (uint64_t[]){100000, 1, 500}, (uint64_t[]){1}};
    const uint32_t expected[] = {0, 2, 1};
    assert_memory_equal(order_functions(calls, (uint32_t[]){90}, *state), expected,
                        sizeof expected);
}

static void functions_that_call_one_another_stay_together(void **state)
{
    enum { GROUPS = 200, MEMBERS = 8, NODES = GROUPS * MEMBERS, EDGES = 2 * NODES };
    uint64_t seed = 2;
    GraphEdge *edges = arena_array(*state, GraphEdge, EDGES);
    uint64_t *counts = arena_array(*state, uint64_t, EDGES);
    for (uint32_t node = 0; node < NODES; node++) {
        edges[2 * node] = (GraphEdge){node, (node + GROUPS) % NODES};
        counts[2 * node] = 1000 + random_below(&seed, 1000);
        edges[2 * node + 1] = (GraphEdge){node, random_below(&seed, NODES)};
        counts[2 * node + 1] = 1;
    }
    WeightedGraph calls = weigh((Graph){NODES, EDGES, edges}, counts, 200, *state);
    const uint32_t *order =
        order_functions(calls, random_numbers(&seed, EDGES, 200, *state), *state);
    for (uint32_t i = 0; i < NODES; i++)
        assert_int_equal(order[i] % GROUPS, order[i - i % MEMBERS] % GROUPS);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        ARENA_TEST(any_graph_gets_one_order),
        ARENA_TEST(a_callee_goes_to_the_side_nearer_its_call),
        ARENA_TEST(without_calls_the_densest_go_first),
        ARENA_TEST(a_rare_callee_does_not_thin_out_hot_code),
        ARENA_TEST(functions_that_call_one_another_stay_together),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
