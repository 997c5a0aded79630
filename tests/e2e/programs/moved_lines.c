/* Lines that run, while the only code that the optimizer leaves them does not. Lines that have to
 * be reported as missed say so. */
#include <stdio.h>

#define OPAQUE __attribute__((noinline))
#define REQUIRE(condition) ((condition) ? (void)0 : complain(#condition))

typedef struct Node {
    struct Node *next;
    const char *name;
    int kind;
} Node;

static volatile int sink, zero;

OPAQUE void complain(const char *what)
{
    puts(what);
}

OPAQUE void threaded_test(const Node *node)
{
    const char *name = NULL;
    if (node->kind == 3)
        name = node->next->name; // NOLINT(clang-analyzer-core.NullDereference): kind is not 3
    if (name) {
        complain(name); /* missed */
        complain(name); /* missed */
    }
}

OPAQUE void threaded_alternative(int kind, int flags)
{
    if (kind < 5)
        complain("");
    if (flags & 2)
        sink = 1; /* missed */
    else if (kind == 5)
        complain("five"); /* missed */
    sink = 2;
}

OPAQUE int visit(Node *node, int direction)
{
    return sink + node->kind + direction;
}

OPAQUE void dead_on_the_last_round(Node *volatile *list)
{
    int changed, direction = 0;
    do {
        changed = 0;
        for (Node *node = *list; node; node = node->next)
            if (visit(node, direction))
                changed = 1;
        direction = !direction;
    } while (changed);
}

OPAQUE int tail_calls(Node *node, int kind)
{
    int result = 0;
    switch (kind) {
    case 0:
        result = visit(node, 1);
        break;
    case 1:
        result = puts(node->name);
        break;
    }
    return result;
}

static Node *find(Node *node)
{
    if (visit(node, 0) >= 0)
        return node + 1;
    return NULL;
}

OPAQUE Node *test_inside_a_line(Node *node)
{
    Node *found = find(node);
    REQUIRE(found != NULL);
    return found;
}

static int mix(int value)
{
    return value * 77 / 13 + 5;
}

OPAQUE void sunk_call(int value)
{
    int mixed = mix(value);
    if (zero)
        printf("%d\n", mixed); /* missed */
}

int folded_call(int value)
{
    return value * 3 + 1;
}

OPAQUE int other_copy(int value)
{
    return folded_call(value) ^ sink;
}

OPAQUE int leaves_early(int value)
{
    if (value > 0)
        return sink;
    complain("late"); /* missed */
    sink = value;     /* missed */
    return 7;
}

/* clang-format off */
OPAQUE int tests_made_one(int kind)
{
    if (kind == 11) return puts("eleven");
    if (kind == 47) return printf("%d", sink);
    if (kind == 90) return putchar('!');
    return sink;
}
/* clang-format on */

int main(void)
{
    Node nodes[2] = {{NULL, "name", zero}};
    Node *volatile empty = NULL;
    threaded_test(nodes);
    threaded_alternative(zero, zero);
    dead_on_the_last_round(&empty);
    sunk_call(zero);
    sink = tail_calls(nodes, zero) - 1;
    sink = test_inside_a_line(nodes)->kind;
    sink = folded_call(4);
    tests_made_one(zero);
    leaves_early(zero + 1);
}
