/* alike.c - functions that are equal, or nearly so, and functions with rare and unused code that
 * is. With an argument it takes the paths that a training run without one does not. */
#include "pointed.h"

typedef unsigned long Word;

#define MIX(value) ((value) = ((value) ^ (value) >> 29) * 0x9e3779b97f4a7c15U)

#define LEAF(name, ...)                                                                            \
    APART static Word name(Word value)                                                             \
    {                                                                                              \
        MIX(value), MIX(value), MIX(value), MIX(value);                                            \
        return __VA_ARGS__;                                                                        \
    }

static volatile Word one = 1, two = 2;

LEAF(equal_1, value + 5)
LEAF(equal_2, value + 5)
LEAF(taken_1, value + 6)
LEAF(taken_2, value + 6)
LEAF(jumping_1, equal_1(value))
LEAF(jumping_2, equal_2(value))
LEAF(reading_1, value + one)
LEAF(reading_2, value + two)

APART static const char *name_caller(void)
{
    Dl_info info;
    return dladdr(__builtin_return_address(0), &info) ? info.dli_sname : NULL;
}

#define CALLER(name)                                                                               \
    APART const char *name(void)                                                                   \
    {                                                                                              \
        return hidden((void *)name_caller());                                                      \
    }

CALLER(calling_1)
CALLER(calling_2)

#define STIR(value) __asm__ volatile(".rept 8; rol $7, %0; add $3, %0; .endr" : "+r"(value))

#define WITH_TAIL(name, factor)                                                                    \
    APART static Word name(Word value, int is_untrained)                                           \
    {                                                                                              \
        if (is_untrained) {                                                                        \
            STIR(value);                                                                           \
            return value;                                                                          \
        }                                                                                          \
        return value * (factor);                                                                   \
    }

WITH_TAIL(with_tail_1, 1001)
WITH_TAIL(with_tail_2, 1003)

/* A compiler would merge these two itself. */
APART static Word with_twins(Word value, int way)
{
    __asm__(".irp way, 1, 2\n"
            "    cmp $\\way, %1\n"
            "    jne 1f\n"
            "    .rept 8; rol $7, %0; add $3, %0; .endr\n"
            "    jmp 2f\n"
            "1:  add $9, %0\n"
            ".endr\n"
            "2:"
            : "+&r"(value)
            : "r"(way));
    return value;
}

APART Word with_rare_code(Word value, long round)
{
    if (round == 5) {
        STIR(value);
        puts(name_caller());
    }
    return MIX(value);
}

Word (*volatile taken[])(Word) = {taken_1, taken_2};

int main(int argc, char **argv)
{
    (void)argv;
    Word sum = 1;
    for (long round = 0; round < 20000; round++) {
        int way = argc > 1 ? (int)(round % 3) : 0;
        sum += equal_1(sum) + equal_2(sum + 1) + jumping_1(sum) + jumping_2(sum + 2);
        sum += reading_1(sum) + reading_2(sum) + taken[0](sum) + taken[1](sum + 3);
        sum += with_tail_1(sum, way) + with_tail_2(sum, way) + with_twins(sum, way);
        sum += with_rare_code(sum, round);
    }
    printf("%lu %s %s %d %d\n", sum, calling_1(), calling_2(),
           hidden((void *)taken[0]) == hidden((void *)taken[1]),
           hidden((void *)taken[1]) == hidden((void *)taken_2));
    show("taken_1", (void *)taken[0]);
    show("taken_2", (void *)taken[1]);
    return 0;
}
