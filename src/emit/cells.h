/* cells.h - lays out the cells of code/bindings.h, at the start of an overlay's data. */
#pragma once

#include "base/map.h"
#include "emit/link.h"

/* Lists the slots that the copies have cells for in the overlay's bindings, in the copies' order.
 * Returns each one's position there, by its distance from the cell_origin. */
IndexMap gather_cells(const LinkInput *input, Overlay *overlay, Arena *scratch);

static inline uint64_t bytes_of_cells(const Overlay *overlay)
{
    return (uint64_t)overlay->live.bindings.count * CELL_KINDS * sizeof(uint64_t);
}

/* Notes that the field at `field` names the cell of a FIXUP_CELL, and returns the cell's address.
 */
uint64_t use_cell(Overlay *overlay, const IndexMap *positions, uint32_t code, uint64_t field);
