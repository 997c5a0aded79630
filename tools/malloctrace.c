/* malloctrace.c - follows the heap, and lists the blocks that are never freed, by their callers.
 * Shows: wrapping functions, and filling a buffer from a routine.
 *
 * Threads' buffers are drained in no particular order, so events are numbered: a release before the
 * allocator sees it, and an allocation after. An address is in use if its last event allocated. */
#include <hone/hone.h>
#include <inttypes.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define RELEASED UINT64_MAX

typedef struct {
    uint64_t number, address, caller;
    uint64_t size; /* or RELEASED */
} Event;

typedef struct {
    uint64_t key; /* its address and its process; 0 in a free slot */
    uint64_t number, size;
    hone_module *module;
    uint64_t caller;
} Block;

/* It is the tool's private data, since the program can write over the globals. */
typedef struct {
    Block *blocks;
    size_t count, capacity;
} Table;

static hone_buffer *events;
static _Atomic uint64_t event_count;
static uint64_t top, allocations, releases, allocated_bytes;
static bool traces;

/* ---- In the program ---- */

/* The allocator's functions call each other, and only the outermost call counts. Gives the number
 * for a release, or 0 in an inner call. */
static uint64_t enter(bool may_release)
{
    bool *is_inside = hone_this_thread_data();
    if (!is_inside || *is_inside)
        return 0;
    *is_inside = true;
    return may_release ? ++event_count : 1;
}

static void *leave(uint64_t entered, uint64_t caller, void *released, void *allocated, size_t size)
{
    if (!entered)
        return allocated;
    if (released)
        hone_buffer_put(events, &(Event){entered, (uint64_t)released, caller, RELEASED});
    if (allocated)
        hone_buffer_put(events, &(Event){++event_count, (uint64_t)allocated, caller, size});
    *(bool *)hone_this_thread_data() = false;
    return allocated;
}

static void *wrap_malloc(void *(*original)(size_t), uint64_t caller, size_t size)
{
    uint64_t entered = enter(false);
    return leave(entered, caller, NULL, original(size), size);
}

static void *wrap_calloc(void *(*original)(size_t, size_t), uint64_t caller, size_t count,
                         size_t size)
{
    uint64_t entered = enter(false);
    return leave(entered, caller, NULL, original(count, size), count * size);
}

static void *wrap_memalign(void *(*original)(size_t, size_t), uint64_t caller, size_t alignment,
                           size_t size)
{
    uint64_t entered = enter(false);
    return leave(entered, caller, NULL, original(alignment, size), size);
}

static int wrap_posix_memalign(int (*original)(void **, size_t, size_t), uint64_t caller,
                               void **block, size_t alignment, size_t size)
{
    uint64_t entered = enter(false);
    int error = original(block, alignment, size);
    leave(entered, caller, NULL, error ? NULL : *block, size);
    return error;
}

static void *wrap_realloc(void *(*original)(void *, size_t), uint64_t caller, void *old,
                          size_t size)
{
    uint64_t entered = enter(old);
    void *block = original(old, size);
    return leave(entered, caller, block || !size ? old : NULL, block, size);
}

static void *wrap_reallocarray(void *(*original)(void *, size_t, size_t), uint64_t caller,
                               void *old, size_t count, size_t size)
{
    uint64_t entered = enter(old);
    void *block = original(old, count, size);
    return leave(entered, caller, block || !count || !size ? old : NULL, block, count * size);
}

static void wrap_free(void (*original)(void *), uint64_t caller, void *block)
{
    uint64_t entered = enter(block);
    original(block);
    leave(entered, caller, block, NULL, 0);
}

/* ---- In the engine ---- */

static void wrap_allocator(hone_function *function)
{
    static const struct {
        const char *name;
        hone_routine wrapper;
    } wrappers[] = {
        {"malloc", (hone_routine)wrap_malloc},
        {"valloc", (hone_routine)wrap_malloc},
        {"pvalloc", (hone_routine)wrap_malloc},
        {"calloc", (hone_routine)wrap_calloc},
        {"memalign", (hone_routine)wrap_memalign},
        {"aligned_alloc", (hone_routine)wrap_memalign},
        {"posix_memalign", (hone_routine)wrap_posix_memalign},
        {"realloc", (hone_routine)wrap_realloc},
        {"reallocarray", (hone_routine)wrap_reallocarray},
        {"free", (hone_routine)wrap_free},
    };
    /* A baked file does not see into the C library, but it sees its own calls to there. */
    if (hone_function_is_stub(function) && !hone_is_baked())
        return;
    for (size_t i = 0; i < sizeof wrappers / sizeof *wrappers; i++) {
        if (hone_function_has_name(function, wrappers[i].name)) {
            hone_wrap(function, wrappers[i].wrapper);
            hone_module_set_data(hone_function_module(function), &events); /* any but NULL */
            return;
        }
    }
}

static void start_thread(hone_thread *thread)
{
    hone_thread_set_data(thread, hone_alloc(64)); /* a cache line to itself */
}

static Block *slot_for(const Table *table, uint64_t key)
{
    size_t index = key * 0x9e3779b97f4a7c15 >> 32;
    while (table->blocks[index &= table->capacity - 1].key && table->blocks[index].key != key)
        index++;
    return &table->blocks[index];
}

