/* fingerprint.h - what a block looks like, for finding it again in another build. Profiles store
 * the result, so a change here makes the blocks of stored ones match by their neighbours only. */
#pragma once

#include "code/function.h"

/* The low half hashes what the block does, in any order and without its moves. The high half hashes
 * its instructions with their registers and small numbers. Neither has addresses or stack offsets,
 * and both have the name of an import that it calls. */
uint32_t block_fingerprint(const Function *function, const Block *block);
