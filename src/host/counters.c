/* counters.c - makes counters and adds them up. A handle holds its module's identity, or 0 for one
 * from the start, above its index. */
#include <string.h>
#include <unistd.h>

#include "host/internal.h"

enum { INDEX_BITS = 32, MAX_WORDS_OF_A_COUNTER = 8, WORDS_AT_ONCE = 8192 };

typedef struct {
    ModuleRecord *module; /* NULL for one from the start */
    uint32_t index;
} CounterName;

static uint32_t start_count;
static uint64_t collected[THREAD_COUNTER_WORDS]; /* from slots that threads have left */

uint32_t start_counter_count(void)
{
    return start_count;
}

/* It is settled once the start is over. */
static uint32_t words_of_each(void)
{
    return MIN(THREAD_COUNTER_WORDS / start_count, MAX_WORDS_OF_A_COUNTER);
}

hone_counter *hone_counter_new(void)
{
    host_require(STAGE_START | STAGE_CODE, __func__);
    if (guard_stage() == STAGE_START) {
        if (start_count == THREAD_COUNTER_WORDS)
            host_misuse(__func__, "the start can make %d counters; make more in callbacks for code",
                        THREAD_COUNTER_WORDS);
        return handle_make(HANDLE_COUNTER, start_count++);
    }
    ModuleRecord *module = visited_module();
    if (!module)
        host_misuse(__func__, "a pass cannot make counters");
    if (module->counter_count == MAX_MODULE_COUNTERS)
        host_misuse(__func__, "a module can have %d counters", MAX_MODULE_COUNTERS);
    return handle_make(HANDLE_COUNTER,
                       (uint64_t)module->identity << INDEX_BITS | module->counter_count++);
}

static CounterName counter_name(const hone_counter *counter, const char *function)
{
    uint64_t number = handle_number(HANDLE_COUNTER, counter), identity = number >> INDEX_BITS;
    CounterName name = {identity ? module_with_identity(identity) : NULL, (uint32_t)number};
    if ((identity && !name.module) ||
        name.index >= (name.module ? name.module->counter_count : start_count))
        guard_bad_handle(function, counter, "counter");
    return name;
}

CounterWords host_counter_words(const hone_counter *counter, const char *function)
{
    CounterName name = counter_name(counter, function);
    if (!name.module)
        return (CounterWords){false, name.index * words_of_each(), words_of_each()};
    if (name.module != visited_module())
        host_misuse(function, "the counter was made for %s, and serves that module alone",
                    name.module->path);
    return (CounterWords){true, name.index, 1};
}

uint32_t host_module_counter_count(const hone_module *module)
{
    return module_record(module, __func__)->counter_count;
}

void host_module_place_counters(hone_module *module, uint64_t offset)
{
    host_lock();
    ModuleRecord *record = module_record(module, __func__);
    vec_push(&record->arena, &record->counter_offsets, offset);
    addresses_sort_unique(&record->counter_offsets);
    host_unlock();
}

/* ---- Counters from the start ---- */

static uint64_t value_in_area(const ThreadArea *area, uint32_t index)
{
    uint64_t sum = 0;
    for (uint32_t words = words_of_each(), i = 0; area && i < words; i++)
        sum += __atomic_load_n(&area->counters[index * words + i], __ATOMIC_RELAXED);
    return sum;
}

static uint64_t value_among(const CounterValues *values, uint32_t index)
{
    uint32_t place = vec_count_below(values, index);
    bool is_there = place < values->count && values->items[place].counter == index;
    return is_there ? values->items[place].value : 0;
}

/* A thread with no slot of its own may still be adding. */
static uint64_t take_from_area(ThreadArea *area, uint32_t index)
{
    uint64_t sum = 0;
    for (uint32_t words = words_of_each(), i = 0; i < words; i++)
        if (area->counters[index * words + i])
            sum += __atomic_exchange_n(&area->counters[index * words + i], 0, __ATOMIC_RELAXED);
    return sum;
}

void counters_collect(ThreadArea *area, CounterValues *values)
{
    static CounterValue found[THREAD_COUNTER_WORDS];
    uint32_t count = 0;
    for (uint32_t index = 0; index < start_count; index++) {
        uint64_t value = take_from_area(area, index);
        collected[index] += value;
        if (values && (value += value_among(values, index)) != 0)
            found[count++] = (CounterValue){index, value};
    }
    if (values) {
        *values = (CounterValues){found, count, count};
        vec_keep(&host_arena, values);
    }
}

uint64_t hone_counter_of_thread(const hone_counter *counter, const hone_thread *thread)
{
    host_require(ANY_STAGE, __func__);
    CounterName name = counter_name(counter, __func__);
    const ThreadRecord *record = thread_record(thread, __func__);
    if (name.module)
        host_misuse(__func__, "only a counter from the tool's start has totals by thread");
    return value_among(&record->counts, name.index) +
           value_in_area(mapped_area(record->slot), name.index);
}

/* ---- Counters of modules. Reading them by system call leaves the holes in the file. ---- */

/* Adds `count` words, from this offset in each slot, to `sums`. */
static void add_words(uint64_t offset, uint64_t count, uint64_t *sums)
{
    static uint64_t words[WORDS_AT_ONCE];
    WindowMemory windows = window_memory();
    for (uint32_t slot = 0; slot < slot_limit(); slot++) {
        uint64_t start = windows.start + slot * windows.stride + offset;
        for (uint64_t done = 0; done < count; done += WORDS_AT_ONCE) {
            off_t data = (off_t)(start + done * sizeof *words);
            if (count > WORDS_AT_ONCE && (data = lseek(windows.file, data, SEEK_DATA)) < 0)
                break;
            if ((done = ((uint64_t)data - start) / sizeof *words) >= count)
                break;
            size_t wanted = MIN(count - done, WORDS_AT_ONCE) * sizeof *words;
            ssize_t size = pread(windows.file, words, wanted, data);
            for (ssize_t i = 0; i < size / (ssize_t)sizeof *words; i++)
                sums[done + i] += words[i];
        }
    }
}

static void add_counters(const ModuleRecord *module, uint32_t first, uint32_t count, uint64_t *sums)
{
    memset(sums, 0, count * sizeof *sums);
    VEC_EACH (offset, &module->counter_offsets)
        add_words(*offset + first * sizeof *sums, count, sums);
}

/* A callback that asks for few counters reads each afresh. One that asks for more is likely to want
 * them all, so they are read at once, and serve until it returns. */
static uint64_t module_counter_total(ModuleRecord *module, uint32_t index)
{
    uint64_t few = 16 + module->counter_count / 65536, total;
    if (!module->is_known)
        return 0;
    if (module->totals.visit != guard_visit())
        module->totals.questions = 0;
    module->totals.visit = guard_visit();
    if (++module->totals.questions < few) {
        add_counters(module, index, 1, &total);
        return total;
    }
    if (module->totals.questions == few) {
        module->totals.values =
            heap_resize(module->totals.values, module->counter_count, sizeof total);
        add_counters(module, 0, module->counter_count, module->totals.values);
    }
    return module->totals.values[index];
}

uint64_t hone_counter_total(const hone_counter *counter)
{
    host_require(ANY_STAGE, __func__);
    CounterName name = counter_name(counter, __func__);
    if (name.module)
        return module_counter_total(name.module, name.index);
    uint64_t total = collected[name.index];
    for (uint32_t slot = 0; slot < slot_limit(); slot++)
        total += value_in_area(mapped_area(slot), name.index);
    return total;
}
