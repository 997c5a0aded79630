/* call_edges.h - who called whom: all of a function's calls of one kind to one callee, together. */
#pragma once

#include "report/stacks.h"
#include "study/address_names.h"

typedef struct {
    uint64_t count; /* of calls; from stacks, the samples that had the call on the stack */
    uint64_t site;  /* the busiest calling instruction; from stacks, its last byte */
    uint32_t site_count;
    uint32_t caller_module, callee_module; /* the callee's is NO_INDEX if that is not known */
    const ProfileFunction *caller;
    AddressName callee;
    uint8_t kind; /* CallKind; stacks do not tell, and have CALL_DIRECT */
} CallEdge;

typedef VEC(CallEdge) CallEdges;

/* Appends those of one function with a graph. `module` is its number in the profile. */
void add_counted_calls(CallEdges *edges, Namer *namer, uint32_t module,
                       const ProfileFunction *caller, Arena *arena, Arena *scratch);

/* All that the profile's stacks show. A sample counts once for an edge, however deep it recurs. */
CallEdges find_sampled_calls(const Profile *profile, const Stacks *stacks, Arena *arena);
