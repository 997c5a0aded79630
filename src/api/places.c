#include "api/places.h"

#include "x86/accesses.h"

static bool is_branch(const Shape *shape)
{
    return shape->flow == FLOW_BRANCH || shape->flow == FLOW_COUNTED_BRANCH;
}

hone_place *hone_before(const hone_instruction *instruction)
{
    return remake_handle(INSTRUCTION(instruction), PLACE_BEFORE);
}

hone_place *hone_after(const hone_instruction *instruction)
{
    Subject subject = INSTRUCTION(instruction);
    const Instruction *lifted = subject_instruction(subject);
    if (shape_is_terminator(lifted->shape) && lifted->shape->flow != FLOW_TRAP)
        host_misuse(__func__, "nothing comes after the %s at 0x%llx; use hone_at_taken",
                    lifted->shape->flow == FLOW_RETURN ? "return" : "jump",
                    (unsigned long long)lifted->origin);
    return remake_handle(subject, PLACE_AFTER);
}

hone_place *hone_at_taken(const hone_instruction *transfer)
{
    Subject subject = INSTRUCTION(transfer);
    const Instruction *lifted = subject_instruction(subject);
    if (!is_transfer(lifted->shape))
        host_misuse(__func__, "the instruction at 0x%llx is no branch, jump, call or return",
                    (unsigned long long)lifted->origin);
    return remake_handle(subject, PLACE_TAKEN);
}

hone_place *hone_at_fall_through(const hone_instruction *branch)
{
    Subject subject = INSTRUCTION(branch);
    const Instruction *lifted = subject_instruction(subject);
    if (!is_branch(lifted->shape))
        host_misuse(__func__, "the instruction at 0x%llx is no conditional branch",
                    (unsigned long long)lifted->origin);
    return remake_handle(subject, PLACE_AFTER);
}

hone_place *hone_at_edge(const hone_edge *edge)
{
    return remake_handle(open_edge(edge, HANDLE_EDGE, __func__), PLACE_EDGE);
}

hone_place *hone_at_block(const hone_block *block)
{
    return remake_handle(open_handle(block, HANDLE_BLOCK, __func__), PLACE_BLOCK);
}

hone_place *hone_at_trace(const hone_trace *trace)
{
    Subject subject = open_trace(trace, __func__);
    return make_handle(subject.view, PLACE_BLOCK, subject.block, 0);
}

hone_place *hone_at_function_entry(const hone_function *function)
{
    return remake_handle(open_handle(function, HANDLE_FUNCTION, __func__), PLACE_ENTRY);
}

hone_place *hone_at_function_exit(const hone_function *function)
{
    return remake_handle(open_handle(function, HANDLE_FUNCTION, __func__), PLACE_EXIT);
}

hone_place *hone_at_access(const hone_access *access)
{
    return remake_handle(open_instruction(access, HANDLE_ACCESS, __func__), PLACE_ACCESS);
}

static InsertionSite site_at(Subject subject, SiteKind kind, uint32_t which)
{
    return (InsertionSite){(uint8_t)kind, subject_block_id(subject), subject_position(subject),
                           which};
}

static InsertionSite site_on_edge(Subject subject, uint32_t which)
{
    subject.part = which;
    uint32_t edge = (uint32_t)(subject_edge(subject) - subject.view->function->edges.items);
    subject.part = (subject_block(subject)->instruction_count - 1) << ACCESS_BITS;
    return site_at(subject, SITE_EDGE, edge);
}

static InsertionSite site_after(Subject subject, bool *is_reached)
{
    const Block *block = subject_block(subject);
    if (subject_instruction(subject) != block_last(block))
        return site_at(subject, SITE_AFTER, 0);
    *is_reached = block->edge_count > 0;
    return *is_reached ? site_on_edge(subject, block->edge_count - 1)
                       : site_at(subject, SITE_AFTER, 0);
}

InsertionSite site_of_access(Subject access)
{
    return is_single_access(access) ? site_at(access, SITE_BEFORE, 0)
                                    : site_at(access, SITE_ACCESS, subject_access(access));
}

static InsertionSite site_of(Subject subject, HandleKind kind, bool *is_reached)
{
    uint8_t end = subject_block(subject)->end;
    switch (kind) {
    case PLACE_AFTER:
        return site_after(subject, is_reached);
    case PLACE_TAKEN:
        return end == END_BRANCH || end == END_JUMP ? site_on_edge(subject, EDGE_TAKEN)
                                                    : site_at(subject, SITE_TAKEN, 0);
    case PLACE_EDGE:
        return site_on_edge(subject, subject.part);
    case PLACE_ENTRY:
        return site_at(subject, SITE_ENTRY, 0);
    case PLACE_EXIT:
        return site_at(subject, SITE_EXIT, 0);
    case PLACE_ACCESS:
        return site_of_access(subject);
    default:
        return site_at(subject, SITE_BEFORE, 0);
    }
}

Collector *view_collector(const View *view, const char *function)
{
    if (view->editor)
        host_misuse(function, "a pass cannot instrument code; it edits with hone_insert_before, "
                              "hone_replace_instruction and hone_delete_instruction");
    if (!view->collector)
        host_misuse(function, "a module from hone_module_open can only be inspected");
    return view->collector;
}

static Guard open_guard(const hone_place *place, const char *function)
{
    Subject subject = open_handle(place, PLACE_CONDITION, function);
    const Collector *collector = view_collector(subject.view, function);
    uint64_t number = (uint64_t)subject.block << PART_BITS | subject.part;
    if (number >= collector->guards.count)
        refuse_stale_handle(PLACE_CONDITION, function);
    return collector->guards.items[number];
}

ToolPlace open_place(const hone_place *place, const char *function)
{
    if (!current_view)
        host_require(STAGE_CODE, function);
    Guard guard = handle_kind(place) == PLACE_CONDITION ? open_guard(place, function)
                                                        : (Guard){place, NO_INDEX};
    HandleKind kind = handle_kind(guard.place);
    if (kind < PLACE_BEFORE || kind >= PLACE_CONDITION)
        kind = PLACE_BEFORE; /* which then refuses it */
    Subject subject = kind == PLACE_EDGE ? open_edge(guard.place, kind, function)
                                         : open_instruction(guard.place, kind, function);
    view_collector(subject.view, function);
    bool is_reached = true;
    InsertionSite site = site_of(subject, kind, &is_reached);
    return (ToolPlace){subject, kind, guard.place, site, guard.test, is_reached};
}

hone_place *guard_place(const ToolPlace *place, uint32_t test)
{
    Collector *collector = place->subject.view->collector;
    uint32_t number = collector->guards.count;
    vec_push(&collector->arena, &collector->guards, (Guard){place->unguarded, test});
    return make_handle(place->subject.view, PLACE_CONDITION, number >> PART_BITS,
                       number & ((1U << PART_BITS) - 1));
}
