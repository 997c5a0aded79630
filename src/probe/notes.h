/* notes.h - what planning leaves of a module. It all lies in the module's own heap, and so comes
 * back from the cache with the rewritten code. The program cannot reach it. */
#pragma once

#include "probe/records.h"
#include "probe/selectors.h"

typedef enum { PROBE_FUNCTION, PROBE_LOOP, PROBE_LINES, PROBE_INTERVAL, PROBE_POINT } ProbeKind;

static inline const char *probe_kind_name(ProbeKind kind)
{
    static const char *const names[] = {"function", "loop", "lines", "interval", "point"};
    return names[kind % COUNT(names)];
}

/* One row of the result. All the sites of one name in a module are one probe. */
typedef struct Probe {
    struct Probe *next;
    const char *name, *module;
    const char *file; /* of a loop, if that is known; else NULL */
    uint64_t address; /* of a function or a loop's header; else 0 */
    uint32_t line, depth;
    ProbeKind kind;
    SelectorSet selectors;
    hone_counter *rounds; /* of a loop, unless each round leaves a record */
    bool works;           /* some of its code has moved */
    bool sees_returns;    /* its tail calls all lead to functions that report their return */
    uint32_t tally;       /* in a run: one more than the number of its Tally, or 0 */
} Probe;

typedef enum {
    CUE_NONE,
    CUE_CALL,      /* has a caller */
    CUE_ENTER,     /* a loop or some lines */
    CUE_LEAVE,     /* any of those three */
    CUE_EXIT,      /* the same, but it has a caller and may be a tail call */
    CUE_RETURN,    /* has a caller: a tail call may have returned */
    CUE_RESUME,    /* the same in the caller, whose stack pointer is the `frame` */
    CUE_ROUND,     /* has no readings */
    CUE_LANDING,   /* of an exception, in `depth` loops */
    CUE_SETJMP,    /* which has returned, perhaps again, in `depth` loops */
    CUE_CATCH,     /* the function that a handler calls first */
    CUE_BEGIN,     /* from here on, sites */
    CUE_END,       /* has no probe */
    CUE_KEYED_END, /* the same, with a key for a value */
    CUE_POINT,
    CUE_INTEGER,
    CUE_REAL,
    CUE_RENAMED, /* some thread may have a new name */
} CueRole;

typedef struct {
    uint64_t key, name_hash;
} SiteKey;

/* What a record means. */
struct Cue {
    CueRole role;
    union {
        uint32_t depth;
        uint32_t key_count;
        bool ends_here; /* of a CUE_BEGIN: its function also has an end for it */
    };
    Probe *probe;
    union {
        uint64_t name_hash;
        const SiteKey *keys; /* sorted */
    };
    const Cue *next;
};

/* A chosen function that cannot be probed. */
typedef struct Obstacle {
    struct Obstacle *next;
    const char *function, *module;
    const char *cause; /* completes "it ..." */
    SelectorSet selectors;
} Obstacle;

typedef struct {
    const char *name;
    Probe *probes;       /* the last comes first */
    Obstacle *obstacles; /* likewise */
    const Cue *cues;
    SelectorSet of_module, working;
    bool is_library;
    bool brings_code; /* it may load a library or start a program */
} ModuleNotes;
