/* internal.h - what the files of this folder share. The one lock guards all their state. */
#pragma once

#include "base/map.h"
#include "host/modules.h"
#include "host/object.h"
#include "host/threads.h"

enum { ANY_STAGE = STAGE_START | STAGE_CODE | STAGE_EVENT | STAGE_EXIT };

/* Lasts as long as the process. */
extern Arena host_arena;

/* A handle is a number with its kind in the top byte. So it can be checked, points nowhere, and
 * means the same in a later run. */
typedef enum { HANDLE_MODULE = 0xa1, HANDLE_THREAD, HANDLE_COUNTER } HandleKind;

enum { HANDLE_NUMBER_BITS = 56 };

static inline void *handle_make(HandleKind kind, uint64_t number)
{
    return (void *)((uint64_t)kind << HANDLE_NUMBER_BITS | number);
}

/* At least 1 << HANDLE_NUMBER_BITS if it is not of this kind. */
static inline uint64_t handle_number(HandleKind kind, const void *handle)
{
    return (uint64_t)handle ^ (uint64_t)kind << HANDLE_NUMBER_BITS;
}

/* ---- guard.c ---- */

void guard_install(void);
void guard_restore_signals(void);

/* Once more after the tool's start, to come before any exit handler of the tool's. */
void guard_catch_exit(void);

/* Puts the tool's name in front. */
void host_name_tool(Error *err);

/* The lock nests. */
void host_lock(void);
void host_unlock(void);

/* Zero unless this thread is under the guard. */
Stage guard_stage(void);

/* Differs each time that the guard is entered. */
uint64_t guard_visit(void);

_Noreturn void guard_bad_handle(const char *function, const void *handle, const char *kind);

/* ---- image.c ---- */

extern ToolObject tool_object;

/* Checks the file and moves it. None of its code runs. */
bool image_prepare(uint64_t seed, Error *err);

/* Runs its constructors and shares its memory. Failures go to host_fail. */
const hone_tool_definition *image_load(void);

bool image_imports(const char *name);

/* The call that the sidecar lacks and has bound to this address, or NULL. */
const char *image_missing_call(uint64_t address);

/* Under the guard. */
void image_run_destructors(void);

/* ---- commons.c ---- */

/* Memory is taken from the bottom and text from the top, which is never searched for pointers. */
typedef struct {
    AddressRange range;
    uint64_t low, high; /* what lies between is free */
    AddressRange gap;   /* a part of that which is not mapped; may be empty */
    IndexMap texts;     /* by hash, to the offset from the end */
} Heap;

extern Heap general_heap;

typedef VEC(AddressRange) CommonsParts;
extern CommonsParts commons_parts; /* those that are mapped */

/* Makes two memory files of one layout, with the image's pages first, and maps the commons. */
bool commons_open(uint64_t seed, Error *err);

/* Which of them holds an address of the image or the commons, and where. What the program has no
 * use for is not in host.memory, and so out of its reach. No part lies in both. */
int memory_file_at(uint64_t address);
uint64_t shared_offset(uint64_t address);

/* An empty heap if all are taken. Giving one back clears it. */
Heap module_heap_take(uint64_t hash);
void module_heap_give_back(Heap *heap);

/* Whether code callbacks may write only to what they allocate. */
void commons_protect(bool is_protected);
bool commons_is_protected(uint64_t address);

/* Of the sizes that the start has allocated. */
uint64_t commons_start_hash(void);

/* ---- changes.c: what code callbacks leave in shared memory ---- */

typedef struct ModuleRecord ModuleRecord;

/* For a baked file, before those callbacks. */
void changes_remember(void);

/* False if another process could not go on from them. */
bool changes_write(const ModuleRecord *module, Buffer *out, Error *err);
bool changes_are_valid(const ModuleRecord *module, Bytes changes);
bool changes_apply(Bytes changes, Error *err);

/* ---- private_blocks.c: what the start takes from malloc while a file is baked ---- */

