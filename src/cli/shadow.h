/* shadow.h - a place for a copy of a file from which it sees the same neighbours, so that $ORIGIN
 * and paths made from /proc/self/exe still lead to them. */
#pragma once

#include "base/arena.h"
#include "base/error.h"

/* Private to the user. Returns its absolute path, or NULL. */
const char *temporary_folder_create(Arena *arena, Error *err);

/* Removes links, and never what they lead to. */
void temporary_folder_remove(const char *folder);

/* Mirrors, under `folder`, each directory on the way to `file`, with a symbolic link for all that
 * is not on that way. Returns the path that is left free for the copy, or NULL. */
const char *shadow_create(Arena *arena, const char *folder, const char *file, Error *err);
