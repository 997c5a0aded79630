#include "code/lift.h"

#include "code/indirect_jumps.h"
#include "code/trust.h"

/* Each round finds what the last round's findings lead to. */
enum { MAX_ROUNDS = 24 };

static bool same_jumps(const JumpTargetsVec *built, const JumpTargetsVec *found)
{
    uint32_t next = 0;
    VEC_EACH (jump, found) {
        while (next < built->count && built->items[next].jump < jump->jump)
            next++;
        const JumpTargets *old = &built->items[next];
        if (next < built->count && old->jump == jump->jump
                ? !jumps_share_dispatch(old, jump) || old->table_load != jump->table_load
                : jump->targets.count > 0)
            return false;
    }
    return true;
}

static Reason build_until_settled(GraphBuilder *builder)
{
    JumpTargetsVec *jumps = arena_array(builder->function->arena, JumpTargetsVec, 1);
    for (int round = 0; round < MAX_ROUNDS; round++) {
        Reason reason = build_graph(builder, jumps);
        if (reason)
            return reason;
        JumpTargetsVec found = resolve_indirect_jumps(builder, jumps, &reason);
        if (same_jumps(jumps, &found))
            return reason;
        *jumps = found;
    }
    return REASON_COMPUTED_JUMP;
}

typedef struct {
    uint64_t key;
    BlockId id;
} SortedBlock;

static int compare_blocks(const void *a, const void *b)
{
    int by_key = compare_leading_address(a, b);
    return by_key ? by_key
                  : compare_numbers(((const SortedBlock *)a)->id, ((const SortedBlock *)b)->id);
}

static const uint64_t OUT_OF_LINE = (uint64_t)1 << 63;

/* A block with no code of its own goes behind the block that leads to it, unless a branch does. */
static SortedBlock *sort_blocks(const Function *function)
{
    const Region *entry = function->entry;
    SortedBlock *sorted = arena_reserve(function->arena, function->blocks.count, sizeof *sorted);
    for (BlockId id = 0; id < function->blocks.count; id++) {
        uint64_t address = function_block(function, id)->address;
        bool in_line = address >= entry->start && address < entry->end;
        sorted[id] = (SortedBlock){address | (in_line ? 0 : OUT_OF_LINE), id};
    }
    for (BlockId id = 0; id < function->blocks.count; id++) {
        const Block *block = function_block(function, id);
        for (uint32_t i = 0; i < block->edge_count; i++) {
            BlockId to = block_edge(function, block, i)->to;
            const Block *target = function_block(function, to);
            if (target->end == END_TAIL_CALL && target->instruction_count == 0)
                sorted[to].key = block->end == END_BRANCH && i == EDGE_TAKEN
                                     ? (sorted[id].key & OUT_OF_LINE) | (OUT_OF_LINE - 1)
                                     : sorted[id].key;
        }
    }
    qsort(sorted, function->blocks.count, sizeof *sorted, compare_blocks);
    return sorted;
}

static void keep_original_order(Function *function)
{
    const SortedBlock *sorted = sort_blocks(function);
    function->order.count = function->cold_start = 0;
    for (uint32_t i = 0; i < function->blocks.count; i++) {
        vec_push(function->arena, &function->order, sorted[i].id);
        function->cold_start += !(sorted[i].key & OUT_OF_LINE);
    }
}

static uint64_t block_end_address(const Block *block)
{
    return block_last(block)->origin + block_last(block)->shape->length;
}

/* Simple compilers leave one behind another. With an indirect jump, it could be part of a table. */
static bool is_dead_jump(const Program *program, const Shape *shape, const uint8_t *bytes,
                         uint64_t address)
{
    const Region *region = program_region_at(program, address);
    return shape->flow == FLOW_JUMP && !region->has_indirect_jump &&
           !(program_marks(program, address) & MARKS_THAT_PIN) &&
           program_region_at(program, shape_target(shape, bytes, address)) == region;
}

/* Compilers put a trap after a call that they do not expect back, and pad with no-ops. */
static uint64_t skip_filler(const Function *function, AddressRange range)
{
    Bytes code = module_bytes_at(function->program->module, range.start);
    size_t size = MIN(code.size, range.end - range.start), offset = 0;
    while (offset < size) {
        const Shape *shape = decode(function->decoder, code.data + offset, size - offset);
        if (!shape ||
            !(shape_is_padding(shape) || shape->flow == FLOW_TRAP ||
              is_dead_jump(function->program, shape, code.data + offset, range.start + offset)))
            break;
        offset += shape->length;
    }
    return range.start + offset;
}

static RangeVec reached_ranges(const Function *function)
{
    RangeVec ranges = {0};
    VEC_EACH (id, &function->order) {
        const Block *block = function_block(function, *id);
        if (!block->instruction_count || !block_last(block)->origin)
            continue;
        if (ranges.count &&
            range_contains((AddressRange){vec_last(&ranges).start, vec_last(&ranges).end + 1},
                           block->address))
            vec_last(&ranges).end = MAX(vec_last(&ranges).end, block_end_address(block));
        else
            vec_push(function->arena, &ranges,
                     (AddressRange){block->address, block_end_address(block)});
    }
    vec_sort_by_address(&ranges);
    return ranges;
}

