#include "base/programs.h"

#include <errno.h>
#include <ftw.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

enum { OPEN_FOLDERS = 4 };

bool run_program(const Patterns *words, Streams streams, int *status)
{
    Arena arena = {0};
    char **argv = arena_array(&arena, char *, words->count + 1);
    for (uint32_t i = 0; i < words->count; i++)
        argv[i] = (char *)words->items[i];
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    const int sources[] = {streams.input, streams.output, streams.errors};
    for (int stream = 0; stream < (int)COUNT(sources); stream++)
        if (sources[stream] != INHERITED)
            posix_spawn_file_actions_adddup2(&actions, sources[stream], stream);
    /* While it is ignored, there would be no status to wait for. */
    void (*inherited)(int) = signal(SIGCHLD, SIG_DFL);
    sigset_t none;
    posix_spawnattr_t attributes;
    sigemptyset(&none);
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigmask(&attributes, &none);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK);
    pid_t pid;
    int cause = posix_spawnp(&pid, argv[0], &actions, &attributes, argv, environ);
    *status = 0;
    while (cause == 0 && waitpid(pid, status, 0) < 0 && errno == EINTR) {
    }
    signal(SIGCHLD, inherited);
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&actions);
    arena_free(&arena);
    errno = cause;
    return cause == 0;
}

const char *make_temporary_folder(const char *name, Arena *arena, Error *err)
{
    const char *parent = getenv("TMPDIR");
    if (!parent || !*parent)
        parent = P_tmpdir;
    char *folder = arena_printf(arena, "%s/%s-XXXXXX", parent, name);
    if (mkdtemp(folder))
        return folder;
    error_from_errno(err, "cannot make a folder in %s to compile it", parent);
    return NULL;
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *place)
{
    (void)status, (void)kind, (void)place;
    remove(path);
    return 0;
}

void remove_temporary_folder(const char *path)
{
    nftw(path, remove_entry, OPEN_FOLDERS, FTW_DEPTH | FTW_PHYS);
}
