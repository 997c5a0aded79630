/* Lines for a debugger to stop at. With an argument it takes paths that it otherwise never does. */
#include <stdio.h>

#define APART __attribute__((noinline))

static volatile long sink;
static int rounds = 6;

static inline __attribute__((always_inline)) long mix(long value)
{
    sink = value;
    return value * 31 + sink;
}

static APART void note(long value)
{
    sink += value;
}

/* Its second line and its inlined call start within five bytes of the entry. */
static inline __attribute__((always_inline)) long twice(long value)
{
    note(value);
    return value * 2;
}

static APART long early(long value)
{
    long result = twice(value);
    return result + value;
}

static APART long tiny(long value)
{
    return value;
}

static APART long work(long count, int is_unusual)
{
    long total = 0;
    for (long i = 0; i < count; i++) {
        if (is_unusual && i % 2) {
            note(total); /* cold */
            total += mix(i);
            continue;
        }
        total ^= mix(total + i);
        note(i); /* hot */
    }
    return total;
}

static APART long choose(int kind, long value)
{
    switch (kind) {
    case 0:
        note(value);
        return value + 1;
    case 1:
        return mix(value);
    case 2:
        sink = value * 7;
        break;
    case 3:
        sink ^= value;
        return 5;
    case 4:
        return early(value) - 2;
    default:
        sink = -value;
    }
    return sink;
}

static APART long interpret(const unsigned char *code)
{
    static const void *const steps[] = {&&add, &&shift, &&stop};
    long value = sink % 2;
    goto *steps[*code++];
add:
    value += 3;
    sink = value;
    goto *steps[*code++];
shift:
    value <<= 1;
    sink = value;
    goto *steps[*code++];
stop:
    return value;
}

static long (*volatile pointers[])(long) = {early, tiny};
static unsigned char program[] = {0, 1, 0, 0, 1, 2};

int main(int argc, char **argv)
{
    long total = work(rounds, argc > 1);
    for (int i = 0; i < rounds; i++) {
        total += choose(argc > 1 ? i : 3 + i % 2, total % 100);
        total += pointers[i % 2](i);
    }
    program[0] = argv[0] == NULL;
    total += interpret(program);
    printf("%ld\n", total);
    return 0;
}
