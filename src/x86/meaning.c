#include "x86/meaning.h"

#include <Zydis/Zydis.h>

enum {
    PARITY_FLAG = CARRY_FLAG << 1,
    ZERO_FLAG = CARRY_FLAG << 3,
    SIGN_FLAG = CARRY_FLAG << 4,
    OVERFLOW_FLAG = CARRY_FLAG << 5,
    RESULT_FLAGS = PARITY_FLAG | ZERO_FLAG | SIGN_FLAG,
    LOGIC_FLAGS = ARITHMETIC_FLAGS & ~AUXILIARY_FLAG,
};

static const Operand ABSENT = {OPERAND_OTHER, NO_REGISTER, 0};

/* Valgrind takes an exchange of a register with itself for a request. */
bool shape_does_anything(const Shape *shape)
{
    return shape_is_call(shape) || shape->flow >= FLOW_SYSTEM || shape_is_barrier(shape) ||
           shape->implausible || shape->category == ZYDIS_CATEGORY_VTX ||
           shape->category == ZYDIS_CATEGORY_SGX ||
           (shape->operation == OP_EXCHANGE && shape->operands[0].reg == shape->operands[1].reg);
}

RegisterSet false_dependences(const Shape *shape)
{
    return shape->opcode == ZYDIS_MNEMONIC_POPCNT ? shape->writes & GENERAL_REGISTERS : 0;
}

typedef enum {
    TAKES_TWO,
    TAKES_SOURCE,
    TAKES_NOTHING,
    TAKES_TWO_FOR_FLAGS,
    TAKES_NUMBER,       /* the destination, and `number` */
    TAKES_NUMBER_FIRST, /* the other way round */
} Inputs;

typedef struct {
    uint8_t deed, inputs;
    int8_t number;
    RegisterSet like_comparison, like_test;
} Recipe;

