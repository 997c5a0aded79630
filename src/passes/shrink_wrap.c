/* shrink_wrap.c - the hot blocks from a prologue on get copies that save only the registers that
 * they use, and make no frame if they need none. The edges out of those copies save the rest. A
 * callee-saved register that merely holds a copy of another is not used: its readers read that.
 * Two more can give way to spare registers, as long as nothing is called. */
#include "flow/probability.h"
#include "passes/prologues.h"
#include "x86/renaming.h"

enum { MAX_MEMBERS = 64, RARITY = 50, FRAME = REGISTER_BIT(RSP), EXIT_BYTES = 12 };

/* In instructions: for each call, and for each new byte in a million instructions. */
#define LEAST_SAVING knob("WRAP_LEAST", 1)
#define SAVING_PER_BYTE knob("WRAP", 0.1)

/* Where the values of callee-saved registers are that have not yet been put there. */
typedef struct {
    uint8_t sources[REGISTER_COUNT], sizes[REGISTER_COUNT]; /* the size is 0 where there is none */
} Deferred;

typedef struct {
    BlockId id;
    Deferred at_start, at_end;
    Instruction *instructions; /* in the same places; a deferred copy has no shape */
    uint32_t deferred_count;
    double flow;
} Member;

/* What would come of saving `kept` at once, FRAME standing for the whole frame. */
typedef struct {
    PassRun *run;
    const KnownFrame *frame;
    const Liveness *own_reads;
    RegisterSet kept;
    uint8_t stand_ins[REGISTER_COUNT]; /* spare registers that do a callee-saved one's work, or 0 */
    VEC(Member) members;
    VEC(GraphEdge) edges;          /* from each member in turn, to a member or to `members.count` */
    double wanted[REGISTER_COUNT]; /* the runs that were shut out for want of each */
    double worth, saving;
} Plan;

static RegisterSet deferred_set(const Deferred *deferred)
{
    RegisterSet set = 0;
    for (Register reg = 0; reg < REGISTER_COUNT; reg++)
        set |= deferred->sizes[reg] ? REGISTER_BIT(reg) : 0;
    return set;
}

static void forget(Deferred *deferred, RegisterSet registers)
{
    for (Register reg = 0; reg < REGISTER_COUNT; reg++)
        if (registers & REGISTER_BIT(reg))
            deferred->sources[reg] = deferred->sizes[reg] = 0;
}

static bool replace(const Plan *plan, Instruction *instruction, Encoding encoding)
{
    if (!encoding.length)
        return false;
    Snippet snippet = snippet_at(plan->run->function, instruction->frame);
    snippet_add_reference(&snippet, encoding, instruction->reference, instruction->target);
    snippet.instructions.items->origin = instruction->origin;
    *instruction = *snippet.instructions.items;
    return true;
}

/* Returns a register that it cannot do without, if there is one. */
static RegisterSet use_others(const Plan *plan, Deferred *deferred, Instruction *instruction)
{
    const Shape *shape = instruction->shape;
    RegisterSet unsaved = plan->frame->saved & ~plan->kept;
    for (RegisterSet rest = (shape->reads | shape->writes) & unsaved; rest; rest &= rest - 1) {
        Register reg = (Register)__builtin_ctz(rest), stand_in = plan->stand_ins[reg];
        uint8_t width = widest_read(instruction->shape, instruction->bytes, reg);
        if (!stand_in && !width)
            continue;
        if (deferred->sizes[reg] < width ||
            !replace(plan, instruction,
                     stand_in
                         ? encode_renamed(instruction->shape, instruction->bytes, reg, stand_in)
                         : encode_reading(instruction->shape, instruction->bytes, reg,
                                          deferred->sources[reg])))
            return REGISTER_BIT(reg);
        if (stand_in) {
            deferred->sources[reg] = (uint8_t)stand_in;
            deferred->sizes[reg] = WORD_BYTES;
        }
    }
    return 0;
}

