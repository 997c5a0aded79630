/* profile.h - a profile in memory: for each module its functions, their graphs and their counts.
 * It needs no binary to be read. Addresses are link-time addresses in the original file. */
#pragma once

#include "elf/module.h"

/* These numbers are stored in profiles. */
typedef enum {
    PROFILE_EXACT = 1,
    PROFILE_COVER = 2,  /* a count is 1 if the block or edge ran, else 0 */
    PROFILE_BURST = 3,  /* counts of short spells; flow does not quite add up */
    PROFILE_SAMPLE = 4, /* functions have samples, and no blocks */
} ProfileMode;

typedef enum {
    PROFILE_END_FALL = 0,          /* runs into the next block */
    PROFILE_END_JUMP = 1,          /* a direct jump within the function */
    PROFILE_END_BRANCH = 2,        /* two edges: taken first, then not taken */
    PROFILE_END_CALL = 3,          /* to `callee`; one edge, or none if it never returns */
    PROFILE_END_INDIRECT_CALL = 4, /* the same, with recorded targets */
    PROFILE_END_TAIL_CALL = 5,     /* leaves for `callee` */
    PROFILE_END_INDIRECT_TAIL = 6, /* leaves through a pointer, with recorded targets */
    PROFILE_END_INDIRECT_JUMP = 7, /* one edge, to a dispatch block */
    PROFILE_END_DISPATCH = 8,      /* no instructions; an edge to each target of its jumps */
    PROFILE_END_RETURN = 9,
    PROFILE_END_TRAP = 10,
} ProfileBlockEnd;

enum { FINGERPRINT_OPERATIONS = 0xffff };

/* A block with no instructions is a dispatch block, or the way out for a branch, fall-through or
 * table entry that leaves the function. Functions that share code each have their own blocks for
 * it, so an address's count is the sum over all blocks that hold it. */
typedef struct {
    uint64_t address;
    uint64_t callee; /* 0 if there is none, or it lies in another module */
    uint64_t count;
    const uint8_t *lengths; /* of each instruction */
    uint32_t instruction_count;
    uint32_t fingerprint; /* see code/fingerprint.h; 0 in a profile that has none */
    uint32_t counter;     /* the function's counter that counts it, or NO_INDEX: derived */
    uint32_t target_slot; /* first of TARGET_SLOT_WORDS counters for its targets, or NO_INDEX */
    uint8_t end;          /* ProfileBlockEnd */
    bool is_entry;        /* control can arrive from outside: an entry or a landing pad */
    bool may_leave; /* control can vanish at its end, or come back twice; set if it has no edges */
    bool ends_paths;
} ProfileBlock;

typedef struct {
    uint32_t from, to;
    uint32_t counter; /* as for a block */
    bool ends_paths;
    uint64_t count;
} ProfileEdge;

/* Blocks that ran one after another, none of them twice. */
typedef struct {
    uint64_t count;
    const uint32_t *blocks;
    uint32_t block_count;
    uint32_t next; /* where the edge that ended it leads; NO_INDEX if its last block ended it */
} ProfilePath;

typedef struct ProfileTarget {
    uint32_t block;
    uint64_t target; /* 0: outside the module */
    uint64_t count;
} ProfileTarget;

enum { MOVE_COUNTERS = 2 };

/* A conditional move. */
typedef struct {
    uint64_t address, kept, moved;
    uint32_t counter; /* of `kept`; the next is of `moved` */
} ProfileMove;

typedef struct {
    uint64_t address, count;
} ProfileSample;

/* From the processor's branch records: a taken branch, or the straight run between two. */
typedef struct {
    uint64_t from, to, count;
} ProfileSpan;

typedef VEC(ProfileSpan) ProfileSpanVec;

