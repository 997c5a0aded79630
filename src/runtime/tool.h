/* tool.h - what the files of the tool runtime share. That image is every tool_* file and the
 * counting runtime's windows, and is a part of each overlay that runs a tool. */
#pragma once

#include "runtime/state.h"
#include "runtime/tool_abi.h"

#define TOOL_CONFIG_BYTES 256 /* the room that the image has for it */

#ifndef __ASSEMBLER__
#pragma GCC visibility push(hidden)

extern const ToolConfig hone_tool_config;

_Static_assert(sizeof(ToolConfig) <= TOOL_CONFIG_BYTES, "the image has room for it");
_Static_assert(RECORD_HEADER_BYTES + sizeof(ThreadArea) <= THREAD_AREA_BYTES, "counters follow it");

static inline ToolControl *tool_control(void)
{
    return (ToolControl *)hone_tool_config.commons.start;
}

/* In a baked file the ThreadArea starts the module's block, which may have had to move. */
static inline uint64_t thread_area_offset(void)
{
    uint64_t moved = hone_tool_config.is_baked ? hone_state.place.first_word : 0;
    return moved ? moved * sizeof(uint64_t) : FIRST_COUNTER_OFFSET;
}

/* The calling thread's. */
static inline __seg_gs ThreadArea *thread_area(void)
{
    return (__seg_gs ThreadArea *)thread_area_offset();
}

#pragma GCC visibility pop
#endif
