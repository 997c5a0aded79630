#include "code/graph_builder.h"

#include "code/imports.h"
#include "x86/encode.h"

enum { MAX_INSTRUCTIONS = 1000000 };

static void fail(GraphBuilder *builder, Reason reason)
{
    if (!builder->reason)
        builder->reason = reason;
}

static void add_exception_table(GraphBuilder *builder, const UnwindEntry *unwind)
{
    Function *function = builder->function;
    function->has_exception_table = true;
    if (!exceptions_read(function->program->module, unwind, function->arena, &function->sites,
                         &function->handlers))
        fail(builder, REASON_EXCEPTION_TABLE);
}

static void add_unwind_entry(GraphBuilder *builder, const UnwindEntry *unwind)
{
    Function *function = builder->function;
    function->has_unwind = true;
    if (!unwind_rows(function->program->module, unwind, function->arena, &function->rows))
        fail(builder, REASON_UNWIND_TABLE);
    if (unwind->personality.address) {
        if (function->personality.address &&
            function->personality.address != unwind->personality.address)
            fail(builder, REASON_EXCEPTION_TABLE);
        function->personality = unwind->personality;
    }
    if (unwind->exception_table)
        add_exception_table(builder, unwind);
}

/* The rules for a table of stubs read the program counter. A stub has no frame. */
static void add_stub_row(Function *function, const Region *stub)
{
    function->has_unwind = true;
    vec_push(function->arena, &function->rows, FRAME_AT_ENTRY);
    vec_last(&function->rows).address = stub->start;
}

static const Part *part_for(GraphBuilder *builder, const Region *region)
{
    Function *function = builder->function;
    uint32_t key = region_number(function->program, region);
    uint32_t number = map_get(&builder->part_numbers, key);
    if (number != NO_INDEX)
        return &builder->parts.items[number];

    Part part = {region, function->rows.count, 0, function->sites.count, 0};
    fail(builder,
         region->is_stub && !region->is_listed_stub ? REASON_UNWIND_TABLE : region->reason);
    if (region->is_stub)
        add_stub_row(function, region);
    else if (region->unwind && !builder->reason)
        add_unwind_entry(builder, region->unwind);
    if (!region->unwind || !region->unwind->exception_table) /* Exceptions pass through. */
        vec_push(function->arena, &function->sites, (CallSite){{region->start, region->end}, 0, 0});
    part.row_count = function->rows.count - part.first_row;
    part.site_count = function->sites.count - part.first_site;
    while (function->site_pads.count < function->sites.count)
        vec_push(function->arena, &function->site_pads, NO_INDEX);
    map_put(function->arena, &builder->part_numbers, key, builder->parts.count);
    vec_push(function->arena, &builder->parts, part);
    return &vec_last(&builder->parts);
}

/* The unwind state at rising addresses of one part. */
typedef struct {
    const FrameRow *row, *rows_end;
    const CallSite *site, *sites_end;
} FrameCursor;

static FrameCursor cursor_at(const Function *function, const Part *part, uint64_t address)
{
    const FrameRow *rows = function->rows.items + part->first_row;
    const CallSite *sites = function->sites.items + part->first_site;
    uint32_t rows_begun = count_below(rows, part->row_count, sizeof *rows, address + 1);
    uint32_t sites_begun = count_below(sites, part->site_count, sizeof *sites, address + 1);
    FrameCursor cursor = {rows + rows_begun - 1, rows + part->row_count,
                          sites + (MAX(sites_begun, 1) - 1), sites + part->site_count};
    if (rows_begun == 0)
        cursor.row = cursor.rows_end = function->rows.items + ROW_UNKNOWN;
    return cursor;
}

static inline FrameState frame_at(const Function *function, FrameCursor *cursor, uint64_t address)
{
    while (cursor->row + 1 < cursor->rows_end && cursor->row[1].address <= address)
        cursor->row++;
    while (cursor->site < cursor->sites_end && cursor->site->range.end <= address)
        cursor->site++;
    bool covered = cursor->site < cursor->sites_end && cursor->site->range.start <= address;
    return (FrameState){(uint32_t)(cursor->row - function->rows.items),
                        covered ? (uint32_t)(cursor->site - function->sites.items) : NO_INDEX, 0};
}

