#include "formats/sightings.h"

#include <math.h>

#include "flow/dominators.h"
#include "profile/graph_index.h"

typedef struct {
    uint32_t loop, depth; /* the innermost loop's header, or NO_INDEX; how many are around it */
    uint32_t group;       /* the last one with a sighting here */
    double inflow;        /* straight from other blocks of that group */
    uint32_t run;         /* the first of the blocks that always run together with it */
    bool is_vouched;      /* of a run: a line with just one count has code there */
    bool holds_vouched;   /* of a loop's header: so has the loop */
} BlockFacts;

typedef struct {
    uint32_t site, loop, order;
    const Sighting *sighting;
} Entry;

typedef struct {
    const Placement *placement;
    Loops loops;
    const Dominance *dominance;
    BlockFacts *blocks;
    uint32_t group;
} Counter;

/* The function's own edges keep their numbers. Those to landing pads follow. */
static Graph graph_of(const ProfileFunction *function, Arena *scratch)
{
    GraphEdge *edges =
        arena_reserve(scratch, function->edges.count + function->blocks.count, sizeof *edges);
    uint32_t count = 0;
    VEC_EACH (edge, &function->edges)
        edges[count++] = (GraphEdge){edge->from, edge->to};
    for (uint32_t i = 1; i < function->blocks.count; i++)
        if (function->blocks.items[i].is_entry)
            edges[count++] = (GraphEdge){0, i};
    return (Graph){function->blocks.count, count, edges};
}

/* A block runs with its dominator if it simply follows that, or is where that one's ways join. */
static void find_runs(Counter *counter, Arena *scratch)
{
    const ProfileFunction *function = counter->placement->function;
    const ProfileBlock *blocks = function->blocks.items;
    const uint32_t *ways_in = count_ways_in(function, scratch);
    for (uint32_t block = 0; block < function->blocks.count; block++)
        counter->blocks[block].run = block;
    for (uint32_t i = 1; i < counter->loops.reached_count; i++) {
        uint32_t block = counter->loops.order[i], above = counter->dominance[block].nearest;
        bool forks =
            blocks[above].end == PROFILE_END_BRANCH || blocks[above].end == PROFILE_END_DISPATCH;
        if (blocks[block].count == blocks[above].count && (ways_in[block] > 1 || !forks) &&
            counter->blocks[block].loop == counter->blocks[above].loop)
            counter->blocks[block].run = counter->blocks[above].run;
    }
}

static Counter start_counter(const Placement *placement, Arena *scratch)
{
    Graph graph = graph_of(placement->function, scratch);
    Counter counter = {.placement = placement,
                       .loops = find_loops(graph, scratch),
                       .blocks = arena_array(scratch, BlockFacts, graph.node_count)};
    counter.dominance = find_dominators(graph, &counter.loops, scratch);
    for (uint32_t i = 0; i < counter.loops.reached_count; i++) {
        uint32_t block = counter.loops.order[i];
        const LoopNode *node = &counter.loops.nodes[block];
        uint32_t outer = node->enclosing == NO_INDEX ? 0 : counter.blocks[node->enclosing].depth;
        counter.blocks[block].loop = node->is_header ? block : node->enclosing;
        counter.blocks[block].depth = outer + node->is_header;
    }
    find_runs(&counter, scratch);
    return counter;
}

static int compare_by_site(const void *left, const void *right)
{
    const Entry *a = left, *b = right;
    return a->site != b->site ? compare_numbers(a->site, b->site)
                              : compare_numbers(a->order, b->order);
}

static bool is_firm(const Entry *entry)
{
    return entry->sighting->kind != SIGHTED_COMPUTATION;
}

static uint64_t group_of(const Entry *entry)
{
    return (uint64_t)entry->loop << 1 | is_firm(entry);
}

static int compare_by_group(const void *left, const void *right)
{
    const Entry *a = left, *b = right;
    return group_of(a) != group_of(b) ? compare_numbers(group_of(a), group_of(b))
                                      : compare_numbers(a->order, b->order);
}

