#include "code/indirect_jumps.h"

#include "code/imports.h"
#include "code/jump_tables.h"

/* Where a jump with no proved table may lead. */
typedef struct {
    AddressVec all;
    AddressVec unclaimed; /* without those that a proved switch accounts for */
    bool explains_sums;   /* a switch's table is there, and no label that could be added to */
} Labels;

typedef struct {
    uint64_t jump;
    BlockId block;
} JumpBlock;

static bool jumps_to_import(const Module *module, const Instruction *jump)
{
    const char *name;
    return jump->target && import_slot(module, jump->target, &name);
}

static JumpTargets blank_jump(const Instruction *jump)
{
    Operand operand = jump->shape->operands[0];
    return (JumpTargets){.jump = jump->origin,
                         .dispatch = {.target_register = operand.reg,
                                      .offset_register = NO_REGISTER,
                                      .base_register = NO_REGISTER}};
}

static void add_taken_labels(const GraphBuilder *builder, const Region *region, AddressVec *labels)
{
    const Program *program = builder->function->program;
    for (uint64_t address = region->start + region->is_entry; address < region->end; address++) {
        uint8_t marks = program_marks(program, address);
        if ((marks & MARK_INSTRUCTION) && (marks & (MARK_TAKEN | MARK_LOOKS_TAKEN)))
            vec_push(builder->function->arena, labels, address);
    }
}

static AddressVec named_data(const Function *function)
{
    AddressVec named = {0};
    VEC_EACH (block, &function->blocks)
        for (uint32_t i = 0; i < block->instruction_count; i++)
            if (block->instructions[i].shape->operation == OP_LOAD_ADDRESS &&
                block->instructions[i].target)
                vec_push(function->arena, &named, block->instructions[i].target);
    addresses_sort_unique(&named);
    return named;
}

static AddressVec claimed_labels(const Function *function, const JumpTargetsVec *jumps)
{
    AddressVec claimed = {0};
    VEC_EACH (jump, jumps)
        if (jump->dispatch.is_switch ||
            (jump->table.original && jump->dispatch.target_register == NO_REGISTER &&
             !function->program->module->position_independent))
            VEC_EACH (target, &jump->targets)
                vec_push(function->arena, &claimed, *target);
    addresses_sort_unique(&claimed);
    return claimed;
}

static Labels find_labels(const GraphBuilder *builder, const JumpTargetsVec *jumps)
{
    const Function *function = builder->function;
    const Region *regions = function->program->regions.items;
    Labels labels = {0};
    AddressVec named = named_data(function), claimed = claimed_labels(function, jumps);
    VEC_EACH (address, &named)
        read_switch_table(builder, *address, &labels.all);
    labels.explains_sums = labels.all.count > 0;
    VEC_EACH (address, &named)
        labels.explains_sums &=
            !is_own_label(builder, *address) || program_entry_at(function->program, *address);

    add_taken_labels(builder, function->entry, &labels.all);
    for (uint32_t i = function->entry->family; i != NO_INDEX; i = regions[i].next_in_family)
        if (!regions[i].is_entry)
            add_taken_labels(builder, &regions[i], &labels.all);
    addresses_sort_unique(&labels.all);
    VEC_EACH (label, &labels.all)
        if (!addresses_contain(&claimed, *label))
            vec_push(function->arena, &labels.unclaimed, *label);
    return labels;
}

static bool same_frame_size(const FrameRow *a, const FrameRow *b)
{
    return a->cfa_register == b->cfa_register && a->cfa_offset == b->cfa_offset &&
           a->cfa_expression == b->cfa_expression;
}

/* A jump stays in its frame, so one made after an epilogue cannot lead to a label before it. */
static bool frame_allows(const GraphBuilder *builder, const FrameRow *row, uint64_t label)
{
    const Function *function = builder->function;
    const Region *region = program_region_at(function->program, label);
    uint32_t number = map_get(&builder->part_numbers, region_number(function->program, region));
    if (number == NO_INDEX)
        return true;
    const Part *part = &builder->parts.items[number];
    const FrameRow *rows = function->rows.items + part->first_row;
    uint32_t begun = count_below(rows, part->row_count, sizeof *rows, label + 1);
    return begun == 0 || same_frame_size(row, &rows[begun - 1]);
}

static AddressVec lookup_targets(const GraphBuilder *builder, const Block *block,
                                 const Labels *labels, bool is_sum)
{
    const Function *function = builder->function;
    const FrameRow *row = &function->rows.items[block_last(block)->frame.row];
    if (is_sum || (function->has_unwind && !same_frame_size(row, &FRAME_AT_ENTRY)))
        return labels->all;
    AddressVec targets = {0};
    VEC_EACH (label, jump_target_is_indexed(block) ? &labels->all : &labels->unclaimed)
        if (frame_allows(builder, row, *label))
            vec_push(function->arena, &targets, *label);
    return targets;
}

