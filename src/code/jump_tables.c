/* jump_tables.c - the two kinds of table, where `load` is in the jump's own block:
 *
 *   absolute    [mov table(base,index,8), r]        jmp *r  or  jmp *table(base,index,8)
 *   relative    movslq table(base,index,4), r       add anchor, r       jmp *r
 *
 * A copy reads its own table by changing only the load's displacement, so every entry that the
 * index can reach must be copied. A compiler's switch (relative to the table itself) starts at
 * index 0 and holds only code, so its end can be seen; any other table needs a proved bound. */
#include "code/jump_tables.h"

#include "x86/encode.h"

enum { DISTANCE_BYTES = 4, MAX_ENTRIES = 1 << 16 };

typedef struct {
    const GraphBuilder *builder;
    Search *search;
    BlockId id;
    const Block *block;
    JumpTargets *jump;
    Bound bound;
} Finder;

static bool is_isolated_fragment(const Program *program, const Region *region)
{
    return !region->is_entry && !region->is_padding && region->unwind &&
           region->family == region_number(program, region) && region->next_in_family == NO_INDEX;
}

static bool is_own_region(const GraphBuilder *builder, const Region *region)
{
    const Function *function = builder->function;
    return region &&
           (region->family == function->entry->family || builder_has_region(builder, region) ||
            is_isolated_fragment(function->program, region));
}

bool is_own_label(const GraphBuilder *builder, uint64_t address)
{
    const Program *program = builder->function->program;
    const Region *region = program_region_at(program, address);
    return (program_marks(program, address) & MARK_INSTRUCTION) && is_own_region(builder, region) &&
           !region->is_padding;
}

/* Cases that cannot happen may point just past the function. */
static bool is_own_end(const GraphBuilder *builder, uint64_t address)
{
    const Region *region = program_region_at(builder->function->program, address - 1);
    return is_own_region(builder, region) && region->end == address;
}

static bool is_instruction(const Program *program, uint64_t address)
{
    return (program_marks(program, address) & MARK_INSTRUCTION) &&
           !program_region_at(program, address)->is_padding;
}

static bool read_distance(const Module *module, uint64_t address, uint64_t anchor, uint64_t *target)
{
    Bytes data = module_bytes_at(module, address);
    if (data.size < DISTANCE_BYTES)
        return false;
    *target = anchor + (uint64_t)signed_field(data.data, DISTANCE_BYTES);
    return true;
}

/* Code can name an address inside a table, as a bias for the array after it. So the table ends
 * only at an entry that makes no sense, and after such a name the test is stricter. */
static uint32_t measure_switch_table(const GraphBuilder *builder, uint64_t table, uint64_t limit)
{
    const Program *program = builder->function->program;
    const AddressVec *named = &program->data_references;
    uint32_t next = vec_count_below(named, table + 1), count = 0;
    uint64_t next_named = next < named->count ? named->items[next] : UINT64_MAX, target;
    for (uint64_t at = table; count < limit && read_distance(program->module, at, table, &target);
         at += DISTANCE_BYTES, count++) {
        /* A case that cannot happen may lead to padding, or to the end of a section. */
        bool may_be_foreign =
            at < next_named && target >= program->span.start && target <= program->span.end;
        if (!may_be_foreign && !is_own_label(builder, target) && !is_own_end(builder, target) &&
            !program_entry_at(program, target))
            break;
    }
    return count;
}

void read_switch_table(const GraphBuilder *builder, uint64_t table, AddressVec *targets)
{
    const Function *function = builder->function;
    uint64_t target;
    uint32_t count = measure_switch_table(builder, table, MAX_ENTRIES), known = targets->count;
    for (uint64_t i = 0; i < count; i++) {
        if (!read_distance(function->program->module, table + i * DISTANCE_BYTES, table, &target) ||
            !is_instruction(function->program, target))
            continue;
        /* The first case that leads to code tells a switch from other data. */
        if (targets->count == known && !is_own_label(builder, target) &&
            !is_own_end(builder, target))
            return;
        vec_push(function->arena, targets, target);
    }
}

bool read_table_pointer(const Module *module, uint64_t address, uint64_t *target)
{
    const Relocation *relocation = module_relocation_at(module, address);
    Bytes data = module_bytes_at(module, address);
    if (relocation)
        *target = relocation->value;
    else /* In a PIE a plain number is no address, and a jump there faults, as one to 0 does. */
        *target = module->position_independent || data.size < WORD_BYTES
                      ? 0
                      : (uint64_t)signed_field(data.data, WORD_BYTES);
    return data.size >= WORD_BYTES && (!relocation || relocation->kind == RELOCATION_RELATIVE);
}

