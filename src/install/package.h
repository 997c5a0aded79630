/* package.h - an overlay as a file whose pieces are mapped straight into a process. Among them is
 * the module's own text with the patches in it, so a launch writes to no page of code. */
#pragma once

#include <stdio.h>

#include "emit/overlay.h"

typedef enum {
    PIECE_PATCHED, /* the module's pages from its first patch to its last; none in a version */
    PIECE_TEXT,
    PIECE_IDLE_TEXT,
    PIECE_DATA, /* with the frame tables and the fragments */
    PIECE_PLAN,
    PIECE_COUNTER_FIELDS, /* uint32_t offsets in the text */
    PIECE_PATCHES,        /* uint32_t offsets in PIECE_PATCHED; sorted */
    PIECE_LOOPS,          /* ProbeCopy */
    PIECE_RETIREMENTS,
    PIECE_ROUTINES, /* PackedRoutine; sorted */
    PIECE_ROUTINE_NAMES,
    PIECE_INLINED, /* InlinedPlace */
    PIECE_BINDINGS,
    PIECE_CELL_USES,
    PIECE_ENTRIES, /* ProbeCopy; sorted */
    PIECE_COUNT,
} PieceKind;

/* Code of a tool's routine. */
typedef struct {
    uint64_t address;
    uint32_t size;
    uint32_t name; /* an offset in PIECE_ROUTINE_NAMES */
} PackedRoutine;

typedef struct {
    uint64_t offset, size;
    uint64_t address; /* link-time, if it gets mapped */
} Piece;

/* The first page of the file. Addresses are link-time addresses. With no patches, there is
 * nothing to map, and only a tool's package has a plan. */
typedef struct {
    Piece pieces[PIECE_COUNT];
    AddressRange span, state; /* the span holds the state, the text and the data */
    AddressRange routines;
    uint64_t frame_index, frame_index_size, fragments, fragment_count, lone_return;
    RuntimeConfig config;
    uint64_t counter_offset;                 /* of the module's block in each thread's window */
    uint8_t identity[MODULE_IDENTITY_BYTES]; /* only with a profile, but even with no patches */
} PackageHeader;

void package_write(FILE *out, const Module *module, const Overlay *overlay, bool is_tools);

/* Gives an overlay its place in the windows before it is written. */
void package_place_counters(Overlay *overlay, uint64_t counter_offset);

/* Writes a package again, for another place in the windows. `package` is changed on the way. */
void package_write_moved(FILE *out, uint8_t *package, uint64_t counter_offset);

/* The name of the tool's routine that has code at this link-time address, or NULL. */
const char *package_routine_at(const PackageHeader *header, uint64_t address);

uint64_t package_size(const PackageHeader *header);

static inline const void *package_piece(const PackageHeader *header, PieceKind kind)
{
    return (const uint8_t *)header + header->pieces[kind].offset;
}
