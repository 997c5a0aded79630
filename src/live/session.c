#include "live/session.h"

#include <linux/sched.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "live/agent_link.h"
#include "live/counters.h"
#include "live/events.h"
#include "live/exec.h"
#include "live/loader.h"
#include "live/phases.h"
#include "live/retire.h"
#include "live/spells.h"
#include "live/tool_calls.h"
#include "live/tool_events.h"

enum { SYSTEM_CALL_STOP = SIGTRAP | 0x80, EVENTS_AT_ONCE = 256 };

/* For a parent's report of its child. A parent that is killed first never makes one. */
enum { BIRTH_PATIENCE = SECOND };

Session *session_create(const Job *job, Child *child, Error *err)
{
    Session *session = heap_resize(NULL, 1, sizeof *session);
    *session = (Session){.job = job, .child = child, .counters.file = -1};
    task_status_read(getpid(), &session->own_status);
    if (job->mode == PROFILE_BURST || job->mode == PROFILE_COVER)
        session->next_round = monotonic_nanoseconds();
    if (catalog_open(&session->catalog, job, err) && (job->profile || counters_open(session, err)))
        return session;
    session_free(session);
    return NULL;
}

void session_free(Session *session)
{
    for (Process *process; (process = LIST_FIRST(&session->processes)); process_destroy(process))
        while (process->thread_count)
            thread_remove(LIST_FIRST(&process->threads));
    counters_close(session);
    catalog_close(&session->catalog);
    arena_free(&session->arena);
    free(session);
}

static uint64_t clone_flags(const Thread *parent)
{
    Registers registers = {0};
    uint64_t flags = 0;
    thread_registers(parent, &registers);
    if (registers.orig_rax == SYS_clone3)
        process_read(parent->process, registers.rdi, &flags, sizeof flags);
    if (registers.orig_rax == SYS_vfork)
        flags = CLONE_VM | CLONE_VFORK;
    return registers.orig_rax == SYS_clone ? registers.rdi : flags;
}

/* hone may have mapped more through another thread between the fork and its report. The child has
 * only what its own agent lists, and may use the other addresses for itself. */
static void drop_what_came_later(Thread *thread, const Thread *parent)
{
    Process *child = thread->process;
    /* A tool's memory is certain to have been there only if the parent has stopped since. */
    bool is_whole = agent_find(child) && (parent->has_stopped || !child->session->job->has_tool);
    VEC_EACH (module, &child->modules)
        if (module->package && !agent_lists(child, module)) {
            module->package = NULL;
            is_whole = false;
        }
    if (!is_whole && child->phase < PHASE_FOLLOWING) {
        child->phase = PHASE_ARRIVING;
        child->may_have_leftovers = true;
        while (child->modules.count)
            tool_at_unload(thread, &vec_pop(&child->modules));
    }
}

static void add_forked(Thread *parent, pid_t pid)
{
    const Process *old = parent->process;
    Process *process = process_duplicate(old, pid);
    Thread *thread = thread_add(process, pid, pid);
    thread->is_fork_child = true;
    thread->needs_window = parent->needs_window;
    /* Another thread may have switched between the fork and its report. */
    process->is_counting |= old->thread_count > 1 && (old->session->job->mode == PROFILE_BURST ||
                                                      old->phase == PHASE_DETACHING);
    process->phase = MIN(old->phase, PHASE_FOLLOWING);
    if (process->phase == PHASE_PATCHING)
        process->phase = PHASE_EQUIPPING;
    tool_at_birth(parent, thread, BIRTH_FORK);
    if (old->thread_count > 1 && process->memory >= 0)
        drop_what_came_later(thread, parent);
    if (parent->window != NO_INDEX) {
        vec_push(&process->arena, &process->windows,
                 (Window){old->windows.items[parent->window].address, NO_INDEX, 1});
        thread->window = 0;
    }
    VEC_EACH (module, &process->modules)
        if (module->package)
            module->package->runs++;
    if (old->phase >= PHASE_LEAVING)
        process_let_go(process, NULL);
}

