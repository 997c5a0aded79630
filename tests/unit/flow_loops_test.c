#include "flow/loops.h"
#include "flow_graphs.h"

static bool holds(const Loops *loops, uint32_t header, uint32_t node)
{
    while (node != NO_INDEX && node != header)
        node = loops->nodes[node].enclosing;
    return node == header && loops->nodes[header].is_header;
}

/* The outermost loop that holds `inside` but not `outside`, or NO_INDEX. */
static uint32_t outermost_between(const Loops *loops, uint32_t inside, uint32_t outside)
{
    uint32_t outermost = NO_INDEX;
    for (uint32_t node = inside; node != NO_INDEX; node = loops->nodes[node].enclosing)
        if (loops->nodes[node].is_header && !holds(loops, node, outside))
            outermost = node;
    return outermost;
}

/* The nodes that one step or more lead to from `start`, or from which they lead to it, without
 * touching a node that comes before `start`. */
static bool *spread(Graph graph, const uint32_t *places, uint32_t start, bool forwards,
                    Arena *arena)
{
    bool *reached = arena_array(arena, bool, graph.node_count);
    for (uint32_t round = 0; round < graph.node_count; round++) {
        for (uint32_t i = 0; i < graph.edge_count; i++) {
            uint32_t near = forwards ? graph.edges[i].from : graph.edges[i].to;
            uint32_t far = forwards ? graph.edges[i].to : graph.edges[i].from;
            reached[far] |= (near == start || reached[near]) && places[far] >= places[start];
        }
    }
    return reached;
}

static void check_members(Graph graph, const Loops *loops, const uint32_t *places, Arena *arena)
{
    for (uint32_t i = 0; i < loops->reached_count; i++) {
        uint32_t header = loops->order[i];
        const bool *after = spread(graph, places, header, true, arena);
        const bool *before = spread(graph, places, header, false, arena);
        for (uint32_t node = 0; node < graph.node_count; node++)
            assert_int_equal(holds(loops, header, node), after[node] && before[node]);
    }
}

static void check_edge(const Loops *loops, const uint32_t *places, GraphEdge ends, LoopEdge edge)
{
    if (places[ends.from] == NO_INDEX) {
        assert_int_equal(edge.target, NO_INDEX);
        return;
    }
    uint32_t entered = outermost_between(loops, ends.to, ends.from);
    assert_int_not_equal(places[ends.to], NO_INDEX);
    assert_int_equal(edge.target, entered == NO_INDEX ? ends.to : entered);
    assert_int_equal(edge.exited, outermost_between(loops, ends.from, ends.to));
    assert_int_equal(edge.is_back, holds(loops, ends.to, ends.from));
    assert_int_equal(edge.is_back, places[edge.target] <= places[ends.from]);
}

static void random_graphs_match_the_definitions(void **state)
{
    uint64_t seed = 1;
    for (int round = 0; round < 2000; round++) {
        uint32_t node_count = 1 + random_below(&seed, 14);
        Graph graph = random_graph(&seed, node_count, random_below(&seed, 3 * node_count), *state);
        Loops loops = find_loops(graph, *state);
        assert_int_equal(loops.order[0], 0);
        uint32_t *places = arena_indexes(*state, node_count);
        for (uint32_t i = 0; i < loops.reached_count; i++)
            places[loops.order[i]] = i;
        check_members(graph, &loops, places, *state);
        for (uint32_t i = 0; i < graph.edge_count; i++)
            check_edge(&loops, places, graph.edges[i], loops.edges[i]);
    }
}

static void a_side_entrance_leads_to_the_header(void **state)
{
    Loops loops = find_loops(GRAPH(4, {0, 1}, {0, 2}, {1, 2}, {2, 1}, {2, 3}), *state);
    assert_true(loops.nodes[1].is_header);
    assert_int_equal(loops.nodes[2].enclosing, 1);
    assert_int_equal(loops.edges[1].target, 1);
    assert_int_equal(loops.edges[4].exited, 1);
}

static void an_empty_graph_reaches_nothing(void **state)
{
    assert_int_equal(find_loops((Graph){0}, *state).reached_count, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        ARENA_TEST(random_graphs_match_the_definitions),
        ARENA_TEST(a_side_entrance_leads_to_the_header),
        ARENA_TEST(an_empty_graph_reaches_nothing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
