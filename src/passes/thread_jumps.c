/* thread_jumps.c - an edge on which a later branch's way is known gets copies of the blocks up to
 * that branch, and so goes past it. A loop's header is never copied: that would peel rounds off the
 * loop, or give it a second way in. */
#include "passes/decisions.h"
#include "passes/value_walk.h"

enum { MAX_ROUNDS = 3, MAX_THREAD_BLOCKS = 6, MAX_THREAD_BYTES = 96 };

/* Branches that it has to save for each byte that it copies, in a million instructions. */
static const double SAVING_PER_BYTE = 0.5;

typedef struct {
    BlockId block;
    uint8_t way;
    bool is_known;
} Passage;

typedef struct {
    uint32_t edge, count;
    Passage passages[MAX_THREAD_BLOCKS];
} Thread;

typedef VEC(Thread) ThreadVec;

static bool can_pass_through(const ValueWalk *walk, BlockId id)
{
    const Block *block = function_block(walk->run->function, id);
    return walk->at_end[id] && !walk->run->loops.nodes[id].is_header && block_ends_plainly(block) &&
           block_can_be_copied(block);
}

static Passage pass_through(ValueWalk *walk, Knowledge *known, BlockId id)
{
    const Block *block = function_block(walk->run->function, id);
    for (uint32_t i = 0; i < block->instruction_count; i++) {
        Evaluation evaluation = evaluate_instruction(&walk->valuer, known, &block->instructions[i]);
        knowledge_advance(&walk->valuer, known, &block->instructions[i], &evaluation);
    }
    uint32_t way = known_way(&walk->valuer, known, block);
    if (way != NO_INDEX)
        return (Passage){id, (uint8_t)way, true};
    way = likeliest_edge(walk->run->function, block) - block->first_edge;
    knowledge_take_edge(&walk->valuer, known, block, way);
    return (Passage){id, (uint8_t)way, false};
}

/* Follows the likeliest way up to a branch that is known only by this edge. */
static bool find_thread(ValueWalk *walk, Knowledge *known, Thread *thread)
{
    const Function *function = walk->run->function;
    const Edge *edge = &function->edges.items[thread->edge];
    uint64_t count = edge->count;
    for (uint32_t size = 0; thread->count < MAX_THREAD_BLOCKS;) {
        BlockId id = edge->to;
        const Block *block = function_block(function, id);
        size += block_copied_size(function, block) + (block->end == END_BRANCH) * SHORT_JUMP_BYTES;
        if (!can_pass_through(walk, id) || size > MAX_THREAD_BYTES ||
            heat_of(walk->run, count) < SAVING_PER_BYTE * size)
            return false;
        Passage passage = thread->passages[thread->count++] = pass_through(walk, known, id);
        if (passage.is_known && known_way(&walk->valuer, walk->at_end[id], block) == NO_INDEX)
            return true;
        edge = block_edge(function, block, passage.way);
        count = passage.is_known ? count : scaled_count(count, edge->count, block->count);
    }
    return false;
}

static void find_threads_from(ValueWalk *walk, BlockId id, ThreadVec *threads)
{
    const Function *function = walk->run->function;
    const Block *block = function_block(function, id);
    const uint32_t *first = walk->run->predecessors.first;
    if (!walk->at_end[id] || block->end > END_BRANCH)
        return;
    for (uint32_t way = 0; way < block->edge_count; way++) {
        const Edge *edge = block_edge(function, block, way);
        if (!edge->count || first[edge->to + 1] - first[edge->to] < 2)
            continue;
        Knowledge known = *walk->at_end[id];
        Thread thread = {.edge = block->first_edge + way};
        if (knowledge_take_edge(&walk->valuer, &known, block, way) &&
            find_thread(walk, &known, &thread))
            vec_push(function->arena, threads, thread);
    }
}

/* Another thread may have taken one of its edges. */
static bool is_intact(const Function *function, const Thread *thread)
{
    const Edge *edge = &function->edges.items[thread->edge];
    for (const Passage *next = thread->passages; next < thread->passages + thread->count; next++) {
        if (edge->to != next->block)
            return false;
        edge = block_edge(function, function_block(function, next->block), next->way);
    }
    return true;
}

/* The runs that went the other way were not the copy's. */
static void trade_counts(Function *function, BlockId copy, Passage passage)
{
    Edge *own = block_edge(function, function_block(function, copy), 0);
    Edge *shared = block_edge(function, function_block(function, passage.block), 0);
    uint64_t traded = MIN(own[!passage.way].count, shared[passage.way].count);
    own[!passage.way].count -= traded;
    own[passage.way].count += traded;
    shared[!passage.way].count += traded;
    shared[passage.way].count -= traded;
}

/* The edge may bring diverted runs, which its target's count still lacks. */
static BlockId peel(Function *function, uint32_t edge, Diversions *diversions)
{
    Edge old = function->edges.items[edge];
    BlockId copy = function_peel_edge(function, edge);
    uint64_t lacking = old.count - function_block(function, copy)->count;
    if (lacking)
        vec_push(function->arena, diversions, (Diversion){old.to, copy, lacking});
    return copy;
}

static void lay_thread(PassRun *run, const Thread *thread, Diversions *diversions)
{
    Function *function = run->function;
    uint32_t edge = thread->edge;
    for (const Passage *next = thread->passages; next < thread->passages + thread->count; next++) {
        BlockId copy = peel(function, edge, diversions);
        if (next->is_known) {
            trade_counts(function, copy, *next);
            decide_branch(function, copy, next->way, diversions);
        }
        edge = function_block(function, copy)->first_edge + (next->is_known ? 0 : next->way);
    }
    pass_changed(run, function->edges.items[edge].count);
}

/* Later edges go first: they need fewer copies to pass the same branch. */
static bool thread_once(PassRun *run)
{
    ValueWalk walk;
    ThreadVec threads = {0};
    Diversions diversions = {0};
    walk_values(&walk, run);
    for (uint32_t i = run->loops.reached_count; i-- > 0;)
        find_threads_from(&walk, run->loops.order[i], &threads);
    value_walk_close(&walk);
    VEC_EACH (thread, &threads)
        if (is_intact(run->function, thread))
            lay_thread(run, thread, &diversions);
    settle_diversions(run, &diversions);
    return threads.count;
}

static void thread_jumps(PassRun *run)
{
    for (int round = 0; round < MAX_ROUNDS && is_worth_valuing(run) && thread_once(run); round++)
        pass_refresh(run, 0);
}

const Pass THREAD_JUMPS = {"thread-jumps", "sends an edge past a branch whose way it settles",
                           PREDECESSORS | LOOPS, 0, thread_jumps};
