/* wishes.h - what the online optimizer asks of one function, beyond its counts. */
#pragma once

#include "code/function.h"

typedef struct Pipeline Pipeline;

/* Blocks of the function as it is lifted, and the edges between them. */
typedef struct {
    BlockId head;
    IndexVec edges; /* each out of the block that the one before leads to */
} TracePlan;

/* A block whose runs show how far the program has come. */
typedef struct {
    uint64_t address;
    uint32_t counter;
} Milestone;

typedef VEC(Milestone) MilestoneVec;

typedef struct {
    const Pipeline *pipeline; /* NULL for the module's */
    bool is_whole;            /* else only its traces count as hot */
    VEC(TracePlan) traces;    /* no two have the same head */
    MilestoneVec milestones;
} Wish;

/* Once the function has its counts, and before any other change. */
void lay_traces(Function *function, const Wish *wish);