static bool read_entries(Finder *finder, uint32_t count)
{
    const Function *function = finder->builder->function;
    const Program *program = function->program;
    JumpTargets *jump = finder->jump;
    Table *table = &jump->table;
    bool all_are_real = finder->bound.is_exact || jump->dispatch.is_switch, has_label = false;
    AddressRange range = {table->original, table->original + (uint64_t)count * table->entry_size};
    if (!module_is_constant(program->module, range))
        return false;

    for (uint64_t at = range.start, target; at < range.end; at += table->entry_size) {
        if (table->entry_size == WORD_BYTES
                ? !read_table_pointer(program->module, at, &target)
                : !read_distance(program->module, at, table->anchor, &target))
            return false;
        vec_push(function->arena, &table->entries, (TableEntry){target, NO_INDEX});
        bool is_entry = program_entry_at(program, target);
        bool is_label = !is_entry && (all_are_real ? is_instruction(program, target)
                                                   : is_own_label(finder->builder, target));
        if (is_entry || is_label)
            vec_push(function->arena, &jump->targets, target);
        has_label |= is_label;
    }
    addresses_sort_unique(&jump->targets);
    return has_label;
}

/* The last instruction before `position` that may change the register, or NO_INDEX. */
static uint32_t definition_of(const Block *block, uint32_t position, Register reg)
{
    while (position-- > 0)
        if (block->instructions[position].shape->writes & REGISTER_BIT(reg))
            return position;
    return NO_INDEX;
}

static bool is_read_between(const Block *block, uint32_t first, uint32_t last, Register reg)
{
    for (uint32_t i = first + 1; i < last; i++)
        if (block->instructions[i].shape->reads & REGISTER_BIT(reg))
            return true;
    return false;
}

/* The definition of a value that only the instruction at `position` has seen. */
static uint32_t private_definition_of(const Block *block, uint32_t position, Register reg)
{
    uint32_t definition = definition_of(block, position, reg);
    if (definition == NO_INDEX || is_read_between(block, definition, position, reg))
        return NO_INDEX;
    Operand destination = block->instructions[definition].shape->operands[0];
    return operand_is_register(destination, DISTANCE_BYTES) && destination.reg == reg ? definition
                                                                                      : NO_INDEX;
}

static bool is_plain_address(const Shape *shape)
{
    return shape->has_memory_operand && shape->index != NO_REGISTER && !shape->segment &&
           !shape->narrow_address;
}

/* Finds the table and the bound from the load's operand. */
static bool locate_table(Finder *finder, uint32_t position, Constant *base)
{
    const Instruction *load = &finder->block->instructions[position];
    const Shape *shape = load->shape;
    Table *table = &finder->jump->table;
    Point point = {finder->id, position};
    if (!is_plain_address(shape) || (shape->scale != table->entry_size && shape->scale != 1))
        return false;
    *base =
        (Constant){.is_known = !finder->builder->function->program->module->position_independent};
    if (shape->base != NO_REGISTER)
        *base = search_constant(finder->search, point, shape->base);
    if (shape->scale != 1)
        finder->bound = search_bound(finder->search, point, shape->index);
    else if (!base->is_known) /* Without optimization, gcc scales the index first. */
        *base = search_constant(finder->search, point, shape->index);
    table->original = base->value + (uint64_t)shape_displacement(shape, load->bytes);
    finder->jump->table_load = finder->block->instruction_count - 1 - position;
    return base->is_known;
}

static bool find_absolute(Finder *finder, uint32_t position)
{
    JumpTargets *jump = finder->jump;
    Constant base;
    jump->table.entry_size = WORD_BYTES;
    if (!locate_table(finder, position, &base) || base.through_stack || !finder->bound.count)
        return false;
    if (finder->builder->function->program->module->position_independent) {
        jump->table.anchor = base.value;
        jump->dispatch.base_register = finder->block->instructions[position].shape->base;
    }
    return true;
}

/* The position of the load whose 32 bits, sign-extended, are in `reg`; or NO_INDEX. */
static uint32_t find_distance_load(const Block *block, uint32_t position, Register reg)
{
    position = private_definition_of(block, position, reg);
    const Shape *shape = position == NO_INDEX ? NULL : block->instructions[position].shape;
    if (!shape || shape->operation != OP_SIGN_EXTEND || shape->operands[0].size != WORD_BYTES ||
        shape->operands[1].size != DISTANCE_BYTES)
        return NO_INDEX;
    if (shape->operands[1].kind == OPERAND_MEMORY)
        return position;
    if (shape->operands[1].reg != reg)
        return NO_INDEX;
    position = private_definition_of(block, position, reg);
    shape = position == NO_INDEX ? NULL : block->instructions[position].shape;
    return shape && shape->operation == OP_MOVE && shape->operands[1].kind == OPERAND_MEMORY &&
                   shape->operands[1].size == DISTANCE_BYTES
               ? position
               : NO_INDEX;
}

