#include "code/families.h"

static uint32_t family_of(Region *regions, uint32_t number)
{
    while (regions[number].family != number) {
        regions[number].family = regions[regions[number].family].family;
        number = regions[number].family;
    }
    return number;
}

static void join_linked_regions(Program *program, uint32_t number)
{
    Region *regions = program->regions.items;
    for (uint32_t i = 0; i < regions[number].link_count; i++) {
        const Link *link = &regions[number].links[i];
        if (!link_transfers_control(link) || program_entry_at(program, link->target) ||
            goes_back_to_original(program, regions[number].start, link->target))
            continue;
        const Region *target = program_region_at(program, link->target);
        if (target && target->is_padding) /* which runs into whatever follows */
            target = program_entry_at(program, target->end)
                         ? NULL
                         : program_region_at(program, target->end);
        /* What only looks like a jump in data seldom hits an instruction. */
        if (!target || target->is_stub ||
            ((regions[number].reason == REASON_NOT_PROVED_CODE ||
              regions[number].reason == REASON_MANAGED_CODE) &&
             !(program_marks(program, link->target) & MARK_INSTRUCTION)))
            continue;
        uint32_t ours = family_of(regions, number);
        uint32_t theirs = family_of(regions, region_number(program, target));
        regions[MAX(ours, theirs)].family = MIN(ours, theirs);
    }
}

void find_families(Program *program)
{
    Region *regions = program->regions.items;
    for (uint32_t i = 0; i < program->regions.count; i++) {
        regions[i].family = i;
        regions[i].next_in_family = NO_INDEX;
    }
    for (uint32_t i = 0; i < program->regions.count; i++)
        join_linked_regions(program, i);
    for (uint32_t i = program->regions.count; i-- > 0;) {
        uint32_t family = regions[i].family = family_of(regions, i);
        if (family != i) {
            regions[i].next_in_family = regions[family].next_in_family;
            regions[family].next_in_family = i;
        }
    }
}
