// Calls import_provider.cc and the C library from hot places, and single-steps such calls to see
// their way. import_host.c gives the commands:
//   check    prints "CALLER RESULT WAY" for each of the callers
//   rewrite  the same, while each slot leads to an impostor
//   unwind   throws, and takes backtraces, through the calls
#include <link.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <cstdio>
#include <cstring>
#include <stdexcept>

extern "C" {
long framed(long x), leaf(long x), chosen(long x), aged(long x);
void obey(const char *command);
extern __attribute__((visibility("hidden"))) char __ehdr_start[];
}
__asm__(".symver aged, aged@OLD");

#define SEPARATE static __attribute__((noipa))

enum { ROUNDS = 50000, TRAP_FLAG = 0x100, PAGE = 4096, LONGEST_INSTRUCTION = 15, PADDING = 0x67 };

static const char *volatile word = "word";

SEPARATE long call_framed(long x)
{
    return framed(x) + 1;
}

SEPARATE long jump_framed(long x)
{
    return framed(x);
}

SEPARATE long call_leaf(long x)
{
    return leaf(x) + 1;
}

SEPARATE long jump_leaf(long x)
{
    return leaf(x);
}

SEPARATE long call_chosen(long x)
{
    return chosen(x) + 1;
}

SEPARATE long call_aged(long x)
{
    return aged(x) + 1;
}

SEPARATE long call_strlen(long x)
{
    return (long)strlen(word) + x;
}

SEPARATE long call_errno(long x)
{
    return errno = (int)x;
}

extern "C" {
SEPARATE long tripled(long x)
{
    return 3 * x;
}

static long (*choose_own())(long)
{
    return tripled;
}

static long own(long x) __attribute__((ifunc("choose_own")));
}

// Its slot has no symbol.
SEPARATE long call_own(long x)
{
    return own(x) + 1;
}

// A convention of the program's own, which keeps a value in the register that guards use.
extern "C" __attribute__((visibility("hidden"))) long keep_r11(long x);
__asm__(".text; .type keep_r11, @function\n"
        "keep_r11: .cfi_startproc; push %rax; .cfi_adjust_cfa_offset 8\n"
        "mov %rdi, %r11; call *sparing@GOTPCREL(%rip); add %r11, %rax\n"
        "pop %rcx; .cfi_adjust_cfa_offset -8; ret; .cfi_endproc; .size keep_r11, . - keep_r11");

static const struct Caller {
    const char *name, *import;
    long (*function)(long);
} CALLERS[] = {
    {"call_framed", "framed", call_framed}, {"jump_framed", "framed", jump_framed},
    {"call_leaf", "leaf", call_leaf},       {"jump_leaf", "leaf", jump_leaf},
    {"call_chosen", "chosen", call_chosen}, {"call_aged", "aged", call_aged},
    {"call_strlen", "strlen", call_strlen}, {"call_errno", "__errno_location", call_errno},
    {"keep_r11", "sparing", keep_r11},      {"call_own", "", call_own},
};

static char *bias()
{
    return ((ElfW(Ehdr) *)__ehdr_start)->e_type == ET_DYN ? __ehdr_start : nullptr;
}

static ElfW(Addr) dynamic_value(long tag)
{
    const ElfW(Dyn) *entry = _DYNAMIC;
    while (entry->d_tag && entry->d_tag != tag)
        entry++;
    return entry->d_un.d_ptr;
}

static void **slot_of(const char *name)
{
    auto *symbols = (const ElfW(Sym) *)dynamic_value(DT_SYMTAB);
    auto *names = (const char *)dynamic_value(DT_STRTAB);
    const long tables[][2] = {{DT_JMPREL, DT_PLTRELSZ}, {DT_RELA, DT_RELASZ}};
    for (const auto &tags : tables) {
        auto *table = (const ElfW(Rela) *)dynamic_value(tags[0]);
        for (size_t i = 0; i < dynamic_value(tags[1]) / sizeof *table; i++)
            if (strcmp(names + symbols[ELF64_R_SYM(table[i].r_info)].st_name, name) == 0 &&
                (*name || ELF64_R_TYPE(table[i].r_info) == R_X86_64_IRELATIVE))
                return (void **)(bias() + table[i].r_offset);
    }
    _exit(2);
}

static struct {
    greg_t entry, last_place, last_stack;
    const char *volatile way;
    int calls;
} steps;

// The first call is to the caller itself.
static void at_step(int, siginfo_t *, void *context)
{
    const greg_t *registers = ((ucontext_t *)context)->uc_mcontext.gregs;
    greg_t place = registers[REG_RIP], stack = registers[REG_RSP];
    bool has_called = stack == steps.last_stack - 8 &&
                      (size_t)(*(greg_t *)stack - steps.last_place - 1) < LONGEST_INSTRUCTION;
    if (has_called && ++steps.calls == 2)
        steps.way = *(unsigned char *)steps.last_place == PADDING ? "direct" : "cell";
    if (place == steps.entry)
        steps.way = "entry";
    steps.last_place = place;
    steps.last_stack = stack;
}

SEPARATE void toggle_steps()
{
    __asm__ volatile("pushfq; xorq %0, (%%rsp); popfq" : : "i"(TRAP_FLAG) : "memory", "cc");
}

SEPARATE void show(const Caller &caller)
{
    struct sigaction action = {};
    action.sa_sigaction = at_step;
    action.sa_flags = SA_SIGINFO;
    sigaction(SIGTRAP, &action, nullptr);
    steps = {(greg_t)*slot_of(caller.import), 0, 0, "no-call", 0};
    toggle_steps();
    long result = caller.function(7);
    const char *way = steps.way;
    toggle_steps();
    printf("%s %ld %s\n", caller.name, result, way);
}

SEPARATE void check(const Caller &caller)
{
    unsigned long sum = 0;
    for (long i = 0; i < ROUNDS; i++)
        sum = sum * 3 + (unsigned long)caller.function(i);
    printf("sum %lu -\n", sum);
    show(caller);
}

SEPARATE long impostor(long)
{
    return 42;
}

SEPARATE void rewrite(const Caller &caller)
{
    void **slot = slot_of(caller.import), *real = *slot;
    if (caller.function == call_errno)
        return;
    mprotect((char *)slot - (size_t)slot % PAGE, PAGE, PROT_READ | PROT_WRITE);
    *slot = (void *)impostor;
    show(caller);
    *slot = real;
}

SEPARATE void unwind(const Caller &caller)
{
    if (strcmp(caller.import, "framed") != 0 && strcmp(caller.import, "leaf") != 0)
        return;
    try {
        printf("frames %ld -\n", caller.function(-2));
        caller.function(-1);
    } catch (const std::out_of_range &error) {
        printf("caught %s -\n", error.what());
    }
}

void obey(const char *command)
{
    for (const Caller &caller : CALLERS)
        (*command == 'c' ? check : *command == 'r' ? rewrite : unwind)(caller);
}
