/* Random programs that count their own blocks. Flags and the red zone are live nearly everywhere,
 * and all feed a hash. r12 holds that hash, r13 the backward jumps left, and r14 random bits. */
#include <stdio.h>
#include <string.h>

#include "profile/format.h"
#include "rewrite/rewrite.h"
#include "specimen.h"

enum { FUNCTIONS = 60, LEAVES = 8, BLOCKS = 16, ALL_BLOCKS = FUNCTIONS * BLOCKS, TABLE_SIZE = 4 };

typedef struct {
    FILE *out;
    uint64_t seed;
    bool is_pie;
    int block; /* numbered through the whole program */
} Generator;

static int pick(Generator *generator, size_t limit)
{
    return (int)specimen_random(&generator->seed, limit);
}

static int later_block(Generator *generator)
{
    return generator->block + 1 + pick(generator, (size_t)(BLOCKS - 1 - generator->block % BLOCKS));
}

static void write_work(Generator *generator)
{
    static const char *const pieces[] = {
        "adc %r14,%r12",
        "seto %al; sets %ah; movzwl %ax,%eax; lea (%rax,%r12,8),%rax; lea (%r12,%rax),%r12",
        "lea (%r12,%r12,2),%rax; cmovle %rax,%r12",
        "imul $0x5bd1e995,%r14,%r14; rol $23,%r14; add %r12,%r14",
        "mov -8(%rsp),%rax; mov %r12,-8(%rsp); lea (%r12,%rax,2),%r12",
        ".rept 20; lea 1(%r12),%r12; .endr",
    };
    int offset = (int)sizeof(uint64_t) * generator->block;
    fprintf(generator->out, "b%d: mov counts+%d(%%rip),%%r8; lea 1(%%r8),%%r8\n", generator->block,
            offset);
    fprintf(generator->out, "mov %%r8,counts+%d(%%rip)\n", offset);
    for (int count = pick(generator, 4); count > 0; count--)
        fprintf(generator->out, "%s\n", pieces[pick(generator, COUNT(pieces))]);
}

static void write_table_jump(Generator *generator)
{
    static const struct {
        const char *jump, *section, *entry, *anchor;
    } kinds[] = {
        {"movslq (%rdx,%rax,4),%rax; lea (%rdx,%rax),%rax; jmp *%rax", ".rodata", "long", "-1b"},
        {"mov (%rdx,%rax,8),%rax; jmp *%rax", ".data.rel.ro", "quad", ""},
        {"jmp *(%rdx,%rax,8)", ".data.rel.ro", "quad", ""},
        {"mov (%rdx,%rax,8),%rax; jmp *%rax", ".data", "quad", ""},
        {"jmp *(%rdx,%rax,8)", ".data", "quad", ""},
        {"jmp *1f(,%rax,8)", ".rodata", "quad", ""}, /* only at a fixed address */
    };
    int kind = pick(generator, COUNT(kinds) - generator->is_pie);
    fprintf(generator->out, "mov %%r14d,%%eax; and $%d,%%eax; lea 1f(%%rip),%%rdx; %s\n",
            TABLE_SIZE - 1, kinds[kind].jump);
    fprintf(generator->out, ".pushsection %s; .p2align 3; 1:\n", kinds[kind].section);
    for (int i = 0; i < TABLE_SIZE; i++)
        fprintf(generator->out, ".%s b%d%s\n", kinds[kind].entry,
                i ? later_block(generator) : generator->block + 1, kinds[kind].anchor);
    fprintf(generator->out, ".popsection\n");
}

/* Every kind of ending can lead to the next block, so all code is reached. */
static void write_ending(Generator *generator)
{
    static const char *const conditions[] = {"c", "s", "o", "p", "le", "a"};
    static const char *const calls[] = {"call *%rax", "call *-16(%rsp)"};
    static const char after_call[] = "cmp %r12,%r14; mov %r14,-8(%rsp)";
    FILE *out = generator->out;
    const char *condition = conditions[pick(generator, COUNT(conditions))];
    int block = generator->block, leaf = pick(generator, LEAVES);
    switch (pick(generator, block / BLOCKS < LEAVES ? 4 : 7)) {
    case 0:
    case 1:
        fprintf(out, "j%s b%d\n", condition, later_block(generator));
        break;
    case 2:
        fprintf(out, "mov %%r13,%%rcx; jrcxz b%d; lea -1(%%r13),%%r13; j%s b%d\n", block + 1,
                condition, block - pick(generator, (size_t)(block % BLOCKS + 1)));
        break;
    case 3:
        write_table_jump(generator);
        break;
    case 4:
        fprintf(out, "call f%d; %s\n", leaf, after_call);
        break;
    case 5:
        fprintf(out, "lea f%d(%%rip),%%rax; mov %%rax,-16(%%rsp); %s; %s\n", leaf,
                calls[pick(generator, COUNT(calls))], after_call);
        break;
    default:
        fprintf(out, "j%s f%d\n", condition, leaf);
    }
}