typedef struct {
    uint64_t address;   /* of the entry */
    uint64_t size;      /* bytes of original code */
    uint64_t hash;      /* of its instructions, without the addresses in them */
    const char *name;   /* as in the symbol table, or NULL */
    const char *reason; /* NULL if measured; else the name of why it was left in place */
    uint64_t calls;     /* arrivals from outside at block 0 */
    uint64_t instructions_run;
    uint32_t counter_count;
    VEC(ProfileBlock) blocks;   /* block 0 is the entry; empty unless measured and run */
    VEC(ProfileEdge) edges;     /* sorted by `from` */
    VEC(ProfileTarget) targets; /* sorted by block, then target */
    VEC(ProfileMove) moves;     /* sorted by address; only if they were counted */

    bool has_paths;
    uint32_t path_counter;  /* holds the number of the running path; the paths' counters follow */
    VEC(ProfilePath) paths; /* those that ran, the most frequent first */

    VEC(ProfileSample) samples;      /* sorted */
    ProfileSpanVec branches, ranges; /* that start in the function; sorted; `to` 0: elsewhere */
    uint64_t sample_count;
} ProfileFunction;

typedef struct {
    const char *path; /* absolute, of the original file */
    uint8_t identity[MODULE_IDENTITY_BYTES];
    Bytes build_id;
    ProfileMode mode;
    uint64_t sample_count;
    VEC(ProfileFunction) functions; /* sorted by address */
    uint64_t runs;                  /* processes that counted */
    uint64_t instructions_run;
    bool cut_off;         /* flow does not add up: some thread ended inside a block */
    bool counters_shared; /* some threads had to share a block, so counts may be low */
    bool counts_lost;     /* a thread could not get its counters into the file */
    bool targets_lost;    /* more indirect-call targets than room for them */
} ProfileModule;

/* A node in the tree of sampled call stacks. It comes after its caller. */
typedef struct {
    uint32_t caller;  /* NO_INDEX for an outermost frame */
    uint32_t module;  /* NO_INDEX for code in no module */
    uint64_t address; /* the sampled instruction, or one byte before a return address */
    uint64_t count;   /* samples whose innermost frame this was */
} ProfileFrame;

typedef struct SourceUnit SourceUnit; /* see source_unit.h */

typedef struct {
    VEC(SourceUnit) units; /* from `hone cc` */
    VEC(ProfileFrame) frames;
    VEC(ProfileModule) modules; /* one for each identity and mode; sorted by path, then these */
    Arena arena;
} Profile;

/* "exact", "cover", "burst" or "sample". */
const char *profile_mode_name(ProfileMode mode);

bool profile_read(Profile *profile, const char *path, Error *err);
void profile_free(Profile *profile);

/* For those who have no use for source counts: refuses a profile that has nothing else. */
bool profile_read_for_binaries(Profile *profile, const char *path, Error *err);

extern const ProfileMode MODES_BEST_FIRST[4];

/* NULL if the profile has no such module. Of several modes: exact, burst, sample, or else cover. */
const ProfileModule *profile_find_module(const Profile *profile,
                                         const uint8_t identity[MODULE_IDENTITY_BYTES]);
const ProfileModule *profile_find_in_mode(const Profile *profile,
                                          const uint8_t identity[MODULE_IDENTITY_BYTES],
                                          ProfileMode mode);

/* The function whose entry is at `address`, or NULL. */
const ProfileFunction *function_with_entry(const ProfileModule *module, uint64_t address);

/* The function whose own bytes hold the address, or NULL. */
const ProfileFunction *function_holding(const ProfileModule *module, uint64_t address);

/* Its instructions that ran, or else its own samples. */
static inline uint64_t function_cost(const ProfileFunction *function)
{
    return function->instructions_run ? function->instructions_run : function->sample_count;
}

static inline uint64_t module_cost(const ProfileModule *module)
{
    return module->mode == PROFILE_SAMPLE ? module->sample_count : module->instructions_run;
}

/* The address just past the block's instructions. */
static inline uint64_t profile_block_end(const ProfileBlock *block)
{
    uint64_t end = block->address;
    for (uint32_t i = 0; i < block->instruction_count; i++)
        end += block->lengths[i];
    return end;
}
