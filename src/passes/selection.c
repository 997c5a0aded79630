/* selection.c - both arms first compute, into spare registers, and conditional moves then take the
 * results. The first arm computes in place what the second does not need. Moves at an arm's end
 * simply become conditional. */
#include "passes/selection.h"

#include "code/stack.h"
#include "x86/meaning.h"
#include "x86/renaming.h"

typedef struct {
    const Arm *arm;
    uint32_t computed;             /* instructions; the rest are moves */
    RegisterSet in_place, renamed; /* what it may write, and what lies in `homes` */
    uint8_t homes[REGISTER_COUNT];
} ArmPlan;

typedef struct {
    const Liveness *liveness;
    const Fork *fork;
    Snippet code;
    RegisterSet spare;
    bool has_failed;
} Selector;

RegisterSet spare_registers(const Function *function, FrameState frame, RegisterSet live)
{
    const FrameRow *row = &function->rows.items[frame.row];
    RegisterSet usable = CALLER_SAVED;
    for (Register reg = 0; reg < REGISTER_COUNT; reg++)
        usable |= row->kinds[DWARF_NUMBERS[reg]] == RULE_OFFSET ? REGISTER_BIT(reg) : 0;
    return usable & ~live & ~REGISTER_BIT(RSP);
}

bool writes_narrowly(const Instruction *instruction, Register reg)
{
    Meaning meaning = meaning_of(instruction->shape, instruction->bytes);
    return meaning.deed > DOES_COMPUTE && meaning.to.kind == OPERAND_REGISTER &&
           meaning.to.reg == reg && meaning.to.size == CLEARING_WRITE_BYTES;
}

static Register take_spare(Selector *selector)
{
    selector->has_failed |= !selector->spare;
    Register reg = selector->spare ? (Register)__builtin_ctz(selector->spare) : RAX;
    selector->spare &= ~REGISTER_BIT(reg);
    return reg;
}

static RegisterSet narrow_after(const Arm *arm, RegisterSet narrow)
{
    for (uint32_t i = 0; i < arm->count; i++) {
        Register reg = arm->instructions[i].shape->operands[0].reg;
        narrow &= ~REGISTER_BIT(reg);
        narrow |= writes_narrowly(&arm->instructions[i], reg) ? REGISTER_BIT(reg) : 0;
    }
    return narrow;
}

/* A 32-bit conditional move clears the upper half even if it does not move. That does no harm to
 * the registers in `clearable`. */
static ArmPlan plan_arm(const Arm *arm, RegisterSet in_place, RegisterSet clearable)
{
    ArmPlan plan = {arm, arm->count, in_place, 0, {0}};
    for (; plan.computed; plan.computed--) {
        const Shape *shape = arm->instructions[plan.computed - 1].shape;
        Operand to = shape->operands[0];
        if (shape->operation != OP_MOVE ||
            !operand_is_register(shape->operands[1], CLEARING_WRITE_BYTES) ||
            (to.size != WORD_BYTES && !(clearable & REGISTER_BIT(to.reg))))
            break;
    }
    return plan;
}

static Encoding renamed(const Function *function, const ArmPlan *plan,
                        const Instruction *instruction, RegisterSet sources, Register to)
{
    Encoding code = {.length = instruction->shape->length};
    memcpy(code.bytes, instruction->bytes, code.length);
    for (; sources && code.length; sources &= sources - 1) {
        Register from = (Register)__builtin_ctz(sources);
        code = encode_with_source(decode(function->decoder, code.bytes, code.length), code.bytes,
                                  from, plan->homes[from]);
    }
    if (!code.length || to == instruction->shape->operands[0].reg)
        return code;
    return encode_with_register(decode(function->decoder, code.bytes, code.length), code.bytes, 0,
                                to);
}

static void compute(Selector *selector, ArmPlan *plan, const Instruction *instruction)
{
    const Shape *shape = instruction->shape;
    Register to = shape->operands[0].reg;
    RegisterSet bit = REGISTER_BIT(to), sources = shape->reads & plan->renamed;
    if (!((plan->in_place | plan->renamed) & bit)) {
        plan->homes[to] = (uint8_t)take_spare(selector);
        plan->renamed |= bit;
        Meaning meaning = meaning_of(shape, instruction->bytes);
        bool updates = meaning.left.kind != OPERAND_OTHER;
        if (shape->operation != OP_CLEAR && (updates || meaning.size < CLEARING_WRITE_BYTES))
            snippet_add(&selector->code, encode_move(plan->homes[to], to));
    }
    Register home = plan->renamed & bit ? plan->homes[to] : to;
    Encoding code = shape->operation == OP_CLEAR
                        ? encode_constant(home, 0)
                        : renamed(selector->code.function, plan, instruction, sources, home);
    selector->has_failed |= !code.length;
    if (code.length)
        snippet_add(&selector->code, code);
}

