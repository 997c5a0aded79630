/* routine_frames.c - from the top, a frame holds:
 *
 *     the return address, and rbp
 *     general registers, and then the flags
 *     (padding)
 *     three words: the program's MXCSR, the routine's, and a register that xsave needs
 *     vector registers, or the area of fxsave or xsave
 *     arguments */
#include "code/stack.h"
#include "weave/routine_parts.h"

enum { STACK_ALIGNMENT = 16 };
enum { OLD_MXCSR = 0, NEW_MXCSR = 8, SPARE_WORD = 16, CONTROL_BYTES = 24 };

static bool saves_area(const Keeping *keeping)
{
    return keeping->extended.uses_avx || keeping->extended.uses_x87;
}

static int32_t vector_bytes(const Keeping *keeping)
{
    return keeping->has_wide_vectors ? WIDE_VECTOR_BYTES : VECTOR_BYTES;
}

static int32_t area_offset(const Keeping *keeping)
{
    return (int32_t)align_up(keeping->argument_words * WORD_BYTES, STACK_ALIGNMENT);
}

static int32_t control_offset(const Keeping *keeping)
{
    int32_t area = __builtin_popcount(keeping->extended.written) * vector_bytes(keeping);
    if (saves_area(keeping))
        area = keeping->extended.uses_avx ? SAVE_AREA_BYTES : LEGACY_AREA_BYTES;
    return area_offset(keeping) + area;
}

static int32_t lower_bytes(const Keeping *keeping)
{
    bool has_control = saves_area(keeping) || keeping->extended.uses_mxcsr;
    return control_offset(keeping) + (has_control ? CONTROL_BYTES : 0);
}

static int32_t stack_alignment(const Keeping *keeping)
{
    if (saves_area(keeping))
        return SAVE_AREA_ALIGNMENT;
    return keeping->aligns_stack ? STACK_ALIGNMENT : 0;
}

static int32_t register_bytes(const Keeping *keeping)
{
    return __builtin_popcount(keeping->registers) * WORD_BYTES;
}

static FrameRow *change_row(Snippet *snippet)
{
    Function *function = snippet->function;
    FrameRow row = function->rows.items[snippet->frame.row];
    snippet->frame.row = function->rows.count;
    vec_push(function->arena, &function->rows, row);
    return &vec_last(&function->rows);
}

/* Some code finds its frame by a scratch register, so those get rules too. */
static void push_register(Snippet *snippet, Register reg)
{
    snippet_add(snippet, encode_push(reg));
    FrameRow *row = change_row(snippet);
    row->kinds[DWARF_NUMBERS[reg]] = RULE_OFFSET;
    row->values[DWARF_NUMBERS[reg]] = -(int32_t)(WORD_BYTES + snippet->frame.stack_shift);
}

void snippet_move_vectors(Snippet *snippet, VectorSet vectors, StateForm form, int32_t offset)
{
    for (uint32_t vector = 0; vector < VECTOR_COUNT; vector++)
        if (vectors >> vector & 1) {
            snippet_add(snippet, encode_state(form, vector, offset));
            offset += form <= STATE_LOAD_VECTOR ? VECTOR_BYTES : WIDE_VECTOR_BYTES;
        }
}

/* Both xsave and xrstor take their components in edx and eax. */
static void move_components(Snippet *snippet, const Keeping *keeping, StateForm form, Register kept)
{
    MemoryOperand spare = memory_at(RSP, control_offset(keeping) + SPARE_WORD);
    snippet_add(snippet, encode_memory(MEMORY_STORE, kept, spare));
    snippet_add(snippet, encode_move_immediate(RAX, SAVED_COMPONENTS));
    snippet_add(snippet, encode_move_immediate(RDX, 0));
    snippet_add(snippet, encode_state(form, 0, area_offset(keeping)));
    snippet_add(snippet, encode_memory(MEMORY_LOAD, kept, spare));
}

static void save_vectors(Snippet *snippet, const Keeping *keeping)
{
    if (keeping->extended.uses_avx) {
        int32_t header = area_offset(keeping) + LEGACY_AREA_BYTES;
        for (int32_t i = 0; i < SAVE_HEADER_BYTES; i += WORD_BYTES) /* or xrstor faults */
            snippet_add(snippet,
                        encode_memory_immediate(IMMEDIATE_STORE, memory_at(RSP, header + i), 0));
        move_components(snippet, keeping, STATE_SAVE_ALL, RDX);
    } else if (keeping->extended.uses_x87) {
        snippet_add(snippet, encode_state(STATE_SAVE_LEGACY, 0, area_offset(keeping)));
    } else {
        snippet_move_vectors(snippet, keeping->extended.written,
                             keeping->has_wide_vectors ? STATE_SAVE_WIDE_VECTOR : STATE_SAVE_VECTOR,
                             area_offset(keeping));
    }
}

