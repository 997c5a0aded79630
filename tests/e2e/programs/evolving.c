/* A program in two versions. The second has new code and new fields, and lacks a function. */
#include <stdio.h>
#include <stdlib.h>

#ifndef VERSION
#define VERSION 1
#endif

#define NOINLINE __attribute__((noinline))
/* Keeps a branch from becoming a conditional move. */
#define VISIBLE(value) __asm__ volatile("" : "+r"(value))

typedef struct {
#if VERSION > 1
    unsigned long audits[3];
#endif
    unsigned long sum, odd, rare;
} State;

static NOINLINE void note_rare(State *state, unsigned long value)
{
    for (int i = 0; i < 3; i++) {
        VISIBLE(value);
        state->rare = state->rare * 31 + value;
    }
}

#if VERSION > 1
static NOINLINE void audit(State *state, unsigned long value)
{
    state->audits[value % 3] += value;
}
#endif

static NOINLINE unsigned long scramble(unsigned long value)
{
    for (int round = 0; round < 6; round++) {
        VISIBLE(value);
        value = (value ^ value >> 29) * 0xbf58476d1ce4e5b9;
    }
    return value;
}

static NOINLINE void step(State *state, unsigned long value)
{
    value = scramble(value);
#if VERSION > 1
    if (value % 1009 == 5)
        audit(state, value);
#endif
    if (value % 97 != 0) {
        VISIBLE(value);
        state->sum += value >> 3;
    } else {
        note_rare(state, value);
    }
    if (value >> 60 != 0) {
        VISIBLE(value);
        state->odd ^= scramble(value + 77);
    }
}

#if VERSION == 1
static NOINLINE double retired(double x)
{
    for (int i = 0; i < 2000; i++)
        x = x * 0.999 + 1 / (x + 2);
    return x;
}
#endif

int main(int argc, char **argv)
{
    State state = {0};
    unsigned long count = argc > 1 ? strtoul(argv[1], NULL, 10) : 100000;
#if VERSION == 1
    state.sum = (unsigned long)retired(argc);
#endif
    for (unsigned long i = 0; i < count; i++)
        step(&state, i);
    printf("%lu %lu %lu\n", state.sum, state.odd, state.rare);
    return 0;
}
