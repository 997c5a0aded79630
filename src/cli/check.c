#include "cli/check.h"

#include <dirent.h>
#include <malloc.h>
#include <string.h>
#include <sys/inotify.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/output.h"
#include "cli/messages.h"
#include "cli/status.h"
#include "cli/target.h"
#include "debug/paths.h"
#include "report/contest_output.h"

enum { ORIGINAL, RESULT, SIDES };

bool check_begin(ResultCheck *check, const Arguments *arguments, Error *err)
{
    *check = (ResultCheck){.arguments = arguments};
    if (!arguments->command)
        return misuse(err, "--check needs a command to time; add -- COMMAND");
    struct stat status;
    if (!arguments->all && arguments->output && stat(arguments->output, &status) == 0 &&
        !S_ISREG(status.st_mode) && !S_ISDIR(status.st_mode))
        return error_set(err, "%s: --check needs the output to be a file", arguments->output);
    return contest_from_arguments(arguments, SIDES, &check->contest, err) &&
           (!arguments->input || freopen(check->contest.rules.input, "r", stdin) ||
            error_from_errno(err, "%s", arguments->input)) &&
           check_startable(arguments->command[0], err);
}

static const char *target_of(const char *path, Arena *arena, Error *err)
{
    Output output;
    if (!output_open(&output, path, S_IRUSR, err))
        return NULL;
    const char *target = output.target ? arena_printf(arena, "%s", output.target) : NULL;
    output_discard(&output);
    if (!target)
        error_set(err, "%s: --check needs the output to be a file", path);
    return target;
}

const char *check_hold_back(ResultCheck *check, const Module *module, const char *output,
                            const RewriteSummary *summary, Error *err)
{
    Arena *arena = &check->contest.arena;
    const char *target = target_of(output, arena, err), *soname = module_soname(module);
    if (!target)
        return NULL;
    /* From here on there is something to clean up. */
    hold_end_signals(check->pending.count ? NULL : &check->signals_before);
    char *folder =
        arena_printf(arena, "%s/.hone-XXXXXX", path_resolve(arena, path_folder(arena, target)));
    if (!mkdtemp(folder)) {
        error_from_errno(err, "%s: cannot write", output);
        return NULL;
    }
    const char *path = path_join(arena, folder, basename(soname ? soname : module->path));
    vec_push(
        arena, &check->results.files,
        (StandIn){arena_printf(arena, "%s", module->path), path, module->is_library || soname});
    vec_push(arena, &check->pending,
             (PendingResult){arena_printf(arena, "%s", output), target, *summary});
    return path;
}

/* A command that never opens a result would only be compared with itself. */
static bool compare_with_original(ResultCheck *check, Error *err)
{
    Contest *contest = &check->contest;
    char **command = check->arguments->command;
    StandIns none = {.are_mounted = stand_ins_can_be_mounted(&check->results)};
    check->results.are_mounted = none.are_mounted;
    for (int side = ORIGINAL; side < SIDES; side++) {
        contest->contenders[side].name = side == RESULT ? "the result" : "the original";
        contest->contenders[side].words = command;
        contest->contenders[side].stand_ins = side == RESULT ? &check->results : &none;
    }
    int opens = inotify_init1(IN_NONBLOCK | IN_CLOEXEC);
    bool is_watched = opens >= 0;
    VEC_EACH (file, &check->results.files)
        is_watched = is_watched && inotify_add_watch(opens, file->path, IN_OPEN | IN_ONESHOT) >= 0;
    malloc_trim(0); /* every run starts as a copy of this process */
    bool ok = run_contest(contest, err);
    struct inotify_event event;
    if (ok && is_watched && read(opens, &event, sizeof event) <= 0)
        ok = error_set(err, "%s does not use the result%s", command[0],
                       none.are_mounted
                           ? ""
                           : ": where mount namespaces are forbidden, it has to be the command's "
                             "own program, or be found through PATH or LD_LIBRARY_PATH");
    if (contest->disagrees && !none.are_mounted)
        say("mount namespaces are forbidden here, so the result ran from another folder");
    if (opens >= 0)
        close(opens);
    return ok || error_wrap(err, "%s was not written", check->arguments->output);
}

/* Beside a result there may be its debug file, which has to appear first. */
static bool empty_folder(const StandIn *file, const PendingResult *pending, bool keeps,
                         Arena *arena, Error *err)
{
    const char *folder = path_folder(arena, file->path);
    bool ok = keeps;
    DIR *listing = opendir(folder);
    for (const struct dirent *entry; listing && (entry = readdir(listing));) {
        const char *path = path_join(arena, folder, entry->d_name);
        if (!path_is_file(path) || strcmp(path, file->path) == 0)
            continue;
        const char *place = path_join(arena, path_folder(arena, folder), entry->d_name);
        ok = ok && (rename(path, place) == 0 || error_from_errno(err, "%s: cannot write", place));
        if (ok)
            show_debug_file(entry->d_name);
        unlink(path);
    }
    if (listing)
        closedir(listing);
    ok = ok && (rename(file->path, pending->target) == 0 ||
                error_from_errno(err, "%s: cannot write", pending->output));
    if (ok)
        show_optimized(pending->output, &pending->summary);
    unlink(file->path);
    rmdir(folder);
    return ok;
}

bool check_finish(ResultCheck *check, bool ok, Error *err)
{
    Contest *contest = &check->contest;
    ok = ok && compare_with_original(check, err);
    for (uint32_t i = 0; i < check->pending.count; i++)
        ok = empty_folder(&check->results.files.items[i], &check->pending.items[i], ok,
                          &contest->arena, err);
    if (check->pending.count)
        sigprocmask(SIG_SETMASK, &check->signals_before, NULL);
    if (ok) {
        show_result("%s", describe_contest(contest, &contest->arena));
        say_line(describe_verdict(contest, RESULT, &contest->arena));
    }
    end_as_contest_says(check->arguments, contest, ok ? NULL : err);
    arena_free(&contest->arena);
    return ok;
}
