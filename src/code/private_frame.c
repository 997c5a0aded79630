/* private_frame.c - the unwind rules say where a slot is, once the code is seen to bear them out.
 */
#include "code/private_frame.h"

#include "code/stack.h"
#include "x86/accesses.h"
#include "x86/meaning.h"

enum { WORD_BITS = 64, WIDEST_ACCESS = 64 };

FrameBytes frame_bytes(int32_t start, int32_t end)
{
    FrameBytes bytes = {0};
    for (int64_t i = 0; i < (int64_t)COUNT(bytes.words); i++) {
        int64_t first = i * WORD_BITS - FOLLOWED_FRAME_BYTES;
        int64_t low = MAX(start - first, 0), high = MIN(end - first, WORD_BITS);
        bytes.words[i] = low < high ? UINT64_MAX >> (WORD_BITS - (high - low)) << low : 0;
    }
    return bytes;
}

bool frame_bytes_overlap(const FrameBytes *a, const FrameBytes *b)
{
    uint64_t shared = 0;
    for (size_t i = 0; i < COUNT(a->words); i++)
        shared |= a->words[i] & b->words[i];
    return shared;
}

void frame_bytes_add(FrameBytes *bytes, const FrameBytes *more)
{
    for (size_t i = 0; i < COUNT(bytes->words); i++)
        bytes->words[i] |= more->words[i];
}

void frame_bytes_remove(FrameBytes *bytes, const FrameBytes *others)
{
    for (size_t i = 0; i < COUNT(bytes->words); i++)
        bytes->words[i] &= ~others->words[i];
}

/* Like frame_depth, for rbp. */
static int32_t pointer_depth(const Function *function, FrameState frame)
{
    const FrameRow *row = &function->rows.items[frame.row];
    return !row->cfa_expression && row->cfa_register == DWARF_RBP ? row->cfa_offset : 0;
}

static bool sets_frame_pointer(const Shape *shape)
{
    return shape->operation == OP_MOVE && shape->operands[0].reg == RBP &&
           shape->operands[1].reg == RSP && shape->operands[0].size == WORD_BYTES;
}

/* `instruction` is what lies between the two states, or NULL. */
static bool rules_hold(const Function *function, FrameState before, const Instruction *instruction,
                       FrameState after)
{
    int32_t depth = frame_depth(function, before), next = frame_depth(function, after), growth = 0;
    if (instruction && sets_frame_pointer(instruction->shape))
        return depth && pointer_depth(function, after) == depth;
    if (depth)
        return (!instruction || stack_growth(instruction, &growth)) &&
               (int64_t)depth + growth == next;
    depth = pointer_depth(function, before);
    if (instruction && (instruction->shape->writes & REGISTER_BIT(RBP))) /* `pop` or `leave` */
        return depth && instruction->shape->access_count && next == (int64_t)depth - WORD_BYTES;
    return depth && pointer_depth(function, after) == depth;
}

/* What pushes or pops has rsp or rbp as a second, hidden operand. */
static bool only_addresses_with(const Shape *shape, Register reg)
{
    bool is_base = false;
    for (uint32_t i = 0; i < shape->access_count; i++) {
        const MemoryOperand *memory = &shape->accesses[i].memory;
        is_base |= memory->base == reg && !memory->segment && !memory->narrow_address;
    }
    return is_base && shape->index != reg && shape->operands[0].reg != reg &&
           (shape->operands[1].reg != reg || (shape->writes & REGISTER_BIT(RSP)));
}

static bool leaks_address(const PrivateFrame *frame, const Instruction *instruction)
{
    const Shape *shape = instruction->shape;
    RegisterSet read = shape->flow == FLOW_SYSTEM ? 0 : shape->reads & frame->pointers;
    if ((read & REGISTER_BIT(RBP)) && !pointer_depth(frame->function, instruction->frame))
        return shape->operation != OP_PUSH || shape->operands[0].reg != RBP; /* the caller's */
    bool only_moves_top = shape->operands[0].reg == RSP && !shape->access_count &&
                          (shape->writes & GENERAL_REGISTERS) == REGISTER_BIT(RSP);
    if (only_moves_top || sets_frame_pointer(shape))
        return false;
    if ((shape->writes & REGISTER_BIT(RSP)) && (shape->writes & REGISTER_BIT(RBP)))
        read &= ~REGISTER_BIT(RSP); /* `leave` */
    for (; read; read &= read - 1)
        if (!only_addresses_with(shape, (Register)__builtin_ctz(read)))
            return true;
    return false;
}

