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

static uint64_t combine(const Plan *plan, uint64_t sum, uint64_t word)
{
    return plan->mode == PROFILE_COVER ? sum | word : sum + word;
}

void tally_add_words(Tally *tally, const Plan *plan, TallyCursor *cursor, const uint64_t *words,
                     size_t count, uint64_t *sums)
{
    uint64_t key = cursor->key;
    for (size_t i = 0; i < count; i++) {
        if (!(words[i] | key))
            continue;
        uint64_t word = words[i], position = cursor->position + i;
        bool is_counter = position < plan->counter_count;
        if (key) {
            if (word)
                add_target(tally, key & ~KEY_MARK, word);
            key = 0;
        } else if ((word & KEY_MARK) && plan->table_entries) {
            key = is_counter ? KEY_MARK | position << 32 | (uint32_t)word : word;
        } else if (is_counter) {
            sums[i] = combine(plan, sums[i], word);
        }
    }
    *cursor = (TallyCursor){cursor->position + count, key};
}

static void make_room(Tally *tally, const Plan *plan)
{
    if (tally->counters)
        return;
    tally->counters = arena_array(&tally->arena, uint64_t, plan->counter_count);
    tally->piece = arena_reserve(&tally->arena, PIECE_WORDS, sizeof(uint64_t));
}

bool tally_add_block(Tally *tally, const RecordFile *file, const StoredRecord *block,
                     const Plan *plan, Error *err)
{
    if (block->header.size != plan_block_bytes(plan))
        return error_set(err, "is damaged: a block of counters has the wrong size");
    make_room(tally, plan);
    uint64_t words = (block->header.size - sizeof block->header) / sizeof(uint64_t);
    for (TallyCursor cursor = {0}; cursor.position < words;) {
        uint64_t count = MIN(words - cursor.position, PIECE_WORDS);
        if (!record_file_read(file, block, cursor.position * sizeof(uint64_t), tally->piece,
                              count * sizeof(uint64_t), err))
            return false;
        tally_add_words(tally, plan, &cursor, tally->piece, count,
                        tally->counters + MIN(cursor.position, plan->counter_count));
    }
    return true;
}

static bool add_sums(Tally *tally, const Plan *plan, Reader reader)
{
    uint64_t next = 0;
    for (uint64_t step; (step = read_uleb(&reader)) != 0;) {
        if (step > plan->counter_count - next)
            return false;
        next += step;
        tally->counters[next - 1] = combine(plan, tally->counters[next - 1], read_uleb(&reader));
    }
    while (reader_remaining(&reader)) {
        uint64_t key = read_uleb(&reader);
        add_target(tally, key, read_uleb(&reader));
    }
    return !reader.failed;
}

bool tally_add_sums(Tally *tally, const RecordFile *file, const StoredRecord *record,
                    const Plan *plan, Error *err)
{
    make_room(tally, plan);
    Buffer contents = {0};
    bool ok = record_file_load(file, record, &contents, err) &&
              (add_sums(tally, plan, reader_over(buffer_bytes(&contents))) ||
               error_set(err, "is damaged: a record of sums is not valid"));
    buffer_free(&contents);
    return ok;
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
