/* function_codec.c - one function of a plan as bytes. Numbers are stored as differences from what
 * they usually are, which leaves the compressor mostly zeros. */
#include "profile/function_codec.h"

#include <string.h>

#include "profile/format.h"
#include "profile/plan.h"

enum {
    BLOCK_END_MASK = 0xf,
    BLOCK_IS_ENTRY = 0x10,
    BLOCK_MAY_LEAVE = 0x20,
    BLOCK_HAS_CALLEE = 0x40,
    BLOCK_HAS_SLOT = 0x80,
};

enum { GRAPH_SIZE_BYTES = 4, MAX_INSTRUCTION_BYTES = 15 };
enum { MIN_BLOCK_BYTES = 4, MIN_EDGE_BYTES = 3, MIN_MOVE_BYTES = 2 };

/* What the next numbers are differences from. */
typedef struct {
    uint64_t address;
    uint32_t counter, slot, from;
    bool leaves_out_counters;
} Expected;

/* Zero is none and one is the expected counter. */
static void write_counter(Buffer *out, uint32_t counter, uint32_t *expected, uint32_t width)
{
    write_uleb(out, counter == NO_INDEX ? 0 : (uint64_t)(uint32_t)(counter - *expected) + 1);
    if (counter != NO_INDEX)
        *expected = counter + width;
}

static uint32_t read_counter(Reader *reader, uint32_t *expected, uint32_t width, uint64_t count)
{
    uint64_t stored = read_uleb(reader);
    if (stored == 0)
        return NO_INDEX;
    uint32_t counter = *expected + (uint32_t)(stored - 1);
    reader->failed |= (uint64_t)counter + width > count;
    *expected = counter + width;
    return counter;
}

static uint32_t stored_counter(const Expected *expected, uint32_t counter)
{
    return expected->leaves_out_counters ? NO_INDEX : counter;
}

static void write_block(Buffer *out, const ProfileBlock *block, Expected *expected)
{
    bool has_slot = stored_counter(expected, block->target_slot) != NO_INDEX;
    write_byte(out, block->end | (block->is_entry ? BLOCK_IS_ENTRY : 0) |
                        (block->may_leave ? BLOCK_MAY_LEAVE : 0) |
                        (block->callee ? BLOCK_HAS_CALLEE : 0) | (has_slot ? BLOCK_HAS_SLOT : 0));
    write_sleb(out, (int64_t)(block->address - expected->address));
    write_counter(out, stored_counter(expected, block->counter), &expected->counter, 1);
    write_uleb(out, block->instruction_count);
    if (block->instruction_count > 0)
        write_bytes(out, block->lengths, block->instruction_count);
    if (block->callee)
        write_uleb(out, block->callee);
    if (has_slot)
        write_counter(out, block->target_slot, &expected->slot, TARGET_SLOT_WORDS);
    expected->address = profile_block_end(block);
}

/* Returns the size of the block's code. */
static uint64_t read_lengths(Reader *reader, ProfileBlock *block)
{
    Bytes lengths = read_bytes(reader, read_uleb(reader));
    uint64_t size = 0;
    bool is_valid = true;
    for (size_t i = 0; i < lengths.size; i++) {
        size += lengths.data[i];
        is_valid &= lengths.data[i] - 1U < MAX_INSTRUCTION_BYTES;
    }
    reader->failed |= !is_valid;
    block->lengths = lengths.data;
    block->instruction_count = (uint32_t)lengths.size;
    return size;
}

static ProfileBlock read_block(Reader *reader, Expected *expected, uint64_t counter_count)
{
    uint8_t flags = read_byte(reader);
    ProfileBlock block = {.end = flags & BLOCK_END_MASK,
                          .is_entry = flags & BLOCK_IS_ENTRY,
                          .may_leave = flags & BLOCK_MAY_LEAVE,
                          .target_slot = NO_INDEX};
    reader->failed |= block.end > PROFILE_END_TRAP;
    block.address = expected->address + (uint64_t)read_sleb(reader);
    block.counter = read_counter(reader, &expected->counter, 1, counter_count);
    expected->address = block.address + read_lengths(reader, &block);
    if (flags & BLOCK_HAS_CALLEE)
        block.callee = read_uleb(reader);
    if (flags & BLOCK_HAS_SLOT)
        block.target_slot = read_counter(reader, &expected->slot, TARGET_SLOT_WORDS, counter_count);
    return block;
}