static BlockId add_block(GraphBuilder *builder, Block block)
{
    vec_push(builder->function->arena, &builder->function->blocks, block);
    return builder->function->blocks.count - 1;
}

/* Until it is filled, a block of code is empty and ends in END_FALL. */
static BlockId block_for_code(GraphBuilder *builder, uint64_t address)
{
    BlockId id = map_get(&builder->block_numbers, address);
    if (id == NO_INDEX) {
        id = add_block(builder, (Block){.address = address, .end = END_FALL});
        map_put(builder->function->arena, &builder->block_numbers, address, id);
    }
    return id;
}

static bool leaves_function(const GraphBuilder *builder, uint64_t address)
{
    const Region *region = program_region_at(builder->function->program, address);
    return !region || region->is_stub ||
           goes_back_to_original(builder->function->program, builder->function->entry->start,
                                 address) ||
           (region->is_entry && region->start == address && region != builder->function->entry);
}

static BlockId block_for(GraphBuilder *builder, uint64_t address, FrameState frame)
{
    if (!leaves_function(builder, address))
        return block_for_code(builder, address);
    return add_block(builder, (Block){.address = address,
                                      .callee = address,
                                      .frame = frame,
                                      .end = END_TAIL_CALL,
                                      .may_leave = true});
}

/* A block's edges are all added before the next block's. */
static void add_edge(GraphBuilder *builder, BlockId from, BlockId to)
{
    vec_push(builder->function->arena, &builder->function->edges, (Edge){to, 0});
    function_block(builder->function, from)->edge_count++;
}

static void add_fall_through(GraphBuilder *builder, BlockId id, uint64_t next)
{
    FrameState frame = {builder->function->has_unwind ? ROW_AT_ENTRY : ROW_UNKNOWN, NO_INDEX, 0};
    add_edge(builder, id, block_for(builder, next, frame));
}

static bool only_padding_follows(const GraphBuilder *builder, const Region *region,
                                 uint64_t address)
{
    Bytes code = module_bytes_at(builder->function->program->module, address);
    size_t size = MIN(code.size, region->end - address), offset = 0;
    while (offset < size) {
        const Shape *shape = decode(builder->function->decoder, code.data + offset, size - offset);
        if (!shape || !shape_is_padding(shape))
            return false;
        offset += shape->length;
    }
    return true;
}

/* A split-stack prologue passes sizes in r10 and r11 to a routine that runs the function's body
 * from behind the `ret` that follows the call. */
static bool asks_for_more_stack(const Module *module, const Block *block, uint64_t next)
{
    enum { SIZES = REGISTER_BIT(R10) | REGISTER_BIT(R11) };
    Bytes code = module_bytes_at(module, next);
    if (code.size == 0 || code.data[0] != RETURN_BYTE)
        return false;
    RegisterSet written = 0;
    for (uint32_t i = 0; i < block->instruction_count; i++)
        written |= block->instructions[i].shape->writes;
    return (written & SIZES) == SIZES;
}

static void end_with_call(GraphBuilder *builder, BlockId id, const Region *region, uint64_t next)
{
    const Program *program = builder->function->program;
    Block *block = function_block(builder->function, id);
    const Instruction *call = block_last(block);
    const char *import = NULL;
    bool may_return = true;
    block->end = END_CALL;
    block->may_leave = true;
    if (asks_for_more_stack(program->module, block, next))
        fail(builder, REASON_RETURN_ADDRESS_USED);

    if (call->shape->flow == FLOW_CALL) {
        const Region *callee = program_region_at(program, call->target);
        const Region *entry = program_entry_at(program, call->target);
        if (entry ? call->target == next && !entry->unwind
                  : callee && callee->family == region->family)
            fail(builder, REASON_CALLS_OWN_LABEL);
        if (entry && entry->uses_return_address)
            fail(builder, REASON_RETURN_ADDRESS_USED);
        block->callee = call->target;
        block->may_leave = !entry || entry->may_leave;
        may_return = !entry || entry->may_return;
    } else if (call->target && import_slot(program->module, call->target, &import)) {
        if (import_uses_return_address(import))
            fail(builder, REASON_RETURN_ADDRESS_USED);
        block->may_leave = !import_always_returns(import);
        may_return = !import_never_returns(import);
    } else {
        block->end = END_INDIRECT_CALL;
    }

    may_return |= map_get(&builder->returns, next) != NO_INDEX;
    if (may_return && !only_padding_follows(builder, region, next))
        add_fall_through(builder, id, next);
    else
        block->resume = next;
}

