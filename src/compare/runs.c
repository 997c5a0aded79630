#include "compare/runs.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

enum { QUOTED_BYTES = 60, LONGEST_WAIT_SECONDS = 3600 };

/* Under nohup, SIGHUP has to stay ignored. */
static sigset_t awaited_signals(void)
{
    static const int ending[] = {SIGINT, SIGTERM, SIGHUP};
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGCHLD);
    for (size_t i = 0; i < COUNT(ending); i++) {
        struct sigaction action;
        if (sigaction(ending[i], NULL, &action) == 0 && action.sa_handler != SIG_IGN)
            sigaddset(&signals, ending[i]);
    }
    return signals;
}

void hold_end_signals(sigset_t *before)
{
    sigset_t signals = awaited_signals();
    signal(SIGCHLD, SIG_DFL);
    sigprocmask(SIG_BLOCK, &signals, before);
}

static bool wait_for_keeper(pid_t keeper, RunLimits *limits)
{
    sigset_t signals = awaited_signals();
    while (waitpid(keeper, NULL, WNOHANG) == 0) {
        double left = fmin(limits->deadline - monotonic_seconds(), LONGEST_WAIT_SECONDS);
        if ((limits->is_late = left <= 0))
            return false;
        struct timespec timeout = {(time_t)left, (long)(1e9 * fmod(left, 1))};
        int received = sigtimedwait(&signals, NULL, &timeout);
        if (received > 0 && received != SIGCHLD) {
            limits->end_signal = received;
            return false;
        }
    }
    return true;
}

static bool run_keepers(const RunOrder *orders, RunResult *shared, uint32_t count,
                        RunLimits *limits, Error *err)
{
    pid_t *keepers = heap_resize(NULL, count, sizeof *keepers);
    uint32_t started = 0, ended = 0;
    for (; started < count && (keepers[started] = fork()) >= 0; started++)
        if (keepers[started] == 0)
            keep_run(&orders[started], &shared[started]);
    if (started < count)
        error_from_errno(err, "cannot start %s", orders[started].words[0]);
    while (started == count && ended < count && wait_for_keeper(keepers[ended], limits))
        ended++;
    for (uint32_t i = ended; i < started; i++) {
        kill(keepers[i], SIGTERM);
        waitpid(keepers[i], NULL, 0);
    }
    free(keepers);
    return ended == count;
}

bool run_at_once(const RunOrder *orders, RunResult *const *results, uint32_t count,
                 RunLimits *limits, Error *err)
{
    RunResult *shared = mmap(NULL, count * sizeof *shared, PROT_READ | PROT_WRITE,
                             MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (shared == MAP_FAILED)
        return error_from_errno(err, "cannot start %s", orders->words[0]);
    bool ok = run_keepers(orders, shared, count, limits, err);
    for (uint32_t i = 0; ok && i < count; i++) {
        *results[i] = shared[i];
        if (shared[i].failure.message[0])
            ok = error_set(err, "%s", shared[i].failure.message);
        else if (!shared[i].is_complete)
            ok = error_set(err, "the process that timed %s was killed", orders[i].words[0]);
    }
    munmap(shared, count * sizeof *shared);
    return ok;
}

const char *describe_ending(const RunResult *result, Arena *arena)
{
    int status = result->status;
    const char *how =
        WIFSIGNALED(status)
            ? arena_printf(arena, "dies of SIG%s",
                           sigabbrev_np(WTERMSIG(status)) ? sigabbrev_np(WTERMSIG(status)) : "RT")
            : arena_printf(arena, "exits with status %d", WEXITSTATUS(status));
    const char *errors = result->errors_end, *end = errors + strlen(errors);
    while (end > errors && end[-1] == '\n')
        end--;
    const char *newline = memrchr(errors, '\n', end - errors),
               *line = newline ? newline + 1 : errors;
    return status && line < end ? arena_printf(arena, "%s (%.*s)", how, (int)(end - line), line)
                                : how;
}

static const char *quote_line(const RunResult *result, size_t start, Arena *arena)
{
    if (start >= result->output_size)
        return "missing";
    const char *text = result->output_start + start;
    size_t size = MIN(MIN(result->output_size, KEPT_OUTPUT_BYTES) - start, QUOTED_BYTES);
    const char *newline = memchr(text, '\n', size);
    return arena_printf(arena, "'%.*s'", (int)(newline ? (size_t)(newline - text) : size), text);
}

const char *describe_other_output(const RunResult *result, const RunResult *expected, Arena *arena)
{
    size_t common = MIN(MIN(result->output_size, expected->output_size), KEPT_OUTPUT_BYTES);
    size_t same = 0, line = 1, start = 0;
    for (; same < common && result->output_start[same] == expected->output_start[same]; same++)
        if (result->output_start[same] == '\n') {
            line++;
            start = same + 1;
        }
    if (same - start >= QUOTED_BYTES)
        start = same - QUOTED_BYTES / 2;
    const char *got = quote_line(result, start, arena),
               *wanted = quote_line(expected, start, arena);
    if (same < KEPT_OUTPUT_BYTES && strcmp(got, wanted) != 0)
        return arena_printf(arena, "line %zu is %s, not %s", line, got, wanted);
    return arena_printf(arena,
                        "%" PRIu64 " bytes against %" PRIu64 ", of which the first %zu agree",
                        result->output_size, expected->output_size, same);
}