static void commit(Selector *selector, const ArmPlan *plan, uint8_t condition)
{
    const Arm *arm = plan->arm;
    RegisterSet live = selector->fork->live;
    for (uint32_t i = arm->count; i-- > plan->computed;)
        live = live_before(selector->liveness, &arm->instructions[i], live);
    for (RegisterSet rest = plan->renamed & live; rest; rest &= rest - 1) {
        Register reg = (Register)__builtin_ctz(rest);
        snippet_add(&selector->code, encode_move_if(condition, reg, plan->homes[reg], WORD_BYTES));
    }
    for (uint32_t i = plan->computed; i < arm->count; i++) {
        const Operand *operands = arm->instructions[i].shape->operands;
        snippet_add(&selector->code,
                    encode_move_if(condition, operands[0].reg, operands[1].reg, operands[0].size));
    }
}

static bool spoils_flags(const Arm *arm)
{
    for (uint32_t i = 0; i < arm->count; i++)
        if (arm->instructions[i].shape->operation != OP_CLEAR &&
            (arm->instructions[i].shape->writes & ARITHMETIC_FLAGS))
            return true;
    return false;
}

/* The instruction before the branch, if it only compares, and so can come after the arms. */
static const Instruction *find_comparison(const Block *head)
{
    if (head->instruction_count < 2)
        return NULL;
    const Instruction *branch = block_last(head), *before = branch - 1;
    Meaning meaning = meaning_of(before->shape, before->bytes);
    return meaning.deed > DOES_COMPUTE && meaning.to.kind == OPERAND_OTHER &&
                   unwinds_alike(before->frame, branch->frame)
               ? before
               : NULL;
}

/* Where the arms spoil the flags, the comparison waits, or else a register keeps its outcome. */
static bool select_in_order(Selector *selector, const Arm *first, const Arm *second,
                            Selection *selection)
{
    const Fork *fork = selector->fork;
    bool spoils = spoils_flags(first) || spoils_flags(second);
    const Instruction *comparison = spoils ? find_comparison(fork->head) : NULL;
    RegisterSet needed = second->live | second->reads | selector->liveness->always |
                         (comparison ? live_before(selector->liveness, comparison, 0) : 0);
    selector->spare =
        spare_registers(selector->code.function, selector->code.frame,
                        needed | first->live | first->reads | first->writes | second->writes);
    ArmPlan plans[] = {plan_arm(first, ~needed, fork->narrow | ~needed),
                       plan_arm(second, 0, narrow_after(first, fork->narrow))};

    Register outcome = spoils && !comparison ? take_spare(selector) : NO_REGISTER;
    if (outcome != NO_REGISTER)
        snippet_add(&selector->code, encode_set_if(first->condition, outcome));
    for (ArmPlan *plan = plans; plan < plans + COUNT(plans); plan++)
        for (uint32_t i = 0; i < plan->computed; i++)
            compute(selector, plan, &plan->arm->instructions[i]);
    if (outcome != NO_REGISTER)
        snippet_add(&selector->code, encode_test_self(outcome, 1));
    if (comparison)
        vec_push(selector->code.function->arena, &selector->code.instructions, *comparison);

    uint8_t condition = outcome == NO_REGISTER ? first->condition : CONDITION_NOT_EQUAL;
    commit(selector, &plans[0], condition);
    commit(selector, &plans[1], condition ^ 1);
    *selection = (Selection){selector->code, comparison ? 2 : 1};
    return !selector->has_failed;
}

static bool only_sets(const Arm *arm, int64_t value)
{
    const Instruction *only = arm->instructions;
    if (arm->count != 1 || only->shape->operands[0].size < CLEARING_WRITE_BYTES)
        return false;
    if (only->shape->operation == OP_CLEAR)
        return value == 0;
    return only->shape->operation == OP_MOVE &&
           only->shape->operands[1].kind == OPERAND_IMMEDIATE &&
           shape_immediate(only->shape, only->bytes) == value;
}

/* A choice between 1 and 0 takes no spare register. */
static bool select_truth(Selector *selector, const Arm *yes, const Arm *no, Selection *selection)
{
    if (!only_sets(yes, 1) || !only_sets(no, 0) || ((yes->writes ^ no->writes) & GENERAL_REGISTERS))
        return false;
    Register reg = yes->instructions->shape->operands[0].reg;
    snippet_add(&selector->code, encode_constant(reg, 0));
    snippet_add(&selector->code, encode_set_if(yes->condition, reg));
    *selection = (Selection){selector->code, 1};
    return true;
}

bool write_selection(PassRun *run, const Fork *fork, Selection *selection)
{
    const Arm *arms = fork->arms;
    if (((arms[0].writes | arms[1].writes) & ARITHMETIC_FLAGS) &&
        ((arms[0].reads | arms[1].reads | fork->live) & ARITHMETIC_FLAGS))
        return false;
    bool found = false;
    for (uint32_t first = 0; first < COUNT(fork->arms); first++) {
        Selector selector = {&run->liveness, fork,
                             .code = snippet_at(run->function, block_last(fork->head)->frame)};
        Selection next;
        if ((select_truth(&selector, &arms[first], &arms[!first], &next) ||
             select_in_order(&selector, &arms[first], &arms[!first], &next)) &&
            (!found || next.code.instructions.count < selection->code.instructions.count)) {
            *selection = next;
            found = true;
        }
    }
    return found;
}