/* Returns what it needs and the plan lacks. */
static RegisterSet take_instruction(const Plan *plan, Member *member, Instruction *instruction,
                                    RegisterSet live_after)
{
    Deferred *deferred = &member->at_end;
    RegisterSet unsaved = plan->frame->saved & ~plan->kept;
    RegisterSet lacking = use_others(plan, deferred, instruction);
    const Shape *shape = instruction->shape;
    Operand to = shape->operands[0], from = shape->operands[1];
    if (lacking || shape->flow == FLOW_RETURN)
        return lacking;
    if (shape->operation == OP_MOVE && operand_is_register(to, 4) && operand_is_register(from, 4) &&
        from.reg != RSP && (unsaved & REGISTER_BIT(to.reg))) {
        deferred->sources[to.reg] = from.reg;
        deferred->sizes[to.reg] = to.size;
        member->deferred_count++;
        instruction->shape = NULL;
        return 0;
    }
    bool runs_others = shape_is_call(shape) || shape->flow == FLOW_INDIRECT_JUMP;
    for (Register reg = 0; reg < REGISTER_COUNT; reg++)
        if (deferred->sizes[reg] &&
            (runs_others ||
             (!plan->stand_ins[reg] && (shape->writes & REGISTER_BIT(deferred->sources[reg]))))) {
            lacking |= (runs_others ? GENERAL_REGISTERS : live_after) & REGISTER_BIT(reg);
            forget(deferred, REGISTER_BIT(reg));
        }
    return lacking | (shape->writes & unsaved) |
           ((shape->reads | shape->writes) & FRAME & ~plan->kept);
}

static bool has_landing_pad(const Function *function, const Instruction *instruction)
{
    uint32_t site = instruction->frame.site;
    return site != NO_INDEX && function->site_pads.items[site] != NO_INDEX;
}

/* A register may be saved only for the sake of a callee with another convention. Inline assembly
 * then leaves it otherwise unused. The conventions that compilers know keep all of five or none. */
static bool callee_keeps_registers(const Plan *plan, const Block *call)
{
    const RegisterSet five = CALLEE_SAVED & ~REGISTER_BIT(RBP);
    return plan->frame->used == plan->frame->saved &&
           ((five & ~plan->frame->saved) || (five & live_at_end(plan->own_reads, call)));
}

/* False if no plan could have the block. */
static bool take_block(const Plan *plan, Member *member, RegisterSet *lacking)
{
    const Function *function = plan->run->function;
    const Block *block = function_block(function, member->id);
    const BlockFrameCode *code = &plan->frame->blocks[member->id];
    uint32_t count = block->instruction_count;
    RegisterSet *live = arena_reserve(function->arena, count + 1, sizeof *live);
    live[count] = live_at_end(&plan->run->liveness, block);
    for (uint32_t i = count; i-- > 0;)
        live[i] = live_before(&plan->run->liveness, &block->instructions[i], live[i + 1]);
    member->at_end = member->at_start;
    member->instructions =
        arena_copy(function->arena, block->instructions, count, sizeof(Instruction));
    *lacking = 0;
    for (uint32_t i = code->prologue.first == NO_INDEX ? 0 : code->prologue.first;
         i < count && i <= code->epilogue.last && !*lacking; i++) {
        if (has_landing_pad(function, &block->instructions[i]))
            return false;
        if (!is_frame_code(code, block, i))
            *lacking = take_instruction(plan, member, &member->instructions[i], live[i + 1]);
    }
    bool calls = block->end == END_CALL || block->end == END_INDIRECT_CALL;
    return block->end != END_INDIRECT_JUMP && (!calls || callee_keeps_registers(plan, block)) &&
           (block->edge_count || code->epilogue.last != NO_INDEX);
}

static bool ends_frame(const Plan *plan, const Member *member)
{
    return plan->frame->blocks[member->id].epilogue.last != NO_INDEX;
}

