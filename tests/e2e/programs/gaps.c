/* Is built with no unwind tables, and with the assembly of gaps.py. */
#include <stdint.h>
#include <stdio.h>

enum { ROUNDS = 1000 };

extern uint64_t (*steps[])(uint64_t), (*readers[])(void);

uint64_t digest(const uint8_t *bytes, int size);
uint64_t interpret(const uint8_t *code, uint64_t value);

uint64_t digest(const uint8_t *bytes, int size)
{
    uint64_t sum = 0;
    while (size--)
        sum = sum * 257 + *bytes++;
    return sum;
}

/* Data points to its labels as it does to functions, and only some of them are aligned. */
__attribute__((noinline)) uint64_t interpret(const uint8_t *code, uint64_t value)
{
    static void *const labels[] = {&&triple, &&store, &&load, &&rotate, &&end};
    volatile uint64_t cells[4] = {value, value + 1, value + 2, value + 3};
    goto *labels[*code++];
triple:
    value = value * 3 + cells[value & 3];
    goto *labels[*code++];
store:
    cells[value & 3] = value;
    value ^= value >> 7;
    goto *labels[*code++];
load:
    value += cells[1] * 5;
    goto *labels[*code++];
rotate:
    value = (value << 9 | value >> 55) + cells[0];
    goto *labels[*code++];
end:
    return value + cells[2];
}

int main(void)
{
    uint64_t value = 1;
    uint8_t code[] = {0, 1, 2, 3, 1, 0, 2, 3, 4};
    for (int i = 0; steps[i]; i++)
        value = steps[i](value);
    for (int i = 0; i < ROUNDS; i++) {
        code[i & 7] = value >> 9 & 3;
        value = interpret(code, value);
    }
    printf("%lx\n", value);
    for (int i = 0; readers[i]; i++)
        printf("%d: %lx\n", i, readers[i]());
    return 0;
}
