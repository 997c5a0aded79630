#include "live/phases.h"

#include <sys/ptrace.h>

#include "live/agent_link.h"
#include "live/counters.h"
#include "live/inject.h"
#include "live/link_maps.h"
#include "live/mapper.h"
#include "live/modules.h"
#include "live/patcher.h"
#include "live/rearrange.h"
#include "live/restart.h"
#include "live/sites.h"
#include "live/spells.h"
#include "live/steering.h"
#include "live/tool_events.h"
#include "live/tool_leftovers.h"
#include "live/tool_memory.h"
#include "profile/format.h"

/* A thread that sleeps deep in the kernel does not stop, and the others must not wait for it. */
enum { HOLD_PATIENCE = 10000000, HOLD_INTERVAL = 2000000, MAX_PATCHING_HOLDS = 500 };

/* Arrangements change often, and can always wait. */
enum { SWITCH_PATIENCE = 3000000, SWITCH_INTERVAL = 300000 };

enum {
    ARRIVAL_INTERVAL = 200000,
    MAX_ARRIVALS = 5000,
    DRAIN_INTERVAL = 10000000,
    MAX_DRAINS = 250,
    MAX_CLAIMS = 2000
};

static void interrupt_all(Process *process)
{
    Thread *thread;
    LIST_FOREACH (thread, &process->threads, siblings)
        thread_interrupt(thread);
}

static void interrupt_newcomers(Process *process)
{
    Thread *thread;
    LIST_FOREACH (thread, &process->threads, siblings)
        if (!thread->has_stopped)
            thread_interrupt(thread);
}

static uint64_t end_of_patience(const Process *process)
{
    return monotonic_nanoseconds() +
           (process->phase == PHASE_FOLLOWING ? SWITCH_PATIENCE : HOLD_PATIENCE);
}

static void start_hold(Process *process)
{
    process->is_holding = true;
    process->hold_count++;
    process->deadline = end_of_patience(process);
    interrupt_all(process);
}

static void hold(Thread *thread)
{
    thread->is_held = true;
    thread->process->deadline = end_of_patience(thread->process);
}

static void end_hold(Process *process, uint64_t next)
{
    Thread *thread;
    process->is_holding = false;
    process->deadline = next;
    LIST_FOREACH (thread, &process->threads, siblings)
        if (thread->is_held && !thread->awaits)
            thread_resume(thread, 0);
}

static bool sleeps_in_vfork(const Thread *thread)
{
    const Thread *other;
    LIST_FOREACH (other, &thread->process->threads, siblings)
        if (other->vfork_parent == thread->tid)
            return true;
    return false;
}

/* One of the held threads, if no thread can run. */
static Thread *all_held(const Process *process)
{
    Thread *thread, *held = NULL;
    LIST_FOREACH (thread, &process->threads, siblings)
        if (thread->is_held)
            held = thread;
        else if (!sleeps_in_vfork(thread))
            return NULL;
    return held;
}

/* A main thread that has ended before the others never stops, and its end is reported after theirs.
 */
static void forget_ended_threads(Process *process)
{
    Thread *leader = session_thread(process->session, process->pid);
    TaskStatus status;
    if (leader && leader->process == process && !leader->is_held && process->thread_count > 0 &&
        (!task_status_read(leader->tid, &status) || status.is_ending)) {
        tool_at_end(leader);
        window_release(leader);
        thread_remove(leader);
    }
}

/* Resumes the threads that waited for this process to be let go. */
static void release_waiters(Session *session, pid_t pid)
{
    Process *process;
    Thread *thread;
    LIST_FOREACH (process, &session->processes, siblings)
        LIST_FOREACH (thread, &process->threads, siblings)
            if (thread->awaits == pid) {
                thread->awaits = 0;
                if (!process->is_holding)
                    thread_resume(thread, 0);
            }
}

static void detach(Thread *thread)
{
    sites_release(thread->process);
    /* If it has just been killed, its end is still reported, and taken for a stranger's. */
    ptrace(PTRACE_DETACH, thread->tid, 0, 0);
    if (thread->process->steered.has_new_program)
        steering_note_release(thread->process->session->job->steering, thread->pid);
    thread_remove(thread);
}

