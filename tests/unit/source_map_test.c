/* Compares source maps with what llvm-symbolizer says of every instruction. Given files, it does
 * that for them instead. */
#include <inttypes.h>
#include <jansson.h>
#include <string.h>

#include "debug/paths.h"
#include "debug/source_map.h"
#include "debug/source_text.h"
#include "specimen.h"

#define UNITS " -O2 -g $SOURCES/inlined_main.c $SOURCES/inlined_other.c -o program"
#define DROPPING " -ffunction-sections -Wl,--gc-sections"

typedef struct {
    Module binary;
    SourceMap map;
    Arena arena;
} Mapped;

static void open_mapped(Mapped *mapped, const char *path, const AddressVec *wanted)
{
    *mapped = (Mapped){0};
    Error err;
    expect(module_open(&mapped->binary, path, &err) &&
               source_map_read(&mapped->map, &(Search){0}, &mapped->binary, wanted, &err),
           "%s", err.message);
}

static void close_mapped(Mapped *mapped)
{
    source_map_free(&mapped->map);
    module_close(&mapped->binary);
    arena_free(&mapped->arena);
}

static const char *file_name(const SourceMap *map, uint32_t file)
{
    return file == NO_INDEX ? "" : map->files.items[file];
}

/* The outermost function's name is left out, since the symbolizer takes it from the symbols. */
static const char *our_stack(Mapped *mapped, uint64_t address)
{
    const SourceMap *map = &mapped->map;
    const SourceRow *row = source_row_at(map, address);
    if (!row)
        return "";
    const char *text = "";
    SourcePosition at = row->position;
    for (uint32_t index = row->scope;; index = map->scopes.items[index].caller) {
        text = arena_printf(&mapped->arena, "%s %s:%u:%u.%u", text, file_name(map, at.file),
                            at.line, at.column, at.discriminator);
        if (index == NO_INDEX || map->scopes.items[index].caller == NO_INDEX)
            return text;
        const DebugFunction *function = &map->functions.items[map->scopes.items[index].function];
        text = arena_printf(&mapped->arena, "%s in %s@%u", text, function->name, function->line);
        at = map->scopes.items[index].call;
    }
}

static unsigned number_in(const json_t *frame, const char *key)
{
    return (unsigned)json_integer_value(json_object_get(frame, key));
}

static const char *text_in(const json_t *frame, const char *key)
{
    return json_string_value(json_object_get(frame, key));
}

static const char *their_stack(Arena *arena, const json_t *frames)
{
    const char *text = "";
    for (size_t i = 0; i < json_array_size(frames); i++) {
        const json_t *frame = json_array_get(frames, i);
        text =
            arena_printf(arena, "%s %s:%u:%u.%u", text,
                         path_simplify(arena, text_in(frame, "FileName")), number_in(frame, "Line"),
                         number_in(frame, "Column"), number_in(frame, "Discriminator"));
        if (i + 1 < json_array_size(frames))
            text = arena_printf(arena, "%s in %s@%u", text, text_in(frame, "FunctionName"),
                                number_in(frame, "StartLine"));
    }
    return text;
}

static FILE *symbolize(const char *path)
{
    specimen_run("objdump -d --no-show-raw-insn %s | "
                 "awk '/^ *[0-9a-f]+:/ && !/nop|int3|xchg +%%ax,%%ax/ {print \"0x\" $1}' | "
                 "tr -d : | DEBUGINFOD_URLS= llvm-symbolizer-22 --obj=%s --no-demangle "
                 "--output-style=JSON >answers",
                 path, path);
    return fopen("answers", "r");
}