static Recipe recipe_for(const Shape *shape)
{
    switch (shape->opcode) {
    case ZYDIS_MNEMONIC_MOV:
    case ZYDIS_MNEMONIC_MOVZX:
        return (Recipe){DOES_MOVE, TAKES_SOURCE, 0, 0, 0};
    case ZYDIS_MNEMONIC_MOVSX:
    case ZYDIS_MNEMONIC_MOVSXD:
    case ZYDIS_MNEMONIC_CWDE:
    case ZYDIS_MNEMONIC_CDQE:
        return (Recipe){DOES_SIGN_EXTEND, TAKES_SOURCE, 0, 0, 0};
    case ZYDIS_MNEMONIC_LEA:
        return (Recipe){DOES_ADDRESS, TAKES_NOTHING, 0, 0, 0};
    case ZYDIS_MNEMONIC_ADD:
        return (Recipe){DOES_ADD, TAKES_TWO, 0, 0, RESULT_FLAGS};
    case ZYDIS_MNEMONIC_INC:
        return (Recipe){DOES_ADD, TAKES_NUMBER, 1, 0, RESULT_FLAGS};
    case ZYDIS_MNEMONIC_SUB:
        return (Recipe){DOES_SUBTRACT, TAKES_TWO, 0, ARITHMETIC_FLAGS, RESULT_FLAGS};
    case ZYDIS_MNEMONIC_DEC:
        return (Recipe){DOES_SUBTRACT, TAKES_NUMBER, 1, FLAGS_THAT_INCREMENT_SETS, RESULT_FLAGS};
    case ZYDIS_MNEMONIC_NEG:
        return (Recipe){DOES_SUBTRACT, TAKES_NUMBER_FIRST, 0, ARITHMETIC_FLAGS, RESULT_FLAGS};
    case ZYDIS_MNEMONIC_CMP:
        return (Recipe){DOES_SUBTRACT, TAKES_TWO_FOR_FLAGS, 0, ARITHMETIC_FLAGS, 0};
    case ZYDIS_MNEMONIC_AND:
        return (Recipe){DOES_AND, TAKES_TWO, 0, 0, LOGIC_FLAGS};
    case ZYDIS_MNEMONIC_TEST:
        return (Recipe){DOES_AND, TAKES_TWO_FOR_FLAGS, 0, 0, LOGIC_FLAGS};
    case ZYDIS_MNEMONIC_OR:
        return (Recipe){DOES_OR, TAKES_TWO, 0, 0, LOGIC_FLAGS};
    case ZYDIS_MNEMONIC_XOR:
        return (Recipe){DOES_XOR, TAKES_TWO, 0, 0, LOGIC_FLAGS};
    case ZYDIS_MNEMONIC_NOT:
        return (Recipe){DOES_XOR, TAKES_NUMBER, -1, 0, 0};
    case ZYDIS_MNEMONIC_IMUL:
        return (Recipe){DOES_MULTIPLY, TAKES_TWO, 0, 0, 0};
    case ZYDIS_MNEMONIC_SHL:
        return (Recipe){DOES_SHIFT_LEFT, TAKES_TWO, 0, 0, RESULT_FLAGS};
    case ZYDIS_MNEMONIC_SHR:
        return (Recipe){DOES_SHIFT_RIGHT, TAKES_TWO, 0, 0, RESULT_FLAGS};
    case ZYDIS_MNEMONIC_SAR:
        return (Recipe){DOES_SHIFT_SIGNED, TAKES_TWO, 0, 0, RESULT_FLAGS};
    case ZYDIS_MNEMONIC_ADC:
    case ZYDIS_MNEMONIC_SBB:
    case ZYDIS_MNEMONIC_MUL:
    case ZYDIS_MNEMONIC_CDQ:
    case ZYDIS_MNEMONIC_CQO:
    case ZYDIS_MNEMONIC_BSWAP:
    case ZYDIS_MNEMONIC_BSF:
    case ZYDIS_MNEMONIC_BSR:
    case ZYDIS_MNEMONIC_ROL:
    case ZYDIS_MNEMONIC_ROR:
        return (Recipe){.deed = DOES_COMPUTE};
    default:
        if (shape->category == ZYDIS_CATEGORY_SETCC)
            return (Recipe){DOES_SET_IF, TAKES_NOTHING, 0, 0, 0};
        return (Recipe){.deed = shape->operation == OP_MOVE_IF ? DOES_MOVE_IF : DOES_OTHER};
    }
}

static void take_inputs(Meaning *meaning, Recipe recipe)
{
    Operand number = {OPERAND_IMMEDIATE, NO_REGISTER, meaning->size};
    switch (recipe.inputs) {
    case TAKES_NOTHING:
        meaning->left = meaning->right = ABSENT;
        break;
    case TAKES_SOURCE:
        meaning->left = ABSENT;
        break;
    case TAKES_TWO_FOR_FLAGS:
        meaning->to = ABSENT;
        break;
    case TAKES_NUMBER:
    case TAKES_NUMBER_FIRST:
        meaning->immediate = (int64_t)recipe.number;
        meaning->left = recipe.inputs == TAKES_NUMBER ? meaning->to : number;
        meaning->right = recipe.inputs == TAKES_NUMBER ? number : meaning->to;
        break;
    default:
        break;
    }
}

/* A shift by nothing keeps the flags. */
static void mind_shift(Meaning *meaning, const Shape *shape)
{
    if (shape->shifts_by_constant && !shape->immediate_size)
        meaning->immediate = 1;
    if (!shape->shifts_by_constant || !(meaning->immediate & shift_count_mask(meaning->size)))
        meaning->like_test = 0;
}

/* Leaves out the product in two registers, and rare forms. */
static bool is_followed(const Shape *shape, uint8_t deed)
{
    Operand to = shape->operands[0];
    if (deed == DOES_MULTIPLY)
        return operand_is_register(to, sizeof(uint16_t)) &&
               (shape->writes & GENERAL_REGISTERS) == REGISTER_BIT(to.reg);
    if (deed == DOES_SIGN_EXTEND)
        return shape->operands[1].size < to.size;
    return deed != DOES_ADDRESS || !shape->narrow_address;
}

