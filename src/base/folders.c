#include "base/folders.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

char *cache_folder_path(Arena *arena)
{
    const char *own = getenv("HONE_CACHE"), *shared = getenv("XDG_CACHE_HOME");
    const char *home = getenv("HOME");
    if (own && *own)
        return arena_printf(arena, "%s", own);
    if (shared && *shared == '/')
        return arena_printf(arena, "%s/hone", shared);
    return home && *home ? arena_printf(arena, "%s/.cache/hone", home) : NULL;
}

static bool make_folders(char *path)
{
    for (char *slash = strchr(path + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        mkdir(path, S_IRWXU); /* if this matters, the last one fails too */
        *slash = '/';
    }
    return mkdir(path, S_IRWXU) == 0 || errno == EEXIST;
}

static bool check_privacy(int folder, const char *path, Error *err)
{
    struct stat status;
    if (folder < 0 || fstat(folder, &status) != 0)
        return error_from_errno(err, "%s", path);
    if (status.st_uid != geteuid())
        return error_set(err, "%s belongs to another user", path);
    return !(status.st_mode & (S_IRWXG | S_IRWXO)) ||
           error_set(err, "%s is open to other users (chmod 700 closes it)", path);
}

int open_private_folder(char *path, bool may_make, Error *err)
{
    int flags = O_RDONLY | O_DIRECTORY | O_CLOEXEC;
    int folder = open(path, flags);
    if (folder < 0 && errno == ENOENT && may_make && make_folders(path))
        folder = open(path, flags);
    if (check_privacy(folder, path, err))
        return folder;
    if (folder >= 0)
        close(folder);
    return -1;
}

bool is_own_file(const struct stat *status)
{
    return S_ISREG(status->st_mode) && status->st_uid == geteuid() &&
           !(status->st_mode & (S_IWGRP | S_IWOTH));
}