/* What stands in for this import of the tool's, or NULL. */
hone_routine private_blocks_stand_in(const char *name);
void private_blocks_remember(void);

/* Whether it leads, perhaps through others, to a block that has changed since then. A block that
 * nothing leads to may have been freed. */
bool private_blocks_lead_to_change(uint64_t pointer);

/* ---- modules.c and notes.c ---- */

/* What the callbacks for code have left free; empty if the notes are damaged. */
void notes_read_free_ranges(Bytes notes, AddressRange *in_general_heap, AddressRange *in_own_heap);

typedef struct __attribute__((packed)) {
    uint64_t address;
    uint32_t size;
    uint32_t symbol;  /* an offset in the names; 0 for none */
    int32_t to_entry; /* from a cold fragment, the distance to its function */
} FunctionEntry;

struct ModuleRecord {
    uint32_t identity; /* its handle's number, and never 0 */
    const char *path;
    const char *name; /* as it is shown */
    AddressRange image;
    bool is_library, is_known, has_overflowed, binds_lazily;
    uint64_t placement; /* for host_module_arena */
    Heap heap;
    void *data;
    AddressVec routines;

    const FunctionEntry *functions;
    uint32_t function_count;
    Bytes names;        /* starts and ends with a NUL */
    const char *unseen; /* the functions that stayed in place, in words; or "" */
    IndexMap shown;     /* from a function to its place in `shown_names` */
    VEC(const char *) shown_names;

    uint32_t counter_count;
    AddressVec counter_offsets;
    struct {
        uint64_t visit, questions; /* hone_counter_total's, in that visit of the guard */
        uint64_t *values;
    } totals;

    Arena arena;
};

/* Checks the handle, for the API's `function`. */
ModuleRecord *module_record(const hone_module *module, const char *function);

/* NULL if there is none. */
ModuleRecord *module_with_identity(uint64_t identity);

/* The one between host_module_begin and host_module_end, or NULL. */
ModuleRecord *visited_module(void);

Bytes notes_write(const ModuleRecord *module, Arena *arena, Error *err);
bool notes_read(ModuleRecord *module, Bytes notes, Error *err);

/* ---- counters.c ---- */

typedef struct {
    uint64_t counter, value;
} CounterValue;

/* Sorted, and without zeros. */
typedef VEC(CounterValue) CounterValues;

uint32_t start_counter_count(void);

/* Empties the area's counters into the totals, and into `values` unless that is NULL. */
void counters_collect(ThreadArea *area, CounterValues *values);

/* ---- threads.c ---- */

typedef struct Space Space;

typedef struct {
    pid_t pid, tid;
    uint32_t slot;
    bool is_ending, has_ended;
    void *data;
    Space *space;
    CounterValues counts; /* from the slots that it has left */
} ThreadRecord;

/* Checks the handle, for the API's `function`. */
ThreadRecord *thread_record(const hone_thread *thread, const char *function);

WindowMemory window_memory(void);

/* No slot from this one on has had a thread. */
uint32_t slot_limit(void);

/* NULL if the slot has had no thread. */
ThreadArea *mapped_area(uint32_t slot);

void threads_end_all(void);

/* ---- options.c ---- */

/* At the end of the start. Failures go to host_fail. */
void options_check(void);

/* ---- result.c ---- */

bool result_open(Error *err);
void result_name_process(pid_t pid);

/* After a callback. Output that is mixed with the program's stderr does not wait in a buffer. */
void result_keep_order(void);

/* Failures go to host_fail. */
void result_finish(void);
void result_add_line(const char *line);

/* ---- unseen.c ---- */

void write_all_unseen(void);
const char *describe_unseen(const NotedFunctions *functions, Arena *arena);

/* Demangled, or made from the address if `symbol` is NULL. */
const char *function_display_name(const char *symbol, uint64_t address, bool with_parameters,
                                  Arena *arena);