static void add_sibling(Thread *parent, pid_t tid, uint64_t flags)
{
    Process *process = parent->process;
    Thread *thread = thread_add(process, tid, flags & CLONE_THREAD ? parent->pid : tid);
    if ((flags & CLONE_VFORK) && !parent->needs_window) {
        thread->vfork_parent = parent->tid;
        thread->window = parent->window;
        if (thread->window != NO_INDEX)
            process->windows.items[thread->window].users++;
    } else {
        thread->needs_window = process->windows.count > 0;
    }
    tool_at_birth(parent, thread, thread->vfork_parent ? BIRTH_VFORK : BIRTH_SIBLING);
}

static void at_birth(Thread *parent)
{
    Session *session = parent->process->session;
    unsigned long tid = 0;
    if (ptrace(PTRACE_GETEVENTMSG, parent->tid, 0, &tid) != 0)
        return;
    uint64_t flags = clone_flags(parent);
    TaskStatus status;
    bool has_stopped = false;
    for (uint32_t i = 0; i < session->early.count && !has_stopped; i++)
        if ((has_stopped = session->early.items[i].tid == (pid_t)tid)) {
            vec_push(&session->arena, &session->deferred, session->early.items[i]);
            session->early.items[i] = vec_pop(&session->early);
        }
    /* A child that was killed at once may have been collected already. */
    if (session_thread(session, (pid_t)tid) ||
        (!has_stopped &&
         (!task_status_read((pid_t)tid, &status) || status.tracer != session->own_status.process)))
        return;
    if (flags & CLONE_VM)
        add_sibling(parent, (pid_t)tid, flags);
    else
        add_forked(parent, (pid_t)tid);
}

static void forget(Thread *thread)
{
    Process *process = thread->process;
    tool_at_end(thread);
    window_release(thread);
    thread_remove(thread);
    phase_advance(process);
}

/* The thread takes over the main thread's number, and the main thread's end is never reported. */
static void at_exec(Session *session, pid_t pid)
{
    unsigned long former = pid;
    ptrace(PTRACE_GETEVENTMSG, pid, 0, &former);
    Thread *caller = session_thread(session, (pid_t)former);
    bool was_let_go =
        caller && caller->process->phase >= PHASE_LEAVING && caller->process->pid == pid;
    Thread before = caller ? *caller : (Thread){0};
    if (caller) {
        caller->tool.handle = NULL; /* To a tool it is the same thread. */
        forget(caller);
    }
    if (session_thread(session, pid))
        forget(session_thread(session, pid));

    Thread *thread = thread_add(process_create(session, pid), pid, pid);
    tool_at_exec(thread, &before);
    if (was_let_go)
        process_let_go(thread->process, NULL);
    else
        exec_begin(thread);
    thread_resume(thread, 0);
}

/* Only one tracer can have a thread, so hone gives way. Returns whether the thread is dealt with.
 */
static bool give_way(Thread *thread, int request, pid_t target)
{
    Process *process = thread->process;
    Thread *wanted = request == PTRACE_ATTACH || request == PTRACE_SEIZE
                         ? session_thread(process->session, target)
                         : NULL;
    if (request == PTRACE_TRACEME && thread->vfork_parent) {
        job_notify(process->session->job,
                   "process %d is let go, and runs on without hone: it asks to be traced",
                   thread->tid);
        if (process->session->job->has_tool)
            host_note_unseen("a child process that asked to be traced");
        ptrace(PTRACE_DETACH, thread->tid, 0, 0);
        forget(thread);
        return true;
    }
    if (request == PTRACE_TRACEME)
        process_let_go(process, "it asks to be traced");
    if (!wanted && request != PTRACE_TRACEME)
        return false;
    if (wanted)
        process_let_go(wanted->process, "another process is about to trace it");
    if (wanted && wanted->process != process) {
        thread->awaits = wanted->process->pid;
        thread->is_held = true;
    } else {
        phase_at_stop(thread);
    }
    return true;
}

/* The filter could kill the process for the calls by which the agent stops. */
static void silence_agent(Thread *thread)
{
    spell_cut_short(thread);
    thread->process->is_silent = true;
    if (thread->process->session->job->has_tool)
        host_note_unseen(
            "any library that a process loaded once it had prepared for a seccomp filter");
    process_write_word(thread->process, AGENT_FIELD(thread->process, is_traced), false);
}

