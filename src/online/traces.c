/* A trace is kept as stretches, each of which will lie in a row in one function's copy. A callee
 * has a stretch of its own, and so has the target of an indirect jump, since its table is shared.
 * Each step is checked before it is taken, so a trace is valid at all times. */
#include "online/traces.h"

#include <inttypes.h>

#include "api/refusal.h"
#include "code/reshape.h"
#include "online/fetch.h"
#include "online/wishes.h"

enum {
    MAX_TRACE_BLOCKS = 256,
    MAX_TRACE_INSTRUCTIONS = 4096,
    MAX_CALL_DEPTH = 16,
    MAX_REPEATED_INSTRUCTIONS = 65536, /* by all of a function's traces */
};

/* A handle is this plus the trace's serial number, and so no other kind of handle or pointer. */
static const uint64_t HANDLE_BASE = UINT64_C(31) << (GENERATION_BITS + BLOCK_BITS + PART_BITS);

typedef struct {
    Fetched *fetched;
    TracePlan plan;
    BlockId last;
} Stretch;

typedef struct {
    VEC(Stretch) stretches;
    uint32_t current;
    IndexVec callers; /* the stretches whose last call has been followed, and has not returned */
    uint32_t block_count, instruction_count;
    bool is_closed;
} HotTrace;

static struct {
    VEC(HotTrace *) traces;
    uint64_t first_serial;
    Arena arena;
} drafts;

void forget_traces(void)
{
    arena_free(&drafts.arena);
    drafts = (__typeof__(drafts)){.first_serial = drafts.first_serial + drafts.traces.count};
}

static HotTrace *open_hot_trace(const hone_hot_trace *handle, const char *function)
{
    uint64_t serial = (uintptr_t)handle - HANDLE_BASE;
    require_optimizer_callback(function);
    if (!handle)
        host_misuse(function, "the hone_hot_trace is NULL");
    if (serial >= drafts.first_serial + drafts.traces.count)
        host_misuse(function, "what it was given is no hone_hot_trace");
    if (serial < drafts.first_serial)
        host_misuse(function,
                    "the hone_hot_trace is stale: it lasts only until its callback returns");
    return drafts.traces.items[serial - drafts.first_serial];
}

static Stretch *current_stretch(const HotTrace *trace)
{
    return &trace->stretches.items[trace->current];
}

static const Block *last_block(const Stretch *stretch)
{
    return function_block(&stretch->fetched->function, stretch->last);
}

static const char *name_of(const Fetched *fetched)
{
    return entry_name(&fetched->module->inspection, fetched->function.entry, false);
}

static bool is_open(const HotTrace *trace)
{
    return !trace->is_closed || refuse("the trace is closed");
}

static bool has_room_for(const HotTrace *trace, const Block *block)
{
    if (trace->block_count == MAX_TRACE_BLOCKS)
        return refuse("a trace has at most %d blocks", MAX_TRACE_BLOCKS);
    return trace->instruction_count + block->instruction_count <= MAX_TRACE_INSTRUCTIONS ||
           refuse("a trace has at most %d instructions", MAX_TRACE_INSTRUCTIONS);
}

static hone_block *count_last_block(HotTrace *trace)
{
    const Stretch *stretch = current_stretch(trace);
    trace->block_count++;
    trace->instruction_count += last_block(stretch)->instruction_count;
    return fetched_block(stretch->fetched, stretch->last);
}

static hone_block *begin_stretch(HotTrace *trace, Fetched *fetched, BlockId head)
{
    if (!has_room_for(trace, function_block(&fetched->function, head)))
        return NULL;
    trace->current = trace->stretches.count;
    vec_push(&drafts.arena, &trace->stretches, (Stretch){fetched, {.head = head}, head});
    return count_last_block(trace);
}

static bool can_be_repeated(const Block *block)
{
    return block_can_be_copied(block) ||
           refuse("the block at %#" PRIx64 " has a mark's site, and can only be a trace's head",
                  block->address);
}