static const JumpTargets *find_jump(const JumpTargetsVec *jumps, uint64_t address)
{
    uint32_t index = vec_count_below(jumps, address);
    return index < jumps->count && jumps->items[index].jump == address ? &jumps->items[index]
                                                                       : NULL;
}

typedef VEC(JumpBlock) JumpBlockVec;

static JumpBlockVec find_sites(const Function *function)
{
    JumpBlockVec sites = {0};
    for (BlockId id = 0; id < function->blocks.count; id++) {
        const Block *block = function_block(function, id);
        if ((block->end == END_INDIRECT_JUMP || block->end == END_INDIRECT_TAIL) &&
            block_last(block)->origin &&
            !jumps_to_import(function->program->module, block_last(block)))
            vec_push(function->arena, &sites, (JumpBlock){block_last(block)->origin, id});
    }
    vec_sort_by_address(&sites);
    return sites;
}

/* Tables are proved on one block, so a jump that overlapping code reaches in two has none. Nor
 * has one whose proof a larger graph once undid, or the graph might never settle. */
static bool may_have_table(const JumpBlockVec *sites, uint32_t index,
                           const JumpTargetsVec *previous)
{
    uint64_t address = sites->items[index].jump;
    const JumpTargets *before = find_jump(previous, address);
    return !(index > 0 && sites->items[index - 1].jump == address) &&
           !(index + 1 < sites->count && sites->items[index + 1].jump == address) &&
           !(before && before->lost_table);
}

static JumpTargetsVec find_tables(const GraphBuilder *builder, const JumpBlockVec *sites,
                                  const JumpTargetsVec *previous)
{
    const Function *function = builder->function;
    Search search = search_begin(function);
    JumpTargetsVec jumps = {0};
    for (uint32_t i = 0; i < sites->count; i++) {
        const Instruction *instruction =
            block_last(function_block(function, sites->items[i].block));
        JumpTargets jump = blank_jump(instruction);
        if (!may_have_table(sites, i, previous) ||
            !find_jump_table(builder, &search, sites->items[i].block, &jumps, &jump)) {
            const JumpTargets *before = find_jump(previous, jump.jump);
            jump = blank_jump(instruction);
            jump.lost_table = before && (before->lost_table || before->table.original);
            if (jump.lost_table)
                jump.targets = before->targets;
        }
        vec_push(function->arena, &jumps, jump);
    }
    return jumps;
}

static void add_targets(Arena *arena, JumpTargets *jump, AddressVec more)
{
    AddressVec known = jump->targets;
    jump->targets = more;
    if (known.count == 0)
        return;
    jump->targets.capacity = more.count; /* so that the first push copies what others share */
    VEC_EACH (target, &known)
        vec_push(arena, &jump->targets, *target);
    addresses_sort_unique(&jump->targets);
}

/* Gives targets to the jumps that have no table. */
static Reason add_lookups(const GraphBuilder *builder, const JumpBlockVec *sites,
                          JumpTargetsVec *jumps)
{
    const Function *function = builder->function;
    Labels labels = find_labels(builder, jumps);
    Search search = search_begin(function);
    Reason reason = REASON_NONE;
    for (uint32_t i = 0; i < sites->count; i++) {
        JumpTargets *jump = &jumps->items[i];
        if (jump->table.original)
            continue;
        const Block *block = function_block(function, sites->items[i].block);
        Point point = {sites->items[i].block, block->instruction_count - 1};
        bool is_sum = search_finds_sum(&search, point, jump->dispatch.target_register);
        add_targets(function->arena, jump, lookup_targets(builder, block, &labels, is_sum));
        if (is_sum && !labels.explains_sums && !jump->lost_table)
            reason = REASON_COMPUTED_JUMP;
    }
    return reason;
}

JumpTargetsVec resolve_indirect_jumps(const GraphBuilder *builder, const JumpTargetsVec *previous,
                                      Reason *reason)
{
    JumpBlockVec sites = find_sites(builder->function);
    if (sites.count == 0)
        return (JumpTargetsVec){0};
    JumpTargetsVec jumps = find_tables(builder, &sites, previous);
    bool all_have_tables = true;
    VEC_EACH (jump, &jumps)
        all_have_tables &= jump->table.original != 0;
    if (!all_have_tables)
        *reason = add_lookups(builder, &sites, &jumps);
    return jumps;
}
