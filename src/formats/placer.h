/* placer.h - puts the counts of one module's machine code into a source tree: by its lines
 * (line_placer.c) or by its pseudo-probes (probe_placer.c). */
#pragma once

#include "debug/probes.h"
#include "formats/source_tree.h"
#include "profile/profile.h"

/* A function in one calling context. */
typedef struct {
    const ProfileFunction *function;
    uint32_t caller;      /* a site, or NO_INDEX */
    const double *shares; /* by block: the part of its count that fell here; NULL for all of it */
} Placement;

static inline double placed_share(const Placement *placement, uint32_t block)
{
    return placement->shares ? placement->shares[block] : 1;
}

/* A scope's body, as long as the outermost scope has the same caller. */
typedef struct {
    uint32_t body, caller;
    bool is_known;
} KnownBody;

typedef struct Placer Placer;

struct Placer {
    /* Adds the counts of the blocks, and the function's own calls. A function with no blocks never
     * ran. */
    void (*place)(Placer *placer, const Placement *placement);

    /* The site of the call at `address` in a function that `caller` called, or NO_INDEX. */
    uint32_t (*call_site)(Placer *placer, uint32_t caller, uint64_t address);

    /* The name in the tree of the function that is entered at `address`, or NO_INDEX. */
    uint32_t (*callee_name)(Placer *placer, uint64_t address);
};

/* Each lives in `arena`.  */
Placer *line_placer(SourceTree *tree, const Module *binary, const SourceMap *source,
                    TreeReader reader, Arena *arena);
Placer *probe_placer(SourceTree *tree, const ProbeMap *map, Arena *arena);

/* Frees a line placer's scratch memory. */
void line_placer_close(Placer *placer);