/* Islands and the patches of versions go only while no thread runs. */
static bool leaves_while_held(const Process *process)
{
    if (!is_arranged(process))
        return true;
    VEC_EACH (module, &process->modules)
        if (module->package && package_measures(module->package) &&
            module->package->way == INTO_NEW_MODULE)
            return true;
    return false;
}

void process_let_go(Process *process, const char *cause)
{
    if (process->phase >= PHASE_LEAVING)
        return;
    if (cause)
        process_report_gap(process, "is let go, and runs on without hone: %s", cause);
    process->phase = PHASE_LEAVING;
    process->claim_count = 0;
    while (process->session->job->steering && process->agent && !prepare_rearranging(process))
        continue;
    if (process->is_holding || leaves_while_held(process))
        start_hold(process);
    else
        interrupt_all(process);
    process->deadline = monotonic_nanoseconds() + HOLD_PATIENCE;
}

/* Even before the first patch, hone has made the pages the process's own. */
static bool has_to_switch_off(const Process *process)
{
    return process->agent && !process->may_have_leftovers &&
           (process->is_counting || process->hold_count > 0);
}

static void switch_off_for_good(Thread *thread)
{
    Process *process = thread->process;
    Error err;
    if (!is_arranged(process)) /* The loader's news has gone unheard since hone began to leave. */
        modules_forget_unmapped(thread);
    if (!is_arranged(process) && !rearrange_some(thread) &&
        process->hold_count < MAX_PATCHING_HOLDS) {
        end_hold(process, monotonic_nanoseconds() + SWITCH_INTERVAL);
        return;
    }
    bool switches = has_to_switch_off(process);
    if (switches)
        modules_forget_unmapped(thread);
    bool is_still = !switches || sites_claim_all(process);
    if (!is_still && (process->claim_count += process->is_holding) < MAX_CLAIMS) {
        end_hold(process, monotonic_nanoseconds() + HOLD_INTERVAL);
        return;
    }
    process->phase = PHASE_DETACHING;
    if (!process->agent)
        return;
    process_write_word(process, AGENT_FIELD(process, is_traced), false);
    if (process->may_have_leftovers) /* They stay marked, and keep their windows. */
        return;
    if (switches) {
        leave_islands(process);
        if (is_still ? !overlays_switch(thread, SWITCH_OFF_FROM_ANY_STATE, &err)
                     : !error_set(&err, "a thread stays in the middle of binding a metric")) {
            process_notify(process, "runs on with counters in its code: %s", err.message);
            return;
        }
    }
    process_write_word(process, AGENT_FIELD(process, may_be_counting), false);
    if (process->has_left_old_windows)
        windows_unmap_old(thread);
}

static bool install_hooks(Thread *thread, Arena *scratch, Error *err)
{
    Process *process = thread->process;
    Maps maps;
    if (!maps_read(thread->tid, scratch, &maps, err))
        return false;
    Loaded loader = modules_find_loader(process, thread->tid, &maps);
    if (!agent_install(thread, &maps,
                       loader.file ? loader.bias + loader.file->facts.loader_hook : process->runner,
                       err))
        return false;
    if (!thread->is_job_stopped) /* Its call may have needed the agent. */
        restart_after_stop(thread);
    if (loader.file)
        agent_hook_module(process, &loader);
    return true;
}

static bool recover(Thread *thread, Arena *scratch, bool *is_busy, Error *err)
{
    Maps maps;
    return thread->process->is_draining || (maps_read(thread->tid, scratch, &maps, err) &&
                                            overlays_recover(thread, &maps, is_busy, err));
}

static bool install_overlays(Thread *thread, Arena *scratch, Error *err)
{
    Process *process = thread->process;
    Maps maps;
    if (!maps_read(thread->tid, scratch, &maps, err) || !tool_memory_map(thread, err))
        return false;
    process->may_have_leftovers = false;
    windows_find_old(process, &maps);
    process_write_word(process, AGENT_FIELD(process, may_be_counting), true);
    const char *cause = modules_update(
        thread, (NewModules){.are_running = true, .only_listed = process->loader_state != 0});
    if (process->session->job->steering)
        inherit_arrangement(process);
    return !cause || error_set(err, "%s", cause);
}

