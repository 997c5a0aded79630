#include "import/events.h"

#include <string.h>

#include "base/prefixes.h"

/* By its whole name, or without the modifiers that perf adds by itself: "cycles" for "cycles:P". */
static bool is_chosen(const Patterns *chosen, char *name)
{
    char *colon = strrchr(name, ':');
    if (patterns_match(chosen, name) || !colon)
        return patterns_match(chosen, name);
    *colon = '\0';
    bool matches = patterns_match(chosen, name);
    *colon = ':';
    return matches;
}

bool events_meet(Importer *importer, Events *events, const char *name, size_t length, Error *err)
{
    if (events->latest && spells(name, length, events->latest))
        return true;
    const Patterns *chosen = &importer->options->events;
    if (events->first && !chosen->count)
        return error_set(err, "there are samples of both %s and %.*s; choose with --event NAME",
                         events->first, (int)length, name);
    NameHash hash = hash_name(name, length);
    uint32_t number = map_get(&events->numbers, hash);
    if (number == NO_INDEX) {
        char *copy = arena_printf(&importer->arena, "%.*s", (int)length, name);
        map_put(&importer->arena, &events->numbers, hash, number = events->all.count);
        vec_push(&importer->arena, &events->all, (SampledEvent){copy, is_chosen(chosen, copy)});
    }
    events->first = events->all.items[0].name;
    events->latest = events->all.items[number].name;
    events->skips_latest = !events->all.items[number].is_chosen;
    return true;
}

bool events_check_choice(Importer *importer, const Events *events, Error *err)
{
    enum { MAX_LISTED = 8 };
    const char *names = events->first;
    VEC_EACH (event, &events->all) {
        if (event->is_chosen)
            return true;
        if (event > events->all.items && event < events->all.items + MAX_LISTED)
            names = arena_printf(&importer->arena, "%s, %s", names, event->name);
    }
    if (!importer->options->events.count)
        return true;
    return names ? error_set(err, "--event matches none of its events, which are %s", names)
                 : error_set(err, "it names no events, so --event cannot choose");
}
