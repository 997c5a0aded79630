/* Without back edges, a node's dominator is the nearest common ancestor of its predecessors, which
 * all come before it. Skew-binary jump pointers find that in logarithmic time. */
#include "flow/dominators.h"

typedef struct {
    uint32_t parent, jump, depth, size;
    uint32_t next_number; /* for its next child */
    bool has_parent;
} TreeNode;

static void attach(TreeNode *tree, uint32_t node)
{
    const TreeNode *parent = &tree[tree[node].parent], *above = &tree[parent->jump];
    bool doubles = parent->depth - above->depth == above->depth - tree[above->jump].depth;
    tree[node].jump = doubles ? above->jump : tree[node].parent;
    tree[node].depth = parent->depth + 1;
}

static uint32_t rise_to(const TreeNode *tree, uint32_t node, uint32_t depth)
{
    while (tree[node].depth > depth)
        node = tree[tree[node].jump].depth >= depth ? tree[node].jump : tree[node].parent;
    return node;
}

static uint32_t common_ancestor(const TreeNode *tree, uint32_t a, uint32_t b)
{
    a = rise_to(tree, a, tree[b].depth);
    b = rise_to(tree, b, tree[a].depth);
    while (a != b) {
        bool leaps = tree[a].jump != tree[b].jump;
        a = leaps ? tree[a].jump : tree[a].parent;
        b = leaps ? tree[b].jump : tree[b].parent;
    }
    return a;
}

static TreeNode *grow_tree(Graph graph, const Loops *loops, Arena *arena)
{
    TreeNode *tree = arena_array(arena, TreeNode, graph.node_count);
    for (uint32_t i = 0; i < loops->reached_count; i++) {
        uint32_t node = loops->order[i];
        if (i)
            attach(tree, node);
        EACH_EDGE_OUT (edge, loops, node) {
            TreeNode *end = &tree[graph.edges[edge].to];
            if (loops->edges[edge].is_back)
                continue;
            end->parent = end->has_parent ? common_ancestor(tree, end->parent, node) : node;
            end->has_parent = true;
        }
    }
    for (uint32_t i = loops->reached_count; i-- > 1;)
        tree[tree[loops->order[i]].parent].size += tree[loops->order[i]].size + 1;
    return tree;
}

Dominance *find_dominators(Graph graph, const Loops *loops, Arena *arena)
{
    TreeNode *tree = grow_tree(graph, loops, arena);
    Dominance *spans = arena_array(arena, Dominance, graph.node_count);
    for (uint32_t i = 0; i < loops->reached_count; i++) {
        TreeNode *node = &tree[loops->order[i]];
        uint32_t first = tree[node->parent].next_number, end = first + node->size + 1;
        spans[loops->order[i]] = (Dominance){first, end, node->parent};
        tree[node->parent].next_number = end;
        node->next_number = first + 1;
    }
    for (uint32_t node = 0, next = loops->reached_count; node < graph.node_count; node++) {
        if (spans[node].end)
            continue;
        spans[node] = (Dominance){next, next + 1, node};
        next++;
    }
    return spans;
}
