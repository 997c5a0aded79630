/* patches.c - a jump may cover bytes that control can reach only by passing its start. Where there
 * are not five of those, a two-byte jump leads to an island: five spare bytes nearby, in the
 * padding between functions or behind another patch. */
#include "emit/patches.h"

#include "x86/encode.h"

enum { MAX_ROOM = 32 };

typedef struct {
    const Program *program;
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

    Bytes code = module_bytes_at(planner->program->module, origin);
    const Shape *first = decode(planner->decoder, code.data, code.size);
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

/* Bytes behind a short jump are spare only if that jump finds an island, so they are not used. */
static void find_spare_bytes(Planner *planner)
{
    uint32_t next = 0;
    uint64_t claimed = 0;
    VEC_EACH (region, &planner->program->regions) {
        if (region->is_padding)
            add_spare(planner, MAX(region->start, claimed),
                      next_pin(planner, region->start, region->end));
        for (;
             next < planner->redirects.count && planner->redirects.items[next].origin < region->end;
             next++) {
            claimed = planner->rooms[next].end;
            if (planner->redirects.items[next].jump)
                add_spare(planner, planner->rooms[next].start + JUMP_BYTES, claimed);
        }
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
        vec_push(planner->arena, &planner->redirects,
                 (Redirect){.origin = copy->entry->start, .copy = copy});
        VEC_EACH (label, &copy->labels)
            vec_push(planner->arena, &planner->redirects,
                     (Redirect){.origin = label->origin, .copy = copy, .place = label->place});
    }
    vec_sort(&planner->redirects, compare_leading_address);
}

RedirectVec plan_redirects(const Program *program, Copy *const *copies, uint32_t count,
                           const AddressVec *table_targets, Decoder *decoder, Arena *arena)
{
    Planner planner = {program, table_targets, decoder, arena, {0}, NULL, {0}};
    list_redirects(&planner, copies, count);
    RedirectVec redirects = planner.redirects;
    planner.rooms = arena_array(arena, AddressRange, redirects.count);
    for (uint32_t i = 0; i < redirects.count; i++) {
        /* Of two functions that claim one label, neither is known to be the one that is running. */
        uint64_t origin = redirects.items[i].origin;
        bool is_contested = (i > 0 && redirects.items[i - 1].origin == origin) ||
                            (i + 1 < redirects.count && redirects.items[i + 1].origin == origin);
        AddressRange room =
            is_contested ? (AddressRange){origin, origin} : room_at(&planner, origin);
        planner.rooms[i] = room;
        redirects.items[i].jump = room.start + JUMP_BYTES <= room.end ? room.start : 0;
    }
    find_spare_bytes(&planner);
    for (uint32_t i = 0; i < redirects.count; i++)
        if (!redirects.items[i].jump &&
            planner.rooms[i].start + SHORT_JUMP_BYTES <= planner.rooms[i].end)
            find_island(&planner, &redirects.items[i], planner.rooms[i].start);
    return redirects;
}
