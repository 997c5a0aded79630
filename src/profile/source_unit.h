/* source_unit.h - what `hone cc` counts in one translation unit. It speaks of the source alone, so
 * it belongs to no compiler and no level of optimization. */
#pragma once

#include "profile/profile.h"

/* Lines and columns start at 1, and columns count bytes. Its end is just past it. Code that comes
 * from a macro has the span of the macro's use. */
typedef struct {
    uint32_t file; /* of the unit */
    uint32_t line, column, end_line, end_column;
} SourceSpan;

/* These numbers are stored in profiles. */
typedef enum {
    REGION_STATEMENT = 0, /* of one that has a body, only what comes before that */
    REGION_LOOP_PART = 1, /* a condition, or the third clause of a `for` */
    REGION_OPERAND = 2,   /* one that &&, || or ?: may pass over */
    REGION_LABEL = 3,
} RegionKind;

typedef struct {
    SourceSpan span;
    uint8_t kind;
    bool is_in_macro; /* and not the first statement of that use */
    uint32_t key;     /* finds it again in a function with the same hash */
    uint32_t block;
    uint64_t count;
} SourceRegion;

typedef struct {
    SourceSpan span; /* of its label; else the branch's */
    uint32_t edge;
    uint64_t count;
} SourceArm;

/* A condition's arms are true and false. A switch has one for each label, and then one for no label
 * unless it has a `default`. */
typedef struct {
    SourceSpan span;
    bool is_switch, is_in_macro;
    uint32_t key; /* as for a region */
    VEC(SourceArm) arms;
} SourceBranch;

typedef struct {
    const char *name;
    const char *reason; /* why it is not measured, or NULL */
    SourceSpan span;    /* from its name to its closing brace */
    bool is_static;
    uint64_t hash; /* of the control structure that is written in it, outside macros */
    uint64_t calls;
    ProfileFunction graph;     /* only blocks, edges and counters; not kept once there are counts */
    VEC(SourceRegion) regions; /* in the order of the code */
    VEC(SourceBranch) branches; /* the same */
} SourceFunction;

typedef struct {
    const char *path; /* absolute */
    uint64_t digest;  /* see source_digest; 0 if it could not be read */
} SourceFile;

struct SourceUnit {
    const char *reason;    /* why none of it is measured, or NULL */
    VEC(SourceFile) files; /* the first is the one that was compiled */
    VEC(SourceFunction) functions;

    /* Once it has been read from a profile; `runs` and `caveats` are its program's or library's. */
    uint64_t runs;
    uint32_t caveats; /* from format.h */
};

/* Bits of the stored flags: of a block or an edge, of a branch, and of a region. */
enum { STORED_HAS_COUNTER = 1, STORED_MAY_LEAVE = 2, STORED_IS_ENTRY = 4 };
enum { STORED_IS_SWITCH = 1, STORED_BRANCH_IN_MACRO = 2 };
enum { STORED_REGION_IN_MACRO = 1, STORED_KIND_SHIFT = 1 };

uint64_t source_digest(Bytes contents);

/* A chunk of a plan. The counters of its functions follow one another. */
Bytes source_unit_encode(const SourceUnit *unit, Arena *arena);
