#include "live/versions.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <unistd.h>

/* A process gets the reader for a moment, and the mode keeps it from opening that for writing. */
bool store_open(VersionStore *store, Error *err)
{
    Arena scratch = {0};
    int file = memfd_create("hone-code", MFD_CLOEXEC);
    *store = (VersionStore){
        fdopen(file, "w"),
        open(arena_printf(&scratch, "/proc/self/fd/%d", file), O_RDONLY | O_CLOEXEC), 0};
    arena_free(&scratch);
    return (store->writer && store->reader >= 0 && fchmod(file, S_IRUSR) == 0) ||
           error_from_errno(err, "cannot make memory for the code cache");
}

uint64_t store_bytes_for(const Overlay *overlay)
{
    const PlacedBytes *index = &overlay->frames.index;
    return 2 * align_up(overlay->text.bytes.size, PAGE_BYTES) +
           (index->address + index->bytes.size - overlay->data.address) +
           overlay->symbols.count * sizeof(AgentFragment) + overlay->live.plan.size +
           overlay->live.counter_fields.count * sizeof(uint32_t) +
           (uint64_t)PIECE_COUNT * PAGE_BYTES;
}

bool store_add(VersionStore *store, const Module *module, const Overlay *overlay, Version *version,
               Arena *arena, Error *err)
{
    *version = (Version){.offset = store->size};
    clearerr(store->writer);
    fseeko(store->writer, (off_t)store->size, SEEK_SET);
    package_write(store->writer, module, overlay, false);
    if (fflush(store->writer) != 0 || ferror(store->writer) ||
        pread(store->reader, &version->header, sizeof version->header, (off_t)store->size) !=
            sizeof version->header)
        return error_from_errno(err, "cannot write to the code cache");
    store->size += package_size(&version->header);
    (void)!getrandom(&version->key, sizeof version->key, GRND_INSECURE);
    VEC_EACH (meter, &overlay->live.meters)
        vec_push(arena, &version->meters, *meter);
    return true;
}

Arrangement *arrangement_create(void)
{
    Arena arena = {0};
    Arrangement *arrangement = arena_array(&arena, Arrangement, 1);
    arrangement->arena = arena;
    return arrangement;
}

void arrangement_free(Arrangement *arrangement)
{
    Arena arena = arrangement->arena;
    arena_free(&arena);
}

const ModuleArrangement *arrangement_for(const Arrangement *arrangement, const KnownFile *file)
{
    if (arrangement)
        VEC_EACH (module, &arrangement->modules)
            if (module->file == file)
                return module;
    return NULL;
}

static bool overlaps_one(const CodePatchVec *sorted, uint64_t address)
{
    uint32_t before = vec_count_below(sorted, address + MAX_PATCH_BYTES);
    return before && sorted->items[before - 1].address + MAX_PATCH_BYTES > address;
}

void arrangement_add(Arrangement *arrangement, const KnownFile *file, VersionUse use,
                     const CodePatchVec *patches)
{
    Arena *arena = &arrangement->arena;
    if (!arrangement_for(arrangement, file))
        vec_push(arena, &arrangement->modules, (ModuleArrangement){.file = file});
    ModuleArrangement *module = (ModuleArrangement *)arrangement_for(arrangement, file);
    vec_push(arena, &module->uses, use);
    CodePatchVec earlier = module->patches;
    for (uint32_t i = 0; use.is_busy && i < patches->count; i++)
        if (!overlaps_one(&earlier, patches->items[i].address))
            vec_push(arena, &module->patches, patches->items[i]);
    vec_sort_by_address(&module->patches);
}
