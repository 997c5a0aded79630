#include "report/rows.h"

#include <inttypes.h>
#include <string.h>

#include "report/facts.h"
#include "report/names.h"
#include "report/numbers.h"

/* A wider cell pushes the rest of its row to the right, not the whole column. */
enum { MAX_COLUMN_WIDTH = 44, ADDRESSES_SHOWN = 8 };

Field *add_field(Row *row, const char *key, const char *heading, FieldKind kind)
{
    vec_push(row->arena, &row->fields, (Field){.key = key, .heading = heading, .kind = kind});
    return &vec_last(&row->fields);
}

Field *add_count(Row *row, const char *key, const char *heading, uint64_t count)
{
    Field *field = add_field(row, key, heading, FIELD_COUNT);
    field->number = count;
    return field;
}

Field *add_number(Row *row, const char *key, const char *heading, uint32_t number)
{
    Field *field = add_field(row, key, heading, FIELD_NUMBER);
    field->number = number;
    field->is_unknown = number == 0;
    return field;
}

Field *add_share(Row *row, const char *key, const char *heading, uint64_t part, uint64_t whole)
{
    Field *field = add_field(row, key, heading, FIELD_SHARE);
    field->real = share_of(MIN(part, whole), whole);
    return field;
}

Field *add_decimal(Row *row, const char *heading, double number)
{
    Field *field = add_field(row, NULL, heading, FIELD_DECIMAL);
    field->real = number;
    return field;
}

Field *add_text(Row *row, const char *key, const char *heading, const char *shown)
{
    Field *field = add_field(row, key, heading, FIELD_TEXT);
    field->text = shown;
    field->is_unknown = !shown;
    return field;
}

static const char *addresses_text(const AddressVec *addresses, Arena *arena)
{
    const char *text = "";
    for (uint32_t i = 0; i < MIN(addresses->count, ADDRESSES_SHOWN); i++)
        text = arena_printf(arena, "%s%s%" PRIx64, text, i ? " " : "", addresses->items[i]);
    if (addresses->count > ADDRESSES_SHOWN)
        return arena_printf(arena, "%s and %u more", text, addresses->count - ADDRESSES_SHOWN);
    return text;
}

static const char *value_text(const Field *field, Arena *arena)
{
    switch (field->kind) {
    case FIELD_COUNT:
        return grouped(arena, field->number);
    case FIELD_NUMBER:
        return arena_printf(arena, "%" PRIu64, field->number);
    case FIELD_SHARE:
        return arena_printf(arena, "%.2f%%", 100 * field->real);
    case FIELD_RATIO:
        return field->real < 1000 ? arena_printf(arena, "%.1f", field->real)
                                  : grouped(arena, (uint64_t)MIN(field->real + 0.5, 0x1p63));
    case FIELD_DECIMAL:
        return decimal(arena, field->real);
    case FIELD_ADDRESS:
        return arena_printf(arena, "0x%" PRIx64, field->number);
    case FIELD_FLAG:
        return field->number ? "yes" : "no";
    case FIELD_ADDRESSES:
        return addresses_text(&field->addresses, arena);
    default:
        return field->text;
    }
}

const char *cell_text(const Field *field, Arena *arena)
{
    if (field->is_unknown)
        return "";
    const char *text = value_text(field, arena);
    return field->is_estimate ? arena_printf(arena, "~%s", text) : text;
}

typedef struct {
    const char **cells; /* the heading, then one for each row */
    int width;
    bool is_text;
} Column;

/* False if it is not to be shown. */
static bool make_column(Column *column, const Rows *rows, uint32_t index, Arena *arena)
{
    const Field *first = &rows->items[0].fields.items[index];
    if (!first->heading)
        return false;
    *column = (Column){arena_array(arena, const char *, rows->count + 1),
                       count_characters(first->heading), first->kind >= FIELD_TEXT};
    column->cells[0] = first->heading;
    bool is_known = false;
    for (uint32_t i = 0; i < rows->count; i++) {
        const Field *field = &rows->items[i].fields.items[index];
        column->cells[i + 1] = cell_text(field, arena);
        int width = count_characters(column->cells[i + 1]);
        column->width = MAX(column->width, MIN(width, MAX_COLUMN_WIDTH));
        is_known |= !field->is_unknown;
    }
    return is_known;
}

/* Spaces wait for text to follow them, so that no line ends with any. */
static void print_line(const Column *columns, uint32_t count, uint32_t line, FILE *out)
{
    int spaces = 0;
    for (const Column *column = columns; column < columns + count; column++) {
        const char *cell = column->cells[line];
        int padding = column->width - count_characters(cell);
        padding = MAX(padding, 0);
        spaces += 2 + (column->is_text ? 0 : padding);
        if (*cell) {
            fprintf(out, "%*s%s", spaces, "", cell);
            spaces = 0;
        }
        spaces += column->is_text ? padding : 0;
    }
    fputc('\n', out);
}

void print_rows(const Rows *rows, FILE *out)
{
    if (rows->count == 0)
        return;
    Arena scratch = {0};
    uint32_t field_count = rows->items[0].fields.count, count = 0;
    Column *columns = arena_array(&scratch, Column, field_count);
    for (uint32_t i = 0; i < field_count; i++)
        count += make_column(&columns[count], rows, i, &scratch);
    for (uint32_t line = 0; line <= rows->count; line++)
        print_line(columns, count, line, out);
    arena_free(&scratch);
}

static void put_field(JsonWriter *json, const Field *field)
{
    if (field->is_unknown) {
        put_null(json, field->key);
    } else if (field->kind == FIELD_COUNT || field->kind == FIELD_NUMBER) {
        put_count(json, field->key, field->number);
    } else if (field->kind == FIELD_SHARE || field->kind == FIELD_RATIO) {
        put_real(json, field->key, field->real);
    } else if (field->kind == FIELD_ADDRESS) {
        put_address(json, field->key, field->number);
    } else if (field->kind == FIELD_FLAG) {
        put_flag(json, field->key, field->number);
    } else if (field->kind == FIELD_TEXT) {
        put_text(json, field->key, field->text);
    } else {
        begin_array(json, field->key);
        VEC_EACH (address, &field->addresses)
            put_address(json, NULL, *address);
        end_array(json);
    }
}

void put_fields(JsonWriter *json, const Row *row)
{
    VEC_EACH (field, &row->fields)
        if (field->key)
            put_field(json, field);
}

void put_row(JsonWriter *json, const Row *row)
{
    json->line_break = "\n    ";
    begin_object(json, NULL);
    put_fields(json, row);
    end_object(json);
}
