#include "base/arena.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/out_of_memory.h"

#ifdef HONE_FUZZING /* Each allocation fills a chunk, so AddressSanitizer sees where it ends. */
enum { ALIGNMENT = 1, FIRST_CHUNK = 0, LARGEST_STEP = 0, REUSES_CHUNKS = false };
#else
enum { ALIGNMENT = 8, FIRST_CHUNK = 64 << 10, LARGEST_STEP = 8 << 20, REUSES_CHUNKS = true };
#endif

struct ArenaChunk {
    ArenaChunk *older;
    size_t size;
    uint8_t bytes[];
};

static void (*out_of_memory)(void) = abort;

void set_out_of_memory_handler(void (*handler)(void))
{
    out_of_memory = handler;
}

void run_out_of_memory(void)
{
    out_of_memory();
    abort();
}

static size_t total_size(size_t count, size_t size)
{
    size_t total;
    if (__builtin_mul_overflow(count, size, &total) || total > PTRDIFF_MAX / 2)
        run_out_of_memory();
    return total;
}

void *heap_resize(void *memory, size_t count, size_t size)
{
    size_t total = total_size(count, size);
    void *resized = realloc(memory, MAX(total, 1));
    if (!resized)
        run_out_of_memory();
    return resized;
}

static void add_chunk(Arena *arena, size_t needed)
{
    size_t size = arena->chunks ? MIN(arena->chunks->size * 2, LARGEST_STEP) : FIRST_CHUNK;
    size = MAX(size, needed);
    ArenaChunk *chunk = heap_resize(NULL, 1, sizeof *chunk + size);
    *chunk = (ArenaChunk){arena->chunks, size};
    *arena = (Arena){chunk, chunk->bytes, chunk->bytes + size};
}

void *arena_reserve(Arena *arena, size_t count, size_t size)
{
    size_t total = align_up(total_size(count, size), ALIGNMENT);
    if (!arena->next || total > (size_t)(arena->limit - arena->next))
        add_chunk(arena, total);
    void *memory = arena->next;
    arena->next += total;
    return memory;
}

void *arena_zeroed(Arena *arena, size_t count, size_t size)
{
    return memset(arena_reserve(arena, count, size), 0, count * size);
}

void *arena_copy(Arena *arena, const void *source, size_t count, size_t size)
{
    void *copy = arena_reserve(arena, count, size);
    return count ? memcpy(copy, source, count * size) : copy;
}

uint32_t *arena_indexes(Arena *arena, size_t count)
{
    return memset(arena_reserve(arena, count, sizeof(uint32_t)), 0xff, count * sizeof(uint32_t));
}

char *arena_printf(Arena *arena, const char *format, ...)
{
    char short_text[128];
    va_list arguments;
    va_start(arguments, format);
    size_t size = (size_t)vsnprintf(short_text, sizeof short_text, format, arguments) + 1;
    va_end(arguments);
    if (size <= sizeof short_text)
        return arena_copy(arena, short_text, size, 1);

    char *text = arena_reserve(arena, size, 1);
    va_start(arguments, format);
    vsnprintf(text, size, format, arguments);
    va_end(arguments);
    return text;
}

void arena_reset(Arena *arena)
{
    if (!REUSES_CHUNKS)
        arena_free(arena);
    ArenaChunk *largest = arena->chunks;
    if (!largest)
        return;
    for (ArenaChunk *chunk = largest->older, *older; chunk; chunk = older) {
        older = chunk->older;
        if (chunk->size > largest->size) {
            free(largest);
            largest = chunk;
        } else {
            free(chunk);
        }
    }
    largest->older = NULL;
    *arena = (Arena){largest, largest->bytes, largest->bytes + largest->size};
}

void arena_adopt(Arena *arena, Arena *source)
{
    if (!arena->chunks) {
        *arena = *source;
    } else {
        ArenaChunk *oldest = arena->chunks;
        while (oldest->older)
            oldest = oldest->older;
        oldest->older = source->chunks;
    }
    *source = (Arena){0};
}

void arena_free(Arena *arena)
{
    for (ArenaChunk *chunk = arena->chunks, *older; chunk; chunk = older) {
        older = chunk->older;
        free(chunk);
    }
    *arena = (Arena){0};
}
