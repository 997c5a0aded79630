/* guard_tables.c - a jump through a table of labels has no table of its own if its index has no
 * proved bound, and goes by way of the original code. With a test of the index it can have one. */
#include "base/map.h"
#include "code/constants.h"
#include "code/jump_tables.h"
#include "passes/passes.h"

static const double LEAST_HEAT = 1;

typedef struct {
    BlockId block;
    uint32_t load;     /* its position */
    Table table;       /* with no entries yet */
    Dispatch dispatch; /* with the old one's block */
    bool is_done;
} Finding;

/* The position of the instruction that reads the target, if nothing else sees that. */
static uint32_t find_load(const Block *block)
{
    uint32_t position = block->instruction_count - 1;
    Operand target = block_last(block)->shape->operands[0];
    if (target.kind == OPERAND_MEMORY)
        return position;
    while (position-- > 0) {
        const Shape *shape = block->instructions[position].shape;
        if ((shape->reads | shape->writes) & REGISTER_BIT(target.reg))
            return shape->operation == OP_MOVE && shape->operands[0].reg == target.reg &&
                           shape->operands[0].size == WORD_BYTES
                       ? position
                       : NO_INDEX;
    }
    return NO_INDEX;
}

static bool locate_table(Search *search, Finding *finding)
{
    const Function *function = search->function;
    const Instruction *load =
        &function_block(function, finding->block)->instructions[finding->load];
    const Shape *shape = load->shape;
    bool is_relative = function->program->module->position_independent;
    Constant base = {.is_known = !is_relative};
    if (shape->index == NO_REGISTER || shape->scale != WORD_BYTES || shape->segment ||
        shape->narrow_address || load->reference != REFERENCE_NONE)
        return false;
    if (shape->base != NO_REGISTER)
        base = search_constant(search, (Point){finding->block, finding->load}, shape->base);
    finding->table =
        (Table){.original = base.value + (uint64_t)shape_displacement(shape, load->bytes),
                .anchor = is_relative ? base.value : 0,
                .entry_size = WORD_BYTES};
    finding->dispatch.base_register = is_relative ? shape->base : NO_REGISTER;
    return base.is_known && !base.through_stack;
}

/* As far as they are constant, and lead where the jump is known to go. Their edges count from the
 * dispatch's first. */
static void read_entries(const Function *function, const Block *dispatch, Table *table)
{
    const Module *module = function->program->module;
    IndexMap edge_to = {0};
    for (uint32_t i = 0; i + 1 < dispatch->edge_count; i++) {
        const Block *label = function_block(function, block_edge(function, dispatch, i)->to);
        if (label->is_transfer_point)
            map_put(function->arena, &edge_to, label->address, i);
    }
    for (uint64_t at = table->original, target;
         module_is_constant(module, (AddressRange){at, at + WORD_BYTES}) &&
         read_table_pointer(module, at, &target) && map_get(&edge_to, target) != NO_INDEX;
         at += WORD_BYTES)
        vec_push(function->arena, &table->entries, (TableEntry){target, map_get(&edge_to, target)});
}

static bool has_no_table(const Function *function, BlockId id)
{
    VEC_EACH (dispatch, &function->dispatches)
        if (dispatch->block == id)
            return dispatch->table == NO_INDEX;
    return false;
}

static bool find_table(const PassRun *run, Search *search, Liveness *liveness, BlockId id,
                       Finding *finding)
{
    const Function *function = run->function;
    const Block *block = function_block(function, id);
    if (block->end != END_INDIRECT_JUMP || heat_of(run, block->count) < LEAST_HEAT ||
        !has_no_table(function, block_edge(function, block, 0)->to) || !block_can_be_copied(block))
        return false;
    *finding = (Finding){.block = id,
                         .load = find_load(block),
                         .dispatch = {.block = block_edge(function, block, 0)->to,
                                      .target_register = block_last(block)->shape->operands[0].reg,
                                      .offset_register = NO_REGISTER}};
    if (!search->function) {
        *search = search_begin(function);
        *liveness = liveness_compute(function, LIVENESS_SAFE);
    }
    return finding->load != NO_INDEX &&
           !(live_at(liveness, block, finding->load) & ARITHMETIC_FLAGS) &&
           locate_table(search, finding);
}

static bool is_alike(const Finding *a, const Finding *b)
{
    return a->table.original == b->table.original && a->table.anchor == b->table.anchor &&
           a->dispatch.target_register == b->dispatch.target_register &&
           a->dispatch.base_register == b->dispatch.base_register &&
           a->dispatch.block == b->dispatch.block;
}

/* The copy of the dispatch keeps all its edges, so that the counts still add up. */
static BlockId add_dispatch(Function *function, const Finding *finding, uint64_t count)
{
    Dispatch dispatch = finding->dispatch;
    dispatch.block = function_copy_block(function, dispatch.block, count);
    dispatch.table = function->tables.count;
    VEC_EACH (entry, &finding->table.entries)
        entry->edge += function_block(function, dispatch.block)->first_edge;
    vec_push(function->arena, &function->tables, finding->table);
    vec_push(function->arena, &function->dispatches, dispatch);
    return dispatch.block;
}

static void add_guard(PassRun *run, const Finding *finding, BlockId dispatch, uint32_t bound)
{
    Function *function = run->function;
    BlockId beyond = function_split_block(function, finding->block, finding->load);
    BlockId within = function_copy_block(function, beyond, function_block(function, beyond)->count);
    Block *jump = function_block(function, within);
    jump->table_load = jump->instruction_count - 1;
    block_edge(function, jump, 0)->to = dispatch;
    Snippet test = snippet_at(function, jump->frame);
    snippet_add(&test, encode_compare_short(jump->instructions->shape->index, (int32_t)bound));
    snippet_add(&test, encode_branch(CONDITION_ABOVE_OR_EQUAL, true, 0));
    pass_changed(run, jump->count);
    block_end_with_branch(function, finding->block, &test, (Edge){beyond, 0},
                          (Edge){within, jump->count});
}

static void guard_all_alike(PassRun *run, Finding *first, const Finding *end)
{
    Function *function = run->function;
    uint64_t count = 0;
    for (const Finding *each = first; each < end; each++)
        if (is_alike(first, each))
            count += block_edge(function, function_block(function, each->block), 0)->count;
    read_entries(function, function_block(function, first->dispatch.block), &first->table);
    uint32_t bound = first->table.entries.count;
    BlockId dispatch = bound ? add_dispatch(function, first, count) : NO_INDEX;
    for (Finding *each = first; each < end; each++) {
        each->is_done |= is_alike(first, each);
        if (bound && is_alike(first, each))
            add_guard(run, each, dispatch, bound);
    }
}

static void guard_tables(PassRun *run)
{
    Function *function = run->function;
    uint32_t first_new = function->dispatches.count;
    VEC(Finding) findings = {0};
    Search search = {0};
    Liveness liveness;
    Finding found;
    for (BlockId id = 0; id < function->blocks.count && function->dispatches.count; id++)
        if (find_table(run, &search, &liveness, id, &found))
            vec_push(function->arena, &findings, found);
    VEC_EACH (finding, &findings)
        if (!finding->is_done)
            guard_all_alike(run, finding, finding_end);
    if (function->dispatches.count > first_new)
        redirect_tables_from(function, first_new);
}

const Pass GUARD_TABLES = {"guard-tables", "tests a computed goto's index, to give it a new table",
                           0, 0, guard_tables};
