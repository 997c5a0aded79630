/* changes.c - what a module's code callbacks have left in shared memory, as a list of
 *
 *     address (8 bytes), size (8 bytes), contents
 *
 * That is the module's heap. For a baked file it is also what differs in the globals and the
 * general heap, to be laid over what the start makes of them when it runs again in the sidecar. */
#include <string.h>
#include <unistd.h>

#include "host/internal.h"

enum { WORD_BYTES = 8, PAGE_WORDS = PAGE_BYTES / WORD_BYTES, HALF_WORD_BYTES = 4 };

static struct {
    Arena arena;
    IndexMap by_address;
    VEC(const uint64_t *) pages;
} before;

typedef struct {
    Buffer *out;
    size_t size_offset; /* of the last change */
    uint64_t end;       /* its end address */
} ChangeWriter;

/* The first page from here on that has been touched; reading others would fill them in. */
static uint64_t next_page(uint64_t address, AddressRange range)
{
    if (address >= range.end)
        return range.end;
    uint64_t offset = shared_offset(address);
    off_t found = lseek(memory_file_at(address), (off_t)offset, SEEK_DATA);
    return found < 0 ? range.end : address + ((uint64_t)found - offset);
}

#define EACH_PAGE(page, range)                                                                     \
    for (uint64_t page = next_page((range).start, range); page < (range).end;                      \
         page = next_page(page + PAGE_BYTES, range))

static void remember_range(AddressRange range)
{
    EACH_PAGE (page, range) {
        map_put(&before.arena, &before.by_address, page, before.pages.count);
        vec_push(&before.arena, &before.pages,
                 arena_copy(&before.arena, (const void *)page, PAGE_WORDS, WORD_BYTES));
    }
}

void changes_remember(void)
{
    arena_free(&before.arena);
    memset(&before, 0, sizeof before);
    remember_range(tool_object.writable);
    remember_range(general_heap.range);
    private_blocks_remember();
}

static void add_change(ChangeWriter *writer, uint64_t address, uint64_t size)
{
    uint64_t total;
    if (address != writer->end) {
        write_unsigned(writer->out, address, WORD_BYTES);
        writer->size_offset = writer->out->size;
        write_unsigned(writer->out, 0, WORD_BYTES);
    }
    write_bytes(writer->out, (const void *)address, size);
    total = writer->out->size - writer->size_offset - WORD_BYTES;
    memcpy(writer->out->data + writer->size_offset, &total, sizeof total);
    writer->end = address + size;
}

/* Two small numbers side by side may look like an address, but seldom like one from malloc. */
static bool is_private_pointer(uint64_t word)
{
    bool is_doubtful = (uint32_t)word < 1 << 24 && word % _Alignof(max_align_t) != 0;
    return !is_doubtful && host_is_private(word);
}

static bool refuse_pointer(uint64_t place, const char *what_it_does, Error *err)
{
    const char *global = object_name_at(&tool_object, place);
    const char *holder = range_contains(tool_object.image, place) ? "a global" : "memory";
    if (global)
        global = function_display_name(global, place, false, &host_arena);
    return error_set(err,
                     "%s%s %s, which the baked file would not have; use hone_alloc for what "
                     "callbacks for code leave behind",
                     global ? "the global " : holder, global ? global : " of the tool's",
                     what_it_does);
}

static bool check_word(const uint64_t *word, Error *err)
{
    return !is_private_pointer(*word) ||
           refuse_pointer((uint64_t)word, "points into hone's own memory (from malloc, or a FILE)",
                          err);
}

static bool write_heap(ChangeWriter *writer, const Heap *heap, Error *err)
{
    EACH_PAGE (page, heap->range) {
        uint64_t end = MIN(page + PAGE_BYTES, align_up(heap->low, WORD_BYTES));
        for (uint64_t word = page; word < end; word += WORD_BYTES)
            if (!check_word((const uint64_t *)word, err))
                return false;
        if (page < end)
            add_change(writer, page, end - page);
    }
    if (heap->high < heap->range.end)
        add_change(writer, heap->high, heap->range.end - heap->high);
    return true;
}

