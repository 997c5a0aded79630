/* commons.c - the memory that callbacks and routines allocate. In order, it holds:
 *
 *     ToolControl, the chunks, the general heap, the routines' heap, a heap for each module
 *
 * It is sparse, so only pages that are touched take memory. A baked file's addresses are fixed, so
 * under `ulimit -v` its sidecar leaves gaps in the mapping instead. */
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>
#include <xxhash.h>

#include "host/internal.h"
#include "host/server.h"

#define MEGABYTES(count) ((uint64_t)(count) << 20)
#define GIGABYTES(count) ((uint64_t)(count) << 30)

enum { MAX_MODULE_HEAPS = 1024, CACHE_LINE_BYTES = 64, CONTROL_BYTES = 2 << 20 };

_Static_assert(sizeof(ToolControl) + PAGE_BYTES <= CONTROL_BYTES, "a fence and the chunks follow");

/* Above AddressSanitizer's shadow and below its heap, where the kernel puts nothing unasked. */
static const AddressRange COMMONS_REGION = {0x400000000000, 0x4f0000000000};

typedef struct {
    uint64_t chunks, general, routines, module;
    uint32_t module_count;
} Layout;

static const Layout LIVE = {MEGABYTES(512), GIGABYTES(64), GIGABYTES(64), MEGABYTES(256),
                            MAX_MODULE_HEAPS};
static const Layout BAKED = {MEGABYTES(512), GIGABYTES(4), GIGABYTES(2), MEGABYTES(256), 1};
static const Layout UNDER_A_LIMIT = {MEGABYTES(64), MEGABYTES(64), MEGABYTES(32), MEGABYTES(1), 64};

Heap general_heap;
CommonsParts commons_parts;
static Layout layout;
static int unshared_memory;
static uint64_t chunk_bytes; /* that are mapped */
static bool is_module_heap_taken[MAX_MODULE_HEAPS];
static AddressRange protected_ranges[4];
static bool is_protecting;
static uint64_t start_hash;

static Heap heap_over(uint64_t start, uint64_t size)
{
    return (Heap){.range = {start, start + size}, .low = start, .high = start + size};
}

static Layout choose_layout(void)
{
    struct rlimit limit;
    if (host.options.is_baked)
        return BAKED;
    bool is_limited = getrlimit(RLIMIT_AS, &limit) == 0 && limit.rlim_cur < GIGABYTES(1024);
    Layout chosen = is_limited ? UNDER_A_LIMIT : LIVE;
    if (host.options.start) /* Its threads' data lies there. */
        chosen.routines = chosen.general;
    return chosen;
}

uint64_t shared_offset(uint64_t address)
{
    AddressRange image = host.config.image;
    if (address <= image.end)
        return address - image.start;
    return address - host.config.commons.start + align_up(image.end - image.start, CONTROL_BYTES);
}

int memory_file_at(uint64_t address)
{
    AddressRange commons = host.config.commons;
    bool is_of_callbacks =
        range_contains(commons, address) && !range_contains(host.config.routine_heap, address);
    bool is_shared = (address >= commons.start && address < general_heap.range.start) ||
                     (host.has_routines && !(host.options.start && is_of_callbacks));
    return is_shared ? host.memory : unshared_memory;
}

static bool make_memory_file(const char *name, int *file, Error *err)
{
    *file = memfd_create(name, MFD_CLOEXEC | MFD_ALLOW_SEALING);
    return (*file >= 0 && ftruncate(*file, (off_t)shared_offset(host.config.commons.end)) == 0 &&
            fcntl(*file, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) == 0) ||
           error_from_errno(err, "cannot make its memory%s",
                            errno == EFBIG ? " under 'ulimit -f'" : "");
}

static void part_files_at(uint64_t border)
{
    for (uint32_t i = 0; i < commons_parts.count; i++) {
        AddressRange part = commons_parts.items[i];
        if (part.start < border && border < part.end &&
            memory_file_at(border - 1) != memory_file_at(border)) {
            commons_parts.items[i].end = border;
            vec_push(&host_arena, &commons_parts, (AddressRange){border, part.end});
        }
    }
}

static bool map_commons(Error *err)
{
    if (!make_memory_file("hone-tool", &host.memory, err) ||
        !make_memory_file("hone-notes", &unshared_memory, err))
        return false;
    part_files_at(general_heap.range.start);
    part_files_at(host.config.routine_heap.start);
    part_files_at(host.config.routine_heap.end);
    VEC_EACH (part, &commons_parts) {
        void *start = (void *)part->start;
        size_t size = part->end - part->start;
        if (mmap(start, size, PROT_READ | PROT_WRITE,
                 MAP_SHARED | MAP_NORESERVE | MAP_FIXED_NOREPLACE, memory_file_at(part->start),
                 (off_t)shared_offset(part->start)) != start)
            return error_from_errno(err, "cannot map its memory%s",
                                    errno == ENOMEM ? " under 'ulimit -v'" : "");
        madvise(start, size, MADV_DONTDUMP); /* A core dump would fill in every hole. */
    }
    return true;
}

