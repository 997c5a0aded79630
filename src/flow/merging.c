/* A merge changes the gain of every link of the merged chain, and a hub has thousands. Assessing
 * them all each time would be quadratic. So a link keeps its place in the queue under its old
 * gain, and is assessed again when its turn comes, or when it takes on more jumps. */
#include "flow/merging.h"

#include "base/map.h"
#include "flow/queue.h"

/* A link that keeps this much of its gain keeps its turn. Each return to the queue thus shrinks
 * the gain by a fixed factor, which bounds their number. */
static const double TURN_KEEPING_SHARE = 0.9;

/* All jumps between two chains, in either direction. */
typedef struct {
    uint32_t ends[2];
    JumpList jumps; /* empty once the link is gone */
    Merge best;
    uint32_t assessed_at;
} Link;

typedef struct {
    IndexVec links; /* some may be gone */
    uint32_t changed_at;
} Neighborhood;

typedef struct {
    Chains *chains;
    MergePolicy policy;
    Arena *scratch;
    Link *links;
    Neighborhood *neighborhoods; /* by chain */
    IndexMap link_by_ends;
    Queue queue;
    uint32_t time; /* merges so far */
} Merger;

static uint64_t key_of(const Link *link)
{
    return (uint64_t)MIN(link->ends[0], link->ends[1]) << 32 | MAX(link->ends[0], link->ends[1]);
}

/* Returns the link that now holds this one's jumps: itself, or an older one with the same ends. */
static uint32_t register_link(Merger *merger, uint32_t index)
{
    Link *link = &merger->links[index];
    uint32_t twin = map_get(&merger->link_by_ends, key_of(link));
    if (twin == NO_INDEX) {
        map_put(merger->scratch, &merger->link_by_ends, key_of(link), index);
        return index;
    }
    move_jumps(merger->chains, &merger->links[twin].jumps, &link->jumps);
    return twin;
}

static void assess(Merger *merger, Link *link)
{
    const Chain *chains = merger->chains->chains;
    MergePolicy policy = merger->policy;
    bool fits = chains[link->ends[0]].length + chains[link->ends[1]].length <= policy.longest_chain;
    link->best = fits ? policy.best_merge(policy.context, link->ends[0], link->ends[1], link->jumps)
                      : (Merge){0};
    link->assessed_at = merger->time;
}

static void enqueue(Merger *merger, uint32_t index)
{
    if (merger->links[index].best.gain > 0)
        queue_push(merger->scratch, &merger->queue, merger->links[index].best.gain, index);
}

static void assess_and_enqueue(Merger *merger, uint32_t index)
{
    assess(merger, &merger->links[index]);
    enqueue(merger, index);
}

static void make_links(Merger *merger)
{
    const Chains *chains = merger->chains;
    for (uint32_t i = 0; i < chains->jump_count; i++) {
        const Jump *jump = &chains->jumps[i];
        merger->links[i] = (Link){.ends = {jump->from, jump->to}, .jumps = {i, i, 1}};
        if (register_link(merger, i) != i)
            continue;
        vec_push(merger->scratch, &merger->neighborhoods[jump->from].links, i);
        vec_push(merger->scratch, &merger->neighborhoods[jump->to].links, i);
    }
    for (uint32_t i = 0; i < chains->jump_count; i++)
        if (merger->links[i].jumps.length > 0)
            assess_and_enqueue(merger, i);
}

static void hand_over_links(Merger *merger, uint32_t dropped, uint32_t kept)
{
    VEC_EACH (index, &merger->neighborhoods[dropped].links) {
        Link *link = &merger->links[*index];
        if (link->jumps.length == 0)
            continue;
        link->ends[link->ends[1] == dropped] = kept;
        uint32_t holder = register_link(merger, *index);
        if (holder == *index)
            vec_push(merger->scratch, &merger->neighborhoods[kept].links, holder);
        else
            assess_and_enqueue(merger, holder);
    }
}

/* The chain with more links lives on, so that a link seldom changes hands. */
static void merge_ends(Merger *merger, Link *link)
{
    Neighborhood *neighborhoods = merger->neighborhoods;
    bool keep_second =
        neighborhoods[link->ends[1]].links.count > neighborhoods[link->ends[0]].links.count;
    uint32_t kept = link->ends[keep_second], dropped = link->ends[!keep_second];
    merge_chains(merger->chains, link->best, kept);
    move_jumps(merger->chains, &merger->chains->chains[kept].inner_jumps, &link->jumps);
    neighborhoods[kept].changed_at = ++merger->time;
    hand_over_links(merger, dropped, kept);
}

static void take_turn(Merger *merger, QueueEntry turn)
{
    Link *link = &merger->links[turn.index];
    if (link->jumps.length == 0 || link->best.gain != turn.priority)
        return; /* gone, or queued again since */
    if (link->assessed_at < merger->neighborhoods[link->ends[0]].changed_at ||
        link->assessed_at < merger->neighborhoods[link->ends[1]].changed_at)
        assess(merger, link);
    if (link->best.gain >= turn.priority * TURN_KEEPING_SHARE)
        merge_ends(merger, link);
    else
        enqueue(merger, turn.index);
}

void merge_greedily(Chains *chains, MergePolicy policy, Arena *scratch)
{
    Merger merger = {
        .chains = chains,
        .policy = policy,
        .scratch = scratch,
        .links = arena_reserve(scratch, chains->jump_count, sizeof(Link)),
        .neighborhoods = arena_array(scratch, Neighborhood, chains->node_count),
    };
    make_links(&merger);
    while (merger.queue.count > 0)
        take_turn(&merger, queue_pop(&merger.queue));
}
