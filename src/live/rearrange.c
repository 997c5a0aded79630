#include "live/rearrange.h"

#include <string.h>
#include <sys/mman.h>
#include <sys/uio.h>

#include "live/agent_link.h"
#include "live/counters.h"
#include "live/foreign_changes.h"
#include "live/inject.h"
#include "live/link_maps.h"
#include "live/mapper.h"
#include "live/modules.h"
#include "live/patcher.h"
#include "live/steering.h"

enum {
    PAUSE = 2000000, /* nanoseconds, after which the threads run for a while */
    CHECK_INTERVAL = SECOND,
    RUN_BYTES = 8 * PAGE_BYTES,
    MAX_BLOCKED_HOLDS = 4, /* after which a patch is left out */
    CALLS_PER_VERSION = 4,
};

typedef struct {
    Thread *thread;
    Process *process;
    uint64_t end_time;
    AddressVec resumptions; /* sorted: where the threads will go on */
    Arena arena;
} Pause;

/* Once hone can map nothing more, a process keeps what it has or goes back to the original. */
static const Arrangement *wanted_by(const Process *process)
{
    const Steering *steering = process->session->job->steering;
    bool is_leaving = process->phase >= PHASE_LEAVING;
    if (is_leaving && (steering->restores || !steering->is_lazy))
        return NULL;
    if (process->is_silent || process->is_sandboxed || !process->windows.count)
        return process->steered.arrangement == steering->resting ? steering->resting : NULL;
    return process->steered.is_chosen && steering->visiting && !is_leaving ? steering->visiting
                                                                           : steering->resting;
}

static const ModuleArrangement *wanted_for(const Process *process, const Loaded *module)
{
    const ModuleArrangement *wanted = arrangement_for(wanted_by(process), module->file);
    return module->is_disturbed || module->failed == wanted ? NULL : wanted;
}

bool is_arranged(const Process *process)
{
    if (!process->session->job->steering || !process->agent)
        return true;
    VEC_EACH (module, &process->modules)
        if (module->arranged != wanted_for(process, module))
            return false;
    return process->steered.arrangement == wanted_by(process) && !process->steered.is_unsettled;
}

static void disturb(const Process *process, Loaded *module)
{
    if (!module->is_disturbed)
        modules_report_change(process, module);
    module->is_disturbed = true;
}

void inherit_arrangement(Process *process)
{
    VEC_EACH (module, &process->modules)
        if (inherit_patches(process, module) == TEXT_IS_CHANGED)
            disturb(process, module);
}

bool prepare_rearranging(Process *process)
{
    uint64_t now = monotonic_nanoseconds();
    if (now - process->steered.checked_at >= CHECK_INTERVAL)
        VEC_EACH (module, &process->modules)
            module->was_checked &= !wanted_for(process, module);
    VEC_EACH (module, &process->modules) {
        if (module->was_checked || !wanted_for(process, module))
            continue;
        process->steered.checked_at = now;
        TextState state = check_text_further(process, module);
        if (state == TEXT_HAS_MORE)
            return false;
        module->was_checked = true;
        if (state == TEXT_IS_CHANGED)
            disturb(process, module);
    }
    return true;
}

static bool is_over(const Pause *pause)
{
    return monotonic_nanoseconds() >= pause->end_time;
}

/* Neighbouring patches, with the text between them. A system call costs more than a page's copy. */
typedef struct {
    const CodePatch *first, *end;
    uint8_t text[RUN_BYTES];
    uint32_t changed_from, changed_to;
} PatchRun;

/* Writing a page that has no patch would give the process a copy of it. */
static bool are_neighbours(const CodePatch *patch)
{
    return patch[1].address / PAGE_BYTES - patch[0].address / PAGE_BYTES <= 1;
}

static bool fit_in_run(const CodePatch *first, const CodePatch *last)
{
    return last->address + MAX_PATCH_BYTES - first->address <= RUN_BYTES;
}

static uint8_t *text_at(PatchRun *run, const CodePatch *patch)
{
    return run->text + (patch->address - run->first->address);
}

