/* link.h - gives the copies their addresses and joins them into an overlay. */
#pragma once

#include "code/function_pointers.h"
#include "emit/overlay.h"
#include "emit/patches.h"
#include "runtime/tool_abi.h"

/* What copies that count need around them. */
typedef struct {
    RuntimeConfig config; /* with the layout of the counters */
    Bytes plan;
    uint32_t probe_count; /* for coverage; else 0 */
} Counting;

/* Copies of a tool's routines. REFERENCE_ROUTINE numbers them. */
typedef struct {
    Copy *const *copies;
    const char *const *names;
    uint32_t count;
} RoutineCopies;

/* What copies that run a tool need around them. */
typedef struct {
    ToolConfig config; /* the linker fills in the cargo's place */
    RoutineCopies routines;
    uint32_t counter_count; /* the module's own */
    Bytes cargo;            /* for a file; for a process, the notes */
} Tooling;

typedef struct {
    const Program *program;
    Copy *const *copies; /* hot parts are laid out in this order, and then the others */
    uint32_t copy_count;
    RedirectVec redirects;
    const Counting *counting; /* or NULL */
    Destination destination;
    const Tooling *tooling;     /* or NULL */
    uint32_t spare_bytes;       /* at the start of a text with no runtime, for the caller to fill */
    VEC(PointerField) pointers; /* all that lead to the copies that are pointed to */
    RangeVec traps;             /* as in the Overlay */
} LinkInput;

/* The overlay points into the module, but not into the program or the copies. */
bool link_overlay(const LinkInput *input, Overlay *overlay, Error *err);

/* See LiveParts. With no overlay, the caller has to keep patches away from it. */
uint64_t find_lone_return(const Program *program, const Overlay *overlay, Destination destination);
