#include "live/modules.h"

#include <string.h>

#include "base/prefixes.h"
#include "live/agent_link.h"
#include "live/binder.h"
#include "live/counters.h"
#include "live/link_maps.h"
#include "live/mapper.h"
#include "live/rearrange.h"
#include "live/retire.h"
#include "live/sites.h"
#include "live/tool_events.h"
#include "live/tool_handles.h"
#include "profile/format.h"

static AddressRange text_of(const Loaded *module)
{
    AddressRange text = module->file->facts.text;
    return (AddressRange){module->bias + text.start, module->bias + text.end};
}

static bool ranges_overlap(AddressRange a, AddressRange b)
{
    return a.start < b.end && b.start < a.end;
}

bool modules_overlap(const Process *process, AddressRange range)
{
    VEC_EACH (module, &process->modules)
        if (ranges_overlap(text_of(module), range))
            return true;
    return false;
}

static bool is_hones_own(const Process *process, uint64_t address)
{
    VEC_EACH (overlay, &process->table)
        if (overlay->text_size &&
            (range_contains(overlay->span, address) || range_contains(overlay->parking, address)))
            return true;
    return false;
}

static void leave_out(const Process *process, KnownFile *file, const char *cause)
{
    const Job *job = process->session->job;
    size_t length = strlen(file->path);
    if (strncmp(cause, file->path, length) == 0 && cause[length] == ':')
        cause += length + strlen(": ");
    if (job->client.left_out && !file->was_noticed)
        job->client.left_out(file->path, cause);
    else if (file->is_selected && tool_sees_code(job))
        host_note_unseen("%s: %s", file->path, cause);
    else if (file->is_selected && !file->was_noticed && !job->has_tool)
        process_notify(process, "%s is left out: %s", file->path, cause);
    file->was_noticed = true;
}

/* The module whose text starts in the mapping; it has no file if there is none. */
static Loaded module_in(Process *process, pid_t tid, const Maps *maps, const Mapping *mapping)
{
    if (!mapping->is_executable || mapping->is_shared || !mapping->inode ||
        is_hones_own(process, mapping->range.start) || modules_overlap(process, mapping->range))
        return (Loaded){0};
    KnownFile *file = catalog_file(&process->session->catalog, tid, mapping);
    const ModuleFacts *facts = &file->facts;
    if (!facts->is_module && facts->obstacle.message[0] && !starts_with(file->path, "/memfd:"))
        leave_out(process, file, facts->obstacle.message);
    uint64_t offset = facts->text_offset - mapping->offset;
    if (!facts->is_module || offset >= mapping->range.end - mapping->range.start)
        return (Loaded){0};
    /* The text by itself is a parked one, or the program's own view of the file. */
    uint64_t bias = mapping->range.start + offset - facts->text.start;
    const Mapping *head = maps_at(maps, bias + facts->image.start);
    return head && head->inode == mapping->inode ? (Loaded){.file = file, .bias = bias}
                                                 : (Loaded){0};
}

static bool is_libc(const char *name)
{
    return starts_with(name, "libc.so") || starts_with(name, "libc-2.");
}

/* Unwinders learn of the copies through the C library's symbols, and one that already runs through
 * its own slots. Only their files tell where those are. */
static bool serves_unwinding(const char *name, bool is_running)
{
    return is_libc(name) || starts_with(name, "ld-") ||
           (is_running && (starts_with(name, "libgcc_s") || starts_with(name, "libunwind")));
}

/* Why an exception that passed through a copy would end the program, or NULL. */
static const char *check_unwinding(Process *process, pid_t tid, const Mapping *mapping,
                                   bool is_running)
{
    const char *name = basename(mapping->name);
    if (!mapping->is_executable || !mapping->inode || !serves_unwinding(name, is_running))
        return NULL;
    const ModuleFacts *facts = &catalog_file(&process->session->catalog, tid, mapping)->facts;
    if (!is_running && facts->loader_state && !facts->loader_hook)
        return "its loader has no room for the hook by which hone hears of the C library";
    return facts->is_module || !facts->obstacle.message[0]
               ? NULL
               : arena_printf(&process->arena, "its unwinder cannot learn of new code: %s: %s",
                              name, facts->obstacle.message);
}

typedef struct {
    const Process *process;
    const Maps *maps;
    uint64_t bias;
    VEC(AddressRange) promised; /* to packages that are not in `maps` */
    Arena *arena;
} Site;

static bool has_room(void *context, Digest key, AddressRange range)
{
    const Site *site = context;
    range = (AddressRange){site->bias + range.start, site->bias + range.end};
    VEC_EACH (promised, &site->promised)
        if (ranges_overlap(*promised, range))
            return false;
    return maps_have_room(site->maps, range) ||
           overlay_find_old(site->process, key, site->bias) != NO_INDEX;
}