/* The others may have stopped before there was anything to give them. */
static void start_equipping(Thread *thread)
{
    Thread *other;
    thread->process->phase = PHASE_EQUIPPING;
    LIST_FOREACH (other, &thread->process->threads, siblings)
        other->has_stopped = other == thread;
    interrupt_newcomers(thread->process);
}

static bool plan_another_arrival(Process *process, Error *err)
{
    if (process->is_draining && ++process->drain_count == MAX_DRAINS)
        return error_set(err, "%s",
                         process->drain_obstacle
                             ? process->drain_obstacle
                             : "a thread has yet to leave an earlier tool's code; try again later");
    if (!process->is_draining && ++process->arrival_count == MAX_ARRIVALS)
        return error_set(err, "its loader is busy and stays so; try again later");
    process->deadline =
        monotonic_nanoseconds() + (process->is_draining ? DRAIN_INTERVAL : ARRIVAL_INTERVAL);
    return true;
}

/* Once the loader is hooked and idle, no library can come or go behind hone's back. */
static void arrive(Thread *thread)
{
    Process *process = thread->process;
    Arena scratch = {0};
    Error err;
    bool is_busy = is_in_runner(thread), ok = is_busy || install_hooks(thread, &scratch, &err);
    is_busy |= ok && loader_is_busy(process);
    if (ok && !is_busy && (ok = recover(thread, &scratch, &is_busy, &err)) && !is_busy)
        is_busy = !leftovers_have_drained(process);
    process->deadline = 0;
    if (ok && is_busy)
        ok = plan_another_arrival(process, &err);
    if (ok && !is_busy && (ok = install_overlays(thread, &scratch, &err))) {
        start_equipping(thread);
    } else if (!ok) {
        job_explain_refusal(process->session->job, process->pid, &err);
        if (!process->session->is_steered)
            process->session->failure = err;
        else if (process_read(process, process->runner, &(char){0}, 1)) /* Else it has moved on. */
            job_notify(process->session->job, "%s", err.message);
        process_let_go(process, NULL);
    }
    arena_free(&scratch);
}

static void settle_child(Thread *thread)
{
    Process *process = thread->process;
    Error ignored;
    thread->is_fork_child = false;
    sites_claim_all(process); /* It may have inherited tickets. */
    if (process->session->job->mode == PROFILE_BURST && process->is_counting)
        overlays_switch(thread, SWITCH_OFF_FROM_ANY_STATE, &ignored);
    sites_release(process);
    if (thread->window != NO_INDEX && process->phase < PHASE_LEAVING)
        window_renew(thread);
}

void phase_at_stop(Thread *thread)
{
    Process *process = thread->process;
    Error ignored;
    if (thread->is_checked && !process->session->job->steering->is_over)
        spot_check_at_stop(&process->session->job->steering->checker, thread);
    if (thread->wants_stop && !thread->is_job_stopped)
        restart_after_stop(thread);
    thread->wants_stop = false;
    thread->has_stopped = true;
    if (thread->is_fork_child)
        settle_child(thread);
    if (process->phase == PHASE_ARRIVING && process->is_draining)
        leftovers_examine(thread);
    if (process->phase == PHASE_ARRIVING && thread == runner_last_thread(process) &&
        monotonic_nanoseconds() >= process->deadline)
        arrive(thread);
    if (process->phase == PHASE_EQUIPPING)
        tool_meet(thread);
    if (thread->needs_window && process->phase < PHASE_LEAVING)
        window_give(thread, &ignored);
    if (process->phase == PHASE_FOLLOWING)
        spell_at_stop(thread);
    if (process->phase == PHASE_LEAVING && !process->is_holding && !leaves_while_held(process))
        switch_off_for_good(thread);

    if (process->phase == PHASE_DETACHING)
        detach(thread);
    else if (process->is_holding)
        hold(thread);
    else
        thread_resume(thread, 0);
    phase_advance(process);
}

/* A thread that was being started when its parent was seized is not traced, and would count with no
 * window. It is certain to be listed once its parent has stopped. */
static bool all_are_equipped(Process *process)
{
    Thread *thread;
    LIST_FOREACH (thread, &process->threads, siblings)
        if (thread->needs_window || !thread->has_stopped)
            return false;
    uint32_t known = process->thread_count;
    process_seize_threads(process);
    interrupt_newcomers(process);
    return process->thread_count == known;
}

