/* The passes on values, judged by the processor. Random functions work on a few registers, slots
 * and numbers, so that values often meet again. Each runs on many inputs, and all that it leaves
 * in registers and memory is compared; flags get there by branches, `set` and `cmov`. An argument
 * asks for that many programs. */
#include <stdio.h>
#include <string.h>

#include "passes/manager.h"
#include "rewrite/rewrite.h"
#include "specimen.h"

enum { FUNCTIONS = 120, BLOCKS = 8, INPUTS = 64, USED_REGISTERS = 6, FRAME_BYTES = 32 };

static uint64_t program_count = 4;

static const char *const REGISTERS[USED_REGISTERS][4] = {
    {"al", "ax", "eax", "rax"},  {"cl", "cx", "ecx", "rcx"},  {"dl", "dx", "edx", "rdx"},
    {"sil", "si", "esi", "rsi"}, {"r8b", "r8w", "r8d", "r8"}, {"dil", "di", "edi", "rdi"},
};

static const int64_t NUMBERS[] = {0,     0,     0,         1,         1,          2,
                                  3,     -1,    -2,        127,       128,        255,
                                  -128,  32767, 32768,     INT32_MAX, INT32_MIN,  UINT32_MAX,
                                  65535, 256,   INT64_MAX, INT64_MIN, 0x80000000, 0x100000000};

typedef enum { FRAME_BY_RSP, FRAME_BY_RBP, FRAME_ESCAPES, FRAME_KINDS } FrameKind;

typedef struct {
    FILE *out;
    uint64_t seed;
    FrameKind frame;
    int function, block;
    int register_count, usual_size;
    int size, chosen[3]; /* of the piece that is being written */
} Generator;

/* A, B and C are registers of the piece's size, and a, b and c the same in full; a digit before one
 * gives it another size. N is a number, S a slot, I one indexed by b, M shared memory, K constant
 * data, Q a condition, Z the size's suffix, and U pushing and popping. A piece that leaves flags
 * undefined ends with a comparison, which is =. */
static const char *const COMPARISONS[] = {
    "cmp A,B",  "cmp A,B",  "cmp N,A",  "cmp N,A",  "cmp N,A", "test A,A", "test A,A",
    "cmp $0,A", "test N,A", "test A,B", "cmpZ N,S", "cmp S,A", "cmp K,A",  "cmp A,M",
};

/* clang-format off */
static const char *const WORK[] = {
    "mov A,B", "mov A,B", "mov a,b", "mov 2A,2B", "mov N,A", "mov N,2A", "mov N,a", "xor 2A,2A",
    "mov A,A", "add A,B", "sub A,B", "and A,B", "or A,B", "xor A,B", "add N,A", "sub N,A",
    "and N,A", "or N,A", "xor N,A", "inc A", "dec A", "neg A", "not A", "adc A,B", "sbb A,A",
    "movzbl 0A,2B", "movzwl 1A,2B", "movsbl 0A,2B", "movsbq 0A,b", "movswq 1A,b", "movslq 2A,b",
    "movsbw 0A,1B", "cltq", "cwtl", "cqto", "mov %ah,%cl", "xor %dh,%dh", "xchg A,B", "bswap 2A",
    "lea 1(a),b", "lea -1(a),2B", "lea (a,b,4),c", "lea 3(a,b),2C", "lea (,a,8),1B", "lea (a),a",
    "setQ 0A", "setQ 0A; movzbl 0A,2A", "setQ 0A; test 0A,0A", "setQ 0A; cmp $1,0A",
    "setQ 0A; xor $1,0A", "cmovQ 2A,2B", "cmovQ a,b", "cmovQ S,a", "setQ S", "setQ M",
    "shl $1,A; =", "shr $3,A; test A,A; sete 0B; =", "sar $7,A; sets 0B; =", "shl $32,2A; =",
    "shl %cl,A; =", "shr %cl,A; =", "sar %cl,A; =", "imul 2A,2B; =", "imul $3,a,b; =",
    "imul S,a; =", "mul A; =", "rol $5,A; =", "bt $1,2A; setc 0B; =",
    "add N,A; test A,A", "sub A,B; test B,B; setle 0C", "dec A; cmp $0,A",
    "mov A,S", "mov A,S", "mov S,A", "mov S,A", "movZ N,S", "add S,A", "add A,S", "incZ S",
    "movzbl S,2A", "movslq S,a", "movq a,%xmm0; movups %xmm0,S", "mov 2A,2B; and $3,2B; mov C,I",
    "mov 2A,2B; and $3,2B; mov I,C", "mov A,M", "mov M,A", "add M,A", "movzbl M,2A",
    "mov K,A", "and K,A", "movsbq K,a", "{disp32} lea 4(a),b",
    "and $7,2A; lea constants(%rip),%r9; mov (%r9,a,8),%r11; mov (%r9,a,8),B",
    "call leaf; =", "U",
};
/* clang-format on */