/* `reference` has the same code, and debug information that the symbolizer can read. */
static void compare(const char *path, const char *reference, const char *what)
{
    Mapped mapped;
    open_mapped(&mapped, path, NULL);
    expect(!mapped.map.warning, "%s: %s", what, mapped.map.warning);
    FILE *answers = symbolize(reference);
    unsigned inlined = 0, wrong = 0;
    for (json_t *answer; (answer = json_loadf(answers, JSON_DISABLE_EOF_CHECK, NULL));) {
        uint64_t address = strtoull(text_in(answer, "Address"), NULL, 0);
        const json_t *frames = json_object_get(answer, "Symbol");
        const char *ours = our_stack(&mapped, address);
        const char *theirs = their_stack(&mapped.arena, frames);
        bool is_known = ours[0] || number_in(json_array_get(frames, 0), "Line");
        if (is_known && strcmp(ours, theirs) != 0 && wrong++ < 3)
            print_error("%" PRIx64 "\n  ours:  %s\n  theirs:%s\n", address, ours, theirs);
        inlined += json_array_size(frames) > 1;
        json_decref(answer);
        arena_reset(&mapped.arena);
    }
    expect(inlined && !wrong, "%s: %u inlined, %u wrong", what, inlined, wrong);
    fclose(answers);
    close_mapped(&mapped);
}

static void agrees_on_every_instruction(void **state)
{
    (void)state;
    static const char *const builds[] = {
        "gcc" UNITS,
        "gcc -gdwarf-4 -no-pie" UNITS,
        "gcc -gdwarf64 -flto" UNITS,
        "gcc -gsplit-dwarf" UNITS,
        "gcc -gsplit-dwarf -gdwarf-4" UNITS,
        "gcc -gz" UNITS,
        "g++" UNITS,
        "clang -fdebug-info-for-profiling" UNITS,
        "clang -x c++ -gdwarf-4" UNITS,
        "clang-22 -x c++ -fdebug-info-for-profiling -fuse-ld=lld" UNITS,
        "clang-22 -fpseudo-probe-for-profiling -gembed-source" UNITS,
        "clang-22 -gsplit-dwarf" UNITS,
        "clang -flto -fuse-ld=lld" UNITS,
        "rustc -O -g -C prefer-dynamic $SOURCES/inlined.rs -o program",
    };
    for (size_t i = 0; i < COUNT(builds); i++) {
        specimen_run("%s", builds[i]);
        compare("program", "program", builds[i]);
    }
}

static void reads_files_that_tools_have_changed(void **state)
{
    (void)state;
    static const char *const changes[] = {
        "objcopy --compress-debug-sections=zlib-gnu changed",
        "objcopy --compress-debug-sections=zstd changed",
        "cp program second && dwz -m shared.debug changed second",
    };
    specimen_run("g++" UNITS);
    for (size_t i = 0; i < COUNT(changes); i++) {
        specimen_run("cp program changed && %s", changes[i]);
        compare("changed", "program", changes[i]);
    }
}

static const DebugFunction *outermost(const SourceMap *map, const SourceRow *row)
{
    const SourceScope *scope = &map->scopes.items[row->scope];
    while (scope->caller != NO_INDEX)
        scope = &map->scopes.items[scope->caller];
    return &map->functions.items[scope->function];
}

/* Symbolizers get this wrong, so each row is checked against the symbols. */
static void leaves_out_dropped_code(void **state)
{
    (void)state;
    static const char *const compilers[] = {"gcc", "gcc -gdwarf-4 -fuse-ld=gold", "clang-22",
                                            "clang -fuse-ld=lld -Wl,--icf=all"};
    for (size_t i = 0; i < COUNT(compilers); i++) {
        specimen_run("%s" DROPPING UNITS, compilers[i]);
        Mapped mapped;
        open_mapped(&mapped, "program", NULL);
        VEC_EACH (row, &mapped.map.rows) {
            uint32_t begun = vec_count_below(&mapped.binary.functions, row->range.start + 1);
            expect(begun && row->scope != NO_INDEX, "%s", compilers[i]);
            const char *name = outermost(&mapped.map, row)->name;
            assert_memory_equal(name, mapped.binary.functions.items[begun - 1].name, strlen(name));
        }
        assert_true(mapped.map.functions.count > 2);
        VEC_EACH (function, &mapped.map.functions)
            assert_string_not_equal(function->name, "unused");
        close_mapped(&mapped);
    }
}