/* Cuts the whole pages of a range out of the last part, and returns them. */
static AddressRange leave_gap(uint64_t start, uint64_t end)
{
    AddressRange gap = {align_up(start, PAGE_BYTES), end / PAGE_BYTES * PAGE_BYTES};
    AddressRange last = vec_last(&commons_parts);
    if (gap.start <= last.start || gap.start >= gap.end || gap.end > last.end)
        return (AddressRange){0};
    vec_last(&commons_parts).end = gap.start;
    if (gap.end < last.end)
        vec_push(&host_arena, &commons_parts, (AddressRange){gap.end, last.end});
    return gap;
}

/* A quarter of the room is for chunks, half for callbacks, and a quarter for routines. Returns
 * how much of the routines' heap is to count as used. */
static uint64_t shrink_to(uint64_t room)
{
    uint64_t quarter = room / 4 / MEGABYTES(1) * MEGABYTES(1), for_texts = quarter / 4;
    AddressRange general, own, routines = host.config.routine_heap;
    notes_read_free_ranges(host.options.baked_notes, &general, &own);
    chunk_bytes = MIN(chunk_bytes, quarter);
    leave_gap(host_chunk_memory().end, general_heap.range.start);
    general_heap.gap = leave_gap(general.start + 2 * quarter - for_texts, general.end - for_texts);
    AddressRange unused = leave_gap(routines.start, routines.end - quarter);
    leave_gap(own.start, own.end);
    return unused.end - unused.start;
}

bool commons_open(uint64_t seed, Error *err)
{
    layout = choose_layout();
    uint64_t size = CONTROL_BYTES + layout.chunks + layout.general + layout.routines +
                    layout.module * layout.module_count;
    uint64_t places = (COMMONS_REGION.end - COMMONS_REGION.start - size) / GIGABYTES(1);
    uint64_t start = COMMONS_REGION.start + seed % places * GIGABYTES(1);
    host.config.commons = (AddressRange){start, start + size};
    chunk_bytes = layout.chunks;
    general_heap = heap_over(host_chunk_memory().end, layout.general);
    host.config.routine_heap = heap_over(general_heap.range.end, layout.routines).range;
    vec_push(&host_arena, &commons_parts, host.config.commons);
    bool is_too_large = host.options.room && host.options.room < size;
    uint64_t lost_to_routines = is_too_large ? shrink_to(host.options.room) : 0;
    if (!map_commons(err))
        return false;
    ((ToolControl *)start)->routine_heap_used = lost_to_routines;
    return true;
}

AddressRange host_chunk_memory(void)
{
    uint64_t start = host.config.commons.start + CONTROL_BYTES;
    return (AddressRange){start, start + chunk_bytes};
}

Heap module_heap_take(uint64_t hash)
{
    for (uint32_t i = 0; i < layout.module_count; i++) {
        uint32_t index = (hash + i) % layout.module_count;
        if (!is_module_heap_taken[index]) {
            is_module_heap_taken[index] = true;
            return heap_over(host.config.routine_heap.end + index * layout.module, layout.module);
        }
    }
    return (Heap){0};
}

void module_heap_give_back(Heap *heap)
{
    if (heap->range.start) {
        fallocate(memory_file_at(heap->range.start), FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE,
                  (off_t)shared_offset(heap->range.start), (off_t)layout.module);
        is_module_heap_taken[(heap->range.start - host.config.routine_heap.end) / layout.module] =
            false;
    }
    *heap = (Heap){0};
}

/* ---- Keeping the promise of hone_allow_caching ---- */

static void choose_protected_ranges(const ModuleRecord *module)
{
    AddressRange own = module->heap.range;
    uint64_t end = host.config.commons.end;
    general_heap.low = align_up(general_heap.low, PAGE_BYTES);
    protected_ranges[0] = tool_object.writable;
    protected_ranges[1] = (AddressRange){general_heap.range.start, general_heap.low};
    protected_ranges[2] = (AddressRange){general_heap.range.end, own.start ? own.start : end};
    protected_ranges[3] = (AddressRange){own.start ? own.end : end, end};
}

/* It stays on from one code callback to the next, until another kind has to run. */
void commons_protect(bool is_protected)
{
    is_protected = is_protected && host.allows_caching && visited_module();
    if (is_protected == is_protecting)
        return;
    is_protecting = is_protected;
    if (is_protected)
        choose_protected_ranges(visited_module());
    for (size_t i = 0; i < COUNT(protected_ranges); i++)
        mprotect((void *)protected_ranges[i].start,
                 protected_ranges[i].end - protected_ranges[i].start,
                 is_protected ? PROT_READ : PROT_READ | PROT_WRITE);
}

