#include "compare/stand_ins.h"

#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <string.h>
#include <sys/mount.h>
#include <sys/wait.h>
#include <unistd.h>

#include "debug/paths.h"

static bool write_setting(const char *path, const char *text)
{
    int descriptor = open(path, O_WRONLY | O_CLOEXEC);
    if (descriptor < 0)
        return false;
    bool written = write(descriptor, text, strlen(text)) > 0;
    close(descriptor);
    return written;
}

/* Without privileges that takes a user namespace, in which the user stays the same. */
static bool own_the_mounts(Arena *arena)
{
    const char *user = arena_printf(arena, "%u %u 1", geteuid(), geteuid());
    const char *group = arena_printf(arena, "%u %u 1", getegid(), getegid());
    bool has_namespace =
        unshare(CLONE_NEWNS) == 0 ||
        (unshare(CLONE_NEWUSER | CLONE_NEWNS) == 0 && write_setting("/proc/self/uid_map", user) &&
         write_setting("/proc/self/setgroups", "deny") &&
         write_setting("/proc/self/gid_map", group));
    /* Shared mounts would pass the stand-ins on to the whole system. */
    return has_namespace && mount(NULL, "/", NULL, MS_REC | MS_SLAVE, NULL) == 0;
}

static bool mount_stand_ins(const StandIns *stand_ins, Arena *arena, Error *err)
{
    if (!own_the_mounts(arena))
        return error_from_errno(err, "cannot make a mount namespace");
    VEC_EACH (file, &stand_ins->files)
        if (mount(file->path, file->original, NULL, MS_BIND, NULL) != 0)
            return error_from_errno(err, "cannot mount a file over %s", file->original);
    return true;
}

bool stand_ins_can_be_mounted(const StandIns *stand_ins)
{
    signal(SIGCHLD, SIG_DFL);
    pid_t child = fork();
    if (child == 0)
        _exit(!mount_stand_ins(stand_ins, &(Arena){0}, &(Error){0}));
    int status;
    return child > 0 && waitpid(child, &status, 0) == child && status == 0;
}

static void search_first(const char *variable, const char *folder, Arena *arena)
{
    const char *rest = getenv(variable);
    setenv(variable, rest && *rest ? arena_printf(arena, "%s:%s", folder, rest) : folder, true);
}

bool stand_ins_enter(const StandIns *stand_ins, const char **program, Arena *arena, Error *err)
{
    if (stand_ins->are_mounted)
        return mount_stand_ins(stand_ins, arena, err);
    VEC_EACH (file, &stand_ins->files) {
        search_first(file->is_library ? "LD_LIBRARY_PATH" : "PATH", path_folder(arena, file->path),
                     arena);
        if (strcmp(path_resolve(arena, *program), path_resolve(arena, file->original)) == 0)
            *program = file->path;
    }
    return true;
}
