/* graph_builder.h - follows control from an entry and builds the blocks and edges. What it is told
 * about indirect jumps comes from an earlier graph, so lifting builds until the two agree. */
#pragma once

#include "base/map.h"
#include "code/function.h"

/* What is known about one indirect jump. With no targets it leaves the function. */
typedef struct {
    uint64_t jump; /* its address */
    uint32_t table_load;
    Dispatch dispatch;
    Table table;        /* `original` is 0 for a lookup */
    AddressVec targets; /* sorted */
    bool lost_table;    /* a smaller graph seemed to prove one */
} JumpTargets;

typedef VEC(JumpTargets) JumpTargetsVec; /* sorted by `jump` */

/* A region that the function takes in, and where its rows and call sites are. */
typedef struct {
    const Region *region;
    uint32_t first_row, row_count, first_site, site_count;
} Part;

typedef struct {
    Function *function;
    VEC(Part) parts;
    IndexMap part_numbers; /* by region number */
    IndexMap leaders;      /* places that only a table leads to */
    IndexMap returns;      /* places after calls that never return, where the compiler thought so */
    IndexMap block_numbers;
    InstructionVec decoded;
    uint32_t instruction_total;
    const JumpTargetsVec *jumps;
    VEC(const JumpTargets *) dispatched; /* the first jump of each Dispatch */
    Reason reason;
} GraphBuilder;

/* Replaces the function's graph. Parts, rows and sites are kept from one call to the next. */
Reason build_graph(GraphBuilder *builder, const JumpTargetsVec *jumps);

static inline bool builder_has_region(const GraphBuilder *builder, const Region *region)
{
    return map_get(&builder->part_numbers, region_number(builder->function->program, region)) !=
           NO_INDEX;
}

/* Whether both would make the same Dispatch. */
bool jumps_share_dispatch(const JumpTargets *a, const JumpTargets *b);
