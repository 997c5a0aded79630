/* dwarf_lists.c - lists of ranges and of locations, and the expressions in the latter. */
#include "elf/unwind.h"
#include "install/dwarf_reader.h"

enum { FIRST_VERSION_WITH_OFFSET_FORM = 4 };

typedef struct {
    DwarfUnit *unit;
    Reader reader;
    DebugKind kind;
    bool of_locations;
    uint64_t base;
    List *list;
} ListReader;

static void add_item(ListReader *lists, uint64_t base, Field start, Field end, bool end_is_length)
{
    ListItem item = {{base + start.value, base + end.value}, start, end, end_is_length, {0}};
    if (end_is_length)
        item.range.end += start.value;
    if (lists->of_locations)
        item.expression =
            read_bytes(&lists->reader, lists->kind == DEBUG_LOC
                                           ? read_unsigned(&lists->reader, sizeof(uint16_t))
                                           : read_uleb(&lists->reader));
    if (item.range.start < item.range.end)
        vec_push(lists->unit->arena, lists->list, item);
}

static Field read_address(ListReader *lists)
{
    return read_fixed_field(&lists->reader, lists->kind, ADDRESS_BYTES);
}

static Field read_indexed(ListReader *lists)
{
    return indexed_address(lists->unit, read_uleb(&lists->reader));
}

static Field read_number(ListReader *lists)
{
    return read_leb_field(&lists->reader, lists->kind);
}

/* These two return false at the end of the list. */

static bool read_plain_item(ListReader *lists)
{
    Field start = read_address(lists), end = read_address(lists);
    if (start.value == UINT64_MAX)
        lists->base = end.value;
    else if (start.value || end.value)
        add_item(lists, lists->base, start, end, false);
    return start.value || end.value;
}

static bool read_coded_item(ListReader *lists)
{
    /* The codes for ranges are those for locations, less the one for a default. */
    unsigned code = read_byte(&lists->reader);
    code += !lists->of_locations && code >= DW_RLE_base_address;
    Field start;
    switch (code) {
    case DW_LLE_base_addressx:
    case DW_LLE_base_address:
        lists->base = (code == DW_LLE_base_address ? read_address : read_indexed)(lists).value;
        return true;
    case DW_LLE_startx_endx:
        start = read_indexed(lists);
        add_item(lists, 0, start, read_indexed(lists), false);
        return true;
    case DW_LLE_start_end:
        start = read_address(lists);
        add_item(lists, 0, start, read_address(lists), false);
        return true;
    case DW_LLE_startx_length:
    case DW_LLE_start_length:
        start = (code == DW_LLE_start_length ? read_address : read_indexed)(lists);
        add_item(lists, 0, start, read_number(lists), true);
        return true;
    case DW_LLE_offset_pair:
        start = read_number(lists);
        add_item(lists, lists->base, start, read_number(lists), false);
        return true;
    default:
        return false;
    }
}

static void read_list(DwarfUnit *unit, const Attribute *attribute, bool of_locations, List *list)
{
    DebugKind kind = list_kind(unit, of_locations);
    ListReader lists = {unit,
                        {unit->sections[kind], attribute->field.value, false},
                        kind,
                        of_locations,
                        unit->base_address,
                        list};
    if (attribute->form == DW_FORM_rnglistx || attribute->form == DW_FORM_loclistx) {
        uint64_t table = of_locations ? unit->location_table : unit->range_table;
        lists.reader.position = table + attribute->field.value * unit->offset_bytes;
        lists.reader.position = table + read_unsigned(&lists.reader, unit->offset_bytes);
    }
    bool is_coded = unit->version >= FIRST_VERSION_WITH_HEADED_LISTS;
    size_t start = lists.reader.position;
    while (!lists.reader.failed && !unit->reader.failed &&
           (is_coded ? read_coded_item : read_plain_item)(&lists))
        ;
    unit_spend(unit, lists.reader.position - start);
    unit->reader.failed |= lists.reader.failed;
}

void read_code_ranges(DwarfUnit *unit, const Entry *entry, List *list)
{
    const Attribute *ranges = entry_attribute(entry, DW_AT_ranges);
    const Attribute *low = entry_attribute(entry, DW_AT_low_pc);
    const Attribute *high = entry_attribute(entry, DW_AT_high_pc);
    list->count = 0;
    if (ranges) {
        read_list(unit, ranges, false, list);
    } else if (low && high) {
        bool is_length = !is_address_form(high->form);
        add_item(&(ListReader){.unit = unit, .list = list}, 0, attribute_address(unit, low),
                 is_length ? high->field : attribute_address(unit, high), is_length);
    }
}

void read_locations(DwarfUnit *unit, const Attribute *attribute, List *list)
{
    list->count = 0;
    read_list(unit, attribute, true, list);
}

