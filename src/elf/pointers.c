#include "elf/pointers.h"

size_t encoded_width(uint8_t encoding)
{
    switch (encoding & POINTER_FORMAT) {
    case DW_EH_PE_udata2:
    case DW_EH_PE_sdata2:
        return sizeof(uint16_t);
    case DW_EH_PE_udata4:
    case DW_EH_PE_sdata4:
        return sizeof(uint32_t);
    case DW_EH_PE_absptr:
    case DW_EH_PE_udata8:
    case DW_EH_PE_sdata8:
        return sizeof(uint64_t);
    default:
        return 0;
    }
}

uint64_t read_encoded(Reader *reader, uint8_t encoding)
{
    size_t width = encoded_width(encoding);
    if (width)
        return encoding & DW_EH_PE_signed ? (uint64_t)read_signed(reader, width)
                                          : read_unsigned(reader, width);
    if ((encoding & POINTER_FORMAT) == DW_EH_PE_uleb128)
        return read_uleb(reader);
    if ((encoding & POINTER_FORMAT) == DW_EH_PE_sleb128)
        return (uint64_t)read_sleb(reader);
    reader->failed = true;
    return 0;
}

TablePointer read_pointer(Cursor *cursor, uint8_t encoding)
{
    uint64_t field = cursor_address(cursor);
    uint64_t address = read_encoded(&cursor->reader, encoding);
    if ((encoding & POINTER_BASE) == DW_EH_PE_pcrel) {
        address += address ? field : 0;
    } else if ((encoding & POINTER_BASE) == DW_EH_PE_absptr) {
        const Relocation *relocation = module_relocation_at(cursor->module, field);
        address = relocation ? relocation->value : address;
    } else {
        cursor->reader.failed = true;
    }
    return (TablePointer){address, address && (encoding & DW_EH_PE_indirect)};
}
