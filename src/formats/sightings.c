#include "formats/sightings.h"

#include "flow/dominators.h"

typedef struct {
    uint32_t loop, depth; /* the innermost loop's header, or NO_INDEX; how many are around it */
    uint32_t group;       /* the last one with a sighting here */
    double inflow;        /* straight from other blocks of that group */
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
static double count_site(Counter *counter, Entry *entries, uint32_t count)
{
    double firm = 0, bare = 0;
    uint32_t kept = keep_credible(counter, entries, count);
    qsort(entries + kept, count - kept, sizeof *entries, compare_by_group);
    for (uint32_t first = kept, end = kept; first < count; first = end) {
        while (end < count && group_of(&entries[end]) == group_of(&entries[first]))
            end++;
        *(is_firm(&entries[first]) ? &firm : &bare) +=
            count_group(counter, entries + first, end - first);
    }
    return MAX(firm, bare);
}

void count_sightings(SourceTree *tree, const Placement *placement, const Sightings *sightings,
                     Arena *scratch)
{
    Counter counter = start_counter(placement, scratch);
    Entry *entries = arena_reserve(scratch, sightings->count, sizeof *entries);
    for (uint32_t i = 0; i < sightings->count; i++) {
        const Sighting *sighting = &sightings->items[i];
        entries[i] = (Entry){sighting->site, counter.blocks[sighting->block].loop,
                             counter.dominance[sighting->block].first, sighting};
    }
    qsort(entries, sightings->count, sizeof *entries, compare_by_site);
    for (uint32_t first = 0, end = 0; first < sightings->count; first = end) {
        uint32_t site = entries[first].site;
        while (end < sightings->count && entries[end].site == site)
            end++;
        tree_add_count(tree, site, count_site(&counter, entries + first, end - first));
    }
}
