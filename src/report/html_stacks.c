/* html_stacks.c - the chunk for the flame graph. The profile's tree of addresses becomes a tree of
 * functions, with a level for each that was inlined. */
#include "base/map.h"
#include "profile/counts.h"
#include "report/html_page.h"
#include "report/names.h"

typedef struct {
    uint32_t module;
    uint64_t address; /* of its entry; 0 if it was inlined or is not known */
    const char *name;
    bool is_inlined;
} Label;

typedef struct {
    uint32_t parent, label;
    uint64_t samples;
} Node;

typedef struct {
    const Page *page;
    const SourceMap **sources; /* by module of the profile */
    VEC(Label) labels;
    VEC(Node) nodes;
    IndexMap own_labels, inlined_labels, children;
    Arena *arena;
} Tree;

static uint64_t pair(uint32_t high, uint32_t low)
{
    return (uint64_t)high << 32 | low;
}

static uint32_t add_label(Tree *tree, IndexMap *known, uint64_t key, Label label)
{
    if (map_get(known, key) == NO_INDEX) {
        map_put(tree->arena, known, key, tree->labels.count);
        vec_push(tree->arena, &tree->labels, label);
    }
    return map_get(known, key);
}

static uint32_t child_of(Tree *tree, uint32_t parent, uint32_t label)
{
    uint32_t known = map_get(&tree->children, pair(parent, label));
    if (known < tree->nodes.count)
        return known;
    map_put(tree->arena, &tree->children, pair(parent, label), tree->nodes.count);
    vec_push(tree->arena, &tree->nodes, (Node){parent, label, 0});
    return tree->nodes.count - 1;
}

static uint32_t label_function(Tree *tree, uint32_t module, uint32_t index)
{
    Label label = {.module = module, .name = "(unknown)"};
    if (index != NO_INDEX) {
        const ProfileFunction *function =
            &tree->page->study->profile.modules.items[module].functions.items[index];
        label = (Label){module, function->address, function->name, false};
    }
    return add_label(tree, &tree->own_labels, pair(module, index), label);
}

static uint32_t add_inlined(Tree *tree, uint32_t node, const ProfileFrame *frame)
{
    const SourceMap *map = frame->module == NO_INDEX ? NULL : tree->sources[frame->module];
    InlineFrame stack[MAX_INLINE_FRAMES];
    uint32_t depth = inline_stack(map, map ? source_row_at(map, frame->address) : NULL, stack);
    for (; map && depth > 1; depth--) {
        const DebugFunction *function = stack[depth - 2].function;
        uint64_t key = pair(frame->module, function - map->functions.items);
        node = child_of(tree, node,
                        add_label(tree, &tree->inlined_labels, key,
                                  (Label){frame->module, 0, function->name, true}));
    }
    return node;
}

static void grow_tree(Tree *tree)
{
    const Profile *profile = &tree->page->study->profile;
    uint32_t *nodes = arena_indexes(tree->arena, profile->frames.count);
    for (uint32_t i = 0; i < profile->frames.count; i++) {
        const ProfileFrame *frame = &profile->frames.items[i];
        uint32_t label = label_function(tree, frame->module, tree->page->stacks.frames[i].function);
        uint32_t parent = frame->caller == NO_INDEX ? NO_INDEX : nodes[frame->caller];
        nodes[i] = add_inlined(tree, child_of(tree, parent, label), frame);
        Node *node = &tree->nodes.items[nodes[i]];
        node->samples = count_sum(node->samples, frame->count);
    }
}

void put_stacks(Chunk *chunk, const Subject *subject)
{
    Tree tree = {.page = subject->page, .arena = subject->scratch};
    tree.sources =
        arena_array(tree.arena, const SourceMap *, tree.page->study->profile.modules.count);
    VEC_EACH (module, &tree.page->modules)
        tree.sources[module->id] = module->lister.source;
    grow_tree(&tree);

    begin_table(chunk, "frames", "module address name isInlined");
    VEC_EACH (label, &tree.labels) {
        JsonWriter *row = begin_row(chunk);
        put_index(row, NULL, label->module);
        put_address_or_null(row, NULL, label->address);
        put_text(row, NULL, display_name(tree.arena, label->name, label->address));
        put_flag(row, NULL, label->is_inlined);
    }
    begin_table(chunk, "nodes", "parent frame own");
    VEC_EACH (node, &tree.nodes) {
        JsonWriter *row = begin_row(chunk);
        put_index(row, NULL, node->parent);
        put_counts(row, node->label, node->samples);
    }
}
