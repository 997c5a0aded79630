#include "profile/tally.h"

#include "profile/merge.h"

enum { PIECE_WORDS = 16384 };

#define KEY_MARK (UINT64_C(1) << TARGET_KEY_BIT)

static void add_target(Tally *tally, uint64_t key, uint64_t count)
{
    uint32_t index = map_get(&tally->target_indexes, key);
    if (index == NO_INDEX) {
        map_put(&tally->arena, &tally->target_indexes, key, tally->targets.count);
        vec_push(&tally->arena, &tally->targets, (TallyTarget){key, count});
    } else {
        tally->targets.items[index].count += count;
    }
}

/* `key` carries a target's key over to the next word, which holds its count. */
static void add_word(Tally *tally, const Plan *plan, uint64_t position, uint64_t word,
                     uint64_t *key)
{
    bool is_counter = position < plan->counter_count;
    if (*key) {
        if (word)
            add_target(tally, *key & ~KEY_MARK, word);
        *key = 0;
    } else if (word & KEY_MARK) {
        *key = is_counter ? word | position << 32 : word;
    } else if (is_counter) {
        tally->counters[position] += word;
    }
}

bool tally_add_block(Tally *tally, const RecordFile *file, const StoredRecord *block,
                     const Plan *plan, Error *err)
{
    if (block->header.size != plan_block_bytes(plan))
        return error_set(err, "is damaged: a block of counters has the wrong size");
    if (!tally->counters) {
        tally->counters = arena_array(&tally->arena, uint64_t, plan->counter_count);
        tally->piece = arena_reserve(&tally->arena, PIECE_WORDS, sizeof(uint64_t));
    }
    uint64_t words = (block->header.size - sizeof block->header) / sizeof(uint64_t), key = 0;
    for (uint64_t start = 0; start < words; start += PIECE_WORDS) {
        uint64_t count = MIN(words - start, PIECE_WORDS);
        if (!record_file_read(file, block, start * sizeof(uint64_t), tally->piece,
                              count * sizeof(uint64_t), err))
            return false;
        for (uint64_t i = 0; i < count; i++)
            if (tally->piece[i] | key)
                add_word(tally, plan, start + i, tally->piece[i], &key);
    }
    return true;
}

void tally_finish(Tally *tally)
{
    vec_sort(&tally->targets, compare_leading_address);
}

bool tally_any(const Tally *tally, uint64_t first, uint32_t count)
{
    for (uint32_t i = 0; tally->counters && i < count; i++)
        if (tally->counters[first + i])
            return true;
    return false;
}

/* A module spans less than 2 GB, so an address within it supplies the high half. */
static uint64_t whole_address(uint32_t low_half, uint64_t neighbour)
{
    if (low_half == TARGET_OUTSIDE)
        return 0;
    return neighbour + (uint64_t)(int32_t)(low_half - (uint32_t)neighbour);
}

void tally_copy_targets(const Tally *tally, uint64_t first, ProfileFunction *function, Arena *arena)
{
    for (uint32_t block = 0; block < function->blocks.count; block++) {
        if (function->blocks.items[block].target_slot == NO_INDEX)
            continue;
        uint64_t slot = first + function->blocks.items[block].target_slot;
        for (uint32_t i = vec_count_below(&tally->targets, slot << 32);
             i < tally->targets.count && tally->targets.items[i].key >> 32 == slot; i++) {
            const TallyTarget *found = &tally->targets.items[i];
            uint64_t target = whole_address((uint32_t)found->key, function->address);
            vec_push(arena, &function->targets, (ProfileTarget){block, target, found->count});
        }
    }
    merge_equal_targets(function);
}
