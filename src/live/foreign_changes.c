#include "live/foreign_changes.h"

#include <string.h>

#include "live/sites.h"
#include "x86/encode.h"

enum { PAGES_AT_ONCE = 384 };

bool is_version_of(const AgentOverlay *overlay, const Loaded *module)
{
    return overlay->text_size && overlay->bias == module->bias && overlay->span.end &&
           overlay->module.in_use.start == overlay->module.in_use.end;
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

/* A patch's first bytes may equal the original's. */
static bool list_patches(const Process *process, const Loaded *module, uint64_t page,
                         CodePatchVec *patches, Arena *arena)
{
    uint8_t in_use[PAGE_BYTES], original[PAGE_BYTES];
    if (!read_both_pages(process, module, page, in_use, original))
        return false;
    for (uint32_t at = 0, clear = 0; at < PAGE_BYTES; at++) {
        while (at + WORD_BYTES < PAGE_BYTES && memcmp(in_use + at, original + at, WORD_BYTES) == 0)
            at += WORD_BYTES;
        if (in_use[at] == original[at])
            continue;
        uint32_t start = MAX(clear, at - MIN(at, JUMP_BYTES - 1));
        while (start <= at && (start + JUMP_BYTES > PAGE_BYTES ||
                               !leads_to_version(process, module, page + start, in_use + start)))
            start++;
        if (start > at)
            return false;
        CodePatch patch = {.address = page + start - module->bias};
        memcpy(patch.jump, in_use + start, JUMP_BYTES);
        memcpy(patch.original, original + start, JUMP_BYTES);
        vec_push(arena, patches, patch);
        clear = start + JUMP_BYTES;
        at = clear - 1;
    }
    return true;
}

TextState check_text_further(Process *process, Loaded *module)
{
    const ModuleFacts *facts = &module->file->facts;
    uint64_t start = module->bias + facts->text.start;
    AddressRange text = {MAX(start - start % PAGE_BYTES, module->checked_up_to),
                         align_up(module->bias + facts->text.end, PAGE_BYTES)};
    uint64_t hook = facts->loader_hook ? module->bias + facts->loader_hook : 0;
    TaskStatus status;
    pid_t tid = process_living_thread(process, &status);
    Arena scratch = {0};
    AddressVec pages = tid ? modified_pages(tid, text, &scratch) : (AddressVec){0};
    ModuleArrangement found = {.file = module->file};
    TextState state = TEXT_IS_OURS;
    module->checked_up_to = 0;
    for (uint32_t i = 0; i < pages.count && state == TEXT_IS_OURS; i++) {
        uint64_t page = pages.items[i];
        if (i >= PAGES_AT_ONCE && (module->arranged || !found.patches.count)) {
            module->checked_up_to = page;
            state = TEXT_HAS_MORE;
        } else if (!list_patches(process, module, page, &found.patches, &scratch) &&
                   hook - page >= PAGE_BYTES) {
            state = TEXT_IS_CHANGED;
        }
    }
    if (found.patches.count && !module->arranged) {
        Arena *kept = &process->session->arena;
        vec_keep(kept, &found.patches);
        module->arranged = arena_copy(kept, &found, 1, sizeof found);
        module->written = found.patches.count;
    }
    arena_free(&scratch);
    return state;
}
