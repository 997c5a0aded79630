/* chains.h - what ordering blocks and ordering functions share. Every node starts as a chain of
 * its own. The two chains that gain most by it are merged, again and again, and what remains is
 * laid out by density. The caller says what a merge gains. Private to src/flow. */
#pragma once

#include "flow/block_order.h"

/* An edge that was taken and is not a self-loop. */
typedef struct {
    uint32_t from, to;
    uint32_t departure; /* bytes from the start of `from` */
    uint32_t next;      /* in its JumpList */
    double count;
} Jump;

typedef struct {
    uint32_t first, last; /* NO_INDEX if there is none */
    uint32_t length;
} JumpList;

typedef struct {
    uint64_t offset; /* in its chain */
    uint32_t size;   /* at least 1, so that offsets tell the order */
    uint32_t chain;
    uint32_t previous, next; /* or NO_INDEX */
} ChainNode;

typedef struct {
    uint64_t size;
    double count; /* of all its nodes */
    uint32_t head, tail;
    uint32_t length; /* 0 once it is merged into another */
    JumpList inner_jumps;
} Chain;

typedef struct {
    ChainNode *nodes;
    Chain *chains; /* one for each node at first, with the node's index */
    Jump *jumps;
    uint32_t node_count, jump_count;
} Chains;

/* The host is cut into a front and a back, which may be empty. The guest stays whole. */
typedef enum { FRONT_GUEST_BACK, BACK_FRONT_GUEST, GUEST_BACK_FRONT } Arrangement;

typedef struct {
    uint32_t host, guest;
    uint32_t cut; /* the last node of the front */
    Arrangement arrangement;
    double gain;
} Merge;

/* How a merge moves the nodes of its chains. */
typedef struct {
    const ChainNode *nodes;
    uint32_t guest;
    uint64_t front_size;
    int64_t front_shift, back_shift, guest_shift;
} Placement;

/* A jump leaves from its entry in `departures`, or if that is NULL from the end of its node. */
Chains make_chains(WeightedGraph weighted, const uint32_t *departures, Arena *arena);

Placement place_merge(const Chains *chains, Merge merge);

static inline int64_t placed_offset(const Placement *placement, uint32_t index)
{
    const ChainNode *node = &placement->nodes[index];
    int64_t host_shift =
        node->offset < placement->front_size ? placement->front_shift : placement->back_shift;
    return (int64_t)node->offset +
           (node->chain == placement->guest ? placement->guest_shift : host_shift);
}

/* Negative for a jump backwards. */
static inline int64_t placed_distance(const Placement *placement, const Jump *jump)
{
    return placed_offset(placement, jump->to) - placed_offset(placement, jump->from) -
           jump->departure;
}

static inline Merge concatenation(const Chains *chains, uint32_t first, uint32_t second)
{
    return (Merge){first, second, chains->chains[first].tail, FRONT_GUEST_BACK, 0};
}

static inline double chain_density(const Chain *chain)
{
    return chain->count / (double)chain->size;
}

/* Empties `source` onto the end of `list`. */
void move_jumps(Chains *chains, JumpList *list, JumpList *source);

/* Carries out `merge`. The result takes the index `kept`, which is the host's or the guest's.
 * Jumps between the two are the caller's to move. */
void merge_chains(Chains *chains, Merge merge, uint32_t kept);

/* Puts chain `second` after `first` in constant time. The offsets go stale, and so does `chain` in
 * all but the two outer nodes, so no merge may follow. */
void attach_chain(Chains *chains, uint32_t first, uint32_t second);

/* Every node once: the chain `first` unless that is NO_INDEX, then the densest, and so on. */
uint32_t *order_by_density(const Chains *chains, uint32_t first, Arena *arena, Arena *scratch);
