#include "study/source_cache.h"

const char *cached_source_line(SourceCache *cache, const char *path, uint32_t line)
{
    uint32_t number = map_get(&cache->numbers, (uintptr_t)path);
    if (number == NO_INDEX) {
        SourceText text;
        if (!source_text_read(&text, cache->search, path, &cache->arena))
            text = (SourceText){0};
        number = cache->texts.count;
        vec_push(&cache->arena, &cache->texts, text);
        map_put(&cache->arena, &cache->numbers, (uintptr_t)path, number);
    }
    const SourceText *text = &cache->texts.items[number];
    return line > 0 && line <= text->lines.count ? text->lines.items[line - 1] : NULL;
}