/* Only copies for running modules have a way back, which an attached tool needs everywhere. */
static Installation way_for(const Session *session, bool is_running)
{
    if (session->job->mode == PROFILE_BURST)
        return INTO_SPELLS;
    return is_running || (session->job->has_tool && !session->child->pid) ? INTO_RUNNING_MODULE
                                                                          : INTO_NEW_MODULE;
}

/* NULL, perhaps with a notice, if the module is passed over. */
static Package *find_package(Site *site, KnownFile *file, Installation way)
{
    Session *session = site->process->session;
    Error err = file->facts.obstacle;
    if (session->job->steering && !tool_sees_code(session->job))
        return NULL;
    /* The loader's hook is in its text, which spells would keep replacing. */
    bool is_passed_over = !file->is_selected || (uses_gates(way) && file->facts.loader_state);
    if (is_passed_over && tool_sees_code(session->job))
        host_note_unseen("%s", file->is_selected ? "glibc's loader, as hone attached"
                                                 : "the modules that --module does not match");
    if (is_passed_over || tool_has_failed(session->job))
        return NULL;
    Package *package =
        err.message[0] ? NULL : catalog_package(&session->catalog, file, way, has_room, site, &err);
    if (!package)
        leave_out(site->process, file, err.message);
    if (!package && session->job->has_tool) /* lest it be shown the module again and again */
        file->facts.obstacle = err;
    return package;
}

/* Even if the module is left out: the others' counters would go into its memory. */
static bool competes_for_gs(const Job *job, const Loaded *module)
{
    bool needs_gs = job->has_tool ? tool_sees_code(job) && host.uses_windows : !job->profile;
    return module->file->facts.sets_gs && (needs_gs || job->steering);
}

/* Gives the module its package, if it gets an overlay. */
static void choose_package(Site *site, Loaded *module, bool is_running)
{
    const Session *session = site->process->session;
    Installation way = way_for(session, is_running);
    site->bias = module->bias;
    Package *package = find_package(site, module->file, way);
    module->is_new = !is_running && way != INTO_SPELLS;
    if (tool_sees_code(session->job) && !module->file->facts.loader_state &&
        (!package || session->job->functions.count || module->file->facts.has_go_code))
        host_note_unseen("generated code, if any ran: hone cannot tell when code that the tool is "
                         "not shown makes some");
    if (session->job->has_tool && !host.has_failed)
        module->handle = package ? package->handle : handle_of_file(module->file);
    if (package && package->header->pieces[PIECE_PATCHED].size) {
        AddressRange span = package->header->span;
        vec_push(site->arena, &site->promised,
                 (AddressRange){module->bias + span.start, module->bias + span.end});
        module->package = package;
    }
}

bool modules_prepare(Process *process, const Maps *maps, Error *err)
{
    pid_t tid = process->pid;
    Arena scratch = {0};
    Site site = {.process = process, .maps = maps, .arena = &scratch};
    bool ok = true;
    for (const Mapping *mapping = maps->items; ok && mapping < maps->items + maps->count;
         mapping++) {
        const char *cause = check_unwinding(process, tid, mapping, true);
        ok = !cause || error_set(err, "%s; use --mode sample", cause);
        Loaded module = module_in(process, tid, maps, mapping);
        if (!module.file)
            continue;
        const ModuleFacts *facts = &module.file->facts;
        if (facts->has_go_code || facts->checks_for_leaks)
            ok = error_set(err, "it %s; use --mode sample",
                           facts->has_go_code
                               ? "is a Go program, whose stacks are too small to borrow"
                               : "traces itself to check for leaks");
        else if (facts->is_static)
            ok = error_set(
                err, "it is linked statically, so its unwinder cannot learn of new code; %s",
                process->session->job->steering ? "use 'hone optimize'"
                                                : "use --mode sample, or start it under hone");
        else if (competes_for_gs(process->session->job, &module))
            ok = error_set(err,
                           "it uses the GS register, which the counters need; use --mode sample");
        if (ok)
            choose_package(&site, &module, true);
    }
    arena_free(&scratch);
    return ok;
}

Loaded modules_find_loader(Process *process, pid_t tid, const Maps *maps)
{
    VEC_EACH (mapping, maps) {
        Loaded module = module_in(process, tid, maps, mapping);
        if (module.file && module.file->facts.loader_hook)
            return module;
    }
    return (Loaded){0};
}

/* Binding a site splits the mapping, and makes a part of it writable for a moment. */
static bool is_mapped_plainly(const Maps *maps, const Loaded *module, AddressRange range)
{
    for (const Mapping *mapping; range.start < range.end; range.start = mapping->range.end) {
        mapping = maps_at(maps, range.start);
        if (!mapping || mapping->inode != module->file->inode ||
            (!has_sites(module) && (mapping->is_writable || mapping->range.end < range.end)))
            return false;
    }
    return true;
}

