/* merge_cold.c - keeps one of a function's cold blocks that are alike in their code, their unwind
 * state and where they lead. Blocks that lead to those may then be alike too, so whole tails merge.
 * rewrite/merge_copies.c goes on from here, across functions. */
#include <xxhash.h>

#include "base/map.h"
#include "code/imports.h"
#include "passes/pass.h"

enum { MAX_ROUNDS = 3 };

/* A block that ran is cold if it did so in at most one of RARITY calls, and less often than
 * MOST_HEAT times in a million of the module's instructions. */
enum { RARITY = 16 };
static const double MOST_HEAT = 0.1;

typedef struct {
    PassRun *run;
    BlockId *kept;        /* for each block, the one that took its place, or NO_INDEX */
    uint32_t *arrivals;   /* edges, by block */
    IndexMap seen;        /* by the hash of its key */
    uint32_t *first_rows; /* for each row, one that says the same; or NO_INDEX until asked */
    IndexMap rows_seen;
    Buffer keys[2];
} BlockMerger;

static BlockId survivor_of(const BlockMerger *merger, BlockId id)
{
    while (id != NO_INDEX && merger->kept[id] != NO_INDEX)
        id = merger->kept[id];
    return id;
}

static bool is_cold(const PassRun *run, const Block *block)
{
    double heat = heat_of(run, block->count);
    uint64_t calls = function_block(run->function, BLOCK_ENTRY)->count;
    return block->count == 0 || (heat > 0 && heat < MOST_HEAT && block->count <= calls / RARITY);
}

/* A block that is alone in leading somewhere is like no other. */
static bool may_have_twin(const BlockMerger *merger, const Block *block)
{
    EACH_SUCCESSOR (edge, merger->run->function, block)
        if (merger->arrivals[survivor_of(merger, edge->to)] < 2)
            return false;
    return true;
}

static bool can_merge(const BlockMerger *merger, BlockId id)
{
    const PassRun *run = merger->run;
    const Block *block = function_block(run->function, id);
    if (!is_cold(run, block) || block_is_root(run->function, id) || block->end == END_DISPATCH ||
        block->end == END_INDIRECT_JUMP || !may_have_twin(merger, block))
        return false;
    for (uint32_t i = 0; i < block->instruction_count; i++) {
        const Instruction *instruction = &block->instructions[i];
        if (instruction->transfer || instruction_is_marker(run->function, instruction))
            return false;
    }
    return true;
}

/* A program cannot have its own functions by these names, so its compiler too knew that they do not
 * return, and what follows the call means nothing. */
static uint64_t resume_of(const Function *function, const Block *block)
{
    const Region *callee =
        block->resume ? program_entry_at(function->program, block->callee) : NULL;
    const char *name = callee ? callee->import : NULL;
    return import_is_reserved(name) && import_never_returns(name) ? 0 : block->resume;
}

/* Each stretch of the original has rows of its own. */
static uint32_t first_row_like(BlockMerger *merger, uint32_t number)
{
    enum {
        START = offsetof(FrameRow, cfa_expression),
        SIZE = offsetof(FrameRow, kinds) + DWARF_REGISTER_COUNT - START, /* with no padding */
    };
    if (merger->first_rows[number] != NO_INDEX)
        return merger->first_rows[number];
    const Function *function = merger->run->function;
    const FrameRow *row = &function->rows.items[number];
    uint64_t hash = XXH3_64bits_withSeed((const char *)row + START, SIZE,
                                         XXH3_64bits(row->values, sizeof row->values));
    uint32_t first = map_get(&merger->rows_seen, hash);
    const FrameRow *other = first == NO_INDEX ? NULL : &function->rows.items[first];
    if (!other || memcmp((const char *)row + START, (const char *)other + START, SIZE) != 0 ||
        memcmp(row->values, other->values, sizeof row->values) != 0)
        map_put(function->arena, &merger->rows_seen, hash, first = number);
    return merger->first_rows[number] = first;
}

static void write_frame(BlockMerger *merger, Buffer *key, FrameState frame)
{
    const Function *function = merger->run->function;
    bool has_site = frame.site != NO_INDEX;
    uint32_t facts[] = {first_row_like(merger, frame.row), frame.stack_shift, has_site,
                        has_site ? function->site_pads.items[frame.site] : 0,
                        has_site ? function->sites.items[frame.site].action : 0};
    memcpy(buffer_extend(key, sizeof facts), facts, sizeof facts);
}

