#include "passes/heads.h"

#include "base/map.h"
#include "code/stack.h"
#include "code/verify.h"
#include "flow/probability.h"

enum {
    MAX_HEAD_BYTES = 256,
    MAX_HEAD_BLOCKS = 48,
    RARITY = 50, /* a block that runs in fewer calls than one in so many stays out */
    TINY_BYTES = 16,
};

/* Taken transfers for each call; and calls in a million instructions. */
static const double LEAST_SAVING = 0.5, LEAST_HEAT = 0.03;

bool may_want_head(const ModuleView *module, uint64_t count, uint64_t callee_size)
{
    double heat = heat_of(&(PassRun){.module = module}, count);
    return heat >= LEAST_HEAT || (heat > 0 && callee_size <= TINY_BYTES);
}

/* The caller's unwind rules take the callee-saved registers to stay as they are. */
static bool needs_no_frame(const Function *function, const Instruction *instruction)
{
    const Shape *shape = instruction->shape;
    if (shape->flow == FLOW_RETURN)
        return shape->immediate_size == 0;
    return !((shape->reads | shape->writes) & REGISTER_BIT(RSP)) &&
           !(shape->writes & CALLEE_SAVED) && shape->flow != FLOW_TRAP &&
           !instruction_is_marker(function, instruction) &&
           instruction_landing_pad(function, instruction) == NO_INDEX;
}

static bool can_be_in_head(const Function *function, const Block *block)
{
    for (uint32_t i = 0; i < block->instruction_count; i++)
        if (!needs_no_frame(function, &block->instructions[i]))
            return false;
    return block->end != END_INDIRECT_JUMP;
}

typedef struct {
    Function *function;
    IndexVec members; /* of the function */
    IndexMap new_ids; /* in the head, of members and of the blocks that it calls */
    Function head;
} Taker;

static BlockId pop_hottest(const Function *function, IndexVec *ids)
{
    uint32_t *best = ids->items;
    VEC_EACH (id, ids)
        if (function_block(function, *id)->count > function_block(function, *best)->count)
            best = id;
    BlockId hottest = *best;
    *best = vec_pop(ids);
    return hottest;
}

static void choose_members(Taker *taker)
{
    const Function *function = taker->function;
    uint64_t least = function_block(function, BLOCK_ENTRY)->count / RARITY;
    IndexVec frontier = {0}, seen = {0};
    uint32_t total = 0;
    vec_push(function->arena, &frontier, BLOCK_ENTRY);
    while (frontier.count && taker->members.count < MAX_HEAD_BLOCKS) {
        BlockId id = pop_hottest(function, &frontier);
        const Block *block = function_block(function, id);
        uint32_t size = block_copied_size(function, block);
        /* A way out that is as short as a call to it comes along. */
        bool is_free = block->edge_count == 0 && size <= JUMP_BYTES;
        if (!can_be_in_head(function, block) ||
            (!is_free && (block->count <= least || total + size > MAX_HEAD_BYTES)))
            continue;
        total += size + SHORT_JUMP_BYTES;
        vec_push(function->arena, &taker->members, id);
        EACH_SUCCESSOR (edge, function, block)
            if (!indexes_contain(seen.items, seen.count, edge->to)) {
                vec_push(function->arena, &seen, edge->to);
                vec_push(function->arena, &frontier, edge->to);
            }
    }
}

/* A block from which every way leads to a side entry is better left behind that entry. */
static void drop_dead_ends(Taker *taker)
{
    const Function *function = taker->function;
    IndexVec useful = {0};
    for (uint32_t known = NO_INDEX; known != useful.count;) {
        known = useful.count;
        for (uint32_t i = taker->members.count; i-- > 0;) {
            BlockId id = taker->members.items[i];
            const Block *block = function_block(function, id);
            bool leads_out = block->edge_count == 0;
            EACH_SUCCESSOR (edge, function, block)
                leads_out |= indexes_contain(useful.items, useful.count, edge->to);
            if (leads_out && !indexes_contain(useful.items, useful.count, id))
                vec_push(function->arena, &useful, id);
        }
    }
    uint32_t kept = 0;
    VEC_EACH (id, &taker->members)
        if (indexes_contain(useful.items, useful.count, *id))
            taker->members.items[kept++] = *id;
    taker->members.count = kept;
}

