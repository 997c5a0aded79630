#include "online/thresholds.h"

#include "online/fetch.h"

typedef struct {
    uint64_t runs, entry;
    OnlineModule *module;
    size_t index; /* among the function's blocks */
} HotHead;

typedef VEC(HotHead) HotHeads;

static bool has_block_that_ran(const ProfileFunction *function, uint64_t runs)
{
    VEC_EACH (block, &function->blocks)
        if (block->count >= runs)
            return true;
    return false;
}

static void add_heads(const Fetched *fetched, uint64_t least, HotHeads *heads, Arena *arena)
{
    const hone_function *function = make_handle(&fetched->view, HANDLE_FUNCTION, 0, 0);
    bool *is_head = arena_array(arena, bool, fetched->view.block_count);
    const hone_loop *loop;
    is_head[0] = true;
    for (size_t i = 0; (loop = hone_function_loop(function, i)); i++)
        is_head[hone_block_index(hone_loop_header(loop))] = true;
    for (size_t i = 0; i < fetched->view.block_count; i++) {
        uint64_t runs = fetched->view.blocks[i]->count;
        if (is_head[i] && runs >= least)
            vec_push(arena, heads,
                     (HotHead){runs, fetched->function.entry->start, fetched->module, i});
    }
}

static int compare_heads(const void *left, const void *right)
{
    const HotHead *a = left, *b = right;
    int order = compare_numbers(b->runs, a->runs);
    order = order ? order : compare_numbers(a->entry, b->entry);
    return order ? order : compare_numbers(a->index, b->index);
}

static HotHeads find_heads(uint64_t least, Arena *arena)
{
    HotHeads heads = {0};
    VEC_EACH (each, &online.modules) {
        OnlineModule *module = *each;
        if (!module->latest.modules.count)
            continue;
        VEC_EACH (profile, &module->hottest) {
            const Fetched *fetched = has_block_that_ran(*profile, least)
                                         ? fetch_function(module, (*profile)->address)
                                         : NULL;
            if (fetched)
                add_heads(fetched, least, &heads, arena);
            release_fetched();
        }
    }
    vec_sort(&heads, compare_heads);
    return heads;
}

static void tell_of_head(void *context)
{
    const HotHead *head = context;
    const Fetched *fetched = fetch_function(head->module, head->entry);
    VEC_EACH (listener, &online.on_threshold)
        if (head->runs >= listener->period)
            ((void (*)(hone_block *))listener->callback)(
                make_handle(&fetched->view, HANDLE_BLOCK, (uint32_t)head->index, 0));
}

bool tell_of_hot_heads(void)
{
    if (!online.on_threshold.count)
        return true;
    uint64_t least = UINT64_MAX;
    VEC_EACH (listener, &online.on_threshold)
        least = MIN(least, listener->period);
    Arena scratch = {0};
    bool goes_on = true;
    hold_fetched(true);
    HotHeads heads = find_heads(least, &scratch);
    VEC_EACH (head, &heads)
        goes_on = goes_on && call_client("callback for a threshold", tell_of_head, head);
    hold_fetched(false);
    arena_free(&scratch);
    return goes_on;
}