static int pick(Generator *generator, size_t limit)
{
    return (int)specimen_random(&generator->seed, limit);
}

static int64_t pick_number(Generator *generator, int size)
{
    int64_t number = NUMBERS[pick(generator, pick(generator, 2) ? 8 : COUNT(NUMBERS))];
    return signed_field((const uint8_t *)&number, (uint8_t)(1 << MIN(size, 2)));
}

static const char *pick_condition(Generator *generator)
{
    static const char *const conditions[] = {"e",  "ne", "e", "ne", "b",  "ae", "be", "a", "l",
                                             "ge", "le", "g", "s",  "ns", "o",  "no", "p", "np"};
    return conditions[pick(generator, COUNT(conditions))];
}

static void write_slot(Generator *generator, int offset, const char *index)
{
    if (generator->frame == FRAME_BY_RBP && pick(generator, 8))
        fprintf(generator->out, "%d(%%rbp%s)", offset - FRAME_BYTES, index);
    else
        fprintf(generator->out, "%d(%%%s%s)", offset,
                generator->frame == FRAME_ESCAPES && pick(generator, 2) ? "r10" : "rsp", index);
}

static void write_stack_move(Generator *generator, const char *instruction, int growth)
{
    fprintf(generator->out, "%s\n", instruction);
    if (generator->frame != FRAME_BY_RBP)
        fprintf(generator->out, ".cfi_adjust_cfa_offset %d\n", growth);
}

static void write_pattern(Generator *generator, const char *pattern);

static void write_comparison(Generator *generator)
{
    write_pattern(generator, COMPARISONS[pick(generator, COUNT(COMPARISONS))]);
}

static void write_stack_work(Generator *generator)
{
    write_stack_move(generator, "push %rcx", 8);
    write_stack_move(generator, "sub $8,%rsp", 8);
    write_stack_move(generator, pick(generator, 2) ? "add $8,%rsp" : "lea 8(%rsp),%rsp", -8);
    write_stack_move(generator, pick(generator, 2) ? "pop %rdx" : "add $8,%rsp", -8);
    write_comparison(generator);
}

static void write_operand(Generator *generator, char letter)
{
    static const int offsets[] = {0, 0, 8, 8, 8, 4, 9, 16};
    char index[16];
    switch (letter) {
    case 'S':
        write_slot(generator, offsets[pick(generator, COUNT(offsets))], "");
        break;
    case 'I':
        snprintf(index, sizeof index, ",%%%s,4", REGISTERS[generator->chosen[1]][3]);
        write_slot(generator, 4, index);
        break;
    case 'M':
    case 'K':
        fprintf(generator->out, "%s+%d(%%rip)", letter == 'M' ? "shared" : "constants",
                4 * pick(generator, 3));
        break;
    case 'N':
        fprintf(generator->out, "$%lld", (long long)pick_number(generator, generator->size));
        break;
    case 'Q':
        fputs(pick_condition(generator), generator->out);
        break;
    case 'Z':
        fputc("bwlq"[generator->size], generator -> out);
        break;
    case 'U':
        write_stack_work(generator);
        break;
    case '=':
        write_comparison(generator);
        break;
    default:
        fputc(letter, generator->out);
    }
}

static bool is_whole_register(const char *at)
{
    return *at >= 'a' && *at <= 'c' && strchr(" ,(", at[-1]) && strchr(",);", at[1]);
}

static void write_pattern(Generator *generator, const char *pattern)
{
    generator->size = pick(generator, 3) ? generator->usual_size : pick(generator, 4);
    for (size_t i = 0; i < COUNT(generator->chosen); i++)
        generator->chosen[i] = pick(generator, (size_t)generator->register_count);
    for (const char *at = pattern; *at; at++) {
        bool is_sized = *at >= '0' && *at <= '2' && at[1] >= 'A' && at[1] <= 'C';
        int size = is_sized ? *at++ - '0' : generator->size;
        if (*at >= 'A' && *at <= 'C')
            fprintf(generator->out, "%%%s", REGISTERS[generator->chosen[*at - 'A']][size]);
        else if (at > pattern && is_whole_register(at))
            fprintf(generator->out, "%%%s", REGISTERS[generator->chosen[*at - 'a']][3]);
        else
            write_operand(generator, *at);
    }
    fputc('\n', generator->out);
}

