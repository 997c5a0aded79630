/* overlay.h - the result of rewriting one module, ready for an installer. Addresses are link-time
 * addresses, in a file above the module's own, in this order: state, text, data, frame tables. The
 * state, the text and the data each start on a page; the frame tables follow the data closely. */
#pragma once

#include "base/naming.h"
#include "code/bindings.h"
#include "elf/notes.h"
#include "emit/frames.h"
#include "emit/runs.h"
#include "runtime/abi.h"

enum { MAX_PATCH_BYTES = 5 };

/* Bytes to write over the original code. */
typedef struct {
    uint64_t address;
    uint8_t size;
    uint8_t bytes[MAX_PATCH_BYTES];
} Patch;

typedef struct {
    uint64_t address, size;
    uint64_t origin;  /* entry of the function that this is a part of; 0 for hone's own code */
    const char *name; /* the origin's symbol, or NULL if it has none */
    bool is_cold;     /* a part that does not start with the entry */
} OverlaySymbol;

/* A new value for a field of the module that leads to a function. */
typedef struct {
    uint64_t address, value;
    uint8_t size;
} FieldChange;

/* A function whose address is now that of its copy. */
typedef struct {
    uint64_t origin, address, size;
} NewAddress;

/* An instruction in the module, and its copy. */
typedef struct {
    uint64_t origin, address;
} ProbeCopy;

/* A Run, from `address` up to the next Origin. With no origin it is code of hone's own. */
typedef struct {
    uint64_t address, origin;
    uint8_t kind;
    bool starts_block;
    RegisterSet unsure; /* of its function */
} Origin;

/* A store into the text: see retirements.h. */
typedef struct {
    uint32_t offset; /* 0 if there is none */
    uint32_t value;
} Retirement;

/* An instruction of an inlined routine that may fault, and the start of that routine's copy. */
typedef struct {
    uint64_t address, routine;
} InlinedPlace;

/* An instruction's last four bytes, by their offset in the text, and the cell that they name. */
typedef struct {
    uint32_t field, cell;
} CellUse;

enum { COUNTER_BYTES = 9 };

/* A milestone's counter, to write over the no-op that stands for it. */
typedef struct {
    uint64_t address;
    uint8_t bytes[COUNTER_BYTES];
} Meter;

/* What only the installer for processes needs. */
typedef struct {
    Bytes idle_text;             /* of a version, or an overlay that counts: see idle_text.h */
    IndexVec counter_fields;     /* offsets in the text of the displacements from GS */
    VEC(ProbeCopy) loops;        /* sorted: where to move a thread that no gate would bring in */
    VEC(Retirement) retirements; /* for each probe, of an overlay for coverage */
    AddressRange routines;       /* the copies of a tool's routines */
    VEC(InlinedPlace) inlined;
    uint64_t counter_offset; /* that the counters' fields have been moved by */
    Bytes plan;              /* or a tool's notes */
    RuntimeConfig config;
    uint64_t lone_return; /* a return instruction in the module that no patch covers, or 0 */

    /* Only for optimized code. */
    VEC(Binding) bindings; /* their cells are the first words of the data */
    VEC(CellUse) cell_uses;
    VEC(ProbeCopy) entries; /* sorted: where other copies call each function */
    uint8_t identity[MODULE_IDENTITY_BYTES];

    bool is_version;
    VEC(Meter) meters;
} LiveParts;

typedef struct {
    OverlayPurpose purpose;
    AddressRange state;         /* writable and zero at load; may be empty */
    PlacedBytes text;           /* executable; may be empty */
    PlacedBytes data;           /* read-only; may be empty */
    FrameTables frames;         /* read-only; all empty if the text is */
    VEC(Patch) patches;         /* sorted */
    VEC(OverlaySymbol) symbols; /* sorted */
    VEC(ProbeCopy) probes;      /* sorted by origin */
    VEC(MarkSite) sites;        /* of the copies; only in a file */
    VEC(Origin) origins;        /* sorted; only for optimized code */
    VEC(NewAddress) addresses;  /* sorted; only in a file */
    VEC(FieldChange) fields;    /* for those, without the dynamic symbols */
    RangeVec traps;             /* sorted: original code to overwrite; only in a file */
    LiveParts live;
    Arena arena;
} Overlay;
