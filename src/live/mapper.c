#include "live/mapper.h"

#include <string.h>
#include <sys/mman.h>

#include "live/agent_link.h"
#include "live/inject.h"
#include "live/sites.h"

/* Page tables move whole where both ends lie alike in these. */
enum { TABLE_BYTES = 2 << 20, PARKING_PLACES = 4, CALLS_PER_SWITCH = 4 };

static uint64_t size_of(AddressRange range)
{
    return range.end - range.start;
}

static AddressRange range_at(const PackageHeader *header, uint64_t bias, PieceKind kind)
{
    const Piece *piece = &header->pieces[kind];
    uint64_t start = bias + piece->address;
    return (AddressRange){start, start + align_up(piece->size, PAGE_BYTES)};
}

static AddressRange piece_range(const Loaded *module, PieceKind kind)
{
    return range_at(module->package->header, module->bias, kind);
}

static bool counts(const Loaded *module)
{
    return package_measures(module->package);
}

/* A tool's copies in a new module have no way back to the original. */
static bool has_idle_text(const Loaded *module)
{
    return module->package->header->pieces[PIECE_IDLE_TEXT].size;
}

static ToolCode tool_code_of(const Loaded *module)
{
    if (!module->package->handle)
        return TOOL_CODE_NONE;
    if (!has_idle_text(module))
        return TOOL_CODE_STAYS;
    AddressRange routines = module->package->header->routines;
    return host.wraps && size_of(routines) ? TOOL_CODE_WRAPS : TOOL_CODE_DRAINS;
}

AgentOverlay overlay_describe(const Loaded *module, const PackageHeader *header, Digest key)
{
    uint64_t bias = module->bias, index = bias + header->frame_index;
    AgentOverlay overlay = {
        .bias = bias,
        .module_address = bias + module->file->facts.text.start,
        .lone_return = header->lone_return ? bias + header->lone_return : 0,
        .fragments = bias + header->fragments,
        .fragment_count = header->fragment_count,
        .span = {bias + header->span.start, bias + header->span.end},
        .routines = {bias + header->routines.start, bias + header->routines.end},
        .module.in_use = range_at(header, bias, PIECE_PATCHED),
        .copies.in_use = range_at(header, bias, PIECE_TEXT)};
    memcpy(overlay.key, key.bytes, sizeof overlay.key);
    agent_describe(&overlay, overlay.copies.in_use, range_at(header, bias, PIECE_DATA),
                   (AddressRange){index, index + header->frame_index_size});
    return overlay;
}

static bool has_spells(const Loaded *module)
{
    return module->package->way == INTO_SPELLS;
}

/* A new module is switched off once and never on again, so its busy versions need no place. */
static uint64_t parking_size(const Loaded *module)
{
    uint64_t pair =
        size_of(piece_range(module, PIECE_PATCHED)) + size_of(piece_range(module, PIECE_IDLE_TEXT));
    return module->package->way == INTO_NEW_MODULE ? pair : 2 * pair + PARKING_PLACES * TABLE_BYTES;
}

static uint64_t next_place(const Loaded *module, uint64_t *free, AddressRange in_use)
{
    uint64_t place =
        *free +
        (module->package->way == INTO_NEW_MODULE ? 0 : (in_use.start - *free) % TABLE_BYTES);
    *free = place + size_of(in_use);
    return place;
}

static void divide_parking(Loaded *module, uint64_t start)
{
    AgentOverlay *overlay = &module->overlay;
    overlay->parking = (AddressRange){start, start + parking_size(module)};
    overlay->module.idle = next_place(module, &start, overlay->module.in_use);
    if (has_idle_text(module))
        overlay->copies.idle = next_place(module, &start, overlay->copies.in_use);
    if (module->package->way == INTO_NEW_MODULE)
        return;
    overlay->copies.busy = next_place(module, &start, overlay->copies.in_use);
    overlay->module.busy = next_place(module, &start, overlay->module.in_use);
}

/* The source stays mapped, without its page tables, so there is never a hole. */
static void add_move(Batch *batch, uint64_t from, uint64_t to, AddressRange like)
{
    batch_then(batch, mremap, from, size_of(like), size_of(like),
               MREMAP_MAYMOVE | MREMAP_FIXED | MREMAP_DONTUNMAP, to);
}

