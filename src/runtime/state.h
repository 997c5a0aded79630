/* state.h - the counting runtime's design, and its memory.
 *
 * Counters live in blocks of the profile file, mapped shared, so however a process ends they are
 * already stored. Each thread has a window, which its GS base puts at THREAD_PAGE:
 *
 *     THREAD_PAGE   ThreadPage        private; fork wipes it
 *     + 4096        first module      a block of the profile, this thread's alone
 *     ...           further modules   each at the same place in every window
 *
 * A new thread or a fork child inherits a GS base. It finds the wrong mark in the thread page,
 * takes the slow path, and gets a window and a block of its own.
 *
 * Every instrumented module carries its own copy of this code. The copies meet at the address
 * THREAD_PAGE itself, where a page without marks also serves the threads whose GS base is zero.
 * A module that cannot have a place in the windows counts atomically, in one block a process. */
#pragma once

#include "profile/format.h"
#include "runtime/abi.h"

#define THREAD_PAGE 0x1f0000

/* Offsets of the fields that entry.S reads. */
#define STATE_MARK 0
#define STATE_ORIGIN STATE_COUNTER_PLACE
#define STATE_FIRST_WORD 16
#define STATE_TABLE_WORD 24
#define STATE_ATOMIC_READY 32
#define CONFIG_MODULE_END 8
#define CONFIG_TARGET_MASK 72
#define CONFIG_BYTES 80

#ifndef __ASSEMBLER__
#include <linux/limits.h>

#pragma GCC visibility push(hidden)

enum { MAX_PLACES = 400, MAX_WINDOWS = 8192 };

/* What a process knows of one plan. It outlasts dlclose, so a library that returns counts on. */
typedef struct Account {
    struct __attribute__((aligned(PAGE_BYTES))) {
        bool started;
        uint32_t block_count;
        uint64_t inode, searched; /* this file has no free block below this offset */
    } since_fork;                 /* fork wipes it */

    struct Account *next;
    uint64_t plan;
    uint32_t place;          /* its index in a ThreadPage, or NO_INDEX: it counts atomically */
    uint64_t window_offset;  /* of its block */
    RecordHeader *any_block; /* one that is mapped, or NULL */
    bool complained;
    char path[PATH_MAX]; /* of the profile; empty if there is none */
} Account;

typedef struct {
    int32_t pid, tid; /* zero if the window is free */
    uint64_t fs_base;
} Thread;

typedef struct {
    struct __attribute__((aligned(PAGE_BYTES))) {
        uint32_t lock; /* guards all of the runtime's memory */
        uint32_t next_to_probe;
        BlockOwner owner;
        Thread users[MAX_WINDOWS];
    } since_fork; /* fork wipes it */

    Account *accounts;
    bool gs_is_taken; /* by the program, or THREAD_PAGE is */
    uint32_t place_count, window_count;
    uint64_t window_bytes, window_bytes_used;
    bool path_is_chosen;
    char path[PATH_MAX]; /* of the profile */
    char scratch[PATH_MAX];
    uintptr_t windows[MAX_WINDOWS];
} Process;

typedef struct {
    uint64_t signature; /* these two are set only at the address THREAD_PAGE */
    Process *process;
    uint64_t marks[MAX_PLACES]; /* the mark's own GS offset less the user's %fs:0: never just 0 */
    bool has_block[MAX_PLACES];
} ThreadPage;

/* One loaded module's. */
typedef struct {
    uint64_t mark; /* GS offset of its mark; zero until %fs:0 and the mark can be read */
    CounterPlace place;
    const bool *atomic_ready;
    Process *process;
    Account *account;
    bool has_begun, is_off; /* only with a tool: see tool_baked.h */
    uintptr_t agent_data;
} State;

_Static_assert(sizeof(ThreadPage) <= PAGE_BYTES &&
                   FIRST_COUNTER_OFFSET == THREAD_PAGE + PAGE_BYTES + RECORD_HEADER_BYTES,
               "the first module's block follows the thread page");
_Static_assert(offsetof(State, mark) == STATE_MARK &&
                   offsetof(State, place) == STATE_COUNTER_PLACE &&
                   offsetof(State, place.first_word) == STATE_FIRST_WORD &&
                   offsetof(State, atomic_ready) == STATE_ATOMIC_READY &&
                   offsetof(RuntimeConfig, module_end) == CONFIG_MODULE_END &&
                   offsetof(State, place.table_word) == STATE_TABLE_WORD &&
                   offsetof(RuntimeConfig, target_mask) == CONFIG_TARGET_MASK &&
                   sizeof(RuntimeConfig) == CONFIG_BYTES,
               "entry.S knows these offsets");

_Static_assert(offsetof(State, agent_data) == STATE_AGENT_DATA, "hone writes it there");

extern const RuntimeConfig hone_config;
extern State hone_state;
extern uint8_t hone_image[];

static inline uintptr_t image_address(int64_t distance)
{
    return (uintptr_t)hone_image + distance;
}

static inline const RecordHeader *plan_record(void)
{
    return (const RecordHeader *)image_address(hone_config.plan);
}

/* attach.c, or tool_attach.c: the slow path. On return the calling thread can count. */
void hone_attach(uintptr_t *return_address);

/* process.c. Between the first two, the thread has the lock, and its signals are blocked. */
Process *process_enter(Process **own, uint64_t *old_mask); /* `own` is where a module keeps it */
void process_leave(Process *process, uint64_t old_mask);
Account *process_find_account(const Process *process, uint64_t plan);
Account *process_add_account(Process *process, uint64_t plan, size_t size); /* with no place */
const BlockOwner *process_as_owner(Process *process);

/* Set-uid, set-gid or with file capabilities: whoever started it must not direct its writes. */
bool process_is_privileged(Process *process);

/* environment.c: sets the account's path, or says why there is none. */
void choose_profile_path(Process *process, Account *account);

/* windows.c: gives the account a place in every window, if it can have one. */
void windows_add_place(Process *process, Account *account);

/* Points the thread's GS base at a window and returns its index; its own, if there are enough. */
uint32_t windows_enter(Process *process, Thread thread, bool *is_shared);

/* The window that the GS base points at, or NO_INDEX. */
uint32_t windows_current(const Process *process);
bool windows_have_lost_gs(const Process *process); /* in this thread, to the program */

/* Lets the calling thread pass the module's checks. */
void windows_set_mark(ThreadPage *page, uint32_t place, Thread thread);

/* False in a sandbox that will not tell the FS base. */
bool identify_thread(Thread *thread);

/* sites.c: makes every counting instruction count from another GS offset, or another address. */
void sites_move(uint64_t first_counter, bool is_atomic);
uint64_t sites_next_distance(const uint8_t **cursor);

typedef struct {
    AddressRange range; /* whole pages */
    int protection;     /* which they get back */
    bool is_writable;
    long memory; /* if they are not */
} CodeEditor;

/* The last eight bytes of a write are one store. */
CodeEditor editor_open(AddressRange range, int protection);
CodeEditor editor_open_overlay(void);
void editor_write(const CodeEditor *editor, uintptr_t address, const void *bytes, size_t size);
void editor_close(const CodeEditor *editor);

typedef struct {
    const RecordHeader *record;
    uint64_t block_bytes;
} StoredPlan;

/* store.c: maps a block of the profile that no living process uses, at `address` unless that is
 * zero. NULL if there is none to be had. */
RecordHeader *store_new_block(Process *process, Account *account, StoredPlan plan,
                              uintptr_t address);
void store_add_caveat(RecordHeader *block, uint32_t caveat);
void store_count_run(Account *account); /* once in each process */

#pragma GCC visibility pop
#endif