static void write_function(Generator *generator, int number)
{
    fprintf(generator->out, ".p2align 4; f%d: .cfi_startproc; cmp %%r12,%%r14\n", number);
    fprintf(generator->out, "mov %%r14,-8(%%rsp)\n");
    for (int i = 0; i < BLOCKS; i++) {
        generator->block = number * BLOCKS + i;
        write_work(generator);
        if (i + 1 < BLOCKS)
            write_ending(generator);
    }
    fprintf(generator->out, "ret; .cfi_endproc\n");
}

/* The program writes its counts and then its hash. Its arguments' number seeds the run. */
static void build_program(uint64_t seed, bool is_pie)
{
    Generator generator = {fopen("random.s", "w"), seed, is_pie, 0};
    FILE *out = generator.out;
    assert_non_null(out);
    for (int i = 0; i < FUNCTIONS; i++)
        write_function(&generator, i);
    fprintf(out, ".globl main; main: .cfi_startproc; push %%rax; .cfi_adjust_cfa_offset 8\n"
                 "mov %%edi,%%r14d; mov $1,%%r12d; mov $8,%%ebx; 2:\n");
    for (int i = 0; i < FUNCTIONS; i++)
        fprintf(out, "mov $9,%%r13d; call f%d; add %%r12,%%r14\n", i);
    fprintf(out,
            "sub $1,%%ebx; jnz 2b; mov %%r12,hash(%%rip); mov $1,%%edi; lea counts(%%rip),%%rsi\n"
            "mov $hash+8-counts,%%edx; call write@PLT; xor %%edi,%%edi; call exit@PLT\n"
            ".cfi_endproc; .bss; counts: .zero 8*%d; hash: .zero 8\n",
            ALL_BLOCKS);
    assert_int_equal(fclose(out), 0);
    specimen_run("gcc %s -z noexecstack random.s -o original", is_pie ? "-pie" : "-no-pie");
}

static uint64_t count_at(const ProfileModule *profile, uint64_t address)
{
    uint64_t count = 0;
    VEC_EACH (function, &profile->functions)
        VEC_EACH (block, &function->blocks) {
            uint64_t at = block->address;
            for (uint32_t i = 0; i < block->instruction_count; at += block->lengths[i++])
                count += at == address ? block->count : 0;
        }
    return count;
}

static void expect_own_counts(const Module *module, const ProfileModule *profile)
{
    uint64_t counts[ALL_BLOCKS];
    FILE *file = fopen("expected", "rb");
    assert_non_null(file);
    assert_int_equal(fread(counts, sizeof counts, 1, file), 1);
    fclose(file);
    int checked = 0;
    for (uint32_t i = 0; i < module->symbols.count; i++) {
        const Elf64_Sym *symbol = &module->symbols.items[i];
        const char *name = symbol_name(&module->symbols, symbol);
        if (name[0] != 'b' || !name[1] || name[1 + strspn(name + 1, "0123456789")])
            continue;
        expect(count_at(profile, symbol->st_value) == counts[strtoul(name + 1, NULL, 10)], "%s",
               name);
        checked++;
    }
    assert_int_equal(checked, ALL_BLOCKS);
}

static Profile count_in_mode(const Module *module, ProfileMode mode, bool paths)
{
    InstrumentOptions options = {.mode = mode, .paths = paths, .path = "/original"};
    Overlay overlay;
    RewriteSummary summary;
    Profile profile;
    Error err;
    expect(instrument_module(module, &options, &overlay, &summary, &err), "%s", err.message);
    specimen_install(module, &overlay, "counting");
    specimen_run("rm -f profile && ./original >expected && "
                 "HONE_PROFILE=profile ./counting >got && cmp got expected");
    expect(profile_read(&profile, "profile", &err), "%s", err.message);
    assert_true(profile.modules.count == 1 && profile.modules.items[0].mode == mode);
    return profile;
}

