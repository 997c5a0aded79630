/* paths.h - the names of files. */
#pragma once

#include "base/arena.h"

/* `name` itself if it is absolute, or if `folder` is NULL or empty. */
const char *path_join(Arena *arena, const char *folder, const char *name);

/* "." if it names none. */
const char *path_folder(Arena *arena, const char *path);

/* With links followed; `path` itself if there is no such file. */
const char *path_resolve(Arena *arena, const char *path);

/* Without ".", ".." and doubled slashes, as far as that leaves it the same file. */
const char *path_simplify(Arena *arena, const char *path);

bool path_is_file(const char *path); /* a regular one */
bool path_is_folder(const char *path);
