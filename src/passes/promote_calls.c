/* promote_calls.c - tests whether a pointer has its usual value, and then calls that directly. */
#include "passes/pass.h"

enum { MAX_TARGETS = 2 };

#define LEAST_SHARE knob("CALL_SHARE", 0.7)
#define LEAST_HEAT knob("CALL", 10)

typedef struct {
    uint64_t address, count, all;
} Favourite;

static Favourite find_favourite(const Block *block, uint64_t except)
{
    Favourite best = {0};
    for (const ProfileTarget *target = block->targets; target < block->targets + block->target_count;
         target++) {
        if (except && target->target == except)
            continue;
        best.all += target->count;
        if (target->count > best.count) {
            best.address = target->target;
            best.count = target->count;
        }
    }
    return best;
}

static bool can_call_directly(const Program *program, uint64_t address)
{
    const Region *callee = address ? program_entry_at(program, address) : NULL;
    return callee && !callee->takes_flags && !callee->uses_return_address;
}

static void add_comparison(Snippet *test, const Instruction *transfer, uint64_t address)
{
    const Shape *shape = transfer->shape;
    if (!test->function->program->module->position_independent && address <= INT32_MAX) {
        MemoryOperand memory = memory_operand_of(shape, transfer->bytes);
        snippet_add_reference(test,
                              shape->has_memory_operand
                                  ? encode_compare_word(memory, (int32_t)address)
                                  : encode_compare(shape->operands[0].reg, (int32_t)address),
                              transfer->reference, transfer->target);
        return;
    }
    bool saves = knob("PUSH", 0);
    Register scratch = shape->reads & REGISTER_BIT(R11) ? (shape->reads & REGISTER_BIT(R10) ? R9 : R10) : R11;
    if (saves)
        snippet_add(test, encode_push(scratch));
    snippet_add_reference(test, encode_memory(MEMORY_LOAD_ADDRESS, scratch, memory_at(RIP, 0)),
                          REFERENCE_ORIGINAL, address);
    if (shape->has_memory_operand)
        snippet_add_with_operand(test, MEMORY_COMPARE, scratch, transfer);
    else
        snippet_add(test, encode_compare_registers(scratch, shape->operands[0].reg));
    if (saves)
        snippet_add(test, encode_pop(scratch));
}

static void make_direct(Function *function, Block *block, uint64_t address)
{
    Snippet call = snippet_at(function, block->frame);
    if (block->end == END_INDIRECT_CALL)
        snippet_add_reference(&call, encode_call(), REFERENCE_FUNCTION, address);
    block_splice(block, 0, 1, &call);
    block->end = block->end == END_INDIRECT_CALL ? END_CALL : END_TAIL_CALL;
    block->callee = address;
    block->target_count = 0;
}

/* Returns the block that is left with the indirect transfer. */
static BlockId promote(PassRun *run, BlockId id, Favourite favourite)
{
    Function *function = run->function;
    const Block *block = function_block(function, id);
    uint64_t count = scaled_count(block->count, favourite.count, favourite.all);
    Snippet test = snippet_at(function, block_last(block)->frame);
    add_comparison(&test, block_last(block), favourite.address);
    snippet_add(&test, encode_branch(CONDITION_NOT_EQUAL, true, 0));

    BlockId miss = function_split_block(function, id, block->instruction_count - 1);
    BlockId hit = function_copy_block(function, miss, count);
    make_direct(function, function_block(function, hit), favourite.address);
    block_end_with_branch(function, id, &test, (Edge){miss, function_block(function, miss)->count},
                          (Edge){hit, count});
    pass_changed(run, count);
    return miss;
}

static void promote_site(PassRun *run, BlockId id)
{
    Function *function = run->function;
    Favourite favourite = {0};
    bool is_promoted = false;
    for (int i = 0; i < MAX_TARGETS; i++) {
        const Block *block = function_block(function, id);
        favourite = find_favourite(block, favourite.address);
        if ((double)favourite.count < LEAST_SHARE * (double)favourite.all ||
            heat_of(run, block->count) < LEAST_HEAT ||
            !can_call_directly(function->program, favourite.address))
            break;
        id = promote(run, id, favourite);
        is_promoted = true;
    }
    if (is_promoted)
        function_block(function, id)->target_count = 0;
}

static void promote_calls(PassRun *run)
{
    const Region *entry = run->function->entry;
    for (BlockId id = 0, count = run->function->blocks.count; id < count; id++) {
        const Block *block = function_block(run->function, id);
        bool may_carry_flags =
            block->end == END_INDIRECT_TAIL && (entry->takes_flags || entry->returns_flags);
        if ((block->end == END_INDIRECT_CALL || block->end == END_INDIRECT_TAIL) &&
            block->target_count && !may_carry_flags)
            promote_site(run, id);
    }
}

const Pass PROMOTE_CALLS = {"promote-calls", "tests for a pointer's usual target, to call it directly",
                            0, 0, promote_calls};
