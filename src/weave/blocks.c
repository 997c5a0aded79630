#include "weave/blocks.h"

#include "passes/counter_code.h"
#include "weave/gathering.h"
#include "weave/repeats.h"
#include "weave/returns.h"
#include "weave/spots.h"
#include "x86/accesses.h"

enum { USUAL_INSTRUCTIONS_PER_INSERTION = 2 };

typedef struct {
    Weaver *weaver;
    Stage *stage;
    const WeaveOptions *options;
    Liveness liveness;
    RegisterSet *live; /* by position */
    Block block;       /* as it was */
    const Placed *next, *end;
    bool uses_red_zone, block_pops;
} Walk;

static FrameState frame_before(const Block *block, uint32_t position)
{
    return block_frame_at(block, MIN(position, block->instruction_count - 1));
}

static void add_instruction(Stage *stage, Instruction instruction)
{
    vec_push(stage->code.function->arena, &stage->code.instructions, instruction);
}

static void add_exit(Walk *walk, FrameState frame, uint64_t original)
{
    walk->stage->code.frame = frame;
    snippet_add_exit(&walk->stage->code, original);
}

/* A thread may come back from a call, or from the kernel, when the tool's memory is long gone. */
static void add_exit_after(Walk *walk, const Instruction *instruction)
{
    if (walk->options->way == INTO_RUNNING_MODULE && instruction->origin)
        add_exit(walk, instruction->frame, instruction->origin + instruction->shape->length);
}

/* A thread that comes in at an instruction has to arrive before its point, which may be in another
 * piece. A direct jump can stand for the instruction there, as it is not copied. */
static void add_arrival(Stage *stage, Instruction *instruction)
{
    snippet_add(&stage->code, encode_jump(true, 0));
    vec_last(&stage->code.instructions).origin = instruction->origin;
    vec_last(&stage->code.instructions).transfer = instruction->transfer;
    instruction->transfer = TRANSFER_NONE;
}

static void start_run(Walk *walk, uint32_t position)
{
    const Block *block = &walk->block;
    const Placed *end = walk->options->way == INTO_RUNNING_MODULE ? walk->next : walk->end;
    do
        position++;
    while (end < walk->end && position < block->instruction_count &&
           block->instructions[position].transfer <= TRANSFER_EXIT);
    while (end < walk->end && (end->position < position || position >= block->instruction_count))
        end++;
    walk->stage->run_end = end;
    walk->weaver->batch = (RecordBatch){0};
}

static const Placed *skip_alike(const Placed *placed, const Placed *end, bool repeats)
{
    while (placed < end && placed->repeats == repeats)
        placed++;
    return placed;
}

static void open_point(Walk *walk, FrameState frame, RegisterSet live)
{
    const FrameRow *row = &walk->liveness.function->rows.items[frame.row];
    walk->stage->red_zone_is_live =
        walk->uses_red_zone || unwinds_through_red_zone(row, walk->block_pops);
    stage_open_point(walk->stage, frame, live);
}

/* Returns whether the instruction has been added too. */
static bool add_point(Walk *walk, uint32_t position, Instruction *instruction)
{
    const Placed *first = walk->next, *end = first;
    RegisterSet live = walk->live[position];
    if (first >= walk->stage->run_end)
        start_run(walk, position);
    for (; end < walk->end && end->position == position; end++)
        live |= end->reads;
    walk->next = end;

    const Placed *repeated = skip_alike(first, end, false), *rest = skip_alike(repeated, end, true);
    bool has_rounds =
        repeated < rest && repeated->instruction->shape->accesses->kind == ACCESS_REPEATED;
    open_point(walk, frame_before(&walk->block, position), live);
    if (instruction && instruction->transfer > TRANSFER_EXIT)
        add_arrival(walk->stage, instruction);
    add_actions(walk->weaver, first, repeated);
    if (repeated < rest && !has_rounds)
        add_lanes(walk->weaver, repeated, rest);
    add_actions(walk->weaver, rest, end);
    stage_close_point(walk->stage);
    if (has_rounds)
        add_rounds(walk->weaver, repeated->instruction, live | walk->live[position + 1], repeated,
                   rest);
    return has_rounds;
}

/* A call that returns twice may do so by an indirect jump, which must land on an endbr64. */
static void follow_call(Walk *walk)
{
    const Function *function = walk->liveness.function;
    const Block *block = &walk->block;
    if (!walk->options->marks_returns && walk->options->way != INTO_RUNNING_MODULE)
        return;
    walk->stage->code.frame = block_last(block)->frame;
    if (block->edge_count &&
        first_spot(function_block(function, block_edge(function, block, 0)->to)).position)
        snippet_add(&walk->stage->code, INDIRECT_TARGET_MARK);
    if (walk->options->marks_returns)
        snippet_mark_return(&walk->stage->code, block_last(block));
    add_exit_after(walk, block_last(block));
}

