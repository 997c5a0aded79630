/* build: g++ -O2 */
/* Evaluates an expression tree by virtual calls, each of which would pass a patch. */
#include <cstdio>
#include <cstdlib>
#include <memory>

struct Node {
    virtual ~Node() = default;
    virtual unsigned evaluate(unsigned x) const = 0;
};

using Tree = std::unique_ptr<Node>;

struct Variable : Node {
    unsigned evaluate(unsigned x) const override
    {
        return x * 3 + 1;
    }
};

struct Constant : Node {
    unsigned value;
    explicit Constant(unsigned value) : value(value)
    {
    }
    unsigned evaluate(unsigned) const override
    {
        return value;
    }
};

template <char sign> struct Operation : Node {
    Tree left, right;
    Operation(Tree left, Tree right) : left(std::move(left)), right(std::move(right))
    {
    }
    unsigned evaluate(unsigned x) const override
    {
        unsigned a = left->evaluate(x), b = right->evaluate(x);
        return sign == '+' ? a + b : sign == '-' ? a - b : a ^ b;
    }
};

static Tree grow(unsigned depth, unsigned seed)
{
    if (depth == 0)
        return seed % 2 ? Tree(new Variable) : Tree(new Constant(seed));
    Tree left = grow(depth - 1, seed * 5 + 1), right = grow(depth - 1, seed * 7 + 2);
    if (seed % 3 == 0)
        return Tree(new Operation<'+'>(std::move(left), std::move(right)));
    if (seed % 3 == 1)
        return Tree(new Operation<'-'>(std::move(left), std::move(right)));
    return Tree(new Operation<'^'>(std::move(left), std::move(right)));
}

int main(int argc, char **argv)
{
    unsigned rounds = argc > 1 ? (unsigned)strtoul(argv[1], nullptr, 10) : 100, sum = 0;
    Tree tree = grow(4, 1);
    for (unsigned x = 0; x < rounds * 25000; x++)
        sum = sum * 31 + tree->evaluate(x);
    printf("%u\n", sum);
}