static void write_edge(Buffer *out, const ProfileEdge *edge, Expected *expected)
{
    write_uleb(out, edge->from - expected->from);
    write_sleb(out, (int64_t)edge->to - edge->from);
    write_counter(out, stored_counter(expected, edge->counter), &expected->counter, 1);
    expected->from = edge->from;
}

static ProfileEdge read_edge(Reader *reader, Expected *expected, uint32_t block_count,
                             uint64_t counter_count)
{
    uint64_t from = expected->from + read_uleb(reader);
    uint64_t to = from + (uint64_t)read_sleb(reader);
    reader->failed |= from < expected->from || MAX(from, to) >= block_count;
    expected->from = (uint32_t)from;
    uint32_t counter = read_counter(reader, &expected->counter, 1, counter_count);
    return (ProfileEdge){.from = (uint32_t)from, .to = (uint32_t)to, .counter = counter};
}

static void write_path_ends(Buffer *out, const ProfileFunction *function, const Expected *expected)
{
    write_uleb(out, expected->leaves_out_counters ? 0 : function->path_counter);
    VEC_EACH (block, &function->blocks)
        write_byte(out, block->ends_paths);
    VEC_EACH (edge, &function->edges)
        write_byte(out, edge->ends_paths);
}

static void read_path_ends(Reader *reader, ProfileFunction *function)
{
    uint64_t counter = read_uleb(reader);
    reader->failed |= counter > function->counter_count;
    function->has_paths = true;
    function->path_counter = (uint32_t)counter;
    VEC_EACH (block, &function->blocks)
        block->ends_paths = read_byte(reader);
    VEC_EACH (edge, &function->edges)
        edge->ends_paths = read_byte(reader);
}

static void write_moves(Buffer *out, const ProfileFunction *function, const Expected *expected)
{
    uint64_t address = function->address;
    write_uleb(out, function->moves.count);
    VEC_EACH (move, &function->moves) {
        write_sleb(out, (int64_t)(move->address - address));
        write_uleb(out, expected->leaves_out_counters ? 0 : move->counter + 1);
        address = move->address;
    }
}

static void write_graph(Buffer *out, const ProfileFunction *function, bool leaves_out_counters)
{
    Expected expected = {.address = function->address, .leaves_out_counters = leaves_out_counters};
    write_uleb(out, function->blocks.count);
    VEC_EACH (block, &function->blocks)
        write_block(out, block, &expected);
    write_uleb(out, function->edges.count);
    VEC_EACH (edge, &function->edges)
        write_edge(out, edge, &expected);
    write_byte(out, function->has_paths);
    if (function->has_paths)
        write_path_ends(out, function, &expected);
    VEC_EACH (block, &function->blocks)
        write_unsigned(out, block->fingerprint, sizeof block->fingerprint);
    if (function->moves.count)
        write_moves(out, function, &expected);
}

/* The number of items that follow, which the remaining bytes must be able to hold. */
static uint32_t read_count(Reader *reader, size_t min_item_bytes)
{
    uint64_t count = read_uleb(reader);
    reader->failed |= count > reader_remaining(reader) / min_item_bytes;
    return reader->failed ? 0 : (uint32_t)count;
}

static void read_fingerprints(Reader *reader, ProfileFunction *function)
{
    size_t size = sizeof function->blocks.items->fingerprint;
    Bytes all = read_bytes(reader, function->blocks.count * size);
    for (size_t i = 0; i < all.size / size; i++)
        memcpy(&function->blocks.items[i].fingerprint, all.data + i * size, size);
}