/* Some pieces come twice, with the same choices. */
static void write_work(Generator *generator, uint64_t *echo)
{
    uint64_t next = generator->seed;
    bool repeats = *echo && pick(generator, 4) == 0;
    generator->seed = *echo = repeats ? *echo : generator->seed;
    write_pattern(generator, WORK[pick(generator, COUNT(WORK))]);
    generator->seed = repeats ? next + 1 : generator->seed;
}

/* r13 holds the backward jumps that are left. Each block's number goes into r14. */
static void write_block(Generator *generator, uint64_t *echo)
{
    FILE *out = generator->out;
    int function = generator->function, block = generator->block;
    fprintf(out, ".L%d_%d: lea %d(%%r14,%%r14,2),%%r14\n", function, block, block);
    for (int count = pick(generator, 6); count > 0; count--)
        write_work(generator, echo);
    if (block == BLOCKS - 1)
        return;
    if (pick(generator, 8) == 0)
        fprintf(out, "dec %%r13; jg .L%d_%d\n", function, pick(generator, (size_t)block + 1));
    if (pick(generator, 3))
        write_comparison(generator);
    fprintf(out, "j%s .L%d_%d\n", pick_condition(generator), function,
            block + 1 + pick(generator, (size_t)MIN(3, BLOCKS - 1 - block)));
}

static void write_function(Generator *generator)
{
    FILE *out = generator->out;
    uint64_t echo = 0;
    generator->frame = (FrameKind)pick(generator, FRAME_KINDS);
    generator->register_count = 2 + pick(generator, USED_REGISTERS - 1);
    generator->usual_size = pick(generator, 4) ? 2 + pick(generator, 2) : 0;
    fprintf(out, ".p2align 4; f%d: .cfi_startproc\n", generator->function);
    if (generator->frame == FRAME_BY_RBP)
        fputs("push %rbp; .cfi_def_cfa_offset 16; .cfi_offset %rbp,-16\n"
              "mov %rsp,%rbp; .cfi_def_cfa_register %rbp\n",
              out);
    write_stack_move(generator, "sub $32,%rsp", FRAME_BYTES);
    if (generator->frame == FRAME_ESCAPES)
        fputs("mov %rsp,%r10\n", out);
    for (int i = 0; i < FRAME_BYTES / 8; i++) {
        fprintf(out, "mov %%%s,", REGISTERS[i][3]);
        write_slot(generator, 8 * i, "");
        fputc('\n', out);
    }
    write_comparison(generator);
    for (generator->block = 0; generator->block < BLOCKS; generator->block++)
        write_block(generator, &echo);
    write_pattern(generator, "setQ %r11b");
    if (generator->frame == FRAME_BY_RBP)
        fputs("leave; .cfi_def_cfa %rsp,8\n", out);
    else
        write_stack_move(generator, "add $32,%rsp", -FRAME_BYTES);
    fputs("ret; .cfi_endproc\n", out);
}

/* With an argument, the program takes twice as many inputs. */
static void write_main(FILE *out)
{
    fprintf(out,
            ".globl main; main: .cfi_startproc; push %%rax; .cfi_adjust_cfa_offset 8\n"
            "imul $%d,%%edi,%%r12d; 1: lea results(%%rip),%%rbx; lea inputs(%%rip),%%r15\n"
            "imul $%d,%%r12,%%rax; add %%rax,%%r15; lea functions(%%rip),%%rbp\n"
            "2: mov $3,%%r13d; xor %%r14d,%%r14d; xor %%r11d,%%r11d\n",
            INPUTS, 8 * USED_REGISTERS);
    for (int i = 0; i < USED_REGISTERS; i++)
        fprintf(out, "mov %d(%%r15),%%%s\n", 8 * i, REGISTERS[i][3]);
    fputs("call *(%rbp)\n", out);
    for (int i = 0; i < USED_REGISTERS; i++)
        fprintf(out, "mov %%%s,%d(%%rbx)\n", REGISTERS[i][3], 8 * i);
    fputs("mov %r11,48(%rbx); mov %r14,56(%rbx); movups shared(%rip),%xmm0\n"
          "movups %xmm0,64(%rbx); add $80,%rbx; add $8,%rbp; cmpq $0,(%rbp); jne 2b\n"
          "mov $1,%edi; lea results(%rip),%rsi; mov %rbx,%rdx; sub %rsi,%rdx; call write@PLT\n"
          "dec %r12; jnz 1b; xor %edi,%edi; call exit@PLT; .cfi_endproc\n"
          ".p2align 4; leaf: .cfi_startproc; add %rcx,%rax; mov %esi,%edx; ret; .cfi_endproc\n",
          out);
}