static void at_agent_stop(Thread *thread)
{
    Registers registers = {0};
    thread_registers(thread, &registers);
    uint64_t news = registers.r12;
    registers.r12 = 0;
    thread_set_registers(thread, &registers);
    /* The same signal may wait for the program. The agent puts the program's mask back next. */
    thread_block_signals(thread);
    if (news == AGENT_NEWS_LOADER)
        loader_at_hook(thread);
    if (news == AGENT_NEWS_SANDBOX)
        silence_agent(thread);
    if (news != AGENT_NEWS_PTRACE || !give_way(thread, (int)registers.r13, (pid_t)registers.r14))
        thread_resume(thread, 0);
}

static void at_event_stop(Thread *thread, int signal)
{
    Child *child = thread->process->session->child;
    if (thread->tid == child->pid && signal != SIGTRAP && !thread->is_job_stopped)
        child->stop_signal = signal;
    thread->is_job_stopped = signal != SIGTRAP;
    phase_at_stop(thread);
}

static void at_system_call(Thread *thread)
{
    tool_at_system_call(thread);
    if (thread->is_in_loader)
        loader_at_system_call(thread);
}

static void at_stranger(Session *session, Event event)
{
    for (uint32_t i = session->early.count; i-- > 0;)
        if (session->early.items[i].tid == event.tid)
            session->early.items[i] = vec_pop(&session->early);
    if (WIFSTOPPED(event.status)) {
        vec_push(&session->arena, &session->early, event);
        session->early_deadline = monotonic_nanoseconds() + BIRTH_PATIENCE;
    }
}

static void handle(Session *session, Event event)
{
    Thread *thread = session_thread(session, event.tid);
    int kind = event.status >> 16, signal = WSTOPSIG(event.status);
    if (WIFSTOPPED(event.status) && kind == PTRACE_EVENT_EXEC) {
        at_exec(session, event.tid);
    } else if (!thread) {
        at_stranger(session, event);
    } else if (!WIFSTOPPED(event.status)) {
        forget(thread);
    } else if (kind == PTRACE_EVENT_STOP) {
        at_event_stop(thread, signal);
    } else if (kind == 0 && signal == AGENT_SIGNAL) {
        at_agent_stop(thread);
    } else {
        if (kind)
            at_birth(thread);
        else if (signal == SYSTEM_CALL_STOP)
            at_system_call(thread);
        thread_resume(thread, 0);
    }
}

static bool is_due(uint64_t deadline)
{
    return deadline && deadline <= monotonic_nanoseconds();
}

static void abandon_orphan(Session *session)
{
    ptrace(PTRACE_DETACH, vec_pop(&session->early).tid, 0, 0);
    if (session->job->has_tool)
        host_note_unseen("a child whose parent was killed while it started that child");
}

void session_work(Session *session)
{
    Event event;
    uint32_t handled = 0;
    for (; handled < EVENTS_AT_ONCE && poll_event(session, &event); handled++)
        handle(session, event);
    session->has_more_events = handled == EVENTS_AT_ONCE;
    while (!session->has_more_events && session->early.count && is_due(session->early_deadline))
        abandon_orphan(session);
    for (Process *process = LIST_FIRST(&session->processes), *next; process; process = next) {
        next = LIST_NEXT(process, siblings);
        if (is_due(process->deadline))
            phase_advance(process);
    }
    if (is_due(session->next_round) && session->job->mode == PROFILE_BURST)
        spells_start(session);
    else if (is_due(session->next_round))
        retire_fired_probes(session);
}

static uint64_t sooner(uint64_t a, uint64_t b)
{
    return a && (!b || a < b) ? a : b;
}

uint64_t session_deadline(const Session *session)
{
    if (session->has_more_events || session->next_deferred < session->deferred.count)
        return 1;
    uint64_t deadline =
        sooner(session->next_round, session->early.count ? session->early_deadline : 0);
    const Process *process;
    LIST_FOREACH (process, &session->processes, siblings)
        deadline = sooner(deadline, process->deadline);
    return deadline;
}

bool session_is_arriving(const Session *session)
{
    const Process *process;
    LIST_FOREACH (process, &session->processes, siblings)
        if (process->phase < PHASE_FOLLOWING)
            return true;
    return false;
}

void session_leave(Session *session)
{
    Process *process;
    session->is_leaving = true;
    session->next_round = 0;
    LIST_FOREACH (process, &session->processes, siblings)
        process_let_go(process, NULL);
}
