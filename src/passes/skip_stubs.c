/* skip_stubs.c - a call to a PLT stub does the stub's jump itself. It reads the same slot, so lazy
 * binding and interposition work as before. */
#include "code/imports.h"
#include "code/stubs.h"
#include "passes/pass.h"

static uint64_t slot_behind(const Function *function, const Block *block)
{
    const Module *module = function->program->module;
    const Region *callee = program_region_at(function->program, block->callee);
    uint64_t slot =
        callee && callee->is_stub ? stub_slot(module, function->decoder, block->callee) : 0;
    const char *name;
    return slot && import_slot(module, slot, &name) ? slot : 0;
}

static void go_through(Function *function, Block *block, uint64_t slot)
{
    bool calls = block->end == END_CALL;
    bool replaces = block->instruction_count && shape_is_direct_transfer(block_last(block)->shape);
    Snippet snippet =
        snippet_at(function, block->instruction_count ? block_last(block)->frame : block->frame);
    snippet_add_reference(
        &snippet, encode_memory(calls ? MEMORY_CALL : MEMORY_JUMP, NO_REGISTER, memory_at(RIP, 0)),
        REFERENCE_ORIGINAL, slot);
    block_splice(block, block->instruction_count - replaces, replaces, &snippet);
    block->end = calls ? END_CALL : END_INDIRECT_TAIL;
    block->callee = 0;
}

static void skip_stubs(PassRun *run)
{
    VEC_EACH (block, &run->function->blocks) {
        uint64_t slot = block->callee && block->count ? slot_behind(run->function, block) : 0;
        if (slot) {
            go_through(run->function, block, slot);
            pass_changed(run, block->count);
        }
    }
}

const Pass SKIP_STUBS = {"skip-stubs", "calls through the GOT, past the PLT", 0, SAME_GRAPH,
                         skip_stubs};