static Deferred deferred_along(const Plan *plan, const Member *member, BlockId to)
{
    Deferred deferred = member->at_end;
    forget(&deferred, ~plan->run->liveness.at_start[to]);
    return deferred;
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
    if (plan->members.count == MAX_MEMBERS || !take_block(plan, &member, &lacking))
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
                    ? join(plan, edge->to, deferred_along(plan, &plan->members.items[i], edge->to),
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

/* The function's edge that a plan's edge stands for. */
static Edge *edge_for(const Plan *plan, const GraphEdge *edge, BlockId from)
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
        double chance = (double)edge_for(plan, edge, from)->count /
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
        double flow = from->flow * (double)edge_for(plan, edge, from->id)->count /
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
    VEC_EACH (block, &function->blocks)
        for (uint32_t i = 0; i < block->instruction_count && may_be_member(function, block, start);
             i++)
            spare &= ~(block->instructions[i].shape->reads | block->instructions[i].shape->writes);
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
    return most != RAX && (most != RSP || knob("WRAP_FRAMED", 1));
}

static Plan choose_plan(PassRun *run, const KnownFrame *frame, BlockId start)
{
    Liveness own_reads = liveness_compute(run->function, LIVENESS_OWN_READS);
    Plan best = {0}, next = {.run = run, .frame = frame, .own_reads = &own_reads}, plan;
    RegisterSet spare = knob("RENAME", 1) ? find_free_spares(run, &own_reads, start) : 0;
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

typedef struct {
    FrameForm early, whole;
} Forms;

static Forms make_forms(const Plan *plan)
{
    const FrameForm *old = &plan->frame->form;
    Forms forms = {.whole = *old};
    uint32_t next = 0;
    for (int is_kept = 1; is_kept >= 0; is_kept--)
        for (uint32_t i = 0; i < old->count; i++)
            if (!(plan->kept & REGISTER_BIT(old->registers[i])) == !is_kept)
                forms.whole.registers[next++] = old->registers[i];
    forms.early = forms.whole;
    forms.early.pushed = (uint8_t)__builtin_popcount(plan->kept & plan->frame->saved);
    forms.early.is_whole = plan->kept & FRAME;
    return forms;
}

static void write_member(const Plan *plan, Forms *forms, const Member *member, Block *block)
{
    BlockFrameCode code = plan->frame->blocks[member->id];
    uint32_t *places[] = {&code.prologue.last, &code.epilogue.first, &code.epilogue.last};
    uint32_t kept = 0;
    block->instructions = member->instructions;
    for (uint32_t i = 0; i < block->instruction_count; i++) {
        if (member->instructions[i].shape)
            block->instructions[kept++] = member->instructions[i];
        else
            for (size_t j = 0; j < COUNT(places); j++)
                *places[j] -= *places[j] != NO_INDEX && *places[j] > kept;
    }
    block->instruction_count = kept;
    reframe_block(plan->frame, &forms->early, &code, block);
}

static void leave_by(const Plan *plan, Forms *forms, const Member *member, uint32_t edge)
{
    Function *function = plan->run->function;
    BlockId to = function->edges.items[edge].to;
    FrameState old = function_block(function, to)->frame;
    Deferred deferred = deferred_along(plan, member, to);
    Snippet saves = snippet_at(function, old);
    add_late_saves(&saves, plan->frame, &forms->early, &forms->whole, old,
                   plan->run->liveness.at_start[to] & ARITHMETIC_FLAGS);
    for (Register reg = 0; reg < REGISTER_COUNT; reg++)
        if (deferred.sizes[reg])
            snippet_add(&saves,
                        encode_extend(reg, deferred.sources[reg], deferred.sizes[reg], false));
    BlockId id = function_split_edge(function, edge);
    Block *block = function_block(function, id);
    block->frame = reframe(plan->frame, &forms->early, old);
    block_splice(block, 0, 0, &saves);
}

static void carry_out(const Plan *plan)
{
    Function *function = plan->run->function;
    uint32_t old_count = function->blocks.count, count = plan->members.count;
    Forms forms = make_forms(plan);
    BlockId *copies = arena_indexes(function->arena, count), start = plan->members.items->id;
    for (uint32_t i = 0; i < count; i++) {
        const Member *member = &plan->members.items[i];
        copies[i] =
            i ? function_copy_block(function, member->id, (uint64_t)(member->flow + 0.5)) : start;
    }
    VEC_EACH (edge, &plan->edges) {
        Edge *own = edge_for(plan, edge, copies[edge->from]);
        if (edge->to < count)
            own->to = copies[edge->to];
        else
            leave_by(plan, &forms, &plan->members.items[edge->from],
                     (uint32_t)(own - function->edges.items));
    }
    for (uint32_t i = 0; i < count; i++)
        write_member(plan, &forms, &plan->members.items[i], function_block(function, copies[i]));
    for (BlockId id = 0; id < old_count; id++)
        if (id != start)
            reframe_block(plan->frame, &forms.whole, &plan->frame->blocks[id],
                          function_block(function, id));
    function->unsure |= plan->frame->saved | FRAME;
    for (Register reg = 0; reg < REGISTER_COUNT; reg++)
        function->unsure |= plan->stand_ins[reg] ? REGISTER_BIT(plan->stand_ins[reg]) : 0;
    plan->run->imported_misfit += 4 * (count + plan->edges.count); /* by rounding */
    pass_changed(plan->run, (uint64_t)plan->saving);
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
        carry_out(&plan);
}

const Pass SHRINK_WRAP = {
    "shrink-wrap", "moves saves of registers, and the frame, off the hot path", 0, 0, shrink_wrap};
