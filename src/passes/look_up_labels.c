/* look_up_labels.c - an indirect jump with no table hashes its target, to find the target's copy:
 *
 *   jump:     save; rax = target - entry; jump through table[hash(rax)]
 *   check:    if rax is not this label's offset, go to the bucket's next check, or to the miss
 *   landing:  restore; go to the label's copy
 *   miss:     restore; make the original jump */
#include "code/edit.h"
#include "code/liveness.h"
#include "passes/passes.h"

enum { HASH_BITS = 32 };

static const uint32_t HASH_FACTOR = 0x9e3779b1; /* 2^32 divided by the golden ratio */
static const Register SAVED[] = {RAX, RCX, RDX};

typedef struct {
    Function *function;
    Block hub; /* the dispatch block, as it was */
    uint32_t table;
    uint8_t bucket_bits;
    bool saves_flags;
    FrameState frame; /* while the registers are saved */
} Lookup;

static void add_save(Snippet *snippet, const Lookup *lookup)
{
    snippet_skip_red_zone(snippet);
    if (lookup->saves_flags)
        snippet_save_flags(snippet);
    for (size_t i = 0; i < COUNT(SAVED); i++)
        snippet_add(snippet, encode_push(SAVED[i]));
}

static void rewrite_jump(Lookup *lookup, Block *block)
{
    const Instruction *jump = block_last(block);
    Operand target = jump->shape->operands[0];
    Encoding load_address = encode_memory(MEMORY_LOAD_ADDRESS, RDX, memory_at(RIP, 0));
    Snippet snippet = snippet_at(lookup->function, jump->frame);
    add_save(&snippet, lookup);
    if (target.kind == OPERAND_MEMORY)
        snippet_add_with_operand(&snippet, MEMORY_LOAD, RAX, jump);
    else
        snippet_add(&snippet, encode_move(RAX, target.reg));
    snippet_add_reference(&snippet, load_address, REFERENCE_ORIGINAL,
                          lookup->function->entry->start);
    snippet_add(&snippet, encode_subtract(RAX, RDX));
    snippet_add(&snippet, encode_multiply_32(RCX, RAX, HASH_FACTOR));
    snippet_add(&snippet, encode_shift_right_32(RCX, HASH_BITS - lookup->bucket_bits));
    snippet_add_reference(&snippet, load_address, REFERENCE_TABLE, lookup->table);
    snippet_add(&snippet, encode_memory(MEMORY_LOAD_SIGNED_32, RCX,
                                        memory_indexed(RDX, RCX, sizeof(int32_t))));
    snippet_add(&snippet, encode_memory(MEMORY_LOAD_ADDRESS, RCX, memory_indexed(RDX, RCX, 1)));
    snippet_add(&snippet, encode_jump_to_register(RCX));
    block_splice(block, block->instruction_count - 1, 1, &snippet);
    lookup->frame = snippet.frame;
}

static BlockId add_block(const Lookup *lookup, const Snippet *snippet, BlockEnd end,
                         uint32_t edge_count)
{
    Block like = {.address = lookup->hub.address, .frame = lookup->frame};
    BlockId id = function_add_block(lookup->function, &like, end, edge_count);
    block_splice(function_block(lookup->function, id), 0, 0, snippet);
    return id;
}

/* The landing takes over the dispatch's edge, so that a counter meant for that edge still fits. */
static BlockId add_landing(const Lookup *lookup, uint32_t edge)
{
    Snippet snippet = snippet_at(lookup->function, lookup->frame);
    for (size_t i = COUNT(SAVED); i-- > 0;)
        snippet_add(&snippet, encode_pop(SAVED[i]));
    if (lookup->saves_flags)
        snippet_restore_flags(&snippet);
    snippet_restore_red_zone(&snippet);
    BlockId id = add_block(lookup, &snippet, END_FALL, 0);
    function_block(lookup->function, id)->first_edge = edge;
    function_block(lookup->function, id)->edge_count = 1;
    return id;
}

static BlockId add_check(const Lookup *lookup, int32_t offset, uint32_t edge, BlockId otherwise)
{
    Function *function = lookup->function;
    Snippet snippet = snippet_at(function, lookup->frame);
    snippet_add(&snippet, encode_compare(RAX, offset));
    snippet_add(&snippet, encode_branch(CONDITION_NOT_EQUAL, true, 0));
    BlockId id = add_block(lookup, &snippet, END_BRANCH, 2), landing = add_landing(lookup, edge);
    *block_edge(function, function_block(function, id), EDGE_TAKEN) = (Edge){otherwise, 0};
    *block_edge(function, function_block(function, id), EDGE_NOT_TAKEN) = (Edge){landing, 1};
    return id;
}

static void add_buckets(const Lookup *lookup, BlockId hub)
{
    Function *function = lookup->function;
    uint32_t count = 1U << lookup->bucket_bits;
    uint32_t miss_edge = lookup->hub.first_edge + lookup->hub.edge_count - 1;
    BlockId *buckets = arena_reserve(function->arena, count, sizeof *buckets);
    BlockId miss = add_landing(lookup, miss_edge);
    for (uint32_t i = 0; i < count; i++)
        buckets[i] = miss;
    for (uint32_t edge = lookup->hub.first_edge; edge < miss_edge; edge++) {
        uint32_t offset =
            (uint32_t)(function_block(function, function->edges.items[edge].to)->address -
                       function->entry->start);
        BlockId *bucket = &buckets[offset * HASH_FACTOR >> (HASH_BITS - lookup->bucket_bits)];
        *bucket = add_check(lookup, (int32_t)offset, edge, *bucket);
    }

    Table table = {.entry_size = sizeof(int32_t)};
    function_block(function, hub)->first_edge = function->edges.count;
    function_block(function, hub)->edge_count = count;
    for (uint32_t i = 0; i < count; i++) {
        vec_push(function->arena, &table.entries, (TableEntry){0, function->edges.count});
        vec_push(function->arena, &function->edges, (Edge){buckets[i], 0});
    }
    vec_push(function->arena, &function->tables, table);
}

void look_up_labels(Function *function)
{
    Liveness liveness = {0};
    Predecessors predecessors = {0};
    VEC_EACH (dispatch, &function->dispatches) {
        if (dispatch->table != NO_INDEX)
            continue;
        if (!liveness.at_start) {
            liveness = liveness_compute(function, LIVENESS_SAFE);
            predecessors = function_predecessors(function);
        }
        Lookup lookup = {.function = function,
                         .hub = *function_block(function, dispatch->block),
                         .table = dispatch->table = function->tables.count,
                         .saves_flags = liveness.at_start[dispatch->block] & ARITHMETIC_FLAGS};
        while (1U << lookup.bucket_bits < 2 * lookup.hub.edge_count)
            lookup.bucket_bits++;
        EACH_PREDECESSOR (source, &predecessors, dispatch->block)
            rewrite_jump(&lookup, function_block(function, source->from));
        add_buckets(&lookup, dispatch->block);
    }
}
