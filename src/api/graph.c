/* graph.c - inspecting functions, traces, blocks and edges. */
#include "api/view.h"
#include "code/reshape.h"

#define FUNCTION(handle) (open_handle(handle, HANDLE_FUNCTION, __func__).view)
#define BLOCK(handle) open_handle(handle, HANDLE_BLOCK, __func__)
#define EDGE(handle) open_edge(handle, HANDLE_EDGE, __func__)

hone_module *hone_function_module(const hone_function *function)
{
    return FUNCTION(function)->inspection->handle;
}

uint64_t hone_function_address(const hone_function *function)
{
    return FUNCTION(function)->function->entry->start;
}

const char *hone_function_name(const hone_function *function)
{
    View *view = FUNCTION(function);
    return entry_name(view->inspection, view->function->entry, false);
}

bool hone_function_has_name(const hone_function *function, const char *symbol)
{
    View *view = FUNCTION(function);
    if (!symbol)
        host_misuse(__func__, "the name is NULL");
    return entry_has_symbol(view->inspection, view->function->entry, symbol);
}

bool hone_function_is_stub(const hone_function *function)
{
    return FUNCTION(function)->function->entry->is_stub;
}

size_t hone_function_block_count(const hone_function *function)
{
    return FUNCTION(function)->block_count;
}

hone_block *hone_function_block(const hone_function *function, size_t index)
{
    View *view = FUNCTION(function);
    return index < view->block_count ? make_handle(view, HANDLE_BLOCK, (uint32_t)index, 0) : NULL;
}

hone_trace *hone_function_trace(const hone_function *function, size_t index)
{
    View *view = FUNCTION(function);
    return index < view_trace_starts(view)->count - 1
               ? make_handle(view, HANDLE_TRACE, 0, (uint32_t)index)
               : NULL;
}

hone_function *hone_trace_function(const hone_trace *trace)
{
    return make_handle(open_trace(trace, __func__).view, HANDLE_FUNCTION, 0, 0);
}

hone_block *hone_trace_block(const hone_trace *trace, size_t index)
{
    Subject subject = open_trace(trace, __func__);
    uint32_t count = subject.view->trace_starts.items[subject.part + 1] - subject.block;
    return index < count
               ? make_handle(subject.view, HANDLE_BLOCK, subject.block + (uint32_t)index, 0)
               : NULL;
}

hone_function *hone_block_function(const hone_block *block)
{
    return make_handle(BLOCK(block).view, HANDLE_FUNCTION, 0, 0);
}

size_t hone_block_index(const hone_block *block)
{
    return BLOCK(block).block;
}

uint64_t hone_block_address(const hone_block *block)
{
    return subject_block(BLOCK(block))->address;
}

size_t hone_block_size(const hone_block *block)
{
    const Block *lifted = subject_block(BLOCK(block));
    size_t size = 0;
    for (uint32_t i = 0; i < lifted->instruction_count; i++)
        size += lifted->instructions[i].shape->length;
    return size;
}

uint64_t hone_block_runs(const hone_block *block)
{
    return subject_block(BLOCK(block))->count;
}

size_t hone_block_instruction_count(const hone_block *block)
{
    return subject_block(BLOCK(block))->instruction_count;
}

hone_instruction *hone_block_instruction(const hone_block *block, size_t index)
{
    Subject subject = BLOCK(block);
    subject.part = (uint32_t)index << ACCESS_BITS;
    return index < subject_block(subject)->instruction_count
               ? remake_handle(subject, HANDLE_INSTRUCTION)
               : NULL;
}

hone_instruction *hone_block_last(const hone_block *block)
{
    Subject subject = BLOCK(block);
    subject.part = (subject_block(subject)->instruction_count - 1) << ACCESS_BITS;
    return remake_handle(subject, HANDLE_INSTRUCTION);
}

hone_edge *hone_block_edge_out(const hone_block *block, size_t index)
{
    Subject subject = BLOCK(block);
    subject.part = (uint32_t)index;
    return index < shown_edge_count(subject.view->function, subject_block(subject))
               ? remake_handle(subject, HANDLE_EDGE)
               : NULL;
}

/* An edge out of a dispatch stands for one from each of its jumps. */
static void add_edges_in(View *view, const Predecessor *source, EdgeVec *edges)
{
    const Block *from = function_block(view->function, source->from);
    uint32_t which = source->edge - from->first_edge;
    if (from->end != END_DISPATCH) {
        vec_push(view->function->arena, edges,
                 make_handle(view, HANDLE_EDGE, view->numbers[source->from], which));
        return;
    }
    EACH_PREDECESSOR (jump, view_predecessors(view), source->from)
        vec_push(view->function->arena, edges,
                 make_handle(view, HANDLE_EDGE, view->numbers[jump->from], which));
}

hone_edge *hone_block_edge_in(const hone_block *block, size_t index)
{
    Subject subject = BLOCK(block);
    View *view = subject.view;
    if (!view->edges_in)
        view->edges_in = arena_array(view->function->arena, EdgeVec, view->block_count);
    EdgeVec *edges = &view->edges_in[subject.block];
    if (!edges->count)
        EACH_PREDECESSOR (source, view_predecessors(view), subject_block_id(subject))
            if (source->edge != NO_INDEX)
                add_edges_in(view, source, edges);
    return index < edges->count ? edges->items[index] : NULL;
}

hone_edge_kind hone_edge_kind_of(const hone_edge *edge)
{
    Subject subject = EDGE(edge);
    switch (subject_block(subject)->end) {
    case END_BRANCH:
        return subject.part == EDGE_TAKEN ? HONE_EDGE_TAKEN : HONE_EDGE_FALL_THROUGH;
    case END_JUMP:
        return HONE_EDGE_TAKEN;
    case END_INDIRECT_JUMP:
        return HONE_EDGE_INDIRECT;
    case END_CALL:
    case END_INDIRECT_CALL:
        return HONE_EDGE_AFTER_CALL;
    default:
        return HONE_EDGE_FALL_THROUGH;
    }
}

hone_block *hone_edge_from(const hone_edge *edge)
{
    Subject subject = EDGE(edge);
    return make_handle(subject.view, HANDLE_BLOCK, subject.block, 0);
}

hone_block *hone_edge_to(const hone_edge *edge)
{
    Subject subject = EDGE(edge);
    uint32_t number = subject.view->numbers[subject_edge(subject)->to];
    return number == NO_INDEX ? NULL : make_handle(subject.view, HANDLE_BLOCK, number, 0);
}

uint64_t hone_edge_target(const hone_edge *edge)
{
    Subject subject = EDGE(edge);
    return function_block(subject.view->function, subject_edge(subject)->to)->address;
}

/* The jumps that share a dispatch each get their share of its edges. */
uint64_t hone_edge_runs(const hone_edge *edge)
{
    Subject subject = EDGE(edge);
    const Function *function = subject.view->function;
    const Block *block = subject_block(subject);
    uint64_t runs = subject_edge(subject)->count;
    if (block->end != END_INDIRECT_JUMP)
        return runs;
    uint64_t all = function_block(function, block_edge(function, block, 0)->to)->count;
    return block->count < all ? scaled_count(runs, block->count, all) : runs;
}
