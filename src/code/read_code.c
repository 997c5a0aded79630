#include "code/read_code.h"

#include "code/shape_at.h"
#include "code/trails.h"

typedef struct {
    Program *program;
    const AddressVec *mentions;
    AddressRange *ranges; /* for each of those; mostly empty */
} ReadSearch;

/* The way to a read may never run, so a known function needs a better sign than other bytes do. */
static AddressRange range_read_from(const Program *program, uint64_t address, AddressFate fate)
{
    const Region *region = program_region_at(program, address);
    if (!region || (region->unwind && address != region->start))
        return (AddressRange){0};
    bool is_known = region->unwind || (program_marks(program, address) & MARK_CALLED);
    return (AddressRange){address,
                          (is_known ? fate.is_read_soon : fate.may_be_read) ? region->end : 0};
}

/* A function measures its own labels for a jump. Most of the code is measured for paging or
 * profiling, unless it is also read. */
static AddressRange range_measured(const Program *program, uint64_t mention, uint64_t address,
                                   AddressFate fate)
{
    AddressRange range = {MIN(address, fate.other), MAX(address, fate.other)};
    const Region *first = fate.other ? program_region_at(program, range.start) : NULL;
    if (!first || (first->start != range.start && !first->is_padding) ||
        (first == program_region_at(program, mention) && range.end < first->end))
        return (AddressRange){0};
    bool is_most = range.end - range.start > (program->span.end - program->span.start) / 2;
    return is_most && !fate.may_be_read ? (AddressRange){0} : range;
}

static void judge_mention(void *context, uint32_t worker, uint32_t index)
{
    const ReadSearch *search = context;
    Program *program = search->program;
    Decoder *decoder = &program->decoders[worker];
    uint64_t mention = search->mentions->items[index];
    const uint8_t *bytes = module_bytes_at(program->module, mention).data;
    const Shape *shape = shape_at(program->module, decoder, mention);
    uint64_t address = code_named_by(program, shape, bytes, mention);
    AddressFate fate = {.may_be_read = true, .is_read_soon = true};
    if (address)
        fate = follow_address(program, decoder, shape, mention + shape->length);
    else
        address = shape_target(shape, bytes, mention);
    AddressRange range = range_measured(program, mention, address, fate);
    search->ranges[index] =
        range.start < range.end ? range : range_read_from(program, address, fate);
}

/* Labels at both ends of code that calls nothing make a template. At a fixed address, a case that
 * cannot happen has such a label too. */
static bool is_template(Program *program, const Region *region)
{
    if (!region->is_entry || !(program_marks(program, region->start) & MARK_TAKEN) ||
        region_makes_calls(region) ||
        (region->has_indirect_jump && !program->module->position_independent))
        return false;
    uint64_t last;
    const Shape *shape = region_last_instruction(program, region, &program->decoders[0], &last);
    if (!shape || !(program_marks(program, last + shape->length) & MARK_TAKEN))
        return false;
    const Shape *behind = shape_at(program->module, &program->decoders[0], last + shape->length);
    return behind && shape_is_padding(behind) && !program_entry_at(program, last + shape->length);
}

static void rule_out(Program *program, AddressRange range)
{
    for (uint64_t address = range.start; address < range.end; address++) {
        program->marks[address - program->span.start] |= MARK_READ;
        Region *region = program_region_at(program, address);
        if (region && region->start == address && !region->is_padding && !region->reason)
            region->reason = REASON_READ_AS_DATA;
    }
}

void rule_out_read_code(Program *program, const AddressVec *mentions, Arena *arena)
{
    ReadSearch search = {program, mentions, arena_array(arena, AddressRange, mentions->count)};
    parallel_for(mentions->count, judge_mention, &search);
    RangeVec ranges = {0};
    for (uint32_t i = 0; i < mentions->count; i++)
        if (search.ranges[i].start < search.ranges[i].end)
            vec_push(arena, &ranges, search.ranges[i]);
    VEC_EACH (region, &program->regions)
        if (is_template(program, region))
            vec_push(arena, &ranges, (AddressRange){region->start, region->end});
    vec_sort_by_address(&ranges);
    uint64_t done = 0;
    VEC_EACH (range, &ranges) {
        rule_out(program, (AddressRange){MAX(range->start, done), range->end});
        done = MAX(done, range->end);
    }
}