static void end_with_call(Function *head, Block *block, Reference reference, uint64_t target)
{
    Snippet call = snippet_at(head, block->frame);
    snippet_add_reference(&call, encode_call(), reference, target);
    block_splice(block, block->instruction_count, 0, &call);
    block->end = END_CALL;
}

void add_other_transfer(Snippet *snippet, const Instruction *transfer)
{
    const Shape *shape = transfer->shape;
    bool calls = !shape_is_call(shape);
    Register reg = shape->operands[0].reg;
    if (shape_is_direct_transfer(shape))
        snippet_add_reference(snippet, calls ? encode_call() : encode_jump(false, 0),
                              transfer->reference, transfer->target);
    else if (shape->has_memory_operand)
        snippet_add_with_operand(snippet, calls ? MEMORY_CALL : MEMORY_JUMP, NO_REGISTER, transfer);
    else
        snippet_add(snippet, calls ? encode_call_register(reg) : encode_jump_to_register(reg));
}

static void call_for_jump(Function *head, Block *block)
{
    Snippet call = snippet_at(head, block->frame);
    add_other_transfer(&call, block_last(block));
    block->end = shape_is_direct_transfer(block_last(block)->shape) ? END_CALL : END_INDIRECT_CALL;
    block_splice(block, block->instruction_count - 1, 1, &call);
}

static Block copy_member(Taker *taker, BlockId id)
{
    const Function *function = taker->function;
    const Block *source = function_block(function, id);
    Block block = {.callee = source->callee,
                   .targets = source->targets,
                   .target_count = source->target_count,
                   .frame = source->frame,
                   .end = source->end,
                   .trace_role =
                       id == BLOCK_ENTRY && source->trace_role ? TRACE_TAIL : source->trace_role};
    block.instructions =
        arena_reserve(function->arena, source->instruction_count, sizeof(Instruction));
    for (uint32_t i = 0; i < source->instruction_count; i++) {
        const Instruction *instruction = &source->instructions[i];
        uint8_t flow = instruction->shape->flow;
        if (flow == FLOW_BRANCH || flow == FLOW_COUNTED_BRANCH ||
            (flow != FLOW_RETURN && instruction_is_copied(function, instruction)))
            block.instructions[block.instruction_count++] = *instruction;
    }
    if (block.end == END_JUMP || block.end == END_RETURN)
        block.end = END_FALL;
    else if (block.end == END_TAIL_CALL)
        end_with_call(&taker->head, &block, REFERENCE_FUNCTION, block.callee);
    else if (block.end == END_INDIRECT_TAIL)
        call_for_jump(&taker->head, &block);
    return block;
}

static BlockId add_block(Taker *taker, BlockId id, Block block)
{
    Function *head = &taker->head;
    map_put(head->arena, &taker->new_ids, id, head->blocks.count);
    vec_push(head->arena, &head->blocks, block);
    return head->blocks.count - 1;
}

static BlockId add_side_exit(Taker *taker, BlockId id)
{
    Function *function = taker->function;
    Block block = {.callee = function->entry->start};
    end_with_call(&taker->head, &block, REFERENCE_SIDE_ENTRY,
                  side_entry_code(region_number(function->program, function->entry),
                                  function->side_entries.count));
    vec_push(function->arena, &function->side_entries, id);
    return add_block(taker, id, block);
}

static void copy_members(Taker *taker)
{
    const Function *function = taker->function;
    Function *head = &taker->head;
    VEC_EACH (id, &taker->members)
        add_block(taker, *id, copy_member(taker, *id));
    for (uint32_t i = 0; i < taker->members.count; i++) {
        const Block *source = function_block(function, taker->members.items[i]);
        function_block(head, i)->first_edge = head->edges.count;
        function_block(head, i)->edge_count = source->edge_count;
        EACH_SUCCESSOR (edge, function, source) {
            BlockId to = map_get(&taker->new_ids, edge->to);
            to = to == NO_INDEX ? add_side_exit(taker, edge->to) : to;
            vec_push(head->arena, &head->edges, (Edge){to, edge->count});
        }
    }
}

