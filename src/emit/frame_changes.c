/* frame_changes.c - turns the difference between two unwind rows into call frame instructions, for
 * a CIE with a code factor of 1 and a data factor of -FRAME_SLOT_BYTES. */
#include <dwarf.h>
#include <string.h>

#include "emit/frames.h"

enum { LARGEST_PACKED_ADVANCE = 0x3f };

static void write_advance(Buffer *out, uint32_t advance)
{
    if (advance > UINT16_MAX) {
        write_byte(out, DW_CFA_advance_loc4);
        write_unsigned(out, advance, sizeof(uint32_t));
    } else if (advance > UINT8_MAX) {
        write_byte(out, DW_CFA_advance_loc2);
        write_unsigned(out, advance, sizeof(uint16_t));
    } else if (advance > LARGEST_PACKED_ADVANCE) {
        write_byte(out, DW_CFA_advance_loc1);
        write_byte(out, (uint8_t)advance);
    } else if (advance > 0) {
        write_byte(out, (uint8_t)(DW_CFA_advance_loc | advance));
    }
}

/* With its length prefix. */
static Bytes expression_at(const Module *module, uint32_t offset)
{
    Reader reader = {.bytes = module->file, .position = offset};
    read_bytes(&reader, read_uleb(&reader));
    return (Bytes){module->file.data + offset, reader.position - offset};
}

static void write_expression(Buffer *out, const Module *module, uint32_t offset)
{
    Bytes expression = expression_at(module, offset);
    write_bytes(out, expression.data, expression.size);
}

/* Register numbers are below 128, so one byte is their LEB128. */
static void write_operation(Buffer *out, uint8_t code, uint8_t target)
{
    uint8_t *bytes = buffer_extend(out, 2);
    bytes[0] = code;
    bytes[1] = target;
}

static int32_t factored(int32_t offset)
{
    return offset / -FRAME_SLOT_BYTES;
}

static bool same_cfa(const FrameRow *a, const FrameRow *b)
{
    return a->cfa_expression == b->cfa_expression &&
           (a->cfa_expression ||
            (a->cfa_register == b->cfa_register && a->cfa_offset == b->cfa_offset));
}

static void write_cfa(Buffer *out, const Module *module, const FrameRow *from, const FrameRow *to)
{
    if (to->cfa_expression) {
        write_byte(out, DW_CFA_def_cfa_expression);
        write_expression(out, module, to->cfa_expression);
    } else if (!from->cfa_expression && from->cfa_offset == to->cfa_offset) {
        write_operation(out, DW_CFA_def_cfa_register, to->cfa_register);
    } else if (to->cfa_offset < 0) {
        write_operation(out, DW_CFA_def_cfa_sf, to->cfa_register);
        write_sleb(out, factored(to->cfa_offset));
    } else if (!from->cfa_expression && from->cfa_register == to->cfa_register) {
        write_byte(out, DW_CFA_def_cfa_offset);
        write_uleb(out, (uint64_t)to->cfa_offset);
    } else {
        write_operation(out, DW_CFA_def_cfa, to->cfa_register);
        write_uleb(out, (uint64_t)to->cfa_offset);
    }
}

static void write_saved_at(Buffer *out, uint8_t target, int32_t offset)
{
    if (offset <= 0) {
        write_byte(out, DW_CFA_offset | target);
        write_uleb(out, (uint64_t)factored(offset));
    } else {
        write_operation(out, DW_CFA_offset_extended_sf, target);
        write_sleb(out, factored(offset));
    }
}

/* DW_CFA_restore is used only to drop a rule: libgcc does that whatever the CIE says. */
static void write_rule(Buffer *out, const Module *module, uint8_t target, const FrameRow *row)
{
    int32_t value = row->values[target];
    switch ((RuleKind)row->kinds[target]) {
    case RULE_UNSPECIFIED:
        write_byte(out, DW_CFA_restore | target);
        break;
    case RULE_UNDEFINED:
        write_operation(out, DW_CFA_undefined, target);
        break;
    case RULE_SAME_VALUE:
        write_operation(out, DW_CFA_same_value, target);
        break;
    case RULE_OFFSET:
        write_saved_at(out, target, value);
        break;
    case RULE_VALUE_OFFSET:
        write_operation(out, DW_CFA_val_offset_sf, target);
        write_sleb(out, factored(value));
        break;
    case RULE_REGISTER:
        write_operation(out, DW_CFA_register, target);
        write_uleb(out, (uint64_t)value);
        break;
    case RULE_EXPRESSION:
        write_operation(out, DW_CFA_expression, target);
        write_expression(out, module, (uint32_t)value);
        break;
    case RULE_VALUE_EXPRESSION:
        write_operation(out, DW_CFA_val_expression, target);
        write_expression(out, module, (uint32_t)value);
        break;
    }
}

bool frame_write_change(Buffer *out, const Module *module, uint32_t advance, const FrameRow *from,
                        const FrameRow *to)
{
    bool cfa_changes = !same_cfa(from, to);
    bool rules_change = memcmp(from->kinds, to->kinds, sizeof to->kinds) != 0 ||
                        memcmp(from->values, to->values, sizeof to->values) != 0;
    bool arguments_change = from->arguments_size != to->arguments_size;
    if (!cfa_changes && !rules_change && !arguments_change)
        return false;

    write_advance(out, advance);
    if (cfa_changes)
        write_cfa(out, module, from, to);
    for (uint8_t target = 0; rules_change && target < DWARF_REGISTER_COUNT; target++)
        if (from->kinds[target] != to->kinds[target] || from->values[target] != to->values[target])
            write_rule(out, module, target, to);
    if (arguments_change) {
        write_byte(out, DW_CFA_GNU_args_size);
        write_uleb(out, to->arguments_size);
    }
    return true;
}