/* What cannot be read comes back as zeros. */
static void read_run(const Pause *pause, const Loaded *module, PatchRun *run)
{
    size_t size = (size_t)(text_at(run, run->end - 1) - run->text) + MAX_PATCH_BYTES;
    struct iovec own = {run->text, size},
                 place = {(void *)(module->bias + run->first->address), size};
    ssize_t got = process_vm_readv(pause->thread->tid, &own, 1, &place, 1, 0);
    memset(run->text + MAX(got, 0), 0, size - (size_t)MAX(got, 0));
    run->changed_from = RUN_BYTES;
    run->changed_to = 0;
}

static void change_text(PatchRun *run, const CodePatch *patch, const uint8_t *bytes)
{
    uint32_t offset = (uint32_t)(text_at(run, patch) - run->text);
    memcpy(run->text + offset, bytes, MAX_PATCH_BYTES);
    run->changed_from = MIN(run->changed_from, offset);
    run->changed_to = offset + MAX_PATCH_BYTES;
}

/* The kernel works in pieces of a page's size, and hone's death may come between two. No patch lies
 * in two pages, so a write that is longer than one starts where a page does. */
static void write_run(const Pause *pause, const Loaded *module, const PatchRun *run)
{
    uint64_t start = module->bias + run->first->address;
    for (uint64_t from = run->changed_from, to; from < run->changed_to; from = to) {
        bool is_aligned = (start + from) % PAGE_BYTES == 0;
        to = MIN(run->changed_to,
                 is_aligned ? RUN_BYTES : align_up(start + from, PAGE_BYTES) - start);
        process_write(pause->process, start + from, run->text + from, to - from);
    }
}

static bool remove_patches(Pause *pause, Loaded *module)
{
    PatchRun run;
    while (module->written && !is_over(pause)) {
        const CodePatch *all = module->arranged->patches.items, *last = all + module->written - 1;
        for (run.first = last, run.end = last + 1;
             run.first > all && are_neighbours(run.first - 1) && fit_in_run(run.first - 1, last);)
            run.first--;
        read_run(pause, module, &run);
        for (const CodePatch *patch = run.first; patch < run.end; patch++)
            if (memcmp(text_at(&run, patch), patch->jump, MAX_PATCH_BYTES) == 0)
                change_text(&run, patch, patch->original);
            else if (memcmp(text_at(&run, patch), patch->original, MAX_PATCH_BYTES) != 0)
                disturb(pause->process, module);
        write_run(pause, module, &run);
        module->written = (uint32_t)(run.first - all);
    }
    return module->written == 0;
}

static bool is_in_the_way(Pause *pause, uint64_t patch)
{
    if (!pause->resumptions.count) {
        const Thread *thread;
        LIST_FOREACH (thread, &pause->process->threads, siblings)
            note_resumptions(thread, &pause->resumptions, &pause->arena);
        addresses_sort_unique(&pause->resumptions);
    }
    return vec_count_below(&pause->resumptions, patch + 1) !=
           vec_count_below(&pause->resumptions, patch + MAX_PATCH_BYTES);
}

static bool add_patch(Pause *pause, Loaded *module, PatchRun *run, const CodePatch *patch)
{
    Steered *steered = &pause->process->steered;
    if (memcmp(text_at(run, patch), patch->original, MAX_PATCH_BYTES) != 0) {
        disturb(pause->process, module);
        return false;
    }
    if (!is_in_the_way(pause, module->bias + patch->address))
        change_text(run, patch, patch->jump);
    else if (++steered->blocked_holds < MAX_BLOCKED_HOLDS)
        return false;
    steered->blocked_holds = 0;
    module->written++;
    return true;
}

static bool write_patches(Pause *pause, Loaded *module)
{
    const CodePatchVec *all = &module->arranged->patches;
    PatchRun run;
    bool ok = true;
    while (ok && module->written < all->count && !is_over(pause)) {
        for (run.first = all->items + module->written, run.end = run.first + 1;
             run.end < all->items + all->count && are_neighbours(run.end - 1) &&
             fit_in_run(run.first, run.end);)
            run.end++;
        read_run(pause, module, &run);
        for (const CodePatch *patch = run.first; ok && patch < run.end; patch++)
            ok = add_patch(pause, module, &run, patch);
        write_run(pause, module, &run);
    }
    return module->written == all->count;
}

