/* inline_head.c - a head in place of a call, or of a tail call. In the latter its ways out become
 * returns and jumps again. */
#include "passes/heads.h"
#include "profile/counts.h"

static bool ends_with_transfer(const Block *block)
{
    return block->instruction_count && block_last(block)->shape->flow != FLOW_NEXT;
}

bool can_take_head(const Block *block)
{
    return block_ends_with_tail_call(block)
               ? ends_with_transfer(block) || block->instruction_count == 0
               : block->edge_count > 0;
}

static void end_as_function(Function *function, Block *block)
{
    Snippet end = snippet_at(function, block->frame);
    bool calls = block->end != END_FALL;
    const Instruction *call = calls ? block_last(block) : NULL;
    if (!call)
        snippet_add(&end, RETURN);
    else if (call->reference == REFERENCE_FUNCTION)
        snippet_add(&end, encode_jump(false, 0));
    else
        add_other_transfer(&end, call);
    block->end = !call                                   ? END_RETURN
                 : call->reference == REFERENCE_FUNCTION ? END_TAIL_CALL
                                                         : END_INDIRECT_TAIL;
    block_splice(block, block->instruction_count - calls, calls, &end);
}

/* `call` has the address and the unwind state of its last instruction. */
static void add_inlined(Function *function, const Head *head, const Block *source,
                        const Block *call, BlockId first)
{
    Block block = *source;
    block.address = call->address;
    block.count = scaled_count(call->count, source->count, HEAD_CALLS);
    block.frame = call->frame;
    block.is_inlined = true;
    block.trace_role = call->trace_role ? source->trace_role : OFF_TRACE;
    block.may_leave = call->may_leave && block_ends_with_call(&block);
    block.instructions = arena_copy(function->arena, block.instructions, block.instruction_count,
                                    sizeof(Instruction));
    for (uint32_t i = 0; i < block.instruction_count; i++)
        block.instructions[i].frame = block.frame;

    block.first_edge = function->edges.count;
    EACH_SUCCESSOR (edge, head, source)
        vec_push(function->arena, &function->edges,
                 (Edge){first + edge->to, scaled_count(call->count, edge->count, HEAD_CALLS)});
    if (source->edge_count == 0 && block_ends_with_tail_call(call)) {
        end_as_function(function, &block);
    } else if (source->edge_count == 0) {
        BlockId after = block_edge(function, call, 0)->to;
        vec_push(function->arena, &function->edges, (Edge){after, block.count});
        block.edge_count = 1;
    }
    vec_push(function->arena, &function->blocks, block);
}

/* What a tail call's callee throws passes the function by. Code in no site would end the program.
 */
static uint32_t add_open_site(Function *function)
{
    vec_push(function->arena, &function->sites, (CallSite){0});
    vec_push(function->arena, &function->site_pads, NO_INDEX);
    return function->sites.count - 1;
}

void inline_head(PassRun *run, BlockId id, const Head *head)
{
    Function *function = run->function;
    Block call = *function_block(function, id);
    BlockId first = function->blocks.count;
    if (ends_with_transfer(&call)) {
        const Instruction *last = block_last(&call);
        call.frame = last->frame;
        call.address = last->origin && !call.is_inlined ? last->origin : call.address;
        function_block(function, id)->instruction_count--;
    }
    if (block_ends_with_tail_call(&call) && function->has_exception_table)
        call.frame.site = add_open_site(function);
    VEC_EACH (source, &head->blocks)
        add_inlined(function, head, source, &call, first);
    block_set_end(function, id, END_FALL, 1);
    *block_edge(function, function_block(function, id), 0) = (Edge){first, call.count};

    double scale = (double)call.count / HEAD_CALLS, items = head->blocks.count + head->edges.count;
    run->imported_misfit += 2 * head->misfit * scale + 3 * items;
    function->unsure |= CALLER_SAVED;
    function->spared_branches = count_sum(
        function->spared_branches, scaled_count(call.count, head->taken_branches, HEAD_CALLS));
    pass_changed(run, call.count);
}
