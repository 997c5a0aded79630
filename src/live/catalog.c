#include "live/catalog.h"

#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <unistd.h>

#include "api/instrument.h"
#include "elf/size_limit.h"
#include "live/tool_handles.h"
#include "live/versions.h"
#include "passes/manager.h"
#include "profile/format.h"
#include "profile/heat.h"
#include "profile/record_file.h"
#include "rewrite/carry_over.h"
#include "rewrite/rewrite.h"

enum {
    MAX_ATTEMPTS = 128,
    NEAR_ATTEMPTS = 24,
    LARGE_MODULE_BYTES = 8 << 20, /* of code, which takes about a second */
    BYTES_PER_CODE_BYTE = 4,      /* an overlay is seldom larger */
    TOOL_BYTES_PER_CODE_BYTE = 40,
    MAX_TOOL_ROOM = 768 << 20,
    LEAST_ROOM = 1 << 20,
    FIXED_ADDRESS_SPREAD = 1 << 27,
    CALLING_SPREAD = 3 << 28,     /* so that optimized libraries can call one another directly */
    DENSE_WINDOW_BYTES = 1 << 28, /* a package keeps its counters' place if that is below this */
    MAX_WINDOW_BYTES = 1 << 30,
};

static void write_patterns(Buffer *out, const Patterns *patterns)
{
    write_uleb(out, patterns->count);
    VEC_EACH (pattern, patterns)
        write_string(out, *pattern);
}

/* A package that was not verified must not stand in for one that is to be. */
static void write_pipeline(Buffer *out, const Pipeline *pipeline)
{
    write_uleb(out, pipeline->count);
    for (uint32_t i = 0; i < pipeline->count; i++)
        write_string(out, pipeline->passes[i]->name);
    write_uleb(out, pipeline->limit);
    write_byte(out, pipeline->verifies);
}

static Digest finish_digest(Buffer *text)
{
    Digest digest = digest_of_bytes(buffer_bytes(text));
    buffer_free(text);
    return digest;
}

static bool digest_profile(Catalog *catalog, Digest *digest, Error *err)
{
    const char *path = catalog->job->profile;
    if (!check_record_file(path, err))
        return false;
    int file = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (file < 0)
        return error_from_errno(err, "%s: cannot open", path);
    bool ok = cache_digest_file(catalog->cache, file, digest, err) || error_wrap(err, "%s", path);
    close(file);
    return ok;
}

static bool read_profile(Catalog *catalog, Error *err)
{
    catalog->has_profile = catalog->has_profile ||
                           profile_read_for_binaries(&catalog->profile, catalog->job->profile, err);
    return catalog->has_profile;
}

static void write_nothing(void *context, FILE *out)
{
    (void)context;
    fputc(0, out);
}

/* A bad profile must be refused before the program starts. An entry remembers a good one. */
static bool check_profile(Catalog *catalog, Digest digest, Error *err)
{
    int entry = cache_find(catalog->cache, digest);
    if (entry < 0 && read_profile(catalog, err))
        entry = cache_store(catalog->cache, digest, write_nothing, NULL, err);
    return entry >= 0 && close(entry) == 0;
}

bool catalog_open(Catalog *catalog, const Job *job, Error *err)
{
    *catalog = (Catalog){.job = job,
                         .cache = cache_open(job->notify),
                         .window_bytes = job->has_tool ? THREAD_AREA_BYTES : 0};
    if (job->steering) {
        uint64_t start = align_up(catalog->window_bytes, PAGE_BYTES);
        catalog->window_bytes = start + VERSION_COUNTER_BYTES;
        catalog->version_counters = (AddressRange){start, catalog->window_bytes};
    }
    Digest profile = {0};
    if (job->profile && !digest_profile(catalog, &profile, err))
        return false;
    Buffer text = {0};
    write_bytes(&text, &profile, sizeof profile);
    if (job->profile) {
        write_pipeline(&text, job->pipeline);
        write_patterns(&text, &job->modules); /* The profile's digest covers what those provide. */
    }
    if (job->has_tool)
        write_bytes(&text, host.digest, sizeof host.digest);
    write_uleb(&text, job->mode);
    write_byte(&text, job->paths);
    write_byte(&text, job->moves);
    write_patterns(&text, &job->functions);
    catalog->job_digest = finish_digest(&text);
    return !job->profile || check_profile(catalog, catalog->job_digest, err);
}

static void close_package(const Package *package)
{
    if (package->own_text) {
        munmap(package->own_text, package->header->pieces[PIECE_TEXT].size);
        close(package->own_text_file);
    }
    munmap((void *)package->header, package_size(package->header));
    close(package->file);
}