static void add_piece(Batch *batch, const Loaded *module, const Version *version, PieceKind kind,
                      int file)
{
    const Piece *piece = &version->header.pieces[kind];
    /* Page faults would count against code that is on trial. */
    int flags = kind == PIECE_TEXT && !version->header.config.block_bytes ? MAP_POPULATE : 0;
    batch_then(batch, mmap, module->bias + piece->address, align_up(piece->size, PAGE_BYTES),
               kind == PIECE_DATA ? PROT_READ : PROT_READ | PROT_EXEC,
               MAP_PRIVATE | MAP_FIXED | flags, file, version->offset + piece->offset);
}

static bool is_mapped(const Process *process, const Loaded *module, const Version *version)
{
    return overlay_find_old(process, version->key, module->bias) != NO_INDEX;
}

static void add_use(Batch *batch, const Process *process, const Loaded *module, VersionUse use,
                    int file)
{
    const Version *version = use.version;
    AddressRange span = version->header.span;
    uint32_t first = batch->count;
    if (!is_mapped(process, module, version)) {
        batch_add(batch, mmap, module->bias + span.start, span.end - span.start, PROT_READ,
                  MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_FIXED_NOREPLACE, -1);
        add_piece(batch, module, version, PIECE_DATA, file);
    }
    add_piece(batch, module, version, use.is_busy ? PIECE_TEXT : PIECE_IDLE_TEXT, file);
    batch->calls[first].result = 0; /* It does not depend on the version before. */
}

static bool make_known(Process *process, const Loaded *module, const Version *version)
{
    uint32_t entry = agent_free_entry(process);
    if (entry == NO_INDEX)
        return false;
    AgentOverlay overlay = overlay_describe(module, &version->header, version->key);
    if (version->header.config.block_bytes)
        overlay_start_runtime(process, module->bias, &version->header);
    agent_set_entry(process, entry, &overlay);
    return true;
}

static bool finish_use(Process *process, const Loaded *module, VersionUse use)
{
    if (!is_mapped(process, module, use.version) && !make_known(process, module, use.version))
        return false;
    for (uint32_t i = 0; use.is_metered && i < use.version->meters.count; i++) {
        const Meter *meter = &use.version->meters.items[i];
        process_write(process, module->bias + meter->address, meter->bytes, sizeof meter->bytes);
    }
    return true;
}

typedef struct {
    Loaded *module;
    VersionUse use;
    uint32_t last_call;
    bool is_needed; /* by the new patches */
} Remapping;

typedef VEC(Remapping) Remappings;

static bool has_version(const ModuleArrangement *arrangement, const Version *version)
{
    for (uint32_t i = 0; arrangement && i < arrangement->uses.count; i++)
        if (arrangement->uses.items[i].version == version)
            return true;
    return false;
}

static void plan_remappings(Pause *pause, Loaded *module, Remappings *plan)
{
    const ModuleArrangement *old = module->arranged, *wanted = wanted_for(pause->process, module);
    uint64_t spare = process_spare_addresses(pause->process), needed = 0;
    for (uint32_t i = 0; wanted && i < wanted->uses.count; i++) {
        const Version *version = wanted->uses.items[i].version;
        if (!is_mapped(pause->process, module, version))
            needed += version->header.span.end - version->header.span.start;
    }
    if (needed > spare) {
        module->failed = wanted;
        wanted = NULL;
    }
    if (old && !old->uses.count && !module->is_disturbed)
        idle_inherited_versions(pause->thread, module);
    for (uint32_t i = 0; old && i < old->uses.count; i++)
        if (!has_version(wanted, old->uses.items[i].version))
            vec_push(&pause->arena, plan,
                     (Remapping){module, {old->uses.items[i].version, false, false}, 0, false});
    for (uint32_t i = 0; wanted && i < wanted->uses.count; i++)
        vec_push(&pause->arena, plan, (Remapping){module, wanted->uses.items[i], 0, true});
    module->arranged = wanted;
}

