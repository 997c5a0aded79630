/* rows.h - a table's row as named fields, from which both the text and the JSON are made. The rows
 * of one table have the same fields in the same order. */
#pragma once

#include "base/vec.h"
#include "report/json_writer.h"

typedef enum {
    FIELD_COUNT,
    FIELD_NUMBER, /* not a quantity, so its digits are not grouped */
    FIELD_SHARE,
    FIELD_RATIO,
    FIELD_DECIMAL, /* only in text */
    FIELD_ADDRESS,
    FIELD_FLAG,
    FIELD_TEXT,
    FIELD_ADDRESSES,
} FieldKind;

typedef struct {
    const char *key;     /* NULL: only in text */
    const char *heading; /* NULL: only in JSON */
    FieldKind kind;
    bool is_unknown, is_estimate;
    union {
        uint64_t number;
        double real;
        const char *text;
        AddressVec addresses;
    };
} Field;

typedef struct {
    VEC(Field) fields;
    Arena *arena;
} Row;

typedef VEC(Row) Rows;

/* Each returns the field, which can be changed until the next is added. */
Field *add_field(Row *row, const char *key, const char *heading, FieldKind kind);
Field *add_count(Row *row, const char *key, const char *heading, uint64_t count);
Field *add_number(Row *row, const char *key, const char *heading, uint32_t number); /* 0: unknown */
Field *add_share(Row *row, const char *key, const char *heading, uint64_t part, uint64_t whole);
Field *add_decimal(Row *row, const char *heading, double number);

/* `shown` has passed through display_text, or is NULL. */
Field *add_text(Row *row, const char *key, const char *heading, const char *shown);

const char *cell_text(const Field *field, Arena *arena);

/* With headings. A column in which nothing is known is left out. */
void print_rows(const Rows *rows, FILE *out);

/* An object on a line of its own. */
void put_row(JsonWriter *json, const Row *row);

/* Into an object that is open. */
void put_fields(JsonWriter *json, const Row *row);
