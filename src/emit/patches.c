/* patches.c - a jump may cover bytes that control can reach only by passing its start. Where there
 * are not five of those, a two-byte jump leads to an island: five spare bytes nearby, in the
 * padding between functions or behind another patch. */
#include "emit/patches.h"

#include "code/shape_at.h"
#include "x86/encode.h"

enum { MAX_ROOM = 32 };

typedef struct {
    const Program *program;
    Installation way;
    const AddressVec *table_targets;
    Decoder *decoder;
    Arena *arena;
    RedirectVec redirects;
    AddressRange *rooms; /* for each redirect */
    VEC(AddressRange) spare;
} Planner;

/* The first place from `address` on that anything else uses, or `limit`. */
static uint64_t next_pin(const Planner *planner, uint64_t address, uint64_t limit)
{
    const AddressVec *targets = planner->table_targets;
    uint32_t next = vec_count_below(targets, address);
    if (next < targets->count)
        limit = MIN(limit, targets->items[next]);
    while (address < limit && !(program_marks(planner->program, address) & MARKS_THAT_PIN))
        address++;
    return address;
}

/* Code after a jump or return is entered somehow, even if nothing is known to lead there. */
static uint64_t end_of_straight_code(const Planner *planner, uint64_t start, uint64_t limit)
{
    Bytes code = module_bytes_at(planner->program->module, start);
    size_t offset = 0;
    for (bool stopped = false; start + offset < limit;) {
        const Shape *shape = decode(planner->decoder, code.data + offset, code.size - offset);
        if (!shape || (stopped && !shape_is_padding(shape)))
            break;
        if (shape->flow == FLOW_SYSTEM && patches_in_place(planner->way))
            break; /* A thread may wait there for as long as it likes. */
        stopped |= shape_is_terminator(shape);
        offset += shape->length;
    }
    return MIN(start + offset, limit);
}

static AddressRange room_at(const Planner *planner, uint64_t origin)
{
    const Region *region = program_region_at(planner->program, origin);
    const Region *next = program_region_at(planner->program, region->end);
    uint64_t limit = MIN(next && next->is_padding ? next->end : region->end, origin + MAX_ROOM);
    AddressRange room = {
        origin, end_of_straight_code(planner, origin, next_pin(planner, origin + 1, limit))};

    const Shape *first = shape_at(planner->program->module, planner->decoder, origin);
    if (first && first->operation == OP_END_BRANCH)
        room.start = MIN(origin + first->length, room.end);
    if (program_marks(planner->program, origin) & MARK_READ)
        room.end = room.start;
    return room;
}

static void add_spare(Planner *planner, uint64_t start, uint64_t end)
{
    if (start + JUMP_BYTES <= end)
        vec_push(planner->arena, &planner->spare, (AddressRange){start, end});
}

/* The padding that ends a region, after a jump or a return or with nothing before it. */
static uint64_t start_of_padding(const Planner *planner, const Region *region)
{
    Bytes code = module_bytes_at(planner->program->module, region->start);
    uint64_t start = region->end;
    if (region->is_padding || region->reason)
        return region->is_padding ? region->start : start;
    for (size_t offset = MIN(code.size, region->end - region->start); offset-- > 0;) {
        if (!(program_marks(planner->program, region->start + offset) & MARK_INSTRUCTION))
            continue;
        const Shape *shape = decode(planner->decoder, code.data + offset, code.size - offset);
        if (!shape || region->start + offset + shape->length != start)
            break;
        if (!shape_is_padding(shape))
            return shape_is_terminator(shape) ? start : region->end;
        start = region->start + offset;
    }
    return region->end;
}

/* Bytes behind a short jump are spare only if that jump finds an island, so they are not used. */
static void find_spare_bytes(Planner *planner)
{
    const RedirectVec *redirects = &planner->redirects;
    uint32_t next = 0;
    uint64_t claimed = 0;
    VEC_EACH (region, &planner->program->regions) {
        for (; next < redirects->count && redirects->items[next].origin < region->end; next++) {
            claimed = planner->rooms[next].end;
            if (redirects->items[next].jump)
                add_spare(planner, planner->rooms[next].start + JUMP_BYTES, claimed);
        }
        uint64_t padding = start_of_padding(planner, region);
        add_spare(planner, MAX(padding, claimed), next_pin(planner, padding, region->end));
    }
}