/* Fields that are written anew hold distances from the original's place, and do not count. */
static void write_code(Buffer *key, const Instruction *instruction)
{
    const Shape *shape = instruction->shape;
    uint8_t *bytes = memcpy(buffer_extend(key, shape->length), instruction->bytes, shape->length);
    if (shape_is_direct_transfer(shape) && instruction->reference != REFERENCE_SETTLED)
        memset(bytes + shape->immediate_offset, 0, shape->immediate_size);
    else if (instruction->reference == REFERENCE_ORIGINAL)
        memset(bytes + shape->displacement_offset, 0, shape->displacement_size);
    write_byte(key, instruction->reference);
    if (instruction->reference != REFERENCE_NONE)
        write_unsigned(key, instruction->target, sizeof instruction->target);
}

/* Equal keys mean that either block can stand for the other. */
static Bytes key_of(BlockMerger *merger, Buffer *key, BlockId id)
{
    const Function *function = merger->run->function;
    const Block *block = function_block(function, id);
    uint64_t facts[] = {block->end == END_JUMP ? END_FALL : block->end, block->edge_count,
                        block->callee, resume_of(function, block)};
    key->size = 0;
    write_bytes(key, facts, sizeof facts);
    EACH_SUCCESSOR (edge, function, block)
        write_unsigned(key, survivor_of(merger, edge->to), sizeof(BlockId));
    write_frame(merger, key, block->frame);
    for (uint32_t i = 0; i < block->instruction_count; i++) {
        const Instruction *instruction = &block->instructions[i];
        bool decides = block->end == END_BRANCH && i + 1 == block->instruction_count;
        if (decides || instruction_is_copied(function, instruction)) {
            write_frame(merger, key, instruction->frame);
            write_code(key, instruction);
        }
    }
    return buffer_bytes(key);
}

static void absorb(BlockMerger *merger, BlockId kept, BlockId dropped)
{
    Function *function = merger->run->function;
    Block *to = function_block(function, kept), *from = function_block(function, dropped);
    to->count += from->count;
    to->may_leave |= from->may_leave;
    for (uint32_t i = 0; i < to->edge_count; i++)
        block_edge(function, to, i)->count += block_edge(function, from, i)->count;
    merger->kept[dropped] = kept;
    merger->arrivals[kept] += merger->arrivals[dropped];
    function->unsure |= GENERAL_REGISTERS;
    pass_changed(merger->run, from->count);
}

static void merge_block(BlockMerger *merger, BlockId id)
{
    Bytes key = key_of(merger, &merger->keys[0], id);
    uint64_t hash = XXH3_64bits(key.data, key.size);
    BlockId first = survivor_of(merger, map_get(&merger->seen, hash));
    if (first == NO_INDEX)
        map_put(merger->run->function->arena, &merger->seen, hash, id);
    if (first == NO_INDEX || first == id)
        return;
    Bytes other = key_of(merger, &merger->keys[1], first);
    if (other.size == key.size && memcmp(other.data, key.data, key.size) == 0)
        absorb(merger, first, id);
}

/* Backwards, as blocks mostly come before those that they lead to. */
static bool merge_round(BlockMerger *merger)
{
    uint64_t before = merger->run->changes;
    const Function *function = merger->run->function;
    for (uint32_t i = function->order.count; i-- > 0;) {
        BlockId id = function->order.items[i];
        if (merger->kept[id] == NO_INDEX && can_merge(merger, id))
            merge_block(merger, id);
    }
    return merger->run->changes > before;
}

static void merge_cold(PassRun *run)
{
    Function *function = run->function;
    BlockMerger merger = {.run = run,
                          .kept = arena_indexes(function->arena, function->blocks.count),
                          .first_rows = arena_indexes(function->arena, function->rows.count),
                          .arrivals =
                              arena_array(function->arena, uint32_t, function->blocks.count)};
    VEC_EACH (edge, &function->edges)
        merger.arrivals[edge->to]++;
    for (int round = 0; round < MAX_ROUNDS && merge_round(&merger);)
        round++;
    VEC_EACH (edge, &function->edges)
        edge->to = survivor_of(&merger, edge->to);
    buffer_free(&merger.keys[0]);
    buffer_free(&merger.keys[1]);
}

const Pass MERGE_COLD = {"merge-cold", "keeps cold code that is alike only once", 0, 0, merge_cold};
