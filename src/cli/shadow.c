#include "cli/shadow.h"

#include <dirent.h>
#include <ftw.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { OPEN_DIRECTORIES = 16 };

const char *temporary_folder_create(Arena *arena, Error *err)
{
    const char *named = getenv("TMPDIR"), *parent = named && *named ? named : P_tmpdir;
    char absolute[PATH_MAX];
    const char *folder = realpath(parent, absolute)
                             ? mkdtemp(arena_printf(arena, "%s/hone-XXXXXX", absolute))
                             : NULL;
    if (!folder)
        error_from_errno(err, "cannot make a temporary folder in %s", parent);
    return folder;
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *walk)
{
    (void)status, (void)kind, (void)walk;
    remove(path);
    return 0;
}

void temporary_folder_remove(const char *folder)
{
    nftw(folder, remove_entry, OPEN_DIRECTORIES, FTW_DEPTH | FTW_PHYS);
}

/* A directory that cannot be listed stays empty. */
static bool mirror(Arena *arena, const char *root, const char *directory, const char *left_out,
                   Error *err)
{
    const char *shadow = arena_printf(arena, "%s%s", root, directory);
    if (mkdir(shadow, S_IRWXU) != 0)
        return error_from_errno(err, "%s", shadow);
    DIR *listing = opendir(arena_printf(arena, "%s/", directory));
    bool ok = true;
    for (const struct dirent *entry; ok && listing && (entry = readdir(listing));) {
        const char *name = entry->d_name;
        if (strcmp(name, ".") != 0 && strcmp(name, "..") != 0 && strcmp(name, left_out) != 0 &&
            symlink(arena_printf(arena, "%s/%s", directory, name),
                    arena_printf(arena, "%s/%s", shadow, name)) != 0)
            ok = error_from_errno(err, "%s/%s", shadow, name);
    }
    if (listing)
        closedir(listing);
    return ok;
}

const char *shadow_create(Arena *arena, const char *folder, const char *file, Error *err)
{
    char path[PATH_MAX];
    if (!realpath(file, path)) {
        error_from_errno(err, "%s", file);
        return NULL;
    }
    const char *root = arena_printf(arena, "%s/root", folder);
    for (const char *slash = path; slash; slash = strchr(slash + 1, '/')) {
        const char *directory = arena_printf(arena, "%.*s", (int)(slash - path), path);
        const char *next = arena_printf(arena, "%.*s", (int)strcspn(slash + 1, "/"), slash + 1);
        if (!mirror(arena, root, directory, next, err))
            return NULL;
    }
    return arena_printf(arena, "%s%s", root, path);
}