/* The original code, which leads to a transfer point, may have done anything. */
static bool keeps_frame_private(const PrivateFrame *frame, const Block *block)
{
    const Function *function = frame->function;
    const Instruction *last = NULL;
    FrameState state = block->frame;
    for (uint32_t i = 0; i < block->instruction_count; i++) {
        const Instruction *instruction = &block->instructions[i];
        if (!rules_hold(function, state, last, instruction->frame) ||
            leaks_address(frame, instruction))
            return false;
        last = instruction;
        state = instruction->frame;
    }
    EACH_SUCCESSOR (edge, function, block)
        if (!rules_hold(function, state, last, function_block(function, edge->to)->frame))
            return false;
    return !block->is_transfer_point;
}

/* False if a rule may read a slot that it does not name. */
static bool note_rules(PrivateFrame *frame, const FrameRow *row)
{
    if (!row->cfa_expression && row->cfa_register == DWARF_RBP)
        frame->pointers |= REGISTER_BIT(RBP);
    for (uint32_t i = 0; i < DWARF_REGISTER_COUNT; i++) {
        if (row->kinds[i] > RULE_REGISTER)
            return false;
        if (row->kinds[i] == RULE_OFFSET && row->values[i] < 0) {
            int32_t size = i > DWARF_RETURN_ADDRESS ? 2 * WORD_BYTES : WORD_BYTES;
            FrameBytes bytes = frame_bytes(row->values[i], row->values[i] + size);
            frame_bytes_add(&frame->saved, &bytes);
        }
    }
    return true;
}

PrivateFrame find_private_frame(const Function *function)
{
    PrivateFrame frame = {function, REGISTER_BIT(RSP), frame_bytes(-WORD_BYTES, 0)};
    bool is_private =
        frame_depth(function, function_block(function, BLOCK_ENTRY)->frame) == WORD_BYTES;
    VEC_EACH (row, &function->rows)
        is_private = is_private && note_rules(&frame, row);
    VEC_EACH (block, &function->blocks)
        is_private = is_private && keeps_frame_private(&frame, block);
    frame.pointers = is_private ? frame.pointers : 0;
    return frame;
}

/* Deeper slots are not followed, which also spares the probes of a large frame. */
static FrameUse use_by_access(const PrivateFrame *frame, FrameState state, const Access *access)
{
    bool is_from_top = access->memory.base == RSP;
    int32_t depth = (is_from_top ? frame_depth : pointer_depth)(frame->function, state);
    int64_t start = (int64_t)access->memory.displacement - depth;
    FrameUse use = {INT32_MIN, INT32_MAX, access->reads, access->writes, false};
    if (!depth || access->memory.index != NO_REGISTER || access->kind != ACCESS_PLAIN ||
        access->size > WIDEST_ACCESS || start < INT32_MIN / 2 || start > INT32_MAX / 2)
        return use;
    use.start = (int32_t)start;
    use.end = use.start + access->size;
    FrameBytes bytes = frame_bytes(use.start, use.end);
    use.is_slot = use.start >= -FOLLOWED_FRAME_BYTES && use.end <= 0 &&
                  !(is_from_top && access->memory.displacement < -RED_ZONE_BYTES) &&
                  !frame_bytes_overlap(&bytes, &frame->saved);
    return use;
}

FrameUse frame_use(const PrivateFrame *frame, const Instruction *instruction)
{
    const Shape *shape = instruction->shape;
    if (!shape->access_count || !(shape->reads & frame->pointers))
        return (FrameUse){0};
    if (shape->access_count > 1)
        return (FrameUse){INT32_MIN, INT32_MAX, true, true, false};
    Accesses accesses = instruction_accesses(shape, instruction->bytes);
    if (!(REGISTER_BIT(accesses.items->memory.base) & frame->pointers))
        return (FrameUse){0};
    return use_by_access(frame, instruction->frame, accesses.items);
}
