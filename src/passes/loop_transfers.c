#include "passes/loop_transfers.h"

#include "base/map.h"
#include "code/reshape.h"
#include "flow/loops.h"
#include "passes/counter_code.h"

enum {
    INSTRUCTIONS_PER_EXIT = 400, /* so that exits cost a quarter of a percent */
    ENDLESS_ROUNDS = 10000,
    MAX_STEPS_TO_ROOM = 4,
};

static bool is_original(const Block *block)
{
    return block->instruction_count && block->instructions[0].origin == block->address;
}

static bool is_jumped_to(const Function *function, const Block *block)
{
    return is_original(block) && (block->address == function->entry->start ||
                                  (program_marks(function->program, block->address) & MARK_TARGET));
}

bool has_room_for_patch(const Function *function, const Block *block)
{
    if (!is_jumped_to(function, block))
        return false;
    uint64_t start =
        block->instructions[MIN(first_spot(block).position, block->instruction_count - 1)].origin;
    for (uint64_t address = start + 1; address < start + JUMP_BYTES; address++)
        if (program_marks(function->program, address) & MARKS_THAT_PIN)
            return false;
    return true;
}

static void mark_targets_in_loops(const Function *function, const Loops *loops, bool *is_head)
{
    VEC_EACH (dispatch, &function->dispatches) {
        const LoopNode *node = &loops->nodes[dispatch->block];
        if (node->is_header || node->enclosing != NO_INDEX)
            EACH_SUCCESSOR (edge, function, function_block(function, dispatch->block))
                is_head[edge->to] = true;
    }
}

/* The search may enter a loop by falling into it. Its first jump target then stands in. */
static BlockId first_jump_target(const Function *function, BlockId id)
{
    for (int step = 0; step < MAX_STEPS_TO_ROOM; step++) {
        const Block *block = function_block(function, id);
        if (is_jumped_to(function, block) || !block->edge_count || block->end == END_DISPATCH)
            break;
        id = function->edges.items[likeliest_edge(function, block)].to;
    }
    return is_jumped_to(function, function_block(function, id)) ? id : NO_INDEX;
}

IndexVec find_cycle_heads(const Function *function)
{
    IndexVec heads = {0};
    Loops loops = find_loops(function_graph(function), function->arena);
    bool *is_head = arena_array(function->arena, bool, function->blocks.count), has_loop = false;
    for (BlockId id = 0; id < function->blocks.count; id++) {
        BlockId head = loops.nodes[id].is_header ? first_jump_target(function, id) : NO_INDEX;
        has_loop |= loops.nodes[id].is_header;
        if (head != NO_INDEX)
            is_head[head] = true;
    }
    if (!has_loop)
        return heads;
    mark_targets_in_loops(function, &loops, is_head);
    Liveness liveness = liveness_compute(function, LIVENESS_SAFE);
    for (BlockId id = 0; id < function->blocks.count; id++)
        if (is_head[id] && is_original(function_block(function, id)) &&
            !(liveness.at_start[id] & ARITHMETIC_FLAGS))
            vec_push(function->arena, &heads, id);
    return heads;
}

/* For each block of a loop that runs long once it is entered: the loop's header. */
static uint32_t *find_endless_loops(const Function *function)
{
    Loops loops = find_loops(function_graph(function), function->arena);
    uint64_t *entries = arena_array(function->arena, uint64_t, function->blocks.count);
    uint32_t *endless = arena_indexes(function->arena, function->blocks.count);
    for (uint32_t i = 0; i < function->edges.count; i++)
        if (loops.edges[i].target != NO_INDEX && !loops.edges[i].is_back)
            entries[loops.edges[i].target] += function->edges.items[i].count;
    for (BlockId id = 0; id < function->blocks.count; id++) {
        BlockId header = loops.nodes[id].is_header ? id : loops.nodes[id].enclosing;
        if (header != NO_INDEX &&
            function_block(function, header)->count / ENDLESS_ROUNDS > entries[header])
            endless[id] = header;
    }
    return endless;
}

