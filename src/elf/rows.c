/* rows.c - runs call frame instructions to get the rows of an unwind entry. Where unwinders differ,
 * it follows libgcc, which is what the tables were tested with. */
#include "elf/expressions.h"
#include "elf/records.h"

enum { CFA_RULE = DWARF_REGISTER_COUNT, MAX_REMEMBERED = 32 };

const FrameRow FRAME_AT_ENTRY = {
    .cfa_register = DWARF_RSP,
    .cfa_offset = FRAME_SLOT_BYTES,
    .kinds = {[DWARF_RETURN_ADDRESS] = RULE_OFFSET},
    .values = {[DWARF_RETURN_ADDRESS] = -FRAME_SLOT_BYTES},
};

const FrameRow FRAME_UNKNOWN = {
    .cfa_register = DWARF_RSP,
    .cfa_offset = FRAME_SLOT_BYTES,
    .kinds = {[DWARF_RETURN_ADDRESS] = RULE_UNDEFINED},
};

typedef struct {
    Cursor instructions;
    const CommonEntry *common;
    RuleState state;
    uint64_t location; /* where the last instruction that advanced has led */
    uint32_t depth;
    RuleState remembered[MAX_REMEMBERED];
} Machine;

/* Moved code has another program counter, so no rule may read it. */
static bool is_readable(uint64_t source)
{
    return source < DWARF_REGISTER_COUNT && source != DWARF_RETURN_ADDRESS;
}

static bool check_expression(Bytes expression, bool *reads_rsp)
{
    for (Reader reader = reader_over(expression); reader_remaining(&reader);) {
        ExpressionStep step;
        if (!expression_read_step(&reader, &step) || !is_readable(step.source))
            return false;
        *reads_rsp |= step.source == DWARF_RSP;
    }
    return true;
}

static bool fits(uint64_t value)
{
    return (int64_t)value == (int32_t)value;
}

static void set_reads_rsp(RuleState *state, uint64_t rule, bool reads_rsp)
{
    state->rules_reading_rsp &= ~(UINT64_C(1) << rule);
    state->rules_reading_rsp |= (uint64_t)reads_rsp << rule;
}

static bool set_rule(RuleState *state, uint64_t target, RuleKind kind, uint64_t value)
{
    state->row.kinds[target] = (uint8_t)kind;
    state->row.values[target] = (int32_t)value;
    set_reads_rsp(state, target, false);
    bool is_offset = kind == RULE_OFFSET || kind == RULE_VALUE_OFFSET;
    return fits(value) && (!is_offset || value % FRAME_SLOT_BYTES == 0);
}

static bool set_expression(RuleState *state, const FrameOperation *operation, RuleKind kind)
{
    bool reads_rsp = false;
    if (!check_expression(operation->expression, &reads_rsp) ||
        !set_rule(state, operation->target, kind, operation->operand))
        return false;
    set_reads_rsp(state, operation->target, reads_rsp);
    return true;
}

static bool restore_rule(RuleState *state, uint64_t target, const RuleState *initial)
{
    state->row.kinds[target] = initial->row.kinds[target];
    state->row.values[target] = initial->row.values[target];
    set_reads_rsp(state, target, (initial->rules_reading_rsp >> target) & 1);
    return true;
}

static bool set_cfa_register(RuleState *state, uint64_t source)
{
    state->row.cfa_register = (uint8_t)source;
    state->row.cfa_expression = 0;
    set_reads_rsp(state, CFA_RULE, false);
    return is_readable(source);
}

static bool set_cfa_offset(RuleState *state, uint64_t offset)
{
    state->row.cfa_offset = (int32_t)offset;
    return fits(offset) && (state->row.cfa_offset >= 0 || offset % FRAME_SLOT_BYTES == 0);
}

static bool set_cfa_expression(RuleState *state, const FrameOperation *operation)
{
    bool reads_rsp = false;
    if (!check_expression(operation->expression, &reads_rsp))
        return false;
    state->row.cfa_expression = (uint32_t)operation->operand;
    set_reads_rsp(state, CFA_RULE, reads_rsp);
    return fits(operation->operand);
}

static bool remember_state(Machine *machine)
{
    if (machine->depth == MAX_REMEMBERED)
        return false;
    machine->remembered[machine->depth++] = machine->state;
    return true;
}

/* The size of the arguments is not a part of what is remembered. */
static bool restore_state(Machine *machine)
{
    if (machine->depth == 0)
        return false;
    uint32_t arguments_size = machine->state.row.arguments_size;
    machine->state = machine->remembered[--machine->depth];
    machine->state.row.arguments_size = arguments_size;
    return true;
}