/* A switch replaces these pages, so they must be as the file has them. */
static bool check_text(const Thread *thread, const Maps *maps, const Loaded *module, Error *err)
{
    const Piece *piece = &module->package->header->pieces[PIECE_PATCHED];
    AddressRange range = {module->bias + piece->address,
                          module->bias + piece->address + piece->size};
    return (is_mapped_plainly(maps, module, range) &&
            (module->is_new || module->file->facts.loader_hook ||
             !text_is_changed(thread->process, thread->tid, module, range))) ||
           error_set(err, "its code has been changed in memory");
}

/* Optimized copies are never switched off, so threads may be running in those of an earlier visit.
 */
static bool check_first_visit(const Process *process, const Loaded *module, Error *err)
{
    return module->is_new || package_measures(module->package) ||
           overlay_find_old(process, module->package->key, module->bias) == NO_INDEX ||
           error_set(err, "it has been optimized already");
}

static void drop_package(Process *process, Loaded *module, const Error *err)
{
    leave_out(process, module->file, err->message);
    process->session->counters.caveats |= module->package->runs ? CAVEAT_COUNTS_LOST : 0;
    module->package = NULL;
}

static void give_overlay(Thread *thread, Loaded *module)
{
    Process *process = thread->process;
    Package *package = module->package;
    uint64_t end = package->header->counter_offset + package->header->config.block_bytes;
    Error err;
    if (!retire_prepare(package, &err) ||
        (package_needs_windows(package) && !windows_make_room(thread, end, &err)) ||
        !overlay_map(thread, module, &err)) {
        drop_package(process, module, &err);
        return;
    }
    package->runs++;
    process->is_counting |= package_measures(package) && module->is_new;
    if (module->file->facts.is_static)
        agent_extend_headers(thread, module);
}

void modules_give_held_back(Thread *thread)
{
    Process *process = thread->process;
    process->awaits_libc = false;
    VEC_EACH (module, &process->modules) {
        Package *package = module->held_back;
        module->held_back = NULL;
        if (!package || tool_has_failed(process->session->job))
            continue;
        module->package = package;
        give_overlay(thread, module);
        agent_hook_module(process, module); /* Its symbols may share a page with its text. */
    }
}

static bool has_glibcs_loader(const Process *process)
{
    VEC_EACH (module, &process->modules)
        if (module->file->facts.loader_state)
            return true;
    return false;
}

/* If hone died before it had hooked libc, an exception that passed through a copy would abort. */
static void take_in(Thread *thread, const Maps *maps, uint32_t first)
{
    Process *process = thread->process;
    Loaded *start = process->modules.items + first,
           *end = process->modules.items + process->modules.count;
    uint64_t spare = process_spare_addresses(process);
    bool has_libc = false;
    Error err;
    process->awaits_libc &= has_glibcs_loader(process);
    for (Loaded *module = start; module < end; module++)
        if (module->package &&
            !(check_first_visit(process, module, &err) && check_text(thread, maps, module, &err) &&
              overlay_reserve(thread, module, &spare, &err)))
            drop_package(process, module, &err);
    for (Loaded *module = start; module < end; module++) {
        tool_at_load(thread, module);
        if (module->package && tool_has_failed(process->session->job))
            module->package = NULL;
        if (process->awaits_libc && !module->file->facts.loader_state) {
            module->held_back = module->package;
            module->package = NULL;
        }
        if (module->package)
            give_overlay(thread, module);
        agent_hook_module(process, module);
        has_libc |= is_libc(basename(module->file->path));
    }
    if (has_libc)
        modules_give_held_back(thread);
}

/* If the loader's news went unheard, the place may hold another module, or another part of this
 * one. Patched text shows the package's file. */
static bool is_still_mapped(const Maps *maps, const Loaded *module)
{
    uint64_t text = text_of(module).start;
    const Mapping *mapping = maps_at(maps, text);
    if (!mapping || !mapping->is_executable)
        return false;
    if (mapping->inode == module->file->inode)
        return mapping_offset_at(mapping, text) == module->file->facts.text_offset;
    return module->package &&
           maps_share_file(maps, text,
                           module->bias + module->package->header->pieces[PIECE_DATA].address);
}

bool modules_report_change(const Process *process, const Loaded *module)
{
    Arena scratch = {0};
    Maps maps;
    bool is_there =
        maps_read(process_living_thread(process, &(TaskStatus){0}), &scratch, &maps, &(Error){0}) &&
        is_still_mapped(&maps, module);
    arena_free(&scratch);
    if (is_there)
        process_notify(process, "%s is left out from now on: its code has been changed in memory",
                       module->file->path);
    return is_there;
}

