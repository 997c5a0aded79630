/* A library points GS at memory of its own, which nothing then writes to. */
#include <asm/prctl.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <unistd.h>

void take_gs(void);
int is_untouched(void);

#ifdef LIBRARY
enum { WORDS = 1 << 20 };
static long area[WORDS];

void take_gs(void)
{
    syscall(SYS_arch_prctl, ARCH_SET_GS, area);
}

int is_untouched(void)
{
    long bits = 0;
    for (int i = 0; i < WORDS; i++)
        bits |= area[i];
    return !bits;
}
#else
int main(void)
{
    take_gs();
    for (volatile int i = 0; i < 100; i++)
        continue;
    puts(is_untouched() ? "untouched" : "written to");
}
#endif
