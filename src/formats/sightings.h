/* sightings.h - how often a source position ran, from the blocks that have code of it.
 *
 * The optimizer copies code, and the copies' counts add up. It also spreads one statement over
 * several blocks, and runs parts of it early in case they are needed; those do not add. With only
 * samples one takes the largest count. With the graph and its exact flow, one can tell them apart.
 */
#pragma once

#include "formats/placer.h"

/* From the weakest evidence that the position ran here to the strongest. */
typedef enum {
    SIGHTED_COMPUTATION, /* may be speculated */
    SIGHTED_STORE,       /* is never speculated, but may have sunk out of a loop */
    SIGHTED_TRANSFER,    /* a call or a branch */
    SIGHTED_STATEMENT,   /* gcc's mark, which stays behind when the code moves */
} SightingKind;

typedef struct {
    uint32_t site, block;
    uint16_t repeats; /* rounds of an unrolled or vectorized loop that one pass stands for */
    uint8_t kind;
} Sighting;

typedef VEC(Sighting) Sightings;

/* Adds each site's count to the tree that `reader` will get. */
void count_sightings(SourceTree *tree, const Placement *placement, const Sightings *sightings,
                     TreeReader reader, Arena *scratch);