static void write_numbers(Generator *generator, const char *label, int count)
{
    fprintf(generator->out, "%s:\n", label);
    while (count--)
        fprintf(generator->out, ".quad %lld\n",
                (long long)NUMBERS[pick(generator, pick(generator, 2) ? 8 : COUNT(NUMBERS))]);
}

static void build_program(uint64_t seed)
{
    Generator generator = {.out = fopen("random.s", "w"), .seed = seed * 0x9e3779b97f4a7c15};
    assert_non_null(generator.out);
    for (; generator.function < FUNCTIONS; generator.function++)
        write_function(&generator);
    write_main(generator.out);
    write_numbers(&generator, ".section .rodata; constants", 8);
    write_numbers(&generator, ".data; inputs", (2 * INPUTS + 1) * USED_REGISTERS);
    fputs("functions:\n", generator.out);
    for (int i = 0; i < FUNCTIONS; i++)
        fprintf(generator.out, ".quad f%d\n", i);
    fprintf(generator.out, ".quad 0; .bss; shared: .zero 16; results: .zero 80*%d\n", FUNCTIONS);
    assert_int_equal(fclose(generator.out), 0);
    specimen_run("gcc %s -z noexecstack random.s -o original && ./original more >expected",
                 seed % 2 ? "-pie" : "-no-pie");
}

static Profile train(const Module *module)
{
    InstrumentOptions options = {.mode = PROFILE_EXACT, .path = "/original"};
    Overlay overlay;
    RewriteSummary summary;
    Profile profile;
    Error err;
    expect(instrument_module(module, &options, &overlay, &summary, &err), "%s", err.message);
    specimen_install(module, &overlay, "counting");
    specimen_run("rm -f profile && HONE_PROFILE=profile ./counting >/dev/null");
    expect(profile_read(&profile, "profile", &err), "%s", err.message);
    return profile;
}

static void check_passes(const Module *module, const Profile *profile, const char *passes,
                         uint64_t seed)
{
    Pipeline pipeline;
    PassLog log = {0};
    Overlay overlay;
    RewriteSummary summary;
    Error err;
    expect(parse_pipeline(passes, &pipeline, &err), "%s", err.message);
    pipeline.verifies = true;
    expect(optimize_module(profile, module, profile->modules.items,
                           (OptimizeOptions){.pipeline = &pipeline, .log = &log}, &overlay,
                           &summary, &err),
           "%s", err.message);
    expect(pipeline.count > 1 || log.stats->changes >= FUNCTIONS / 30, "%s does little", passes);
    specimen_install(module, &overlay, "fast");
    specimen_run("./fast more | cmp - expected # program %llu, %s", (unsigned long long)seed,
                 passes);
    arena_free(&log.arena);
}

static void rewritten_functions_compute_the_same(void **state)
{
    (void)state;
    static const char *const pipelines[] = {
        "fold-branches",    "thread-jumps",         "propagate-constants",
        "propagate-copies", "reuse-values",         "remove-dead-code",
        "peepholes",        "values,values,layout", "all",
    };
    for (uint64_t seed = 1; seed <= program_count; seed++) {
        Module module;
        Error err;
        build_program(seed);
        expect(module_open(&module, "original", &err), "%s", err.message);
        Profile profile = train(&module);
        for (size_t i = 0; i < COUNT(pipelines); i++)
            check_passes(&module, &profile, pipelines[i], seed);
        profile_free(&profile);
        module_close(&module);
    }
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(rewritten_functions_compute_the_same)};
    program_count = argc > 1 ? strtoull(argv[1], NULL, 10) : program_count;
    return cmocka_run_group_tests(tests, specimens_enter, specimens_leave);
}
