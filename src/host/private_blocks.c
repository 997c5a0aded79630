/* private_blocks.c - notices results that a baked file would lose without a trace: those that code
 * callbacks put in memory that the start has taken from malloc or from C++'s new. */
#include <string.h>
#include <xxhash.h>

#include "host/internal.h"

typedef struct {
    const void *start;
    size_t size; /* zero once it is freed */
    uint64_t hash;
    bool is_searched;
} PrivateBlock;

static VEC(PrivateBlock) blocks;
static IndexMap by_address;
static VEC(PrivateBlock) sorted; /* as the start has left them */

static void *note_block(void *start, size_t size)
{
    if (start && guard_stage() == STAGE_START) {
        map_put(&host_arena, &by_address, (uint64_t)start, blocks.count);
        vec_push(&host_arena, &blocks, (PrivateBlock){start, size, 0, false});
    }
    return start;
}

static PrivateBlock *block_at(const void *start)
{
    uint32_t index = map_get(&by_address, (uint64_t)start);
    return index == NO_INDEX ? NULL : &blocks.items[index];
}

static void *watched_malloc(size_t size)
{
    return note_block(malloc(size), size);
}

static void *watched_calloc(size_t count, size_t size)
{
    return note_block(calloc(count, size), count * size);
}

static void *watched_realloc(void *old, size_t size)
{
    PrivateBlock *block = block_at(old);
    uint64_t old_address = (uint64_t)old;
    void *start = realloc(old, size);
    if (block && ((uint64_t)start != old_address || guard_stage() == STAGE_START))
        block->size = 0;
    return note_block(start, size);
}

static void watched_free(void *start)
{
    if (block_at(start))
        block_at(start)->size = 0;
    free(start);
}

/* There is no exception to throw from here. */
static void *watched_new(size_t size)
{
    void *start = watched_malloc(MAX(size, 1));
    if (!start)
        hone_fail("there is no memory for %zu more bytes", size);
    return start;
}

hone_routine private_blocks_stand_in(const char *name)
{
    static const struct {
        const char *name;
        hone_routine function;
    } stand_ins[] = {
        {"malloc", (hone_routine)watched_malloc},   {"calloc", (hone_routine)watched_calloc},
        {"realloc", (hone_routine)watched_realloc}, {"free", (hone_routine)watched_free},
        {"_Znwm", (hone_routine)watched_new},       {"_Znam", (hone_routine)watched_new},
        {"_ZdlPv", (hone_routine)watched_free},     {"_ZdlPvm", (hone_routine)watched_free},
        {"_ZdaPv", (hone_routine)watched_free},     {"_ZdaPvm", (hone_routine)watched_free}};
    for (size_t i = 0; i < COUNT(stand_ins); i++)
        if (strcmp(name, stand_ins[i].name) == 0)
            return stand_ins[i].function;
    return NULL;
}

/* A library may have freed it behind the tool's back. */
static bool is_there(const PrivateBlock *block)
{
    return block->size && host_is_private((uint64_t)block->start + block->size - 1);
}

static uint64_t hash_of(const PrivateBlock *block)
{
    return is_there(block) ? XXH3_64bits(block->start, block->size) : 0;
}

void private_blocks_remember(void)
{
    sorted.count = 0;
    VEC_EACH (block, &blocks)
        if (block->size)
            vec_push(&host_arena, &sorted,
                     (PrivateBlock){block->start, block->size, hash_of(block), false});
    vec_sort_by_address(&sorted);
}

/* Each is given out once. */
static const PrivateBlock *claim_block_holding(uint64_t address)
{
    uint32_t above = vec_count_below(&sorted, address + 1);
    PrivateBlock *block = above ? &sorted.items[above - 1] : NULL;
    if (!block || block->is_searched || address - (uint64_t)block->start >= block->size)
        return NULL;
    block->is_searched = true;
    return is_there(block) ? block : NULL;
}

bool private_blocks_lead_to_change(uint64_t pointer)
{
    static AddressVec pending;
    pending.count = 0;
    vec_push(&host_arena, &pending, pointer);
    while (pending.count) {
        const PrivateBlock *block = claim_block_holding(vec_pop(&pending));
        if (block && block->hash != hash_of(block))
            return true;
        for (size_t i = 0; block && i < block->size / sizeof pointer; i++)
            if (((const uint64_t *)block->start)[i])
                vec_push(&host_arena, &pending, ((const uint64_t *)block->start)[i]);
    }
    return false;
}
