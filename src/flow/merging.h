/* merging.h - the greedy choice of which chains to merge next. Private to src/flow. */
#pragma once

#include "flow/chains.h"

typedef struct {
    /* The best way to merge two chains that have the jumps `between` them. */
    Merge (*best_merge)(void *context, uint32_t first, uint32_t second, JumpList between);
    void *context;
    uint32_t longest_chain; /* in nodes; it bounds the cost of each step */
} MergePolicy;

/* Merges chains that have jumps between them, the greatest gain first, while there is any. */
void merge_greedily(Chains *chains, MergePolicy policy, Arena *scratch);
