/* helped.c - a program that relies on odd things of a library, and with -DHELPER that library. The
 * argument names a case. */
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>

enum { ROUNDS = 1000, PAGE = 4096 };

void overwrite(const void *place, char byte);
int answer(void);

#ifdef HELPER
void overwrite(const void *place, char byte)
{
    char *page = (char *)place - (uintptr_t)place % PAGE;
    mprotect(page, PAGE, PROT_READ | PROT_WRITE | PROT_EXEC);
    *(char *)place = byte;
    mprotect(page, PAGE, PROT_READ | PROT_EXEC);
}

#define EXPORTED(name, code)                                                                       \
    __asm__(".text; .p2align 4; .globl " #name "; .type " #name ", @function; " #name              \
            ": .cfi_startproc; " code "; ret; .cfi_endproc; .size " #name ", . - " #name)

EXPORTED(answer, "mov $1, %eax");
EXPORTED(takes_r11, "lea 1000(%r11), %rax");
#else
#define LOCAL(name, code)                                                                          \
    __asm__(".text; .p2align 4; " #name ": .cfi_startproc; " code "; ret; .cfi_endproc");          \
    __attribute__((visibility("hidden"))) long name(long)

LOCAL(setting, "movzbl constant(%rip), %eax");
LOCAL(lends_r11, "mov %rdi, %r11; test %r11, %r11; js 1f; jmp *takes_r11@GOTPCREL(%rip); 1:");
LOCAL(is_small, "cmp $500, %rdi; mov $0, %eax");
LOCAL(reads_flags, "lea is_small(%rip), %rax; call *%rax; setb %al");

__asm__(".section .rodata; constant: .byte 5; .text");
__attribute__((visibility("hidden"))) extern const char constant[];

static long call_answer(long round)
{
    return answer() + round;
}

int main(int argc, char **argv)
{
    const char *name = argc > 1 ? argv[1] : "";
    long (*volatile step)(long) = !strcmp(name, "constant") ? setting
                                  : !strcmp(name, "r11")    ? lends_r11
                                  : !strcmp(name, "flags")  ? reads_flags
                                                            : call_answer;
    overwrite(constant, 7);
    if (!strcmp(name, "patch")) {
        overwrite((char *)answer + 1, 2);
        if (puts("waiting") < 0 || fflush(stdout) || getchar() == EOF)
            return 1;
    }
    long sum = 0;
    for (long round = 0; round < ROUNDS; round++)
        sum += step(round);
    printf("%ld\n", sum);
}
#endif