void catalog_close(Catalog *catalog)
{
    VEC_EACH (file, &catalog->files)
        close((*file)->file);
    VEC_EACH (package, &catalog->packages)
        close_package(*package);
    providers_close(&catalog->providers);
    profile_free(&catalog->profile);
    cache_close(catalog->cache);
    arena_free(&catalog->arena);
}

bool known_file_open(const KnownFile *file, Module *module, Arena *arena, Error *err)
{
    if (!module_open(module, arena_printf(arena, "/proc/self/fd/%d", file->file), err))
        return false;
    module->path = file->path;
    return true;
}

static void write_facts(void *context, FILE *out)
{
    const Module *module = context;
    ModuleFacts facts;
    module_facts(module, &facts);
    fwrite(&facts, sizeof facts, 1, out);
    VEC_EACH (site, &module->sites)
        fwrite(&site->address, sizeof site->address, 1, out);
}

static bool read_facts(int entry, KnownFile *file, Arena *arena)
{
    if (pread(entry, &file->facts, sizeof file->facts, 0) != sizeof file->facts)
        return false;
    uint32_t count = file->facts.site_count;
    ssize_t size = (ssize_t)(count * sizeof(uint64_t));
    file->sites = (AddressVec){arena_array(arena, uint64_t, count), count, count};
    return !count || pread(entry, file->sites.items, (size_t)size, sizeof file->facts) == size;
}

/* Programs map other things for execution than modules, and those are of no interest. */
static bool learn_facts(Catalog *catalog, KnownFile *file, Error *err)
{
    if (!file_is_elf(file->file))
        return true;
    if (!check_elf_size((uint64_t)lseek(file->file, 0, SEEK_END), err) ||
        !cache_digest_file(catalog->cache, file->file, &file->digest, err))
        return false;
    int entry = cache_find(catalog->cache, file->digest);
    Module module;
    if (entry < 0 && known_file_open(file, &module, &catalog->arena, err)) {
        entry = cache_store(catalog->cache, file->digest, write_facts, &module, err);
        module_close(&module);
    }
    bool ok = entry >= 0 && (read_facts(entry, file, &catalog->arena) ||
                             error_from_errno(err, "cannot read the cache"));
    close(entry);
    return ok;
}

/* The path is the process's own, and may by now name another file. Only root can open the mapping.
 */
static int open_mapped_file(Catalog *catalog, pid_t tid, const Mapping *mapping)
{
    struct stat status;
    int flags = O_RDONLY | O_NONBLOCK | O_NOCTTY;
    int file = procfs_open(tid, arena_printf(&catalog->arena, "root%s", mapping->name), flags);
    if (fstat(file, &status) == 0 && status.st_ino == mapping->inode)
        return file;
    close(file);
    return procfs_open(tid,
                       arena_printf(&catalog->arena, "map_files/%" PRIx64 "-%" PRIx64,
                                    mapping->range.start, mapping->range.end),
                       flags);
}

static bool is_selected(const Job *job, const KnownFile *file, const struct stat *status)
{
    struct stat only;
    if (job->only_file)
        return stat(job->only_file, &only) == 0 && only.st_dev == status->st_dev &&
               only.st_ino == status->st_ino;
    return patterns_match_file(&job->modules, file->path);
}

static bool is_unchanged(const KnownFile *file)
{
    struct stat status;
    return fstat(file->file, &status) != 0 ||
           memcmp(&status.st_ctim, &file->changed, sizeof file->changed) == 0;
}

/* The process through which it was first tried may have been ending. */
static bool opens_after_all(Catalog *catalog, const KnownFile *file, pid_t tid,
                            const Mapping *mapping)
{
    int opened = file->file < 0 ? open_mapped_file(catalog, tid, mapping) : -1;
    if (opened >= 0)
        close(opened);
    return opened >= 0;
}

KnownFile *catalog_file(Catalog *catalog, pid_t tid, const Mapping *mapping)
{
    VEC_EACH (known, &catalog->files)
        if ((*known)->device == mapping->device && (*known)->inode == mapping->inode &&
            is_unchanged(*known) && !opens_after_all(catalog, *known, tid, mapping))
            return *known;

    KnownFile *file = arena_array(&catalog->arena, KnownFile, 1);
    struct stat status = {0};
    vec_push(&catalog->arena, &catalog->files, file);
    *file = (KnownFile){.device = mapping->device,
                        .inode = mapping->inode,
                        .file = open_mapped_file(catalog, tid, mapping),
                        .path = arena_printf(&catalog->arena, "%s", mapping->name)};
    Error err;
    if (file->file < 0 || fstat(file->file, &status) != 0)
        error_set(&file->facts.obstacle, "its file is gone or cannot be read");
    else if (S_ISREG(status.st_mode) && !learn_facts(catalog, file, &err))
        file->facts = (ModuleFacts){.obstacle = err};
    if (catalog->job->client.accepts)
        facts_turn_to_converted(&file->facts);
    file->changed = status.st_ctim;
    file->is_selected = is_selected(catalog->job, file, &status);
    return file;
}

