#include <dwarf.h>
#include <string.h>

#include "specimen.h"

#define THROWS "-std=c++14 -w -O2 \"$SOURCES/throws.cc\""

static FrameTables build(Specimen *specimen, const FrameDescription *fragments, uint32_t count)
{
    FrameTables tables;
    Error err;
    expect(frames_build(&specimen->module, &specimen->unwind, fragments, count,
                        align_up(specimen->module.image.end, PAGE_BYTES), &specimen->arena, &tables,
                        &err),
           "%s", err.message);
    return tables;
}

/* Writes "copied", with the file's own records moved, and "split", with all of them made anew. */
static void rewrite(Specimen *specimen, const char *path)
{
    specimen_open(specimen, path);
    FrameTables copied = build(specimen, NULL, 0), split = specimen_split_tables(specimen);
    specimen_write_with_tables(&specimen->module, &copied, "copied");
    specimen_write_with_tables(&specimen->module, &split, "split");
}

static void real_unwinders_follow_the_tables(void **state)
{
    (void)state;
    static const char *const compilers[] = {
        "g++ " THROWS,
        "g++ -fno-pie -no-pie " THROWS,
        "g++ -static-pie " THROWS,
        "clang++ " THROWS,
        "clang++ -fbasic-block-sections=all " THROWS,
        "clang++ -fbasic-block-sections=all -fno-pie -no-pie " THROWS,
        "gcc -O2 -fexceptions \"$SOURCES/cleans.c\"",
        "rustc -O \"$SOURCES/panics.rs\"",
    };
    for (size_t i = 0; i < COUNT(compilers); i++) {
        specimen_run("%s -o program", compilers[i]);
        Specimen specimen;
        rewrite(&specimen, "program");
        specimen_close(&specimen);
        specimen_run("./program && ./copied && ./split # %s", compilers[i]);
    }
}

static const UnwindEntry *entry_around(const Specimen *specimen, uint64_t address)
{
    uint32_t started = vec_count_below(&specimen->unwind.entries, address + 1);
    expect(started && address < specimen->unwind.entries.items[started - 1].range.end, "at %lx",
           address);
    return &specimen->unwind.entries.items[started - 1];
}

static uint32_t hash_expression(const Module *module, uint32_t offset)
{
    Reader reader = {.bytes = module->file, .position = offset};
    uint32_t hash = 1;
    for (uint64_t size = read_uleb(&reader); size > 0; size--)
        hash = hash * 31 + read_byte(&reader);
    return hash;
}

/* Expressions are replaced by hashes, since their places differ from file to file. */
static FrameRow row_at(const Specimen *specimen, uint64_t address, Arena *arena)
{
    FrameRowVec rows = {0};
    assert_true(unwind_rows(&specimen->module, entry_around(specimen, address), arena, &rows));
    FrameRow row = rows.items[vec_count_below(&rows, address + 1) - 1];
    if (row.cfa_expression)
        row.cfa_expression = hash_expression(&specimen->module, row.cfa_expression);
    for (size_t i = 0; i < DWARF_REGISTER_COUNT; i++)
        if (row.kinds[i] == RULE_EXPRESSION || row.kinds[i] == RULE_VALUE_EXPRESSION)
            row.values[i] = (int32_t)hash_expression(&specimen->module, (uint32_t)row.values[i]);
    return row;
}

static void compare_rows(const Specimen *first, const Specimen *second, uint64_t address,
                         Arena *arena)
{
    FrameRow a = row_at(first, address, arena), b = row_at(second, address, arena);
    expect(a.cfa_expression == b.cfa_expression && a.cfa_register == b.cfa_register &&
               a.cfa_offset == b.cfa_offset && a.arguments_size == b.arguments_size,
           "at %lx", address);
    assert_memory_equal(a.kinds, b.kinds, sizeof a.kinds);
    assert_memory_equal(a.values, b.values, sizeof a.values);
}