bool commons_is_protected(uint64_t address)
{
    for (size_t i = 0; is_protecting && i < COUNT(protected_ranges); i++)
        if (range_contains(protected_ranges[i], address))
            return true;
    return false;
}

/* ---- Allocating ---- */

uint64_t commons_start_hash(void)
{
    return start_hash;
}

static void *take_memory(Heap *heap, size_t size)
{
    size_t alignment = size % CACHE_LINE_BYTES ? _Alignof(max_align_t) : CACHE_LINE_BYTES;
    uint64_t start = align_up(heap->low, alignment);
    uint64_t end = heap->gap.start ? heap->gap.start : heap->high;
    if (start > end || size > end - start)
        return NULL;
    heap->low = start + size;
    return (void *)start;
}

/* Equal texts are kept once. */
static const char *take_text(Heap *heap, const char *text, size_t size)
{
    uint64_t hash = XXH3_64bits(text, size);
    uint32_t known = map_get(&heap->texts, hash);
    if (known != NO_INDEX && known >= size &&
        !memcmp((void *)(heap->range.end - known), text, size))
        return (const char *)(heap->range.end - known);
    if (size > heap->high - MAX(heap->low, heap->gap.end))
        return NULL;
    heap->high -= size;
    if (heap->range.end - heap->high < NO_INDEX)
        map_put(&host_arena, &heap->texts, hash, (uint32_t)(heap->range.end - heap->high));
    return memcpy((void *)heap->high, text, size);
}

static void *take(Heap *heap, const char *text, size_t size)
{
    return text ? (void *)take_text(heap, text, size) : take_memory(heap, size);
}

/* `text` is NULL for zeroed memory. */
static void *allocate(const char *text, size_t size, const char *function)
{
    ModuleRecord *module = guard_stage() == STAGE_CODE ? visited_module() : NULL;
    void *memory = module ? take(&module->heap, text, size) : NULL;
    if (memory)
        return memory;
    if (module)
        module->has_overflowed = true;
    if (guard_stage() == STAGE_START)
        start_hash = XXH3_64bits_withSeed(&size, sizeof size, start_hash);
    if (!(memory = take(&general_heap, text, size)))
        host_misuse(function, "there is no room for %zu more bytes in the tool's %lu MB%s", size,
                    (layout.general - (general_heap.gap.end - general_heap.gap.start)) >> 20,
                    general_heap.gap.end ? " under 'ulimit -v'" : "");
    return memory;
}

void *hone_alloc(size_t size)
{
    host_require(ANY_STAGE, __func__);
    return allocate(NULL, MAX(size, 1), __func__);
}

hone_span hone_alloc_span(void)
{
    return (hone_span){general_heap.range.start,
                       host.config.commons.end - general_heap.range.start};
}

void *host_alloc_for_routines(size_t size)
{
    static Heap heap;
    AddressRange range = host.config.routine_heap;
    if (!heap.range.start)
        heap = heap_over(range.start, range.end - range.start);
    void *memory = take_memory(&heap, size);
    if (!memory)
        hone_fail("there is no room for %zu more bytes under 'ulimit -v'", size);
    return memory;
}

static const char *keep_privately(const char *text, size_t size)
{
    static IndexMap by_hash;
    static VEC(const char *) kept;
    uint64_t hash = XXH3_64bits(text, size);
    uint32_t known = map_get(&by_hash, hash);
    if (known != NO_INDEX && strcmp(kept.items[known], text) == 0)
        return kept.items[known];
    map_put(&host_arena, &by_hash, hash, kept.count);
    vec_push(&host_arena, &kept, arena_copy(&host_arena, text, size, 1));
    return vec_last(&kept);
}

const char *host_keep_text(const char *text)
{
    if (!text)
        return NULL;
    size_t size = strlen(text) + 1;
    if (guard_stage())
        return allocate(text, size, "hone_alloc");
    host_lock();
    const char *copy = keep_privately(text, size);
    host_unlock();
    return copy;
}

/* hone is position-independent, so the kernel has put all of its memory above the lowest here. */
bool host_is_private(uint64_t address)
{
    static const AddressRange possible = {(uint64_t)1 << 44, (uint64_t)1 << 47};
    unsigned char is_resident;
    return range_contains(possible, address) && !range_contains(host.config.commons, address) &&
           mincore((void *)(address / PAGE_BYTES * PAGE_BYTES), 1, &is_resident) == 0;
}

const char *host_explain_routine_fault(uint64_t address)
{
    if (host_is_private(address))
        return "; it used memory that only hone has (from malloc, or a FILE), so use hone_alloc";
    return address < PAGE_BYTES && host.routines_read_thread_data &&
                   !host.callbacks[ON_THREAD_START].count
               ? "; a thread's data is NULL until hone_on_thread_start sets it"
               : "";
}
