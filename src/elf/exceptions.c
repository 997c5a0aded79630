/* exceptions.c - an exception table is laid out like this:
 *
 *     header          where landing pads are counted from, and how the rest is encoded
 *     call sites      start, length, landing pad, 1 + offset of the first action
 *     actions         filter, distance to the next action (0 ends the chain)
 *     types           filter n > 0 is the nth, counting back from their end
 *     specifications  filter -n is a list of type numbers that starts n - 1 bytes after that end
 *
 * Only the call sites have a stated size. The rest is found by following them. */
#include "elf/exceptions.h"

#include <string.h>

#include "base/map.h"
#include "elf/load.h"
#include "elf/pointers.h"

enum { HEADER_ALIGNMENT = 4 };

typedef struct {
    uint64_t pad_base;
    uint8_t pad_base_encoding, type_encoding, site_encoding;
    uint64_t actions;   /* address; the call sites end here */
    uint64_t types_end; /* address, or 0 if there are no types */
} Header;

/* The state of copying one table's actions, types and specifications into a Handlers. */
typedef struct {
    const Module *module;
    const Header *header;
    Arena *arena;
    Handlers *handlers;
    IndexMap seen; /* addresses of actions and of members of specifications */
    AddressRange used_actions;
    uint64_t specifications_end;
} Gatherer;

static bool read_header(Cursor *cursor, uint64_t function_start, Header *header)
{
    Reader *reader = &cursor->reader;
    *header = (Header){.pad_base = function_start, .pad_base_encoding = read_byte(reader)};
    if (header->pad_base_encoding != DW_EH_PE_omit) {
        TablePointer base = read_pointer(cursor, header->pad_base_encoding);
        header->pad_base = base.address;
        reader->failed |= base.indirect;
    }
    header->type_encoding = read_byte(reader);
    if (header->type_encoding != DW_EH_PE_omit) {
        uint64_t distance = read_uleb(reader);
        header->types_end = cursor_address(cursor) + distance;
        reader->failed |= distance > reader_remaining(reader);
    }
    header->site_encoding = read_byte(reader);
    uint64_t size = read_uleb(reader);
    header->actions = cursor_address(cursor) + size;
    return !reader->failed && size <= reader_remaining(reader) &&
           header->site_encoding <= POINTER_FORMAT;
}

/* With basic-block sections, clang writes a header and call sites for each fragment and then one
 * set of actions. The size in each header runs over all the later fragments. */
static bool at_another_header(Cursor cursor, const Header *header)
{
    while (cursor_address(&cursor) % HEADER_ALIGNMENT != 0)
        if (read_byte(&cursor.reader) != 0 || cursor.reader.failed)
            return false;
    Reader ahead = cursor.reader;
    Header other;
    return read_byte(&ahead) == header->pad_base_encoding && read_header(&cursor, 0, &other) &&
           other.actions == header->actions && other.types_end == header->types_end &&
           other.site_encoding == header->site_encoding &&
           (header->pad_base_encoding == DW_EH_PE_omit || other.pad_base == header->pad_base);
}

/* Leaves each action as the table has it. */
static bool read_sites(Cursor *cursor, const Header *header, AddressRange code, Arena *arena,
                       CallSiteVec *sites)
{
    Reader *reader = &cursor->reader;
    uint64_t code_size = code.end - code.start, covered = 0;
    while (cursor_address(cursor) < header->actions && !at_another_header(*cursor, header)) {
        uint64_t start = read_encoded(reader, header->site_encoding);
        uint64_t size = read_encoded(reader, header->site_encoding);
        uint64_t pad = read_encoded(reader, header->site_encoding);
        uint64_t action = read_uleb(reader);
        if (reader->failed || start < covered || start > code_size || action > INT32_MAX)
            return false;
        covered = start + MIN(size, code_size - start);
        if (covered == start)
            continue;
        if (pad && !code_around(cursor->module, header->pad_base + pad))
            return false;
        vec_push(arena, sites,
                 (CallSite){{code.start + start, code.start + covered},
                            pad ? header->pad_base + pad : 0,
                            pad ? (uint32_t)action : 0});
    }
    return cursor_address(cursor) <= header->actions;
}

static bool read_type(const Gatherer *gatherer, uint64_t number, TablePointer *type)
{
    const Header *header = gatherer->header;
    size_t width = encoded_width(header->type_encoding);
    if (!width || header->types_end < header->actions ||
        number > (header->types_end - header->actions) / width)
        return false;
    uint64_t address = header->types_end - number * width;
    Cursor cursor = cursor_at(gatherer->module, address);
    *type = read_pointer(&cursor, header->type_encoding);
    return !cursor.reader.failed && !module_relocation_at(gatherer->module, address);
}

static bool add_type(Gatherer *gatherer, uint64_t number)
{
    TablePointer type;
    if (!read_type(gatherer, number, &type))
        return false;
    Handlers *handlers = gatherer->handlers;
    while (handlers->types.count < number) {
        vec_push(gatherer->arena, &handlers->types, (TablePointer){0});
        vec_push(gatherer->arena, &handlers->type_is_set, false);
    }
    TablePointer *known = &handlers->types.items[number - 1];
    if (handlers->type_is_set.items[number - 1])
        return known->address == type.address && known->indirect == type.indirect;
    *known = type;
    handlers->type_is_set.items[number - 1] = true;
    return true;
}

