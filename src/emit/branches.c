#include "emit/branches.h"

#include "x86/encode.h"

/* Each round can push a few more jumps out of reach, so a contrived function could need thousands.
 */
enum { MAX_ROUNDS = 32 };

typedef struct {
    const Function *function;
    BranchPlan plan;
    bool *is_folded; /* a bare tail call: jumps to it go straight to its callee */
} Planner;

uint32_t jump_size(const Block *block, const Jump *jump)
{
    if (jump->kind == JUMP_COUNTED)
        return block_last(block)->shape->length +
               (jump->is_short ? 0 : SHORT_JUMP_BYTES + JUMP_BYTES);
    if (jump->is_short)
        return SHORT_JUMP_BYTES;
    return jump->kind == JUMP_IF ? BRANCH_BYTES : JUMP_BYTES;
}

static void measure_blocks(Planner *planner)
{
    const Function *function = planner->function;
    VEC_EACH (id, &function->order) {
        const Block *block = function_block(function, *id);
        uint32_t size = planner->plan.blocks[*id].body_size = block_copied_size(function, block);
        planner->is_folded[*id] = block->end == END_TAIL_CALL && size == 0 && *id != BLOCK_ENTRY &&
                                  !block->is_landing_pad;
    }
    VEC_EACH (dispatch, &function->dispatches)
        EACH_SUCCESSOR (edge, function, function_block(function, dispatch->block))
            planner->is_folded[edge->to] = false;
    VEC_EACH (id, &function->side_entries)
        planner->is_folded[*id] = false;
}

/* Code that counts has only estimates. */
static PartKind part_at(const Function *function, uint32_t position)
{
    if (position < function->cold_start)
        return PART_HOT;
    bool ran =
        !function->counts && function_block(function, function->order.items[position])->count;
    return ran ? PART_WARM : PART_COLD;
}

static void choose_written_blocks(Planner *planner)
{
    const Function *function = planner->function;
    for (uint32_t i = 0; i < function->order.count; i++) {
        BlockId id = function->order.items[i];
        PartKind part = part_at(function, i);
        planner->plan.blocks[id].place.part = (uint8_t)part;
        if (!planner->is_folded[id] && function_block(function, id)->end != END_DISPATCH)
            vec_push(function->arena, &planner->plan.parts[part], id);
    }
}

static Jump jump_along(Planner *planner, BlockId from, const Edge *edge)
{
    const Block *target = function_block(planner->function, edge->to);
    const PlacedBlock *placed = planner->plan.blocks;
    planner->plan.taken_branches += edge->count;
    if (planner->is_folded[edge->to])
        return (Jump){.address = target->callee, .to = NO_INDEX, .frame = target->frame};
    return (Jump){.to = edge->to,
                  .frame = target->frame,
                  .is_short = placed[from].place.part == placed[edge->to].place.part};
}

static void add_jump(Planner *planner, BlockId from, Jump jump)
{
    PlacedBlock *placed = &planner->plan.blocks[from];
    placed->jumps[placed->jump_count++] = jump;
}

static void go_on(Planner *planner, BlockId from, const Edge *edge, BlockId next)
{
    if (edge->to != next)
        add_jump(planner, from, jump_along(planner, from, edge));
}

static void plan_branch(Planner *planner, BlockId id, BlockId next)
{
    const Block *block = function_block(planner->function, id);
    const Instruction *branch = block_last(block);
    const Edge *taken = block_edge(planner->function, block, EDGE_TAKEN);
    const Edge *other = block_edge(planner->function, block, EDGE_NOT_TAKEN);
    /* If neither edge falls through, the rarer one gets the second jump. */
    bool invert = branch->shape->flow == FLOW_BRANCH && other->to != next &&
                  (taken->to == next || other->count > taken->count);
    Jump jump = jump_along(planner, id, invert ? other : taken);
    jump.kind = branch->shape->flow == FLOW_BRANCH ? JUMP_IF : JUMP_COUNTED;
    jump.condition = branch->shape->condition ^ invert;
    jump.frame = branch->frame;
    add_jump(planner, id, jump);
    go_on(planner, id, invert ? taken : other, next);
}

