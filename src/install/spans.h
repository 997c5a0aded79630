/* spans.h - which instructions of the module each copy stands for, exactly enough for a debugger.
 * Private to src/install. */
#pragma once

#include "emit/copy.h"
#include "emit/overlay.h"
#include "x86/decode.h"

/* A moved function. */
typedef struct {
    uint64_t entry; /* in the module */
    const char *name;
    AddressRange parts[CODE_PART_COUNT]; /* by address; the last ones may be empty */
} Moved;

typedef VEC(Moved) MovedVec;

/* Bytes correspond one to one, except that the last instruction takes all the rest of the copy. An
 * empty copy is where left-out instructions would have been. */
typedef struct {
    AddressRange origin, copy;
    uint64_t filler; /* where the jumps and padding behind that instruction start */
    uint8_t kind;    /* of its run */
    bool is_early;   /* left out, and placed before the instruction that it followed */
} Span;

typedef VEC(Span) SpanVec;

typedef struct {
    SpanVec parts[CODE_PART_COUNT]; /* in the order of the copy */
    SpanVec by_origin;              /* without the empty ones; those of repeated code overlap */
    AddressVec reach;               /* for each of those, the highest end so far */
    bool has_repeats;
    RegisterSet unsure;  /* see Function */
    AddressVec left_out; /* where the empty ones start in the module; sorted */
    uint64_t visits;     /* of spans, by all translations so far */
} Spans;

/* Sorted by entry. */
MovedVec list_moved(const Overlay *overlay, Arena *arena);

Spans find_spans(const Module *module, const Overlay *overlay, const Moved *moved, Decoder *decoder,
                 Arena *arena);

static inline uint64_t span_translate(const Span *span, uint64_t origin)
{
    if (origin >= span->origin.end)
        return span->copy.end;
    return MIN(span->copy.start + (MAX(origin, span->origin.start) - span->origin.start),
               span->copy.end);
}

/* Appends the copies of `origin`, from its start on. A range that is `of_values` says where
 * variables are before each instruction, and so not once its last one has run. */
void copies_of_range(Spans *spans, AddressRange origin, bool of_values, RangeVec *copies,
                     Arena *arena);

/* The first copy of the instruction there or of the next one that has a copy; else 0. */
uint64_t copy_of_address(const Spans *spans, uint64_t origin);

/* Whether an instruction there is in any span. */
bool spans_hold(const Spans *spans, uint64_t origin);

/* Sorts them, and joins those that touch. */
void join_ranges(RangeVec *ranges);
