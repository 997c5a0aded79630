/* shrink_wrap.c - the hot blocks from a prologue on get copies that save only the registers that
 * they use, and make no frame if they need none. The edges out of those copies save the rest. A
 * callee-saved register that merely holds a copy of another is not used: its readers read that.
 * Two more can give way to spare registers, as long as nothing is called. This file chooses the
 * plan. */
#include "flow/probability.h"
#include "passes/wrap_plan.h"

enum { MAX_MEMBERS = 64, RARITY = 50, EXIT_BYTES = 12 };

/* In instructions: for each call, and for each new byte in a million instructions. */
static const double LEAST_SAVING = 1, SAVING_PER_BYTE = 0.1;

static RegisterSet deferred_set(const Deferred *deferred)
{
    RegisterSet set = 0;
    for (Register reg = 0; reg < REGISTER_COUNT; reg++)
        set |= deferred->sizes[reg] ? REGISTER_BIT(reg) : 0;
    return set;
}

static bool ends_frame(const Plan *plan, const Member *member)
{
    return plan->frame->blocks[member->id].epilogue.last != NO_INDEX;
}

/* The member for that block with those copies deferred, or NO_INDEX. */
static uint32_t join(Plan *plan, BlockId id, Deferred deferred, uint64_t count)
{
    for (uint32_t i = 0; i < plan->members.count; i++)
        if (plan->members.items[i].id == id)
            return memcmp(&plan->members.items[i].at_start, &deferred, sizeof deferred) ? NO_INDEX
                                                                                        : i;
    Member member = {.id = id, .at_start = deferred};
    RegisterSet lacking;
    if (plan->members.count == MAX_MEMBERS || !wrap_take_block(plan, &member, &lacking))
        return NO_INDEX;
    for (Register reg = 0; reg < REGISTER_COUNT; reg++)
        plan->wanted[reg] += lacking & REGISTER_BIT(reg) ? (double)count : 0;
    if (lacking)
        return NO_INDEX;
    vec_push(plan->run->function->arena, &plan->members, member);
    return plan->members.count - 1;
}

static bool may_be_member(const Function *function, const Block *block, BlockId start)
{
    return block->count > function_block(function, start)->count / RARITY ||
           (block->count && block->edge_count == 0);
}

static void grow(Plan *plan, BlockId start)
{
    const Function *function = plan->run->function;
    uint64_t calls = function_block(function, start)->count;
    join(plan, start, (Deferred){0}, calls);
    for (uint32_t i = 0; i < plan->members.count; i++) {
        if (ends_frame(plan, &plan->members.items[i]))
            continue;
        EACH_SUCCESSOR (edge, function, function_block(function, plan->members.items[i].id)) {
            uint32_t to =
                edge->count && may_be_member(function, function_block(function, edge->to), start)
                    ? join(plan, edge->to,
                           wrap_deferred_along(plan, &plan->members.items[i], edge->to),
                           MIN(edge->count, calls))
                    : NO_INDEX;
            vec_push(function->arena, &plan->edges, (GraphEdge){i, to});
        }
    }
}

/* Members from which no way leads to an epilogue only put the saves off; they are dropped. */
static void prune(Plan *plan)
{
    uint32_t count = plan->members.count, kept = 0;
    uint32_t *new_numbers = arena_indexes(plan->run->function->arena, count);
    bool *is_useful = arena_array(plan->run->function->arena, bool, count);
    for (uint32_t i = 0; i < count; i++)
        is_useful[i] = ends_frame(plan, &plan->members.items[i]);
    for (bool changed = true; changed;) {
        changed = false;
        VEC_EACH (edge, &plan->edges)
            if (edge->to != NO_INDEX && is_useful[edge->to] && !is_useful[edge->from])
                changed = is_useful[edge->from] = true;
    }
    for (uint32_t i = 0; i < count; i++)
        if (is_useful[i])
            plan->members.items[new_numbers[i] = kept++] = plan->members.items[i];
    plan->members.count = kept;
    uint32_t kept_edges = 0;
    VEC_EACH (edge, &plan->edges)
        if (is_useful[edge->from]) {
            uint32_t to = edge->to == NO_INDEX ? NO_INDEX : new_numbers[edge->to];
            plan->edges.items[kept_edges++] = (GraphEdge){new_numbers[edge->from], MIN(to, kept)};
        }
    plan->edges.count = kept_edges;
}

Edge *wrap_edge_for(const Plan *plan, const GraphEdge *edge, BlockId from)
{
    const GraphEdge *first = edge;
    while (first > plan->edges.items && first[-1].from == edge->from)
        first--;
    const Function *function = plan->run->function;
    return block_edge(function, function_block(function, from), (uint32_t)(edge - first));
}

/* False if the counts do not allow the members their share. */
static bool find_flows(Plan *plan)
{
    const Function *function = plan->run->function;
    VEC(GraphEdge) edges = {0};
    VEC(double) chances = {0};
    double *left = arena_array(function->arena, double, plan->members.count);
    VEC_EACH (edge, &plan->edges) {
        BlockId from = plan->members.items[edge->from].id;
        double chance = (double)wrap_edge_for(plan, edge, from)->count /
                        (double)MAX(function_block(function, from)->count, 1);
        vec_push(function->arena, &edges, *edge);
        vec_push(function->arena, &chances, chance);
        left[edge->from] += chance;
    }
    for (uint32_t i = 0; i < plan->members.count; i++) {
        if (left[i] > 1 + 1e-9)
            return false;
        vec_push(function->arena, &edges, (GraphEdge){i, plan->members.count});
        vec_push(function->arena, &chances, MAX(1 - left[i], 0));
    }
    Graph graph = {plan->members.count + 1, edges.count, edges.items};
    Loops loops = find_loops(graph, function->arena);
    const double *frequencies = find_frequencies(graph, &loops, chances.items, function->arena);
    double calls = (double)function_block(function, plan->members.items->id)->count;
    for (uint32_t i = 0; i < plan->members.count; i++) {
        Member *member = &plan->members.items[i];
        member->flow = calls * frequencies[i];
        if (member->flow > (double)function_block(function, member->id)->count * (1 + 1e-9) + 1)
            return false;
    }
    return true;
}

