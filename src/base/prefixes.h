/* prefixes.h - compares the starts of texts. */
#pragma once

#include <string.h>

#include "base/common.h"

static inline bool starts_with(const char *text, const char *start)
{
    return strncmp(text, start, strlen(start)) == 0;
}

/* `text` itself if it starts otherwise. */
static inline const char *without_start(const char *text, const char *start)
{
    return starts_with(text, start) ? text + strlen(start) : text;
}

/* Whether the first `length` bytes of `word` are all of `name`. */
static inline bool spells(const char *word, size_t length, const char *name)
{
    return strncmp(name, word, length) == 0 && !name[length];
}

/* The same for any of `names`, which has spaces between them. */
static inline bool spells_one_of(const char *word, size_t length, const char *names)
{
    for (size_t size; *names; names += size + (names[size] == ' ')) {
        size = strchrnul(names, ' ') - names;
        if (size == length && memcmp(names, word, length) == 0)
            return true;
    }
    return false;
}
