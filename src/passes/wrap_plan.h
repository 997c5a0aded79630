/* wrap_plan.h - what the three files of shrink-wrapping share; shrink_wrap.c has the idea. The
 * members of a plan are the blocks that get copies. */
#pragma once

#include "passes/prologues.h"

enum { FRAME = REGISTER_BIT(RSP) };

/* Where the values of callee-saved registers are that have not yet been put there. */
typedef struct {
    uint8_t sources[REGISTER_COUNT], sizes[REGISTER_COUNT]; /* the size is 0 where there is none */
} Deferred;

typedef struct {
    BlockId id;
    Deferred at_start, at_end;
    Instruction *instructions; /* in the same places; a deferred copy has no shape */
    uint32_t deferred_count;
    double flow;
} Member;

/* What would come of saving `kept` at once, FRAME standing for the whole frame. */
typedef struct {
    PassRun *run;
    const KnownFrame *frame;
    const Liveness *own_reads;
    RegisterSet kept;
    uint8_t stand_ins[REGISTER_COUNT]; /* spare registers that do a callee-saved one's work, or 0 */
    VEC(Member) members;
    VEC(GraphEdge) edges;          /* from each member in turn, to a member or to `members.count` */
    double wanted[REGISTER_COUNT]; /* the runs that were shut out for want of each */
    double worth, saving;
} Plan;

/* The function's edge that a plan's edge stands for, out of that block or its copy. */
Edge *wrap_edge_for(const Plan *plan, const GraphEdge *edge, BlockId from);

/* Gives the member its instructions, unless it lacks registers. False if no plan could have it. */
bool wrap_take_block(const Plan *plan, Member *member, RegisterSet *lacking);

Deferred wrap_deferred_along(const Plan *plan, const Member *member, BlockId to);

void wrap_carry_out(const Plan *plan);
