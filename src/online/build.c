#include "online/build.h"

#include <malloc.h>
#include <string.h>

#include "online/cache.h"
#include "online/fit.h"
#include "online/milestones.h"

typedef struct {
    OnlineModule *module;
    hone_piece *pieces;
    size_t count;
} Placing;

static const ProfileModule *known_counts(const OnlineModule *module)
{
    static const ProfileModule none = {.mode = PROFILE_BURST};
    return module->known.modules.count ? module->known.modules.items : &none;
}

static hone_piece describe_piece(const OnlineModule *module, const Copy *copy)
{
    const ProfileFunction *counts = function_with_entry(known_counts(module), copy->entry->start);
    return (hone_piece){copy->entry->start, copy->parts[PART_HOT].size,
                        (uint64_t)copy->parts[PART_WARM].size + copy->parts[PART_COLD].size,
                        counts ? counts->calls : 0, counts ? counts->instructions_run : 0};
}

static void ask_for_order(void *context)
{
    const Placing *placing = context;
    VEC_EACH (listener, &online.on_placement)
        ((void (*)(hone_module *, hone_piece *, size_t))listener->callback)(
            placing->module->inspection.handle, placing->pieces, placing->count);
}

/* False unless each copy is there once. */
static bool read_order(const Placing *placing, IndexVec *order)
{
    Copier *copier = &placing->module->copier;
    bool *is_placed = arena_array(&copier->arena, bool, copier->program.regions.count);
    for (size_t i = 0; i < placing->count; i++) {
        const Region *entry = program_entry_at(&copier->program, placing->pieces[i].address);
        uint32_t number = entry ? region_number(&copier->program, entry) : 0;
        if (!entry || !copier->copies[number] || is_placed[number])
            return false;
        is_placed[number] = true;
        vec_push(&copier->arena, order, number);
    }
    return true;
}

static void place(void *context, IndexVec *order)
{
    OnlineModule *module = context;
    if (!online.on_placement.count || !order->count)
        return;
    Placing placing = {module, arena_array(&module->copier.arena, hone_piece, order->count),
                       order->count};
    for (uint32_t i = 0; i < order->count; i++)
        placing.pieces[i] = describe_piece(module, module->copier.copies[order->items[i]]);
    IndexVec chosen = {0};
    online.is_placing = true;
    bool goes_on = call_client("placement callback", ask_for_order, &placing);
    online.is_placing = false;
    if (!goes_on)
        return;
    if (read_order(&placing, &chosen))
        *order = chosen;
    else
        job_notify(online.job, "the placement for %s is refused: it has to keep each piece, once",
                   module->sighting.path);
}

static const CodePart *find_part(const CachedVersion *optimized)
{
    VEC_EACH (code, &online.codes)
        VEC_EACH (part, &(*code)->parts)
            if (part->optimized == optimized)
                return part;
    return NULL;
}

/* If the new part fails, the last one stands. */
static void build_part(OnlineModule *module)
{
    VersionOptions options = {online.options.pipeline, module->wishes, place, module};
    LinkInput input;
    Error err;
    if (!version_that_optimizes(&module->copier, known_counts(module), options, &input, &err)) {
        job_notify(online.job, "%s", err.message);
        return;
    }
    const CachedVersion *optimized = optimizer_goes_on() ? cache_version(module, &input) : NULL;
    const CodePart *same = optimized ? find_part(optimized) : NULL;
    if (same)
        module->part = *same;
    if (same || !optimized)
        return;
    module->part = (CodePart){module, optimized, NULL, map_trained_code(module, &online.arena),
                              input.copy_count};
    copier_clear(&module->copier);
    input = version_that_meters(&module->copier, module->wishes);
    module->part.meter = cache_version(module, &input);
}

/* On both sides of a trial, a milestone counts wherever a thread may be. */
static void add_to_trial(Arrangement *arrangement, const CodePart *part, bool is_busy)
{
    arrangement_add(arrangement, part->module->file,
                    (VersionUse){&part->optimized->version, is_busy, true},
                    &part->optimized->patches);
    if (part->meter)
        arrangement_add(arrangement, part->module->file,
                        (VersionUse){&part->meter->version, true, true}, &part->meter->patches);
}

static hone_code *add_code(hone_code draft)
{
    hone_code *code = arena_copy(&online.arena, &draft, 1, sizeof draft);
    vec_keep(&online.arena, &code->parts);
    code->plain = arrangement_create();
    code->on_trial = arrangement_create();
    code->control = arrangement_create();
    VEC_EACH (part, &code->parts) {
        arrangement_add(code->plain, part->module->file,
                        (VersionUse){&part->optimized->version, true, false},
                        &part->optimized->patches);
        add_to_trial(code->on_trial, part, true);
        add_to_trial(code->control, part, false);
        code->facts.function_count += part->function_count;
        code->facts.bytes += part->optimized->version.header.pieces[PIECE_TEXT].size;
    }
    vec_push(&online.arena, &online.codes, code);
    note_progress(codes, ++);
    return code;
}

static bool has_same_parts(const hone_code *code, const hone_code *other)
{
    bool is_same = code->parts.count == other->parts.count;
    for (uint32_t i = 0; is_same && i < code->parts.count; i++)
        is_same = code->parts.items[i].optimized == other->parts.items[i].optimized;
    return is_same;
}

static hone_code *find_code(const hone_code *draft)
{
    VEC_EACH (code, &online.codes)
        if (!(*code)->facts.is_retired && has_same_parts(*code, draft)) {
            note_progress(reuses, ++);
            return *code;
        }
    return NULL;
}

hone_code *build_code(void)
{
    Arena scratch = {0};
    hone_code draft = {0}, *code = NULL;
    bool is_wanted = false;
    choose_milestones(&scratch);
    VEC_EACH (each, &online.modules) {
        OnlineModule *module = *each;
        is_wanted |= module->has_new_wishes;
        if (module->has_new_wishes && !online.is_full && optimizer_goes_on()) {
            note_progress(activity, = ONLINE_BUILDING);
            build_part(module);
            copier_clear(&module->copier);
        }
        module->has_new_wishes = false;
        if (module->part.optimized)
            vec_push(&scratch, &draft.parts, module->part);
    }
    if (is_wanted && draft.parts.count && !(code = find_code(&draft)))
        code = add_code(draft);
    arena_free(&scratch);
    if (is_wanted) /* What stays of each round would keep the rest from going back to the system. */
        malloc_trim(0);
    return code;
}
