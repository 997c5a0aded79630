/* input.h - reads a file whole. A NUL follows the contents, which are what there was even after a
 * failure. That sets errno, to EFBIG if the file has more than `limit` bytes. */
#pragma once

#include "base/bytes.h"

bool read_file(const char *path, size_t limit, Arena *arena, Bytes *contents);
bool read_to_end(int file, size_t limit, Arena *arena, Bytes *contents);

/* What some editors put before UTF-8 text; 0 if there is none. */
static inline size_t byte_order_mark_size(Bytes text)
{
    static const char MARK[] = "\xef\xbb\xbf";
    return bytes_start_with(text, MARK) ? sizeof MARK - 1 : 0;
}
