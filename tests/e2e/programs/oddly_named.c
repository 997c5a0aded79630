/* oddly_named THREAD_NAME ROUNDS - a test replaces each name that starts with "odd" in the file. */
#include <hone/marks.h>
#include <stdlib.h>
#include <sys/prctl.h>

#define SEPARATE __attribute__((noinline))

static void *volatile kept;
static volatile long sum;

static inline __attribute__((always_inline)) void
odd_inlined_____________________________________(long i)
{
    sum += i % 3 ? i : -i;
}

SEPARATE void odd_function____________________________________(long rounds)
{
    HONE_INTERVAL("odd_mark________________________________________");
    kept = malloc(100);
    for (long i = 0; i < rounds; i++)
        odd_inlined_____________________________________(i);
}

/* It stays in place, since it looks at its own address. */
void odd_unmoved_____________________________________(void);
__asm__(".text; .type odd_unmoved_____________________________________, @function\n"
        "odd_unmoved_____________________________________: .cfi_startproc; call 1f\n"
        "1: pop %rax; ret; .cfi_endproc\n"
        ".size odd_unmoved_____________________________________, 7");

int main(int argc, char **argv)
{
    prctl(PR_SET_NAME, argv[1]);
    odd_unmoved_____________________________________();
    for (int i = 0; i < argc; i++)
        odd_function____________________________________(atol(argv[2]));
    return 0;
}
