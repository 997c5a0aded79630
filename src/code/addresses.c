#include "code/addresses.h"

#include "code/imports.h"
#include "x86/encode.h"

enum { HALF_WORD = 4, MAX_DEPTH = 4, MAX_VALUES = 1024, UNBOUNDED_ENTRIES = 64 };

static Possible values_of(Search *search, Point point, Register reg, int depth);

/* Some linkers leave the offset table writable. */
bool read_fixed_number(const Module *module, uint64_t address, uint8_t size, uint64_t *number)
{
    Reader reader = reader_over(module_bytes_at(module, address));
    *number = (uint64_t)read_signed(&reader, size);
    if (reader.failed || !(module_is_constant(module, (AddressRange){address, address + size}) ||
                           range_contains(find_offset_table(module), address)))
        return false;
    const Relocation *relocation = module_relocation_at(module, address);
    if (relocation)
        *number = relocation->value;
    return !relocation || (size == WORD_BYTES && relocation->value);
}

static void add_value(const Search *search, Possible *possible, uint64_t value)
{
    if (possible->values.count < MAX_VALUES)
        vec_push(search->function->arena, &possible->values, value);
    else
        possible->is_complete = false;
}

/* `count` multiples of `step`, from `first` on. */
static Possible series(const Search *search, uint64_t first, uint64_t step, uint64_t count)
{
    Possible possible = {.is_complete = true};
    for (uint64_t i = 0; i < count; i++)
        add_value(search, &possible, first + i * step);
    return possible;
}

static Possible only(const Search *search, uint64_t value)
{
    return series(search, value, 0, 1);
}

static Possible sum(const Search *search, Possible left, Possible right)
{
    Possible total = {.is_complete = left.is_complete && right.is_complete};
    if ((uint64_t)left.values.count * right.values.count > MAX_VALUES)
        return (Possible){0};
    VEC_EACH (first, &left.values)
        VEC_EACH (second, &right.values)
            add_value(search, &total, *first + *second);
    return total;
}

static const Instruction *instruction_at(const Search *search, Point point)
{
    return &function_block(search->function, point.block)->instructions[point.position];
}

static Possible table_offsets(Search *search, Point point, const Shape *shape)
{
    Bound bound = search_bound(search, point, shape->index);
    bool is_bounded = bound.count && bound.count <= MAX_VALUES;
    Possible offsets =
        series(search, 0, shape->scale, is_bounded ? bound.count : UNBOUNDED_ENTRIES);
    offsets.is_complete = is_bounded;
    return offsets;
}

/* NOLINTBEGIN(misc-no-recursion): it ends at MAX_DEPTH. */

static Possible addresses_of(Search *search, Point point, int depth)
{
    const Instruction *instruction = instruction_at(search, point);
    const Shape *shape = instruction->shape;
    if (shape->segment || shape->narrow_address)
        return (Possible){0};
    if (shape->base == RIP)
        return only(search, instruction->target);
    Possible addresses = only(search, (uint64_t)shape_displacement(shape, instruction->bytes));
    if (shape->base != NO_REGISTER)
        addresses = sum(search, addresses, values_of(search, point, shape->base, depth));
    if (shape->index == NO_REGISTER || addresses.values.count == 0)
        return addresses;
    return sum(search, addresses,
               shape->scale == 1 ? values_of(search, point, shape->index, depth)
                                 : table_offsets(search, point, shape));
}

static Possible loaded_at(Search *search, Point point, uint8_t size, int depth)
{
    Possible addresses = addresses_of(search, point, depth);
    Possible loaded = {.is_complete = addresses.is_complete};
    VEC_EACH (address, &addresses.values) {
        uint64_t number;
        if (read_fixed_number(search->function->program->module, *address, size, &number))
            add_value(search, &loaded, number);
        else
            loaded.is_complete = false;
    }
    return loaded;
}

static Possible result_of(Search *search, Point point, int depth)
{
    const Instruction *instruction = instruction_at(search, point);
    const Shape *shape = instruction->shape;
    Operand to = shape->operands[0], from = shape->operands[1];
    if (!operand_is_register(to, WORD_BYTES))
        return (Possible){0};
    if (shape->operation == OP_LOAD_ADDRESS)
        return addresses_of(search, point, depth);
    if (from.kind == OPERAND_MEMORY &&
        (shape->operation == OP_MOVE ||
         (shape->operation == OP_SIGN_EXTEND && from.size == HALF_WORD)))
        return loaded_at(search, point, from.size, depth);
    if (shape->operation != OP_ADD || from.kind == OPERAND_MEMORY)
        return (Possible){0};
    Possible amount = from.kind == OPERAND_REGISTER
                          ? values_of(search, point, from.reg, depth)
                          : only(search, (uint64_t)shape_immediate(shape, instruction->bytes));
    return amount.values.count ? sum(search, amount, values_of(search, point, to.reg, depth))
                               : amount;
}

static Possible values_of(Search *search, Point point, Register reg, int depth)
{
    if (depth == MAX_DEPTH)
        return (Possible){0};
    Definitions definitions = search_definitions(search, point, reg);
    Possible possible = {definitions.constants, definitions.is_complete};
    VEC_EACH (other, &definitions.others) {
        Possible more = result_of(search, *other, depth + 1);
        possible.is_complete &= more.is_complete;
        VEC_EACH (value, &more.values)
            add_value(search, &possible, *value);
    }
    addresses_sort_unique(&possible.values);
    return possible;
}

/* NOLINTEND(misc-no-recursion) */

Possible search_addresses(Search *search, Point point)
{
    Possible addresses = addresses_of(search, point, 0);
    addresses_sort_unique(&addresses.values);
    return addresses;
}