static void gives_merged_code_to_one_of_its_sources(void **state)
{
    (void)state;
    static const char *const compilers[] = {"gcc -fno-ipa-icf -fuse-ld=gold", "clang -fuse-ld=gold",
                                            "gcc -fno-ipa-icf -fuse-ld=lld", "clang -fuse-ld=lld"};
    specimen_run("printf 'int %%s(int x) { return 7 * x; }\\n' a b >one.c && "
                 "printf '\\n\\nint c(int x) { return 7 * x; }' >two.c");
    for (size_t i = 0; i < COUNT(compilers); i++) {
        specimen_run("%s -O2 -g -nostdlib -Wl,-ea,--icf=all -ffunction-sections one.c two.c "
                     "-o program",
                     compilers[i]);
        Mapped mapped;
        open_mapped(&mapped, "program", NULL);
        assert_in_range(mapped.map.functions.count, 1, 2);
        VEC_EACH (row, &mapped.map.rows)
            expect(row->position.line == outermost(&mapped.map, row)->line, "%s", compilers[i]);
        close_mapped(&mapped);
    }
}

static void reads_only_wanted_units(void **state)
{
    (void)state;
    specimen_run("clang" UNITS);
    uint64_t wanted = specimen_number("nm program | awk '/other_unit/ {print \"0x\" $1}'");
    Mapped mapped;
    open_mapped(&mapped, "program", &(AddressVec){&wanted, 1, 1});
    const SourceRow *row = source_row_at(&mapped.map, wanted);
    assert_ptr_equal(row, mapped.map.rows.items);
    const DebugFunction *function = outermost(&mapped.map, row);
    assert_string_equal(function->name, "other_unit");
    assert_string_equal(basename(file_name(&mapped.map, function->file)), "inlined_other.c");
    assert_int_equal(function->line, 3);
    assert_int_equal(function->producer, PRODUCER_LLVM);
    assert_int_equal(mapped.map.statements.items[0].address, wanted);
    assert_int_equal(mapped.map.statements.items[0].line, 4);
    assert_null(source_row_at(&mapped.map, wanted - 1));
    assert_null(source_row_at(&mapped.map, UINT64_MAX));
    close_mapped(&mapped);
}

static void check_invariants(const SourceMap *map)
{
    uint64_t end = 0;
    VEC_EACH (row, &map->rows) {
        assert_true(end <= row->range.start && row->range.start < row->range.end);
        assert_true(row->position.file + 1 <= map->files.count);
        assert_true(row->scope + 1 <= map->scopes.count);
        end = row->range.end;
    }
    for (uint32_t i = 0; i < map->scopes.count; i++) {
        assert_true(map->scopes.items[i].caller + 1 <= i);
        assert_true(map->scopes.items[i].function < map->functions.count);
    }
    for (uint32_t i = 1; i < map->statements.count; i++)
        assert_true(map->statements.items[i - 1].address <= map->statements.items[i].address);
}

static void write_damaged(const Module *original, uint64_t *seed, Arena *arena)
{
    uint8_t *bytes = arena_copy(arena, original->file.data, original->file.size, 1);
    const Elf64_Shdr *section;
    do
        section = &original->sections.items[specimen_random(seed, original->sections.count)];
    while (strncmp(module_section_name(original, section), ".debug_", strlen(".debug_")) != 0);
    for (uint64_t left = 1 + specimen_random(seed, 8); left > 0; left--)
        bytes[section->sh_offset + specimen_random(seed, section->sh_size)] =
            (uint8_t)specimen_random(seed, 256);
    FILE *file = fopen("damaged", "w");
    fwrite(bytes, 1, original->file.size, file);
    fclose(file);
}

