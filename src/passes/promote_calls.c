/* promote_calls.c - tests whether a pointer has its usual value, and then calls that directly. */
#include "passes/pass.h"
#include "profile/counts.h"

enum { MAX_TARGETS = 4 };

/* Of the calls that earlier tests have left; and in a million instructions. */
static const double LEAST_SHARE = 0.3, LEAST_HEAT = 0.05;

typedef struct {
    uint64_t address, count, all;
} Favourite;

/* Of the targets after `before` in the order of their counts, or of all if that is zeroed. */
static Favourite find_favourite(const Block *block, Favourite before)
{
    Favourite best = {0};
    for (const ProfileTarget *target = block->targets;
         target < block->targets + block->target_count; target++) {
        if (before.count && (target->count > before.count ||
                             (target->count == before.count && target->target <= before.address)))
            continue;
        best.all = count_sum(best.all, target->count);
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

static bool fits_immediate(const Function *function, uint64_t address)
{
    return !function->program->module->position_independent && address <= INT32_MAX;
}

/* r11, if it holds nothing for the function, for its callers or for whatever the pointer leads to.
 * Compilers give r10 static chains, and keep values there across preserve_most functions. */
static Register find_scratch(const PassRun *run, const Block *block, RegisterSet live_after)
{
    const Function *function = run->function;
    const Spares *spares = &run->module->spares;
    const Program *program = function->program;
    const Region *usual = program_entry_at(program, find_favourite(block, (Favourite){0}).address);
    RegisterSet spare = spares->unkept[region_number(program, function->entry)];
    if (usual) /* No caller can count on what the usual target changes. */
        spare |= spares->spoilt[region_number(program, usual)];
    spare &= ~spares->taken_by_pointers & ~block_last(block)->shape->reads & ~live_after;
    for (uint32_t i = 0; i < block->instruction_count; i++)
        spare &= ~block->instructions[i].shape->writes;
    return spare & REGISTER_BIT(R11) ? R11 : NO_REGISTER;
}

static void add_comparison(Snippet *test, const Instruction *transfer, uint64_t address,
                           Register scratch)
{
    const Shape *shape = transfer->shape;
    Register pointer = shape->operands[0].reg;
    if (fits_immediate(test->function, address)) {
        MemoryOperand memory = memory_operand_of(shape, transfer->bytes);
        snippet_add_reference(test,
                              shape->has_memory_operand
                                  ? encode_compare_word(memory, (int32_t)address)
                                  : encode_compare(pointer, (int32_t)address),
                              transfer->reference, transfer->target);
        return;
    }
    snippet_add_reference(test, encode_memory(MEMORY_LOAD_ADDRESS, scratch, memory_at(RIP, 0)),
                          REFERENCE_ORIGINAL, address);
    if (shape->has_memory_operand)
        snippet_add_with_operand(test, MEMORY_COMPARE, scratch, transfer);
    else
        snippet_add(test, encode_compare_registers(scratch, pointer));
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
static BlockId promote(PassRun *run, BlockId id, Favourite favourite, Register scratch)
{
    Function *function = run->function;
    const Block *block = function_block(function, id);
    uint64_t count = scaled_count(block->count, favourite.count, favourite.all);
    Snippet test = snippet_at(function, block_last(block)->frame);
    add_comparison(&test, block_last(block), favourite.address, scratch);
    snippet_add(&test, encode_branch(CONDITION_NOT_EQUAL, true, 0));

    BlockId miss = function_split_block(function, id, block->instruction_count - 1);
    BlockId hit = function_copy_block(function, miss, count);
    make_direct(function, function_block(function, hit), favourite.address);
    block_end_with_branch(function, id, &test, (Edge){miss, function_block(function, miss)->count},
                          (Edge){hit, count});
    function->unsure |= CALLER_SAVED; /* The scratch, and what a longer call had until its end. */
    pass_changed(run, count);
    return miss;
}

static void promote_site(PassRun *run, BlockId id, Register scratch)
{
    Function *function = run->function;
    Favourite favourite = {0};
    bool is_promoted = false;
    for (int i = 0; i < MAX_TARGETS; i++) {
        const Block *block = function_block(function, id);
        favourite = find_favourite(block, favourite);
        if ((double)favourite.count < LEAST_SHARE * (double)favourite.all ||
            heat_of(run, block->count) < LEAST_HEAT ||
            (scratch == NO_REGISTER && !fits_immediate(function, favourite.address)) ||
            !can_call_directly(function->program, favourite.address))
            break;
        id = promote(run, id, favourite, scratch);
        is_promoted = true;
    }
    if (is_promoted)
        function_block(function, id)->target_count = 0;
}

typedef struct {
    BlockId id;
    Register scratch;
} Site;

static bool is_candidate(const PassRun *run, const Block *block)
{
    return (block->end == END_INDIRECT_CALL || block->end == END_INDIRECT_TAIL) &&
           block->target_count && heat_of(run, block->count) >= LEAST_HEAT;
}

/* The test changes the flags, which assembly code may pass through a pointer's call. */
static bool may_pass_flags(const PassRun *run)
{
    const Region *entry = run->function->entry;
    return entry->takes_flags || entry->returns_flags ||
           (run->module->spares.taken_by_pointers & ARITHMETIC_FLAGS);
}

static void promote_calls(PassRun *run)
{
    Function *function = run->function;
    VEC(Site) sites = {0};
    Liveness own_reads = {0};
    for (BlockId id = 0; id < function->blocks.count && !may_pass_flags(run); id++) {
        const Block *block = function_block(function, id);
        if (!is_candidate(run, block))
            continue;
        if (!own_reads.function)
            own_reads = liveness_compute(function, LIVENESS_OWN_READS);
        RegisterSet live_after = live_at_end(&own_reads, block);
        if (!(live_after & ARITHMETIC_FLAGS))
            vec_push(function->arena, &sites, (Site){id, find_scratch(run, block, live_after)});
    }
    VEC_EACH (site, &sites)
        promote_site(run, site->id, site->scratch);
}

const Pass PROMOTE_CALLS = {"promote-calls",
                            "tests for a pointer's usual target, to call it directly", 0, 0,
                            promote_calls};
