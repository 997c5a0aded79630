/* jump_tables.h - recognizes an indirect jump that reads a constant table, and reads the table. */
#pragma once

#include "code/constants.h"
#include "code/graph_builder.h"

/* True if the jump that ends `block` is proved to read a table that a copy can replace. `known`
 * holds the jumps found so far, whose tables need not be read again. */
bool find_jump_table(const GraphBuilder *builder, Search *search, BlockId block,
                     const JumpTargetsVec *known, JumpTargets *jump);

/* Whether the jump's target is read from an array. */
bool jump_target_is_indexed(const Block *block);

/* Whether an instruction of this function, or of a fragment that may belong to it, starts there. */
bool is_own_label(const GraphBuilder *builder, uint64_t address);

/* The targets of a table of 32-bit distances from its own start, as far as it seems to go. */
void read_switch_table(const GraphBuilder *builder, uint64_t table, AddressVec *targets);

/* False where only the loader knows the value. */
bool read_table_pointer(const Module *module, uint64_t address, uint64_t *target);
