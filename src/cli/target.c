#include "cli/target.h"

#include <errno.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cli/status.h"
#include "debug/paths.h"
#include "live/launch.h"

enum { MAX_SECONDS = 1000000000 };

static bool parse_pids(const char *list, Arena *arena, IndexVec *pids, Error *err)
{
    char *rest = arena_printf(arena, "%s", list);
    for (const char *word; (word = strsep(&rest, ","));) {
        uint32_t pid;
        if (!parse_count("--pid", word, &pid, err))
            return false;
        if (pid == 0 || pid > INT32_MAX)
            return misuse(err, "%s is not the number of a process", word);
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
           misuse(err, "%s needs a number of seconds, zero or more, not '%s'", option, text);
}

bool parse_seconds(const char *option, const char *text, double *seconds, Error *err)
{
    return (read_seconds(text, seconds) && *seconds > 0) ||
           misuse(err, "%s needs a number of seconds above zero, not '%s'", option, text);
}

bool target_from(const Arguments *arguments, Arena *arena, Target *target, Error *err)
{
    *target = (Target){.command = arguments->command};
    if (arguments->file)
        return refuse_bare_command(arguments->file, err);
    if (!arguments->command == !arguments->pids.count)
        return misuse(err, "give either -- COMMAND or --pid PID");
    VEC_EACH (list, &arguments->pids)
        if (!parse_pids(*list, arena, &target->pids, err))
            return false;
    return !arguments->duration ||
           parse_seconds("--for", arguments->duration, &target->seconds, err);
}

bool check_startable(const char *name, Error *err)
{
    Arena arena = {0};
    const char *path = find_program(&arena, name, err);
    bool is_folder = path && path_is_folder(path);
    bool ok = path && !is_folder && access(path, X_OK) == 0;
    errno = is_folder ? EISDIR : errno;
    if (!ok)
        set_start_failure(path ? errno : ENOENT);
    if (!ok && path)
        error_from_errno(err, "cannot start %s", name);
    arena_free(&arena);
    return ok;
}

bool follow_target(const Target *target, const Job *job, const ProfileSink *sink, Outcome *outcome,
                   Error *err)
{
    if (target->command && !check_startable(target->command[0], err))
        return false;
    bool ok = watch_target(target, job, sink, outcome, err);
    if (WIFEXITED(outcome->status) && WEXITSTATUS(outcome->status))
        set_failure_status(WEXITSTATUS(outcome->status));
    return ok;
}
