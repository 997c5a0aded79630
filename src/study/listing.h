/* listing.h - one function's instructions, blocks, edges, calls and loops, with all that the
 * profile, the binary and its debug information say of each. It works in every mode, and with
 * whichever of the last two can be had. */
#pragma once

#include "study/address_names.h"
#include "study/loop_costs.h"
#include "study/study.h"

typedef struct {
    uint64_t address;
    const char *text; /* NULL without the binary */
    uint64_t samples; /* its count is its block's */
    uint64_t target;  /* that it branches to, calls or accesses relative to itself; or 0 */
    AddressName target_name;
    const SourceRow *source; /* or NULL */
} ListedInstruction;

typedef struct {
    uint64_t address, count, samples;
    uint32_t first_instruction, instruction_count;
    uint32_t first_edge, edge_count; /* of a branch: taken, then not taken */
    uint32_t first_call, call_count;
    uint8_t end; /* ProfileBlockEnd */
} ListedBlock;

typedef struct {
    uint32_t from, to;
    uint64_t count;
    double probability; /* from 0 to 1; negative if `from` never ran, and in `cover` */
} ListedEdge;

typedef struct {
    ProfiledCall call;
    AddressName callee;
} ListedCall;

/* A function that never ran or was not measured has no graph. Its bytes, or else its sampled
 * addresses, are then listed as one block whose count is zero. */
typedef struct {
    const ProfileFunction *function;
    bool has_graph;
    VEC(ListedBlock) blocks; /* numbered as in the function's graph */
    uint32_t *order;         /* the blocks by address, from the entry; any below that come last */
    VEC(ListedInstruction) instructions;
    VEC(ListedEdge) edges;
    VEC(ListedCall) calls; /* that ran */
    LoopNest nest;
    uint64_t cost; /* its samples in `sample`, else its instructions that ran */
} Listing;

/* What the listings of one module share. One thread uses it at a time. */
typedef struct {
    Study *study;
    uint32_t module;
    ProfileMode mode;            /* as recorded: in `burst` and `sample`, counts are estimates */
    const ProfileModule *graphs; /* the recorded module if there are none */
    const SourceMap *source;     /* or NULL */
    Evidence samples;
    Namer namer;
    Arena arena;
} Lister;

/* `extent` is that of the debug information. */
void lister_open(Lister *lister, Study *study, uint32_t module, Extent extent);
void lister_close(Lister *lister);

/* `function` is one of the recorded module's, or of `lister->graphs`. */
Listing list_function(Lister *lister, const ProfileFunction *function, Arena *arena);

/* One level of an inline stack. */
typedef struct {
    const DebugFunction *function; /* or NULL */
    SourcePosition position;
} InlineFrame;

enum { MAX_INLINE_FRAMES = 128 };

/* The innermost comes first. Returns how many there are, which is 0 if `row` is NULL. Of a deeper
 * stack, the last is still the outermost. */
uint32_t inline_stack(const SourceMap *map, const SourceRow *row,
                      InlineFrame frames[MAX_INLINE_FRAMES]);