static bool first_visit(Gatherer *gatherer, uint64_t address)
{
    if (map_get(&gatherer->seen, address) != NO_INDEX)
        return false;
    map_put(gatherer->arena, &gatherer->seen, address, 0);
    return true;
}

static bool add_specification(Gatherer *gatherer, uint64_t offset)
{
    uint64_t types_end = gatherer->header->types_end;
    Cursor cursor = cursor_at(gatherer->module, types_end);
    read_bytes(&cursor.reader, offset);
    if (!types_end || cursor.reader.failed)
        return false;
    while (first_visit(gatherer, cursor_address(&cursor))) {
        uint64_t number = read_uleb(&cursor.reader);
        gatherer->specifications_end = MAX(gatherer->specifications_end, cursor_address(&cursor));
        if (number == 0)
            break;
        if (!add_type(gatherer, number))
            return false;
    }
    return !cursor.reader.failed;
}

static bool add_action_chain(Gatherer *gatherer, uint64_t address)
{
    const Header *header = gatherer->header;
    uint64_t limit =
        header->types_end
            ? header->types_end
            : header->actions + module_bytes_at(gatherer->module, header->actions).size;
    for (;;) {
        if (!range_contains((AddressRange){header->actions, limit}, address))
            return false;
        if (!first_visit(gatherer, address))
            return true;
        Cursor cursor = cursor_at(gatherer->module, address);
        int64_t filter = read_sleb(&cursor.reader);
        uint64_t link = cursor_address(&cursor);
        int64_t distance = read_sleb(&cursor.reader);
        if (cursor.reader.failed || (filter > 0 && !add_type(gatherer, (uint64_t)filter)) ||
            (filter < 0 && !add_specification(gatherer, (uint64_t)(-(filter + 1)))))
            return false;
        gatherer->used_actions.start = MIN(gatherer->used_actions.start, address);
        gatherer->used_actions.end = MAX(gatherer->used_actions.end, cursor_address(&cursor));
        if (distance == 0)
            return true;
        address = link + (uint64_t)distance;
    }
}

static bool merge_specifications(Gatherer *gatherer)
{
    uint64_t start = gatherer->header->types_end;
    const uint8_t *bytes = module_bytes_at(gatherer->module, start).data;
    Handlers *handlers = gatherer->handlers;
    for (uint64_t i = 0; start + i < gatherer->specifications_end; i++) {
        if (i == handlers->specifications.count)
            vec_push(gatherer->arena, &handlers->specifications, bytes[i]);
        if (handlers->specifications.items[i] != bytes[i])
            return false;
    }
    return true;
}

/* A table has one encoding for all its types. */
static bool types_are_alike(const Handlers *handlers)
{
    bool direct = false, indirect = false;
    for (uint32_t i = 0; i < handlers->types.count; i++) {
        const TablePointer *type = &handlers->types.items[i];
        direct |= type->address && !type->indirect;
        indirect |= type->indirect;
    }
    return !(direct && indirect);
}

/* Actions are linked by distances, so they work wherever they are put together. Returns where. */
static uint32_t place_actions(Gatherer *gatherer, Bytes actions)
{
    Handlers *handlers = gatherer->handlers;
    uint32_t end = handlers->actions.count;
    const uint8_t *same =
        end ? memmem(handlers->actions.items, end, actions.data, actions.size) : NULL;
    if (same)
        return (uint32_t)(same - handlers->actions.items);
    for (size_t i = 0; i < actions.size; i++)
        vec_push(gatherer->arena, &handlers->actions, actions.data[i]);
    return end;
}

static bool gather(Gatherer *gatherer, CallSite *sites, uint32_t count)
{
    uint64_t table = gatherer->header->actions;
    for (uint32_t i = 0; i < count; i++)
        if (sites[i].action && !add_action_chain(gatherer, table + sites[i].action - 1))
            return false;
    AddressRange used = gatherer->used_actions;
    if (used.end == 0)
        return true;

    Bytes actions;
    if (!merge_specifications(gatherer) || !types_are_alike(gatherer->handlers) ||
        !bytes_slice(module_bytes_at(gatherer->module, used.start), 0, used.end - used.start,
                     &actions))
        return false;
    uint32_t shift = place_actions(gatherer, actions) - (uint32_t)(used.start - table);
    for (uint32_t i = 0; i < count; i++)
        sites[i].action += sites[i].action ? shift : 0;
    return true;
}

bool exceptions_read(const Module *module, const UnwindEntry *entry, Arena *arena,
                     CallSiteVec *sites, Handlers *handlers)
{
    Cursor cursor = cursor_at(module, entry->exception_table);
    Header header;
    uint32_t first = sites->count;
    bool understood = read_header(&cursor, entry->range.start, &header) &&
                      read_sites(&cursor, &header, entry->range, arena, sites);
    if (understood && handlers && sites->count > first) {
        Gatherer gatherer = {module, &header, arena, handlers, .used_actions = {UINT64_MAX, 0}};
        understood = gather(&gatherer, sites->items + first, sites->count - first);
    }
    if (!understood)
        sites->count = first;
    for (uint32_t i = first; i < sites->count && !handlers; i++)
        sites->items[i].action = 0;
    return understood;
}