static void expect_counts_like(const ProfileFunction *function, const ProfileFunction *exact,
                               uint64_t most)
{
    assert_int_equal(function->blocks.count, exact->blocks.count);
    assert_int_equal(function->calls, MIN(exact->calls, most));
    for (uint32_t i = 0; i < exact->blocks.count; i++)
        assert_int_equal(function->blocks.items[i].count, MIN(exact->blocks.items[i].count, most));
    for (uint32_t i = 0; i < exact->edges.count; i++)
        assert_int_equal(function->edges.items[i].count, MIN(exact->edges.items[i].count, most));
    assert_int_equal(function->targets.count, most == 1 ? 0 : exact->targets.count);
}

/* With `to` NO_INDEX, the runs of the block. */
static uint64_t count_by_paths(const ProfileFunction *function, uint32_t from, uint32_t to)
{
    uint64_t count = 0;
    VEC_EACH (path, &function->paths)
        for (uint32_t i = 0; i < path->block_count; i++) {
            uint32_t next = i + 1 < path->block_count ? path->blocks[i + 1] : path->next;
            count += path->blocks[i] == from && (to == NO_INDEX || to == next) ? path->count : 0;
        }
    return count;
}

static void expect_paths_to_agree(const ProfileFunction *function)
{
    for (uint32_t i = 0; i < function->blocks.count; i++)
        assert_int_equal(count_by_paths(function, i, NO_INDEX), function->blocks.items[i].count);
    VEC_EACH (edge, &function->edges) {
        uint64_t count = 0;
        VEC_EACH (twin, &function->edges)
            count += twin->from == edge->from && twin->to == edge->to ? twin->count : 0;
        if (!function->blocks.items[edge->from].ends_paths)
            assert_int_equal(count_by_paths(function, edge->from, edge->to), count);
    }
}

/* The next run takes over the last one's block, and so starts with these values. */
static void run_on_stale_counters(void)
{
    FILE *file = fopen("profile", "r+");
    RecordHeader plan = {0};
    assert_true(file && fseek(file, PAGE_BYTES, SEEK_SET) == 0 &&
                fread(&plan, sizeof plan, 1, file) == 1 && fseek(file, 0, SEEK_END) == 0);
    long size = ftell(file), start = (long)(record_after(PAGE_BYTES + plan.size) + sizeof plan);
    assert_true(start < size && fseek(file, start, SEEK_SET) == 0);
    for (long i = start; i < size; i++)
        fputc(0x77, file);
    assert_int_equal(fclose(file), 0);
    specimen_run("HONE_PROFILE=profile ./counting >got && cmp got expected");
}

static void check_other_modes(const Module *module, const ProfileModule *exact)
{
    for (ProfileMode mode = PROFILE_EXACT; mode <= PROFILE_BURST; mode++) {
        Profile profile = count_in_mode(module, mode, mode == PROFILE_EXACT);
        const ProfileFunction *functions = profile.modules.items[0].functions.items;
        for (uint32_t i = 0; i < exact->functions.count; i++) {
            /* A burst credits a call when it comes back, and this function's does not. */
            if (mode == PROFILE_BURST && functions[i].name && !strcmp(functions[i].name, "_start"))
                continue;
            expect_counts_like(&functions[i], &exact->functions.items[i],
                               mode == PROFILE_COVER ? 1 : UINT64_MAX);
            if (mode == PROFILE_EXACT)
                expect_paths_to_agree(&functions[i]);
        }
        profile_free(&profile);
        run_on_stale_counters();
    }
}

static void check_program(void)
{
    Module module;
    Overlay overlay;
    RewriteSummary summary;
    Error err;
    expect(module_open(&module, "original", &err), "%s", err.message);
    Profile profile = count_in_mode(&module, PROFILE_EXACT, false);
    expect_own_counts(&module, profile.modules.items);
    check_other_modes(&module, profile.modules.items);

    expect(optimize_module(&profile, &module, profile.modules.items, (OptimizeOptions){0}, &overlay,
                           &summary, &err),
           "%s", err.message);
    assert_true(summary.moved_count >= FUNCTIONS && summary.cold_bytes > 0);
    specimen_install(&module, &overlay, "fast");
    specimen_run("for words in '' a 'a b' 'a b c'; do ./original $words >expected && "
                 "./fast $words >got && cmp got expected || exit 1; done");
    profile_free(&profile);
    module_close(&module);
}

static void copies_count_exactly_and_behave_the_same(void **state)
{
    (void)state;
    for (uint64_t seed = 1; seed <= 8; seed++) {
        build_program(seed, seed % 2);
        check_program();
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(copies_count_exactly_and_behave_the_same)};
    return cmocka_run_group_tests(tests, specimens_enter, specimens_leave);
}
