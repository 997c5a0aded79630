#include "live/spot_checks.h"

#include "live/foreign_changes.h"

enum {
    CHECKS_PER_CENSUS = 25,
    FEW_THREADS = 4, /* which are all candidates */
    MAX_THREADS_EXAMINED = 64,
    MAX_CANDIDATES_TRIED = 4,
    CENSUSES_REMEMBERED = 4,
    MAX_CHECKS = 1 << 16,
};

static bool is_running(pid_t tid)
{
    TaskStatus status;
    return task_status_read(tid, &status) && status.is_running;
}

static void list_candidates(SpotChecker *checker, Process *process)
{
    uint32_t position = 0, count = process->thread_count,
             first = process->steered.next_examined % count;
    Thread *thread;
    LIST_FOREACH (thread, &process->threads, siblings) {
        bool is_examined = (position++ + count - first) % count < MAX_THREADS_EXAMINED;
        if (count <= FEW_THREADS || (is_examined && is_running(thread->tid)))
            thread->censuses_left = CENSUSES_REMEMBERED;
        if (thread->censuses_left) {
            thread->censuses_left--;
            vec_push(&checker->arena, &checker->candidates, (uint32_t)thread->tid);
        }
    }
    process->steered.next_examined = first + MAX_THREADS_EXAMINED;
}

void take_census(SpotChecker *checker, Session *session)
{
    Process *process;
    checker->candidates.count = 0;
    LIST_FOREACH (process, &session->processes, siblings) {
        Steered *steered = &process->steered;
        uint64_t time = process_cpu_time(process->pid),
                 spent = time - MIN(time, steered->time_at_census);
        steered->time_at_census = time;
        steered->recent_time = steered->recent_time / 2 + spent;
        if (process->phase == PHASE_FOLLOWING && process->thread_count &&
            (spent || is_running(process->pid)))
            list_candidates(checker, process);
    }
    checker->next_census = monotonic_nanoseconds() + CHECKS_PER_CENSUS * checker->interval;
}

void ask_for_spot_check(SpotChecker *checker, Session *session)
{
    uint64_t now = monotonic_nanoseconds();
    /* Uneven intervals keep the checks from falling in step with the program's own rhythm. */
    checker->next = now + checker->interval / 2 + (uint64_t)random() % checker->interval;
    if (now >= checker->next_census)
        take_census(checker, session);
    for (uint32_t i = 0; i < MIN(checker->candidates.count, MAX_CANDIDATES_TRIED); i++) {
        uint32_t next = checker->next_candidate++ % checker->candidates.count;
        Thread *thread = session_thread(session, (pid_t)checker->candidates.items[next]);
        if (thread && thread->process->phase == PHASE_FOLLOWING && !thread->wants_stop &&
            !thread->process->is_holding && is_running(thread->tid)) {
            thread->is_checked = true;
            thread_interrupt(thread);
            return;
        }
    }
}

static bool holds_code(const Process *process, const Loaded *module, uint64_t address)
{
    if (range_contains(module->file->facts.text, address - module->bias))
        return true;
    VEC_EACH (overlay, &process->table)
        if (address - overlay->text < overlay->text_size && is_version_of(overlay, module))
            return true;
    return false;
}

void spot_check_at_stop(SpotChecker *checker, Thread *thread)
{
    Registers registers;
    SpotCheck check = {0};
    thread->is_checked = false;
    if (!thread_registers(thread, &registers) || checker->checks.count == MAX_CHECKS)
        return;
    VEC_EACH (module, &thread->process->modules)
        if (!check.file && (int64_t)registers.orig_rax < 0 &&
            holds_code(thread->process, module, registers.rip))
            check = (SpotCheck){module->file, registers.rip - module->bias};
    vec_push(&checker->arena, &checker->checks, check);
}