static void read_moves(Reader *reader, ProfileFunction *function, Arena *arena)
{
    uint64_t address = function->address;
    for (uint32_t left = read_count(reader, MIN_MOVE_BYTES); left > 0; left--) {
        uint64_t next = address + (uint64_t)read_sleb(reader), stored = read_uleb(reader);
        reader->failed |= (function->moves.count && next < address) ||
                          (stored && stored >= function->counter_count);
        vec_push(arena, &function->moves, (ProfileMove){next, .counter = (uint32_t)stored - 1});
        address = next;
    }
}

bool decode_graph(Bytes graph, ProfileMode mode, ProfileFunction *function, Arena *arena)
{
    Reader reader = reader_over(graph);
    uint64_t limit =
        (uint64_t)function->counter_count * (mode == PROFILE_COVER ? PROBES_PER_COUNTER : 1);
    Expected expected = {.address = function->address};
    function->blocks.count = function->blocks.capacity = read_count(&reader, MIN_BLOCK_BYTES);
    function->blocks.items = arena_reserve(arena, function->blocks.count, sizeof(ProfileBlock));
    VEC_EACH (block, &function->blocks)
        *block = read_block(&reader, &expected, limit);

    function->edges.count = function->edges.capacity = read_count(&reader, MIN_EDGE_BYTES);
    function->edges.items = arena_reserve(arena, function->edges.count, sizeof(ProfileEdge));
    VEC_EACH (edge, &function->edges)
        *edge = read_edge(&reader, &expected, function->blocks.count, limit);
    if (reader_remaining(&reader) && read_byte(&reader))
        read_path_ends(&reader, function);
    if (reader_remaining(&reader))
        read_fingerprints(&reader, function);
    if (reader_remaining(&reader))
        read_moves(&reader, function, arena);
    return !reader.failed && function->blocks.count > 0;
}

void encode_function_head(Buffer *out, const ProfileFunction *function)
{
    write_uleb(out, function->address);
    write_uleb(out, function->size);
    write_unsigned(out, function->hash, sizeof function->hash);
    write_string(out, function->name ? function->name : "");
    write_string(out, function->reason ? function->reason : "");
}

/* Fills in the size that was left open before `start`. */
static void finish_graph(Buffer *out, size_t start)
{
    uint32_t size = (uint32_t)(out->size - start);
    memcpy(out->data + start - GRAPH_SIZE_BYTES, &size, GRAPH_SIZE_BYTES);
}

void encode_bare_graph(Buffer *out, const ProfileFunction *function)
{
    write_unsigned(out, 0, GRAPH_SIZE_BYTES);
    size_t start = out->size;
    if (function->blocks.count > 0)
        write_graph(out, function, true);
    finish_graph(out, start);
}

void plan_encode_function(Buffer *out, const ProfileFunction *function)
{
    encode_function_head(out, function);
    write_uleb(out, function->counter_count);
    write_unsigned(out, 0, GRAPH_SIZE_BYTES);
    size_t start = out->size;
    if (!function->reason)
        write_graph(out, function, false);
    finish_graph(out, start);
}

Bytes read_graph_bytes(Reader *reader)
{
    return read_bytes(reader, read_unsigned(reader, GRAPH_SIZE_BYTES));
}

static const char *read_optional_text(Reader *reader, Arena *arena)
{
    const char *text = read_string(reader);
    return text[0] ? arena_copy(arena, text, strlen(text) + 1, 1) : NULL;
}

ProfileFunction decode_function_head(Reader *reader, Arena *arena)
{
    ProfileFunction function = {.address = read_uleb(reader)};
    function.size = read_uleb(reader);
    function.hash = read_unsigned(reader, sizeof function.hash);
    function.name = read_optional_text(reader, arena);
    function.reason = read_optional_text(reader, arena);
    return function;
}

Bytes decode_function(Reader *reader, ProfileFunction *function, Arena *arena)
{
    *function = decode_function_head(reader, arena);
    uint64_t counter_count = read_uleb(reader);
    reader->failed |= counter_count >= NO_INDEX;
    function->counter_count = (uint32_t)counter_count;
    return read_graph_bytes(reader);
}
