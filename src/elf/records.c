#include "elf/records.h"

enum { PACKED_CODE = 0xc0, PACKED_OPERAND = 0x3f };

bool record_read(const Module *module, uint64_t address, Record *record)
{
    Reader reader = reader_over(module_bytes_at(module, address));
    uint64_t length = read_unsigned(&reader, RECORD_FIELD_BYTES);
    uint64_t distance = read_unsigned(&reader, RECORD_FIELD_BYTES);
    *record = (Record){.address = address,
                       .is_common = distance == 0,
                       .common_address = address + RECORD_FIELD_BYTES - distance};
    return length >= RECORD_FIELD_BYTES &&
           bytes_slice(reader.bytes, 0, RECORD_FIELD_BYTES + length, &record->bytes);
}

static Cursor record_body(const Module *module, const Record *record)
{
    Cursor cursor = cursor_over(module, record->address, record->bytes);
    cursor.reader.position = RECORD_HEADER_BYTES;
    return cursor;
}

/* Returns a cursor over the length-prefixed data alone, and moves `body` past it. */
static Cursor read_augmentation_data(Cursor *body)
{
    uint64_t size = read_uleb(&body->reader);
    uint64_t address = cursor_address(body);
    return cursor_over(body->module, address, read_bytes(&body->reader, size));
}

static bool read_augmentations(const char *letters, Cursor data, CommonEntry *common)
{
    for (; *letters && !data.reader.failed; letters++) {
        switch (*letters) {
        case 'R':
            common->address_encoding = read_byte(&data.reader);
            break;
        case 'L':
            common->table_encoding = read_byte(&data.reader);
            break;
        case 'P':
            common->personality_encoding = read_byte(&data.reader);
            common->personality_field = cursor_address(&data) - common->record.address;
            common->personality = read_pointer(&data, common->personality_encoding);
            break;
        case 'S':
            common->is_signal_frame = true;
            break;
        default:
            return false;
        }
    }
    return !data.reader.failed;
}

bool record_read_common(const Module *module, const Record *record, CommonEntry *common)
{
    Cursor body = record_body(module, record);
    Reader *reader = &body.reader;
    uint8_t version = read_byte(reader);
    if (!record->is_common || (version != 1 && version != 3))
        return false;
    const char *letters = read_string(reader);
    *common = (CommonEntry){.record = *record,
                            .has_augmentation_data = letters[0] == 'z',
                            .address_encoding = DW_EH_PE_absptr,
                            .table_encoding = DW_EH_PE_omit};
    if (letters[0] && !common->has_augmentation_data)
        return false;
    common->code_factor = read_uleb(reader);
    common->data_factor = (uint64_t)read_sleb(reader);
    common->return_register = version == 1 ? read_byte(reader) : read_uleb(reader);
    if (common->has_augmentation_data &&
        !read_augmentations(letters + 1, read_augmentation_data(&body), common))
        return false;
    common->instructions = read_bytes(reader, reader_remaining(reader));
    return !reader->failed;
}

static bool read_table_pointer(Cursor data, UnwindEntry *entry)
{
    if (entry->common->table_encoding == DW_EH_PE_omit)
        return true;
    uint64_t field = cursor_address(&data) - entry->address;
    TablePointer table = read_pointer(&data, entry->common->table_encoding);
    entry->table_field = (uint8_t)field;
    entry->exception_table = table.address;
    return !data.reader.failed && !table.indirect && field <= UINT8_MAX;
}

bool record_read_entry(const Module *module, const Record *record, const CommonEntry *common,
                       UnwindEntry *entry)
{
    Cursor body = record_body(module, record);
    TablePointer start = read_pointer(&body, common->address_encoding);
    uint64_t size = read_encoded(&body.reader, common->address_encoding);
    *entry = (UnwindEntry){.range = {start.address, start.address + size},
                           .personality = common->personality,
                           .is_signal_frame = common->is_signal_frame,
                           .common = common,
                           .address = record->address};
    if (common->has_augmentation_data && !read_table_pointer(read_augmentation_data(&body), entry))
        return false;
    entry->instructions = read_bytes(&body.reader, reader_remaining(&body.reader));
    return !body.reader.failed && !start.indirect;
}

Bytes entry_record_bytes(const Module *module, const UnwindEntry *entry)
{
    const uint8_t *start = module_bytes_at(module, entry->address).data;
    return (Bytes){start, (size_t)(entry->instructions.data - start) + entry->instructions.size};
}

Cursor entry_instructions(const Module *module, const UnwindEntry *entry)
{
    Cursor cursor = cursor_over(module, entry->address, entry_record_bytes(module, entry));
    cursor.reader.position = cursor.reader.bytes.size - entry->instructions.size;
    return cursor;
}

