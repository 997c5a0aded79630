#include "debug/paths.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

const char *path_join(Arena *arena, const char *folder, const char *name)
{
    if (name[0] == '/' || !folder || !folder[0])
        return name;
    return arena_printf(arena, "%s%s%s", folder, folder[strlen(folder) - 1] == '/' ? "" : "/",
                        name);
}

const char *path_folder(Arena *arena, const char *path)
{
    int length = (int)(basename(path) - path);
    return length ? arena_printf(arena, "%.*s", MAX(length - 1, 1), path) : ".";
}

const char *path_resolve(Arena *arena, const char *path)
{
    char resolved[PATH_MAX];
    return realpath(path, resolved) ? arena_printf(arena, "%s", resolved) : path;
}

static char *remove_dots(Arena *arena, const char *path)
{
    char *result = arena_reserve(arena, strlen(path) + sizeof "/", 1), *end = result;
    if (path[0] == '/')
        *end++ = '/';
    char *root = end, *fixed = end; /* a leading ".." cannot be taken back */
    while (*(path += strspn(path, "/"))) {
        size_t length = strcspn(path, "/");
        bool goes_up = length == 2 && path[0] == '.' && path[1] == '.';
        if (goes_up && end > fixed) {
            for (end--; end > fixed && end[-1] != '/';)
                end--;
        } else if (length != 1 || path[0] != '.') {
            end = mempcpy(end, path, length);
            *end++ = '/';
            fixed = goes_up ? end : fixed;
        }
        path += length;
    }
    end[end > root ? -1 : 0] = '\0';
    return result;
}

const char *path_simplify(Arena *arena, const char *path)
{
    const char *simple = remove_dots(arena, path);
    struct stat before, after;
    if (path[0] != '/' || !strstr(path, "/../") || stat(path, &before) != 0)
        return simple;
    /* After a link, ".." is not the folder that holds the link. */
    bool same =
        stat(simple, &after) == 0 && before.st_dev == after.st_dev && before.st_ino == after.st_ino;
    return same ? simple : remove_dots(arena, path_resolve(arena, path));
}

bool path_is_file(const char *path)
{
    struct stat status;
    return stat(path, &status) == 0 && S_ISREG(status.st_mode);
}

bool path_is_folder(const char *path)
{
    struct stat status;
    return stat(path, &status) == 0 && S_ISDIR(status.st_mode);
}
