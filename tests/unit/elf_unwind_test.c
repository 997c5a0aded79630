#include <dwarf.h>
#include <elfutils/libdw.h>

#include "specimen.h"

/* libdw fills in the ABI's defaults, so a register without a rule may be same-value or undefined.
 */
static void compare_rule(Dwarf_Frame *frame, const FrameRow *row, int target)
{
    Dwarf_Op storage[3], *operations;
    size_t count;
    assert_int_equal(dwarf_frame_register(frame, target, storage, &operations, &count), 0);
    RuleKind kind = row->kinds[target];
    if (kind == RULE_OFFSET) {
        assert_true(count > 0 && operations[0].atom == DW_OP_call_frame_cfa);
        assert_int_equal(count > 1 ? (int64_t)operations[1].number : 0, row->values[target]);
    } else if (kind == RULE_REGISTER) {
        assert_true(count == 1 && operations[0].atom == DW_OP_regx);
        assert_int_equal(operations[0].number, row->values[target]);
    } else if (kind == RULE_UNSPECIFIED || kind == RULE_UNDEFINED || kind == RULE_SAME_VALUE) {
        assert_true(count == 0 || target == DWARF_RSP);
    } else {
        assert_true(count > 0);
    }
}

static void compare_row(Dwarf_CFI *tables, const FrameRow *row, uint64_t address)
{
    Dwarf_Frame *frame;
    Dwarf_Op *cfa;
    size_t count;
    expect(dwarf_cfi_addrframe(tables, address, &frame) == 0, "at %lx", address);
    assert_int_equal(dwarf_frame_cfa(frame, &cfa, &count), 0);
    expect((cfa->atom == DW_OP_bregx) == !row->cfa_expression, "at %lx", address);
    expect(row->cfa_expression ||
               (cfa->number == row->cfa_register && (int64_t)cfa->number2 == row->cfa_offset),
           "at %lx", address);
    for (int target = 0; target <= DWARF_RETURN_ADDRESS; target++)
        compare_rule(frame, row, target);
    free(frame);
}

static bool is_in_plt(const Module *module, uint64_t address)
{
    VEC_EACH (range, &module->plt)
        if (range_contains(*range, address))
            return true;
    return false;
}

static void compare_with_libdw(const char *path)
{
    Specimen specimen;
    specimen_open(&specimen, path);
    const Module *module = &specimen.module;
    assert_int_equal(specimen.unwind.entries.count,
                     specimen_number("readelf -wfN %s | grep -c ' FDE '", path));
    Elf *elf = elf_memory(arena_copy(&specimen.arena, module->file.data, module->file.size, 1),
                          module->file.size);
    Dwarf_CFI *tables = dwarf_getcfi_elf(elf);
    assert_non_null(tables);

    FrameRowVec rows = {0};
    VEC_EACH (entry, &specimen.unwind.entries) {
        rows.count = 0;
        if (is_in_plt(module, entry->range.start))
            continue;
        FrameRow first;
        expect(unwind_rows(module, entry, &specimen.arena, &rows) &&
                   unwind_first_row(module, entry, &first),
               "%s at %lx", path, entry->range.start);
        assert_int_equal(first.address, entry->range.start);
        compare_row(tables, &first, first.address);
        for (uint32_t i = 0; i < rows.count; i++) {
            uint64_t end = i + 1 < rows.count ? rows.items[i + 1].address : entry->range.end;
            compare_row(tables, &rows.items[i], rows.items[i].address);
            compare_row(tables, &rows.items[i], end - 1);
        }
    }
    dwarf_cfi_end(tables);
    elf_end(elf);
    specimen_close(&specimen);
}

static void rows_agree_with_libdw(void **state)
{
    (void)state;
    elf_version(EV_CURRENT);
    compare_with_libdw(SYSTEM_LIBRARIES "libc.so.6");
    compare_with_libdw(SYSTEM_LIBRARIES "libstdc++.so.6");
    compare_with_libdw(SYSTEM_LIBRARIES "ld-linux-x86-64.so.2");
}