/* A hash of what happens to an exception at `address`: the pad, the filters and their types. */
static uint64_t outcome_at(const Specimen *specimen, uint64_t address, Arena *arena)
{
    CallSiteVec sites = {0};
    Handlers handlers = {0};
    const UnwindEntry *entry = entry_around(specimen, address);
    assert_true(exceptions_read(&specimen->module, entry, arena, &sites, &handlers));
    uint32_t started = vec_count_below(&sites, address + 1);
    if (!started || address >= sites.items[started - 1].range.end)
        return 0;
    CallSite site = sites.items[started - 1];
    uint64_t hash = entry->personality.address + site.landing_pad;
    Reader actions = {{handlers.actions.items, handlers.actions.count}, site.action - 1, false};
    for (int64_t distance = site.action; distance != 0;) {
        int64_t filter = read_sleb(&actions);
        hash = hash * 31 + (uint64_t)filter +
               (filter > 0 ? handlers.types.items[filter - 1].address : 1);
        size_t link = actions.position;
        distance = read_sleb(&actions);
        actions.position = link + (size_t)distance;
    }
    assert_false(actions.failed);
    return hash;
}

static void compare_entry(const Specimen *original, const Specimen *rewritten,
                          const UnwindEntry *entry, Arena *arena)
{
    FrameRowVec rows = {0};
    CallSiteVec sites = {0};
    if (!unwind_rows(&original->module, entry, arena, &rows))
        return;
    VEC_EACH (row, &rows) {
        compare_rows(original, rewritten, row->address, arena);
        compare_rows(original, rewritten, (row == rows.items ? entry->range.end : row->address) - 1,
                     arena);
    }
    if (entry->exception_table)
        assert_true(exceptions_read(&original->module, entry, arena, &sites, NULL));
    for (uint32_t i = 0; i < sites.count; i++) {
        AddressRange range = sites.items[i].range;
        uint64_t edges[] = {range.start - 1, range.start, range.end - 1, range.end};
        for (size_t k = 0; k < COUNT(edges); k++)
            if (range_contains(entry->range, edges[k]))
                assert_int_equal(outcome_at(original, edges[k], arena),
                                 outcome_at(rewritten, edges[k], arena));
    }
}

static void round_trip(const char *path)
{
    static const char *const results[] = {"copied", "split"};
    Specimen original, rewritten;
    rewrite(&original, path);
    for (size_t i = 0; i < COUNT(results); i++) {
        specimen_open(&rewritten, results[i]);
        Arena scratch = {0};
        VEC_EACH (entry, &original.unwind.entries) {
            arena_reset(&scratch);
            compare_entry(&original, &rewritten, entry, &scratch);
        }
        arena_free(&scratch);
        specimen_close(&rewritten);
    }
    specimen_close(&original);
}

static void rows_and_call_sites_survive_a_round_trip(void **state)
{
    (void)state;
    specimen_run("gcc -shared -nostdlib \"$SOURCES/rules.s\" -o rules");
    round_trip("rules");
    round_trip(SYSTEM_LIBRARIES "libc.so.6");
    round_trip(SYSTEM_LIBRARIES "libstdc++.so.6");
}

static void link_records(int encoding, int width)
{
    specimen_run("gcc -shared -nostdlib -Wa,--defsym,ENCODING=%d,--defsym,WIDTH=%d "
                 "\"$SOURCES/records.s\" -o records 2> /dev/null",
                 encoding, width);
}

static void pointers_in_instructions_are_carried_over(void **state)
{
    (void)state;
    link_records(DW_EH_PE_pcrel | DW_EH_PE_sdata4, sizeof(int32_t));
    round_trip("records");
}