/* Goes on from the last block of the stretch with that number, in which `depth` calls are open. */
static hone_block *take_edge(HotTrace *trace, uint32_t number, const Edge *edge, uint32_t depth)
{
    Stretch *stretch = &trace->stretches.items[number];
    Fetched *fetched = stretch->fetched;
    const Block *target = function_block(&fetched->function, edge->to);
    hone_block *shown = fetched_block(fetched, edge->to);
    if (!shown) {
        refuse("the edge to %#" PRIx64 " leaves %s", target->address, name_of(fetched));
        return NULL;
    }
    const Stretch *first = trace->stretches.items;
    trace->is_closed = depth == 0 && fetched == first->fetched && edge->to == first->plan.head;
    if (trace->is_closed)
        return shown;
    if (last_block(stretch)->end == END_INDIRECT_JUMP)
        return begin_stretch(trace, fetched, edge->to);
    if (!has_room_for(trace, target) || !can_be_repeated(target))
        return NULL;
    vec_push(&drafts.arena, &stretch->plan.edges, (uint32_t)(edge - fetched->function.edges.items));
    stretch->last = edge->to;
    trace->current = number;
    return count_last_block(trace);
}

hone_hot_trace *hone_trace_start(const hone_block *head)
{
    require_optimizer_callback(__func__);
    Subject block = open_handle(head, HANDLE_BLOCK, __func__);
    HotTrace *trace = arena_array(&drafts.arena, HotTrace, 1);
    if (!begin_stretch(trace, fetched_of(block.view, __func__), subject_block_id(block)))
        return NULL;
    vec_push(&drafts.arena, &drafts.traces, trace);
    return (hone_hot_trace *)(uintptr_t)(HANDLE_BASE + drafts.first_serial + drafts.traces.count -
                                         1);
}

hone_block *hone_trace_add_edge(hone_hot_trace *trace, const hone_edge *edge)
{
    HotTrace *draft = open_hot_trace(trace, __func__);
    Subject subject = open_edge(edge, HANDLE_EDGE, __func__);
    const Stretch *stretch = current_stretch(draft);
    if (!is_open(draft))
        return NULL;
    if (subject_block(subject) == last_block(stretch))
        return take_edge(draft, draft->current, subject_edge(subject), draft->callers.count);
    refuse("the edge leaves the block at %#" PRIx64 ", but the trace's last is at %#" PRIx64,
           subject_block(subject)->address, last_block(stretch)->address);
    return NULL;
}

static bool has_direct_call(const Stretch *stretch)
{
    const Block *block = last_block(stretch);
    if (!block_ends_with_call(block) && !block_ends_with_tail_call(block))
        return refuse("the trace's last block, at %#" PRIx64 ", does not end with a call",
                      block->address);
    const Region *region = program_region_at(stretch->fetched->function.program, block->callee);
    const char *obstacle = NULL;
    if (block->end == END_INDIRECT_CALL || block->end == END_INDIRECT_TAIL)
        obstacle = "goes through a pointer";
    else if (!block->callee || !region || region->is_stub)
        obstacle = "goes to an import";
    else if (!region->is_entry || region->start != block->callee)
        obstacle = "goes to no function's entry";
    return !obstacle || refuse("the call at %#" PRIx64 " cannot be followed: it %s",
                               block_last(block)->origin, obstacle);
}

static bool can_go_into(const HotTrace *trace, const Fetched *callee)
{
    bool is_running = current_stretch(trace)->fetched == callee;
    VEC_EACH (caller, &trace->callers)
        is_running |= trace->stretches.items[*caller].fetched == callee;
    if (is_running)
        return refuse("the call to %s cannot be followed: it is recursive", name_of(callee));
    return trace->callers.count < MAX_CALL_DEPTH ||
           refuse("a trace follows calls at most %d deep", MAX_CALL_DEPTH);
}

hone_block *hone_trace_follow_call(hone_hot_trace *trace)
{
    HotTrace *draft = open_hot_trace(trace, __func__);
    uint32_t caller = draft->current;
    const Stretch *stretch = current_stretch(draft);
    const Block *call = last_block(stretch);
    if (!is_open(draft) || !has_direct_call(stretch))
        return NULL;
    Fetched *callee = fetch_function(stretch->fetched->module, call->callee);
    hone_block *entry =
        callee && can_go_into(draft, callee) ? begin_stretch(draft, callee, BLOCK_ENTRY) : NULL;
    if (entry && block_ends_with_call(call)) /* A tail call's callee returns for its caller. */
        vec_push(&drafts.arena, &draft->callers, caller);
    return entry;
}

