/* arena.h - memory that is freed all at once. A zeroed Arena is empty and ready; one thread uses
 * it at a time. Allocation never returns NULL: it calls the out-of-memory handler instead. */
#pragma once

#include "base/common.h"

typedef struct ArenaChunk ArenaChunk;

typedef struct {
    ArenaChunk *chunks; /* newest first */
    uint8_t *next, *limit;
} Arena;

/* `handler` must not return. The default aborts. */
void set_out_of_memory_handler(void (*handler)(void));

/* realloc that never returns NULL. */
void *heap_resize(void *memory, size_t count, size_t size);

/* Uninitialized, and aligned for any scalar. */
void *arena_reserve(Arena *arena, size_t count, size_t size);
void *arena_zeroed(Arena *arena, size_t count, size_t size);
void *arena_copy(Arena *arena, const void *source, size_t count, size_t size);
char *arena_printf(Arena *arena, const char *format, ...) PRINTF_LIKE(2, 3);

#define arena_array(arena, type, count) ((type *)arena_zeroed(arena, count, sizeof(type)))

/* An array of indexes, each NO_INDEX. */
uint32_t *arena_indexes(Arena *arena, size_t count);

/* Drops the contents and keeps the largest chunk, for scratch memory in a loop. */
void arena_reset(Arena *arena);

/* Hands all of `source`'s memory to `arena`, and leaves `source` empty. */
void arena_adopt(Arena *arena, Arena *source);
void arena_free(Arena *arena);