static bool same_addresses(const AddressVec *a, const AddressVec *b)
{
    return a->count == b->count &&
           (a->items == b->items || !memcmp(a->items, b->items, a->count * sizeof *a->items));
}

bool jumps_share_dispatch(const JumpTargets *a, const JumpTargets *b)
{
    return a->table.original == b->table.original && a->table.anchor == b->table.anchor &&
           a->table.entries.count == b->table.entries.count &&
           a->dispatch.target_register == b->dispatch.target_register &&
           a->dispatch.offset_register == b->dispatch.offset_register &&
           a->dispatch.base_register == b->dispatch.base_register &&
           same_addresses(&a->targets, &b->targets);
}

static bool same_operand(const Instruction *a, const Instruction *b)
{
    const Shape *shape = a->shape;
    return shape->length == b->shape->length && a->target == b->target &&
           !memcmp(a->bytes, b->bytes, shape->base == RIP ? shape->head_length : shape->length);
}

static BlockId dispatch_for(GraphBuilder *builder, const JumpTargets *jump,
                            Instruction *instruction)
{
    Function *function = builder->function;
    /* A lookup holds the jump itself, so it is shared only by jumps through one operand. */
    bool any_operand = jump->table.original || jump->dispatch.target_register != NO_REGISTER;
    for (uint32_t i = 0; i < function->dispatches.count; i++) {
        BlockId id = function->dispatches.items[i].block;
        if (jumps_share_dispatch(builder->dispatched.items[i], jump) &&
            (any_operand || same_operand(function_block(function, id)->instructions, instruction)))
            return id;
    }

    Dispatch dispatch = jump->dispatch;
    dispatch.table = NO_INDEX;
    dispatch.block = add_block(builder, (Block){.address = jump->jump,
                                                .instructions = instruction,
                                                .table_load = function->dispatches.count,
                                                .frame = instruction->frame,
                                                .end = END_DISPATCH});
    vec_push(function->arena, &function->dispatches, dispatch);
    vec_push(function->arena, &builder->dispatched, jump);
    return dispatch.block;
}

static void end_with_indirect_jump(GraphBuilder *builder, BlockId id)
{
    Block *block = function_block(builder->function, id);
    Instruction *instruction = block_last(block);
    const JumpTargetsVec *jumps = builder->jumps;
    uint32_t index = vec_count_below(jumps, instruction->origin);
    const JumpTargets *jump = &jumps->items[index];
    if (index == jumps->count || jump->jump != instruction->origin || !jump->targets.count) {
        block->end = END_INDIRECT_TAIL;
        return;
    }
    block->end = END_INDIRECT_JUMP;
    block->table_load = jump->table_load;
    add_edge(builder, id, dispatch_for(builder, jump, instruction));
}