/* In a fragment that functions share, each reaches only its own part. */
static void add_hole(const Function *function, const Region *region, AddressRange hole,
                     AddressVec *holes)
{
    uint64_t code = hole.start < hole.end ? skip_filler(function, hole) : hole.end;
    if (code < hole.end &&
        (region->is_entry || !(program_marks(function->program, code) & MARK_TARGET) ||
         !family_has_other_entry(function->program, function->entry)))
        vec_push(function->arena, holes, hole.start);
}

/* What no edge reaches is data, or code that is entered by some means that the copy would miss. A
 * gap with no symbol has no known end, so there only the holes between blocks count. Returns where
 * the function ends in the region. */
static uint64_t find_holes(const Function *function, const RangeVec *reached, const Region *region,
                           AddressVec *holes)
{
    uint32_t next = reached->count ? vec_count_below(reached, region->start) : 0;
    uint64_t covered = MAX(region->start, next ? reached->items[next - 1].end : 0);
    for (; next < reached->count && reached->items[next].start < region->end; next++) {
        add_hole(function, region, (AddressRange){covered, reached->items[next].start}, holes);
        covered = MAX(covered, reached->items[next].end);
    }
    AddressRange rest = {MIN(covered, region->end), region->end};
    if (has_no_known_end(function->program, region))
        return MIN(skip_filler(function, rest) + zero_padding_at(function->program, rest.start),
                   region->end);
    add_hole(function, region, rest, holes);
    return region->end;
}

/* A compiler that did not know that a call, or a hlt in inline assembly, never returns left code
 * behind it. */
static bool expect_returns(GraphBuilder *builder, AddressVec *holes)
{
    const Function *function = builder->function;
    bool changed = false;
    addresses_sort_unique(holes);
    VEC_EACH (block, &function->blocks)
        if ((block->end == END_CALL ||
             (block->end == END_TRAP && block_last(block)->shape->operation == OP_HALT)) &&
            addresses_contain(holes, block->resume) &&
            map_get(&builder->returns, block->resume) == NO_INDEX) {
            map_put(function->arena, &builder->returns, block->resume, 0);
            changed = true;
        }
    return changed;
}

static bool is_dispatch_anchor(const Function *function, uint64_t address)
{
    VEC_EACH (table, &function->tables)
        if (table->anchor == address)
            return true;
    return false;
}

/* An address inside the function that none of its jumps accounts for is there for someone else:
 * a second entry, a restartable sequence, a table of return addresses. */
static bool has_foreign_label(const GraphBuilder *builder, const RangeVec *reached,
                              const Region *region)
{
    const Function *function = builder->function;
    const Program *program = function->program;
    const uint8_t *marks = &program->marks[region->start - program->span.start];
    for (uint64_t offset = region->is_entry; offset < region->end - region->start; offset++) {
        if ((marks[offset] & (MARK_TAKEN | MARK_INSTRUCTION)) != (MARK_TAKEN | MARK_INSTRUCTION))
            continue;
        uint64_t address = region->start + offset;
        uint32_t begun = reached->count ? vec_count_below(reached, address + 1) : 0;
        if (begun && address < reached->items[begun - 1].end &&
            map_get(&builder->leaders, address) == NO_INDEX &&
            !is_dispatch_anchor(function, address))
            return true;
    }
    return false;
}

static Reason check_parts(const GraphBuilder *builder, AddressVec *holes)
{
    Function *function = builder->function;
    RangeVec reached = reached_ranges(function);
    bool label_is_taken = false, has_indirect_jump = false;
    function->originals.count = 0;
    VEC_EACH (part, &builder->parts) {
        const Region *region = part->region;
        if (region->is_entry && region != function->entry) /* which answers for its own bytes */
            continue;
        uint64_t end = find_holes(function, &reached, region, holes);
        vec_push(function->arena, &function->originals, (AddressRange){region->start, end});
        has_indirect_jump |= region->has_indirect_jump;
        label_is_taken |= has_foreign_label(builder, &reached, region);
    }
    if (holes->count && (!function->program->trusts_frames || has_indirect_jump))
        return REASON_UNREACHED_BYTES;
    return label_is_taken ? REASON_LABEL_TAKEN : REASON_NONE;
}

Reason lift_function(const Program *program, const Region *entry, Decoder *decoder, Arena *arena,
                     Function *function)
{
    *function = (Function){.program = program, .entry = entry, .decoder = decoder, .arena = arena};
    GraphBuilder builder = {.function = function};
    for (int round = 1;; round++) {
        AddressVec holes = {0};
        Reason reason = build_until_settled(&builder);
        if (reason)
            return reason;
        keep_original_order(function);
        if (entry->is_stub) /* What follows its jump is for lazy binding, and stays. */
            return REASON_NONE;
        reason = check_parts(&builder, &holes);
        if (!holes.count || round == MAX_ROUNDS || !expect_returns(&builder, &holes))
            return reason;
    }
}

uint64_t region_hash(const Program *program, const Region *region, Decoder *decoder)
{
    /* FNV-1a, which can be fed a few bytes at a time. Profiles store the result. */
    uint64_t hash = 0xcbf29ce484222325U;
    Bytes code = module_bytes_at(program->module, region->start);
    size_t size = MIN(code.size, region->end - region->start);
    for (size_t offset = 0; offset < size;) {
        const Shape *shape = decode(decoder, code.data + offset, size - offset);
        if (!shape)
            break;
        for (size_t i = 0; i < shape->head_length && !shape_is_padding(shape); i++)
            hash = (hash ^ code.data[offset + i]) * 0x100000001b3U;
        offset += shape->length;
    }
    return hash;
}