static void forget_unmapped(Thread *thread, const Maps *maps)
{
    Process *process = thread->process;
    for (uint32_t i = process->modules.count; i-- > 0;) {
        Loaded *module = &process->modules.items[i];
        if (is_still_mapped(maps, module))
            continue;
        tool_at_unload(thread, module);
        if (module->package)
            overlay_unmap(thread, module);
        versions_unmap(thread, module);
        *module = vec_pop(&process->modules);
    }
}

void modules_forget_unmapped(Thread *thread)
{
    Arena scratch = {0};
    Maps maps;
    Error ignored;
    if (maps_read(thread->tid, &scratch, &maps, &ignored) && maps.count)
        forget_unmapped(thread, &maps);
    arena_free(&scratch);
}

static Namespace namespace_of(const Process *process, const Loaded *module, NewModules wanted)
{
    if (wanted.only_listed)
        return namespace_that_lists(process, module->bias);
    return namespace_being_filled(process) == NAMESPACE_OTHER ? NAMESPACE_OTHER : NAMESPACE_FIRST;
}

/* The agent stands in for one C library. Copies that called another would be taken for strangers by
 * its unwinder, and for the program by its dlopen and dlsym. */
static void leave_out_namespaces(Process *process, const LoadedVec *outsiders)
{
    if (!outsiders->count)
        return;
    agent_hook_outsiders(process, outsiders);
    if (!process->session->has_told_of_namespaces)
        process_report_gap(process, "the libraries of its other namespaces, from dlmopen or "
                                    "LD_AUDIT, are left out");
    process->session->has_told_of_namespaces = true;
}

/* All packages are chosen before any is mapped, so that the windows are made once. */
static const char *find_new(Thread *thread, Site *site, NewModules wanted, LoadedVec *outsiders)
{
    Process *process = thread->process;
    VEC_EACH (mapping, site->maps) {
        const char *cause = check_unwinding(process, thread->tid, mapping, wanted.are_running);
        if (cause)
            return cause;
        Loaded module = !wanted.only || range_contains(mapping->range, wanted.only)
                            ? module_in(process, thread->tid, site->maps, mapping)
                            : (Loaded){0};
        Namespace place = module.file ? namespace_of(process, &module, wanted) : NAMESPACE_NONE;
        if (place == NAMESPACE_NONE)
            continue;
        if (module.file->facts.checks_for_leaks)
            return "it traces itself to check for leaks";
        if (competes_for_gs(process->session->job, &module))
            return "it uses the GS register, which the counters need";
        if (place == NAMESPACE_OTHER) {
            vec_push(site->arena, outsiders, module);
            continue;
        }
        choose_package(site, &module, wanted.are_running);
        vec_push(&process->arena, &process->modules, module);
    }
    return NULL;
}

const char *modules_update(Thread *thread, NewModules wanted)
{
    Process *process = thread->process;
    Arena scratch = {0};
    Maps maps;
    Error ignored;
    maps_read(thread->tid, &scratch, &maps, &ignored);
    Site site = {.process = process, .maps = &maps, .arena = &scratch};
    uint32_t first = process->modules.count;
    tool_meet(thread);
    if (first == 0)
        tool_note_fileless_code(process, &maps);
    LoadedVec outsiders = {0};
    const char *cause = find_new(thread, &site, wanted, &outsiders);
    if (cause)
        process->modules.count = first;
    take_in(thread, &maps, first);
    leave_out_namespaces(process, &outsiders);
    if (process->session->job->steering && !cause && !process->windows.count &&
        !windows_make_room(thread, process->session->catalog.version_counters.end, &ignored))
        cause = "there is no room for its counters";
    if (wanted.are_running) {
        VEC_EACH (module, &process->modules)
            agent_hook_slots(process, module);
        bind_new_modules(process, false);
    }
    arena_free(&scratch);
    return cause;
}

void move_into_loop(const Thread *thread)
{
    Registers registers;
    /* A system call that is to start again does so two bytes back. */
    if (!thread_registers(thread, &registers) ||
        ((int64_t)registers.orig_rax >= 0 && (int64_t)registers.rax < 0))
        return;
    VEC_EACH (module, &thread->process->modules) {
        if (!module->package || !range_contains(text_of(module), registers.rip))
            continue;
        const ProbeCopy *loops = package_piece(module->package->header, PIECE_LOOPS);
        uint32_t count =
            (uint32_t)(module->package->header->pieces[PIECE_LOOPS].size / sizeof *loops);
        uint32_t found = count_below(loops, count, sizeof *loops, registers.rip - module->bias);
        if (found < count && loops[found].origin == registers.rip - module->bias) {
            registers.rip = module->bias + loops[found].address;
            thread_set_registers(thread, &registers);
        }
    }
}
