/* folders.h - where hone keeps files between runs. */
#pragma once

#include <sys/stat.h>

#include "base/arena.h"
#include "base/error.h"

/* It may not exist yet. NULL if the environment names no home. */
char *cache_folder_path(Arena *arena);

/* Returns -1 unless the folder is the user's and closed to others. If it `may_make` the folder, it
 * also makes those above. */
int open_private_folder(char *path, bool may_make, Error *err);

/* Of a file in such a folder, which others may have left there while that was still open. */
bool is_own_file(const struct stat *status);