static void start_counting(Process *process)
{
    process->deadline = monotonic_nanoseconds() + HOLD_PATIENCE; /* The main thread may end. */
    if (process->thread_count == 0 || !all_are_equipped(process))
        return;
    process->deadline = process->hold_count = 0;
    process->has_left_old_windows = process->windows.count > 0;
    process->phase = prepare_patching(process) ? PHASE_PATCHING : PHASE_FOLLOWING;
    if (process->phase == PHASE_PATCHING)
        start_hold(process);
}

static void patch_while_held(Thread *held)
{
    Process *process = held->process;
    Error err;
    PatchProgress progress = patch_some(held, &err);
    if (progress == PATCH_LATER && process->hold_count >= MAX_PATCHING_HOLDS) {
        progress = PATCH_FAILED;
        error_set(&err, "a thread stays just where a jump has to go");
    }
    if (progress == PATCH_FAILED) {
        process_report_gap(process, "is not %s in full: %s",
                           process->session->job->profile ? "optimized" : "counted", err.message);
        process->session->counters.caveats |= CAVEAT_COUNTS_LOST;
    }
    process->phase = progress == PATCH_LATER ? PHASE_PATCHING : PHASE_FOLLOWING;
    end_hold(process, progress == PATCH_LATER ? monotonic_nanoseconds() + HOLD_INTERVAL : 0);
}

static void rearrange_while_held(Thread *held)
{
    bool is_done = rearrange_some(held);
    held->process->hold_count = 0;
    end_hold(held->process, is_done ? 0 : monotonic_nanoseconds() + SWITCH_INTERVAL);
}

static void advance_hold(Process *process, bool is_due)
{
    Thread *held = process->is_holding ? all_held(process) : NULL;
    if (held && process->phase == PHASE_PATCHING)
        patch_while_held(held);
    else if (held && process->phase == PHASE_FOLLOWING)
        rearrange_while_held(held);
    else if (held)
        switch_off_for_good(held);
    else if (is_due && process->is_holding)
        end_hold(process,
                 monotonic_nanoseconds() + (uint64_t)HOLD_PATIENCE * MIN(process->hold_count, 100));
    else if (is_due)
        start_hold(process);
}

static void advance_arrangement(Process *process, bool is_due)
{
    if (is_due && !process->is_holding && !prepare_rearranging(process))
        return;
    if (is_due && !process->is_holding && is_arranged(process))
        process->deadline = 0;
    else
        advance_hold(process, is_due);
}

static void detach_held(Process *process)
{
    for (Thread *thread = LIST_FIRST(&process->threads), *next; thread; thread = next) {
        next = LIST_NEXT(thread, siblings);
        if (thread->is_held)
            detach(thread);
        else
            thread_interrupt(thread);
    }
    process->is_holding = false;
    process->deadline = monotonic_nanoseconds() + HOLD_PATIENCE;
}

void phase_advance(Process *process)
{
    bool is_due = process->deadline && monotonic_nanoseconds() >= process->deadline;
    if (is_due && (process->phase != PHASE_FOLLOWING || process->is_holding))
        forget_ended_threads(process);
    if (process->phase == PHASE_ARRIVING && process->thread_count &&
        (is_due || !process->deadline)) {
        process->deadline = 0;
        thread_interrupt(runner_last_thread(process));
    }
    if (process->phase == PHASE_EQUIPPING)
        start_counting(process);
    else if (process->phase == PHASE_PATCHING || process->phase == PHASE_LEAVING)
        advance_hold(process, is_due);
    else if (process->phase == PHASE_FOLLOWING && process->session->job->steering)
        advance_arrangement(process, is_due);
    else if (process->phase == PHASE_FOLLOWING && is_due)
        spell_end(process);
    if (process->phase == PHASE_DETACHING && (process->is_holding || is_due))
        detach_held(process);
    if (process->thread_count > 0)
        return;

    Session *session = process->session;
    pid_t pid = process->pid;
    if (process->phase < PHASE_LEAVING)
        windows_free(process);
    process_destroy(process);
    release_waiters(session, pid);
}