static void remap_some(Pause *pause, Remapping *plan, uint32_t count)
{
    Process *process = pause->process;
    const Steering *steering = process->session->job->steering;
    Error ignored;
    Loan loan;
    Batch batch;
    batch.count = 0;
    bool ok = lend_files(pause->thread, NULL, &steering->store.reader, 1, &loan, &ignored);
    for (Remapping *each = plan; ok && each < plan + count; each++) {
        add_use(&batch, process, each->module, each->use, loan.numbers[0]);
        each->last_call = batch.count - 1;
    }
    if (ok) {
        batch_return_loan(&batch, &loan);
        ok = inject(pause->thread, &batch, &ignored);
    }
    for (const Remapping *each = plan; each < plan + count; each++) {
        bool is_done = ok && batch.calls[each->last_call].result >= 0 &&
                       finish_use(process, each->module, each->use);
        if (!is_done && each->is_needed)
            each->module->failed = each->module->arranged;
    }
}

/* A module that has failed is thereby due for another change, back to the original. */
static void change_versions(Pause *pause)
{
    enum { AT_ONCE = (MAX_AGENT_CALLS - MAX_LOANS) / CALLS_PER_VERSION };
    Remappings plan = {0};
    VEC_EACH (module, &pause->process->modules)
        if (module->arranged != wanted_for(pause->process, module))
            plan_remappings(pause, module, &plan);
    for (uint32_t done = 0; done < plan.count; done += AT_ONCE)
        remap_some(pause, plan.items + done, MIN(plan.count - done, AT_ONCE));
}

/* With the threads held, their CPU time is up to date. */
static Slice take_reading(const Process *process)
{
    const Session *session = process->session;
    Slice reading = {
        process->steered.arrangement, process->pid, process_cpu_time(process->pid), {0}};
    VEC_EACH (window, &process->windows)
        counters_add(session, session->catalog.version_counters.start,
                     window->slot == NO_INDEX ? 0 : window->slot, reading.counts, MAX_MILESTONES);
    return reading;
}

static void end_slice(Process *process)
{
    Steering *steering = process->session->job->steering;
    const Slice *start = &process->steered.start;
    if (!process->steered.is_timed || steering->is_over)
        return;
    Slice slice = take_reading(process);
    slice.nanoseconds -= MIN(slice.nanoseconds, start->nanoseconds);
    for (size_t i = 0; i < MAX_MILESTONES; i++)
        slice.counts[i] -= start->counts[i];
    vec_push(&steering->arena, &steering->slices, slice);
    process->steered.is_timed = false;
}

static bool take_steps(Pause *pause)
{
    Process *process = pause->process;
    VEC_EACH (module, &process->modules)
        if (module->arranged != wanted_for(process, module) && !remove_patches(pause, module))
            return false;
    change_versions(pause);
    VEC_EACH (module, &process->modules)
        if (module->arranged != wanted_for(process, module) ||
            (module->arranged && !write_patches(pause, module)))
            return false;
    return true;
}

bool rearrange_some(Thread *held)
{
    Process *process = held->process;
    Steered *steered = &process->steered;
    if (is_arranged(process))
        return true;
    if (loader_is_busy(process) && process->phase < PHASE_LEAVING)
        return false;
    end_slice(process);
    Pause pause = {held, process, monotonic_nanoseconds() + PAUSE, {0}, {0}};
    steered->is_unsettled = !take_steps(&pause);
    steered->arrangement = wanted_by(process);
    arena_free(&pause.arena);
    steered->is_timed = !steered->is_unsettled && steered->arrangement &&
                        steered->arrangement == process->session->job->steering->visiting;
    if (steered->is_timed)
        steered->start = take_reading(process);
    return !steered->is_unsettled;
}

void versions_unmap(Thread *thread, const Loaded *module)
{
    Process *process = thread->process;
    for (uint32_t i = 0; i < process->table.count; i++) {
        Loaded version = {.entry = i, .overlay = process->table.items[i]};
        if (is_version_of(&version.overlay, module))
            overlay_unmap(thread, &version);
    }
}
