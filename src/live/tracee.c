#include "live/tracee.h"

#include <fcntl.h>
#include <stdarg.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/resource.h>
#include <unistd.h>

#include "live/tool_memory.h"

Process *process_create(Session *session, pid_t pid)
{
    Process *process = heap_resize(NULL, 1, sizeof *process);
    *process = (Process){.session = session,
                         .pid = pid,
                         .memory = procfs_open(pid, "mem", O_RDWR),
                         .phase = PHASE_FOLLOWING};
    LIST_INSERT_HEAD(&session->processes, process, siblings);
    return process;
}

Process *process_duplicate(const Process *parent, pid_t pid)
{
    Process *child = process_create(parent->session, pid);
    child->runner = parent->runner;
    child->agent = parent->agent;
    child->loader_state = parent->loader_state;
    child->is_silent = parent->is_silent;
    child->is_sandboxed = parent->is_sandboxed;
    child->may_have_leftovers = parent->may_have_leftovers;
    child->is_counting = parent->is_counting;
    child->window_bytes = parent->window_bytes;
    child->steered = (Steered){.arrangement = parent->steered.arrangement,
                               .is_unsettled = parent->steered.is_unsettled,
                               .checked_at = parent->steered.checked_at};
    VEC_EACH (module, &parent->modules)
        vec_push(&child->arena, &child->modules, *module);
    VEC_EACH (overlay, &parent->table)
        vec_push(&child->arena, &child->table, *overlay);
    return child;
}

void process_destroy(Process *process)
{
    LIST_REMOVE(process, siblings);
    close(process->memory);
    arena_free(&process->arena);
    free(process);
}

Thread *thread_add(Process *process, pid_t tid, pid_t pid)
{
    Thread *thread = heap_resize(NULL, 1, sizeof *thread);
    *thread = (Thread){.process = process, .tid = tid, .pid = pid, .window = NO_INDEX};
    LIST_INSERT_HEAD(&process->threads, thread, siblings);
    process->thread_count++;
    return thread;
}

void thread_remove(Thread *thread)
{
    thread->process->thread_count--;
    LIST_REMOVE(thread, siblings);
    free(thread);
}

Thread *session_thread(const Session *session, pid_t tid)
{
    Process *process;
    Thread *thread;
    LIST_FOREACH (process, &session->processes, siblings)
        LIST_FOREACH (thread, &process->threads, siblings)
            if (thread->tid == tid)
                return thread;
    return NULL;
}

bool seize(pid_t tid)
{
    const long options = PTRACE_O_TRACESYSGOOD | PTRACE_O_TRACEFORK | PTRACE_O_TRACEVFORK |
                         PTRACE_O_TRACECLONE | PTRACE_O_TRACEEXEC;
    return ptrace(PTRACE_SEIZE, tid, 0, options) == 0;
}

/* A thread that is not yet traced can start another, so the list is read until it holds no more. */
void process_seize_threads(Process *process)
{
    Arena scratch = {0};
    for (uint32_t known = 0; known != process->thread_count;) {
        known = process->thread_count;
        IndexVec threads = list_threads(process->pid, &scratch);
        VEC_EACH (tid, &threads)
            if (seize((pid_t)*tid))
                thread_add(process, (pid_t)*tid, process->pid)->needs_window =
                    process->windows.count > 0;
    }
    arena_free(&scratch);
}

bool process_read(const Process *process, uint64_t address, void *data, size_t size)
{
    return pread(process->memory, data, size, (off_t)address) == (ssize_t)size;
}

bool process_write(const Process *process, uint64_t address, const void *data, size_t size)
{
    return pwrite(process->memory, data, size, (off_t)address) == (ssize_t)size;
}

bool process_write_word(const Process *process, uint64_t address, uint64_t word)
{
    return process_write(process, address, &word, sizeof word);
}

pid_t process_living_thread(const Process *process, TaskStatus *status)
{
    const Thread *thread;
    LIST_FOREACH (thread, &process->threads, siblings)
        if (task_status_read(thread->tid, status) && !status->is_ending)
            return thread->tid;
    return task_status_read(process->pid, status) && !status->is_ending ? process->pid : 0;
}

uint64_t process_spare_addresses(const Process *process)
{
    struct rlimit limit;
    if (prlimit(process->pid, RLIMIT_AS, NULL, &limit) != 0 || limit.rlim_cur == RLIM_INFINITY)
        return UINT64_MAX;
    uint64_t share = limit_as_asked(limit.rlim_cur, tool_allowance()) / HONES_SHARE,
             taken = process->windows.count * process->window_bytes;
    VEC_EACH (overlay, &process->table)
        taken +=
            overlay->span.end - overlay->span.start + overlay->parking.end - overlay->parking.start;
    return share - MIN(taken, share);
}

PRINTF_LIKE(3, 0)
static void tell(const Process *process, bool is_gap, const char *format, va_list arguments)
{
    const Job *job = process->session->job;
    Error text;
    TaskStatus status;
    vsnprintf(text.message, sizeof text.message, format, arguments);
    /* What failed because the process has ended is no news. */
    if (!process_living_thread(process, &status))
        return;
    job_notify(job, "%s (%d): %s", status.name, process->pid, text.message);
    if (is_gap && job->has_tool)
        host_note_unseen("part of a process: %s: %s", status.name, text.message);
}

void process_notify(const Process *process, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    tell(process, false, format, arguments);
    va_end(arguments);
}

void process_report_gap(const Process *process, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    tell(process, true, format, arguments);
    va_end(arguments);
}

bool thread_registers(const Thread *thread, Registers *registers)
{
    return ptrace(PTRACE_GETREGS, thread->tid, 0, registers) == 0;
}

bool thread_set_registers(const Thread *thread, const Registers *registers)
{
    return ptrace(PTRACE_SETREGS, thread->tid, 0, registers) == 0;
}

void thread_block_signals(const Thread *thread)
{
    uint64_t all = UINT64_MAX;
    ptrace(PTRACE_SETSIGMASK, thread->tid, sizeof all, &all);
}

bool thread_shows_calls(const Thread *thread)
{
    return thread->tool.handle && thread->process->phase < PHASE_LEAVING &&
           (host.callbacks[ON_SYSTEM_CALL].count || host.callbacks[ON_SYSTEM_RETURN].count);
}

/* Any stop uses up a request for one, so the request is made again. */
void thread_resume(Thread *thread, int signal)
{
    thread->is_held = false;
    if (thread->wants_stop)
        ptrace(PTRACE_INTERRUPT, thread->tid, 0, 0);
    if (thread->is_job_stopped && !thread->wants_stop)
        ptrace(PTRACE_LISTEN, thread->tid, 0, 0);
    else
        ptrace(thread->is_in_loader || thread_shows_calls(thread) ? PTRACE_SYSCALL : PTRACE_CONT,
               thread->tid, 0, (long)signal);
}

void thread_interrupt(Thread *thread)
{
    if (!thread->wants_stop && !thread->is_held)
        ptrace(PTRACE_INTERRUPT, thread->tid, 0, 0);
    thread->wants_stop = true;
}
