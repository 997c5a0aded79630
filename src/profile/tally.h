/* tally.h - the sum of the counter blocks that belong to one plan. */
#pragma once

#include "base/map.h"
#include "profile/plan_record.h"
#include "profile/record_file.h"

typedef struct {
    uint64_t key; /* the slot's number above the target's low half */
    uint64_t count;
} TallyTarget;

/* A zeroed Tally is empty. */
typedef struct {
    uint64_t *counters; /* NULL until records are added */
    VEC(TallyTarget) targets;
    IndexMap target_indexes;
    uint64_t runs;
    uint32_t caveats;  /* from format.h */
    bool is_saturated; /* a sum reached MAX_COUNT, which is also a caveat */
    Arena arena;
} Tally;

/* Adds the records, which are a plan and its counters, `weight` times. */
bool tally_add_records(Tally *tally, const Plan *plan, const RecordFile *file,
                       const StoredRecord *records, uint32_t count, uint64_t weight, Error *err);

/* Lists, in order, the words that are not zero. `count` is at most TALLY_PIECE_WORDS. */
enum { TALLY_PIECE_WORDS = 2048 };
size_t find_nonzero(const uint64_t *words, size_t count, uint16_t places[TALLY_PIECE_WORDS]);

/* How far one block has been read. Zero at its start. */
typedef struct {
    uint64_t position; /* in words, after the header */
    uint64_t key;      /* of the target whose count comes next, or 0 */
} TallyCursor;

/* Adds a block's next words: the targets among them to the tally, and the counters to `sums`, which
 * runs alongside `words`. `count` is as above. */
void tally_add_words(Tally *tally, const Plan *plan, TallyCursor *cursor, const uint64_t *words,
                     size_t count, uint64_t weight, uint64_t *sums);

/* No block may be added after this. */
void tally_finish(Tally *tally);

/* Whether any of `count` counters from `first` is not zero. */
bool tally_any(const Tally *tally, uint64_t first, uint32_t count);

/* Adds the targets of a function whose counters start at `first`. */
void tally_copy_targets(const Tally *tally, uint64_t first, ProfileFunction *function,
                        Arena *arena);
