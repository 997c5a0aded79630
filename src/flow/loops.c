/* One depth-first search. When it leaves a header, it walks backwards from the back edges and
 * collapses what it meets into the header, so inner loops are single nodes by the time an outer
 * one is walked. An edge is hidden from these walks until the search leaves the nearest common
 * ancestor of its ends. A walk therefore never strays out through a loop's side entrance, and
 * each edge is walked once. */
#include "flow/loops.h"

#include "flow/disjoint_sets.h"

typedef enum { UNSEEN, OPEN, CLOSED } Progress;

/* The three lists of edges share Search.next_in_list: an edge is on one at a time. */
typedef struct {
    uint32_t back_edges;
    uint32_t hidden_edges;   /* whose ends have this node as nearest common ancestor */
    uint32_t entering_edges; /* into this node, or the loop collapsed into it */
    uint32_t next_edge;      /* that the search will follow */
    uint32_t parent;
    Progress progress;
} Visit;

typedef struct {
    Graph graph;
    Loops loops;
    Visit *visits;
    uint32_t *next_in_list;
    uint32_t *open_ancestors; /* sets whose root is the nearest ancestor that is still open */
    uint32_t *collapsed;      /* sets whose root is the outermost header found so far */
    uint32_t *members;        /* of the loop being collapsed */
    uint32_t member_count;
} Search;

static void push_edge(Search *search, uint32_t *list, uint32_t edge)
{
    search->next_in_list[edge] = *list;
    *list = edge;
}

static void reveal_hidden_edges(Search *search, uint32_t node)
{
    for (uint32_t edge = search->visits[node].hidden_edges, next; edge != NO_INDEX; edge = next) {
        next = search->next_in_list[edge];
        uint32_t target = set_root(search->collapsed, search->graph.edges[edge].to);
        search->loops.edges[edge].target = target;
        push_edge(search, &search->visits[target].entering_edges, edge);
    }
}

/* `header` is the innermost loop that holds both ends of the edges, or NO_INDEX. Their sources
 * become members of it. */
static void walk_edges(Search *search, uint32_t list, uint32_t header)
{
    for (uint32_t edge = list; edge != NO_INDEX; edge = search->next_in_list[edge]) {
        uint32_t source = set_root(search->collapsed, search->graph.edges[edge].from);
        if (source == header)
            continue;
        LoopNode *node = &search->loops.nodes[source];
        if (node->is_header)
            search->loops.edges[edge].exited = source;
        if (node->enclosing != header) {
            node->enclosing = header;
            search->members[search->member_count++] = source;
        }
    }
}

static void collapse_loop(Search *search, uint32_t header)
{
    search->member_count = 0;
    walk_edges(search, search->visits[header].back_edges, header);
    for (uint32_t i = 0; i < search->member_count; i++)
        walk_edges(search, search->visits[search->members[i]].entering_edges, header);
    for (uint32_t i = 0; i < search->member_count; i++)
        search->collapsed[search->members[i]] = header;
}

/* Returns the node at which the search goes on. */
static uint32_t follow_next_edge(Search *search, uint32_t node)
{
    uint32_t edge = search->visits[node].next_edge, to = search->graph.edges[edge].to;
    search->visits[node].next_edge = search->loops.edges[edge].next_sibling;
    Visit *end = &search->visits[to];
    if (end->progress == OPEN) {
        search->loops.edges[edge].target = to;
        search->loops.edges[edge].is_back = search->loops.nodes[to].is_header = true;
        push_edge(search, &end->back_edges, edge);
        return node;
    }
    if (end->progress == CLOSED) {
        push_edge(search, &search->visits[set_root(search->open_ancestors, to)].hidden_edges, edge);
        return node;
    }
    push_edge(search, &search->visits[node].hidden_edges, edge);
    end->progress = OPEN;
    end->parent = node;
    return to;
}

/* Returns the node's parent. */
static uint32_t close_node(Search *search, uint32_t node)
{
    reveal_hidden_edges(search, node);
    if (search->loops.nodes[node].is_header)
        collapse_loop(search, node);
    search->loops.reached_count++;
    *--search->loops.order = node;
    search->visits[node].progress = CLOSED;
    search->open_ancestors[node] = search->visits[node].parent;
    return search->visits[node].parent;
}

/* `order` starts out at the end of its array, to be filled backwards. */
static Loops without_loops(Graph graph, Arena *arena)
{
    Loops loops = {
        .nodes = arena_reserve(arena, graph.node_count, sizeof(LoopNode)),
        .edges = arena_reserve(arena, graph.edge_count, sizeof(LoopEdge)),
        .order = arena_indexes(arena, graph.node_count) + graph.node_count,
    };
    for (uint32_t node = 0; node < graph.node_count; node++)
        loops.nodes[node] = (LoopNode){NO_INDEX, NO_INDEX, false};
    for (uint32_t edge = graph.edge_count; edge-- > 0;) {
        LoopNode *source = &loops.nodes[graph.edges[edge].from];
        loops.edges[edge] = (LoopEdge){NO_INDEX, NO_INDEX, source->first_edge, false};
        source->first_edge = edge;
    }
    return loops;
}

static Search start_search(Graph graph, Arena *arena)
{
    Search search = {
        .graph = graph,
        .loops = without_loops(graph, arena),
        .visits = arena_reserve(arena, graph.node_count, sizeof(Visit)),
        .next_in_list = arena_reserve(arena, graph.edge_count, sizeof(uint32_t)),
        .open_ancestors = singleton_sets(arena, graph.node_count),
        .collapsed = singleton_sets(arena, graph.node_count),
        .members = arena_reserve(arena, graph.node_count, sizeof(uint32_t)),
    };
    for (uint32_t node = 0; node < graph.node_count; node++) {
        uint32_t first_edge = search.loops.nodes[node].first_edge;
        search.visits[node] =
            (Visit){NO_INDEX, NO_INDEX, NO_INDEX, first_edge, NO_INDEX, node ? UNSEEN : OPEN};
    }
    return search;
}

Loops find_loops(Graph graph, Arena *arena)
{
    Search search = start_search(graph, arena);
    for (uint32_t node = graph.node_count ? 0 : NO_INDEX; node != NO_INDEX;)
        node = search.visits[node].next_edge != NO_INDEX ? follow_next_edge(&search, node)
                                                         : close_node(&search, node);
    for (uint32_t node = 0; node < graph.node_count; node++)
        if (search.loops.nodes[node].enclosing == NO_INDEX)
            walk_edges(&search, search.visits[node].entering_edges, NO_INDEX);
    return search.loops;
}
