#include "cli/target.h"

#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>

enum { MAX_SECONDS = 1000000000, KILLED_BY_SIGNAL = 128 };

static bool parse_pids(const char *list, Arena *arena, IndexVec *pids, Error *err)
{
    char *rest = arena_printf(arena, "%s", list);
    for (const char *word; (word = strsep(&rest, ","));) {
        uint32_t pid;
        if (!parse_count("--pid", word, &pid, err))
            return false;
        if (pid == 0 || pid > INT32_MAX)
            return error_set(err, "%s is not the number of a process", word);
        vec_push(arena, pids, pid);
    }
    return true;
}

static bool read_seconds(const char *text, double *seconds)
{
    char *end;
    *seconds = strtod(text, &end);
    return end != text && (!*end || strcmp(end, "s") == 0) && *seconds >= 0 &&
           *seconds < MAX_SECONDS;
}

bool parse_delay(const char *option, const char *text, double *seconds, Error *err)
{
    return read_seconds(text, seconds) ||
           error_set(err, "%s needs a number of seconds, zero or more, not '%s'", option, text);
}

bool parse_seconds(const char *option, const char *text, double *seconds, Error *err)
{
    return (read_seconds(text, seconds) && *seconds > 0) ||
           error_set(err, "%s needs a number of seconds above zero, not '%s'", option, text);
}

bool target_from(const Arguments *arguments, Arena *arena, Target *target, Error *err)
{
    *target = (Target){.command = arguments->command};
    if (arguments->file)
        return error_set(err, "put -- in front of the command: ... -- %s", arguments->file);
    if (!arguments->command == !arguments->pids.count)
        return error_set(err, "give either -- COMMAND or --pid PID");
    VEC_EACH (list, &arguments->pids)
        if (!parse_pids(*list, arena, &target->pids, err))
            return false;
    return !arguments->duration ||
           parse_seconds("--for", arguments->duration, &target->seconds, err);
}

/* A core file of hone's own would replace the command's. */
_Noreturn void die_by_signal(int signal_number)
{
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, signal_number);
    prctl(PR_SET_DUMPABLE, 0);
    signal(signal_number, SIG_DFL);
    sigprocmask(SIG_UNBLOCK, &set, NULL);
    raise(signal_number);
    exit(KILLED_BY_SIGNAL + signal_number);
}

void pass_on_status(int status)
{
    if (WIFSIGNALED(status))
        die_by_signal(WTERMSIG(status));
    if (WEXITSTATUS(status))
        exit(WEXITSTATUS(status));
}
