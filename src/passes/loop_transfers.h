/* loop_transfers.h - lets a thread that stays in a loop pass between the original and a version.
 *
 * An exit is a no-op that becomes a jump to the original when the version is idle. An entry is a
 * patch. Both lie only where the original is jumped to, so no exit leads into a patch. */
#pragma once

#include "code/function.h"

/* Blocks of which every cycle has one, as far as they suit. Before tables are redirected. */
IndexVec find_cycle_heads(const Function *function);

/* For code that is to be fast: keeps the heads that the counts make cheap or necessary. */
void thin_cycle_heads(const Function *function, IndexVec *heads);

/* Each head gets an exit, and an entry unless the counts are real and say that it never ran. */
void add_loop_transfers(Function *function, const IndexVec *heads);

/* Whether a patch can lie at the block's start whatever other versions do. */
bool has_room_for_patch(const Function *function, const Block *block);
