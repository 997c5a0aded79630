#include "code/program.h"

#include "code/shape_at.h"

enum { INDEX_STEP = 256 };

void program_index_regions(Program *program)
{
    size_t steps = (program->span.end - program->span.start) / INDEX_STEP + 1;
    if (!program->region_index)
        program->region_index = arena_reserve(&program->arena, steps, sizeof(uint32_t));
    uint32_t region = 0;
    for (size_t step = 0; step < steps; step++) {
        uint64_t address = program->span.start + step * INDEX_STEP;
        while (region < program->regions.count && program->regions.items[region].end <= address)
            region++;
        program->region_index[step] = region;
    }
}

Region *program_region_at(const Program *program, uint64_t address)
{
    if (!range_contains(program->span, address))
        return NULL;
    uint32_t number = program->region_index[(address - program->span.start) / INDEX_STEP];
    for (; number < program->regions.count; number++) {
        Region *region = &program->regions.items[number];
        if (address < region->end)
            return address >= region->start ? region : NULL;
    }
    return NULL;
}

Region *program_entry_at(const Program *program, uint64_t address)
{
    Region *region = program_region_at(program, address);
    return region && region->start == address && region->is_entry ? region : NULL;
}

bool region_makes_calls(const Region *region)
{
    bool calls = region->calls_unknown_code;
    for (uint32_t i = 0; i < region->link_count; i++)
        calls |= region->links[i].kind == LINK_CALL;
    return calls;
}

bool program_has_marks(const Program *program, AddressRange range, uint8_t marks)
{
    for (uint64_t address = range.start; address < range.end; address++)
        if (program_marks(program, address) & marks)
            return true;
    return false;
}

const Shape *region_last_instruction(const Program *program, const Region *region, Decoder *decoder,
                                     uint64_t *address)
{
    for (*address = region->end; (*address)-- > region->start;) {
        const Shape *shape = program_marks(program, *address) & MARK_INSTRUCTION
                                 ? shape_at(program->module, decoder, *address)
                                 : NULL;
        if (shape && !shape_is_padding(shape))
            return shape;
    }
    return NULL;
}

bool family_has_other_entry(const Program *program, const Region *entry)
{
    const Region *regions = program->regions.items;
    for (uint32_t i = entry->family; i != NO_INDEX; i = regions[i].next_in_family)
        if (regions[i].is_entry && &regions[i] != entry)
            return true;
    return false;
}

void program_free(Program *program)
{
    for (size_t i = 0; i < MAX_WORKERS; i++)
        decoder_free(&program->decoders[i]);
    arena_free(&program->arena);
}

const Region *program_function_at(const Program *program, uint64_t address)
{
    const Region *region = program_region_at(program, address);
    if (region && !region->is_entry) {
        uint32_t member = region->family;
        while (member != NO_INDEX && !program->regions.items[member].is_entry)
            member = program->regions.items[member].next_in_family;
        region = member == NO_INDEX ? NULL : &program->regions.items[member];
    }
    return region && !region->is_stub ? region : NULL;
}
