/* Damages real files and reads them. A build with sanitizers gets the most out of this. */
#include <string.h>

#include "specimen.h"

#ifndef MUTATION_ROUNDS
#define MUTATION_ROUNDS 4000
#endif

enum { MOST_CHANGES = 4 };

/* Chooses evenly among the tables rather than the bytes, so that small ones get their share. */
static Bytes choose_table(const Module *module, uint64_t *seed)
{
    switch (specimen_random(seed, 12)) {
    case 0:
        return (Bytes){module->file.data, sizeof(Elf64_Ehdr)};
    case 1:
        return (Bytes){(const uint8_t *)module->segments.items,
                       module->segments.count * sizeof(Elf64_Phdr)};
    case 2:
        return (Bytes){(const uint8_t *)module->sections.items,
                       module->sections.count * sizeof(Elf64_Shdr)};
    case 3:
    case 4:
        return module_section_bytes(module, module_section(module, ".eh_frame"));
    case 5:
    case 6:
        return module_section_bytes(module, module_section(module, ".gcc_except_table"));
    default:
        return module_section_bytes(
            module, &module->sections.items[specimen_random(seed, module->sections.count)]);
    }
}

static void damage(const Module *module, uint8_t *copy, uint64_t *seed)
{
    static const uint8_t extremes[] = {0, 1, 0x7f, 0x80, 0xff};
    Bytes table = choose_table(module, seed);
    if (table.size == 0)
        return;
    size_t offset = specimen_random(seed, table.size), run = 1 + specimen_random(seed, 8);
    uint8_t *place = copy + (table.data - module->file.data) + offset;
    if (specimen_random(seed, 2))
        *place ^= (uint8_t)(1 + specimen_random(seed, UINT8_MAX));
    else
        memset(place, extremes[specimen_random(seed, COUNT(extremes))],
               MIN(run, table.size - offset));
}

static void check_module(const Module *module)
{
    uint8_t identity[MODULE_IDENTITY_BYTES];
    module_identity(module, identity);
    VEC_EACH (range, &module->code)
        assert_true(module_bytes_at(module, range->start).size >= range->end - range->start);
    VEC_EACH (function, &module->functions) {
        assert_true(strlen(function->name) < module->file.size);
        assert_ptr_equal(module_function_at(module, function->address), function);
    }
    VEC_EACH (relocation, &module->relocations) {
        assert_true(!relocation->symbol || strlen(relocation->symbol) < module->file.size);
        assert_ptr_equal(module_relocation_at(module, relocation->address), relocation);
    }
}

static void check_entry(const Module *module, const UnwindEntry *entry, Arena *arena)
{
    assert_true(module_is_code(module, entry->range));
    FrameRowVec rows = {0};
    Buffer instructions = {0};
    assert_true(unwind_rows(module, entry, arena, &rows) == (rows.count > 0));
    for (uint32_t i = 0; i < rows.count; i++) {
        assert_true(range_contains(entry->range, rows.items[i].address));
        frame_write_change(&instructions, module, 0, &FRAME_AT_ENTRY, &rows.items[i]);
    }
    buffer_free(&instructions);

    CallSiteVec sites = {0};
    Handlers handlers = {0};
    if (!entry->exception_table || !exceptions_read(module, entry, arena, &sites, &handlers))
        return;
    for (uint32_t i = 0; i < sites.count; i++) {
        assert_true(range_contains(entry->range, sites.items[i].range.start));
        assert_true(range_contains(entry->range, sites.items[i].range.end - 1));
        assert_true(sites.items[i].action <= handlers.actions.count);
    }
}

static bool read_everything(Bytes file, Error *err)
{
    Module module;
    if (!module_open_bytes(&module, "damaged", file, err))
        return false;
    check_module(&module);
    Arena arena = {0};
    UnwindTable table;
    FrameTables tables;
    bool whole = unwind_read(&module, &arena, &table, err) &&
                 frames_build(&module, &table, NULL, 0, module.image.end, &arena, &tables, err);
    for (uint32_t i = 0; i < table.entries.count; i++)
        check_entry(&module, &table.entries.items[i], &arena);
    arena_free(&arena);
    module_close(&module);
    return whole;
}

static void mutate(const char *options, bool with_sections)
{
    specimen_run("g++ -std=c++14 -w -O2 %s \"$SOURCES/throws.cc\" -o throws", options);
    Specimen specimen;
    specimen_open(&specimen, "throws");
    Bytes file = specimen.module.file;
    uint64_t seed = 1;
    uint32_t accepted = 0;
    for (uint32_t round = 0; round < MUTATION_ROUNDS; round++) {
        uint8_t *copy = memcpy(heap_resize(NULL, file.size, 1), file.data, file.size);
        if (!with_sections)
            ((Elf64_Ehdr *)copy)->e_shoff = 0;
        for (uint64_t changes = 1 + specimen_random(&seed, MOST_CHANGES); changes > 0; changes--)
            damage(&specimen.module, copy, &seed);
        size_t size = specimen_random(&seed, 20) ? file.size : specimen_random(&seed, file.size);
        copy = heap_resize(copy, size, 1);

        Error err;
        if (read_everything((Bytes){copy, size}, &err))
            accepted++;
        else
            expect(strstr(err.message, "damaged: ") == err.message, "%s", err.message);
        free(copy);
    }
    assert_in_range(accepted, MUTATION_ROUNDS / 10, MUTATION_ROUNDS - MUTATION_ROUNDS / 10);
    specimen_close(&specimen);
}

static void damaged_files_are_read_or_refused(void **state)
{
    (void)state;
    mutate("-rdynamic -Wl,-z,pack-relative-relocs", true);
    mutate("-fno-pie -no-pie -Wl,--no-eh-frame-hdr", true);
}

static void damaged_files_without_sections_are_read_or_refused(void **state)
{
    (void)state;
    mutate("-rdynamic", false);
    mutate("-Wl,--no-eh-frame-hdr,--hash-style=sysv", false);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(damaged_files_are_read_or_refused),
        cmocka_unit_test(damaged_files_without_sections_are_read_or_refused),
    };
    return cmocka_run_group_tests(tests, specimens_enter, specimens_leave);
}
