#include "online/fetch.h"

#include <inttypes.h>

#include "api/refusal.h"
#include "code/lift.h"
#include "online/modules.h"
#include "passes/passes.h"

static struct {
    VEC(Fetched *) functions;
    IndexMap by_entry;
    Arena arena;
} lifted;

static uint64_t callback_number = 1;
static uint32_t shelved_count;
static bool are_held;

static void refuse_to_move(OnlineModule *module, const Region *entry, Reason reason)
{
    refuse("%s stays in place: it %s", entry_name(&module->inspection, entry, false),
           entry->is_stub                         ? "is a stub"
           : entry->reason == REASON_NOT_SELECTED ? "has the tool's insertions"
                                                  : reason_text(reason));
}

static const Region *candidate_at(OnlineModule *module, uint64_t address)
{
    const Program *program = &module->copier.program;
    const Region *region = program_region_at(program, address);
    const Region *entry =
        region && region->is_stub ? region : program_function_at(program, address);
    if (!entry) {
        refuse("no function of %s holds the address %#" PRIx64,
               hone_module_name(module->inspection.handle), address);
        return NULL;
    }
    Reason reason = module->copier.reasons[region_number(program, entry)];
    if (!reason && !entry->is_stub)
        return entry;
    refuse_to_move(module, entry, reason);
    return NULL;
}

static Fetched *lift(OnlineModule *module, const Region *entry)
{
    Program *program = &module->copier.program;
    Fetched *fetched = arena_array(&lifted.arena, Fetched, 1);
    Reason reason =
        lift_function(program, entry, &program->decoders[0], &lifted.arena, &fetched->function);
    if (reason) {
        refuse_to_move(module, entry, reason);
        return NULL;
    }
    fetched->module = module;
    fetched->view = (View){
        .inspection = &module->inspection, .function = &fetched->function, .fetched = fetched};
    if (module->known.modules.count)
        fetched->profile = function_with_entry(module->known.modules.items, entry->start);
    if (fetched->profile)
        apply_bursts(&fetched->function, fetched->profile);
    map_put(&lifted.arena, &lifted.by_entry, (uintptr_t)entry, lifted.functions.count);
    vec_push(&lifted.arena, &lifted.functions, fetched);
    return fetched;
}

Fetched *fetch_function(OnlineModule *module, uint64_t address)
{
    const Region *entry = candidate_at(module, address);
    if (!entry)
        return NULL;
    uint32_t known = map_get(&lifted.by_entry, (uintptr_t)entry);
    Fetched *fetched = known == NO_INDEX ? NULL : lifted.functions.items[known];
    if (fetched && fetched->shelved_in == callback_number)
        return fetched;
    if (shelved_count == MAX_SHELVED_VIEWS) {
        refuse("one callback can fetch at most %d functions", MAX_SHELVED_VIEWS);
        return NULL;
    }
    if (!fetched && !(fetched = lift(module, entry)))
        return NULL;
    view_shelve(&fetched->view);
    fetched->shelved_in = callback_number;
    shelved_count++;
    return fetched;
}

/* Only lifting shows some reasons, and a function that has been counted has had that. */
const Region *movable_function_at(OnlineModule *module, uint64_t address)
{
    const Region *entry = candidate_at(module, address);
    bool is_movable = entry && (module->is_counted[region_number(&module->copier.program, entry)] ||
                                fetch_function(module, address));
    return is_movable ? entry : NULL;
}

Fetched *fetched_of(const View *view, const char *function)
{
    if (!view->fetched)
        host_misuse(function, "it takes only code that a callback of the optimizer has fetched");
    return view->fetched;
}

hone_block *fetched_block(const Fetched *fetched, BlockId id)
{
    uint32_t number = id < fetched->function.blocks.count ? fetched->view.numbers[id] : NO_INDEX;
    return number == NO_INDEX ? NULL : make_handle(&fetched->view, HANDLE_BLOCK, number, 0);
}

void release_fetched(void)
{
    clear_shelf();
    callback_number++;
    shelved_count = 0;
    if (are_held)
        return;
    arena_free(&lifted.arena);
    lifted = (__typeof__(lifted)){0};
}

void hold_fetched(bool holds)
{
    are_held = holds;
    release_fetched();
}

hone_function *hone_fetch_function(hone_module *module, uint64_t address)
{
    OnlineModule *observed = online_module_of(module, __func__);
    const Fetched *fetched = observed ? fetch_function(observed, address) : NULL;
    return fetched ? make_handle(&fetched->view, HANDLE_FUNCTION, 0, 0) : NULL;
}

hone_block *hone_fetch_block(hone_module *module, uint64_t address)
{
    OnlineModule *observed = online_module_of(module, __func__);
    const Fetched *fetched = observed ? fetch_function(observed, address) : NULL;
    if (!fetched)
        return NULL;
    for (uint32_t i = 0; i < fetched->view.block_count; i++) {
        const Block *block = fetched->view.blocks[i];
        const Instruction *last = block_last(block);
        if (address >= block->address && address < last->origin + last->shape->length)
            return make_handle(&fetched->view, HANDLE_BLOCK, i, 0);
    }
    refuse("no block of %s holds the address %#" PRIx64,
           entry_name(&observed->inspection, fetched->function.entry, false), address);
    return NULL;
}

typedef struct {
    uint64_t address;
    hone_block *block;
} FoundBlock;

typedef VEC(FoundBlock) FoundBlocks;

static void find_blocks(const View *view, AddressRange range, FoundBlocks *found, Arena *arena)
{
    for (uint32_t i = 0; i < view->block_count; i++)
        if (range_contains(range, view->blocks[i]->address))
            vec_push(arena, found,
                     (FoundBlock){view->blocks[i]->address, make_handle(view, HANDLE_BLOCK, i, 0)});
}

size_t hone_fetch_range(hone_module *module, uint64_t start, uint64_t end, hone_block **blocks,
                        size_t room)
{
    OnlineModule *observed = online_module_of(module, __func__);
    if (room && !blocks)
        host_misuse(__func__, "the array is NULL");
    if (!observed)
        return 0;
    FoundBlocks found = {0};
    VEC_EACH (region, &observed->copier.program.regions) {
        AddressRange part = {MAX(start, region->start), MIN(end, region->end)};
        if (part.start >= part.end || region->is_padding)
            continue;
        const Fetched *fetched = fetch_function(observed, part.start);
        if (fetched)
            find_blocks(&fetched->view, part, &found, &lifted.arena);
        else if (shelved_count == MAX_SHELVED_VIEWS)
            return 0;
    }
    vec_sort_by_address(&found);
    for (size_t i = 0; i < MIN(room, found.count); i++)
        blocks[i] = found.items[i].block;
    return found.count;
}

static const ProfilePath *path_at(const Fetched *fetched, size_t index)
{
    const ProfileFunction *profile = fetched->profile;
    return profile && index < profile->paths.count ? &profile->paths.items[index] : NULL;
}

#define FETCHED(handle) fetched_of(open_handle(handle, HANDLE_FUNCTION, __func__).view, __func__)

uint64_t hone_path_runs(const hone_function *function, size_t path)
{
    const ProfilePath *found = path_at(FETCHED(function), path);
    return found ? found->count : 0;
}

hone_block *hone_path_block(const hone_function *function, size_t path, size_t index)
{
    const Fetched *fetched = FETCHED(function);
    const ProfilePath *found = path_at(fetched, path);
    for (uint32_t i = 0; found && i < found->block_count; i++) {
        hone_block *block = fetched_block(fetched, found->blocks[i]);
        if (block && index-- == 0)
            return block;
    }
    return NULL;
}