static void a_pointer_that_would_not_reach_is_an_error(void **state)
{
    (void)state;
    link_records(DW_EH_PE_pcrel | DW_EH_PE_sdata2, sizeof(int16_t));
    round_trip("records");
    Specimen specimen;
    specimen_open(&specimen, "records");
    FrameTables tables;
    Error err;
    assert_false(frames_build(&specimen.module, &specimen.unwind, NULL, 0, 1 << 20, &specimen.arena,
                              &tables, &err));
    assert_non_null(strstr(err.message, "cannot be copied"));
    specimen_close(&specimen);
}

static void changes_take_the_fewest_bytes(void **state)
{
    (void)state;
    FrameRow pushed = FRAME_AT_ENTRY;
    pushed.address = 1;
    Buffer out = {0};
    assert_false(frame_write_change(&out, NULL, 1, &FRAME_AT_ENTRY, &pushed));

    pushed.cfa_offset = 16;
    pushed.kinds[DWARF_RBP] = RULE_OFFSET;
    pushed.values[DWARF_RBP] = -16;
    assert_true(frame_write_change(&out, NULL, 1, &FRAME_AT_ENTRY, &pushed));
    static const uint8_t expected[] = {DW_CFA_advance_loc | 1, DW_CFA_def_cfa_offset, 16,
                                       DW_CFA_offset | DWARF_RBP, 2};
    assert_int_equal(out.size, sizeof expected);
    assert_memory_equal(out.data, expected, sizeof expected);
    buffer_free(&out);
}

static void pads_get_their_own_base_only_when_they_need_one(void **state)
{
    (void)state;
    enum { START = 0x100000 };
    static const struct {
        uint64_t pad;
        bool needs_base;
    } cases[] = {{0, false},
                 {START + 1, false},
                 {START + 0x9000, false},
                 {START, true},
                 {START - 0x9000, true}};
    static const Handlers no_handlers;
    Specimen specimen = {0};
    for (size_t i = 0; i < COUNT(cases); i++) {
        CallSite site = {{START + 4, START + 9}, cases[i].pad, 0};
        FrameDescription fragment = {.range = {START, START + 16},
                                     .personality = {START, false},
                                     .handlers = &no_handlers,
                                     .sites = &site,
                                     .site_count = 1};
        FrameTables tables = build(&specimen, &fragment, 1);
        expect((tables.exceptions.bytes.data[0] != DW_EH_PE_omit) == cases[i].needs_base,
               "case %zu", i);
    }
    specimen_close(&specimen);
}

static void fragments_must_agree_on_filter_numbers(void **state)
{
    (void)state;
    specimen_run("g++ " THROWS " -o program");
    Specimen specimen;
    specimen_open(&specimen, "program");
    const UnwindEntry *entry = specimen_entry(&specimen, "classify");
    CallSiteVec sites = {0};
    Handlers handlers = {0};
    assert_true(exceptions_read(&specimen.module, entry, &specimen.arena, &sites, &handlers));
    assert_int_equal(handlers.types.count, 3);

    uint32_t action_bytes = handlers.actions.count;
    assert_true(exceptions_read(&specimen.module, entry, &specimen.arena, &sites, &handlers));
    assert_int_equal(handlers.actions.count, action_bytes);

    uint32_t site_count = sites.count;
    handlers.types.items[0].address += sizeof(uint64_t);
    assert_false(exceptions_read(&specimen.module, entry, &specimen.arena, &sites, &handlers));
    assert_int_equal(sites.count, site_count);
    specimen_close(&specimen);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(real_unwinders_follow_the_tables),
        cmocka_unit_test(rows_and_call_sites_survive_a_round_trip),
        cmocka_unit_test(pointers_in_instructions_are_carried_over),
        cmocka_unit_test(a_pointer_that_would_not_reach_is_an_error),
        cmocka_unit_test(changes_take_the_fewest_bytes),
        cmocka_unit_test(pads_get_their_own_base_only_when_they_need_one),
        cmocka_unit_test(fragments_must_agree_on_filter_numbers),
    };
    return cmocka_run_group_tests(tests, specimens_enter, specimens_leave);
}