/* Half a word that has not changed is left to the start, which may make something else of it. */
static void add_word(ChangeWriter *writer, const uint64_t *word, uint64_t old)
{
    uint64_t difference = host_is_private(old) ? UINT64_MAX : *word ^ old;
    if ((uint32_t)difference)
        add_change(writer, (uint64_t)word, HALF_WORD_BYTES);
    if (difference >> 32)
        add_change(writer, (uint64_t)word + HALF_WORD_BYTES, HALF_WORD_BYTES);
}

static bool write_differences(ChangeWriter *writer, AddressRange range, Error *err)
{
    static const uint64_t zeros[PAGE_WORDS];
    AddressRange texts = {general_heap.high, general_heap.range.end};
    EACH_PAGE (page, range) {
        uint32_t index = map_get(&before.by_address, page);
        const uint64_t *now = (const uint64_t *)page;
        const uint64_t *old = index == NO_INDEX ? zeros : before.pages.items[index];
        for (size_t i = 0; i < PAGE_WORDS; i++) {
            if (now[i] == old[i])
                continue;
            if (!range_contains(texts, (uint64_t)&now[i]) && !check_word(&now[i], err))
                return false;
            add_word(writer, &now[i], old[i]);
        }
    }
    return true;
}

static bool check_private_blocks(AddressRange range, Error *err)
{
    EACH_PAGE (page, range)
        for (uint64_t word = page; word < page + PAGE_BYTES; word += WORD_BYTES)
            if (private_blocks_lead_to_change(*(const uint64_t *)word))
                return refuse_pointer(word, "leads to results in memory from malloc or new", err);
    return true;
}

static bool write_older_memory(ChangeWriter *writer, AddressRange range, Error *err)
{
    return write_differences(writer, range, err) && check_private_blocks(range, err);
}

bool changes_write(const ModuleRecord *module, Buffer *out, Error *err)
{
    ChangeWriter writer = {.out = out};
    if (is_private_pointer((uint64_t)module->data))
        return error_set(err, "hone_module_set_data was given hone's own memory (from malloc, or a "
                              "FILE), which the baked file would not have; use hone_alloc");
    if (!host.options.is_baked && module->has_overflowed)
        return error_set(err, "its callbacks for code allocate too much to be cached");
    if (host.options.is_baked && !(write_older_memory(&writer, tool_object.writable, err) &&
                                   write_older_memory(&writer, general_heap.range, err)))
        return false;
    return write_heap(&writer, &module->heap, err);
}

static Bytes read_change(Reader *reader, uint64_t *address)
{
    *address = read_unsigned(reader, WORD_BYTES);
    return read_bytes(reader, read_unsigned(reader, WORD_BYTES));
}

static bool lies_in(AddressRange range, uint64_t address, uint64_t size)
{
    return range_contains(range, address) && size <= range.end - address;
}

bool changes_are_valid(const ModuleRecord *module, Bytes changes)
{
    Reader reader = reader_over(changes);
    while (reader_remaining(&reader) && !reader.failed) {
        uint64_t address, size = read_change(&reader, &address).size;
        bool is_older = lies_in(tool_object.writable, address, size) ||
                        lies_in(general_heap.range, address, size);
        if (!lies_in(module->heap.range, address, size) && !(is_older && host.options.is_baked))
            return false;
    }
    return !reader.failed;
}

/* Writing to the file spares a fault for each page. */
bool changes_apply(Bytes changes, Error *err)
{
    for (Reader reader = reader_over(changes); reader_remaining(&reader);) {
        uint64_t address;
        Bytes contents = read_change(&reader, &address);
        if (contents.size < PAGE_BYTES)
            memcpy((void *)address, contents.data, contents.size);
        else if (pwrite(memory_file_at(address), contents.data, contents.size,
                        (off_t)shared_offset(address)) != (ssize_t)contents.size)
            return error_from_errno(err, "cannot fill the tool's memory");
    }
    return true;
}
