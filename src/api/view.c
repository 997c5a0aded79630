#include "api/view.h"

#include <stdatomic.h>

_Thread_local View *current_view;

static _Thread_local struct {
    VEC(View *) views;
    IndexMap by_generation;
    bool was_used;
    Arena arena;
} shelf;

/* The jump for the targets that a dispatch does not find only stands in for the real ones. */
static bool is_for_misses(const Block *dispatch, const Block *last)
{
    return last->end == END_INDIRECT_TAIL && last->address == dispatch->address &&
           !last->instructions[0].origin;
}

static const Block *block_for_misses(const Function *function, const Block *dispatch)
{
    if (!dispatch->edge_count)
        return NULL;
    const Block *last =
        function_block(function, block_edge(function, dispatch, dispatch->edge_count - 1)->to);
    return is_for_misses(dispatch, last) ? last : NULL;
}

static void show_blocks_of(View *view)
{
    const Function *function = view->function;
    bool *is_hidden = arena_array(function->arena, bool, function->blocks.count);
    VEC_EACH (dispatch, &function->dispatches) {
        const Block *misses = block_for_misses(function, function_block(function, dispatch->block));
        if (misses)
            is_hidden[misses - function->blocks.items] = true;
    }
    view->blocks = arena_reserve(function->arena, function->blocks.count, sizeof(Block *));
    view->numbers = arena_indexes(function->arena, function->blocks.count);
    VEC_EACH (id, &function->order) {
        const Block *block = function_block(function, *id);
        if (block->instruction_count && !is_hidden[*id] &&
            (view->editor || block->instructions[0].origin)) {
            view->numbers[*id] = view->block_count;
            view->blocks[view->block_count++] = block;
        }
    }
}

static uint32_t next_generation(void)
{
    static atomic_uint generations;
    uint32_t generation;
    do
        generation = atomic_fetch_add(&generations, 1) % (1U << GENERATION_BITS);
    while (map_get(&shelf.by_generation, generation) != NO_INDEX);
    return generation;
}

void view_renew(View *view)
{
    view->generation = next_generation();
    view->block_count = 0;
    view->predecessors = (Predecessors){0};
    view->edges_in = NULL;
    view->trace_starts = (IndexVec){0};
    view->nest = NULL;
    show_blocks_of(view);
}

void view_open(View *view, Inspection *inspection, Function *function, Collector *collector)
{
    *view = (View){.outer = current_view,
                   .inspection = inspection,
                   .function = function,
                   .collector = collector};
    view_renew(view);
    view->function_generation = view->generation;
    current_view = view;
}

void view_close(View *view)
{
    current_view = view->outer;
}

void view_shelve(View *view)
{
    if (!view->blocks)
        show_blocks_of(view);
    view->generation = view->function_generation = next_generation();
    view->edges_in = NULL;
    map_put(&shelf.arena, &shelf.by_generation, view->generation, shelf.views.count);
    vec_push(&shelf.arena, &shelf.views, view);
    shelf.was_used = true;
}

void clear_shelf(void)
{
    arena_reset(&shelf.arena);
    shelf.views = (__typeof__(shelf.views)){0};
    shelf.by_generation = (IndexMap){0};
}

static const char *type_name(HandleKind kind)
{
    static const char *const names[PLACE_BEFORE] = {
        [HANDLE_FUNCTION] = "hone_function", [HANDLE_TRACE] = "hone_trace",
        [HANDLE_BLOCK] = "hone_block",       [HANDLE_EDGE] = "hone_edge",
        [HANDLE_LOOP] = "hone_loop",         [HANDLE_INSTRUCTION] = "hone_instruction",
        [HANDLE_ACCESS] = "hone_access",
    };
    return kind < PLACE_BEFORE ? names[kind] : "hone_place";
}

void refuse_stale_handle(HandleKind kind, const char *function)
{
    if (shelf.was_used && !current_view)
        host_misuse(function, "the %s is stale: it lasts only until its callback returns",
                    type_name(kind));
    host_misuse(function, "the %s is stale: it lasts only for the callbacks of its own function%s",
                type_name(kind),
                current_view && current_view->editor ? ", and until hone_run_passes" : "");
}

