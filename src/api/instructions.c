/* instructions.c - inspecting instructions, their operands and their accesses. */
#include "api/view.h"
#include "code/stubs.h"
#include "x86/accesses.h"
#include "x86/disassemble.h"
#include "x86/opcodes.h"

#define ACCESS(handle) open_instruction(handle, HANDLE_ACCESS, __func__)
#define LIFTED(handle) subject_instruction(INSTRUCTION(handle))

_Static_assert((int)HONE_R15 == R15 && (int)HONE_FLAGS == NAMED_FLAGS &&
                   (int)HONE_XMM0 == NAMED_VECTOR && (int)HONE_NO_REGISTER == NAMED_NONE &&
                   (int)HONE_OPERAND_ADDRESS == FORM_ADDRESS,
               "operands are passed on as they are");

hone_block *hone_instruction_block(const hone_instruction *instruction)
{
    Subject subject = INSTRUCTION(instruction);
    return make_handle(subject.view, HANDLE_BLOCK, subject.block, 0);
}

uint64_t hone_instruction_address(const hone_instruction *instruction)
{
    return LIFTED(instruction)->origin;
}

size_t hone_instruction_size(const hone_instruction *instruction)
{
    return LIFTED(instruction)->shape->length;
}

const uint8_t *hone_instruction_bytes(const hone_instruction *instruction)
{
    return LIFTED(instruction)->bytes;
}

const char *hone_instruction_text(const hone_instruction *instruction)
{
    Subject subject = INSTRUCTION(instruction);
    const Instruction *lifted = subject_instruction(subject);
    char text[MAX_INSTRUCTION_TEXT];
    disassemble((Bytes){lifted->bytes, lifted->shape->length}, subject_base_address(subject), text);
    return keep_text(subject.view->inspection, text);
}

hone_flow hone_instruction_flow(const hone_instruction *instruction)
{
    static const uint8_t flows[FLOW_UNSUPPORTED] = {
        [FLOW_NEXT] = HONE_FLOW_NEXT,
        [FLOW_JUMP] = HONE_FLOW_JUMP,
        [FLOW_BRANCH] = HONE_FLOW_BRANCH,
        [FLOW_COUNTED_BRANCH] = HONE_FLOW_BRANCH,
        [FLOW_CALL] = HONE_FLOW_CALL,
        [FLOW_INDIRECT_CALL] = HONE_FLOW_INDIRECT_CALL,
        [FLOW_INDIRECT_JUMP] = HONE_FLOW_INDIRECT_JUMP,
        [FLOW_RETURN] = HONE_FLOW_RETURN,
        [FLOW_SYSTEM] = HONE_FLOW_SYSTEM_CALL,
        [FLOW_TRAP] = HONE_FLOW_TRAP,
    };
    const Shape *shape = LIFTED(instruction)->shape;
    return shape->operation == OP_BREAKPOINT ? HONE_FLOW_TRAP : (hone_flow)flows[shape->flow];
}

uint64_t hone_instruction_target(const hone_instruction *instruction)
{
    Subject subject = INSTRUCTION(instruction);
    return shape_is_direct_transfer(subject_instruction(subject)->shape) ? subject_target(subject)
                                                                         : 0;
}

bool hone_instruction_leaves(const hone_instruction *instruction)
{
    return subject_leaves(INSTRUCTION(instruction));
}

bool hone_instruction_repeats(const hone_instruction *instruction)
{
    const Shape *shape = LIFTED(instruction)->shape;
    return shape->access_count && shape->accesses[0].kind == ACCESS_REPEATED;
}

hone_operand hone_instruction_operand(const hone_instruction *instruction, size_t index)
{
    Subject subject = INSTRUCTION(instruction);
    const Instruction *lifted = subject_instruction(subject);
    FullOperand operand = instruction_operand(&subject.view->inspection->operands, lifted->shape,
                                              lifted->bytes, subject_base_address(subject), index);
    return (hone_operand){.kind = (hone_operand_kind)operand.form,
                          .reg = (hone_register)operand.reg,
                          .index = (hone_register)operand.index,
                          .scale = operand.scale,
                          .size = operand.size,
                          .value = operand.value,
                          .is_read = operand.is_read,
                          .is_written = operand.is_written,
                          .is_implicit = operand.is_implicit,
                          .is_high_byte = operand.is_high_byte,
                          .is_narrow = operand.is_narrow,
                          .segment = operand.segment == SEGMENT_FS ? HONE_FS
                                     : operand.segment             ? HONE_GS
                                                                   : HONE_NO_SEGMENT,
                          .detail = operand.exact};
}

hone_source_line hone_instruction_source(const hone_instruction *instruction)
{
    Subject subject = INSTRUCTION(instruction);
    uint64_t origin = subject_instruction(subject)->origin;
    return origin ? source_line_at(subject.view->inspection, origin) : (hone_source_line){0};
}

const char *hone_instruction_callee(const hone_instruction *instruction)
{
    Subject subject = INSTRUCTION(instruction);
    const Instruction *lifted = subject_instruction(subject);
    Inspection *inspection = subject.view->inspection;
    uint64_t target = subject_target(subject);
    if (!target || !(shape_is_call(lifted->shape) || subject_leaves(subject)))
        return NULL;
    if (!shape_is_direct_transfer(lifted->shape)) {
        const char *import = slot_symbol(inspection->module, target);
        return import ? keep_name(inspection, TEXT_DEMANGLED, import) : NULL;
    }
    const Region *entry = program_entry_at(inspection->program, target);
    return entry ? entry_name(inspection, entry, true) : NULL;
}

uint32_t hone_instruction_opcode(const hone_instruction *instruction)
{
    return LIFTED(instruction)->shape->opcode;
}

const char *hone_instruction_category(const hone_instruction *instruction)
{
    Subject subject = INSTRUCTION(instruction);
    return keep_name(subject.view->inspection, TEXT_PLAIN,
                     category_name(subject_instruction(subject)->shape->category));
}

hone_access *hone_instruction_access(const hone_instruction *instruction, size_t index)
{
    Subject subject = INSTRUCTION(instruction);
    if (index >= subject_instruction(subject)->shape->access_count)
        return NULL;
    subject.part |= (uint32_t)index;
    return remake_handle(subject, HANDLE_ACCESS);
}

hone_instruction *hone_access_instruction(const hone_access *access)
{
    Subject subject = ACCESS(access);
    subject.part -= subject_access(subject);
    return remake_handle(subject, HANDLE_INSTRUCTION);
}

bool hone_access_reads(const hone_access *access)
{
    return described_access(ACCESS(access))->reads;
}

bool hone_access_writes(const hone_access *access)
{
    return described_access(ACCESS(access))->writes;
}

size_t hone_access_size(const hone_access *access)
{
    return described_access(ACCESS(access))->size;
}

bool hone_access_is_single(const hone_access *access)
{
    return is_single_access(ACCESS(access));
}