/* Code that runs early lies in a block that dominates the one where it belongs. */
static bool is_hoisted(const Counter *counter, const Sighting *sighting, const Sighting *firm)
{
    if (!firm || sighting->kind != SIGHTED_COMPUTATION ||
        counter->dominance[firm->block].first >= counter->dominance[sighting->block].end)
        return false;
    return firm->kind == SIGHTED_TRANSFER ||
           counter->blocks[firm->block].depth >= counter->blocks[sighting->block].depth;
}

/* Moves those of one site's entries that nothing overrules to the end, and returns the first. */
static uint32_t keep_credible(const Counter *counter, Entry *entries, uint32_t count)
{
    const Sighting *firm = NULL; /* the next one that cannot have been hoisted */
    uint32_t first = count;
    bool is_marked = false;
    for (uint32_t i = 0; i < count; i++)
        is_marked |= entries[i].sighting->kind == SIGHTED_STATEMENT;
    for (uint32_t i = count; i-- > 0;) {
        const Sighting *sighting = entries[i].sighting;
        if (is_marked ? sighting->kind == SIGHTED_STATEMENT : !is_hoisted(counter, sighting, firm))
            entries[--first] = entries[i];
        firm = sighting->kind == SIGHTED_COMPUTATION ? firm : sighting;
    }
    return first;
}

static void note_inflow(Counter *counter, uint32_t block)
{
    const ProfileFunction *function = counter->placement->function;
    for (uint32_t edge = counter->loops.nodes[block].first_edge; edge < function->edges.count;
         edge = counter->loops.edges[edge].next_sibling)
        if (!counter->loops.edges[edge].is_back)
            counter->blocks[function->edges.items[edge].to].inflow +=
                (double)function->edges.items[edge].count;
}

static void start_group(Counter *counter, const Entry *entries, uint32_t count)
{
    counter->group++;
    for (uint32_t i = 0; i < count; i++)
        counter->blocks[entries[i].sighting->block].inflow = 0;
    for (uint32_t i = 0; count > 1 && i < count; i++) {
        BlockFacts *facts = &counter->blocks[entries[i].sighting->block];
        if (facts->group != counter->group)
            note_inflow(counter, entries[i].sighting->block);
        facts->group = counter->group;
    }
}

/* One site in one loop. A block adds the passes that cannot have met the site already. */
static double count_group(Counter *counter, const Entry *entries, uint32_t count)
{
    double sum = 0, unrolled = 0;
    uint32_t dominated_until = 0;
    start_group(counter, entries, count);
    for (const Entry *entry = entries; entry != entries + count; entry++) {
        uint32_t block = entry->sighting->block;
        double runs = (double)counter->placement->function->blocks.items[block].count;
        double share = placed_share(counter->placement, block);
        if (entry->sighting->repeats > 1)
            unrolled = MAX(unrolled, runs * share * entry->sighting->repeats);
        if (entry->order >= dominated_until) {
            sum += MAX(runs - counter->blocks[block].inflow, 0) * share;
            dominated_until = counter->dominance[block].end;
        }
    }
    return MAX(sum, unrolled);
}

/* Bare computations may be the leftovers of the firm sightings, so the two do not add up. */
static double count_entries(Counter *counter, Entry *entries, uint32_t count)
{
    double firm = 0, bare = 0;
    qsort(entries, count, sizeof *entries, compare_by_group);
    for (uint32_t first = 0, end = 0; first < count; first = end) {
        while (end < count && group_of(&entries[end]) == group_of(&entries[first]))
            end++;
        *(is_firm(&entries[first]) ? &firm : &bare) +=
            count_group(counter, entries + first, end - first);
    }
    return MAX(firm, bare);
}

static BlockFacts *run_of(const Counter *counter, const Entry *entry)
{
    return &counter->blocks[counter->blocks[entry->sighting->block].run];
}