typedef struct {
    uint64_t count;
    BlockId id;
} CountedHead;

static int compare_heads(const void *left, const void *right)
{
    const CountedHead *a = left, *b = right;
    return a->count != b->count ? compare_numbers(a->count, b->count)
                                : compare_numbers(a->id, b->id);
}

void thin_cycle_heads(const Function *function, IndexVec *heads)
{
    VEC(CountedHead) sorted = {0};
    VEC_EACH (id, heads)
        vec_push(function->arena, &sorted,
                 (CountedHead){function_block(function, *id)->count, *id});
    vec_sort(&sorted, compare_heads);
    uint64_t allowed = 0, spent = 0;
    VEC_EACH (block, &function->blocks)
        allowed += block->count / INSTRUCTIONS_PER_EXIT * block->instruction_count;
    const uint32_t *endless = heads->count ? find_endless_loops(function) : NULL;
    bool *has_exit = arena_array(function->arena, bool, function->blocks.count);
    heads->count = 0;
    VEC_EACH (head, &sorted) {
        BlockId loop = endless[head->id];
        if (spent + head->count > allowed && spent > 0 && (loop == NO_INDEX || has_exit[loop]))
            continue;
        heads->items[heads->count++] = head->id;
        spent += head->count;
        if (loop != NO_INDEX &&
            head->count > function_block(function, loop)->count / ENDLESS_ROUNDS)
            has_exit[loop] = true;
    }
}

/* Inserted code may have come in front of the block's own by now. */
static bool starts_with_room(const Function *function, const Block *block, bool is_table_target)
{
    Block own = *block;
    while (own.instruction_count && !own.instructions->origin) {
        own.instructions++;
        own.instruction_count--;
    }
    return is_original(&own) && (is_table_target || has_room_for_patch(function, &own));
}

static BlockId find_room(const Function *function, BlockId id)
{
    const Block *block = function_block(function, id);
    bool is_table_target = !(program_marks(function->program, block->address) & MARK_TARGET);
    for (int step = 0; step < MAX_STEPS_TO_ROOM; step++) {
        block = function_block(function, id);
        if (starts_with_room(function, block, is_table_target && step == 0))
            return id;
        if (!block_ends_plainly(block))
            break;
        id = function->edges.items[likeliest_edge(function, block)].to;
    }
    return NO_INDEX;
}

static void add_entry(Function *function, BlockId id, IndexMap *entered)
{
    Block like = *function_block(function, id);
    if (like.address == function->entry->start || map_get(entered, like.address) != NO_INDEX)
        return;
    map_put(function->arena, entered, like.address, id);
    like.count = 0;
    BlockId new_id = function_add_block(function, &like, END_FALL, 1);
    vec_push(function->arena, &function->order, new_id);
    Block *entry = function_block(function, new_id);
    entry->is_transfer_point = true;
    *block_edge(function, entry, 0) = (Edge){id, 0};
}

void add_loop_transfers(Function *function, const IndexVec *heads)
{
    /* A copy is right only for threads that came in by its own function's entry. */
    bool may_enter = !family_has_other_entry(function->program, function->entry);
    IndexMap entered = {0};
    VEC_EACH (block, &function->blocks)
        if (block->is_transfer_point)
            map_put(function->arena, &entered, block->address, 0);
    for (uint32_t i = heads->count; may_enter && i-- > 0;) {
        BlockId id = heads->items[i];
        if ((function->counts || function_block(function, id)->count) &&
            (id = find_room(function, id)) != NO_INDEX)
            add_entry(function, id, &entered);
    }
    VEC_EACH (id, heads) {
        Spot spot = first_spot(function_block(function, *id));
        Snippet snippet = spot_open(function, *id, spot, false);
        snippet_add_exit(&snippet, function_block(function, *id)->address);
        spot_close(&snippet, *id, spot, false);
    }
}
