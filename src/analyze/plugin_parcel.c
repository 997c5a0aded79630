/* plugin_parcel.c - the arrays come first and the texts after them, so that all stays aligned.
 * Unpacking goes over them in the same order, and sets each pointer to where it has got. */
#include "analyze/plugin_parcel.h"

#include <string.h>

#define PUT(out, items, count) write_bytes(out, items, (count) * sizeof *(items))
#define TAKE(next, items, count) take(next, (count) * sizeof *(items))

static void put_text(Buffer *out, const char *text)
{
    if (text)
        write_string(out, text);
}

static void *take(uint8_t **next, size_t size)
{
    *next += size;
    return *next - size;
}

static void take_text(uint8_t **next, const char **text)
{
    if (*text)
        *text = take(next, strlen((const char *)*next) + 1);
}

/* The blocks' instructions lie in a row, and a loop's chain is stored as places in that. */
static void put_arrays(const hone_analyzed_function *view, Buffer *out)
{
    const hone_analyzed_block *blocks = view->blocks, *end = blocks + view->block_count;
    PUT(out, view, 1);
    PUT(out, blocks, view->block_count);
    for (const hone_analyzed_block *block = blocks; block < end; block++)
        PUT(out, block->instructions, block->instruction_count);
    for (const hone_analyzed_block *block = blocks; block < end; block++) {
        PUT(out, block->dependences, block->dependence_count);
        PUT(out, block->edges, block->edge_count);
    }
    PUT(out, view->loops, view->loop_count);
    for (size_t i = 0; i < view->loop_count; i++) {
        const hone_analyzed_loop *loop = &view->loops[i];
        for (size_t step = 0; step < loop->path_count; step++)
            write_unsigned(out, loop->path[step] - blocks, sizeof(uintptr_t));
        for (size_t step = 0; step < loop->chain_count; step++)
            write_unsigned(out, loop->chain[step] - blocks->instructions, sizeof(uintptr_t));
    }
}

void pack_view(const hone_analyzed_function *view, uint32_t index, Buffer *out)
{
    size_t start = out->size;
    buffer_extend(out, sizeof(ParcelHeader));
    put_arrays(view, out);
    put_text(out, view->name);
    for (size_t i = 0; i < view->block_count; i++) {
        const hone_analyzed_block *block = &view->blocks[i];
        put_text(out, block->name);
        put_text(out, block->file);
        for (size_t j = 0; j < block->instruction_count; j++) {
            put_text(out, block->instructions[j].text);
            put_text(out, block->instructions[j].form);
            put_text(out, block->instructions[j].unit);
        }
    }
    ParcelHeader header = {out->size - start - sizeof header, index};
    memcpy(out->data + start, &header, sizeof header);
}

/* Turns places in `array` into pointers. */
static void *take_pointers(uint8_t **next, size_t count, const void *array, size_t size)
{
    uintptr_t *places = TAKE(next, places, count);
    for (size_t i = 0; i < count; i++)
        places[i] = (uintptr_t)array + places[i] * size;
    return places;
}

static hone_analyzed_function *take_arrays(uint8_t **next)
{
    hone_analyzed_function *view = TAKE(next, view, 1);
    hone_analyzed_block *blocks = TAKE(next, blocks, view->block_count);
    const hone_analyzed_block *end = blocks + view->block_count;
    for (hone_analyzed_block *block = blocks; block < end; block++)
        block->instructions = TAKE(next, block->instructions, block->instruction_count);
    for (hone_analyzed_block *block = blocks; block < end; block++) {
        block->dependences = TAKE(next, block->dependences, block->dependence_count);
        block->edges = TAKE(next, block->edges, block->edge_count);
    }
    hone_analyzed_loop *loops = TAKE(next, loops, view->loop_count);
    for (hone_analyzed_loop *loop = loops; loop < loops + view->loop_count; loop++) {
        loop->path = take_pointers(next, loop->path_count, blocks, sizeof *blocks);
        loop->chain = take_pointers(next, loop->chain_count, blocks->instructions,
                                    sizeof *blocks->instructions);
    }
    view->blocks = blocks;
    view->loops = loops;
    return view;
}

const hone_analyzed_function *unpack_view(uint8_t *parcel)
{
    hone_analyzed_function *view = take_arrays(&parcel);
    take_text(&parcel, &view->name);
    for (size_t i = 0; i < view->block_count; i++) {
        hone_analyzed_block *block = (hone_analyzed_block *)&view->blocks[i];
        hone_analyzed_instruction *instructions = (hone_analyzed_instruction *)block->instructions;
        take_text(&parcel, &block->name);
        take_text(&parcel, &block->file);
        for (size_t j = 0; j < block->instruction_count; j++) {
            take_text(&parcel, &instructions[j].text);
            take_text(&parcel, &instructions[j].form);
            take_text(&parcel, &instructions[j].unit);
        }
    }
    return view;
}