static void weigh(Plan *plan)
{
    const Function *function = plan->run->function;
    const KnownFrame *frame = plan->frame;
    int put_off = __builtin_popcount(frame->saved & ~plan->kept);
    int room = (plan->kept & FRAME ? 0 : frame->form.local_bytes > 0) -
               (plan->kept & FRAME && put_off && !frame->form.local_bytes);
    double bytes = 0;
    VEC_EACH (member, &plan->members) {
        const Block *block = function_block(function, member->id);
        bool stays_hot = member->flow < 0.99 * (double)block->count;
        plan->saving += member->flow * member->deferred_count;
        plan->saving += ends_frame(plan, member) ? member->flow * 2 * (put_off + room) : 0;
        bytes += stays_hot ? block_copied_size(function, block) + SHORT_JUMP_BYTES : 0;
    }
    VEC_EACH (edge, &plan->edges) {
        const Member *from = &plan->members.items[edge->from];
        if (edge->to < plan->members.count)
            continue;
        double flow = from->flow * (double)wrap_edge_for(plan, edge, from->id)->count /
                      (double)MAX(function_block(function, from->id)->count, 1);
        plan->saving -= flow * (2 + __builtin_popcount(deferred_set(&from->at_end)));
        bytes += flow >= 1 ? EXIT_BYTES + (plan->kept & FRAME ? 3 * put_off : 0) : 0;
    }
    plan->worth = plan->saving * heat_of(plan->run, 1) - SAVING_PER_BYTE * bytes;
}

/* Those that hold nothing at the prologue, and that no code that ran has a use for. */
static RegisterSet find_free_spares(const PassRun *run, const Liveness *own_reads, BlockId start)
{
    const Function *function = run->function;
    RegisterSet spare =
        run->module->spares.spoilt[region_number(function->program, function->entry)];
    VEC_EACH (block, &function->blocks) {
        bool may_precede = frame_depth(function, block->frame) == WORD_BYTES;
        bool counts = may_precede || may_be_member(function, block, start);
        for (uint32_t i = 0; i < block->instruction_count && counts; i++)
            spare &= ~(block->instructions[i].shape->reads | block->instructions[i].shape->writes);
        if (block->end == END_INDIRECT_CALL || block->end == END_INDIRECT_TAIL)
            spare &= ~run->module->spares.taken_by_pointers;
    }
    return spare & ~own_reads->at_start[start];
}

/* Provides for the register whose want shuts out the most: by a spare one if it can. */
static bool provide_more(Plan *next, const Plan *plan, RegisterSet *spare)
{
    Register most = RAX;
    for (Register reg = 0; reg < REGISTER_COUNT; reg++)
        most = plan->wanted[reg] > plan->wanted[most] ? reg : most;
    if (most != RSP && !next->stand_ins[most] && *spare) {
        next->stand_ins[most] = (uint8_t)__builtin_ctz(*spare);
        *spare &= *spare - 1;
    } else {
        next->stand_ins[most] = 0;
        next->kept |= REGISTER_BIT(most);
    }
    return most != RAX;
}

static Plan choose_plan(PassRun *run, const KnownFrame *frame, BlockId start)
{
    Liveness own_reads = liveness_compute(run->function, LIVENESS_OWN_READS);
    Plan best = {0}, next = {.run = run, .frame = frame, .own_reads = &own_reads}, plan;
    RegisterSet spare = find_free_spares(run, &own_reads, start);
    do {
        plan = next;
        grow(&plan, start);
        prune(&plan);
        if (plan.members.count && find_flows(&plan))
            weigh(&plan);
        if (plan.worth > best.worth &&
            plan.saving >= LEAST_SAVING * (double)function_block(run->function, start)->count)
            best = plan;
    } while (provide_more(&next, &plan, &spare) && next.kept != (frame->saved | FRAME));
    return best;
}

static void shrink_wrap(PassRun *run)
{
    const Function *function = run->function;
    KnownFrame frame;
    if (heat_of(run, function_block(function, BLOCK_ENTRY)->count) < SAVING_PER_BYTE)
        return;
    pass_provide(run, LIVENESS);
    if (!know_frame(run, &frame))
        return;
    BlockId start = NO_INDEX;
    for (BlockId id = 0; id < function->blocks.count; id++)
        if (frame.blocks[id].prologue.first != NO_INDEX &&
            (start == NO_INDEX ||
             function_block(function, id)->count > function_block(function, start)->count))
            start = id;
    Plan plan = choose_plan(run, &frame, start);
    if (plan.worth > 0)
        wrap_carry_out(&plan);
}

const Pass SHRINK_WRAP = {"shrink-wrap",
                          "moves saves of registers, and the frame, off the hot path", LIVENESS, 0,
                          shrink_wrap};
