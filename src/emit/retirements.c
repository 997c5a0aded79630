#include "emit/retirements.h"

#include "x86/encode.h"

/* A probe is `movb $1, %gs:offset`. */
enum { PROBE_BYTES = 9, PROBE_FIELD = 4 };

static uint32_t offset_of(const Copy *copy, Place place, uint64_t address)
{
    return (uint32_t)(copy->parts[place.part].address - address) + place.offset;
}

/* A store is atomic only within a cache line. */
static void add(const uint8_t *text, uint32_t probe, Retirement retirement, Retirement *by_probe)
{
    if (retirement.offset % CACHE_LINE_BYTES + sizeof retirement.value <= CACHE_LINE_BYTES)
        by_probe[signed_field(text + probe + PROBE_FIELD, sizeof(int32_t)) - FIRST_COUNTER_OFFSET] =
            retirement;
}

static uint32_t past_jump(const uint8_t *text, uint32_t offset)
{
    if (text[offset] != JUMP_BYTE)
        return offset;
    return offset + JUMP_BYTES + (uint32_t)signed_field(text + offset + 1, sizeof(int32_t));
}

void plan_retirements(const uint8_t *text, uint64_t address, const Copy *copy, Retirement *by_probe)
{
    /* What follows the first four bytes of this no-op can be anything. */
    uint8_t nop[PROBE_BYTES];
    encode_nops(nop, sizeof nop);
    for (PartKind part = PART_HOT; part < CODE_PART_COUNT; part++)
        for (uint32_t i = 0; i < copy->parts[part].fixup_count; i++) {
            Fixup fixup = copy->parts[part].fixups[i];
            uint32_t probe =
                offset_of(copy, (Place){fixup.offset - fixup.lead, (uint8_t)part}, address);
            if (fixup.kind == FIXUP_COUNTER)
                add(text, probe, (Retirement){probe, (uint32_t)signed_field(nop, sizeof(uint32_t))},
                    by_probe);
        }
    VEC_EACH (detour, &copy->detours) {
        uint32_t field = offset_of(copy, detour->field, address);
        uint32_t probe = offset_of(copy, detour->block, address);
        add(text, probe,
            (Retirement){field,
                         past_jump(text, probe + PROBE_BYTES) - field - (uint32_t)sizeof field},
            by_probe);
    }
}
