#include "specimen.h"

#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "install/file.h"

enum { COMMAND_BYTES = 2048 };

static char directory[] = "/tmp/hone-specimens-XXXXXX";

int specimens_enter(void **state)
{
    (void)state;
    char sources[PATH_MAX];
    return !realpath("tests/unit/specimens", sources) || setenv("SOURCES", sources, 1) != 0 ||
           !mkdtemp(directory) || chdir(directory) != 0;
}

int specimens_leave(void **state)
{
    (void)state;
    specimen_run("rm -rf %s", directory);
    return 0;
}

void specimen_run(const char *format, ...)
{
    char command[COMMAND_BYTES];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(command, sizeof command, format, arguments);
    va_end(arguments);
    expect(system(command) == 0, "%s", command);
}

uint64_t specimen_number(const char *format, ...)
{
    char command[COMMAND_BYTES], line[COMMAND_BYTES];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(command, sizeof command, format, arguments);
    va_end(arguments);
    FILE *output = popen(command, "r");
    expect(output && fgets(line, sizeof line, output), "%s", command);
    pclose(output);
    return strtoull(line, NULL, 0);
}

void specimen_open(Specimen *specimen, const char *path)
{
    Error err;
    specimen->arena = (Arena){0};
    expect(module_open(&specimen->module, path, &err), "%s", err.message);
    expect(unwind_read(&specimen->module, &specimen->arena, &specimen->unwind, &err), "%s",
           err.message);
}

void specimen_close(Specimen *specimen)
{
    arena_free(&specimen->arena);
    module_close(&specimen->module);
}

uint64_t specimen_function(const Specimen *specimen, const char *name)
{
    uint64_t address = 0;
    VEC_EACH (function, &specimen->module.functions)
        if (strcmp(function->name, name) == 0)
            address = function->address;
    expect(address != 0, "%s in %s", name, specimen->module.path);
    return address;
}

const UnwindEntry *specimen_entry(const Specimen *specimen, const char *name)
{
    uint64_t address = specimen_function(specimen, name);
    uint32_t index = vec_count_below(&specimen->unwind.entries, address);
    const UnwindEntry *entry = specimen->unwind.entries.items + index;
    expect(index < specimen->unwind.entries.count && entry->range.start == address, "%s", name);
    return entry;
}

static Elf64_Phdr place(uint32_t type, uint64_t offset, uint64_t address, uint64_t size)
{
    return (Elf64_Phdr){type,    PF_R, offset, address,
                        address, size, size,   type == PT_LOAD ? PAGE_BYTES : 1};
}

void specimen_write_with_tables(const Module *module, const FrameTables *tables, const char *path)
{
    Buffer out = {0};
    write_bytes(&out, module->file.data, module->file.size);
    write_padding(&out, PAGE_BYTES, 0);
    uint64_t offset = out.size, address = tables->exceptions.address;
    const PlacedBytes *parts[] = {&tables->exceptions, &tables->frames, &tables->index};
    for (size_t i = 0; i < COUNT(parts); i++) {
        while (out.size - offset < parts[i]->address - address)
            write_byte(&out, 0);
        write_bytes(&out, parts[i]->bytes.data, parts[i]->bytes.size);
    }

    /* A PT_NOTE follows the loaded segments and is not needed, so it becomes the new one. */
    Elf64_Phdr *segments = (Elf64_Phdr *)(out.data + module->header->e_phoff);
    const Elf64_Phdr *note = module_segment(module, PT_NOTE);
    const Elf64_Phdr *index = module_segment(module, PT_GNU_EH_FRAME);
    expect(note && index, "%s", module->path);
    segments[note - module->segments.items] = place(PT_LOAD, offset, address, out.size - offset);
    segments[index - module->segments.items] =
        place(PT_GNU_EH_FRAME, offset + tables->index.address - address, tables->index.address,
              tables->index.bytes.size);

    /* libdw would prefer the old .eh_frame section. */
    Elf64_Ehdr *header = (Elf64_Ehdr *)out.data;
    header->e_shoff = header->e_shnum = header->e_shstrndx = 0;

    FILE *file = fopen(path, "wb");
    expect(file && fwrite(out.data, out.size, 1, file) == 1 && fclose(file) == 0, "%s", path);
    assert_int_equal(chmod(path, S_IRWXU), 0);
    buffer_free(&out);
}

static Bytes describe_rows(Specimen *specimen, const FrameRowVec *rows, AddressRange range)
{
    Buffer out = {0};
    const FrameRow *previous = &FRAME_AT_ENTRY;
    uint64_t location = range.start;
    for (uint32_t i = 0; i < rows->count && rows->items[i].address < range.end; i++) {
        if (i + 1 < rows->count && rows->items[i + 1].address <= range.start)
            continue;
        uint64_t start = MAX(rows->items[i].address, range.start);
        if (frame_write_change(&out, &specimen->module, (uint32_t)(start - location), previous,
                               &rows->items[i]))
            location = start;
        previous = &rows->items[i];
    }
    return buffer_finish(&out, &specimen->arena);
}

static FrameDescription describe(Specimen *specimen, const UnwindEntry *entry,
                                 const FrameRowVec *rows, AddressRange range)
{
    FrameDescription fragment = {.range = range,
                                 .instructions = describe_rows(specimen, rows, range),
                                 .personality = entry->personality};
    if (!entry->exception_table)
        return fragment;
    Handlers *handlers = arena_array(&specimen->arena, Handlers, 1);
    CallSiteVec sites = {0};
    assert_true(exceptions_read(&specimen->module, entry, &specimen->arena, &sites, handlers));
    for (uint32_t i = 0; i < sites.count; i++) {
        CallSite site = sites.items[i];
        site.range.start = MAX(site.range.start, range.start);
        site.range.end = MIN(site.range.end, range.end);
        if (site.range.start < site.range.end)
            sites.items[fragment.site_count++] = site;
    }
    fragment.sites = sites.items;
    fragment.handlers = handlers;
    return fragment;
}

FrameTables specimen_split_tables(Specimen *specimen)
{
    VEC(FrameDescription) fragments = {0};
    FrameRowVec rows = {0};
    VEC_EACH (entry, &specimen->unwind.entries) {
        rows.count = 0;
        if (!unwind_rows(&specimen->module, entry, &specimen->arena, &rows))
            continue;
        uint64_t middle = (entry->range.start + entry->range.end) / 2;
        AddressRange halves[] = {{entry->range.start, middle}, {middle, entry->range.end}};
        for (size_t i = 0; i < COUNT(halves); i++)
            vec_push(&specimen->arena, &fragments, describe(specimen, entry, &rows, halves[i]));
    }
    FrameTables tables;
    Error err;
    expect(frames_build(&specimen->module, &(UnwindTable){0}, fragments.items, fragments.count,
                        align_up(specimen->module.image.end, PAGE_BYTES), &specimen->arena, &tables,
                        &err),
           "%s", err.message);
    return tables;
}

void specimen_install(const Module *module, Overlay *overlay, const char *path)
{
    Error err;
    expect(install_file(module, overlay, path, NULL, &err), "%s", err.message);
    arena_free(&overlay->arena);
}

uint64_t specimen_random(uint64_t *seed, uint64_t limit)
{
    *seed ^= *seed << 13;
    *seed ^= *seed >> 7;
    *seed ^= *seed << 17;
    return *seed % limit;
}
