/* input.h - reads a file whole. A NUL follows the contents, which are what there was even after a
 * failure. That sets errno, to EFBIG if the file has more than `limit` bytes. */
#pragma once

#include "base/bytes.h"

bool read_file(const char *path, size_t limit, Arena *arena, Bytes *contents);
bool read_to_end(int file, size_t limit, Arena *arena, Bytes *contents);