static void vouch(Counter *counter, const Entry *entries, uint32_t count)
{
    const ProfileBlock *blocks = counter->placement->function->blocks.items;
    for (uint32_t i = 1; i < count; i++)
        if (blocks[entries[i].sighting->block].count != blocks[entries->sighting->block].count)
            return;
    for (const Entry *entry = entries; entry != entries + count; entry++) {
        if (entry->sighting->kind == SIGHTED_STATEMENT)
            continue;
        run_of(counter, entry)->is_vouched = true;
        if (entry->loop != NO_INDEX)
            counter->blocks[entry->loop].holds_vouched = true;
    }
}

/* No one count suits both the start of a `for` and its test. With the test's, gcc takes the code in
 * front of the loop for hot and scales the function down. Given none, it works both out. */
static bool starts_known_loop(const Counter *counter, const Entry *entries, uint32_t count)
{
    uint32_t marked = UINT32_MAX, computed = UINT32_MAX, inside = 0; /* depths */
    for (const Entry *entry = entries; entry != entries + count; entry++) {
        uint32_t depth = counter->blocks[entry->sighting->block].depth;
        uint32_t *least = entry->sighting->kind == SIGHTED_STATEMENT ? &marked : &computed;
        *least = MIN(*least, depth);
        if (depth && counter->blocks[entry->loop].holds_vouched)
            inside = MAX(inside, depth);
    }
    return MAX(marked, computed) < inside;
}

/* gcc gives a block the largest count among its lines, and later raises counts but never lowers
 * one. In `if (rare) fail();` the line's true count would make the call look certain. So a line
 * speaks only for the blocks that no simpler line vouches for. */
static double count_needed(Counter *counter, const Entry *entries, uint32_t count, Entry *spare)
{
    const ProfileBlock *blocks = counter->placement->function->blocks.items;
    uint64_t least = UINT64_MAX;
    uint32_t needed = 0;
    for (uint32_t i = 0; i < count; i++) {
        if (entries[i].sighting->kind == SIGHTED_STATEMENT)
            continue;
        least = MIN(least, blocks[entries[i].sighting->block].count);
        if (!run_of(counter, &entries[i])->is_vouched)
            spare[needed++] = entries[i];
    }
    return needed ? count_entries(counter, spare, needed) : (double)least;
}

static uint32_t count_of_site(const Entry *first, const Entry *end)
{
    const Entry *next = first;
    while (next != end && next->site == first->site)
        next++;
    return (uint32_t)(next - first);
}

static Entry *sorted_entries(const Counter *counter, const Sightings *sightings, Arena *scratch)
{
    Entry *entries = arena_reserve(scratch, sightings->count, sizeof *entries);
    for (uint32_t i = 0; i < sightings->count; i++) {
        const Sighting *sighting = &sightings->items[i];
        entries[i] = (Entry){sighting->site, counter->blocks[sighting->block].loop,
                             counter->dominance[sighting->block].first, sighting};
    }
    qsort(entries, sightings->count, sizeof *entries, compare_by_site);
    return entries;
}

void count_sightings(SourceTree *tree, const Placement *placement, const Sightings *sightings,
                     TreeReader reader, Arena *scratch)
{
    Counter counter = start_counter(placement, scratch);
    Entry *entries = sorted_entries(&counter, sightings, scratch);
    Entry *end = entries + sightings->count;
    Entry *spare = arena_reserve(scratch, sightings->count, sizeof *spare);
    for (const Entry *first = entries; first != end; first += count_of_site(first, end))
        vouch(&counter, first, count_of_site(first, end));
    for (Entry *first = entries, *next; first != end; first = next) {
        uint32_t count = count_of_site(first, end);
        next = first + count;
        if (reader == FOR_GCC && starts_known_loop(&counter, first, count))
            continue;
        double limit = reader == FOR_GCC ? count_needed(&counter, first, count, spare) : INFINITY;
        uint32_t overruled = keep_credible(&counter, first, count);
        tree_add_count(tree, first->site,
                       fmin(count_entries(&counter, first + overruled, count - overruled), limit));
    }
}
