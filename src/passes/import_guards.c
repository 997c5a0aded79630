#include "passes/import_guards.h"

#include "code/imports.h"
#include "code/stubs.h"

/* Below this, the guard's bytes cost more than the jumps that it saves. */
static const double LEAST_HEAT = 1;

/* Only a linker's stubs are known to do nothing that the callee needs. */
static uint64_t slot_of_stub(const Function *function, uint64_t address)
{
    const Region *callee = program_region_at(function->program, address);
    return callee && callee->is_stub
               ? long_stub_slot(function->program->module, function->decoder, address)
               : 0;
}

static uint64_t slot_called_by(const Function *function, const Block *block)
{
    const Instruction *last = block->instruction_count ? block_last(block) : NULL;
    if (block->end == END_TAIL_CALL)
        return !last || last->shape->flow == FLOW_JUMP ? slot_of_stub(function, block->callee) : 0;
    if (!last || (!block_ends_with_call(block) && block->end != END_INDIRECT_TAIL))
        return 0;
    if (last->reference == REFERENCE_FUNCTION)
        return slot_of_stub(function, last->target);
    return last->reference == REFERENCE_ORIGINAL && last->shape->base == RIP &&
                   !last->shape->segment
               ? last->target
               : 0;
}

static bool sets_guard_register(const Instruction *instruction)
{
    const Shape *shape = instruction->shape;
    return (shape->writes & REGISTER_BIT(GUARD_REGISTER)) && shape->flow == FLOW_NEXT &&
           shape->operation != OP_POP && instruction->origin;
}

/* A slot that is bound at once may serve a convention of the program's own. That shows where the
 * register is set and then left for the callee to read, or is read after the call. */
static bool lends_guard_register(const Liveness *liveness, const Block *block)
{
    RegisterSet live = live_at_end(liveness, block);
    if (live & REGISTER_BIT(GUARD_REGISTER))
        return true;
    for (uint32_t i = block->instruction_count; i-- > 0;) {
        if (sets_guard_register(&block->instructions[i]) && !(live & REGISTER_BIT(GUARD_REGISTER)))
            return true;
        live = live_before(liveness, &block->instructions[i], live);
    }
    return false;
}

/* The caller may have set it in any block, or only pass it on. This goes by the order of the
 * callee's addresses, and looks at the flags too. */
static bool takes_what_guard_spoils(Export callee, Decoder *decoder)
{
    Bytes code = module_bytes_at(&callee.provider->module, callee.function->address);
    size_t size = MIN(code.size, callee.function->size), offset = 0;
    RegisterSet spoilt = REGISTER_BIT(GUARD_REGISTER) | ARITHMETIC_FLAGS;
    for (const Shape *shape;
         spoilt && offset < size && (shape = decode(decoder, code.data + offset, size - offset));
         offset += shape->length) {
        if (shape->flow != FLOW_SYSTEM && (shape->reads & spoilt))
            return true;
        spoilt &= ~shape->writes;
    }
    return false;
}

static void drop_unguardable(const Function *function, ImportCallVec *calls)
{
    Liveness liveness = liveness_compute(function, LIVENESS_OWN_READS);
    uint32_t kept = 0;
    VEC_EACH (call, calls)
        if (!lends_guard_register(&liveness, function_block(function, call->block)) &&
            !takes_what_guard_spoils(call->guess, function->decoder))
            calls->items[kept++] = *call;
    calls->count = kept;
}

ImportCallVec find_import_calls(const PassRun *run)
{
    const Function *function = run->function;
    const Module *module = function->program->module;
    ImportCallVec calls = {0};
    if (!run->module->providers || function->entry->takes_flags)
        return calls;
    for (BlockId id = 0; id < function->blocks.count; id++) {
        const Block *block = function_block(function, id);
        uint64_t slot =
            heat_of(run, block->count) >= LEAST_HEAT ? slot_called_by(function, block) : 0;
        const char *name;
        if (!slot || slot % SLOT_ALIGNMENT || !import_slot(module, slot, &name))
            continue;
        Export guess = guess_export(run->module->providers, module, function->decoder, slot);
        if (guess.provider)
            vec_push(function->arena, &calls, (ImportCall){id, slot, guess});
    }
    if (calls.count)
        drop_unguardable(function, &calls);
    return calls;
}

static void go_to_target(Function *function, Block *block, uint64_t slot)
{
    bool calls = block_ends_with_call(block);
    Snippet snippet = snippet_at(function, block->frame);
    snippet_add_reference(
        &snippet, encode_memory(calls ? MEMORY_CALL : MEMORY_JUMP, NO_REGISTER, memory_at(RIP, 0)),
        REFERENCE_CELL, slot + CELL_TARGET);
    block_splice(block, 0, block->instruction_count, &snippet);
    block->end = calls ? END_CALL : END_INDIRECT_TAIL;
    block->callee = block->target_count = 0;
}

BlockId guard_import_call(Function *function, const ImportCall *call, CellKind expected)
{
    Block old = *function_block(function, call->block);
    uint32_t position = old.instruction_count - (old.instruction_count > 0);
    BlockId other = function_split_block(function, call->block, position);
    BlockId same = function_copy_block(function, other, old.count);
    go_to_target(function, function_block(function, same), call->slot);

    Snippet guard = snippet_at(function, function_block(function, other)->frame);
    snippet_add_reference(&guard, encode_memory(MEMORY_LOAD, GUARD_REGISTER, memory_at(RIP, 0)),
                          REFERENCE_CELL, call->slot + expected);
    snippet_add_reference(&guard, encode_memory(MEMORY_COMPARE, GUARD_REGISTER, memory_at(RIP, 0)),
                          REFERENCE_ORIGINAL, call->slot);
    snippet_add(&guard, encode_branch(CONDITION_NOT_EQUAL, true, 0));
    block_end_with_branch(function, call->block, &guard, (Edge){other, 0}, (Edge){same, old.count});
    return same;
}
