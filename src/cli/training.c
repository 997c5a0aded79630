#include "cli/training.h"

#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include "cli/messages.h"
#include "cli/status.h"
#include "cli/target.h"
#include "elf/unwind.h"
#include "live/facts.h"

static void report_failure(const char *name, int status)
{
    if (WIFSIGNALED(status))
        say("%s was ended by signal %d (%s); going on with what it did", name, WTERMSIG(status),
            strsignal(WTERMSIG(status)));
    else if (WEXITSTATUS(status))
        say("%s exited with status %d; going on with what it did", name, WEXITSTATUS(status));
}

/* What would leave the module out should not cost a run. */
static bool check_module(const Module *module, Error *err)
{
    ModuleFacts facts;
    UnwindTable table;
    Arena arena = {0};
    module_facts(module, &facts);
    const char *obstacle =
        facts.checks_for_leaks ? "it traces itself to check for leaks" : facts.obstacle.message;
    bool ok =
        unwind_read(module, &arena, &table, err) &&
        (!*obstacle ||
         error_set(err, "%s: cannot be counted in a process, as %s; use 'hone instrument' and -p",
                   module->path, obstacle));
    arena_free(&arena);
    return ok;
}

bool train(const Module *module, char **command, const Pipeline *pipeline, Profile *profile,
           Error *err)
{
    if (!check_startable(command[0], err) || (module && !check_module(module, err)))
        return false;
    Job job = {.mode = PROFILE_EXACT,
               .moves = pipeline_position(pipeline, &MOVES_TO_BRANCHES) != NO_INDEX,
               .only_file = module ? module->path : NULL,
               .notify = say_line,
               .progress = show_progress};
    ProfileSink sink = {.file = fdopen(memfd_create("hone-profile", MFD_CLOEXEC), "w")};
    Outcome outcome;
    if (!sink.file)
        return error_from_errno(err, "cannot keep a profile");
    show_progress("running %s with counters", command[0]);
    bool ok = watch_target(&(Target){.command = command}, &job, &sink, &outcome, err) &&
              (fflush(sink.file) == 0 || error_from_errno(err, "cannot keep a profile"));
    /* Ctrl-C only ends the training, so that a server can be the command. */
    if (outcome.end_signal == SIGTERM || outcome.end_signal == SIGHUP)
        die_by_signal(outcome.end_signal);
    if (!ok && WIFEXITED(outcome.status) && WEXITSTATUS(outcome.status) == EXIT_NOT_FOUND)
        set_failure_status(EXIT_NOT_FOUND); /* as for a script whose interpreter is missing */
    if (ok) {
        Arena arena = {0};
        report_failure(command[0], outcome.status);
        ok =
            profile_read(profile, arena_printf(&arena, "/proc/self/fd/%d", fileno(sink.file)), err);
        arena_free(&arena);
    }
    fclose(sink.file);
    return ok;
}
