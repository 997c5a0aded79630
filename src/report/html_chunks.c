#include "report/html_chunks.h"

#include <stdlib.h>
#include <string.h>

#include "base/compression.h"

/* The files of page/, joined by cmake/page.cmake. */
extern const unsigned char hone_page[];
extern const unsigned long hone_page_size;

enum { IN_CHUNK = 1, IN_TABLE, IN_ROW };

static void close_to(Chunk *chunk, uint32_t depth)
{
    for (; chunk->depth > depth; chunk->depth--)
        end_array(&chunk->json);
}

void begin_table(Chunk *chunk, const char *name, const char *columns)
{
    if (chunk->depth == 0)
        begin_object(&chunk->json, NULL);
    close_to(chunk, IN_CHUNK);
    begin_array(&chunk->json, name);
    put_text(&chunk->json, NULL, columns);
    chunk->depth = IN_TABLE;
}

JsonWriter *begin_row(Chunk *chunk)
{
    close_to(chunk, IN_TABLE);
    begin_array(&chunk->json, NULL);
    chunk->depth = IN_ROW;
    return &chunk->json;
}

void put_count_array(JsonWriter *json, const uint64_t *counts, size_t count)
{
    for (size_t i = 0; i < count; i++)
        put_count(json, NULL, counts[i]);
}

/* Browsers need no padding. */
static void write_base64(Buffer *out, Bytes bytes)
{
    static const char digits[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
    uint8_t *next = buffer_extend(out, (bytes.size * 4 + 2) / 3);
    uint32_t bits = 0, bit_count = 0;
    for (size_t i = 0; i < bytes.size; i++) {
        bits = bits << 8 | bytes.data[i];
        for (bit_count += 8; bit_count >= 6; bit_count -= 6)
            *next++ = digits[bits >> (bit_count - 6) & 63];
    }
    if (bit_count > 0)
        *next = digits[bits << (6 - bit_count) & 63];
}

Buffer finish_chunk(Chunk *chunk, const char *id)
{
    close_to(chunk, IN_CHUNK);
    end_object(&chunk->json);
    Buffer *text = &chunk->json.text, element = {0};
    uLongf size = compressBound(text->size);
    uint8_t *packed = heap_resize(NULL, size, 1);
    zlib_result(compress2(packed, &size, text->data, text->size, Z_BEST_SPEED));
    write_chars(&element, "<script type=\"application/zlib\" id=\"");
    write_chars(&element, id);
    write_chars(&element, "\">");
    write_base64(&element, (Bytes){packed, size});
    write_chars(&element, "</script>\n");
    free(packed);
    buffer_free(text);
    return element;
}

void begin_page(FILE *out)
{
    fwrite(hone_page, 1, hone_page_size, out);
}

void end_page(FILE *out)
{
    fputs("</body>\n</html>\n", out);
}
