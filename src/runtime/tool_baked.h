/* tool_baked.h - the part of the tool runtime that only a baked file uses.
 *
 * The first check starts the sidecar. The module then has a place in the windows as if it counted,
 * and each thread maps a slot there. If the tool can do without GS, a process has just one
 * slot, for its requests. Where the tool cannot run, the module is turned off: its patches are
 * taken out, and each thread leaves for the original code at its next entry. */
#pragma once

#include "runtime/allowances.h"
#include "runtime/sidecar_abi.h"
#include "runtime/system.h"
#include "runtime/tool.h"

#pragma GCC visibility push(hidden)

/* What a window has for the module. */
typedef struct {
    int32_t tid;   /* zero if it has nothing yet */
    uint32_t slot; /* NO_INDEX if its memory is private */
    bool is_executing;
} Seat;

/* What stands in for a thread whose callbacks have not run. */
typedef struct {
    uint64_t id, data;
    bool is_set;
} ThreadValues;

/* It outlasts dlclose, as its sidecar does. */
typedef struct {
    Account account;
    struct __attribute__((aligned(PAGE_BYTES))) {
        Seat seats[MAX_WINDOWS];
    } since_fork; /* fork wipes it */

    SlotTable *slots; /* with all slots behind it; NULL if there is no sidecar */
    uint32_t slot_count;
    uint64_t shared_bytes; /* the address space that they and the tool's memory take */
    int32_t sidecar;
    uint64_t pid_namespace;
    uint64_t allowance;   /* 0 until the program limits its address space */
    struct rlimit limits; /* what it is given to set then */
    ThreadValues newest, last_in_window[MAX_WINDOWS];
} ToolAccount;

static inline const CargoTrailer *cargo_trailer(void)
{
    uintptr_t end = image_address(hone_tool_config.cargo) + hone_tool_config.cargo_bytes;
    return (const CargoTrailer *)end - 1;
}

/* tool_spawn.c: starts the sidecar and maps what it shares, or says in one line why not. */
void start_sidecar(Process *process, ToolAccount *tool);
void explain_absence(const char *cause);

/* tool_attach.c: asks in the name of `thread`. False unless the tool has dealt with it. */
bool ask_sidecar(const ToolAccount *tool, const Seat *seat, Thread thread, ToolRequest request);

/* tool_events.c */
void baked_system_call(const SavedRegisters *registers);
void baked_system_return(const SavedRegisters *registers);
void baked_ending(const SavedRegisters *registers);
void baked_executing(const SavedRegisters *registers);

/* tool_allowances.c */
bool lock_for_program(int flags); /* live too: see lock_own_memory */
void baked_locking(SavedRegisters *registers);
void baked_locking_by_number(SavedRegisters *registers);
void baked_limiting(SavedRegisters *registers);
void take_back_allowance(const ToolAccount *tool); /* before an exec */

/* tool_code.c: moves every displacement from GS, before any thread has used one. */
void move_thread_fields(int32_t distance);
void take_out_patches(void);

/* If a check returns to the start of a copy, makes it go on to the original instead. */
void leave_for_original(uintptr_t *return_address);

#pragma GCC visibility pop
