#include "report/json_writer.h"

#include <math.h>
#include <string.h>

#include "report/names.h"

enum { MAX_NUMBER_BYTES = 32, RUN_BYTES = 64 };

static void append(JsonWriter *json, const char *text)
{
    size_t length = strlen(text);
    memcpy(buffer_extend(&json->text, length), text, length);
}

void break_line(JsonWriter *json)
{
    if (json->needs_comma)
        write_byte(&json->text, ',');
    append(json, json->line_break);
    json->line_break = NULL;
    json->needs_comma = false;
}

void put_null(JsonWriter *json, const char *key)
{
    start_value(json, key);
    append(json, "null");
}

void put_flag(JsonWriter *json, const char *key, bool flag)
{
    start_value(json, key);
    append(json, flag ? "true" : "false");
}

static inline void append_digits(JsonWriter *json, uint64_t number, unsigned base)
{
    size_t count = 1;
    for (uint64_t rest = number; rest >= base; rest /= base)
        count++;
    for (uint8_t *digits = buffer_extend(&json->text, count); count > 0; number /= base)
        digits[--count] = "0123456789abcdef"[number % base];
}

void append_count(JsonWriter *json, uint64_t count)
{
    append_digits(json, MIN(count, INT64_MAX), 10);
}

void put_index(JsonWriter *json, const char *key, uint32_t index)
{
    if (index == NO_INDEX)
        put_null(json, key);
    else
        put_count(json, key, index);
}

void put_real(JsonWriter *json, const char *key, double real)
{
    char text[MAX_NUMBER_BYTES] = "0";
    if (real != 0)
        snprintf(text, sizeof text, "%.6g", real);
    start_value(json, key);
    append(json, text);
    if (!strpbrk(text, ".e"))
        append(json, ".0");
}

void put_precise(JsonWriter *json, const char *key, double real)
{
    char text[MAX_NUMBER_BYTES] = "null";
    if (isfinite(real))
        snprintf(text, sizeof text, "%.16g", real);
    start_value(json, key);
    append(json, text);
}

/* `scale` is a power of ten, and `scaled` the number times that. */
static inline void put_scaled(JsonWriter *json, const char *key, uint64_t scaled, uint64_t scale)
{
    put_count(json, key, scaled / scale);
    if (scaled % scale == 0)
        return;
    size_t point = json->text.size;
    append_digits(json, scale + scaled % scale, 10);
    json->text.data[point] = '.';
    while (json->text.data[json->text.size - 1] == '0')
        json->text.size--;
}

void put_thousandths(JsonWriter *json, const char *key, uint64_t thousandths)
{
    put_scaled(json, key, thousandths, 1000);
}

void put_number(JsonWriter *json, const char *key, double number)
{
    if (number == 0 || (number >= 1e-4 && number < 1e6)) {
        put_scaled(json, key, (uint64_t)llrint(number * 1e9), 1000000000);
    } else if (number >= 1e6 && number < 1e15) {
        put_scaled(json, key, (uint64_t)llrint(number * 1e3), 1000);
    } else {
        char text[MAX_NUMBER_BYTES] = "null";
        if (isfinite(number))
            snprintf(text, sizeof text, "%.9g", number);
        start_value(json, key);
        append(json, text);
    }
}

void put_fractional_cycles(JsonWriter *json, const char *key, float cycles)
{
    if (cycles > -1e-3f && cycles < 1e12f)
        put_scaled(json, key, (uint64_t)llrint(MAX(cycles, 0) * 1e4), 10000);
    else
        put_number(json, key, cycles);
}

void append_address(JsonWriter *json, uint64_t address)
{
    append(json, "\"0x");
    append_digits(json, address, 16);
    write_byte(&json->text, '"');
}

void put_address_or_null(JsonWriter *json, const char *key, uint64_t address)
{
    if (address)
        put_address(json, key, address);
    else
        put_null(json, key);
}

static void append_shown(JsonWriter *json, const char *shown)
{
    while (*shown) {
        size_t plain = strcspn(shown, "\"\\");
        write_bytes(&json->text, shown, plain);
        shown += plain;
        if (*shown) {
            write_byte(&json->text, '\\');
            write_byte(&json->text, *shown++);
        }
    }
}

void put_text(JsonWriter *json, const char *key, const char *shown)
{
    if (!shown) {
        put_null(json, key);
        return;
    }
    start_value(json, key);
    write_byte(&json->text, '"');
    append_shown(json, shown);
    write_byte(&json->text, '"');
}

/* Returns how many bytes it took: one of ASCII, or a run of others. */
static size_t append_unusual(JsonWriter *json, const uint8_t *text)
{
    size_t count = 0;
    while (text[count] >= 0x80)
        count++;
    if (count == 0) {
        char escape[sizeof "\\u0000"] = {'\\', (char)*text};
        if (*text != '"' && *text != '\\')
            snprintf(escape, sizeof escape, "\\u%04x", *text);
        append(json, escape);
        return 1;
    }
    Arena arena = {0};
    append_shown(json, display_text(&arena, arena_printf(&arena, "%.*s", (int)count, text)));
    arena_free(&arena);
    return count;
}

static bool is_plain(uint8_t byte)
{
    return byte >= ' ' && byte <= '~' && byte != '"' && byte != '\\';
}

void append_raw(JsonWriter *json, const char *text)
{
    if (!text) {
        append(json, "null");
        return;
    }
    write_byte(&json->text, '"');
    for (const uint8_t *next = (const uint8_t *)text; *next;) {
        uint8_t *copy = buffer_extend(&json->text, RUN_BYTES);
        size_t plain = 0;
        for (; plain < RUN_BYTES && is_plain(next[plain]); plain++)
            copy[plain] = next[plain];
        json->text.size -= RUN_BYTES - plain;
        next += plain;
        next += plain < RUN_BYTES && *next ? append_unusual(json, next) : 0;
    }
    write_byte(&json->text, '"');
}

void flush_json(JsonWriter *json, FILE *out)
{
    if (json->text.size > 0)
        fwrite(json->text.data, 1, json->text.size, out);
    json->text.size = 0;
}

void finish_json(JsonWriter *json, FILE *out)
{
    end_object(json);
    write_byte(&json->text, '\n');
    flush_json(json, out);
    buffer_free(&json->text);
}