typedef enum {
    OPERAND_INVALID,
    OPERAND_NONE,
    OPERAND_BYTE,
    OPERAND_2_BYTES,
    OPERAND_4_BYTES,
    OPERAND_UNSIGNED,
    OPERAND_SIGNED,
    OPERAND_ADDRESS,
    OPERAND_EXPRESSION,
} OperandEncoding;

static const struct {
    bool has_target;
    OperandEncoding operand;
} FORMS[PACKED_OPERAND + 1] = {
    [DW_CFA_nop] = {false, OPERAND_NONE},
    [DW_CFA_set_loc] = {false, OPERAND_ADDRESS},
    [DW_CFA_advance_loc1] = {false, OPERAND_BYTE},
    [DW_CFA_advance_loc2] = {false, OPERAND_2_BYTES},
    [DW_CFA_advance_loc4] = {false, OPERAND_4_BYTES},
    [DW_CFA_offset_extended] = {true, OPERAND_UNSIGNED},
    [DW_CFA_restore_extended] = {true, OPERAND_NONE},
    [DW_CFA_undefined] = {true, OPERAND_NONE},
    [DW_CFA_same_value] = {true, OPERAND_NONE},
    [DW_CFA_register] = {true, OPERAND_UNSIGNED},
    [DW_CFA_remember_state] = {false, OPERAND_NONE},
    [DW_CFA_restore_state] = {false, OPERAND_NONE},
    [DW_CFA_def_cfa] = {true, OPERAND_UNSIGNED},
    [DW_CFA_def_cfa_register] = {true, OPERAND_NONE},
    [DW_CFA_def_cfa_offset] = {false, OPERAND_UNSIGNED},
    [DW_CFA_def_cfa_expression] = {false, OPERAND_EXPRESSION},
    [DW_CFA_expression] = {true, OPERAND_EXPRESSION},
    [DW_CFA_offset_extended_sf] = {true, OPERAND_SIGNED},
    [DW_CFA_def_cfa_sf] = {true, OPERAND_SIGNED},
    [DW_CFA_def_cfa_offset_sf] = {false, OPERAND_SIGNED},
    [DW_CFA_val_offset] = {true, OPERAND_UNSIGNED},
    [DW_CFA_val_offset_sf] = {true, OPERAND_SIGNED},
    [DW_CFA_val_expression] = {true, OPERAND_EXPRESSION},
    [DW_CFA_GNU_args_size] = {false, OPERAND_UNSIGNED},
    [DW_CFA_GNU_negative_offset_extended] = {true, OPERAND_UNSIGNED},
};

static uint64_t read_operand(Cursor *cursor, const CommonEntry *common, FrameOperation *operation)
{
    Reader *reader = &cursor->reader;
    switch (FORMS[operation->code].operand) {
    case OPERAND_NONE:
        return 0;
    case OPERAND_BYTE:
        return read_byte(reader);
    case OPERAND_2_BYTES:
        return read_unsigned(reader, sizeof(uint16_t));
    case OPERAND_4_BYTES:
        return read_unsigned(reader, sizeof(uint32_t));
    case OPERAND_UNSIGNED:
        return read_uleb(reader);
    case OPERAND_SIGNED:
        return (uint64_t)read_sleb(reader);
    case OPERAND_ADDRESS:
        return read_pointer(cursor, common->address_encoding).address;
    case OPERAND_EXPRESSION: {
        uint64_t offset =
            (uint64_t)(reader->bytes.data - cursor->module->file.data) + reader->position;
        operation->expression = read_bytes(reader, read_uleb(reader));
        return offset;
    }
    default:
        reader->failed = true;
        return 0;
    }
}

bool read_operation(Cursor *cursor, const CommonEntry *common, FrameOperation *operation)
{
    Reader *reader = &cursor->reader;
    uint8_t byte = read_byte(reader), low = byte & PACKED_OPERAND;
    switch (byte & PACKED_CODE) {
    case DW_CFA_advance_loc:
        *operation = (FrameOperation){.code = DW_CFA_advance_loc, .operand = low};
        break;
    case DW_CFA_offset:
        *operation =
            (FrameOperation){.code = DW_CFA_offset, .target = low, .operand = read_uleb(reader)};
        break;
    case DW_CFA_restore:
        *operation = (FrameOperation){.code = DW_CFA_restore, .target = low};
        break;
    default:
        *operation =
            (FrameOperation){.code = byte, .target = FORMS[low].has_target ? read_uleb(reader) : 0};
        operation->operand = read_operand(cursor, common, operation);
    }
    return !reader->failed;
}