static void plan_jumps(Planner *planner, BlockId id, BlockId next)
{
    const Block *block = function_block(planner->function, id);
    uint64_t exit = block->end == END_TAIL_CALL ? block->callee : block->resume;
    if (block->end == END_BRANCH) {
        plan_branch(planner, id, next);
    } else if (exit) {
        FrameState frame = block->instruction_count ? block_last(block)->frame : block->frame;
        add_jump(planner, id, (Jump){.address = exit, .to = NO_INDEX, .frame = frame});
        planner->plan.taken_branches += block->end == END_TAIL_CALL ? block->count : 0;
    } else if (block->edge_count && block->end != END_INDIRECT_JUMP) {
        go_on(planner, id, block_edge(planner->function, block, 0), next);
    } else if (block->end == END_INDIRECT_TAIL &&
               block_last(block)->reference == REFERENCE_SIDE_ENTRY) {
        planner->plan.taken_branches += block->count;
    }
}

/* Where the field that leads to a detour ends, from the block's start; or 0. */
static uint32_t detour_field_end(const Planner *planner, const Block *block,
                                 const PlacedBlock *placed)
{
    if (block->instruction_count && block_last(block)->reference == REFERENCE_DETOUR)
        return placed->body_size;
    uint32_t end = placed->body_size;
    for (const Jump *jump = placed->jumps; jump < placed->jumps + placed->jump_count; jump++) {
        end += jump_size(block, jump);
        if (jump->to != NO_INDEX && function_block(planner->function, jump->to)->is_detour)
            return end;
    }
    return 0;
}

/* A detour can be bypassed only if its field lies within a cache line. */
static uint32_t start_of_block(const Planner *planner, BlockId id, uint32_t offset)
{
    const Block *block = function_block(planner->function, id);
    uint32_t field_end = detour_field_end(planner, block, &planner->plan.blocks[id]);
    offset = (uint32_t)align_up(offset, MAX(block->alignment, 1));
    uint32_t overhang = (offset + field_end) % CACHE_LINE_BYTES;
    return field_end && overhang && overhang < FIELD_BYTES ? offset + FIELD_BYTES - overhang
                                                           : offset;
}

static void assign_offsets(Planner *planner, const IndexVec *part)
{
    uint32_t offset = 0;
    VEC_EACH (id, part) {
        const Block *block = function_block(planner->function, *id);
        PlacedBlock *placed = &planner->plan.blocks[*id];
        placed->place.offset = start_of_block(planner, *id, offset);
        offset = placed->place.offset + placed->body_size;
        for (uint32_t i = 0; i < placed->jump_count; i++)
            offset += jump_size(block, &placed->jumps[i]);
    }
}

static bool lengthen_jumps(Planner *planner, const IndexVec *part, bool all)
{
    bool changed = false;
    VEC_EACH (id, part) {
        PlacedBlock *placed = &planner->plan.blocks[*id];
        int64_t end = placed->place.offset + placed->body_size;
        for (Jump *jump = placed->jumps; jump < placed->jumps + placed->jump_count; jump++) {
            end += jump_size(function_block(planner->function, *id), jump);
            if (!jump->is_short)
                continue;
            int64_t distance = planner->plan.blocks[jump->to].place.offset - end;
            jump->is_short = !all && distance == (int8_t)distance;
            changed |= !jump->is_short;
        }
    }
    return changed;
}

BranchPlan plan_branches(const Function *function)
{
    Planner planner = {
        function,
        {.blocks = arena_array(function->arena, PlacedBlock, function->blocks.count)},
        arena_array(function->arena, bool, function->blocks.count)};
    measure_blocks(&planner);
    choose_written_blocks(&planner);
    for (IndexVec *part = planner.plan.parts; part < planner.plan.parts + CODE_PART_COUNT; part++) {
        for (uint32_t i = 0; i < part->count; i++)
            plan_jumps(&planner, part->items[i],
                       i + 1 < part->count ? part->items[i + 1] : NO_INDEX);
        int round = 0;
        do
            assign_offsets(&planner, part);
        while (lengthen_jumps(&planner, part, ++round == MAX_ROUNDS));
    }
    return planner.plan;
}
