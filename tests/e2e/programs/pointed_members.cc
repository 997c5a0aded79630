/* pointed_members.cc - virtual calls, pointers to members, and an exception from behind one. */
#include "pointed.h"

struct Shape {
    long size = 3;
    APART long twice(long by) const
    {
        return 2 * size + by * 77;
    }
    APART long thrice(long by) const
    {
        return 3 * size + by * 99;
    }
    virtual long area(long by) const
    {
        return by * size + 1000;
    }
};

struct Square : Shape {
    long area(long by) const override
    {
        if (by == 50)
            throw 7L;
        return by * size * size;
    }
};

using Member = long (Shape::*)(long) const;

APART static long apply(const Shape *shape, Member member, long by)
{
    try {
        return (shape->*member)(by) + (member == &Shape::thrice);
    } catch (long thrown) {
        return thrown;
    }
}

static long by_pointer(long value)
{
    return value * 1234567 + (value >> 2);
}

Member members[] = {&Shape::twice, &Shape::thrice, &Shape::area};
long (*volatile pointer)(long) = by_pointer;

int main()
{
    Shape shape;
    Square square;
    long sum = 0;
    for (long round = 0; round < 100; round++)
        for (Member member : *(decltype(&members))hidden(members))
            sum += apply((Shape *)hidden(&shape), member, round) +
                   apply((Shape *)hidden(&square), member, round) + pointer(round);
    printf("%ld\n", sum);
    show("by_pointer", (void *)pointer);
    show("twice", *(void **)hidden(&members[0]));
    show("area", **(void ***)hidden(&square));
}