static uint64_t estimated_size(const Job *job, const ModuleFacts *facts)
{
    uint64_t size = facts->code_bytes * BYTES_PER_CODE_BYTE;
    if (job->has_tool)
        size = MAX(size, MIN(facts->code_bytes * TOOL_BYTES_PER_CODE_BYTE, MAX_TOOL_ROOM));
    return align_up(size + LEAST_ROOM, PAGE_BYTES);
}

/* The heap grows up from a program. So the overlay goes below one that can lie anywhere, and as far
 * as it can from one that cannot. A static program's must lie above it, for its one unwind index.
 */
uint64_t catalog_start_for(const Job *job, const KnownFile *file, uint64_t size, uint32_t attempt)
{
    const ModuleFacts *facts = &file->facts;
    uint64_t chance;
    uint64_t low = facts->image.start - facts->image.start % PAGE_BYTES,
             high = align_up(facts->image.end, PAGE_BYTES);
    uint64_t needed = (low < MAX_OVERLAY_SPAN ? high : high - low) + size;
    uint64_t spread = needed < MAX_OVERLAY_SPAN ? MAX_OVERLAY_SPAN - needed : PAGE_BYTES;
    memcpy(&chance, file->digest.bytes, sizeof chance);
    chance = (chance + attempt * UINT64_C(0x9e3779b97f4a7c15)) >> 32;
    if (!facts->position_independent)
        return high + spread -
               chance * PAGE_BYTES %
                   (attempt < NEAR_ATTEMPTS ? MIN(spread, FIXED_ADDRESS_SPREAD) : spread);
    if (job->profile && attempt < NEAR_ATTEMPTS)
        spread = MIN(spread, CALLING_SPREAD);
    bool above = facts->is_static || (facts->is_library && attempt % 2 == 0);
    uint64_t gap = chance % (spread / PAGE_BYTES) * PAGE_BYTES;
    return above ? high + gap : low - size - gap;
}

bool is_within_reach(const ModuleFacts *facts, uint64_t start, uint64_t size)
{
    int64_t low = facts->image.start < MAX_OVERLAY_SPAN ? 0 : (int64_t)facts->image.start;
    if (!facts->position_independent && start < facts->image.end + MAX_OVERLAY_SPAN / 2)
        return false; /* The heap needs that. */
    return MAX((int64_t)(start + size), (int64_t)facts->image.end) - MIN(low, (int64_t)start) <=
           (int64_t)MAX_OVERLAY_SPAN;
}

typedef struct {
    Module module;
    Overlay overlay;
    hone_module *handle; /* with a tool */
} Built;

static void write_built(void *context, FILE *out)
{
    const Built *built = context;
    package_write(out, &built->module, &built->overlay, built->handle);
}

static const Providers *providers_for(Catalog *catalog, const ProfileModule *own)
{
    const Pipeline *pipeline = catalog->job->pipeline;
    if (pipeline_position(pipeline, &BIND_IMPORTS) == NO_INDEX &&
        pipeline_position(pipeline, &INLINE_IMPORTS) == NO_INDEX)
        return NULL;
    if (!catalog->has_providers)
        providers_open(&catalog->providers, &catalog->profile, &catalog->job->modules);
    catalog->has_providers = true;
    catalog->providers.own = own;
    return &catalog->providers;
}

static bool optimize_by_profile(Catalog *catalog, Built *built, const uint8_t *identity,
                                Destination destination, Error *err)
{
    const Profile *profile = &catalog->profile;
    const ProfileModule *own = profile_find_module(profile, identity),
                        *counts = own ? own : find_namesake(profile, built->module.path);
    if (!counts || !module_is_hot(profile, counts))
        return true;
    const Job *job = catalog->job;
    PassLog log = {0};
    OptimizeOptions options = {.destination = destination,
                               .pipeline = job->pipeline,
                               .log = job->show_log ? &log : NULL,
                               .providers = providers_for(catalog, own)};
    CarrySummary summary;
    bool ok = own ? optimize_module(profile, &built->module, own, options, &built->overlay,
                                    &summary.rewrite, err)
                  : optimize_later_build(profile, &built->module, counts, options, &built->overlay,
                                         &summary, err);
    if (ok && !own)
        job_notify(job, "%s", describe_carry(&built->module, &summary, &catalog->arena));
    if (job->show_log)
        job->show_log(built->module.path, job->pipeline, &log);
    return ok;
}