static void restore_vectors(Snippet *snippet, const Keeping *keeping)
{
    if (keeping->extended.uses_avx)
        move_components(snippet, keeping, STATE_LOAD_ALL, RAX);
    else if (keeping->extended.uses_x87)
        snippet_add(snippet, encode_state(STATE_LOAD_LEGACY, 0, area_offset(keeping)));
    else
        snippet_move_vectors(snippet, keeping->extended.written,
                             keeping->has_wide_vectors ? STATE_LOAD_WIDE_VECTOR : STATE_LOAD_VECTOR,
                             area_offset(keeping));
}

/* Loading MXCSR is slow only if that changes it, so the routine starts with the program's flags. */
static void set_default_modes(Snippet *snippet, int32_t control)
{
    MemoryOperand modes = memory_at(RSP, control + NEW_MXCSR);
    snippet_add(snippet, encode_state(STATE_SAVE_MXCSR, 0, control + OLD_MXCSR));
    snippet_add(snippet,
                encode_memory(MEMORY_LOAD_SIGNED_32, RAX, memory_at(RSP, control + OLD_MXCSR)));
    snippet_add(snippet, encode_and_32(RAX, MXCSR_STICKY_FLAGS));
    snippet_add(snippet, encode_memory(MEMORY_LOAD_ADDRESS, RAX, memory_at(RAX, MXCSR_DEFAULT)));
    snippet_add(snippet, encode_memory(MEMORY_STORE, RAX, modes));
    snippet_add(snippet, encode_state(STATE_LOAD_MXCSR, 0, modes.displacement));
}

/* This is several times quicker than popf. */
static void restore_direction(Snippet *snippet, const Keeping *keeping)
{
    MemoryOperand flags = memory_at(RBP, -register_bytes(keeping) - WORD_BYTES);
    snippet_add(snippet, encode_test_bit(flags, DIRECTION_FLAG_BIT));
    uint32_t skip = snippet_skip(snippet, encode_branch(CONDITION_EQUAL, true, 0));
    snippet_add(snippet, SET_DIRECTION);
    snippet_land(snippet, skip);
}

void frame_open(Snippet *snippet, const Keeping *keeping)
{
    push_register(snippet, RBP);
    snippet_add(snippet, encode_move(RBP, RSP));
    FrameRow *row = change_row(snippet);
    row->cfa_register = DWARF_RBP;
    row->cfa_offset = 2 * WORD_BYTES;
    for (Register reg = RAX; reg < REGISTER_COUNT; reg++)
        if (keeping->registers & REGISTER_BIT(reg))
            push_register(snippet, reg);
    if (keeping->extended.uses_direction) {
        snippet_add(snippet, PUSH_FLAGS);
        snippet_add(snippet, CLEAR_DIRECTION);
    }
    if (lower_bytes(keeping))
        snippet_move_stack(snippet, -lower_bytes(keeping));
    if (stack_alignment(keeping))
        snippet_add(snippet, encode_align_down(RSP, stack_alignment(keeping)));
    save_vectors(snippet, keeping);
    if (keeping->extended.uses_x87)
        snippet_add(snippet, RESET_X87);
    if (keeping->extended.uses_mxcsr)
        set_default_modes(snippet, control_offset(keeping));
}

/* Popped registers keep their rules, as nothing overwrites the red zone. */
void frame_close(Snippet *snippet, const Keeping *keeping)
{
    if (keeping->extended.uses_mxcsr)
        snippet_add(snippet,
                    encode_state(STATE_LOAD_MXCSR, 0, control_offset(keeping) + OLD_MXCSR));
    restore_vectors(snippet, keeping);
    if (keeping->extended.uses_direction)
        restore_direction(snippet, keeping);
    if (lower_bytes(keeping) || stack_alignment(keeping) || keeping->extended.uses_direction)
        snippet_add(snippet, encode_memory(MEMORY_LOAD_ADDRESS, RSP,
                                           memory_at(RBP, -register_bytes(keeping))));
    for (Register reg = REGISTER_COUNT; reg-- > RAX;)
        if (keeping->registers & REGISTER_BIT(reg))
            snippet_add(snippet, encode_pop(reg));
    snippet_add(snippet, encode_pop(RBP));
    snippet->frame.row = ROW_AT_ENTRY;
    snippet->frame.stack_shift = 0;
    snippet_add(snippet, RETURN);
}

RegisterSet frame_clobbers(const Keeping *keeping)
{
    const ExtendedUse *use = &keeping->extended;
    return (stack_alignment(keeping) || use->uses_direction || use->uses_mxcsr ? ARITHMETIC_FLAGS
                                                                               : 0) |
           (use->uses_mxcsr ? REGISTER_BIT(RAX) : 0) | (use->uses_avx ? RESULT_REGISTERS : 0);
}

void snippet_mark_frame(Snippet *snippet, uint32_t value)
{
    uint64_t mark = FRAME_MARK | (uint64_t)value << 32;
    Encoding encoding = {sizeof mark, {0}};
    memcpy(encoding.bytes, &mark, sizeof mark);
    snippet_add_reference(snippet, encoding, REFERENCE_SETTLED, 0);
}
