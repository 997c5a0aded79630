#include "rewrite/originals.h"

#include "rewrite/settle.h"
#include "x86/encode.h"

/* For each region, the end of what is copied of it, or 0. With `families`, only the copies in
 * families for which that has `value` count. */
static uint64_t *find_copied_ends(Copier *copier, const bool *families, bool value)
{
    const Program *program = &copier->program;
    uint64_t *ends = arena_array(&copier->arena, uint64_t, program->regions.count);
    VEC_EACH (number, &program->functions) {
        const Copy *copy = copier->copies[*number];
        if (!copy || (families && families[copy->entry->family] != value))
            continue;
        VEC_EACH (range, &copy->originals) {
            uint64_t *end = &ends[region_number(program, program_region_at(program, range->start))];
            *end = MAX(*end, range->end);
        }
    }
    return ends;
}

/* For each family, the reason that has kept the others of it in place too. */
static uint8_t *find_causes(Copier *copier)
{
    const Program *program = &copier->program;
    uint8_t *causes = arena_array(&copier->arena, uint8_t, program->regions.count);
    for (uint32_t i = 0; i < program->regions.count; i++) {
        uint8_t *cause = &causes[program->regions.items[i].family];
        if (!*cause || (*cause == REASON_SHARES_CODE && copier->reasons[i]))
            *cause = copier->reasons[i];
    }
    return causes;
}

CodeTally tally_code(Copier *copier)
{
    const Program *program = &copier->program;
    const uint64_t *ends = find_copied_ends(copier, NULL, false);
    const uint8_t *causes = find_causes(copier);
    CodeTally tally = {0};
    for (uint32_t i = 0; i < program->regions.count; i++) {
        const Region *region = &program->regions.items[i];
        if (region->is_padding || region->is_stub)
            continue;
        uint64_t end = MAX(ends[i], region->start);
        Reason reason = copier->reasons[i] ? copier->reasons[i] : causes[region->family];
        tally.all += region->end - region->start;
        tally.copied += end - region->start;
        tally.left_alone[reason           ? reason
                         : region->unwind ? REASON_UNREACHED_BYTES
                                          : REASON_NOT_PROVED_CODE] += region->end - end;
    }
    return tally;
}

static RangeVec list_patched_ranges(const LinkInput *input, Arena *arena)
{
    RangeVec ranges = {0};
    VEC_EACH (redirect, &input->redirects) {
        uint64_t jump = redirect->jump, short_jump = redirect->short_jump;
        if (short_jump)
            vec_push(arena, &ranges,
                     (AddressRange){redirect->origin, short_jump + SHORT_JUMP_BYTES});
        if (jump)
            vec_push(arena, &ranges,
                     (AddressRange){short_jump ? jump : redirect->origin, jump + JUMP_BYTES});
    }
    vec_sort_by_address(&ranges);
    return ranges;
}

/* With no known end, what is taken for a label may be the next function, or data. */
static bool may_be_in_use(const Program *program, const Region *region, AddressRange range)
{
    return program_has_marks(program, range, MARK_READ) ||
           (has_no_known_end(program, region) &&
            program_has_marks(program, (AddressRange){range.start + 1, range.end}, MARK_TAKEN));
}

/* When a last call returns, its copy goes through the original's padding into the next function. */
static uint64_t end_of_dead_code(Program *program, const Region *region, uint64_t copied_end)
{
    uint64_t address;
    const Shape *last =
        copied_end ? region_last_instruction(program, region, &program->decoders[0], &address)
                   : NULL;
    return last && shape_is_call(last) ? MIN(copied_end, address + last->length) : copied_end;
}

static void add_unpatched(RangeVec *dead, AddressRange range, const RangeVec *patched, Arena *arena)
{
    uint32_t next = patched->count ? vec_count_below(patched, range.start) : 0;
    range.start = MAX(range.start, next ? patched->items[next - 1].end : 0);
    for (; next < patched->count && patched->items[next].start < range.end; next++) {
        if (range.start < patched->items[next].start)
            vec_push(arena, dead, (AddressRange){range.start, patched->items[next].start});
        range.start = patched->items[next].end;
    }
    if (range.start < range.end)
        vec_push(arena, dead, range);
}

uint64_t plan_traps(Copier *copier, LinkInput *input)
{
    const Program *program = &copier->program;
    const bool *is_dead = find_dead_families(copier, &input->redirects);
    const uint64_t *dead_ends = find_copied_ends(copier, is_dead, true),
                   *live_ends = find_copied_ends(copier, is_dead, false);
    RangeVec patched = list_patched_ranges(input, &copier->arena);
    for (uint32_t i = 0; i < program->regions.count; i++) {
        const Region *region = &program->regions.items[i];
        AddressRange range = {region->start,
                              end_of_dead_code(&copier->program, region, dead_ends[i])};
        if (range.end && !live_ends[i] && !may_be_in_use(program, region, range))
            add_unpatched(&input->traps, range, &patched, &copier->arena);
    }
    uint64_t bytes = 0;
    VEC_EACH (range, &input->traps)
        bytes += range->end - range->start;
    return bytes;
}