static bool build_overlay(Catalog *catalog, Built *built, Destination destination, Error *err)
{
    const Job *job = catalog->job;
    RewriteSummary summary;
    if (job->has_tool)
        return instrument_with_tool(&built->module, built->handle,
                                    &(ToolOptions){job->functions, destination, NULL},
                                    &built->overlay, &summary, err);
    if (!job->profile) {
        InstrumentOptions options = {.mode = job->mode,
                                     .paths = job->paths,
                                     .moves = job->moves,
                                     .functions = job->functions,
                                     .path = built->module.path,
                                     .destination = destination};
        return instrument_module(&built->module, &options, &built->overlay, &summary, err);
    }
    uint8_t identity[MODULE_IDENTITY_BYTES];
    module_identity(&built->module, identity);
    bool ok = read_profile(catalog, err) &&
              optimize_by_profile(catalog, built, identity, destination, err);
    memcpy(built->overlay.live.identity, identity, sizeof identity);
    return ok;
}

static int store(Catalog *catalog, const Package *package, CacheFiller *fill, void *context,
                 Error *err)
{
    return package->is_private ? cache_store_privately(fill, context, err)
                               : cache_store(catalog->cache, package->key, fill, context, err);
}

/* Code that is not kept may differ next time, so no later session may take it for its own. */
static void settle_for_tool(const Catalog *catalog, Package *package, Built *built)
{
    package->handle = built->handle;
    package->is_private = !host.allows_caching || built->overlay.live.plan.size == 0;
    if (package->is_private)
        (void)!getrandom(&package->key, sizeof package->key, GRND_INSECURE);
    package_place_counters(&built->overlay, catalog->window_bytes);
}

static int build(Catalog *catalog, KnownFile *file, Destination destination, Package *package,
                 Error *err)
{
    const Job *job = catalog->job;
    Built built = {0};
    if (file->facts.code_bytes > LARGE_MODULE_BYTES)
        job->progress("preparing %s%s", file->path,
                      job->show_log || (job->has_tool && !host.allows_caching)
                          ? ""
                          : "; later runs will find it in the cache");
    if (!known_file_open(file, &built.module, &catalog->arena, err))
        return -1;
    built.handle = job->has_tool ? handle_take(file) : NULL;
    bool ok = build_overlay(catalog, &built, destination, err);
    if (ok && job->has_tool)
        settle_for_tool(catalog, package, &built);
    int entry = ok ? store(catalog, package, write_built, &built, err) : -1;
    arena_free(&built.overlay.arena);
    module_close(&built.module);
    return entry;
}

/* Takes over the descriptor. The mapping is private and writable, for package_write_moved. */
static bool map_package(Package *package, int entry, Error *err)
{
    PackageHeader header;
    void *mapped = pread(entry, &header, sizeof header, 0) == sizeof header
                       ? mmap(NULL, package_size(&header), PROT_READ | PROT_WRITE,
                              MAP_PRIVATE | MAP_NORESERVE, entry, 0)
                       : MAP_FAILED;
    if (mapped == MAP_FAILED) {
        error_from_errno(err, "cannot read the cache");
        close(entry);
        return false;
    }
    package->file = entry;
    package->header = mapped;
    return true;
}

static Package *add_package(Catalog *catalog, Package package, int entry, Error *err)
{
    if (entry < 0 || !map_package(&package, entry, err))
        return NULL;
    vec_push(&catalog->arena, &catalog->packages,
             arena_copy(&catalog->arena, &package, 1, sizeof package));
    return vec_last(&catalog->packages);
}

static Package *find_package(Catalog *catalog, Package wanted)
{
    VEC_EACH (package, &catalog->packages)
        if (memcmp(&(*package)->key, &wanted.key, sizeof wanted.key) == 0)
            return *package;
    Error ignored;
    int entry = wanted.is_private ? -1 : cache_find(catalog->cache, wanted.key);
    return add_package(catalog, wanted, entry, &ignored);
}