/* A bare tail call can be folded into the jump that leads to it. */
static bool gets_exit(const Walk *walk, BlockId id)
{
    return walk->options->way == INTO_RUNNING_MODULE && id < walk->weaver->points->block_count &&
           (walk->block.instruction_count || walk->next < walk->end);
}

static void end_like_original(Walk *walk)
{
    const Block *block = &walk->block;
    Block *last = function_block(walk->liveness.function, walk->stage->piece);
    stage_end_piece(walk->stage);
    last->end = block->end;
    last->callee = block->callee;
    last->resume = block->resume;
    last->may_leave = block->may_leave;
    last->first_edge = block->first_edge;
    last->edge_count = block->edge_count;
}

/* Nothing may come before an endbr64. */
static void choose_positions(Walk *walk, Placed *first, Placed *end)
{
    uint32_t lowest = first_spot(&walk->block).position;
    for (Placed *placed = first; placed < end; placed++)
        placed->position = MAX(placed->position, lowest);
    find_live_sets(&walk->liveness, &walk->block, walk->live);
    gather_records(&walk->block, walk->live, first, end);
    move_to_dead_flags(&walk->block, walk->live, first, end);
}

static void rewrite_block(Walk *walk, bool has_exit, bool ends_in_call)
{
    const Block *block = &walk->block;
    uint32_t exit_position = has_exit ? first_spot(block).position : NO_INDEX;
    walk->stage->run_end = walk->next;
    walk->stage->originals = block->instructions;
    walk->block_pops = !walk->uses_red_zone && has_pop(block);
    for (uint32_t position = 0; position <= block->instruction_count; position++) {
        bool exists = position < block->instruction_count;
        Instruction instruction = exists ? block->instructions[position] : (Instruction){0};
        if (position == exit_position)
            add_exit(walk, frame_before(block, position), block->address);
        if (walk->next < walk->end && walk->next->position == position &&
            add_point(walk, position, exists ? &instruction : NULL))
            continue;
        if (exists)
            add_instruction(walk->stage, instruction);
        if (exists && instruction.shape->flow == FLOW_SYSTEM)
            add_exit_after(walk, &instruction);
    }
    if (ends_in_call)
        follow_call(walk);
    end_like_original(walk);
}

static void weave_block(Walk *walk, BlockId id)
{
    const Points *points = walk->weaver->points;
    bool has_points = id < points->block_count;
    Placed *first = points->placed.items + (has_points ? points->first[id] : 0);
    Placed *end = points->placed.items + (has_points ? points->first[id + 1] : 0);
    walk->block = *function_block(walk->liveness.function, id);
    walk->next = first;
    walk->end = end;
    stage_enter_piece(walk->stage, id);
    bool has_exit = gets_exit(walk, id);
    bool ends_in_call = block_ends_with_call(&walk->block);
    if (first < end)
        choose_positions(walk, first, end);
    if (first < end || has_exit || (ends_in_call && walk->options->marks_returns))
        rewrite_block(walk, has_exit, ends_in_call);
}

static void reserve_space(Walk *walk, Function *function)
{
    uint32_t longest = 0, total = 0;
    VEC_EACH (block, &function->blocks) {
        longest = MAX(longest, block->instruction_count);
        total += block->instruction_count;
    }
    total += USUAL_INSTRUCTIONS_PER_INSERTION * walk->weaver->points->placed.count;
    walk->live = arena_reserve(function->arena, longest + 1, sizeof *walk->live);
    walk->stage->code.instructions =
        (InstructionVec){arena_reserve(function->arena, total, sizeof(Instruction)), 0, total};
}

void weave_blocks(Weaver *weaver, const WeaveOptions *options)
{
    Stage *stage = &weaver->stage;
    Function *function = stage->code.function;
    Walk walk = {.weaver = weaver,
                 .stage = stage,
                 .options = options,
                 .uses_red_zone = stage->red_zone_is_live,
                 .liveness = liveness_compute(function, LIVENESS_SAFE)};
    reserve_space(&walk, function);
    uint32_t cold_start = 0;
    for (uint32_t i = 0; i < function->order.count; i++) {
        weave_block(&walk, function->order.items[i]);
        if (i < function->cold_start)
            cold_start = stage->pieces[0].count;
    }
    function->order = stage->pieces[0];
    function->cold_start = cold_start;
    for (size_t depth = 1; depth < COUNT(stage->pieces); depth++)
        VEC_EACH (id, &stage->pieces[depth])
            vec_push(function->arena, &function->order, *id);
}