/* The package; its own text if it has one; and last the file of a module with sites. */
static uint32_t list_files(const Loaded *module, int files[MAX_LOANS])
{
    uint32_t count = 0;
    files[count++] = module->package->file;
    if (module->package->own_text)
        files[count++] = module->package->own_text_file;
    if (has_sites(module))
        files[count++] = module->file->file;
    return count;
}

static void add_piece(Batch *batch, const Loaded *module, PieceKind kind, uint64_t address,
                      const Loan *loan)
{
    bool is_own = kind == PIECE_TEXT && module->package->own_text;
    batch_then(batch, mmap, address, size_of(piece_range(module, kind)),
               kind == PIECE_DATA ? PROT_READ : PROT_READ | PROT_EXEC, MAP_PRIVATE | MAP_FIXED,
               loan->numbers[is_own], is_own ? 0 : module->package->header->pieces[kind].offset);
}

static void add_idle_module(Batch *batch, const Loaded *module, const Loan *loan)
{
    const ModuleFacts *facts = &module->file->facts;
    AgentSwitch text = module->overlay.module;
    if (has_sites(module))
        batch_then(batch, mmap, text.idle, size_of(text.in_use), PROT_READ | PROT_EXEC,
                   MAP_PRIVATE | MAP_FIXED, loan->numbers[loan->count - 1],
                   facts->text_offset + (text.in_use.start - module->bias - facts->text.start));
    else
        add_move(batch, text.in_use.start, text.idle, text.in_use);
}

/* Another thread may be binding the sites of a module that has yet to run. */
static bool is_patched_in_place(const Process *process, const Loaded *module)
{
    return module->is_new && has_sites(module) && process->thread_count > 1;
}

bool overlay_write_patches(const Process *process, const Loaded *module, uint64_t offset,
                           uint64_t size, Error *err)
{
    const uint8_t *patched = package_piece(module->package->header, PIECE_PATCHED);
    return write_around_sites(process, module, module->overlay.module.in_use.start + offset,
                              (Bytes){patched + offset, size}) ||
           error_from_errno(err, "its code cannot be written");
}

static void add_pieces(Batch *batch, const Process *process, const Loaded *module, const Loan *loan)
{
    const AgentOverlay *overlay = &module->overlay;
    bool is_new = module->is_new, starts_idle = !is_new && counts(module);
    add_piece(batch, module, PIECE_DATA, piece_range(module, PIECE_DATA).start, loan);
    add_piece(batch, module, starts_idle ? PIECE_IDLE_TEXT : PIECE_TEXT, overlay->text, loan);
    if (counts(module)) {
        batch_then(batch, mprotect, overlay->span.start, PAGE_BYTES, PROT_READ | PROT_WRITE);
        if (has_idle_text(module))
            add_piece(batch, module, PIECE_IDLE_TEXT, overlay->copies.idle, loan);
        add_idle_module(batch, module, loan);
    }
    if (starts_idle)
        add_piece(batch, module, PIECE_TEXT, overlay->copies.busy, loan);
    if ((is_new || has_spells(module)) && !is_patched_in_place(process, module))
        add_piece(batch, module, PIECE_PATCHED,
                  is_new ? overlay->module.in_use.start : overlay->module.busy, loan);
}

void overlay_start_runtime(const Process *process, uint64_t bias, const PackageHeader *header)
{
    CounterPlace state = {.origin = bias,
                          .first_word =
                              (FIRST_COUNTER_OFFSET + header->counter_offset) / sizeof(uint64_t)};
    state.table_word = state.first_word + header->config.target_table;
    process_write(process, bias + header->span.start + STATE_COUNTER_PLACE, &state, sizeof state);
}

uint32_t overlay_find_old(const Process *process, Digest key, uint64_t bias)
{
    for (uint32_t i = 0; i < process->table.count; i++) {
        const AgentOverlay *old = &process->table.items[i];
        if (old->text_size && old->bias == bias &&
            memcmp(old->key, key.bytes, sizeof old->key) == 0)
            return i;
    }
    return NO_INDEX;
}

