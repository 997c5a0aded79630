/* Runs the code of steered.S until its input ends, and checks every result. Each line of input
 * switches to the other phase. It prints its pid first, and its calls of awkward last. */
#include <hone/marks.h>
#include <poll.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum { INPUTS = 8, ROUNDS = 100, PAGE = 4096 };

unsigned walk(unsigned input), awkward(unsigned input);

static unsigned long awkward_calls;

static __attribute__((noinline)) unsigned first_phase(void)
{
    unsigned sum = 0;
    for (unsigned i = 0; i < INPUTS; i++, awkward_calls++)
        sum = sum * 31 + walk(i) + awkward(i);
    return sum;
}

static __attribute__((noinline, aligned(PAGE))) void second_phase(void)
{
    for (volatile int i = 0; i < PAGE; i++)
        continue;
}

void marked(void)
{
    if (getpid() == 1)
        HONE_POINT("init");
    sync();
}

int main(void)
{
    unsigned expected = first_phase();
    bool is_first = true;
    printf("%d %u\n", getpid(), expected);
    fflush(stdout);
    for (char byte = 0;; byte = 0) {
        for (int i = 0; i < ROUNDS; i++)
            if (!is_first)
                second_phase();
            else if (first_phase() != expected)
                abort();
        if (poll(&(struct pollfd){STDIN_FILENO, POLLIN, 0}, 1, 0) > 0 &&
            read(STDIN_FILENO, &byte, 1) == 0)
            break;
        is_first ^= byte == '\n';
    }
    printf("%lu\n", awkward_calls);
    return 0;
}
