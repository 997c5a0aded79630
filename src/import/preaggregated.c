/* preaggregated.c - the text that perf2bolt reads with --pa. Places are hex addresses.
 *
 *     E EVENT                     S PLACE COUNT
 *     B FROM TO COUNT MISSES      F, f or r  START END COUNT      T or R  FROM TO END COUNT
 */
#include <string.h>

#include "import/events.h"

typedef struct {
    Importer *importer;
    Binary *binary;
    Events events;
    Arena scratch;
} Aggregate;

/* A place elsewhere has "X:" or another file's build id in front. A negative one is none. */
static bool take_place(Aggregate *aggregate, char **text, Location *location, Error *err)
{
    char *word = take_word(text), *colon = strchr(word, ':'), *digits = colon ? colon + 1 : word;
    const Module *module = &aggregate->binary->file->module;
    bool is_own = !scan_text(&digits, "-");
    uint64_t address;
    if (!take_hex(&digits, "a hex address", &address, err))
        return false;
    if (colon) {
        arena_reset(&aggregate->scratch);
        Bytes id = scan_build_id(&word, &aggregate->scratch);
        is_own &= id.size && id.size == module->build_id.size &&
                  !memcmp(id.data, module->build_id.data, id.size);
    }
    *location = is_own ? binary_at_address(aggregate->binary, address) : (Location){0};
    return true;
}

static void add_counts(Importer *importer, char kind, const Location *places, uint64_t count)
{
    if (kind == 'S') {
        Stack stack = {0};
        stack_push(importer, &stack, places[0], false);
        stack_count(importer, &stack, count);
    }
    if (strchr("BTR", kind))
        collector_add_branch(&importer->collector, places[0], places[1], count);
    if (strchr("TR", kind))
        collector_add_run(&importer->collector, places[1], places[2], count);
    if (strchr("Ffr", kind))
        collector_add_run(&importer->collector, places[0], places[1], count);
}

static bool read_line(Aggregate *aggregate, char *text, Error *err)
{
    const char *word = take_word(&text);
    char kind = *word;
    if (word[1] || !strchr("ESBFfrTR", kind))
        return error_expected(err, "one of E, S, B, F, f, r, T and R", word);
    if (kind == 'E') {
        word = take_word(&text);
        return (*word || error_expected(err, "an event", word)) && expect_line_end(text, err) &&
               events_meet(aggregate->importer, &aggregate->events, word, strlen(word), err);
    }
    Location places[3] = {0};
    for (int i = 0; i < (kind == 'S' ? 1 : strchr("TR", kind) ? 3 : 2); i++)
        if (!take_place(aggregate, &text, &places[i], err))
            return false;
    uint64_t count, mispredictions;
    bool has_more = kind == 'B' || kind == 'T' || kind == 'R';
    if (!take_decimal(&text, "a count", &count, err) ||
        (has_more && !is_line_end(text) &&
         !take_decimal(&text, "a count of mispredictions", &mispredictions, err)) ||
        !expect_line_end(text, err) || !importer_admit(aggregate->importer, count, err))
        return false;
    if (count && !aggregate->events.skips_latest)
        add_counts(aggregate->importer, kind, places, count);
    return true;
}

bool read_preaggregated(Importer *importer, Lines *lines, Error *err)
{
    Aggregate aggregate = {.importer = importer, .binary = only_binary(importer)};
    if (!aggregate.binary)
        return error_set(err, BOLT_NEEDS_BINARY);
    bool ok = true;
    while (ok && lines_next(lines, err))
        ok = read_line(&aggregate, lines->text, err) || lines_blame(lines, err);
    arena_free(&aggregate.scratch);
    return ok && !lines->failed && events_check_choice(importer, &aggregate.events, err);
}
