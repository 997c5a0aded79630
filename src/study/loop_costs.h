/* loop_costs.h - a function's loops, how often they went round, and what they cost. */
#pragma once

#include "passes/evidence.h"
#include "profile/profile.h"

typedef struct {
    uint32_t header; /* a block */
    uint32_t parent; /* an earlier loop, or NO_INDEX */
    uint32_t depth;  /* 1 for an outermost loop */
    uint32_t block_count;
    uint64_t test; /* the branch that most likely stands for the loop's line in the source */
    uint64_t entries;
    uint64_t iterations; /* its entries and its returns to the header */
    uint64_t own_cost;   /* without inner loops */
    uint64_t total_cost; /* with them; neither has the cost of callees */
} CostedLoop;

typedef struct {
    VEC(CostedLoop) loops; /* also those that never ran */
    uint32_t *innermost;   /* for each block: its loop, or NO_INDEX */
} LoopNest;

/* A cost is of instructions that ran, or of `samples` if that is not NULL. */
LoopNest cost_loops(const ProfileFunction *function, const Evidence *samples, Arena *arena);

static inline double iterations_per_entry(const CostedLoop *loop)
{
    return (double)loop->iterations / (double)MAX(loop->entries, 1);
}