static void survives_damage(void **state)
{
    (void)state;
    static const char *const compilers[] = {"g++", "gcc -gdwarf-4", "clang-22", "gcc -gz"};
    uint64_t seed = 1;
    for (size_t i = 0; i < COUNT(compilers); i++) {
        specimen_run("%s" DROPPING UNITS, compilers[i]);
        Mapped sound;
        open_mapped(&sound, "program", NULL);
        Module damaged = sound.binary;
        damaged.path = "damaged";
        for (int round = 0; round < 500; round++) {
            write_damaged(&sound.binary, &seed, &sound.arena);
            SourceMap map;
            Error err;
            if (source_map_read(&map, &(Search){0}, &damaged, NULL, &err))
                check_invariants(&map);
            source_map_free(&map);
            arena_reset(&sound.arena);
        }
        close_mapped(&sound);
    }
}

static void simplifies_paths(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"/none/./a//b.c", "/none/a/b.c"},
        {"/none/a/../../b.c", "/b.c"},
        {"./a/../../b.c", "../b.c"},
        {"../../a/../b.c", "../../b.c"},
        {"/", "/"},
        {"", ""},
    };
    Arena arena = {0};
    for (size_t i = 0; i < COUNT(cases); i++)
        assert_string_equal(path_simplify(&arena, cases[i][0]), cases[i][1]);
    specimen_run("mkdir -p real/inner && touch real/file.c && ln -s real/inner link");
    const char *through_link = path_join(&arena, path_resolve(&arena, "."), "link/../file.c");
    assert_string_equal(path_simplify(&arena, through_link), path_resolve(&arena, "real/file.c"));
    arena_free(&arena);
}

static void finds_and_splits_source_text(void **state)
{
    (void)state;
    static const char *const cases[][3] = {
        {"tree", "/build/lib/a.c", "tree/lib/a.c"},
        {"tree", "/build/other/a.c", "tree/a.c"},
        {"/build=tree", "/build/lib/a.c", "tree/lib/a.c"},
        {"./old=tree/lib", "old/a.c", "tree/lib/a.c"},
        {"/bui=tree", "/builib/a.c", "none"},
        {"tree", "/build/pipe.c", "none"},
    };
    specimen_run("mkdir -p tree/lib && mkfifo tree/pipe.c && touch tree/lib/a.c && "
                 "printf '\\357\\273\\277a\\r\\n\\nb\\0c\\rd' >tree/a.c");
    Arena arena = {0};
    for (size_t i = 0; i < COUNT(cases); i++) {
        const char *place = cases[i][0];
        const char *found =
            find_source_file(&(Search){.source_folders = {&place, 1, 1}}, cases[i][1], &arena);
        assert_string_equal(found ? found : "none", cases[i][2]);
    }
    static const char *const lines[] = {"a", "", "b c", "d"};
    SourceText text;
    assert_true(source_text_read(&text, &(Search){0}, "tree/a.c", &arena));
    assert_int_equal(text.lines.count, COUNT(lines));
    for (size_t i = 0; i < COUNT(lines); i++)
        assert_string_equal(text.lines.items[i], lines[i]);
    arena_free(&arena);
}

static char **given_files; /* absolute */

static void agrees_on_given_files(void **state)
{
    for (char **path = given_files; *path; path++)
        compare(*path, *path, *path);
    (void)state;
}

int main(int argc, char **argv)
{
    given_files = argv + 1;
    const struct CMUnitTest given[] = {cmocka_unit_test(agrees_on_given_files)};
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(agrees_on_every_instruction),
        cmocka_unit_test(reads_files_that_tools_have_changed),
        cmocka_unit_test(leaves_out_dropped_code),
        cmocka_unit_test(gives_merged_code_to_one_of_its_sources),
        cmocka_unit_test(reads_only_wanted_units),
        cmocka_unit_test(survives_damage),
        cmocka_unit_test(simplifies_paths),
        cmocka_unit_test(finds_and_splits_source_text),
    };
    return argc > 1 ? cmocka_run_group_tests(given, specimens_enter, specimens_leave)
                    : cmocka_run_group_tests(tests, specimens_enter, specimens_leave);
}
