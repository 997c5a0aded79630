/* records.c - targets that take small binary formats. */
#include <fcntl.h>
#include <glob.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>
#include <xxhash.h>

#include "fuzz.h"
#include "host/cargo.h"
#include "host/internal.h"
#include "install/origins.h"
#include "live/cache.h"
#include "live/sample_frames.h"
#include "profile/plan.h"
#include "runtime/sidecar_abi.h"

enum { ORIGIN_STEPS = 64, MAX_FRAMES = 16 };

/* Under a page, so that changes need no memory file. seeds.py knows the place. */
enum { HEAP_END = 0x10001000, HEAP_BYTES = 256 };

static void look_up_origins(Bytes section, Arena *arena)
{
    OriginMap map = origins_open(section, arena);
    VEC_EACH (chunk, &map.chunks)
        for (uint64_t step = 0; step < ORIGIN_STEPS; step++)
            origins_find(&map, chunk->address + step * step);
}

/* As a section, and as the contents of one chunk. */
static void run_origins(Bytes input, Arena *arena)
{
    look_up_origins(input, arena);
    Buffer packed = {0}, section = {0};
    plan_write_chunk(&packed, input);
    write_unsigned(&section, PAGE_BYTES, sizeof(uint64_t));
    write_unsigned(&section, packed.size, sizeof(uint32_t));
    write_bytes(&section, packed.data, packed.size);
    buffer_free(&packed);
    look_up_origins(buffer_finish(&section, arena), arena);
}

static void run_sample(Bytes input, Arena *arena)
{
    (void)arena;
    Event event = event_parse(input, input.size % 2);
    FrameRegisters registers = event.sample.registers;
    for (int depth = 0; event.kind == EVENT_SAMPLE && depth < MAX_FRAMES; depth++) {
        FrameStep step = {event.thread % (STEP_OUT_OF_SIGNAL + 1), (int32_t)event.process,
                          (int8_t)event.thread};
        if (!frame_step(&event.sample, step, &registers))
            break;
    }
}

static void run_cargo(Bytes input, Arena *arena)
{
    Buffer sealed = {0};
    write_bytes(&sealed, input.data, input.size);
    write_bytes(&sealed, &(CargoTrailer){.key = XXH3_64bits(input.data, input.size)},
                sizeof(CargoTrailer));
    cargo_unpack(buffer_finish(&sealed, arena), arena, &(Cargo){0});
}

static Heap module_heap(void)
{
    static void *page;
    page = page ? page
                : mmap((void *)(HEAP_END - PAGE_BYTES), PAGE_BYTES, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0);
    require(page != MAP_FAILED, &(Error){"cannot map a heap"});
    return (Heap){
        {HEAP_END - HEAP_BYTES, HEAP_END}, .low = HEAP_END - HEAP_BYTES, .high = HEAP_END};
}

static void run_notes(Bytes input, Arena *arena)
{
    (void)arena;
    hone_module *module = host_module_new(&(ModuleSketch){.path = ""});
    ModuleRecord *record = module_record(module, __func__);
    record->placement = 0;
    record->heap = module_heap();
    notes_read_free_ranges(input, &(AddressRange){0}, &(AddressRange){0});
    if (notes_read(record, input, &(Error){0}))
        for (uint32_t i = 0; i < record->function_count; i++)
            hone_module_locate(module, record->functions[i].address);
    record->heap = (Heap){0};
    host_module_discard(module);
}

static const char ENTRY[] = "A package is used only if its checksum holds.";

static void fill_entry(void *context, FILE *out)
{
    (void)context;
    fwrite(ENTRY, 1, sizeof ENTRY, out);
}

/* An offset, a new size, and bytes to write there. */
static void damage(const char *path, Bytes input)
{
    Reader reader = reader_over(input);
    off_t offset = read_byte(&reader), size = read_byte(&reader);
    Bytes bytes = read_bytes(&reader, reader_remaining(&reader));
    chmod(path, S_IRUSR | S_IWUSR);
    int file = open(path, O_WRONLY | O_CLOEXEC);
    require((!size || ftruncate(file, size) == 0) &&
                pwrite(file, bytes.data, bytes.size, offset) == (ssize_t)bytes.size,
            &(Error){"cannot change the cache"});
    close(file);
}

/* A damaged entry is missed, and never served. */
static void run_cache(Bytes input, Arena *arena)
{
    (void)arena;
    static Cache *cache;
    cache = cache ? cache : cache_open(NULL);
    Digest key = {{0}};
    Error err;
    int entry = cache_store(cache, key, fill_entry, NULL, &err);
    require(entry >= 0, &err);
    close(entry);

    glob_t files;
    require(glob("cache/*.hone-entry", 0, NULL, &files) == 0, &(Error){"the cache is empty"});
    for (size_t i = 0; i < files.gl_pathc; i++)
        damage(files.gl_pathv[i], input);
    globfree(&files);

    char found[sizeof ENTRY];
    if ((entry = cache_find(cache, key)) < 0)
        return;
    require(read(entry, found, sizeof found) == sizeof found && !memcmp(found, ENTRY, sizeof found),
            &(Error){"the cache has served a damaged entry"});
    close(entry);
}

const Target RECORD_TARGETS[] = {{"origins", .run = run_origins}, {"sample", .run = run_sample},
                                 {"cargo", .run = run_cargo},     {"notes", .run = run_notes},
                                 {"cache", .run = run_cache},     {0}};
