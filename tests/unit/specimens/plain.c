/* A constructor, an alias, a relocated function pointer, an import and a USDT probe. */
#include <stdlib.h>

static int started;

__attribute__((constructor)) static void construct(void)
{
    started = getenv("PATH") != NULL;
}

int __answer(void)
{
    __asm__ volatile("probe_site: nop\n"
                     ".pushsection .note.stapsdt, \"\", @note\n"
                     ".balign 4\n"
                     ".long 8, 2f - 1f, 3\n"
                     ".asciz \"stapsdt\"\n"
                     "1: .quad probe_site, 0, 0\n"
                     ".asciz \"specimen\", \"answer\", \"\"\n"
                     "2: .balign 4\n"
                     ".popsection");
    return started;
}

int answer(void) __attribute__((alias("__answer")));

int (*pointer)(void) = answer;

int main(void)
{
    return pointer() - 1;
}
