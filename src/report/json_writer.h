/* json_writer.h - JSON as a stream of calls, since a tree of a whole compiler's edges would take
 * gigabytes and seconds. A zeroed writer is ready. `key` is NULL in an array and at the top. */
#pragma once

#include <stdio.h>
#include <string.h>

#include "base/bytes.h"

typedef struct {
    Buffer text;
    bool needs_comma;
    bool is_dense;          /* with no space after a comma or a colon */
    const char *line_break; /* with its indentation, if the next value is to start a line */
} JsonWriter;

/* The commonest calls are inline, where the length of a key is a constant. These serve them. */
#define WRITER_INLINE static inline __attribute__((always_inline))
void break_line(JsonWriter *json);
void append_count(JsonWriter *json, uint64_t count);
void append_address(JsonWriter *json, uint64_t address);
void append_raw(JsonWriter *json, const char *text);
void put_fractional_cycles(JsonWriter *json, const char *key, float cycles);

WRITER_INLINE void start_value(JsonWriter *json, const char *key)
{
    if (json->line_break)
        break_line(json);
    size_t space = !json->is_dense, length = key ? strlen(key) : 0;
    bool needs_comma = json->needs_comma;
    json->needs_comma = true;
    size_t size = json->text.size;
    uint8_t *start = buffer_extend(&json->text, length + sizeof ", \"\": "), *next = start;
    if (needs_comma) {
        next[0] = ',';
        next[1] = ' ';
        next += 1 + space;
    }
    if (key) {
        *next++ = '"';
        next = mempcpy(next, key, length);
        next[0] = '"';
        next[1] = ':';
        next[2] = ' ';
        next += 2 + space;
    }
    json->text.size = size + (next - start);
}

WRITER_INLINE void open_bracket(JsonWriter *json, const char *key, char bracket)
{
    start_value(json, key);
    write_byte(&json->text, bracket);
    json->needs_comma = false;
}

WRITER_INLINE void close_bracket(JsonWriter *json, char bracket)
{
    json->needs_comma = false;
    if (json->line_break)
        break_line(json);
    write_byte(&json->text, bracket);
    json->needs_comma = true;
}

#define begin_object(json, key) open_bracket(json, key, '{')
#define end_object(json) close_bracket(json, '}')
#define begin_array(json, key) open_bracket(json, key, '[')
#define end_array(json) close_bracket(json, ']')

/* At most 2^63 - 1. */
WRITER_INLINE void put_count(JsonWriter *json, const char *key, uint64_t count)
{
    start_value(json, key);
    if (count < 10)
        write_byte(&json->text, '0' + count);
    else
        append_count(json, count);
}

void put_null(JsonWriter *json, const char *key);
void put_flag(JsonWriter *json, const char *key, bool flag);
void put_index(JsonWriter *json, const char *key, uint32_t index); /* NO_INDEX is null */
void put_real(JsonWriter *json, const char *key, double real);     /* finite */

/* With all the digits that can matter; null unless it is finite. */
void put_precise(JsonWriter *json, const char *key, double real);
void put_thousandths(JsonWriter *json, const char *key, uint64_t thousandths);

/* A whole number has no point. Others have up to nine decimals, or nine digits if they are tiny or
 * huge. Null unless it is finite. */
void put_number(JsonWriter *json, const char *key, double number);

/* The same with up to four decimals, which hides what a float gets wrong. */
WRITER_INLINE void put_cycles(JsonWriter *json, const char *key, float cycles)
{
    if (cycles >= 0 && cycles < 1e9F && cycles == (float)(uint32_t)cycles)
        put_count(json, key, (uint32_t)cycles);
    else
        put_fractional_cycles(json, key, cycles);
}

/* A string in hexadecimal, since many readers keep numbers as doubles. */
WRITER_INLINE void put_address(JsonWriter *json, const char *key, uint64_t address)
{
    start_value(json, key);
    append_address(json, address);
}

void put_address_or_null(JsonWriter *json, const char *key, uint64_t address);

/* `shown` has passed through display_text, or is NULL. */
void put_text(JsonWriter *json, const char *key, const char *shown);

/* Any text or NULL, so that a reader gets the same back. Beyond ASCII, it is as display_text has
 * it. */
WRITER_INLINE void put_raw(JsonWriter *json, const char *key, const char *text)
{
    start_value(json, key);
    append_raw(json, text);
}

/* Moves what has been written so far to `out`. */
void flush_json(JsonWriter *json, FILE *out);
/* Ends the outermost object and its line, flushes, and frees the writer. */
void finish_json(JsonWriter *json, FILE *out);