static bool counters_collide(const Catalog *catalog, const PackageHeader *header)
{
    if (header->counter_offset < catalog->version_counters.end)
        return true;
    VEC_EACH (other, &catalog->packages) {
        const PackageHeader *theirs = (*other)->header;
        if ((*other)->has_counters &&
            theirs->counter_offset < header->counter_offset + header->config.block_bytes &&
            header->counter_offset < theirs->counter_offset + theirs->config.block_bytes)
            return true;
    }
    return false;
}

typedef struct {
    const Package *package;
    uint64_t offset;
} Move;

static void write_moved(void *context, FILE *out)
{
    const Move *move = context;
    package_write_moved(out, (uint8_t *)move->package->header, move->offset);
}

/* A package that has to move is stored as moved, so modules that meet often come to fit together.
 */
static bool reserve_counters(Catalog *catalog, Package *package, Error *err)
{
    uint64_t size = package->header->config.block_bytes;
    if (package->has_counters || size == 0)
        return true;
    if (counters_collide(catalog, package->header) ||
        package->header->counter_offset > MAX(catalog->window_bytes, DENSE_WINDOW_BYTES)) {
        if (catalog->window_bytes + size > MAX_WINDOW_BYTES)
            return error_set(err, "the modules so far have used up the room for counters");
        Package old = *package;
        int entry = store(catalog, &old, write_moved, &(Move){&old, catalog->window_bytes}, err);
        if (entry < 0 || !map_package(package, entry, err)) {
            madvise((void *)old.header, package_size(old.header),
                    MADV_DONTNEED); /* undoes the move */
            return false;
        }
        close_package(&old);
    }
    package->has_counters = true;
    catalog->window_bytes = MAX(catalog->window_bytes, package->header->counter_offset + size);
    return true;
}

/* A tool may go by a module's name. */
static Digest place_for(const Catalog *catalog, const KnownFile *file, Destination destination)
{
    Buffer text = {0};
    write_bytes(&text, &catalog->job_digest, sizeof(Digest));
    write_bytes(&text, &file->digest, sizeof(Digest));
    write_uleb(&text, destination.way);
    write_uleb(&text, destination.start);
    if (catalog->job->has_tool)
        write_string(&text, file->path);
    return finish_digest(&text);
}

static Digest key_for(const Catalog *catalog, KnownFile *file, Digest place)
{
    if (!catalog->job->has_tool)
        return place;
    VEC_EACH (package, &catalog->packages)
        if ((*package)->handle && memcmp(&(*package)->place, &place, sizeof place) == 0)
            return (*package)->key;
    Buffer text = {0};
    write_bytes(&text, &place, sizeof place);
    write_uleb(&text, host_module_arena(handle_peek(file)));
    return finish_digest(&text);
}

static bool put_to_use(Catalog *catalog, KnownFile *file, Package *package, Error *err)
{
    if (!reserve_counters(catalog, package, err) ||
        (catalog->job->has_tool && !package->handle && !handle_restore(file, package, err)))
        return false;
    if (package->handle && package->has_counters && !package->path)
        host_module_place_counters(package->handle,
                                   package->header->counter_offset + RECORD_HEADER_BYTES);
    memcpy(file->identity, package->header->identity, sizeof file->identity);
    package->path = package->path ? package->path : file->path;
    return true;
}

Package *catalog_package(Catalog *catalog, KnownFile *file, Installation way, HasRoom *has_room,
                         void *context, Error *err)
{
    const ModuleFacts *facts = &file->facts;
    uint64_t size = estimated_size(catalog->job, facts);
    for (uint32_t attempt = 0; attempt < MAX_ATTEMPTS; attempt++) {
        Destination destination = {.way = way,
                                   .start = catalog_start_for(catalog->job, file, size, attempt),
                                   .loader_hook = facts->loader_hook,
                                   .is_static = facts->is_static,
                                   .text = facts->text};
        Package wanted = {.way = way,
                          .place = place_for(catalog, file, destination),
                          .is_private = catalog->job->show_log};
        wanted.key = key_for(catalog, file, wanted.place);
        Package *package = find_package(catalog, wanted);
        if (!package && !has_room(context, wanted.key,
                                  (AddressRange){destination.start, destination.start + size}))
            continue;
        if (!package) {
            int entry = build(catalog, file, destination, &wanted, err);
            if (!(package = add_package(catalog, wanted, entry, err)))
                return NULL;
        }
        if (package->header->pieces[PIECE_PATCHED].size == 0 ||
            has_room(context, package->key, package->header->span))
            return put_to_use(catalog, file, package, err) ? package : NULL;
    }
    error_set(err, NO_ROOM_IN_REACH);
    return NULL;
}
