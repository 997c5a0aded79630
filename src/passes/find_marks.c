/* find_marks.c - an access passes a mark if the backward search finds that mark's address. */
#include "code/addresses.h"
#include "passes/marks.h"
#include "x86/encode.h"

/* Unlike jumps through tables, loads through a long-lived register are many. */
enum { BUDGET_FACTOR = 32 };

static Mention mention_by_number(const Module *module, const MarkVariables *variables,
                                 uint64_t number, bool is_accessed)
{
    uint32_t variable = mark_variable_around(variables, number);
    if (variable != NO_INDEX && variables->items[variable].address == number)
        return (Mention){variable, MENTION_DOUBTFUL};
    if (variable != NO_INDEX || !range_contains(module->image, number))
        return (Mention){variable, is_accessed ? MENTION_ACCESS : MENTION_ADDRESS};
    uint64_t entry;
    if (read_fixed_number(module, number, sizeof(uint64_t), &entry))
        variable = mark_variable_around(variables, entry);
    if (variable != NO_INDEX)
        return (Mention){variable, MENTION_ADDRESS};
    if (!is_accessed && read_fixed_number(module, number, sizeof(int32_t), &entry))
        variable = mark_variable_around(variables, number + entry); /* a table of distances */
    return (Mention){variable, MENTION_DOUBTFUL};
}

Mention mention_in(const Module *module, const MarkVariables *variables, const Shape *shape,
                   const uint8_t *bytes, uint64_t address)
{
    bool is_accessed = shape->access_count > 0;
    if (shape->base == RIP)
        return mention_by_number(module, variables, shape_target(shape, bytes, address),
                                 is_accessed);
    Mention mention = {NO_INDEX, 0};
    uint64_t immediate = (uint64_t)shape_immediate(shape, bytes);
    if (shape->immediate_size == sizeof(uint64_t)) /* The large code model counts from there. */
        mention = mention_by_number(module, variables,
                                    module_dynamic_value(module, DT_PLTGOT) + immediate, false);
    if (module->position_independent || shape->flow != FLOW_NEXT || shape->operation == OP_SITE)
        return mention;
    if (mention.variable == NO_INDEX)
        mention = mention_by_number(module, variables, immediate, false);
    return mention.variable != NO_INDEX
               ? mention
               : mention_by_number(module, variables, (uint64_t)shape_displacement(shape, bytes),
                                   is_accessed);
}

Mentions function_mentions(const Function *function, const MarkVariables *variables, Arena *arena)
{
    Mentions mentions = {0};
    VEC_EACH (block, &function->blocks)
        for (uint32_t i = 0; i < block->instruction_count; i++) {
            const Instruction *instruction = &block->instructions[i];
            Mention mention = mention_in(function->program->module, variables, instruction->shape,
                                         instruction->bytes, instruction->origin);
            if (mention.variable != NO_INDEX && instruction->origin)
                vec_push(arena, &mentions, mention);
        }
    return mentions;
}

static bool may_pass_mark(const Instruction *instruction, bool holds_addresses)
{
    const Shape *shape = instruction->shape;
    if (!shape->has_memory_operand || shape->access_count != 1 || shape->flow != FLOW_NEXT ||
        (shape->index != NO_REGISTER && shape->scale != 1) || shape->base == RSP ||
        shape_memory_size(shape) != (shape->writes_memory ? sizeof(uint64_t) : sizeof(uint32_t)))
        return false;
    return shape->base >= REGISTER_COUNT ||
           (holds_addresses &&
            (uint64_t)shape_displacement(shape, instruction->bytes) < sizeof(MarkLayout));
}

/* False if that is no access which the macros make. */
static bool kind_of_site(const MarkVariable *variable, uint64_t field, bool stores, uint8_t *kind)
{
    bool is_real = field == offsetof(MarkLayout, real);
    switch (variable->kind) {
    case VARIABLE_VALUE:
        *kind = is_real ? SITE_POINT_REAL : SITE_POINT_INTEGER;
        return stores && (is_real || field == offsetof(MarkLayout, integer));
    case VARIABLE_SCOPE_END:
        *kind = SITE_END_OF_REGISTER;
        return stores && field == offsetof(MarkLayout, integer);
    case VARIABLE_POINT:
        *kind = SITE_POINT;
        break;
    default:
        *kind = variable->kind == VARIABLE_END ? SITE_END : SITE_BEGIN;
    }
    return !stores && field == offsetof(MarkLayout, key);
}

static MarkAccess access_at(Search *search, Point point, const MarkVariables *variables)
{
    const Instruction *instruction =
        &function_block(search->function, point.block)->instructions[point.position];
    Possible addresses = search_addresses(search, point);
    MarkAccess access = {.origin = instruction->origin, .only_marks = addresses.is_complete};
    VEC_EACH (address, &addresses.values) {
        MarkUse use = {*address, mark_variable_around(variables, *address), 0};
        const MarkVariable *variable =
            use.variable == NO_INDEX ? NULL : &variables->items[use.variable];
        if (variable && kind_of_site(variable, *address - variable->address,
                                     instruction->shape->writes_memory, &use.kind))
            vec_push(search->function->arena, &access.uses, use);
        else
            access.only_marks = false;
    }
    return access;
}

/* A store that may be of something else stays, and is made a second time for the site. One that
 * pops the x87 stack cannot be. */
static bool can_convert(const MarkAccess *access, const Instruction *instruction)
{
    enum { X87_BYTES = 10 };
    const Shape *shape = instruction->shape;
    if (access->uses.count == 0 || !shape->writes_memory)
        return access->uses.count > 0;
    return (access->only_marks || shape->operands[1].size != X87_BYTES) &&
           encode_on_stack(shape, instruction->bytes).length;
}

MarkAccesses find_marks(const Function *function, const MarkVariables *variables,
                        const Mentions *mentions)
{
    MarkAccesses accesses = {0};
    bool holds_addresses = false;
    VEC_EACH (mention, mentions)
        holds_addresses |= mention->kind != MENTION_ACCESS;
    Search search = search_begin(function);
    search.budget *= BUDGET_FACTOR;
    for (BlockId id = 0; id < function->blocks.count; id++) {
        const Block *block = function_block(function, id);
        for (uint32_t i = 0; i < block->instruction_count; i++) {
            if (!may_pass_mark(&block->instructions[i], holds_addresses))
                continue;
            MarkAccess access = access_at(&search, (Point){id, i}, variables);
            if (can_convert(&access, &block->instructions[i]))
                vec_push(function->arena, &accesses, access);
        }
    }
    vec_sort_by_address(&accesses);
    return search.budget ? accesses : (MarkAccesses){0};
}