static void grow_table(Table *table)
{
    Table old = *table;
    table->capacity = old.capacity ? 2 * old.capacity : 4096;
    if (!(table->blocks = calloc(table->capacity, sizeof(Block))))
        hone_fail("no memory for %zu blocks", table->count);
    for (size_t i = 0; i < old.capacity; i++)
        if (old.blocks[i].key)
            *slot_for(table, old.blocks[i].key) = old.blocks[i];
    free(old.blocks);
}

static void keep_if_later(Table *table, Block block)
{
    if (2 * table->count >= table->capacity)
        grow_table(table);
    Block *slot = slot_for(table, block.key);
    table->count += !slot->key;
    if (block.number > slot->number)
        *slot = block;
}

static void print_caller(hone_module *module, uint64_t address)
{
    hone_location caller = module ? hone_module_locate(module, address - 1) : (hone_location){0};
    if (caller.function)
        printf("%s:%s+%#" PRIx64 "\n", hone_module_name(module), caller.function,
               address - caller.function_address);
    else
        printf("%s:%#" PRIx64 "\n", module ? hone_module_name(module) : "?", address);
}

static void print_event(const hone_thread *thread, const Event *event, hone_location caller)
{
    printf("%" PRIu64 " thread %" PRIu64, event->number, hone_thread_id(thread));
    if (event->size == RELEASED)
        printf(" frees %#" PRIx64 " in ", event->address);
    else
        printf(" allocates %#" PRIx64 " of %" PRIu64 " bytes in ", event->address, event->size);
    print_caller(caller.module, caller.address);
}

static void drain(hone_thread *thread, const void *records, size_t count)
{
    enum { REMEMBERED = 61 }; /* callers are few, and looking one up is the dearest step */
    uint64_t callers[REMEMBERED] = {0}, process = (uint64_t)hone_thread_pid(thread) << 42;
    hone_location locations[REMEMBERED] = {0};
    Table *table = hone_private_data();
    for (const Event *event = records; count--; event++) {
        size_t index = event->caller % REMEMBERED;
        if (callers[index] != event->caller) {
            callers[index] = event->caller;
            locations[index] = hone_locate(thread, event->caller);
        }
        hone_location caller = locations[index];
        if (event->size == RELEASED)
            releases++;
        else
            allocations++, allocated_bytes += event->size;
        keep_if_later(table, (Block){event->address ^ process, event->number, event->size,
                                     caller.module, caller.address});
        if (traces)
            print_event(thread, event, caller);
    }
}

static int by_caller(const void *left, const void *right)
{
    const Block *a = left, *b = right;
    if (a->module != b->module)
        return strcmp(a->module ? hone_module_path(a->module) : "",
                      b->module ? hone_module_path(b->module) : "");
    return (a->caller > b->caller) - (a->caller < b->caller);
}

static int largest_first(const void *left, const void *right)
{
    const Block *a = left, *b = right;
    return a->size != b->size ? (a->size > b->size ? -1 : 1) : by_caller(a, b);
}

/* Merges the first `count` blocks into one for each caller, whose `number` says of how many. */
static size_t merge_by_caller(Block *blocks, size_t count)
{
    if (!count)
        return 0;
    qsort(blocks, count, sizeof *blocks, by_caller);
    size_t last = 0;
    blocks[0].number = 1;
    for (size_t i = 1; i < count; i++) {
        if (by_caller(&blocks[last], &blocks[i]) == 0)
            blocks[last].size += blocks[i].size, blocks[last].number++;
        else
            blocks[++last] = blocks[i], blocks[last].number = 1;
    }
    qsort(blocks, last + 1, sizeof *blocks, largest_first);
    return last + 1;
}

static bool has_wrapped_any(void)
{
    hone_module *module;
    for (size_t i = 0; (module = hone_module_at(i)); i++)
        if (hone_module_data(module))
            return true;
    return false;
}

static void report(void)
{
    const Table *table = hone_private_data();
    Block *blocks = table->blocks;
    size_t in_use = 0;
    uint64_t bytes = 0;
    for (size_t i = 0; i < table->capacity; i++) {
        if (blocks[i].key && blocks[i].size != RELEASED) {
            bytes += blocks[i].size;
            blocks[in_use++] = blocks[i];
        }
    }
    printf("%" PRIu64 " allocations, %" PRIu64 " frees, %" PRIu64 " bytes allocated\n", allocations,
           releases, allocated_bytes);
    printf("%" PRIu64 " bytes in %zu blocks never freed\n", bytes, in_use);
    size_t callers = merge_by_caller(blocks, in_use);
    for (size_t i = 0; i < callers && (!top || i < top); i++) {
        printf("%14" PRIu64 " bytes in %6" PRIu64 "  from ", blocks[i].size, blocks[i].number);
        print_caller(blocks[i].module, blocks[i].caller);
    }
    if (!has_wrapped_any())
        puts("# not seen: the allocator, as no function or stub has the name of malloc or its kin");
}

HONE_TOOL("malloctrace", "follows the heap, and lists what is never freed")
{
    top = hone_option_number("top", 10, "how many callers to list; 0 for all");
    traces = hone_option_flag("trace", "also write a line for each event");
    Table *table = calloc(1, sizeof *table);
    if (!table)
        hone_fail("no memory for its table");
    hone_set_private_data(table);
    events = hone_buffer_new(sizeof(Event), drain);
    hone_allow_caching();
    hone_on_function(wrap_allocator);
    hone_on_thread_start(start_thread);
    hone_on_exit(report);
}