static void add_reservation(Batch *batch, uint64_t address, uint64_t size)
{
    batch_then(batch, mmap, address, size, PROT_NONE,
               MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | (address ? MAP_FIXED_NOREPLACE : 0),
               -1);
}

bool overlay_reserve(Thread *thread, const Loaded *module, uint64_t *spare, Error *err)
{
    if (overlay_find_old(thread->process, module->package->key, module->bias) != NO_INDEX)
        return true;
    AddressRange span = module->package->header->span;
    uint64_t size = size_of(span) + (counts(module) ? parking_size(module) : 0);
    if (size > *spare)
        return error_set(err, TOO_FEW_ADDRESSES);
    *spare -= size;
    Batch batch;
    batch.count = 0;
    add_reservation(&batch, module->bias + span.start, size_of(span));
    return inject(thread, &batch, err) && batch_succeeded(&batch, 0, err);
}

/* Return addresses may still lead into what an earlier session left, so that is used again. */
bool overlay_map(Thread *thread, Loaded *module, Error *err)
{
    Process *process = thread->process;
    uint32_t old = overlay_find_old(process, module->package->key, module->bias);
    module->entry = old != NO_INDEX ? old : agent_free_entry(process);
    module->overlay = overlay_describe(module, module->package->header, module->package->key);
    module->overlay.tool_code = tool_code_of(module);
    if (module->entry == NO_INDEX)
        return error_set(err, "the process has %d overlays already", MAX_AGENT_OVERLAYS);
    Loan loan;
    Batch batch;
    batch.count = 0;
    if (old == NO_INDEX && counts(module))
        add_reservation(&batch, 0, parking_size(module));
    int files[MAX_LOANS];
    if (!lend_files(thread, &batch, files, list_files(module, files), &loan, err))
        return false;

    bool reserved = batch_succeeded(&batch, 0, err);
    if (reserved && counts(module))
        divide_parking(module, old != NO_INDEX ? process->table.items[old].parking.start
                                               : (uint64_t)batch.calls[0].result);
    batch.count = 0;
    if (reserved)
        add_pieces(&batch, process, module, &loan);
    batch_return_loan(&batch, &loan);
    if (!inject(thread, &batch, err) || !reserved || !batch_succeeded(&batch, 0, err))
        return false;
    if (counts(module) && !module->package->handle)
        overlay_start_runtime(process, module->bias, module->package->header);
    else if (counts(module))
        process_write_word(process, module->overlay.span.start + STATE_AGENT_DATA,
                           process->agent + AGENT_TEXT_BYTES);
    agent_set_entry(process, module->entry, &module->overlay);
    return !is_patched_in_place(process, module) ||
           overlay_write_patches(process, module, 0, size_of(module->overlay.module.in_use), err);
}

void overlay_unmap(Thread *thread, const Loaded *module)
{
    const AgentOverlay *overlay = &module->overlay;
    Error ignored;
    Batch batch;
    batch.count = 0;
    agent_set_entry(thread->process, module->entry, &(AgentOverlay){0});
    batch_add(&batch, munmap, overlay->span.start, size_of(overlay->span));
    if (overlay->parking.start)
        batch_add(&batch, munmap, overlay->parking.start, size_of(overlay->parking));
    inject(thread, &batch, &ignored);
}

/* Idle copies lead back to the original, so its patches must not be there at the same time. */
static void add_switch(Batch *batch, const AgentOverlay *overlay, Switch how, bool parks_text)
{
    const AgentSwitch *module = &overlay->module, *copies = &overlay->copies;
    uint32_t first = batch->count;
    if (how == SWITCH_ON || how == SWITCH_COPIES_ON)
        add_move(batch, copies->busy, copies->in_use.start, copies->in_use);
    if (how == SWITCH_ON && parks_text)
        add_move(batch, module->in_use.start, module->idle, module->in_use);
    if (how == SWITCH_ON)
        add_move(batch, module->busy, module->in_use.start, module->in_use);
    if (how == SWITCH_OFF && parks_text)
        add_move(batch, module->in_use.start, module->busy, module->in_use);
    if (how == SWITCH_OFF || how == SWITCH_OFF_FROM_ANY_STATE)
        add_move(batch, module->idle, module->in_use.start, module->in_use);
    if (how == SWITCH_OFF)
        add_move(batch, copies->in_use.start, copies->busy, copies->in_use);
    if ((how == SWITCH_OFF || how == SWITCH_OFF_FROM_ANY_STATE) && copies->idle)
        add_move(batch, copies->idle, copies->in_use.start, copies->in_use);
    batch->calls[first].result = 0; /* It does not depend on the module before. */
}

