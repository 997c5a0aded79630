#include "flow_graphs.h"

enum { TINY = 7 };

/* The score, written from its definition. */
static double score(WeightedGraph blocks, const uint32_t *order)
{
    Graph graph = blocks.graph;
    double *starts = calloc(graph.node_count, sizeof *starts), end = 0, total = 0;
    uint32_t *successors = calloc(graph.node_count, sizeof *successors);
    for (uint32_t i = 0; i < graph.node_count; i++) {
        starts[order[i]] = end;
        end += MAX(blocks.sizes[order[i]], 1);
    }
    for (uint32_t i = 0; i < graph.edge_count; i++)
        successors[graph.edges[i].from]++;
    for (uint32_t i = 0; i < graph.edge_count; i++) {
        GraphEdge edge = graph.edges[i];
        double distance = starts[edge.to] - starts[edge.from] - MAX(blocks.sizes[edge.from], 1);
        double nearness = distance > 0 ? 1 - distance / 1024 : 1 + distance / 640;
        double fall_through = successors[edge.from] > 1 ? 1 : 1.05;
        total += (double)blocks.edge_counts[i] * (distance ? 0.1 * MAX(nearness, 0) : fall_through);
    }
    free(starts);
    free(successors);
    return total;
}

static void swap(uint32_t *a, uint32_t *b)
{
    uint32_t saved = *a;
    *a = *b;
    *b = saved;
}

/* Tries every order that begins with the first `fixed` nodes of `order`. */
static double best_score(WeightedGraph blocks, uint32_t *order, uint32_t fixed)
{
    double best = fixed == blocks.graph.node_count ? score(blocks, order) : 0;
    for (uint32_t i = fixed; i < blocks.graph.node_count; i++) {
        swap(&order[fixed], &order[i]);
        double found = best_score(blocks, order, fixed + 1);
        best = MAX(best, found);
        swap(&order[fixed], &order[i]);
    }
    return best;
}

static uint32_t *checked_order(WeightedGraph blocks, Arena *arena)
{
    uint32_t *order = order_blocks(blocks, arena);
    assert_int_equal(places_in(order, blocks.graph.node_count, arena)[0], 0);
    return order;
}

static void common_shapes_get_the_expected_order(void **state)
{
    const struct {
        const char *name;
        Graph graph;
        uint64_t counts[TINY];
        uint32_t order[TINY];
    } shapes[] = {
        {"one node", GRAPH(1, {0, 0}), {5}, {0}},
        {"hot side", GRAPH(4, {0, 1}, {0, 2}, {1, 3}, {2, 3}), {1, 9, 1, 9}, {0, 2, 3, 1}},
        {"even triangle", GRAPH(3, {0, 1}, {0, 2}, {2, 1}), {6, 5, 5}, {0, 2, 1}},
        {"rotated loop", GRAPH(4, {0, 1}, {1, 2}, {2, 1}, {1, 3}), {1, 50, 50, 1}, {0, 2, 1, 3}},
        {"hot edge to the entry", GRAPH(3, {0, 2}, {2, 1}, {1, 0}), {5, 5, 9}, {0, 2, 1}},
        {"never run", GRAPH(5, {0, 1}, {0, 4}, {1, 3}, {3, 2}), {0, 1, 0, 0}, {0, 4, 1, 3, 2}},
        {"densest first", GRAPH(4, {1, 1}, {2, 2}, {3, 3}), {1, 9, 5}, {0, 2, 3, 1}},
    };
    for (size_t i = 0; i < COUNT(shapes); i++) {
        uint32_t *order =
            order_blocks(weigh(shapes[i].graph, shapes[i].counts, 16, *state), *state);
        for (uint32_t place = 0; place < shapes[i].graph.node_count; place++)
            if (order[place] != shapes[i].order[place])
                fail_msg("%s: node %u is at place %u", shapes[i].name, order[place], place);
    }
}

static void any_graph_gets_one_order_no_worse_than_its_own(void **state)
{
    uint64_t seed = 1;
    for (int round = 0; round < 2000; round++) {
        WeightedGraph blocks = random_weighted_graph(&seed, *state);
        uint32_t count = blocks.graph.node_count, *order = checked_order(blocks, *state);
        assert_memory_equal(order, order_blocks(blocks, *state), count * sizeof *order);
        uint32_t *input = arena_array(*state, uint32_t, count);
        for (uint32_t i = 0; i < count; i++)
            input[i] = i;
        assert_true(score(blocks, order) >= score(blocks, input) * (1 - 1e-9));
    }
}

static void tiny_graphs_come_near_the_optimum(void **state)
{
    enum { ROUNDS = 300 };
    uint64_t seed = 2;
    double total = 0;
    for (int round = 0; round < ROUNDS; round++) {
        Graph graph = random_branches(&seed, TINY, *state);
        WeightedGraph blocks = weigh(graph, random_walk(&seed, graph, 300, *state), 0, *state);
        blocks.sizes = random_numbers(&seed, TINY, 100, *state);
        uint32_t *order = checked_order(blocks, *state);
        double reached = score(blocks, order), share = reached / best_score(blocks, order, 1);
        assert_true(share > 0.8);
        total += share;
    }
    assert_true(total / ROUNDS > 0.995);
}

static void a_long_path_is_straightened(void **state)
{
    enum { NODES = 20000, STRIDE = 7919 };
    GraphEdge *edges = arena_array(*state, GraphEdge, NODES);
    uint64_t *counts = arena_array(*state, uint64_t, NODES);
    for (uint32_t i = 0; i < NODES; i++) {
        edges[i] = (GraphEdge){i, (i + STRIDE) % NODES};
        counts[i] = 100;
    }
    uint32_t *order = checked_order(weigh((Graph){NODES, NODES, edges}, counts, 0, *state), *state);
    for (uint32_t i = 0; i < NODES; i++)
        assert_int_equal(order[i], i * STRIDE % NODES);
}

static void the_hottest_handlers_surround_their_dispatch(void **state)
{
    enum { NODES = 5000, DISPATCH = 1, EDGES = 2 * (NODES - 2) + 1 };
    GraphEdge *edges = arena_array(*state, GraphEdge, EDGES);
    uint64_t *counts = arena_array(*state, uint64_t, EDGES);
    edges[0] = (GraphEdge){0, DISPATCH};
    counts[0] = 1;
    for (uint32_t handler = 2, i = 1; handler < NODES; handler++, i += 2) {
        edges[i] = (GraphEdge){DISPATCH, handler};
        edges[i + 1] = (GraphEdge){handler, DISPATCH};
        counts[i] = counts[i + 1] = 1000000 / (NODES - handler);
    }
    uint32_t *order =
        checked_order(weigh((Graph){NODES, EDGES, edges}, counts, 16, *state), *state);
    const uint32_t *places = places_in(order, NODES, *state);
    assert_int_equal(order[places[DISPATCH] - 1], NODES - 1);
    assert_int_equal(order[places[DISPATCH] + 1], NODES - 2);
    for (uint32_t handler = NODES - 10; handler < NODES; handler++)
        assert_true(abs((int)places[handler] - (int)places[DISPATCH]) <= 10);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        ARENA_TEST(common_shapes_get_the_expected_order),
        ARENA_TEST(any_graph_gets_one_order_no_worse_than_its_own),
        ARENA_TEST(tiny_graphs_come_near_the_optimum),
        ARENA_TEST(a_long_path_is_straightened),
        ARENA_TEST(the_hottest_handlers_surround_their_dispatch),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