View *view_of(const void *handle, HandleKind kind, const char *function)
{
    HandleKind given = handle_kind(handle);
    if (!handle)
        host_misuse(function, "the %s is NULL", type_name(kind));
    if (given == 0 || given >= HANDLE_KIND_COUNT)
        host_misuse(function, "what it was given is no %s", type_name(kind));
    if (given != kind)
        host_misuse(function, "it was given a %s instead of a %s", type_name(given),
                    type_name(kind));
    uint64_t tag = (uintptr_t)handle >> (BLOCK_BITS + PART_BITS);
    for (View *view = current_view; view; view = view->outer)
        if (tag == handle_tag(view, kind))
            return view;
    uint32_t place = map_get(&shelf.by_generation, tag % (1U << GENERATION_BITS));
    if (place == NO_INDEX)
        refuse_stale_handle(kind, function);
    return shelf.views.items[place];
}

static const Block *edge_source(const Function *function, const Block *block)
{
    return block->end == END_INDIRECT_JUMP
               ? function_block(function, block_edge(function, block, 0)->to)
               : block;
}

uint32_t shown_edge_count(const Function *function, const Block *block)
{
    const Block *source = edge_source(function, block);
    return source->edge_count - (source != block && block_for_misses(function, source));
}

Subject open_edge(const void *handle, HandleKind kind, const char *function)
{
    Subject edge = open_handle(handle, kind, function);
    if (edge.part >= shown_edge_count(edge.view->function, subject_block(edge)))
        refuse_stale_handle(kind, function);
    return edge;
}

const Edge *subject_edge(Subject edge)
{
    const Function *function = edge.view->function;
    return block_edge(function, edge_source(function, subject_block(edge)), edge.part);
}

uint64_t subject_target(Subject instruction)
{
    const Function *function = instruction.view->function;
    const Block *block = subject_block(instruction);
    const Instruction *lifted = subject_instruction(instruction);
    switch (lifted->reference) {
    case REFERENCE_ORIGINAL:
    case REFERENCE_FUNCTION:
        return lifted->target;
    case REFERENCE_SIDE_ENTRY:
        return block->callee;
    case REFERENCE_NONE:
        break;
    default:
        return 0;
    }
    if (!instruction.view->editor || !shape_is_direct_transfer(lifted->shape))
        return lifted->target;
    return block->edge_count
               ? function_block(function, block_edge(function, block, EDGE_TAKEN)->to)->address
               : block->callee;
}

uint64_t subject_base_address(Subject instruction)
{
    const Instruction *lifted = subject_instruction(instruction);
    if (!instruction.view->editor)
        return lifted->origin;
    return subject_target(instruction) - shape_target(lifted->shape, lifted->bytes, 0);
}

bool subject_leaves(Subject instruction)
{
    const Block *block = subject_block(instruction);
    const View *view = instruction.view;
    if (subject_instruction(instruction) != block_last(block))
        return false;
    if (block->end == END_BRANCH)
        return view->numbers[block_edge(view->function, block, EDGE_TAKEN)->to] == NO_INDEX;
    return block->end == END_RETURN || block->end == END_TAIL_CALL ||
           block->end == END_INDIRECT_TAIL;
}

const Predecessors *view_predecessors(View *view)
{
    if (!view->predecessors.first)
        view->predecessors = function_predecessors(view->function);
    return &view->predecessors;
}

static bool continues_trace(View *view, uint32_t number)
{
    const Function *function = view->function;
    const Block *before = view->blocks[number - 1], *block = view->blocks[number];
    if ((before->end != END_FALL && before->end != END_BRANCH) || block->is_landing_pad)
        return false;
    BlockId next = block_edge(function, before, before->edge_count - 1)->to;
    const uint32_t *first = view_predecessors(view)->first;
    return function_block(function, next) == block && first[next + 1] - first[next] == 1;
}

const IndexVec *view_trace_starts(View *view)
{
    if (view->trace_starts.count)
        return &view->trace_starts;
    for (uint32_t number = 0; number <= view->block_count; number++)
        if (number == 0 || number == view->block_count || !continues_trace(view, number))
            vec_push(view->function->arena, &view->trace_starts, number);
    return &view->trace_starts;
}

Subject open_trace(const hone_trace *trace, const char *function)
{
    Subject subject = open_handle(trace, HANDLE_TRACE, function);
    const IndexVec *starts = view_trace_starts(subject.view);
    if (subject.part + 1 >= starts->count)
        refuse_stale_handle(HANDLE_TRACE, function);
    subject.block = starts->items[subject.part];
    return subject;
}
