/* The maximum cycle ratio. Given a guess, charge each dependence that many cycles for each
 * iteration that it spans, and look for the longest paths. If they settle, no chain is slower than
 * the guess. If not, their last steps soon form a cycle, whose ratio is the next guess. */
#include "flow/recurrences.h"

#include <string.h>

/* Real loops settle in a few passes. Past this, the slowest chain so far stands. */
enum { MAX_PASSES = 256 };

static const double NEGLIGIBLE = 1e-6;

typedef struct {
    uint32_t count;
    LoopDependences dependences;
    double ratio;
    double *times;
    uint32_t *causes; /* by operation: the dependence that set its time, or NO_INDEX */
    uint32_t *walks;  /* by operation: where the walk began that met it */
    uint32_t *chain, chain_count;
} Search;

static bool lengthen_paths(Search *search)
{
    bool has_changed = false;
    for (uint32_t i = 0; i < search->dependences.count; i++) {
        const LoopDependence *edge = &search->dependences.items[i];
        double time = search->times[edge->from] + edge->delay - search->ratio * edge->distance;
        if (time > search->times[edge->to] + NEGLIGIBLE) {
            search->times[edge->to] = time;
            search->causes[edge->to] = i;
            has_changed = true;
        }
    }
    return has_changed;
}

static const LoopDependence *cause_of(const Search *search, uint32_t operation)
{
    return &search->dependences.items[search->causes[operation]];
}

static void keep_if_slower(Search *search, uint32_t member)
{
    double delay = 0, distance = 0;
    uint32_t count = 0, first = member, at = member;
    do {
        delay += cause_of(search, at)->delay;
        distance += cause_of(search, at)->distance;
        first = MIN(first, at);
        count++;
        at = cause_of(search, at)->from;
    } while (at != member);
    if (delay / distance <= search->ratio)
        return;
    search->ratio = delay / distance;
    search->chain_count = count;
    for (at = first; count-- > 0;)
        search->chain[count] = at = cause_of(search, at)->from;
}

static void find_cycles(Search *search)
{
    memset(search->walks, 0xff, search->count * sizeof *search->walks);
    for (uint32_t start = 0; start < search->count; start++) {
        uint32_t at = start;
        for (; search->walks[at] == NO_INDEX && search->causes[at] != NO_INDEX;
             at = cause_of(search, at)->from)
            search->walks[at] = start;
        if (search->walks[at] == start)
            keep_if_slower(search, at);
    }
}

Recurrence find_slowest_recurrence(uint32_t operation_count, LoopDependences dependences,
                                   Arena *arena)
{
    Search search = {
        .count = operation_count,
        .dependences = dependences,
        .times = arena_array(arena, double, operation_count),
        .causes = arena_indexes(arena, operation_count),
        .walks = arena_reserve(arena, operation_count, sizeof(uint32_t)),
        .chain = arena_reserve(arena, operation_count, sizeof(uint32_t)),
    };
    for (uint32_t pass = 0; pass < MAX_PASSES && lengthen_paths(&search); pass++) {
        double guess = search.ratio;
        find_cycles(&search);
        if (search.ratio > guess) {
            memset(search.times, 0, operation_count * sizeof *search.times);
            memset(search.causes, 0xff, operation_count * sizeof *search.causes);
        }
    }
    return (Recurrence){(float)search.ratio, search.chain, search.chain_count};
}
