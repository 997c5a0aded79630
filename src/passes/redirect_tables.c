/* redirect_tables.c - a copy's table holds what the original's does, but for the copy's blocks, so
 * only the load's displacement changes. The exception is a table of addresses in position-
 * independent code: the new one gets no relocations, so it holds distances from the load's base. */
#include "code/edit.h"
#include "code/liveness.h"
#include "passes/passes.h"

typedef struct {
    Function *function;
    Predecessors predecessors;
    Liveness liveness[2]; /* by LivenessKind; from before the first change */
} Redirector;

/* How one dispatch's jumps are rewritten. */
typedef struct {
    Dispatch dispatch;
    const Table *table;
    const Liveness *liveness;
    Register loaded; /* gets the table's entry; NO_REGISTER if the jump reads it from memory */
} Rewrite;

static void add_load(Snippet *snippet, const Rewrite *rewrite, MemoryForm form, Register reg,
                     const Instruction *load)
{
    Instruction source = *load;
    source.reference = REFERENCE_TABLE_SHIFT;
    source.target = rewrite->dispatch.table;
    snippet_add_with_operand(snippet, form, reg, &source);
}

static bool rewrite_load(const Rewrite *rewrite, Function *function, Block *block)
{
    uint32_t position = block->instruction_count - 1 - block->table_load;
    const Instruction *load = &block->instructions[position];
    Register reg = block->table_load ? load->shape->operands[0].reg : rewrite->loaded;
    Register base = rewrite->dispatch.base_register;
    Snippet snippet = snippet_at(function, load->frame);
    if (reg == NO_REGISTER) {
        add_load(&snippet, rewrite, MEMORY_JUMP, reg, load);
    } else if (reg == base) {
        if (live_at(rewrite->liveness, block, position + 1) & ARITHMETIC_FLAGS)
            return false;
        add_load(&snippet, rewrite, MEMORY_ADD_TO_REGISTER, reg, load);
    } else {
        add_load(&snippet, rewrite,
                 rewrite->table->entry_size == WORD_BYTES ? MEMORY_LOAD : MEMORY_LOAD_SIGNED_32,
                 reg, load);
        if (base != NO_REGISTER)
            snippet_add(&snippet,
                        encode_memory(MEMORY_LOAD_ADDRESS, reg, memory_indexed(base, reg, 1)));
    }
    block_splice(block, position, block->table_load > 0, &snippet);
    return true;
}

static void rewrite_jump(const Rewrite *rewrite, Function *function, Block *block)
{
    Snippet snippet = snippet_at(function, block_last(block)->frame);
    if (rewrite->loaded != NO_REGISTER)
        snippet_add(&snippet, encode_jump_to_register(rewrite->loaded));
    block_splice(block, block->instruction_count - 1, 1, &snippet);
}

static void add_address(Snippet *snippet, Register reg, uint64_t address)
{
    snippet_add_reference(snippet, encode_memory(MEMORY_LOAD_ADDRESS, reg, memory_at(RIP, 0)),
                          REFERENCE_ORIGINAL, address);
}

static bool is_live(RegisterSet live, Register reg)
{
    return reg != NO_REGISTER && (live & REGISTER_BIT(reg));
}

/* Whoever reads a register that the jump used must find the original's value there. */
static void restore_registers(const Rewrite *rewrite, Function *function, uint32_t edge)
{
    const Dispatch *dispatch = &rewrite->dispatch;
    BlockId to = function->edges.items[edge].to;
    uint64_t target = function_block(function, to)->address;
    RegisterSet live = rewrite->liveness->at_start[to];
    Snippet snippet = snippet_at(function, function_block(function, to)->frame);
    if (is_live(live, rewrite->loaded))
        add_address(&snippet, rewrite->loaded,
                    dispatch->target_register == NO_REGISTER ? rewrite->table->anchor : target);
    if (is_live(live, dispatch->offset_register))
        snippet_add(&snippet, encode_move_immediate(dispatch->offset_register,
                                                    (int32_t)(target - rewrite->table->anchor)));
    if (snippet.instructions.count) {
        BlockId id = function_split_edge(function, edge);
        block_splice(function_block(function, id), 0, 0, &snippet);
    }
}

/* A jump from memory that has to add its base needs a register: a dead one, or else that base. */
static Register choose_register(const Dispatch *dispatch, const Liveness *liveness)
{
    if (dispatch->target_register != NO_REGISTER || dispatch->base_register == NO_REGISTER)
        return dispatch->target_register;
    RegisterSet dead =
        GENERAL_REGISTERS & ~liveness->at_start[dispatch->block] & ~REGISTER_BIT(RSP);
    return dead ? (Register)__builtin_ctz(dead) : dispatch->base_register;
}

static LivenessKind liveness_for(const Dispatch *dispatch)
{
    return dispatch->is_switch ? LIVENESS_OWN_READS : LIVENESS_SAFE;
}

static bool redirect(Redirector *redirector, const Dispatch *dispatch)
{
    Function *function = redirector->function;
    const Liveness *liveness = &redirector->liveness[liveness_for(dispatch)];
    Rewrite rewrite = {*dispatch, &function->tables.items[dispatch->table], liveness,
                       choose_register(dispatch, liveness)};
    EACH_PREDECESSOR (source, &redirector->predecessors, dispatch->block) {
        Block *block = function_block(function, source->from);
        if (!rewrite_load(&rewrite, function, block))
            return false;
        rewrite_jump(&rewrite, function, block);
    }
    Block block = *function_block(function, dispatch->block);
    for (uint32_t i = 0; i < block.edge_count; i++)
        restore_registers(&rewrite, function, block.first_edge + i);
    return true;
}

Reason redirect_tables_from(Function *function, uint32_t first)
{
    if (function->tables.count == 0)
        return REASON_NONE;
    Redirector redirector = {.function = function, .predecessors = function_predecessors(function)};
    redirector.liveness[LIVENESS_SAFE] = liveness_compute(function, LIVENESS_SAFE);
    redirector.liveness[LIVENESS_OWN_READS] = liveness_compute(function, LIVENESS_OWN_READS);
    VEC_EACH (dispatch, &function->dispatches)
        if (dispatch >= function->dispatches.items + first && dispatch->table != NO_INDEX &&
            !redirect(&redirector, dispatch))
            return REASON_COMPUTED_JUMP;
    return REASON_NONE;
}

Reason redirect_tables(Function *function)
{
    return redirect_tables_from(function, 0);
}
