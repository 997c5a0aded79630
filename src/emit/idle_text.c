#include "emit/idle_text.h"

#include "x86/encode.h"

/* The routine pops two arguments, and this is as long as the call. */
static void drop_arguments(uint8_t *call)
{
    Encoding adjustment = encode_memory(MEMORY_LOAD_ADDRESS, RSP, memory_at(RSP, 2 * WORD_BYTES));
    memcpy(call, adjustment.bytes, JUMP_BYTES);
}

void make_text_idle(uint8_t *text, uint64_t address, const Copy *copy)
{
    for (const Fragment *part = copy->parts; part < copy->parts + CODE_PART_COUNT; part++)
        for (const Fixup *fixup = part->fixups; fixup < part->fixups + part->fixup_count; fixup++) {
            uint8_t *instruction = text + (part->address - address) + fixup->offset - fixup->lead;
            if (fixup->kind == FIXUP_COUNTER)
                encode_nops(instruction, fixup->length);
            else if (fixup->kind == FIXUP_RUNTIME &&
                     signed_field(part->bytes + fixup->offset, FIELD_BYTES) ==
                         RUNTIME_RECORD_TARGET)
                drop_arguments(instruction);
        }
    VEC_EACH (exit, &copy->exits) {
        uint64_t site = copy->parts[exit->place.part].address + exit->place.offset;
        Encoding jump = encode_jump(false, (int32_t)(exit->origin - site - JUMP_BYTES));
        memcpy(text + (site - address), jump.bytes, jump.length);
    }
}

void send_calls_back(uint8_t *text, uint64_t address, uint64_t image, const Copy *copy)
{
    for (const Fragment *part = copy->parts; part < copy->parts + CODE_PART_COUNT; part++)
        for (const Fixup *fixup = part->fixups; fixup < part->fixups + part->fixup_count; fixup++) {
            uint64_t field = part->address + fixup->offset;
            if (fixup->kind != FIXUP_FUNCTION)
                continue;
            uint64_t callee =
                image + (uint64_t)signed_field(part->bytes + fixup->offset, FIELD_BYTES);
            uint32_t distance = (uint32_t)(callee - field - FIELD_BYTES);
            memcpy(text + (field - address), &distance, sizeof distance);
        }
}

/* A write that is cut off ends between two pages, so a counter that lies in two is dropped. */
void take_out_meters(uint8_t *text, const Copy *copy, Overlay *overlay)
{
    for (const Fragment *part = copy->parts; part < copy->parts + CODE_PART_COUNT; part++)
        for (const Fixup *fixup = part->fixups; fixup < part->fixups + part->fixup_count; fixup++) {
            if (fixup->kind != FIXUP_COUNTER)
                continue;
            Meter meter = {.address = part->address + fixup->offset - fixup->lead};
            uint8_t *instruction = text + (meter.address - overlay->text.address);
            memcpy(meter.bytes, instruction, COUNTER_BYTES);
            encode_nops(instruction, COUNTER_BYTES);
            if (meter.address % PAGE_BYTES + COUNTER_BYTES <= PAGE_BYTES)
                vec_push(&overlay->arena, &overlay->live.meters, meter);
        }
}