static bool can_return(const HotTrace *trace)
{
    const Block *block = last_block(current_stretch(trace));
    if (block->end != END_RETURN)
        return refuse("the trace's last block, at %#" PRIx64 ", does not end with a return",
                      block->address);
    if (!trace->callers.count)
        return refuse("the trace has followed no call to return from");
    const Block *call = last_block(&trace->stretches.items[vec_last(&trace->callers)]);
    return call->edge_count ||
           refuse("no block comes after the call at %#" PRIx64, block_last(call)->origin);
}

hone_block *hone_trace_follow_return(hone_hot_trace *trace)
{
    HotTrace *draft = open_hot_trace(trace, __func__);
    if (!is_open(draft) || !can_return(draft))
        return NULL;
    uint32_t number = vec_last(&draft->callers);
    const Stretch *caller = &draft->stretches.items[number];
    hone_block *next =
        take_edge(draft, number, block_edge(&caller->fetched->function, last_block(caller), 0),
                  draft->callers.count - 1);
    draft->callers.count -= next != NULL;
    return next;
}

bool hone_trace_is_closed(const hone_hot_trace *trace)
{
    return open_hot_trace(trace, __func__)->is_closed;
}

size_t hone_trace_instruction_count(const hone_hot_trace *trace)
{
    return open_hot_trace(trace, __func__)->instruction_count;
}

static uint32_t repeated_instructions(const Function *function, const TracePlan *plan)
{
    uint32_t count = 0;
    VEC_EACH (edge, &plan->edges)
        count += function_block(function, function->edges.items[*edge].to)->instruction_count;
    return count;
}

static bool function_has_room(const HotTrace *trace, const Stretch *stretch)
{
    const Function *function = &stretch->fetched->function;
    const Wish *wish =
        stretch->fetched->module->wishes[region_number(function->program, function->entry)];
    uint64_t count = 0;
    VEC_EACH (other, &trace->stretches)
        if (other->fetched == stretch->fetched)
            count += repeated_instructions(function, &other->plan);
    for (uint32_t i = 0; wish && i < wish->traces.count; i++)
        if (wish->traces.items[i].head != stretch->plan.head)
            count += repeated_instructions(function, &wish->traces.items[i]);
    return count <= MAX_REPEATED_INSTRUCTIONS ||
           refuse("the traces of %s would repeat over %d instructions", name_of(stretch->fetched),
                  MAX_REPEATED_INSTRUCTIONS);
}

static TracePlan *plan_with_head(Wish *wish, BlockId head, Arena *arena)
{
    VEC_EACH (plan, &wish->traces)
        if (plan->head == head)
            return plan;
    vec_push(arena, &wish->traces, (TracePlan){.head = head});
    return &vec_last(&wish->traces);
}

/* A trace that only ends at another's head leaves that one as it is. */
static void wish_for_stretch(const Stretch *stretch, bool is_first, const Pipeline *pipeline)
{
    OnlineModule *module = stretch->fetched->module;
    Wish *wish = wish_for(module, stretch->fetched->function.entry, pipeline);
    TracePlan *plan = plan_with_head(wish, stretch->plan.head, &module->wish_arena);
    if (is_first || stretch->plan.edges.count)
        plan->edges.count = 0;
    VEC_EACH (edge, &stretch->plan.edges)
        vec_push(&module->wish_arena, &plan->edges, *edge);
}

bool hone_generate(hone_hot_trace *trace, const char *passes)
{
    require_no_build(__func__);
    const HotTrace *draft = open_hot_trace(trace, __func__);
    const Pipeline *pipeline = passes ? pipeline_named(passes) : NULL;
    if (passes && !pipeline)
        return false;
    VEC_EACH (stretch, &draft->stretches)
        if (!function_has_room(draft, stretch))
            return false;
    VEC_EACH (stretch, &draft->stretches)
        wish_for_stretch(stretch, stretch == draft->stretches.items, pipeline);
    return true;
}