bool is_location_list(const DwarfUnit *unit, const Attribute *attribute)
{
    if (unit->version >= FIRST_VERSION_WITH_OFFSET_FORM)
        return attribute->form == DW_FORM_sec_offset || attribute->form == DW_FORM_loclistx;
    return (attribute->name == DW_AT_location || attribute->name == DW_AT_frame_base) &&
           (attribute->form == DW_FORM_data4 || attribute->form == DW_FORM_data8);
}

/* A letter for each operand: a digit is a size, `n` a LEB128 number, `o` an offset and `b` a block.
 * NULL for an operation that is unknown or refers into its unit. */
static const char *operands_of(uint8_t code)
{
    static const char *const operands[UINT8_MAX + 1] = {
        [DW_OP_addr] = "8",
        [DW_OP_deref] = "",
        [DW_OP_const1u] = "1",
        [DW_OP_const1s] = "1",
        [DW_OP_const2u] = "2",
        [DW_OP_const2s] = "2",
        [DW_OP_const4u] = "4",
        [DW_OP_const4s] = "4",
        [DW_OP_const8u] = "8",
        [DW_OP_const8s] = "8",
        [DW_OP_constu] = "n",
        [DW_OP_consts] = "n",
        [DW_OP_pick] = "1",
        [DW_OP_plus_uconst] = "n",
        [DW_OP_bra] = "2",
        [DW_OP_skip] = "2",
        [DW_OP_regx] = "n",
        [DW_OP_fbreg] = "n",
        [DW_OP_bregx] = "nn",
        [DW_OP_piece] = "n",
        [DW_OP_deref_size] = "1",
        [DW_OP_nop] = "",
        [DW_OP_call_frame_cfa] = "",
        [DW_OP_bit_piece] = "nn",
        [DW_OP_implicit_value] = "b",
        [DW_OP_stack_value] = "",
        [DW_OP_GNU_uninit] = "",
        [DW_OP_push_object_address] = "",
        [DW_OP_form_tls_address] = "",
        [DW_OP_GNU_push_tls_address] = "",
        [DW_OP_implicit_pointer] = "on",
        [DW_OP_GNU_implicit_pointer] = "on",
        [DW_OP_entry_value] = "n",
        [DW_OP_GNU_entry_value] = "n", /* operations follow */
    };
    if (operands[code] || code < DW_OP_dup || code > DW_OP_breg31)
        return operands[code];
    return code >= DW_OP_breg0 ? "n" : "";
}

static void skip_operands(const DwarfUnit *unit, Reader *reader, const char *operands)
{
    for (; *operands; operands++) {
        if (*operands == 'n')
            read_uleb(reader);
        else if (*operands == 'b')
            read_bytes(reader, read_uleb(reader));
        else
            read_bytes(reader, *operands == 'o' ? unit->offset_bytes : *operands - '0');
    }
}

bool detach_expression(DwarfUnit *unit, Bytes expression, Buffer *out)
{
    Reader reader = reader_over(expression);
    bool counts_bytes = false;
    out->size = 0;
    while (reader_remaining(&reader) && !reader.failed) {
        size_t start = reader.position;
        uint8_t code = read_byte(&reader);
        if (code == DW_OP_addrx || code == DW_OP_constx) {
            write_byte(out, code == DW_OP_addrx ? DW_OP_addr : DW_OP_const8u);
            write_unsigned(out, indexed_address(unit, read_uleb(&reader)).value, ADDRESS_BYTES);
            continue;
        }
        const char *operands = operands_of(code);
        if (!operands)
            return false;
        skip_operands(unit, &reader, operands);
        write_bytes(out, expression.data + start, reader.position - start);
        counts_bytes |= code == DW_OP_bra || code == DW_OP_skip || code == DW_OP_entry_value ||
                        code == DW_OP_GNU_entry_value;
    }
    return !reader.failed && (!counts_bytes || out->size == expression.size);
}

uint64_t expression_registers(const DwarfUnit *unit, const Buffer *expression)
{
    Reader reader = reader_over((Bytes){expression->data, expression->size});
    uint64_t registers = 0;
    while (reader_remaining(&reader) && !reader.failed) {
        uint8_t code = read_byte(&reader);
        Reader operand = reader;
        if (code >= DW_OP_reg0 && code <= DW_OP_breg31) {
            registers |= UINT64_C(1) << (code - (code < DW_OP_breg0 ? DW_OP_reg0 : DW_OP_breg0));
        } else if (code == DW_OP_regx || code == DW_OP_bregx) {
            uint64_t number = read_uleb(&operand);
            registers |= UINT64_C(1) << MIN(number, LAST_REGISTER_BIT);
        } else if (code == DW_OP_fbreg || code == DW_OP_call_frame_cfa) {
            registers |= UINT64_C(1) << DWARF_RSP;
        }
        skip_operands(unit, &reader, operands_of(code));
    }
    return registers;
}
