#include "flow/chains.h"

#include <math.h>

#include "flow/queue.h"

static const JumpList NO_JUMPS = {NO_INDEX, NO_INDEX, 0};

/* A node ran at least as often as it was entered or left, whatever its own count says. */
static void raise_counts(Chains *chains, WeightedGraph weighted, Arena *arena)
{
    double *entered = arena_array(arena, double, chains->node_count);
    double *left = arena_array(arena, double, chains->node_count);
    for (uint32_t i = 0; i < chains->jump_count; i++) {
        entered[chains->jumps[i].to] += chains->jumps[i].count;
        left[chains->jumps[i].from] += chains->jumps[i].count;
    }
    for (uint32_t i = 0; i < chains->node_count; i++)
        chains->chains[i].count = MAX((double)weighted.node_counts[i], MAX(entered[i], left[i]));
}

Chains make_chains(WeightedGraph weighted, const uint32_t *departures, Arena *arena)
{
    Graph graph = weighted.graph;
    Chains chains = {
        .nodes = arena_reserve(arena, graph.node_count, sizeof(ChainNode)),
        .chains = arena_reserve(arena, graph.node_count, sizeof(Chain)),
        .jumps = arena_reserve(arena, graph.edge_count, sizeof(Jump)),
        .node_count = graph.node_count,
    };
    for (uint32_t i = 0; i < graph.node_count; i++) {
        uint32_t size = MAX(weighted.sizes[i], 1);
        chains.nodes[i] = (ChainNode){0, size, i, NO_INDEX, NO_INDEX};
        chains.chains[i] = (Chain){size, 0, i, i, 1, NO_JUMPS};
    }
    for (uint32_t i = 0; i < graph.edge_count; i++) {
        GraphEdge edge = graph.edges[i];
        uint32_t departure = departures ? departures[i] : chains.nodes[edge.from].size;
        if (weighted.edge_counts[i] > 0 && edge.from != edge.to)
            chains.jumps[chains.jump_count++] =
                (Jump){edge.from, edge.to, departure, NO_INDEX, (double)weighted.edge_counts[i]};
    }
    raise_counts(&chains, weighted, arena);
    return chains;
}

Placement place_merge(const Chains *chains, Merge merge)
{
    const ChainNode *cut = &chains->nodes[merge.cut];
    int64_t front = (int64_t)(cut->offset + cut->size);
    int64_t back = (int64_t)chains->chains[merge.host].size - front;
    int64_t guest = (int64_t)chains->chains[merge.guest].size;
    if (merge.arrangement == FRONT_GUEST_BACK)
        return (Placement){chains->nodes, merge.guest, front, 0, guest, front};
    if (merge.arrangement == BACK_FRONT_GUEST)
        return (Placement){chains->nodes, merge.guest, front, back, -front, back + front};
    return (Placement){chains->nodes, merge.guest, front, guest + back, guest - front, 0};
}

void move_jumps(Chains *chains, JumpList *list, JumpList *source)
{
    if (source->length == 0)
        return;
    *(list->length ? &chains->jumps[list->last].next : &list->first) = source->first;
    list->last = source->last;
    list->length += source->length;
    *source = NO_JUMPS;
}

typedef struct {
    uint32_t head, tail; /* head is NO_INDEX in an empty piece */
} Piece;

/* A piece that keeps its chain and its place costs nothing, however long it is. */
static void append_piece(Chains *chains, Chain *merged, uint32_t index, Piece piece)
{
    if (piece.head == NO_INDEX)
        return;
    ChainNode *nodes = chains->nodes;
    nodes[piece.head].previous = merged->tail;
    nodes[piece.tail].next = NO_INDEX;
    *(merged->tail == NO_INDEX ? &merged->head : &nodes[merged->tail].next) = piece.head;
    uint64_t shift = merged->size - nodes[piece.head].offset;
    if (shift != 0 || nodes[piece.head].chain != index) {
        for (uint32_t node = piece.head; node != NO_INDEX; node = nodes[node].next) {
            nodes[node].offset += shift;
            nodes[node].chain = index;
        }
    }
    merged->tail = piece.tail;
    merged->size = nodes[piece.tail].offset + nodes[piece.tail].size;
}

void merge_chains(Chains *chains, Merge merge, uint32_t kept)
{
    Chain *host = &chains->chains[merge.host], *guest = &chains->chains[merge.guest];
    Piece front = {host->head, merge.cut}, back = {chains->nodes[merge.cut].next, host->tail};
    Piece visitor = {guest->head, guest->tail};
    const Piece pieces[][3] = {
        [FRONT_GUEST_BACK] = {front, visitor, back},
        [BACK_FRONT_GUEST] = {back, front, visitor},
        [GUEST_BACK_FRONT] = {visitor, back, front},
    };
    Chain merged = {
        .count = host->count + guest->count,
        .tail = NO_INDEX,
        .length = host->length + guest->length,
        .inner_jumps = host->inner_jumps,
    };
    for (size_t i = 0; i < COUNT(pieces[0]); i++)
        append_piece(chains, &merged, kept, pieces[merge.arrangement][i]);
    move_jumps(chains, &merged.inner_jumps, &guest->inner_jumps);
    host->length = guest->length = 0;
    chains->chains[kept] = merged;
}

void attach_chain(Chains *chains, uint32_t first, uint32_t second)
{
    Chain *before = &chains->chains[first], *after = &chains->chains[second];
    chains->nodes[before->tail].next = after->head;
    chains->nodes[after->head].previous = before->tail;
    chains->nodes[after->tail].chain = first;
    before->tail = after->tail;
    before->size += after->size;
    before->count += after->count;
    before->length += after->length;
    after->length = 0;
}

uint32_t *order_by_density(const Chains *chains, uint32_t first, Arena *arena, Arena *scratch)
{
    Queue heads = {0};
    for (uint32_t i = 0; i < chains->node_count; i++) {
        const Chain *chain = &chains->chains[i];
        if (chain->length > 0)
            queue_push(scratch, &heads, i == first ? INFINITY : chain_density(chain), chain->head);
    }
    uint32_t *order = arena_reserve(arena, chains->node_count, sizeof *order), placed = 0;
    while (heads.count > 0)
        for (uint32_t node = queue_pop(&heads).index; node != NO_INDEX;
             node = chains->nodes[node].next)
            order[placed++] = node;
    return order;
}
