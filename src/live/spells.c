#include "live/spells.h"

#include "live/link_maps.h"
#include "live/mapper.h"
#include "live/modules.h"
#include "live/sites.h"

/* In nanoseconds. The first spells come sooner, so that a short recording has some. */
enum {
    SPELL = 3000000,
    INTERVAL = 300000000,
    FIRST_INTERVAL = 20000000,
    CLAIM_INTERVAL = 1000000,
    MAX_CLAIM_INTERVALS = 100,
    BUSY_SHARE = 8, /* a process waits until it has run for this part of an interval */
    MAX_THREADS_EXAMINED = 64,
};

static bool is_ready(Process *process)
{
    const Thread *thread;
    if (process->phase != PHASE_FOLLOWING || process->is_sandboxed || process->is_silent ||
        process->wants_counting || process->is_counting || process->windows.count == 0)
        return false;
    LIST_FOREACH (thread, &process->threads, siblings)
        if (thread->needs_window || thread->is_job_stopped)
            return false;
    return true;
}

/* A switch would undo what the program, or a tracer's probe, has written into its code. */
static bool drop_modified_modules(Process *process)
{
    TaskStatus status;
    pid_t tid = process_living_thread(process, &status);
    VEC_EACH (module, &process->modules) {
        if (!module->package || module->file->facts.loader_hook ||
            !text_is_changed(process, tid, module, module->overlay.module.in_use))
            continue;
        /* A thread that has ended shows no pages. */
        if (!task_status_read(tid, &status) || status.is_ending ||
            !modules_report_change(process, module))
            return false;
        module->package = NULL;
    }
    return true;
}

/* Running threads may be in loops with no gate. Examined threads go to the back of the list. */
static void interrupt_runners(Process *process)
{
    Thread *last = LIST_FIRST(&process->threads);
    while (LIST_NEXT(last, siblings))
        last = LIST_NEXT(last, siblings);
    bool found = false;
    for (uint32_t i = 0;
         process->thread_count > 1 && i < MIN(process->thread_count, MAX_THREADS_EXAMINED); i++) {
        Thread *thread = LIST_FIRST(&process->threads);
        TaskStatus status;
        LIST_REMOVE(thread, siblings);
        LIST_INSERT_AFTER(last, thread, siblings);
        last = thread;
        if (task_status_read(thread->tid, &status) && status.is_running) {
            thread_interrupt(thread);
            found = true;
        }
    }
    if (!found)
        thread_interrupt(last);
}

void spells_start(Session *session)
{
    uint64_t interval = MIN((uint64_t)FIRST_INTERVAL << MIN(session->round_count, 8), INTERVAL);
    bool is_early = false;
    Process *process;
    LIST_FOREACH (process, &session->processes, siblings) {
        uint64_t time = process_cpu_time(process->pid);
        is_early |= process->phase < PHASE_FOLLOWING;
        if (!is_ready(process) || time - process->time_at_spell < interval / BUSY_SHARE ||
            !drop_modified_modules(process))
            continue;
        process->time_at_spell = time;
        process->wants_counting = true;
        process->deadline = monotonic_nanoseconds() + INTERVAL;
        interrupt_runners(process);
    }
    session->round_count += !is_early;
    /* Uneven intervals keep the spells from falling in step with the program's own rhythm. */
    session->next_round =
        monotonic_nanoseconds() + (is_early ? SPELL : interval / 2 + (uint64_t)random() % interval);
}

/* If the thread that switched on cannot stop soon, any other will do. */
void spell_end(Process *process)
{
    if (process->claim_count && process->wants_counting && !process->is_counting) {
        process->deadline = monotonic_nanoseconds() + INTERVAL;
        interrupt_runners(process);
        return;
    }
    Thread *thread = session_thread(process->session, process->spell_thread);
    process->spell_thread = 0;
    process->wants_counting = false;
    process->deadline = process->is_counting ? monotonic_nanoseconds() + FIRST_INTERVAL : 0;
    if (process->is_counting && thread && thread->process == process)
        thread_interrupt(thread);
    else if (process->is_counting)
        LIST_FOREACH (thread, &process->threads, siblings)
            thread_interrupt(thread);
}

/* After a failure, the parked versions may not be what a switch takes them for. */
static void switch_or_give_up(Thread *thread, Switch how)
{
    Process *process = thread->process;
    Error err, ignored;
    if (overlays_switch(thread, how, &err))
        return;
    process_notify(process, "is recorded no further: %s", err.message);
    overlays_switch(thread, SWITCH_OFF_FROM_ANY_STATE, &ignored);
    process->is_sandboxed = true;
    process->wants_counting = false;
}

/* A spell whose end was put off may have seen modules come and go, so it waits for the loader. */
static void switch_or_put_off(Thread *thread)
{
    Process *process = thread->process;
    bool is_late = process->claim_count > 0;
    process->spell_thread = thread->tid;
    if ((is_late && loader_is_busy(process)) || !sites_claim_all(process)) {
        process->claim_count = MIN(process->claim_count + 1, MAX_CLAIM_INTERVALS);
        process->deadline =
            monotonic_nanoseconds() + (uint64_t)process->claim_count * CLAIM_INTERVAL;
        return;
    }
    Switch off = is_late ? SWITCH_OFF_FROM_ANY_STATE : SWITCH_OFF;
    switch_or_give_up(thread, process->wants_counting ? SWITCH_ON : off);
    process->deadline = process->is_counting ? monotonic_nanoseconds() + SPELL : 0;
}

void spell_cut_short(Thread *thread)
{
    if (thread->process->session->job->mode != PROFILE_BURST)
        return;
    thread->process->wants_counting = false;
    spell_at_stop(thread);
}

void spell_at_stop(Thread *thread)
{
    Process *process = thread->process;
    if (process->session->job->mode != PROFILE_BURST)
        return;
    if (process->wants_counting && !process->is_counting && loader_is_busy(process))
        process->wants_counting = false;
    if (process->wants_counting != process->is_counting)
        switch_or_put_off(thread);
    if (process->wants_counting == process->is_counting) {
        process->claim_count = 0;
        sites_release(process);
    }
    if (process->is_counting)
        move_into_loop(thread);
}
