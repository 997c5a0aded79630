#include "profile/tally.h"

#include "profile/counts.h"
#include "profile/merge.h"

enum { GROUP_WORDS = 8 };

#define KEY_MARK (UINT64_C(1) << TARGET_KEY_BIT)

static uint64_t add_weighted(Tally *tally, uint64_t sum, uint64_t count, uint64_t weight)
{
    sum = count_sum(sum, count_product(count, weight));
    if (sum == MAX_COUNT) {
        tally->is_saturated = true;
        tally->caveats |= CAVEAT_COUNTS_LOST;
    }
    return sum;
}

static void add_target(Tally *tally, uint64_t key, uint64_t count, uint64_t weight)
{
    uint32_t index = map_get(&tally->target_indexes, key);
    if (index == NO_INDEX) {
        index = tally->targets.count;
        map_put(&tally->arena, &tally->target_indexes, key, index);
        vec_push(&tally->arena, &tally->targets, (TallyTarget){key, 0});
    }
    TallyTarget *target = &tally->targets.items[index];
    target->count = add_weighted(tally, target->count, count, weight);
}

static void add_word(Tally *tally, const Plan *plan, uint64_t *sum, uint64_t word, uint64_t weight)
{
    *sum = plan->mode == PROFILE_COVER ? *sum | word : add_weighted(tally, *sum, word, weight);
}

/* Zeros come in long runs and then at random, where a branch for each word would be slow. */
size_t find_nonzero(const uint64_t *words, size_t count, uint16_t places[TALLY_PIECE_WORDS])
{
    size_t found = 0;
    for (size_t start = 0; start < count; start += GROUP_WORDS) {
        const uint64_t *group = words + start;
        if (start + GROUP_WORDS <= count && !(group[0] | group[1] | group[2] | group[3] | group[4] |
                                              group[5] | group[6] | group[7]))
            continue;
        for (size_t i = start; i < MIN(start + GROUP_WORDS, count); i++) {
            places[found] = (uint16_t)i;
            found += words[i] != 0;
        }
    }
    return found;
}

void tally_add_words(Tally *tally, const Plan *plan, TallyCursor *cursor, const uint64_t *words,
                     size_t count, uint64_t weight, uint64_t *sums)
{
    uint16_t places[TALLY_PIECE_WORDS];
    size_t found = find_nonzero(words, count, places);
    uint64_t key = cursor->key, after_key = 0;
    for (size_t n = 0; n < found; n++) {
        uint64_t i = places[n], word = words[i], position = cursor->position + i;
        bool is_counter = position < plan->counter_count;
        if (key && i == after_key) {
            add_target(tally, key & ~KEY_MARK, word, weight);
        } else if ((word & KEY_MARK) && plan->table_entries) {
            key = is_counter ? KEY_MARK | position << 32 | (uint32_t)word : word;
            after_key = i + 1;
        } else if (is_counter) {
            add_word(tally, plan, &sums[i], word, weight);
        }
    }
    *cursor = (TallyCursor){cursor->position + count, after_key == count ? key : 0};
}

static bool add_block(Tally *tally, const Plan *plan, const RecordFile *file,
                      const StoredRecord *block, uint64_t weight, Error *err)
{
    if (block->header.size != plan_block_bytes(plan))
        return error_set(err, "is damaged: a block of counters has the wrong size");
    uint64_t piece[TALLY_PIECE_WORDS];
    uint64_t words = (block->header.size - sizeof block->header) / sizeof *piece;
    for (TallyCursor cursor = {0}; cursor.position < words;) {
        uint64_t count = MIN(words - cursor.position, TALLY_PIECE_WORDS);
        if (!record_file_read(file, block, cursor.position * sizeof *piece, piece,
                              count * sizeof *piece, err))
            return false;
        tally_add_words(tally, plan, &cursor, piece, count, weight,
                        tally->counters + MIN(cursor.position, plan->counter_count));
    }
    return true;
}

static bool decode_sums(Tally *tally, const Plan *plan, Reader reader, uint64_t weight)
{
    uint64_t next = 0;
    for (uint64_t step; (step = read_uleb(&reader)) != 0;) {
        if (step > plan->counter_count - next)
            return false;
        next += step;
        add_word(tally, plan, &tally->counters[next - 1], read_uleb(&reader), weight);
    }
    while (reader_remaining(&reader)) {
        uint64_t key = read_uleb(&reader);
        add_target(tally, key, read_uleb(&reader), weight);
    }
    return !reader.failed;
}

static bool add_sums(Tally *tally, const Plan *plan, const RecordFile *file,
                     const StoredRecord *record, uint64_t weight, Error *err)
{
    Buffer contents = {0};
    bool ok = record_file_load(file, record, &contents, err) &&
              (decode_sums(tally, plan, reader_over(buffer_bytes(&contents)), weight) ||
               error_set(err, "is damaged: a record of sums is not valid"));
    buffer_free(&contents);
    return ok;
}

bool tally_add_records(Tally *tally, const Plan *plan, const RecordFile *file,
                       const StoredRecord *records, uint32_t count, uint64_t weight, Error *err)
{
    if (!tally->counters)
        tally->counters = arena_array(&tally->arena, uint64_t, plan->counter_count);
    for (const StoredRecord *record = records; record < records + count; record++) {
        uint32_t kind = record->header.kind;
        tally->runs = count_sum(tally->runs, count_product(record->header.runs, weight));
        tally->caveats |= record->header.caveats;
        if ((kind == RECORD_COUNTERS && !add_block(tally, plan, file, record, weight, err)) ||
            (kind == RECORD_SUMS && !add_sums(tally, plan, file, record, weight, err)))
            return false;
    }
    return true;
}

void tally_finish(Tally *tally)
{
    vec_sort_by_address(&tally->targets);
}

bool tally_any(const Tally *tally, uint64_t first, uint32_t count)
{
    for (uint32_t i = 0; i < count; i++)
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