static void end_block(GraphBuilder *builder, BlockId id, const Region *region, uint64_t next)
{
    Block *block = function_block(builder->function, id);
    const Instruction *last = block_last(block);
    switch (last->shape->flow) {
    case FLOW_JUMP:
        block->end = leaves_function(builder, last->target) ? END_TAIL_CALL : END_JUMP;
        if (block->end == END_TAIL_CALL)
            block->callee = last->target;
        else
            add_edge(builder, id, block_for_code(builder, last->target));
        break;
    case FLOW_BRANCH:
    case FLOW_COUNTED_BRANCH:
        block->end = END_BRANCH;
        add_edge(builder, id, block_for(builder, last->target, last->frame));
        add_fall_through(builder, id, next);
        break;
    case FLOW_CALL:
    case FLOW_INDIRECT_CALL:
        end_with_call(builder, id, region, next);
        break;
    case FLOW_INDIRECT_JUMP:
        end_with_indirect_jump(builder, id);
        break;
    case FLOW_RETURN:
        block->end = END_RETURN;
        break;
    case FLOW_UNSUPPORTED:
        fail(builder, REASON_UNSUPPORTED_INSTRUCTION);
        break;
    default:
        block->may_leave = last->shape->flow != FLOW_NEXT;
        if ((last->shape->flow == FLOW_TRAP && map_get(&builder->returns, next) == NO_INDEX) ||
            (last->shape->operation == OP_BREAKPOINT &&
             only_padding_follows(builder, region, next))) {
            block->end = END_TRAP;
            block->resume = next;
        } else {
            add_fall_through(builder, id, next);
        }
    }
}

static void root_landing_pad(GraphBuilder *builder, uint32_t site)
{
    Function *function = builder->function;
    uint64_t pad = function->sites.items[site].landing_pad;
    if (!pad || function->site_pads.items[site] != NO_INDEX)
        return;
    if (leaves_function(builder, pad))
        fail(builder, REASON_EXCEPTION_TABLE);
    function->site_pads.items[site] = block_for_code(builder, pad);
    function_block(function, function->site_pads.items[site])->is_landing_pad = true;
}

static inline Reference reference_of(const Shape *shape)
{
    if (shape->flow == FLOW_CALL)
        return REFERENCE_FUNCTION;
    return shape->base == RIP ? REFERENCE_ORIGINAL : REFERENCE_NONE;
}

/* Only its note says what a site does once it is on. */
static const Shape *shape_of_site(const Function *function, const Shape *shape, uint64_t address)
{
    const MarkSite *site = module_site_at(function->program->module, address);
    Shape *own = arena_copy(function->arena, shape, 1, sizeof *shape);
    if (site && site->reg != SITE_NO_REGISTER)
        own->reads = REGISTER_BIT(site->reg);
    if (site && !(site->flags & SITE_KEEPS_FLAGS))
        own->writes = ARITHMETIC_FLAGS;
    return own;
}

static bool starts_block(const GraphBuilder *builder, uint64_t address)
{
    return (program_marks(builder->function->program, address) & MARK_TARGET) ||
           (builder->leaders.count && map_get(&builder->leaders, address) != NO_INDEX);
}

/* Fills `builder->decoded`, and returns the address after the last instruction. */
static uint64_t decode_run(GraphBuilder *builder, const Region *region, uint64_t start)
{
    Function *function = builder->function;
    FrameCursor cursor = cursor_at(function, part_for(builder, region), start);
    Bytes code = module_bytes_at(function->program->module, start);
    size_t size = MIN(code.size, region->end - start), offset = 0;
    bool may_be_data = !region->unwind || map_get(&builder->returns, start) != NO_INDEX;
    builder->decoded.count = 0;
    for (bool more = !builder->reason; more;) {
        const uint8_t *bytes = code.data + offset;
        const Shape *shape = decode(function->decoder, bytes, size - offset);
        if (!shape || (shape->implausible && may_be_data)) {
            fail(builder, REASON_UNDECODABLE);
            break;
        }
        uint64_t address = start + offset;
        if (shape->operation == OP_SITE)
            shape = shape_of_site(function, shape, address);
        FrameState frame = frame_at(function, &cursor, address);
        vec_push(function->arena, &builder->decoded,
                 (Instruction){bytes, shape, address, shape_target(shape, bytes, address), frame,
                               (uint8_t)reference_of(shape), TRANSFER_NONE, 0});
        if (frame.site != NO_INDEX)
            root_landing_pad(builder, frame.site);
        offset += shape->length;
        more = shape->flow == FLOW_NEXT && offset < size && !starts_block(builder, start + offset);
    }
    return start + offset;
}

