/* promote_cases.c - tests for a switch's hot case before reading its table. */
#include "passes/pass.h"

enum { MAX_CASES = 2 };

/* Of the switch's runs; and in a million instructions. */
static const double LEAST_SHARE = 0.6, LEAST_HEAT = 10;

static uint32_t find_table_load(const Block *block)
{
    for (uint32_t i = block->instruction_count; i-- > 0;)
        if (block->instructions[i].reference == REFERENCE_TABLE_SHIFT)
            return i;
    return NO_INDEX;
}

/* NO_INDEX unless just one entry leads along the edge. */
static uint32_t only_index(const Table *table, uint32_t edge)
{
    uint32_t found = NO_INDEX;
    for (uint32_t i = 0; i < table->entries.count; i++)
        if (table->entries.items[i].edge == edge) {
            if (found != NO_INDEX)
                return NO_INDEX;
            found = i;
        }
    return found;
}

/* Collects what runs between the load and the jump, other than the making of the target. The
 * dispatch's edges restore any register of that kind that is still wanted. */
static bool find_other_work(const Block *block, uint32_t load, Snippet *others)
{
    RegisterSet of_target = block->instructions[load].shape->writes;
    for (uint32_t i = load + 1; i + 1 < block->instruction_count; i++) {
        const Instruction *instruction = &block->instructions[i];
        const Shape *shape = instruction->shape;
        if (shape->reads & of_target) {
            if (shape->access_count ||
                (shape->operation != OP_ADD && shape->operation != OP_LOAD_ADDRESS &&
                 shape->operation != OP_SIGN_EXTEND))
                return false;
            of_target |= shape->writes;
        } else {
            of_target &= ~shape->kills;
            vec_push(others->function->arena, &others->instructions, *instruction);
        }
    }
    return block_can_be_copied(block);
}

/* Returns the block that now has the load. */
static BlockId test_first(PassRun *run, BlockId id, uint32_t load, uint32_t edge, uint32_t index,
                          const Snippet *others)
{
    Function *function = run->function;
    BlockId rest = function_split_block(function, id, load);
    Block *jump = function_block(function, rest);
    Edge *onward = block_edge(function, jump, 0), *taken = &function->edges.items[edge];
    Block *dispatch = function_block(function, onward->to);
    Edge hot = {taken->to, scaled_count(MIN(MIN(onward->count, jump->count), dispatch->count),
                                        MIN(taken->count, dispatch->count), dispatch->count)};
    jump->count -= hot.count;
    onward->count -= hot.count;
    dispatch->count -= hot.count;
    taken->count -= hot.count;

    Snippet test = snippet_at(function, jump->frame);
    snippet_add(&test, encode_compare_short(jump->instructions->shape->index, (int32_t)index));
    snippet_add(&test, encode_branch(CONDITION_EQUAL, true, 0));
    Edge miss = {rest, jump->count};
    Block like = *jump;
    like.count = hot.count;
    BlockId hit = function_add_block(function, &like, END_FALL, 1);
    block_splice(function_block(function, hit), 0, 0, others);
    *block_edge(function, function_block(function, hit), 0) = hot;
    block_end_with_branch(function, id, &test, (Edge){hit, hot.count}, miss);
    pass_changed(run, hot.count);
    return rest;
}

static BlockId promote_case(PassRun *run, BlockId id)
{
    Function *function = run->function;
    const Block *block = function_block(function, id);
    uint32_t load = block->end == END_INDIRECT_JUMP ? find_table_load(block) : NO_INDEX;
    if (load == NO_INDEX || heat_of(run, block->count) < LEAST_HEAT)
        return NO_INDEX;
    pass_provide(run, LIVENESS); /* From before the first change, which adds no reads. */
    const Instruction *read = &block->instructions[load];
    const Table *table = &function->tables.items[read->target];
    const Block *dispatch = function_block(function, block_edge(function, block, 0)->to);
    uint32_t edge = likeliest_edge(function, dispatch), index = only_index(table, edge);
    Snippet others = snippet_at(function, read->frame);
    if (index == NO_INDEX || read->shape->scale != table->entry_size ||
        (double)function->edges.items[edge].count <= LEAST_SHARE * (double)dispatch->count ||
        (live_at(&run->liveness, block, load) & ARITHMETIC_FLAGS) ||
        !find_other_work(block, load, &others))
        return NO_INDEX;
    return test_first(run, id, load, edge, index, &others);
}

static void promote_cases(PassRun *run)
{
    if (run->function->tables.count == 0)
        return;
    for (BlockId id = 0, count = run->function->blocks.count; id < count; id++)
        for (BlockId jump = id, cases = 0; cases < MAX_CASES && jump != NO_INDEX; cases++)
            jump = promote_case(run, jump);
}

const Pass PROMOTE_CASES = {"promote-cases", "tests for a switch's hot case before its table",
                            LIVENESS, 0, promote_cases};