/* The function's counts include runs that came to a member by way of the rest. */
static void recount(Function *head)
{
    double *chances = arena_array(head->arena, double, head->edges.count);
    VEC_EACH (block, &head->blocks) {
        double total = 0;
        EACH_SUCCESSOR (edge, head, block)
            total += (double)edge->count;
        EACH_SUCCESSOR (edge, head, block)
            chances[edge - head->edges.items] =
                total > 0 ? (double)edge->count / total : 1.0 / block->edge_count;
    }
    Graph graph = function_graph(head);
    Loops loops = find_loops(graph, head->arena);
    const double *frequencies = find_frequencies(graph, &loops, chances, head->arena);
    for (BlockId id = 0; id < head->blocks.count; id++) {
        Block *block = function_block(head, id);
        block->count = (uint64_t)(MIN(frequencies[id], HEAD_CALLS) * HEAD_CALLS);
        EACH_SUCCESSOR (edge, head, block)
            edge->count = (uint64_t)((double)block->count * chances[edge - head->edges.items]);
    }
}

static Head weigh(const Function *head)
{
    Head result = {.misfit = count_misfit(head)};
    VEC_EACH (block, &head->blocks) {
        double share = (double)block->count / HEAD_CALLS;
        bool calls = block_ends_with_call(block);
        bool leaves = calls && block_last(block)->reference == REFERENCE_SIDE_ENTRY;
        if (block->count)
            result.size +=
                block_copied_size(head, block) + (block->end == END_BRANCH ? BRANCH_BYTES : 0);
        result.left += leaves ? share : 0;
        if (block->edge_count == 0)
            result.saved += leaves ? -share : calls ? share : 2 * share;
    }
    return result;
}

static BlockId next_in_order(const Function *function, BlockId id)
{
    for (uint32_t i = 1; i < function->order.count; i++)
        if (function->order.items[i - 1] == id)
            return i == function->cold_start ? NO_INDEX : function->order.items[i];
    return NO_INDEX;
}

static uint64_t count_taken_branches(const Taker *taker)
{
    const Function *function = taker->function;
    uint64_t taken = 0;
    for (uint32_t i = 0; i < taker->members.count; i++) {
        const Block *source = function_block(function, taker->members.items[i]);
        const Block *block = function_block(&taker->head, i);
        BlockId next = next_in_order(function, taker->members.items[i]);
        for (uint32_t way = 0; way < source->edge_count; way++)
            if (block_edge(function, source, way)->to != next)
                taken += block_edge(&taker->head, block, way)->count;
        taken += source->end == END_TAIL_CALL && source->instruction_count ? block->count : 0;
    }
    return taken;
}

static const Head *keep(Head head, const Function *source, Arena *kept)
{
    head.blocks.items = source->blocks.items;
    head.blocks.count = source->blocks.count;
    head.edges.items = source->edges.items;
    head.edges.count = source->edges.count;
    vec_keep(kept, &head.blocks);
    vec_keep(kept, &head.edges);
    VEC_EACH (block, &head.blocks) {
        block->instructions =
            arena_copy(kept, block->instructions, block->instruction_count, sizeof(Instruction));
        for (Instruction *each = block->instructions;
             each < block->instructions + block->instruction_count; each++)
            each->bytes = arena_copy(kept, each->bytes, each->shape->length, 1);
    }
    return arena_copy(kept, &head, 1, sizeof head);
}

const Head *take_head(Function *function, Arena *kept)
{
    const Region *entry = function->entry;
    if (entry->takes_flags || entry->returns_flags || entry->uses_return_address ||
        region_number(function->program, entry) > UINT32_MAX / MAX_SIDE_ENTRIES)
        return NULL;
    Taker taker = {.function = function,
                   .head = {.program = function->program,
                            .entry = entry,
                            .decoder = function->decoder,
                            .arena = function->arena}};
    choose_members(&taker);
    drop_dead_ends(&taker);
    if (taker.members.count == 0)
        return NULL;
    copy_members(&taker);
    recount(&taker.head);
    Head head = weigh(&taker.head);
    head.taken_branches = count_taken_branches(&taker);
    if (head.saved >= LEAST_SAVING && function->side_entries.count <= MAX_SIDE_ENTRIES)
        return keep(head, &taker.head, kept);
    function->side_entries.count = 0;
    return NULL;
}

const Head *head_from_blocks(Function *blocks)
{
    recount(blocks);
    return keep(weigh(blocks), blocks, blocks->arena);
}