/* With `anchor_register` NO_REGISTER, the sum's immediate is the anchor. */
static bool find_relative_with(Finder *finder, uint32_t sum, Register distance_register,
                               Register anchor_register)
{
    const Block *block = finder->block;
    const Instruction *adder = &block->instructions[sum];
    JumpTargets *jump = finder->jump;
    uint32_t last = block->instruction_count - 1;
    uint32_t load = find_distance_load(block, sum, distance_register);
    if (load == NO_INDEX || distance_register == anchor_register)
        return false;
    if (distance_register != jump->dispatch.target_register) {
        if (is_read_between(block, sum, last, distance_register) ||
            definition_of(block, last, distance_register) > sum)
            return false;
        jump->dispatch.offset_register = (uint8_t)distance_register;
    }

    Constant base, anchor = {(uint64_t)shape_immediate(adder->shape, adder->bytes), true, false};
    if (anchor_register != NO_REGISTER)
        anchor = search_constant(finder->search, (Point){finder->id, sum}, anchor_register);
    jump->table.entry_size = DISTANCE_BYTES;
    jump->table.anchor = anchor.value;
    if (!anchor.is_known || !locate_table(finder, load, &base))
        return false;
    jump->dispatch.is_switch = anchor.value == jump->table.original;
    return jump->dispatch.is_switch ||
           (finder->bound.count && !base.through_stack && !anchor.through_stack);
}

static bool find_relative(Finder *finder, uint32_t sum)
{
    const Instruction *adder = &finder->block->instructions[sum];
    const Shape *shape = adder->shape;
    Register first = shape->operands[0].reg, second = shape->operands[1].reg;
    if (shape->operation == OP_LOAD_ADDRESS) {
        if (!is_plain_address(shape) || shape->base == NO_REGISTER || shape->scale != 1 ||
            shape_displacement(shape, adder->bytes))
            return false;
        first = shape->base;
        second = shape->index;
    } else if (shape->operation != OP_ADD || shape->operands[1].kind == OPERAND_MEMORY) {
        return false;
    }
    if (second != NO_REGISTER && find_distance_load(finder->block, sum, second) != NO_INDEX)
        return find_relative_with(finder, sum, second, first);
    return find_relative_with(finder, sum, first, second);
}

static bool match_pattern(Finder *finder)
{
    const Block *block = finder->block;
    uint32_t last = block->instruction_count - 1;
    Operand target = block_last(block)->shape->operands[0];
    if (target.kind == OPERAND_MEMORY)
        return find_absolute(finder, last);

    uint32_t position = private_definition_of(block, last, target.reg);
    const Shape *shape = position == NO_INDEX ? NULL : block->instructions[position].shape;
    if (!shape || shape->operands[0].size != WORD_BYTES)
        return false;
    return shape->operation == OP_MOVE ? find_absolute(finder, position)
                                       : find_relative(finder, position);
}

/* An interpreter has hundreds of jumps through one table. */
static bool reuse_entries(JumpTargets *jump, const JumpTargetsVec *known, uint32_t count)
{
    for (uint32_t i = known->count; i-- > 0;) {
        const JumpTargets *other = &known->items[i];
        if (other->table.original == jump->table.original &&
            other->table.anchor == jump->table.anchor && other->table.entries.count == count &&
            other->table.entry_size == jump->table.entry_size) {
            jump->table = other->table;
            jump->targets = other->targets;
            return true;
        }
    }
    return false;
}

bool find_jump_table(const GraphBuilder *builder, Search *search, BlockId block,
                     const JumpTargetsVec *known, JumpTargets *jump)
{
    Finder finder = {builder, search, block, function_block(builder->function, block), jump, {0}};
    if (!match_pattern(&finder))
        return false;
    uint32_t count = (uint32_t)finder.bound.count;
    if (jump->dispatch.is_switch) {
        count = count ? count : MAX_ENTRIES;
        uint32_t seen = measure_switch_table(builder, jump->table.original, count);
        count = finder.bound.is_exact ? count : seen;
        if (seen == MAX_ENTRIES)
            return false;
    }
    return count && (reuse_entries(jump, known, count) || read_entries(&finder, count));
}

/* The jump itself if it reads memory; NULL if the target comes from another block. */
static const Shape *target_definition(const Block *block)
{
    const Shape *jump = block_last(block)->shape;
    if (jump->operands[0].kind != OPERAND_REGISTER)
        return jump;
    uint32_t position = definition_of(block, block->instruction_count - 1, jump->operands[0].reg);
    return position == NO_INDEX ? NULL : block->instructions[position].shape;
}

bool jump_target_is_indexed(const Block *block)
{
    const Shape *shape = target_definition(block);
    return shape && shape->has_memory_operand && shape->index != NO_REGISTER;
}
