#include "debug/source_text.h"

#include <limits.h>
#include <string.h>

#include "base/input.h"
#include "base/prefixes.h"
#include "debug/paths.h"

enum { MAX_SOURCE_BYTES = 64 << 20 };

/* `rule` is FROM=TO, and FROM has to be whole parts of the path. */
static const char *find_by_replacing(const char *rule, const char *path, Arena *arena)
{
    size_t length = strcspn(rule, "=");
    const char *to = rule + length + 1;
    if (starts_with(rule, "./") || starts_with(rule, ".=")) { /* paths have lost theirs */
        size_t dot = MIN(length, 2);
        rule += dot;
        length -= dot;
    }
    if (strncmp(path, rule, length) != 0 ||
        (length && rule[length - 1] != '/' && path[length] != '/' && path[length] != '\0'))
        return NULL;
    const char *rest = path + length + strspn(path + length, "/");
    const char *replaced = rest[0] ? path_join(arena, to, rest) : to;
    return path_is_file(replaced) ? replaced : NULL;
}

/* The longest end of the path that the folder has. */
static const char *find_in_folder(const char *folder, const char *path, Arena *arena)
{
    for (; *(path += strspn(path, "/")); path += strcspn(path, "/")) {
        const char *joined = path_join(arena, folder, path);
        if (path_is_file(joined))
            return joined;
    }
    return NULL;
}

const char *find_source_file(const Search *search, const char *path, Arena *arena)
{
    if (strlen(path) >= PATH_MAX)
        return NULL;
    VEC_EACH (place, &search->source_folders) {
        const char *found = strchr(*place, '=') && !path_is_folder(*place)
                                ? find_by_replacing(*place, path, arena)
                                : find_in_folder(*place, path, arena);
        if (found)
            return found;
    }
    return path_is_file(path) ? path : NULL;
}

/* Compilers end a line at LF, at CR LF and at a lone CR, and take a NUL for a space. */
static void split_lines(SourceText *text, char *next, const char *end, Arena *arena)
{
    while (next < end) {
        vec_push(arena, &text->lines, next);
        for (; next < end && *next != '\n' && *next != '\r'; next++)
            *next = *next ? *next : ' ';
        bool is_pair = next + 1 < end && next[0] == '\r' && next[1] == '\n';
        *next = '\0';
        next += 1 + is_pair;
    }
}

bool source_bytes_read(Bytes *bytes, const Search *search, const char *path, Arena *arena)
{
    const char *found = find_source_file(search, path, arena);
    return found && read_file(found, MAX_SOURCE_BYTES, arena, bytes);
}

bool source_text_read(SourceText *text, const Search *search, const char *path, Arena *arena)
{
    *text = (SourceText){.path = find_source_file(search, path, arena)};
    Bytes bytes;
    if (!text->path || !read_file(text->path, MAX_SOURCE_BYTES, arena, &bytes))
        return false;
    char *start = (char *)bytes.data;
    size_t mark = byte_order_mark_size(bytes);
    split_lines(text, start + mark, start + bytes.size, arena);
    return true;
}
