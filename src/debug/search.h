/* search.h - finds the files that a profile speaks of. */
#pragma once

#include "base/patterns.h"
#include "elf/module.h"

/* From the user; each list is tried before the usual places. */
typedef struct {
    Patterns binaries;       /* files, or folders that hold them under their recorded names */
    Patterns debug_folders;  /* laid out like /usr/lib/debug */
    Patterns source_folders; /* a folder, or FROM=TO to replace the start of a path */
} Search;

/* Opens the file with that identity. The error says where it was looked for, and the remedy. */
bool find_binary(const Search *search, const char *recorded_path,
                 const uint8_t identity[MODULE_IDENTITY_BYTES], Module *binary, Error *err);

/* The same, but it looks only at one file or in one folder. */
bool find_binary_in(const char *place, const char *recorded_path,
                    const uint8_t identity[MODULE_IDENTITY_BYTES], Module *binary, Error *err);

/* The path of the binary itself if it has debug information; else of its separate debug file, by
 * build-id, by debug link, or from debuginfod if $DEBUGINFOD_URLS is set; else NULL. */
const char *find_debug_file(const Search *search, const Module *binary, Arena *arena);

/* The same, and with NULL the error says what is missing. */
const char *require_debug_file(const Search *search, const Module *binary, Arena *arena,
                               Error *err);

/* The file that dwz made of what several debug files share, or NULL. `name` and `build_id` are as
 * `debug_file` states them. */
const char *find_shared_debug_file(const Search *search, const char *debug_file, const char *name,
                                   Bytes build_id, Arena *arena);
