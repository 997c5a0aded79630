/* patches.h - finds room in the original code for the jumps that send control to the copies. */
#pragma once

#include "emit/copy.h"
#include "emit/destination.h"

typedef struct {
    uint64_t origin; /* where control arrives */
    const Copy *copy;
    Place place;
    uint64_t short_jump; /* if not 0: where a jump to `jump` goes, for want of room */
    uint64_t jump;       /* where the jump to the copy goes; 0 if there is no room */
} Redirect;

typedef VEC(Redirect) RedirectVec;

/* One for each copy's entry and labels, unless there are only to be gates, and one for each
 * gate that finds room. `table_targets` are sorted, and are the places that only tables lead to. */
RedirectVec plan_redirects(const Program *program, Installation way, Copy *const *copies,
                           uint32_t count, const AddressVec *table_targets, Decoder *decoder,
                           Arena *arena);