static void fill_block(GraphBuilder *builder, BlockId id)
{
    Function *function = builder->function;
    uint64_t start = function_block(function, id)->address;
    const Region *region = program_region_at(function->program, start);
    uint64_t next = decode_run(builder, region, start);
    builder->instruction_total += builder->decoded.count;
    if (builder->instruction_total > MAX_INSTRUCTIONS)
        fail(builder, REASON_TOO_LARGE);
    if (builder->reason)
        return;

    Block *block = function_block(function, id);
    block->instruction_count = builder->decoded.count;
    block->instructions = arena_copy(function->arena, builder->decoded.items,
                                     builder->decoded.count, sizeof(Instruction));
    block->frame = block->instructions[0].frame;
    end_block(builder, id, region, next);
}

static void add_table(GraphBuilder *builder, Dispatch *dispatch, const JumpTargets *jump)
{
    Function *function = builder->function;
    uint32_t first_edge = function_block(function, dispatch->block)->first_edge;
    Table table = jump->table;
    table.entries.items =
        arena_copy(function->arena, table.entries.items, table.entries.count, sizeof(TableEntry));
    VEC_EACH (entry, &table.entries)
        entry->edge = addresses_contain(&jump->targets, entry->address)
                          ? first_edge + vec_count_below(&jump->targets, entry->address)
                          : NO_INDEX;
    dispatch->table = function->tables.count;
    vec_push(function->arena, &function->tables, table);
}

/* Until it is filled, a dispatch block holds its Dispatch's number and points at its first jump. */
static void fill_dispatch(GraphBuilder *builder, BlockId id)
{
    Function *function = builder->function;
    Block block = *function_block(function, id);
    const JumpTargets *jump = builder->dispatched.items[block.table_load];
    VEC_EACH (target, &jump->targets)
        add_edge(builder, id, block_for(builder, *target, block.frame));
    if (jump->table.original) {
        add_table(builder, &function->dispatches.items[block.table_load], jump);
        return;
    }
    Block miss = {.address = block.address,
                  .instructions =
                      arena_copy(function->arena, block.instructions, 1, sizeof(Instruction)),
                  .instruction_count = 1,
                  .frame = block.frame,
                  .end = END_INDIRECT_TAIL};
    miss.instructions->origin = 0;
    add_edge(builder, id, add_block(builder, miss));
}

static void start_over(GraphBuilder *builder, const JumpTargetsVec *jumps)
{
    Function *function = builder->function;
    if (function->rows.count == 0) {
        vec_push(function->arena, &function->rows, FRAME_AT_ENTRY);
        vec_push(function->arena, &function->rows, FRAME_UNKNOWN);
    }
    function->blocks.count = function->edges.count = 0;
    function->dispatches.count = function->tables.count = builder->dispatched.count = 0;
    VEC_EACH (pad, &function->site_pads)
        *pad = NO_INDEX;
    builder->block_numbers = (IndexMap){0};
    builder->instruction_total = 0;
    builder->jumps = jumps;
    const uint64_t *previous = NULL;
    VEC_EACH (jump, jumps) {
        if (jump->targets.items != previous)
            VEC_EACH (target, &jump->targets)
                map_put(function->arena, &builder->leaders, *target, 0);
        previous = jump->targets.items;
    }
}

Reason build_graph(GraphBuilder *builder, const JumpTargetsVec *jumps)
{
    Function *function = builder->function;
    start_over(builder, jumps);
    block_for_code(builder, function->entry->start);
    for (BlockId id = 0; id < function->blocks.count && !builder->reason; id++) {
        Block *block = function_block(function, id);
        block->first_edge = function->edges.count;
        if (block->end == END_FALL)
            fill_block(builder, id);
        else if (block->end == END_DISPATCH)
            fill_dispatch(builder, id);
        block = function_block(function, id);
        block->may_leave |= block->edge_count == 0;
    }
    return builder->reason;
}
