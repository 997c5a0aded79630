#include "live/foreign_changes.h"

#include <string.h>
#include <sys/mman.h>

#include "live/inject.h"
#include "live/sites.h"
#include "x86/encode.h"

enum { PAGES_AT_ONCE = 384 };

bool is_version(const AgentOverlay *overlay)
{
    return overlay->text_size && overlay->span.end &&
           overlay->module.in_use.start == overlay->module.in_use.end;
}

bool is_version_of(const AgentOverlay *overlay, const Loaded *module)
{
    return is_version(overlay) && overlay->bias == module->bias;
}

static bool has_versions(const Process *process, const Loaded *module)
{
    VEC_EACH (overlay, &process->table)
        if (is_version_of(overlay, module))
            return true;
    return false;
}

static bool leads_to_version(const Process *process, const Loaded *module, uint64_t address,
                             const uint8_t *jump)
{
    uint64_t target = address + JUMP_BYTES + (uint64_t)signed_field(jump + 1, sizeof(int32_t));
    VEC_EACH (overlay, &process->table)
        if (jump[0] == JUMP_BYTE && is_version_of(overlay, module) &&
            target - overlay->text < overlay->text_size)
            return true;
    return false;
}

/* A patch's first bytes may equal the original's. The latest start is tried first, since the bytes
 * before a patch can look like a jump into a large cache. */
static uint32_t find_patch(const Process *process, const Loaded *module, uint64_t page,
                           const uint8_t *bytes, uint32_t first, uint32_t last)
{
    for (uint32_t start = MIN(last, PAGE_BYTES - JUMP_BYTES) + 1; start-- > first;)
        if (leads_to_version(process, module, page + start, bytes + start))
            return start;
    return NO_INDEX;
}

/* Adds none unless they account for every change in the page. */
static bool list_patches(const Process *process, const Loaded *module, uint64_t page,
                         CodePatchVec *patches, Arena *arena)
{
    uint8_t in_use[PAGE_BYTES], original[PAGE_BYTES];
    uint32_t earlier_count = patches->count;
    if (!read_both_pages(process, module, page, in_use, original))
        return false;
    for (uint32_t at = 0, clear = 0; at < PAGE_BYTES; at++) {
        while (at + WORD_BYTES < PAGE_BYTES && memcmp(in_use + at, original + at, WORD_BYTES) == 0)
            at += WORD_BYTES;
        if (in_use[at] == original[at])
            continue;
        uint32_t start =
            find_patch(process, module, page, in_use, MAX(clear, at - MIN(at, JUMP_BYTES - 1)), at);
        if (start == NO_INDEX) {
            patches->count = earlier_count;
            return false;
        }
        CodePatch patch = {.address = page + start - module->bias};
        memcpy(patch.jump, in_use + start, JUMP_BYTES);
        memcpy(patch.original, original + start, JUMP_BYTES);
        vec_push(arena, patches, patch);
        clear = start + JUMP_BYTES;
        at = clear - 1;
    }
    return true;
}

static TextState check_pages(const Process *process, Loaded *module, uint32_t most,
                             CodePatchVec *patches, Arena *arena)
{
    const ModuleFacts *facts = &module->file->facts;
    uint64_t start = module->bias + facts->text.start;
    AddressRange text = {MAX(start - start % PAGE_BYTES, module->checked_up_to),
                         align_up(module->bias + facts->text.end, PAGE_BYTES)};
    uint64_t hook = facts->loader_hook ? module->bias + facts->loader_hook : 0;
    TaskStatus status;
    pid_t tid = process_living_thread(process, &status);
    AddressVec pages = tid ? modified_pages(tid, text, arena) : (AddressVec){0};
    TextState state = TEXT_IS_OURS;
    module->checked_up_to = 0;
    for (uint32_t i = 0; i < pages.count && state == TEXT_IS_OURS; i++) {
        uint64_t page = pages.items[i];
        if (i == most) {
            module->checked_up_to = page;
            state = TEXT_HAS_MORE;
        } else if (!list_patches(process, module, page, patches, arena) &&
                   hook - page >= PAGE_BYTES) {
            state = TEXT_IS_CHANGED;
        }
    }
    return state;
}

TextState check_text_further(const Process *process, Loaded *module)
{
    Arena scratch = {0};
    TextState state = check_pages(process, module, PAGES_AT_ONCE, &(CodePatchVec){0}, &scratch);
    arena_free(&scratch);
    return state;
}

TextState inherit_patches(const Process *process, Loaded *module)
{
    if (module->arranged || !has_versions(process, module))
        return TEXT_IS_OURS;
    Arena scratch = {0}, *kept = &process->session->arena;
    ModuleArrangement found = {.file = module->file};
    TextState state = check_pages(process, module, UINT32_MAX, &found.patches, &scratch);
    vec_keep(kept, &found.patches);
    module->arranged = arena_copy(kept, &found, 1, sizeof found);
    module->written = found.patches.count;
    arena_free(&scratch);
    return state;
}

/* Returns the new address, or 0. */
static uint64_t remap(Thread *thread, uint64_t address, uint64_t size, uint64_t new_size, int flags)
{
    Error ignored;
    Batch batch;
    batch.count = 0;
    batch_add(&batch, mremap, address, size, new_size, MREMAP_MAYMOVE | flags);
    return inject(thread, &batch, &ignored) && batch_succeeded(&batch, 0, &ignored)
               ? (uint64_t)batch.calls[0].result
               : 0;
}

/* That session's store is open nowhere, but a view of the busy text can grow into what follows. */
static void idle_text(Thread *thread, uint64_t text, uint64_t size)
{
    uint64_t view = remap(thread, text, size, size, MREMAP_DONTUNMAP);
    uint64_t both = view ? remap(thread, view, size, 2 * size, 0) : 0;
    Error ignored;
    Batch batch;
    batch.count = 0;
    if (both)
        batch_add(&batch, mremap, both + size, size, size, MREMAP_MAYMOVE | MREMAP_FIXED, text);
    batch_add(&batch, munmap, both ? both : view, size);
    if (view)
        inject(thread, &batch, &ignored);
}

/* In the store, a version's busy text is followed by its idle text and then its data. */
static bool is_busy(const Maps *maps, const AgentOverlay *version)
{
    const Mapping *text = maps_at(maps, version->text),
                  *data = maps_at(maps, version->text + version->segments[1].p_vaddr);
    return text && data && text->inode && text->inode == data->inode &&
           data->offset == text->offset + 2 * version->text_size;
}

void idle_inherited_versions(Thread *thread, const Loaded *module)
{
    Arena scratch = {0};
    Maps maps = {0};
    maps_read(thread->tid, &scratch, &maps, &(Error){0});
    VEC_EACH (overlay, &thread->process->table)
        if (is_version_of(overlay, module) && is_busy(&maps, overlay))
            idle_text(thread, overlay->text, overlay->text_size);
    arena_free(&scratch);
}
