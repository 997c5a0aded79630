// Loops, a jump table, indirect calls and exceptions, for profiles that lie about them.
#include <cstdio>

#define NOINLINE __attribute__((noinline))

static unsigned long guards;

struct Guard {
    ~Guard()
    {
        guards++;
    }
};

static NOINLINE unsigned long twice(unsigned long value)
{
    return 2 * value;
}

static NOINLINE unsigned long checked(unsigned long value)
{
    if (value % 13 == 0)
        throw value;
    return twice(value + 1);
}

unsigned long (*handlers[])(unsigned long) = {twice, checked};

static NOINLINE unsigned long step(unsigned long value, unsigned choice)
{
    Guard guard;
    switch (choice % 7) {
    case 0:
        return value ^ value >> 7;
    case 1:
        return handlers[value >> 3 & 1](value) + 1;
    case 2:
        for (unsigned i = 0; i < choice % 11; i++)
            value = value * 31 + i;
        return value;
    case 3:
        return choice > 3 ? step(value + 5, choice / 2) * 3 : value;
#ifdef LATER
    case 4:
        return value & 4 ? checked(value) : value / 3;
#endif
    case 5:
        return value - choice;
    default:
        return value + 77;
    }
}

int main()
{
    unsigned long value = 1;
    for (unsigned i = 0; i < 2000; i++) {
        try {
            value = step(value, i);
        } catch (unsigned long thrown) {
            value = thrown + 9;
        }
    }
    std::printf("%lu %lu\n", value, guards);
}
