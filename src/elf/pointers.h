/* pointers.h - the DW_EH_PE encodings of numbers and pointers in unwind and exception tables. */
#pragma once

#include <dwarf.h>

#include "elf/unwind.h"

/* An encoding has a format, a base that the number is added to, and DW_EH_PE_indirect. */
enum { POINTER_FORMAT = 0x0f, POINTER_BASE = 0x70 };

/* A reader that knows where its bytes are loaded. */
typedef struct {
    Reader reader;
    uint64_t start; /* address of the first byte */
    const Module *module;
} Cursor;

/* Reads on to the end of the segment. */
static inline Cursor cursor_at(const Module *module, uint64_t address)
{
    return (Cursor){reader_over(module_bytes_at(module, address)), address, module};
}

/* `bytes` are a part of the module's file that is loaded at `address`. */
static inline Cursor cursor_over(const Module *module, uint64_t address, Bytes bytes)
{
    return (Cursor){reader_over(bytes), address, module};
}

static inline uint64_t cursor_address(const Cursor *cursor)
{
    return cursor->start + cursor->reader.position;
}

/* In bytes; 0 for LEB128 and for an unknown format. */
size_t encoded_width(uint8_t encoding);

/* The number alone, without its base. An unknown format fails the reader. */
uint64_t read_encoded(Reader *reader, uint8_t encoding);

/* An absolute or pc-relative pointer, the two kinds that x86-64 uses; others fail the reader. The
 * number 0 is the null pointer in every encoding. */
TablePointer read_pointer(Cursor *cursor, uint8_t encoding);
