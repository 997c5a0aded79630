/* source_map.c - opens a module's debug files and has its units read on all cores. */
#include "debug/source_map.h"

#include <elfutils/libdwelf.h>
#include <pthread.h>

#include "base/parallel.h"
#include "debug/debug_file.h"
#include "debug/elfutils.h"
#include "debug/paths.h"
#include "debug/unit.h"

enum { MAX_UNITS = 1 << 24 };

typedef struct {
    const Module *binary;
    const AddressVec *wanted;
    const char *folder;
    DebugFile own, shared;   /* the second is dwz's, and may be closed */
    pthread_mutex_t opening; /* libelf is not safe in threads */
    UnitReader readers[MAX_WORKERS];
    UnitVec units;
    Arena arena;
} Reading;

static DwarfHandle open_handle(const DebugFile *file)
{
    if (!file->elf)
        return (DwarfHandle){0};
    return (DwarfHandle){open_dwarf(file->elf),
                         {debug_file_section(file, "line"), debug_file_section(file, "line_str"),
                          debug_file_section(file, "str")}};
}

static UnitReader *reader_for(Reading *reading, uint32_t worker)
{
    UnitReader *reader = &reading->readers[worker];
    if (reader->binary)
        return reader;
    pthread_mutex_lock(&reading->opening);
    *reader = (UnitReader){.binary = reading->binary,
                           .folder = reading->folder,
                           .own = open_handle(&reading->own),
                           .shared = open_handle(&reading->shared)};
    if (reader->own.dwarf && reader->shared.dwarf)
        dwarf_setalt(reader->own.dwarf, reader->shared.dwarf);
    pthread_mutex_unlock(&reading->opening);
    return reader;
}

static void read_one(void *context, uint32_t worker, uint32_t index)
{
    Reading *reading = context;
    read_unit(reader_for(reading, worker), &reading->units.items[index], reading->wanted);
    heed_elfutils();
}

static bool open_shared_file(Reading *reading, const Search *search, Dwarf *dwarf, Error *err)
{
    const char *name;
    const void *id;
    ssize_t size = dwelf_dwarf_gnu_debugaltlink(dwarf, &name, &id);
    if (size <= 0)
        return true;
    const char *path = find_shared_debug_file(search, reading->own.path, name,
                                              (Bytes){id, (size_t)size}, &reading->arena);
    if (!path)
        return error_set(err, "part of it is in %s, which is missing; give --debug-dir", name);
    return debug_file_open(&reading->shared, path, err) && debug_file_unpack(&reading->shared, err);
}

static void list_units(Reading *reading, Dwarf *dwarf)
{
    size_t size = debug_file_section(&reading->own, "info").size, header_bytes;
    for (Dwarf_Off offset = 0, next; offset < size; offset = next) {
        bool is_sound = dwarf_next_unit(dwarf, offset, &next, &header_bytes, NULL, NULL, NULL, NULL,
                                        NULL, NULL) == 0 &&
                        next > offset && next <= size && reading->units.count < MAX_UNITS;
        /* A unit that starts at the end reads as damaged. */
        vec_push(&reading->arena, &reading->units,
                 (Unit){.offset = is_sound ? offset + header_bytes : size});
        if (!is_sound)
            break;
    }
}

static bool read_units(Reading *reading, const Search *search, Error *err)
{
    if (!debug_file_unpack(&reading->own, err))
        return false;
    Dwarf *dwarf = open_dwarf(reading->own.elf);
    if (!dwarf)
        return error_set(err, "it is damaged: %s", dwarf_errmsg(-1));
    bool ok = open_shared_file(reading, search, dwarf, err);
    if (ok)
        list_units(reading, dwarf);
    dwarf_end(dwarf);
    parallel_for_long(reading->units.count, read_one, reading);
    return ok;
}

static bool report_losses(SourceMap *map, const Reading *reading, Error *err)
{
    uint32_t damaged = 0;
    const char *missing = NULL;
    VEC_EACH (unit, &reading->units) {
        damaged += unit->is_damaged;
        missing = missing ? missing : unit->missing_part;
    }
    if (!map->rows.count && (damaged || !reading->wanted))
        return error_set(err, damaged ? "it is damaged" : "it has no line tables");
    if (damaged)
        map->warning = arena_printf(&map->arena,
                                    "%s: its debug information is damaged in %u of %u units, "
                                    "which are left out",
                                    map->path, damaged, reading->units.count);
    else if (missing)
        map->warning = arena_printf(&map->arena,
                                    "%s: part of its debug information is missing or from another "
                                    "build (%s), so functions and inlined calls are unknown there",
                                    map->path, missing);
    return true;
}

static bool read_file(SourceMap *map, Reading *reading, const Search *search, Error *err)
{
    if (!debug_file_open(&reading->own, map->path, err))
        return false;
    if (!debug_file_section(&reading->own, "info").size)
        return error_set(err, "%s has no debug information; build it with -g", map->path);
    reading->folder = path_folder(&reading->arena, path_resolve(&reading->arena, map->path));
    bool ok = read_units(reading, search, err);
    if (ok)
        join_units(map, &reading->units, reading->readers);
    return (ok && report_losses(map, reading, err)) ||
           error_wrap(err, "cannot use the debug information in %s", map->path);
}

static void finish(Reading *reading)
{
    for (uint32_t i = 0; i < MAX_WORKERS; i++) {
        dwarf_end(reading->readers[i].own.dwarf);
        dwarf_end(reading->readers[i].shared.dwarf);
        arena_free(&reading->readers[i].arena);
        arena_free(&reading->readers[i].scratch);
    }
    debug_file_close(&reading->own);
    debug_file_close(&reading->shared);
    arena_free(&reading->arena);
}

bool source_map_read(SourceMap *map, const Search *search, const Module *binary,
                     const AddressVec *wanted, Error *err)
{
    *map = (SourceMap){0};
    Reading reading = {.binary = binary, .wanted = wanted, .opening = PTHREAD_MUTEX_INITIALIZER};
    map->path = require_debug_file(search, binary, &map->arena, err);
    bool ok = map->path && read_file(map, &reading, search, err);
    finish(&reading);
    if (!ok)
        source_map_free(map);
    return ok;
}

void source_map_free(SourceMap *map)
{
    arena_free(&map->arena);
    *map = (SourceMap){0};
}

const SourceRow *source_rows_from(const SourceMap *map, uint64_t address)
{
    uint32_t index = vec_count_below(&map->rows, address);
    return map->rows.items + index - (index && map->rows.items[index - 1].range.end > address);
}

const SourceRow *source_row_at(const SourceMap *map, uint64_t address)
{
    const SourceRow *row = source_rows_from(map, address);
    return row != map->rows.items + map->rows.count && row->range.start <= address ? row : NULL;
}
