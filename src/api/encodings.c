/* encodings.c - making instructions. It needs no tool and no function. */
#include "api/refusal.h"
#include "api/view.h"
#include "x86/assembly.h"

hone_operand hone_operand_register(hone_register reg, uint32_t size)
{
    return (hone_operand){
        .kind = HONE_OPERAND_REGISTER, .reg = reg, .index = HONE_NO_REGISTER, .size = size};
}

hone_operand hone_operand_immediate(int64_t value)
{
    return (hone_operand){.kind = HONE_OPERAND_IMMEDIATE,
                          .reg = HONE_NO_REGISTER,
                          .index = HONE_NO_REGISTER,
                          .value = value};
}

const char *hone_instruction_mnemonic(const hone_instruction *instruction)
{
    Subject subject = INSTRUCTION(instruction);
    const Instruction *lifted = subject_instruction(subject);
    char text[MAX_MNEMONIC_TEXT];
    write_mnemonic(lifted->shape, lifted->bytes, text);
    return keep_text(subject.view->inspection, text);
}

/* A number that is too large stays one that means nothing. */
static uint8_t to_byte(uint32_t number)
{
    return (uint8_t)MIN(number, UINT8_MAX);
}

static FullOperand full_operand(const hone_operand *operand)
{
    uint8_t segment = operand->segment == HONE_FS ? SEGMENT_FS : SEGMENT_GS;
    return (FullOperand){.value = operand->value,
                         .size = (uint16_t)MIN(operand->size, UINT16_MAX),
                         .exact = operand->detail,
                         .form = to_byte(operand->kind),
                         .reg = to_byte(operand->reg),
                         .index = to_byte(operand->index),
                         .scale = to_byte(operand->scale),
                         .segment = operand->segment ? segment : SEGMENT_NONE,
                         .is_implicit = operand->is_implicit,
                         .is_high_byte = operand->is_high_byte,
                         .is_narrow = operand->is_narrow};
}

hone_encoding hone_encode(const char *mnemonic, size_t count, const hone_operand *operands)
{
    if (!mnemonic || (count && !operands))
        host_misuse(__func__, "the %s is NULL", mnemonic ? "list of operands" : "mnemonic");
    FullOperand full[MAX_NAMED_OPERANDS];
    hone_encoding result = {0};
    if (count > MAX_NAMED_OPERANDS) {
        refuse("no instruction has %zu operands", count);
        return result;
    }
    for (size_t i = 0; i < count; i++) {
        full[i] = full_operand(&operands[i]);
        if (full[i].form >= FORM_MEMORY && full[i].reg == NAMED_RIP)
            result.address = (uint64_t)full[i].value;
    }
    Encoding encoding;
    Error err;
    if (!encode_named(mnemonic, full, count, &encoding, &err)) {
        refuse("%s", err.message);
        return (hone_encoding){0};
    }
    result.size = encoding.length;
    memcpy(result.bytes, encoding.bytes, encoding.length);
    return result;
}
