/* build: gcc -O1 -fno-inline */
/* with: skip-jumps,order-blocks */
/* Each plug-in has long code that sets it up once, and a short hook that runs all the time. In the
 * source's order, every hook lies on a page of its own, and all compete for a few sets of
 * the cache. */
#include <stdio.h>
#include <stdlib.h>

enum { EVENTS = 8000 };

static unsigned long state[8], calls[16];

#define PLUGIN(n)                                                                                  \
    static void set_up_##n(void)                                                                   \
    {                                                                                              \
        __asm__(".rept 450; xorq $0x12345 + " #n ", %0; rolq $1, %0; .endr" : "+r"(state[n % 8])); \
    }                                                                                              \
    static void hook_##n(unsigned long event)                                                      \
    {                                                                                              \
        state[n % 8] += event ^ n;                                                                 \
        calls[n % 16] += n;                                                                        \
    }
#define SET_UP(n) set_up_##n();
#define HOOK(n) hook_##n(event);

#define EACH_4(step, n) step(n##0) step(n##1) step(n##2) step(n##3)
#define EACH_16(step, n) EACH_4(step, n##0) EACH_4(step, n##1) EACH_4(step, n##2) EACH_4(step, n##3)
#define EACH_48(step, n) EACH_16(step, n##0) EACH_16(step, n##1) EACH_16(step, n##2)
#define EACH(step) EACH_48(step, 1) EACH_48(step, 2)

EACH(PLUGIN)

static void dispatch(unsigned long event)
{
    EACH(HOOK)
}

int main(int argc, char **argv)
{
    unsigned long sum = 0;
    EACH(SET_UP)
    for (long event = (argc > 1 ? atol(argv[1]) : 1) * EVENTS; event > 0; event--)
        dispatch(event);
    for (int i = 0; i < 8; i++)
        sum = sum * 31 + state[i] + calls[i];
    printf("%lu\n", sum);
    return 0;
}
