/* pointed.c - takes the addresses of functions in many ways, and compares them. With an argument it
 * also runs code that a training run without one leaves in place. */
#include "pointed.h"

#include <string.h>

typedef long Step(long);

#define STEP(name, factor)                                                                         \
    APART __attribute__((used)) static long name(long value)                                       \
    {                                                                                              \
        return value * (factor) + (value >> 3);                                                    \
    }

STEP(first, 11)
STEP(plain, 13)
STEP(untrained, 17)
/* clang-format off */
__attribute__((aligned(64))) STEP(tagged, 19)
STEP(self_relative, 23)
STEP(packed_relative, 29)
STEP(row_start, 31)
STEP(row_next, 37)
STEP(in_record, 41)
STEP(inspected, 43)
STEP(hidden_lea, 47)
STEP(with_addend, 53)
STEP(compared, 73)
__attribute__((section("own_section"))) STEP(in_section, 59)
__attribute__((patchable_function_entry(5))) STEP(patchable, 61)
__attribute__((patchable_function_entry(5, 5))) STEP(prefixed, 67)
STEP(last, 71)

#define NAMED(function) {#function, function}

static struct {
    const char *name;
    Step *volatile step;
} steps[] = {NAMED(first),           NAMED(plain),      NAMED(tagged),      NAMED(self_relative),
             NAMED(packed_relative), NAMED(row_start),  NAMED(row_next),    NAMED(in_record),
             NAMED(inspected),       NAMED(hidden_lea), NAMED(with_addend), NAMED(in_section),
             NAMED(patchable),       NAMED(prefixed),   NAMED(last),        NAMED(compared),
             NAMED(untrained)};
/* clang-format on */

enum { TRAINED = sizeof steps / sizeof *steps - 1, TAG = 63 };

static char *volatile tagged_by_loader = (char *)with_addend + 1;

__asm__(".pushsection .rodata\n"
        ".balign 4\n"
        "distances: .long 0, self_relative - .\n"
        "    .byte 0\n"
        "    .long packed_relative - .\n"
        ".balign 4\n"
        "row_header: .long 0, 0\n"
        "1:  .long row_start - 1b, row_next - 1b\n"
        "records: .long 7, 7, in_record - records\n"
        ".text\n"
        /* Decoding from the start takes the `lea` for a part of a constant. */
        "take_hidden: .cfi_startproc\n"
        "    jmp 1f\n"
        "    .byte 0x48, 0xb8\n"
        "1:  lea hidden_lea(%rip), %rax\n"
        "    ret\n"
        "    .cfi_endproc\n"
        /* One has padding after its end, and the other a function. */
        ".p2align 4; padded: .cfi_startproc; mov $1, %eax; ret; .cfi_endproc; 2:\n"
        ".p2align 4; tight: .cfi_startproc; mov $2, %eax; ret; .cfi_endproc\n"
        "next: .cfi_startproc; mov $3, %eax; ret; .cfi_endproc\n"
        ".data; .balign 8; bounds: .quad padded, 0, 2b, tight, next\n"
        ".popsection");

#define LOCAL __attribute__((visibility("hidden")))
LOCAL extern char distances[], row_header[], records[];
LOCAL extern char *bounds[];
LOCAL Step *take_hidden(void);

APART static const char *name_of(void *pointer)
{
    for (size_t i = 0; i <= TRAINED; i++)
        if (hidden((void *)steps[i].step) == pointer)
            return steps[i].name;
    return "nothing";
}

APART static void *follow(char *base, size_t offset)
{
    int32_t distance;
    memcpy(&distance, base + offset, sizeof distance);
    return base + distance;
}

/* Its `lea` lies under its patch. */
APART static void *take_plain(void)
{
    return (void *)plain;
}

APART static void run_untrained_code(void)
{
    printf("%s %s %ld\n", name_of(hidden((void *)plain)), name_of((void *)untrained),
           steps[TRAINED].step(9));
}

static volatile int constructions;

__attribute__((constructor)) static void construct(void)
{
    constructions++;
}

static void print_names(void)
{
    char *with_tag = hidden((char *)hidden((void *)tagged) + TAG);
    void *pointers[] = {hidden(take_plain()),
                        with_tag - ((uintptr_t)with_tag & TAG),
                        follow((char *)hidden(distances) + 4, 0),
                        follow((char *)hidden(distances) + 9, 0),
                        follow((char *)hidden(row_header) + 8, 0),
                        follow((char *)hidden(row_header) + 8, 4),
                        follow(hidden(records), 8),
                        (void *)take_hidden(),
                        tagged_by_loader - 1};
    for (size_t i = 0; i < sizeof pointers / sizeof *pointers; i++)
        puts(name_of(pointers[i]));
}

APART static unsigned byte_of_inspected(void)
{
    unsigned byte;
    __asm__("lea inspected(%%rip), %%rax; movzbl 12(%%rax), %0" : "=r"(byte) : : "rax");
    return byte;
}

static void print_sizes(void)
{
    char **ends = hidden(bounds);
    long sum = ((Step *)ends[0])(0) + ((Step *)ends[3])(0) + ((Step *)ends[4])(0);
    printf("%ld %td %td %s\n", sum, ends[2] - ends[0], ends[4] - ends[3],
           name_of((void *)compared));
}

extern char etext[], end[];

APART __attribute__((unused)) static int distance(Step *from, Step *to)
{
    (void)hidden(NULL);
    return (int)((char *)to - (char *)from);
}

APART static int looks_at_layout(void)
{
#if defined(ORDERS)
    return ((uintptr_t)steps[1].step > (uintptr_t)first) +
           ((uintptr_t)steps[1].step < (uintptr_t)last);
#elif defined(MEASURES)
    return (int)((char *)steps[1].step - (char *)first);
#elif defined(BOUNDS)
    return (char *)steps[1].step < etext;
#elif defined(PASSES_ON)
    return distance(hidden((void *)steps[1].step), last);
#elif defined(ENDS)
    return (char *)steps[1].step < end;
#elif defined(OFFSETS)
    char *table, *offset;
    __asm__("lea _GLOBAL_OFFSET_TABLE_(%%rip), %0; movabs $plain@GOTOFF, %1"
            : "=r"(table), "=r"(offset));
    return table + (intptr_t)offset == (char *)steps[1].step;
#else
    return 0;
#endif
}

int main(int argc, char **argv)
{
    (void)argv;
    unsigned long sum = 0;
    for (long round = 0; round < 100; round++)
        for (size_t i = 0; i < TRAINED; i++)
            sum += (unsigned long)steps[i].step(round);
    printf("%lu %d %d\n", sum, constructions, looks_at_layout());
    (void)hidden(byte_of_inspected() ? NULL : &sum);
    print_names();
    print_sizes();
    if (argc > 1)
        run_untrained_code();
    for (size_t i = 0; i <= TRAINED; i++)
        show(steps[i].name, (void *)steps[i].step);
    return 0;
}