typedef struct {
    Thread *thread;
    Batch batch;
    Error *err;
    bool failed;
} Switcher;

static bool finish_batch(Switcher *switcher)
{
    if (switcher->batch.count)
        switcher->failed |= !inject(switcher->thread, &switcher->batch, switcher->err) ||
                            !batch_succeeded(&switcher->batch, 0, switcher->err);
    switcher->batch.count = 0;
    return !switcher->failed;
}

static void switch_one(Switcher *switcher, const Loaded *module, Switch how)
{
    AgentSwitch text = module->overlay.module;
    if (how != SWITCH_COPIES_ON &&
        !sites_carry(switcher->thread->process, module, how == SWITCH_ON ? text.busy : text.idle)) {
        switcher->failed = !error_from_errno(switcher->err, "its code cannot be written");
        return;
    }
    if (switcher->batch.count + CALLS_PER_SWITCH > MAX_AGENT_CALLS)
        finish_batch(switcher);
    add_switch(&switcher->batch, &module->overlay, how, !has_sites(module));
}

bool overlays_switch(Thread *thread, Switch how, Error *err)
{
    Switcher switcher = {.thread = thread, .err = err};
    VEC_EACH (module, &thread->process->modules)
        if (module->package && counts(module) && (how != SWITCH_COPIES_ON || !module->is_new))
            switch_one(&switcher, module, how);
    thread->process->is_counting = how == SWITCH_ON || how == SWITCH_COPIES_ON;
    finish_batch(&switcher);
    sites_release(thread->process);
    return !switcher.failed;
}

/* While hone was away, the module may have gone, or have been loaded again over a part of its old
 * place. Patched text shows the package's file. */
static bool has_its_module(const Maps *maps, const AgentOverlay *overlay)
{
    uint64_t text = overlay->module.in_use.start, idle = overlay->module.idle;
    if (!maps_share_file(maps, text, idle))
        return maps_share_file(maps, text, overlay->copies.idle);
    return mapping_offset_at(maps_at(maps, text), text) ==
           mapping_offset_at(maps_at(maps, idle), idle);
}

/* False if its sites are being changed. The idle text is a mapping of the module's file. */
static bool switch_off_leftover(Switcher *switcher, const Maps *maps, const AgentOverlay *overlay)
{
    Thread *thread = switcher->thread;
    const Mapping *idle = maps_at(maps, overlay->module.idle);
    if (!idle)
        return true;
    Loaded module = {.file = catalog_file(&thread->process->session->catalog, thread->tid, idle),
                     .bias = overlay->bias,
                     .overlay = *overlay};
    if (!sites_claim(thread->process, &module))
        return false;
    switch_one(switcher, &module, SWITCH_OFF_FROM_ANY_STATE);
    return true;
}

bool overlays_recover(Thread *thread, const Maps *maps, bool *is_busy, Error *err)
{
    Process *process = thread->process;
    Switcher switcher = {.thread = thread, .err = err};
    uint64_t may_be_counting = false;
    process_read(process, AGENT_FIELD(process, may_be_counting), &may_be_counting,
                 sizeof may_be_counting);
    for (uint32_t i = 0; i < process->table.count; i++) {
        const AgentOverlay *overlay = &process->table.items[i];
        if (!overlay->text_size || !overlay->parking.start)
            continue;
        if (!has_its_module(maps, overlay))
            agent_set_entry(process, i, &(AgentOverlay){0});
        else if (may_be_counting)
            *is_busy |= !switch_off_leftover(&switcher, maps, overlay);
    }
    finish_batch(&switcher);
    if (!*is_busy)
        sites_release(process);
    return !switcher.failed;
}
