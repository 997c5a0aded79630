#include "import/importer.h"

#include <limits.h>
#include <string.h>

#include "base/naming.h"

/* Leaves room to multiply a count by a block's instructions. */
enum { TOTAL_BITS = 56, MAX_BUILD_ID_BYTES = 64 };

static Binary *add_binary(Importer *importer, const char *path)
{
    Binary *binary = arena_array(&importer->arena, Binary, 1);
    *binary = (Binary){.path = path, .number = importer->binaries.count, .file_number = NO_INDEX};
    vec_push(&importer->arena, &importer->binaries, binary);
    return binary;
}

static void attach_file(Importer *importer, Binary *binary, uint32_t number)
{
    binary->was_sought = true;
    binary->file_number = number;
    binary->file = importer->collector.files.files.items[number];
    binary->symbols = (SymbolIndex){.module = &binary->file->module, .arena = &importer->arena};
}

static bool has_build_id(const SampledFile *file, Bytes wanted)
{
    Bytes own = file->module.build_id;
    /* perf keeps twenty bytes, and old versions pad shorter ids with zeros. */
    return own.size && wanted.size && !memcmp(own.data, wanted.data, MIN(own.size, wanted.size));
}

static bool try_file(Importer *importer, Binary *binary, const char *path, Error *err)
{
    SampledFiles *files = &importer->collector.files;
    char whole[PATH_MAX];
    if (!realpath(path, whole))
        return error_from_errno(err, "%s", path);
    uint32_t number = files_add(files, whole);
    if (!S_ISREG(files->files.items[number]->status.st_mode))
        return error_set(err, "%s: is not a regular file", path);
    if (!files_read(files, number, err))
        return error_wrap(err, "%s", path);
    if (binary->build_id.size && !has_build_id(files->files.items[number], binary->build_id))
        return error_set(err, "%s: has changed since the recording: its build id differs", path);
    attach_file(importer, binary, number);
    return true;
}

bool importer_open(Importer *importer, const ImportOptions *options, Error *err)
{
    *importer = (Importer){.options = options, .collector.files.notify = options->notify};
    VEC_EACH (path, &options->binaries) {
        struct stat status;
        if (stat(*path, &status) == 0 && S_ISDIR(status.st_mode)) {
            vec_push(&importer->arena, &importer->folders, *path);
            continue;
        }
        Binary *binary = add_binary(importer, *path);
        if (!try_file(importer, binary, *path, err))
            return false;
        vec_push(&importer->arena, &importer->given, (GivenBinary){binary, false});
    }
    return true;
}

void importer_close(Importer *importer)
{
    collector_free(&importer->collector);
    arena_free(&importer->arena);
}

bool importer_admit(Importer *importer, uint64_t count, Error *err)
{
    importer->total += count;
    return !((count | importer->total) >> TOTAL_BITS) ||
           error_set(err, "the counts add up to 2^%d or more, which is the limit", TOTAL_BITS);
}

Binary *binary_named(Importer *importer, const char *path, size_t length, Bytes build_id)
{
    NameHash hash = hash_name(path, length);
    uint32_t number = map_get(&importer->binary_numbers, hash);
    Binary *binary = number == NO_INDEX ? NULL : importer->binaries.items[number];
    if (binary &&
        (!build_id.size || (build_id.size == binary->build_id.size &&
                            !memcmp(build_id.data, binary->build_id.data, build_id.size))))
        return binary;
    binary = add_binary(importer, arena_printf(&importer->arena, "%.*s", (int)length, path));
    if (build_id.size)
        binary->build_id =
            (Bytes){arena_copy(&importer->arena, build_id.data, build_id.size, 1), build_id.size};
    map_put(&importer->arena, &importer->binary_numbers, hash, binary->number);
    return binary;
}

Binary *only_binary(Importer *importer)
{
    if (importer->given.count != 1)
        return NULL;
    importer->given.items[0].is_used = true;
    return importer->given.items[0].binary;
}

static bool try_given_files(Importer *importer, Binary *binary)
{
    VEC_EACH (given, &importer->given) {
        const char *name = basename(binary->path);
        const Binary *other = given->binary;
        if (binary->build_id.size ? has_build_id(other->file, binary->build_id)
                                  : !strcmp(name, basename(other->path)) ||
                                        !strcmp(name, basename(other->file->path))) {
            attach_file(importer, binary, other->file_number);
            given->is_used = true;
            return true;
        }
    }
    return false;
}

static bool try_folders(Importer *importer, Binary *binary)
{
    Error ignored;
    const char *names[] = {binary->path, basename(binary->path)};
    VEC_EACH (folder, &importer->folders)
        for (size_t i = 0; i < COUNT(names); i++)
            if (try_file(importer, binary,
                         arena_printf(&importer->arena, "%s/%s", *folder, names[i]), &ignored))
                return true;
    return false;
}

/* perf record keeps the files that it sampled, so a recording outlasts a rebuild. */
static bool try_copy_of_perf(Importer *importer, Binary *binary)
{
    const char *home = getenv("HOME");
    if (!home || !binary->build_id.size)
        return false;
    const char *id = hex_text(&importer->arena, binary->build_id);
    const char *path =
        arena_printf(&importer->arena, "%s/.debug/.build-id/%.2s/%s/elf", home, id, id + 2);
    Error ignored;
    if (!try_file(importer, binary, path, &ignored))
        return false;
    importer_notice(importer, "%s has changed or is gone, so perf's copy stands for it: %s",
                    binary->path, binary->file->path);
    binary->file->path = binary->path;
    return true;
}

bool binary_open(Importer *importer, Binary *binary)
{
    if (binary->was_sought)
        return binary->file;
    binary->was_sought = true;
    Error err;
    if (try_given_files(importer, binary) || try_folders(importer, binary) ||
        try_file(importer, binary, binary->path, &err) || try_copy_of_perf(importer, binary))
        return true;
    importer_notice(importer, "%s; name the file that ran with --binary", err.message);
    return false;
}

Location binary_at_address(const Binary *binary, uint64_t address)
{
    return module_is_code(&binary->file->module, (AddressRange){address, address + 1})
               ? (Location){binary->file, binary->file_number, address, true}
               : (Location){0};
}

Location binary_at_offset(Importer *importer, Binary *binary, uint64_t offset)
{
    binary_open(importer, binary);
    return collector_locate_offset(&importer->collector, binary->file_number, offset);
}

Bytes scan_build_id(char **text, Arena *arena)
{
    size_t size = MIN(strspn(*text, "0123456789abcdefABCDEF") / 2, MAX_BUILD_ID_BYTES);
    uint8_t *bytes = arena_reserve(arena, size, 1);
    for (size_t i = 0; i < size; i++, *text += 2)
        bytes[i] = (uint8_t)strtoul((char[]){(*text)[0], (*text)[1], '\0'}, NULL, 16);
    return (Bytes){bytes, size};
}

void stack_push(Importer *importer, Stack *stack, Location location, bool is_return_address)
{
    if (stack->depth == MAX_STACK_DEPTH)
        return;
    location.address -= is_return_address;
    uint32_t spot = collector_spot(&importer->collector, location, !is_return_address);
    if (spot != NO_INDEX || !stack->depth || stack->spots[stack->depth - 1] != NO_INDEX)
        stack->spots[stack->depth++] = spot;
}

void stack_count(Importer *importer, const Stack *stack, uint64_t count)
{
    if (count)
        tally_stack(&importer->collector.tally, stack->spots, stack->depth, count);
}
