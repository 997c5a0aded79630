#include "debug/search.h"

#include <string.h>

#include "base/naming.h"
#include "debug/debug_file.h"
#include "debug/debuginfod.h"
#include "debug/paths.h"

#define SYSTEM_DEBUG_FOLDER "/usr/lib/debug"

enum { MIN_BUILD_ID_BYTES = 2, MAX_BUILD_ID_BYTES = 64, CHECKSUM_BYTES = 4 };

static const char *path_under(Arena *arena, const char *root, const char *path)
{
    return path_join(arena, root, path + strspn(path, "/"));
}

static bool open_matching(const char *path, const uint8_t identity[MODULE_IDENTITY_BYTES],
                          Module *binary, Error *err)
{
    uint8_t found[MODULE_IDENTITY_BYTES];
    if (!module_open(binary, path, err))
        return false;
    module_identity(binary, found);
    if (memcmp(found, identity, sizeof found) == 0)
        return true;
    module_close(binary);
    return error_set(err, "%s: is not the build that was recorded", path);
}

bool find_binary_in(const char *place, const char *recorded_path,
                    const uint8_t identity[MODULE_IDENTITY_BYTES], Module *binary, Error *err)
{
    if (!path_is_folder(place))
        return open_matching(place, identity, binary, err);
    Arena arena = {0};
    bool found =
        open_matching(path_under(&arena, place, recorded_path), identity, binary, err) ||
        open_matching(path_join(&arena, place, basename(recorded_path)), identity, binary, err);
    arena_free(&arena);
    return found;
}

bool find_binary(const Search *search, const char *recorded_path,
                 const uint8_t identity[MODULE_IDENTITY_BYTES], Module *binary, Error *err)
{
    VEC_EACH (place, &search->binaries)
        if (find_binary_in(*place, recorded_path, identity, binary, err))
            return true;
    if (open_matching(recorded_path, identity, binary, err))
        return true;
    Error cause = *err;
    return error_set(err, "%s; give the recorded file with --binary", cause.message);
}

/* The search for one debug file. */
typedef struct {
    Bytes build_id;
    const char *link; /* the name in the debug link, or NULL */
    uint32_t checksum;
    const char *found;
    Error refusal; /* what was wrong with the last file that exists */
    Arena *arena;
} Hunt;

typedef enum { BY_BUILD_ID, BY_CHECKSUM } Proof;

static bool is_proved(const Hunt *hunt, const DebugFile *file, Proof proof)
{
    if (proof == BY_CHECKSUM)
        return debug_file_checksum(file) == hunt->checksum;
    Bytes id = debug_file_build_id(file);
    return id.size && id.size == hunt->build_id.size &&
           memcmp(id.data, hunt->build_id.data, id.size) == 0;
}

static bool try_file(Hunt *hunt, const char *path, Proof proof)
{
    DebugFile file;
    if (!path || !path_is_file(path) || !debug_file_open(&file, path, &hunt->refusal))
        return false;
    if (is_proved(hunt, &file, proof))
        hunt->found = path;
    else
        error_set(&hunt->refusal, "%s is from another build", path);
    debug_file_close(&file);
    return hunt->found;
}

static bool has_build_id(const Hunt *hunt)
{
    return hunt->build_id.size >= MIN_BUILD_ID_BYTES && hunt->build_id.size <= MAX_BUILD_ID_BYTES;
}

static bool try_build_id(Hunt *hunt, const char *folder)
{
    if (!has_build_id(hunt))
        return false;
    const char *id = hex_text(hunt->arena, hunt->build_id);
    return try_file(hunt,
                    arena_printf(hunt->arena, "%s/.build-id/%.2s/%s.debug", folder, id, id + 2),
                    BY_BUILD_ID);
}

static bool try_link(Hunt *hunt, const char *folder)
{
    return hunt->link && try_file(hunt, path_under(hunt->arena, folder, hunt->link), BY_CHECKSUM);
}

static bool try_servers(Hunt *hunt)
{
    return has_build_id(hunt) && debuginfod_is_set_up() &&
           try_file(hunt, debuginfod_fetch(hunt->build_id, hunt->arena, &hunt->refusal),
                    BY_BUILD_ID);
}

static void read_link(Hunt *hunt, const Module *binary)
{
    const Elf64_Shdr *section = module_section(binary, ".gnu_debuglink");
    if (!section)
        return;
    Reader reader = reader_over(module_section_bytes(binary, section));
    const char *name = read_string(&reader);
    reader.position = MIN(align_up(reader.position, CHECKSUM_BYTES), reader.bytes.size);
    hunt->checksum = (uint32_t)read_unsigned(&reader, CHECKSUM_BYTES);
    hunt->link = reader.failed ? NULL : name;
}

static bool try_debug_folder(Hunt *hunt, const char *folder, const char *binary)
{
    const char *unlinked = arena_printf(hunt->arena, "%s/%s.debug", folder, basename(binary));
    return try_build_id(hunt, folder) ||
           try_link(hunt, path_under(hunt->arena, folder, path_folder(hunt->arena, binary))) ||
           try_link(hunt, folder) ||
           (!hunt->link && has_build_id(hunt) && try_file(hunt, unlinked, BY_BUILD_ID));
}

static bool try_everywhere(Hunt *hunt, const Search *search, const char *binary)
{
    VEC_EACH (folder, &search->debug_folders)
        if (try_debug_folder(hunt, *folder, binary))
            return true;
    const char *home = path_folder(hunt->arena, binary);
    return try_link(hunt, home) || try_link(hunt, path_join(hunt->arena, home, ".debug")) ||
           try_debug_folder(hunt, SYSTEM_DEBUG_FOLDER, binary) || try_servers(hunt);
}

static bool has_debug_information(const Module *binary)
{
    const Elf64_Shdr *section = module_section(binary, ".debug_info");
    section = section ? section : module_section(binary, ".zdebug_info");
    return section && module_section_bytes(binary, section).size;
}

const char *require_debug_file(const Search *search, const Module *binary, Arena *arena, Error *err)
{
    if (has_debug_information(binary))
        return arena_printf(arena, "%s", binary->path);
    Hunt hunt = {.build_id = binary->build_id, .arena = arena};
    read_link(&hunt, binary);
    if (try_everywhere(&hunt, search, path_resolve(arena, binary->path)))
        return hunt.found;
    if (hunt.refusal.message[0])
        error_set(err, "%s has no debug information: %s", binary->path, hunt.refusal.message);
    else
        error_set(err, "%s has no debug information; build it with -g, or give --debug-dir",
                  binary->path);
    return NULL;
}

const char *find_debug_file(const Search *search, const Module *binary, Arena *arena)
{
    Error unused;
    return require_debug_file(search, binary, arena, &unused);
}

const char *find_shared_debug_file(const Search *search, const char *debug_file, const char *name,
                                   Bytes build_id, Arena *arena)
{
    Hunt hunt = {.build_id = build_id, .arena = arena};
    const char *in_layout = strstr(name, ".dwz/");
    VEC_EACH (folder, &search->debug_folders)
        if (try_build_id(&hunt, *folder) ||
            (in_layout && try_file(&hunt, path_join(arena, *folder, in_layout), BY_BUILD_ID)) ||
            try_file(&hunt, path_join(arena, *folder, basename(name)), BY_BUILD_ID))
            return hunt.found;
    const char *home = path_folder(arena, path_resolve(arena, debug_file));
    bool found = try_file(&hunt, path_join(arena, home, name), BY_BUILD_ID) ||
                 try_build_id(&hunt, SYSTEM_DEBUG_FOLDER) || try_servers(&hunt);
    return found ? hunt.found : NULL;
}
