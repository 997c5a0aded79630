// Virtual calls, a constructor, a template and a local function, with known counts.
#include <cstdlib>

#define APART __attribute__((noinline))

volatile int sink;

struct Shape {
    virtual int area(int scale) const = 0;
};

struct Square : Shape {
    APART Square();
    APART int area(int scale) const override;
};

struct Circle : Shape {
    APART int area(int scale) const override;
};

Square::Square()
{
    sink++;
}

int Square::area(int scale) const
{
    return scale * scale;
}

int Circle::area(int scale) const
{
    return 3 * scale * scale;
}

template <int PERIOD> inline void sometimes(int i)
{
    if (i % PERIOD == 0)
        sink += PERIOD;
}

APART static void local(int i)
{
    sometimes<8>(i);
    sink++;
}

APART void measure(const Shape *shape, int i)
{
    sink = shape->area(i);
    sink++;
}

int main(int, char **argv)
{
    int rounds = std::atoi(argv[1]);
    Circle circle;
    for (int i = 0; i < rounds; i++) {
        Square square;
        const Shape *volatile shapes[] = {&square, &circle};
        measure(shapes[i % 20 == 0], i);
        local(i);
    }
}
