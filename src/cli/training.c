#include "cli/training.h"

#include <errno.h>
#include <limits.h>
#include <paths.h>
#include <signal.h>
#include <spawn.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/output.h"
#include "cli/files.h"
#include "cli/messages.h"
#include "cli/shadow.h"
#include "runtime/audit.h"

typedef struct {
    const Module *module;
    char **command;
    const char *program; /* that the command starts */
    const char *folder;  /* temporary */
    sigset_t original_mask;
    Arena arena;
} Training;

const char *find_program(Arena *arena, const char *name, Error *err)
{
    if (strchr(name, '/'))
        return name;
    char *folders = arena_printf(arena, "%s", getenv("PATH") ? getenv("PATH") : _PATH_DEFPATH);
    for (const char *folder; (folder = strsep(&folders, ":"));) {
        const char *path = arena_printf(arena, "%s/%s", *folder ? folder : ".", name);
        struct stat status;
        if (stat(path, &status) == 0 && S_ISREG(status.st_mode) && access(path, X_OK) == 0)
            return path;
    }
    error_set(err, "%s: command not found", name);
    return NULL;
}

/* The loader asks an audit module about each library's path, and ours answers with the copy's. */
static bool redirect_library(Training *training, const char *copy, Error *err)
{
    struct stat original;
    if (stat(training->module->path, &original) != 0)
        return error_from_errno(err, "%s", training->module->path);
    AuditConfig config = {AUDIT_MARKER, original.st_dev, original.st_ino, ""};
    snprintf(config.copy, sizeof config.copy, "%s", copy);
    uint8_t *image = arena_copy(&training->arena, hone_audit_module, hone_audit_module_size, 1);
    memcpy(memmem(image, hone_audit_module_size, config.marker, sizeof config.marker), &config,
           sizeof config);

    const char *path = arena_printf(&training->arena, "%s/audit.so", training->folder);
    const char *others = getenv("LD_AUDIT");
    Output output;
    if (!output_open(&output, path, S_IRWXU, err))
        return false;
    fwrite(image, 1, hone_audit_module_size, output.file);
    setenv("LD_AUDIT", others ? arena_printf(&training->arena, "%s:%s", others, path) : path, true);
    return output_commit(&output, err);
}

static sigset_t held_signals(void)
{
    static const int held[] = {SIGINT, SIGQUIT, SIGTERM, SIGHUP, SIGCHLD};
    sigset_t set;
    sigemptyset(&set);
    for (size_t i = 0; i < COUNT(held); i++)
        sigaddset(&set, held[i]);
    return set;
}

/* Ctrl-C ends the command and not hone, so a server can be the command. Other requests to stop are
 * passed on, and hone obeys them once it has cleaned up. */
static int wait_for(pid_t child)
{
    sigset_t held = held_signals();
    int status = 0, request = 0;
    while (waitpid(child, &status, WNOHANG) == 0) {
        siginfo_t signal = {0};
        sigwaitinfo(&held, &signal);
        bool is_request = signal.si_signo == SIGTERM || signal.si_signo == SIGHUP;
        if (is_request || (signal.si_signo != SIGCHLD && signal.si_code == SI_USER))
            kill(child, signal.si_signo);
        request = is_request ? signal.si_signo : request;
    }
    if (request)
        raise(request);
    return status;
}

static bool run_command(Training *training, const char *program, Error *err)
{
    posix_spawnattr_t attributes;
    pid_t child;
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK);
    posix_spawnattr_setsigmask(&attributes, &training->original_mask);
    show_progress("running %s", training->command[0]);
    signal(SIGCHLD, SIG_DFL); /* If it came to us ignored, there would be no status to wait for. */
    errno = posix_spawn(&child, program, NULL, &attributes, training->command, environ);
    posix_spawnattr_destroy(&attributes);
    if (errno)
        return error_from_errno(err, "cannot start %s", program);

    int status = wait_for(child);
    if (WIFSIGNALED(status))
        say("%s was ended by signal %d (%s); going on with what it did", training->command[0],
            WTERMSIG(status), strsignal(WTERMSIG(status)));
    else if (WEXITSTATUS(status))
        say("%s exited with status %d; going on with what it did", training->command[0],
            WEXITSTATUS(status));
    return true;
}

static bool interrupted(void)
{
    sigset_t pending;
    sigpending(&pending);
    return sigismember(&pending, SIGINT) || sigismember(&pending, SIGTERM) ||
           sigismember(&pending, SIGHUP);
}

static bool train_in_folder(Training *training, Profile *profile, Error *err)
{
    const Module *module = training->module;
    bool starts_it = is_same_file(training->program, module->path);
    const char *profile_path = arena_printf(&training->arena, "%s/profile", training->folder);
    const char *copy = shadow_create(&training->arena, training->folder, module->path, err);
    RewriteSummary summary;
    if (!copy || !write_instrumented(module, copy, &summary, err))
        return false;
    setenv("HONE_PROFILE", profile_path, true);
    if (interrupted())
        return error_set(err, "interrupted");
    if ((!starts_it && !redirect_library(training, copy, err)) ||
        !run_command(training, starts_it ? copy : training->program, err))
        return false;
    *profile = (Profile){0};
    return access(profile_path, F_OK) != 0 || profile_read(profile, profile_path, err);
}

static bool check_program(const Training *training, Error *err)
{
    const Module *module = training->module;
    if (access(training->program, X_OK) != 0)
        return error_from_errno(err, "cannot start %s", training->program);
    /* Some libraries can also be started; those have a name for the loader. */
    if (module->is_library || module_dynamic_tag(module, DT_SONAME) ||
        is_same_file(training->program, module->path))
        return true;
    return error_set(err, "the command must start %s itself, but it starts %s", module->path,
                     training->program);
}

bool train(const Module *module, char **command, Profile *profile, Error *err)
{
    Training training = {.module = module, .command = command};
    sigset_t held = held_signals();
    sigprocmask(SIG_BLOCK, &held, &training.original_mask);
    bool ok = (training.program = find_program(&training.arena, command[0], err)) &&
              check_program(&training, err) &&
              (training.folder = temporary_folder_create(&training.arena, err)) &&
              train_in_folder(&training, profile, err);
    if (training.folder)
        temporary_folder_remove(training.folder);
    sigprocmask(SIG_SETMASK, &training.original_mask, NULL);
    arena_free(&training.arena);
    return ok;
}
