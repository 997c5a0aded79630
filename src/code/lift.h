/* lift.h - turns one entry of a surveyed program into a Function, if it is safe to move. */
#pragma once

#include "code/function.h"

/* The blocks come in their original order, with cold fragments out of line. Whatever the reason,
 * `function` holds as much of the graph as was found. */
Reason lift_function(const Program *program, const Region *entry, Decoder *decoder, Arena *arena,
                     Function *function);

/* A hash of the region's instructions without their displacements and immediates, so it does not
 * change when the code or its data move. */
uint64_t region_hash(const Program *program, const Region *region, Decoder *decoder);