Meaning meaning_of(const Shape *shape, const uint8_t *bytes)
{
    Meaning unknown = {DOES_ANYTHING, 0, ABSENT, ABSENT, ABSENT, 0, 0, 0};
    if (shape_does_anything(shape))
        return unknown;
    Recipe recipe = recipe_for(shape);
    Operand first = shape->operands[0], second = shape->operands[1];
    bool takes_second = recipe.inputs != TAKES_NOTHING && recipe.inputs < TAKES_NUMBER;
    bool is_odd = first.kind == OPERAND_OTHER || (takes_second && second.kind == OPERAND_OTHER);
    unknown.deed = recipe.deed == DOES_OTHER || (is_odd && shape->operation == OP_MOVE)
                       ? DOES_OTHER /* It may be a segment register. */
                       : DOES_COMPUTE;
    if (recipe.deed <= DOES_COMPUTE || is_odd || !is_followed(shape, recipe.deed))
        return unknown;

    Meaning meaning = {recipe.deed,
                       first.size,
                       first,
                       first,
                       second,
                       shape_immediate(shape, bytes),
                       recipe.like_comparison,
                       recipe.like_test};
    take_inputs(&meaning, recipe);
    if (meaning.deed >= DOES_SHIFT_LEFT)
        mind_shift(&meaning, shape);
    if (meaning.deed == DOES_MULTIPLY && shape->immediate_size) {
        meaning.left = second;
        meaning.right = (Operand){OPERAND_IMMEDIATE, NO_REGISTER, meaning.size};
    }
    return meaning;
}

/* The bits of an outcome's number are the flags. */
#define WITH_CARRY 0xaaaaaaaaU
#define WITH_PARITY 0xccccccccU
#define WITH_ZERO 0xf0f0f0f0U
#define WITH_SIGN 0xff00ff00U
#define WITH_OVERFLOW 0xffff0000U
#define WITH_LESS (WITH_SIGN ^ WITH_OVERFLOW)

static const struct {
    Outcomes outcomes;
    RegisterSet flags;
} CONDITIONS[] = {
    {WITH_OVERFLOW, OVERFLOW_FLAG},
    {WITH_CARRY, CARRY_FLAG},
    {WITH_ZERO, ZERO_FLAG},
    {WITH_CARRY | WITH_ZERO, CARRY_FLAG | ZERO_FLAG},
    {WITH_SIGN, SIGN_FLAG},
    {WITH_PARITY, PARITY_FLAG},
    {WITH_LESS, SIGN_FLAG | OVERFLOW_FLAG},
    {WITH_LESS | WITH_ZERO, SIGN_FLAG | OVERFLOW_FLAG | ZERO_FLAG},
};

Outcomes outcomes_where(uint8_t condition)
{
    Outcomes outcomes = CONDITIONS[condition / 2].outcomes;
    return condition % 2 ? ~outcomes : outcomes;
}

RegisterSet flags_tested_by(uint8_t condition)
{
    return CONDITIONS[condition / 2].flags;
}

Outcomes comparison_outcomes(void)
{
    return ~WITH_ZERO | (WITH_PARITY & ~(WITH_CARRY | WITH_SIGN | WITH_OVERFLOW));
}

static Outcomes mirrored_order(Outcomes outcomes, Outcomes lower)
{
    Outcomes higher = ~(lower | WITH_ZERO);
    return (outcomes & lower ? higher : 0) | (outcomes & higher ? lower : 0) |
           (outcomes & WITH_ZERO ? WITH_ZERO : 0);
}

Outcomes mirrored_outcomes(Outcomes outcomes)
{
    return comparison_outcomes() & mirrored_order(outcomes, WITH_CARRY) &
           mirrored_order(outcomes, WITH_LESS);
}

Encoding encode_clear(Register reg)
{
    uint8_t registers = (uint8_t)(0xc0 | (reg & 7) << 3 | (reg & 7));
    return reg < R8 ? (Encoding){2, {0x31, registers}} : (Encoding){3, {0x45, 0x31, registers}};
}