static const FrameRow *rows_of(Specimen *specimen, const char *name, uint32_t count)
{
    FrameRowVec rows = {0};
    expect(unwind_rows(&specimen->module, specimen_entry(specimen, name), &specimen->arena, &rows),
           "%s", name);
    expect(rows.count == count, "%s has %u rows", name, rows.count);
    return rows.items;
}

static void open_rules(Specimen *specimen)
{
    specimen_run("gcc -shared -nostdlib \"$SOURCES/rules.s\" -o rules");
    specimen_open(specimen, "rules");
}

static void restore_returns_to_the_common_rule(void **state)
{
    (void)state;
    Specimen specimen;
    open_rules(&specimen);
    const FrameRow *rows = rows_of(&specimen, "every_rule", 5);
    assert_int_equal(rows[3].kinds[DWARF_RETURN_ADDRESS], RULE_REGISTER);
    assert_int_equal(rows[4].kinds[DWARF_RETURN_ADDRESS], RULE_OFFSET);
    assert_int_equal(rows[4].values[DWARF_RETURN_ADDRESS], -8);
    assert_int_equal(rows[2].cfa_offset, -16);
    specimen_close(&specimen);
}

static void restore_state_keeps_the_arguments_size(void **state)
{
    (void)state;
    Specimen specimen;
    open_rules(&specimen);
    const FrameRow *rows = rows_of(&specimen, "remembered", 4);
    assert_int_equal(rows[2].cfa_offset, 8);
    assert_int_equal(rows[3].cfa_offset, 16);
    assert_memory_equal(rows[3].values, rows[1].values, sizeof rows->values);
    assert_int_equal(rows[3].arguments_size, 32);
    specimen_close(&specimen);
}

static void an_expression_hides_the_offset_for_a_while(void **state)
{
    (void)state;
    Specimen specimen;
    open_rules(&specimen);
    const FrameRow *rows = rows_of(&specimen, "realigned", 3);
    assert_true(rows[1].cfa_expression && rows[1].expression_reads_rsp && !rows[1].cfa_offset);
    assert_true(!rows[2].cfa_expression && !rows[2].expression_reads_rsp);
    assert_int_equal(rows[2].cfa_register, DWARF_RBP);
    assert_int_equal(rows[2].cfa_offset, 24);
    specimen_close(&specimen);
}

static void refuses_rows_that_cannot_move(void **state)
{
    (void)state;
    static const char *const names[] = {"reads_program_counter", "holds_address",
                                        "unknown_register", "restores_nothing"};
    Specimen specimen;
    open_rules(&specimen);
    for (size_t i = 0; i < COUNT(names); i++) {
        FrameRowVec rows = {0};
        const UnwindEntry *entry = specimen_entry(&specimen, names[i]);
        expect(!unwind_rows(&specimen.module, entry, &specimen.arena, &rows) && rows.count == 0,
               "%s", names[i]);
    }
    specimen_close(&specimen);
}

static void passes_terminators_and_drops_dead_entries(void **state)
{
    (void)state;
    specimen_run("gcc -shared -nostdlib -Wa,--defsym,ENCODING=0x1b,--defsym,WIDTH=4 "
                 "\"$SOURCES/records.s\" -o records 2> /dev/null");
    Specimen specimen;
    specimen_open(&specimen, "records");
    assert_int_equal(specimen.unwind.entries.count, 2);
    const FrameRow *rows = rows_of(&specimen, "second", 2);
    assert_int_equal(rows[1].address, rows[0].address + 2);
    specimen_close(&specimen);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(rows_agree_with_libdw),
        cmocka_unit_test(restore_returns_to_the_common_rule),
        cmocka_unit_test(restore_state_keeps_the_arguments_size),
        cmocka_unit_test(an_expression_hides_the_offset_for_a_while),
        cmocka_unit_test(refuses_rows_that_cannot_move),
        cmocka_unit_test(passes_terminators_and_drops_dead_entries),
    };
    return cmocka_run_group_tests(tests, specimens_enter, specimens_leave);
}