static bool apply(Machine *machine, const FrameOperation *operation)
{
    RuleState *state = &machine->state;
    uint64_t target = operation->target, operand = operation->operand;
    uint64_t factored = operand * machine->common->data_factor;
    if (target >= DWARF_REGISTER_COUNT)
        return false;

    switch (operation->code) {
    case DW_CFA_nop:
        return true;
    case DW_CFA_def_cfa:
        return set_cfa_register(state, target) && set_cfa_offset(state, operand);
    case DW_CFA_def_cfa_sf:
        return set_cfa_register(state, target) && set_cfa_offset(state, factored);
    case DW_CFA_def_cfa_register:
        return set_cfa_register(state, target);
    case DW_CFA_def_cfa_offset:
        return set_cfa_offset(state, operand);
    case DW_CFA_def_cfa_offset_sf:
        return set_cfa_offset(state, factored);
    case DW_CFA_def_cfa_expression:
        return set_cfa_expression(state, operation);
    case DW_CFA_offset:
    case DW_CFA_offset_extended:
    case DW_CFA_offset_extended_sf:
        return set_rule(state, target, RULE_OFFSET, factored);
    case DW_CFA_GNU_negative_offset_extended:
        return set_rule(state, target, RULE_OFFSET, -factored);
    case DW_CFA_val_offset:
    case DW_CFA_val_offset_sf:
        return set_rule(state, target, RULE_VALUE_OFFSET, factored);
    case DW_CFA_undefined:
        return set_rule(state, target, RULE_UNDEFINED, 0);
    case DW_CFA_same_value:
        return set_rule(state, target, RULE_SAME_VALUE, 0);
    case DW_CFA_register:
        return is_readable(operand) && set_rule(state, target, RULE_REGISTER, operand);
    case DW_CFA_expression:
        return set_expression(state, operation, RULE_EXPRESSION);
    case DW_CFA_val_expression:
        return set_expression(state, operation, RULE_VALUE_EXPRESSION);
    case DW_CFA_restore:
    case DW_CFA_restore_extended:
        return restore_rule(state, target, &machine->common->initial);
    case DW_CFA_remember_state:
        return remember_state(machine);
    case DW_CFA_restore_state:
        return restore_state(machine);
    case DW_CFA_GNU_args_size:
        state->row.arguments_size = (uint32_t)operand;
        return operand <= INT32_MAX;
    default:
        return false;
    }
}

/* Runs until the location moves. At the end of the instructions it moves to UINT64_MAX. */
static bool run_row(Machine *machine)
{
    uint64_t start = machine->location;
    while (machine->location == start) {
        if (!reader_remaining(&machine->instructions.reader)) {
            machine->location = UINT64_MAX;
            break;
        }
        FrameOperation operation;
        if (!read_operation(&machine->instructions, machine->common, &operation))
            return false;
        if (operation.code == DW_CFA_advance_loc ||
            (operation.code >= DW_CFA_advance_loc1 && operation.code <= DW_CFA_advance_loc4))
            machine->location += operation.operand * machine->common->code_factor;
        else if (operation.code == DW_CFA_set_loc)
            machine->location = operation.operand;
        else if (!apply(machine, &operation))
            return false;
    }
    return machine->location > start;
}

/* Sets the fields one by one, to leave the large stack of states untouched. */
static void start(Machine *machine, const CommonEntry *common, Cursor instructions,
                  uint64_t location)
{
    machine->instructions = instructions;
    machine->common = common;
    machine->state = common->initial;
    machine->location = location;
    machine->depth = 0;
}

static bool next_row(Machine *machine, FrameRow *row)
{
    uint64_t address = machine->location;
    if (!run_row(machine))
        return false;
    *row = machine->state.row;
    row->address = address;
    row->expression_reads_rsp = machine->state.rules_reading_rsp != 0;
    if (row->cfa_expression) {
        row->cfa_register = 0;
        row->cfa_offset = 0;
    }
    return is_readable(row->cfa_register) && row->kinds[DWARF_RETURN_ADDRESS] != RULE_UNSPECIFIED;
}

void common_run_instructions(const Module *module, CommonEntry *common)
{
    common->initial = (RuleState){.row.cfa_register = DWARF_REGISTER_COUNT}; /* no CFA yet */
    Machine machine;
    start(&machine, common, cursor_over(module, 0, common->instructions), 0);
    common->is_understood = run_row(&machine) && machine.location == UINT64_MAX &&
                            machine.depth == 0 && common->return_register == DWARF_RETURN_ADDRESS;
    common->initial = machine.state;
}

bool unwind_first_row(const Module *module, const UnwindEntry *entry, FrameRow *row)
{
    Machine machine;
    start(&machine, entry->common, entry_instructions(module, entry), entry->range.start);
    return entry->common->is_understood && next_row(&machine, row);
}

bool unwind_rows(const Module *module, const UnwindEntry *entry, Arena *arena, FrameRowVec *rows)
{
    if (!entry->common->is_understood)
        return false;
    Machine machine;
    start(&machine, entry->common, entry_instructions(module, entry), entry->range.start);
    uint32_t earlier = rows->count;
    while (machine.location < entry->range.end) {
        if (rows->count == rows->capacity)
            rows->items =
                vec_grow(arena, rows->items, rows->count, &rows->capacity, sizeof(FrameRow));
        if (!next_row(&machine, &rows->items[rows->count++])) {
            rows->count = earlier;
            return false;
        }
    }
    return true;
}
