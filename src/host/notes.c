/* notes.c - a module's notes. After the header come its parts, in their order. Reading them copies
 * only the changes. */
#include <string.h>

#include "base/text.h"
#include "host/internal.h"

typedef enum {
    PART_PATH,
    PART_UNSEEN,
    PART_NAMES,
    PART_FUNCTIONS,
    PART_ROUTINES,
    PART_CHANGES,
    PART_COUNT,
} Part;

typedef struct {
    uint8_t digest[sizeof host.digest];
    uint64_t placement, data, counter_count, is_library, binds_lazily;
    AddressRange image;
    AddressRange free_in_own_heap, free_in_general_heap;
    uint64_t sizes[PART_COUNT];
} NotesHeader;

static Bytes text_bytes(const char *text)
{
    return (Bytes){(const uint8_t *)text, strlen(text) + 1};
}

static NotesHeader header_of(const ModuleRecord *module)
{
    NotesHeader header = {.placement = module->placement,
                          .data = (uint64_t)module->data,
                          .counter_count = module->counter_count,
                          .is_library = module->is_library,
                          .binds_lazily = module->binds_lazily,
                          .image = module->image,
                          .free_in_own_heap = {module->heap.low, module->heap.high}};
    memcpy(header.digest, host.digest, sizeof header.digest);
    if (host.options.is_baked)
        header.free_in_general_heap = (AddressRange){general_heap.low, general_heap.high};
    return header;
}

static Bytes join_parts(NotesHeader header, const Bytes parts[PART_COUNT], Arena *arena)
{
    size_t size = sizeof header;
    for (Part part = 0; part < PART_COUNT; part++)
        size += header.sizes[part] = parts[part].size;
    uint8_t *notes = arena_reserve(arena, size, 1), *end = mempcpy(notes, &header, sizeof header);
    for (Part part = 0; part < PART_COUNT; part++)
        if (parts[part].size)
            end = mempcpy(end, parts[part].data, parts[part].size);
    return (Bytes){notes, size};
}

Bytes notes_write(const ModuleRecord *module, Arena *arena, Error *err)
{
    Buffer changes = {0};
    Bytes notes = {0};
    if (changes_write(module, &changes, err)) {
        const Bytes parts[PART_COUNT] = {
            [PART_PATH] = text_bytes(module->path),
            [PART_UNSEEN] = text_bytes(module->unseen),
            [PART_NAMES] = module->names,
            [PART_FUNCTIONS] = {(const uint8_t *)module->functions,
                                module->function_count * sizeof(FunctionEntry)},
            [PART_ROUTINES] = {(const uint8_t *)module->routines.items,
                               module->routines.count * sizeof(uint64_t)},
            [PART_CHANGES] = buffer_bytes(&changes),
        };
        notes = join_parts(header_of(module), parts, arena);
    }
    buffer_free(&changes);
    return notes;
}

static bool is_text(Bytes bytes)
{
    return bytes.size > 0 && bytes.data[bytes.size - 1] == '\0';
}

static bool split_parts(Bytes notes, NotesHeader *header, Bytes parts[PART_COUNT])
{
    if (notes.size < sizeof *header)
        return false;
    memcpy(header, notes.data, sizeof *header);
    Reader reader = {notes, sizeof *header, false};
    for (Part part = 0; part < PART_COUNT; part++)
        parts[part] = read_bytes(&reader, header->sizes[part]);
    return !reader.failed && is_text(parts[PART_PATH]) && is_text(parts[PART_UNSEEN]) &&
           is_text(parts[PART_NAMES]) && header->counter_count <= MAX_MODULE_COUNTERS;
}

void notes_read_free_ranges(Bytes notes, AddressRange *in_general_heap, AddressRange *in_own_heap)
{
    NotesHeader header = {0};
    if (notes.size >= sizeof header)
        memcpy(&header, notes.data, sizeof header);
    *in_general_heap = header.free_in_general_heap;
    *in_own_heap = header.free_in_own_heap;
}

static bool lies_in_heap(AddressRange range, const Heap *heap)
{
    return heap->range.start <= range.start && range.start <= range.end &&
           range.end <= heap->range.end;
}

static void take_free_range(Heap *heap, AddressRange range)
{
    heap->low = MAX(heap->low, range.start);
    heap->high = MIN(heap->high, range.end);
}

static void take_parts(ModuleRecord *module, const NotesHeader *header, const Bytes *parts)
{
    module->path = (const char *)parts[PART_PATH].data;
    module->name = display_text(&module->arena, basename(module->path));
    module->image = header->image;
    module->is_library = header->is_library;
    module->binds_lazily = header->binds_lazily;
    module->data = (void *)header->data;
    module->counter_count = (uint32_t)header->counter_count;
    module->unseen = (const char *)parts[PART_UNSEEN].data;
    module->names = parts[PART_NAMES];
    module->functions = (const FunctionEntry *)parts[PART_FUNCTIONS].data;
    module->function_count = (uint32_t)(parts[PART_FUNCTIONS].size / sizeof(FunctionEntry));
    for (Reader reader = reader_over(parts[PART_ROUTINES]);
         reader_remaining(&reader) >= sizeof(uint64_t);)
        vec_push(&module->arena, &module->routines, read_unsigned(&reader, sizeof(uint64_t)));
    take_free_range(&module->heap, header->free_in_own_heap);
    if (host.options.is_baked)
        take_free_range(&general_heap, header->free_in_general_heap);
}

bool notes_read(ModuleRecord *module, Bytes notes, Error *err)
{
    NotesHeader header;
    Bytes parts[PART_COUNT];
    if (!split_parts(notes, &header, parts))
        return error_set(err, "its notes of the module are damaged");
    if (memcmp(header.digest, host.digest, sizeof header.digest) != 0 ||
        header.placement != module->placement)
        return error_set(err, "its start has not allocated the same memory and counters as when "
                              "the code was instrumented");
    if (!lies_in_heap(header.free_in_own_heap, &module->heap) ||
        (host.options.is_baked && !lies_in_heap(header.free_in_general_heap, &general_heap)) ||
        !changes_are_valid(module, parts[PART_CHANGES]))
        return error_set(err, "its notes of the module are damaged");
    if (!changes_apply(parts[PART_CHANGES], err))
        return false;
    take_parts(module, &header, parts);
    return true;
}
