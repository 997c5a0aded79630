/* link.h - gives the copies their addresses and joins them into an overlay. */
#pragma once

#include "emit/overlay.h"
#include "emit/patches.h"
#include "runtime/abi.h"

/* What copies that count need around them. */
typedef struct {
    RuntimeConfig config; /* as plan_encode left it */
    Bytes plan;
    uint32_t probe_count; /* for coverage; else 0 */
} Counting;

typedef struct {
    const Program *program;
    Copy *const *copies; /* hot parts are laid out in this order, and then cold parts */
    uint32_t copy_count;
    RedirectVec redirects;
    const Counting *counting; /* or NULL */
    Destination destination;
} LinkInput;

/* The overlay points into the module, but not into the program or the copies. */
bool link_overlay(const LinkInput *input, Overlay *overlay, Error *err);