static void find_island(Planner *planner, Redirect *redirect, uint64_t short_jump)
{
    uint64_t from = short_jump + SHORT_JUMP_BYTES;
    uint32_t i = vec_count_below(&planner->spare, from - MIN(from, (uint64_t)-INT8_MIN));
    for (; i < planner->spare.count && planner->spare.items[i].start <= from + INT8_MAX; i++) {
        AddressRange *spare = &planner->spare.items[i];
        if (spare->start + JUMP_BYTES <= spare->end) {
            redirect->short_jump = short_jump;
            redirect->jump = spare->start;
            spare->start += JUMP_BYTES;
            return;
        }
    }
}

static void list_redirects(Planner *planner, Copy *const *copies, uint32_t count)
{
    for (uint32_t i = 0; i < count; i++) {
        const Copy *copy = copies[i];
        if (!copy->is_partial)
            vec_push(planner->arena, &planner->redirects,
                     (Redirect){.origin = copy->entry->start, .copy = copy});
        VEC_EACH (label, &copy->labels)
            vec_push(planner->arena, &planner->redirects,
                     (Redirect){.origin = label->origin, .copy = copy, .place = label->place});
    }
    vec_sort_by_address(&planner->redirects);
}

/* A write that is cut off ends between two pages. */
static bool is_writable_at_once(const Planner *planner, uint64_t jump)
{
    return !patches_in_place(planner->way) || jump % PAGE_BYTES + JUMP_BYTES <= PAGE_BYTES;
}

static void find_jumps(Planner *planner)
{
    Redirect *redirects = planner->redirects.items;
    uint32_t count = planner->redirects.count;
    planner->rooms = arena_array(planner->arena, AddressRange, count);
    for (uint32_t i = 0; i < count; i++) {
        /* Of two functions that claim one label, neither is known to be the one that is running. */
        uint64_t origin = redirects[i].origin;
        bool is_contested = (i > 0 && redirects[i - 1].origin == origin) ||
                            (i + 1 < count && redirects[i + 1].origin == origin);
        AddressRange room =
            is_contested ? (AddressRange){origin, origin} : room_at(planner, origin);
        planner->rooms[i] = room;
        if (room.start + JUMP_BYTES <= room.end && is_writable_at_once(planner, room.start))
            redirects[i].jump = room.start;
    }
}

static void find_islands(Planner *planner)
{
    find_spare_bytes(planner);
    for (uint32_t i = 0; i < planner->redirects.count; i++)
        if (!planner->redirects.items[i].jump &&
            planner->rooms[i].start + SHORT_JUMP_BYTES <= planner->rooms[i].end)
            find_island(planner, &planner->redirects.items[i], planner->rooms[i].start);
}

/* Functions that share code offer the same gates; the first has them. */
static void add_gates(Planner *planner, Copy *const *copies, uint32_t count)
{
    AddressRange span = planner->program->span;
    bool *is_patched = arena_array(planner->arena, bool, span.end - span.start);
    VEC_EACH (redirect, &planner->redirects)
        if (redirect->jump)
            memset(&is_patched[redirect->jump - span.start], true, JUMP_BYTES);
    for (uint32_t i = 0; i < count; i++)
        VEC_EACH (gate, &copies[i]->gates) {
            bool *bytes = &is_patched[gate->origin - span.start];
            if (memchr(bytes, true, JUMP_BYTES) || !is_writable_at_once(planner, gate->origin))
                continue;
            memset(bytes, true, JUMP_BYTES);
            vec_push(planner->arena, &planner->redirects,
                     (Redirect){gate->origin, copies[i], gate->place, 0, gate->origin});
        }
}

RedirectVec plan_redirects(const Program *program, Installation way, Copy *const *copies,
                           uint32_t count, const AddressVec *table_targets, Decoder *decoder,
                           Arena *arena)
{
    Planner planner = {program, way, table_targets, decoder, arena, {0}, NULL, {0}};
    if (way != INTO_SPELLS)
        list_redirects(&planner, copies, count);
    find_jumps(&planner);
    if (uses_gates(way))
        add_gates(&planner, copies, count);
    else if (way != INTO_VERSIONS)
        find_islands(&planner);
    return planner.redirects;
}
