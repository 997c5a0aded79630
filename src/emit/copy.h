/* copy.h - a function as machine code that does not yet have an address. It is compact, because a
 * whole module's copies wait in memory for the linker. */
#pragma once

#include "emit/runs.h"

typedef enum {
    PART_HOT,
    PART_WARM, /* what is out of line, but ran */
    PART_COLD,
    PART_TABLES,
    PART_COUNT,
    CODE_PART_COUNT = PART_TABLES
} PartKind;

typedef struct {
    uint32_t offset;
    uint8_t part;
} Place;

enum { FIELD_BYTES = 4 };

/* What the linker does to a field, which is 32 bits wide unless the name says 64. */
typedef enum {
    FIXUP_ORIGINAL,       /* subtracts the address of the field's own part */
    FIXUP_PART_DISTANCE,  /* adds the distance from there to `part` */
    FIXUP_PART,           /* adds the address of `part` */
    FIXUP_PART_64,        /* likewise */
    FIXUP_COUNTER,        /* adds the offset of the copy's counters */
    FIXUP_COUNTER_NUMBER, /* adds the number of its first counter */
    FIXUP_FUNCTION,     /* turns an offset into the image into a branch to that code or its copy */
    FIXUP_SIDE_ENTRY,   /* turns a side_entry_code into a call */
    FIXUP_RUNTIME,      /* turns a RuntimeRoutine into a branch to it */
    FIXUP_ROUTINE,      /* the same for the number of a tool's routine */
    FIXUP_THREAD_FIELD, /* nothing, but a baked file may have to move it */
    FIXUP_CELL,         /* turns a cell, from its cell_origin, into the distance to it */
} FixupKind;

typedef struct {
    uint32_t offset;
    uint8_t kind, part;
    uint8_t lead, length; /* its instruction's bytes before the field, and in all */
} Fixup;

typedef struct {
    uint32_t start, end, action;
    bool has_pad;
    Place pad;
} CopySite;

typedef struct Fragment {
    const struct Fragment *same_as; /* or NULL; else this one is empty, and gets that address */
    const uint8_t *bytes, *unwind;
    const Fixup *fixups;
    const CopySite *sites;
    uint64_t address; /* from the linker */
    uint32_t size, unwind_size, fixup_count, site_count;
    uint8_t alignment;
} Fragment;

/* The address in the module that a FIXUP_ORIGINAL names. */
static inline uint64_t fixup_original_target(const Fragment *fragment, Fixup fixup)
{
    return (uint64_t)signed_field(fragment->bytes + fixup.offset, FIELD_BYTES) + fixup.offset -
           fixup.lead + fixup.length;
}

/* Whether its instruction is a `lea` into a whole register. */
static inline bool fixup_takes_address(const Fragment *fragment, Fixup fixup)
{
    const uint8_t *start = fragment->bytes + fixup.offset - fixup.lead;
    return fixup.lead == 3 && (start[0] & 0xf8) == 0x48 && start[1] == 0x8d;
}

/* A place in the copy that stands for an address in the module. */
typedef struct {
    uint64_t origin;
    Place place;
} Twin;

typedef VEC(Twin) TwinVec;

/* A long jump, or a call, to a block that holds a probe and then goes on. */
typedef struct {
    Place field, block;
} Detour;

typedef struct {
    MarkSite site;
    Place place;
} SiteCopy;

typedef struct Copy {
    const Region *entry;
    RangeVec originals;         /* as in the Function */
    Fragment parts[PART_COUNT]; /* the entry's patch leads to the start of the hot one */
    Place direct_entry;         /* where other copies call it */
    VEC(Place) side_entries;
    TwinVec probes;
    TwinVec labels;       /* that its own indirect jumps reach by way of the original code */
    RunVec runs;          /* hot ones first; none if the copy counts */
    TwinVec gates, loops; /* as Transfer has them */
    TwinVec exits;        /* counters, and where the original would go on from there */
    TwinVec inlined;      /* Instruction.routine, less 1, in place of an origin */
    VEC(Detour) detours;
    VEC(SiteCopy) marks;
    const Handlers *handlers; /* NULL: no exception table */
    TablePointer personality;
    bool has_unwind;
    bool needs_original;      /* as in the Function */
    bool is_partial;          /* it has no entry, and only its labels lead there */
    bool is_pointed_to;       /* the start of its hot part is the function's address */
    struct Copy *stand_in;    /* or NULL; else that has the address, as the hot part is shared */
    uint32_t first_counter;   /* for the linker */
    uint64_t taken_branches;  /* by the function's counts; direct jumps are included */
    uint64_t spared_branches; /* this and the next as in the Function */
    RegisterSet unsure;
} Copy;

/* Space that one thread reuses from function to function. A zeroed one is ready. */
typedef struct {
    Buffer bytes, unwind, fixups, sites;
} Assembler;

/* Writes the blocks in the function's order. The copy lives in `arena`. */
Reason assemble_function(Assembler *assembler, const Function *function, Arena *arena, Copy *copy);

void assembler_free(Assembler *assembler);
