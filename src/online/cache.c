#include "online/cache.h"

#include <string.h>

#include "live/counters.h"

/* An unwinder searches the agent's table of them, which also has to hold a tool's overlays. */
enum { MAX_VERSIONS = MAX_AGENT_OVERLAYS / 2 };

static Digest digest_of_version(const LinkInput *input)
{
    Buffer text = {0};
    version_describe(input, &text);
    Digest digest = digest_of_bytes(buffer_bytes(&text));
    buffer_free(&text);
    return digest;
}

static bool turn_away(const char *cause)
{
    if (!online.is_full)
        job_notify(online.job, "the code cache is full: %s; the best code so far stays", cause);
    online.is_full = true;
    note_progress(is_full, = true);
    return false;
}

static bool has_room(const LinkInput *input, uint64_t bytes)
{
    uint64_t counters = input->counting ? input->counting->config.block_bytes : 0;
    if (online.steering.store.size + bytes > online.options.cache_bytes)
        return turn_away("--cache-size allows no more");
    if (online.steering.store.size + bytes > file_size_limit())
        return turn_away("'ulimit -f' allows no more");
    if (online.version_count == MAX_VERSIONS)
        return turn_away("it has as many pieces as a process can take");
    return MILESTONE_BYTES + online.counter_bytes + counters <= VERSION_COUNTER_BYTES ||
           turn_away("there is no room for more counters");
}

static void keep_patches(CachedVersion *version, const Module *module, const Overlay *overlay)
{
    Arena scratch = {0};
    VEC_EACH (patch, &overlay->patches) {
        CodePatch kept = {.address = patch->address};
        memcpy(kept.jump, patch->bytes, sizeof kept.jump);
        memcpy(kept.original, module_bytes_at(module, patch->address).data, sizeof kept.original);
        vec_push(&scratch, &version->patches, kept);
    }
    vec_keep(&online.arena, &version->patches);
    arena_free(&scratch);
}

/* Code that counts has no origins, so there a function's entry stands for all of it. */
static void keep_counterparts(CachedVersion *version, const Overlay *overlay)
{
    Arena scratch = {0};
    uint64_t start = overlay->state.start;
    VEC_EACH (origin, &overlay->origins)
        if (origin->starts_block && origin->origin)
            vec_push(&scratch, &version->counterparts,
                     (Counterpart){origin->address - start, origin->origin});
    for (uint32_t i = 0; !overlay->origins.count && i < overlay->symbols.count; i++)
        vec_push(&scratch, &version->counterparts,
                 (Counterpart){overlay->symbols.items[i].address - start,
                               overlay->symbols.items[i].origin});
    vec_sort_by_address(&version->counterparts);
    vec_keep(&online.arena, &version->counterparts);
    arena_free(&scratch);
}

static CachedVersion *store_version(OnlineModule *module, const Overlay *overlay, Error *err)
{
    CachedVersion *version = arena_array(&online.arena, CachedVersion, 1);
    if (!store_add(&online.steering.store, &module->module, overlay, &version->version,
                   &online.arena, err))
        return NULL;
    Bytes plan = overlay->live.plan;
    version->plan = (Bytes){arena_copy(&online.arena, plan.data, plan.size, 1), plan.size};
    keep_patches(version, &module->module, overlay);
    keep_counterparts(version, overlay);
    vec_push(&online.arena, &module->versions, version);
    online.version_count++;
    online.counter_bytes += overlay->live.config.block_bytes;
    note_progress(cache_bytes, = online.steering.store.size);
    return version;
}

static CachedVersion *link_version(OnlineModule *module, LinkInput *input, Error *err)
{
    uint64_t size = version_size(input);
    uint64_t start =
        steering_find_room(&online.steering, module->file, size, module->lowest_version, err);
    if (!start)
        return NULL;
    module->lowest_version = input->destination.start = start;
    input->destination.counter_offset =
        steering_counter_offset(&online.steering) +
        (input->counting ? MILESTONE_BYTES + online.counter_bytes : 0);
    Overlay overlay;
    if (!link_overlay(input, &overlay, err))
        return NULL;
    CachedVersion *version = NULL;
    if (has_room(input, store_bytes_for(&overlay)))
        version = store_version(module, &overlay, err);
    arena_free(&overlay.arena);
    if (!version || version->version.header.span.end - start <= size)
        return version;
    error_set(err, "a fault in hone: new code is larger than was foreseen");
    return NULL;
}

CachedVersion *cache_version(OnlineModule *module, LinkInput *input)
{
    if (!input->copy_count)
        return NULL;
    Digest digest = digest_of_version(input);
    VEC_EACH (version, &module->versions)
        if (memcmp(&(*version)->digest, &digest, sizeof digest) == 0)
            return *version;
    if (online.is_full || !has_room(input, 0))
        return NULL;
    Error err = {""};
    CachedVersion *version = link_version(module, input, &err);
    if (version)
        version->digest = digest;
    else if (err.message[0])
        job_notify(online.job, "%s gets no new code: %s", module->sighting.path, err.message);
    return version;
}
