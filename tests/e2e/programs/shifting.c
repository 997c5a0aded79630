/* shifting ROUNDS PERCENT: calls choose() ROUNDS times, which goes on to left() in PERCENT of them
 * and to right() in the rest. With -DLATER it is a later build, whose branch is turned round. */
#include <stdlib.h>

#define APART __attribute__((noinline, used))

static volatile int sink;

APART void left(void)
{
    sink += 1;
}

APART void right(void)
{
    sink *= 3;
}

APART void steady(void)
{
    for (int i = 0; i < 100; i++)
        sink ^= i;
}

#ifdef LATER
APART void novel(void)
{
    sink -= 5;
}
#define EXPECTED 0
#else
#define EXPECTED 1
#endif

APART void choose(int goes_left)
{
    if (__builtin_expect(goes_left != 0, EXPECTED)) {
        left();
    } else {
        right();
    }
    sink++;
}

int main(int argc, char **argv)
{
    if (argc != 3)
        return 2;
    int rounds = atoi(argv[1]), percent = atoi(argv[2]);
    for (int i = 0; i < rounds; i++)
        choose(i % 100 < percent);
    steady();
#ifdef LATER
    novel();
#endif
    return 0;
}
