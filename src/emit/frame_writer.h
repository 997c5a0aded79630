/* frame_writer.h - what the writers of unwind tables and of exception tables share. */
#pragma once

#include <dwarf.h>

#include "emit/frames.h"

/* How every new pointer is encoded. */
enum { RELATIVE_POINTER = DW_EH_PE_pcrel | DW_EH_PE_sdata4, RELATIVE_POINTER_BYTES = 4 };

/* A table that is written for a known address. Its user checks `out_of_reach` once, at the end. */
typedef struct {
    Buffer buffer;
    uint64_t start;
    bool out_of_reach;
} TableWriter;

static inline uint64_t table_position(const TableWriter *table)
{
    return table->start + table->buffer.size;
}

static inline void write_distance(TableWriter *table, uint64_t from, uint64_t to)
{
    table->out_of_reach |= (int64_t)(to - from) != (int32_t)(to - from);
    write_unsigned(&table->buffer, to - from, RELATIVE_POINTER_BYTES);
}

/* The null pointer is written as 0. */
static inline void write_relative_pointer(TableWriter *table, uint64_t target)
{
    write_distance(table, target ? table_position(table) : 0, target);
}

static inline uint8_t relative_pointer_encoding(bool indirect)
{
    return indirect ? RELATIVE_POINTER | DW_EH_PE_indirect : RELATIVE_POINTER;
}

/* Appends the exception table of a fragment that has handlers. `scratch` is for reuse. */
void write_exception_table(TableWriter *table, const FrameDescription *fragment, Buffer *scratch);
