/* json.c - the report that scripts read. It is written one function at a time, each on its own
 * line, because a tree of a whole compiler's edges would take gigabytes. Addresses are strings in
 * hexadecimal, since many readers keep numbers as doubles. */
#include <inttypes.h>
#include <jansson.h>

#include "report/facts.h"
#include "report/names.h"
#include "report/report.h"
#include "report/stacks.h"

enum { REPORT_VERSION = 1 };

static const char *const block_end_names[] = {
    [PROFILE_END_FALL] = "fall",
    [PROFILE_END_JUMP] = "jump",
    [PROFILE_END_BRANCH] = "branch",
    [PROFILE_END_CALL] = "call",
    [PROFILE_END_INDIRECT_CALL] = "indirect-call",
    [PROFILE_END_TAIL_CALL] = "tail-call",
    [PROFILE_END_INDIRECT_TAIL] = "indirect-tail-call",
    [PROFILE_END_INDIRECT_JUMP] = "indirect-jump",
    [PROFILE_END_DISPATCH] = "dispatch",
    [PROFILE_END_RETURN] = "return",
    [PROFILE_END_TRAP] = "trap",
};

static json_t *count_value(uint64_t count)
{
    return json_integer((json_int_t)MIN(count, INT64_MAX));
}

static json_t *address_value(uint64_t address)
{
    return json_sprintf("0x%" PRIx64, address);
}

static json_t *address_or_null(uint64_t address)
{
    return address ? address_value(address) : json_null();
}

static json_t *text_or_null(Arena *scratch, const char *text)
{
    return text ? json_string(display_text(scratch, text)) : json_null();
}

static json_t *hex_or_null(Arena *scratch, Bytes bytes)
{
    if (bytes.size == 0)
        return json_null();
    char *text = arena_array(scratch, char, 2 * bytes.size + 1);
    for (size_t i = 0; i < bytes.size; i++)
        snprintf(text + 2 * i, 3, "%02x", bytes.data[i]);
    return json_string(text);
}

static void set(json_t *object, const char *key, json_t *value)
{
    json_object_set_new(object, key, value);
}

static json_t *append_object(json_t *array)
{
    json_t *object = json_object();
    json_array_append_new(array, object);
    return object;
}

static json_t *blocks_value(const ProfileFunction *function)
{
    json_t *blocks = json_array();
    VEC_EACH (block, &function->blocks) {
        json_t *item = append_object(blocks);
        set(item, "address", address_value(block->address));
        set(item, "instructions", count_value(block->instruction_count));
        set(item, "count", count_value(block->count));
        set(item, "end", json_string(block_end_names[block->end]));
        if (block->end == PROFILE_END_CALL || block->end == PROFILE_END_TAIL_CALL)
            set(item, "callee", address_or_null(block->callee));
    }
    return blocks;
}

/* The ends are indexes into the blocks, since a block without instructions has no address to
 * itself. */
static json_t *edges_value(const ProfileFunction *function)
{
    json_t *edges = json_array();
    VEC_EACH (edge, &function->edges) {
        json_t *item = append_object(edges);
        set(item, "from", count_value(edge->from));
        set(item, "to", count_value(edge->to));
        set(item, "count", count_value(edge->count));
    }
    return edges;
}

static json_t *target_name(const ProfileModule *module, uint64_t address, Arena *scratch)
{
    const ProfileFunction *callee = address ? function_with_entry(module, address) : NULL;
    return callee ? json_string(display_name(scratch, callee->name, address)) : json_null();
}

static json_t *targets_value(const ProfileModule *module, const ProfileFunction *function,
                             Arena *scratch)
{
    json_t *targets = json_array();
    VEC_EACH (target, &function->targets) {
        json_t *item = append_object(targets);
        set(item, "site", address_value(last_instruction(&function->blocks.items[target->block])));
        set(item, "target", address_or_null(target->target));
        set(item, "name", target_name(module, target->target, scratch));
        set(item, "count", count_value(target->count));
    }
    return targets;
}

static json_t *paths_value(const ProfileFunction *function)
{
    json_t *paths = json_array();
    VEC_EACH (path, &function->paths) {
        json_t *item = append_object(paths), *blocks = json_array();
        for (uint32_t i = 0; i < path->block_count; i++)
            json_array_append_new(blocks, count_value(path->blocks[i]));
        set(item, "blocks", blocks);
        set(item, "next", path->next == NO_INDEX ? json_null() : count_value(path->next));
        set(item, "count", count_value(path->count));
    }
    return paths;
}

static void add_counts(json_t *item, const ProfileModule *module, const ProfileFunction *function,
                       Arena *scratch)
{
    bool measured = !function->reason;
    double share = share_of(function->instructions_run, module->instructions_run);
    set(item, "calls", measured ? count_value(function->calls) : json_null());
    set(item, "instructions_run", measured ? count_value(function->instructions_run) : json_null());
    set(item, "share", measured ? json_real(share) : json_null());
    if (function->blocks.count > 0) {
        set(item, "blocks", blocks_value(function));
        set(item, "edges", edges_value(function));
        set(item, "indirect_targets", targets_value(module, function, scratch));
    }
    if (function->paths.count > 0)
        set(item, "paths", paths_value(function));
}

static json_t *spans_value(const ProfileSpanVec *spans)
{
    json_t *items = json_array();
    VEC_EACH (span, spans) {
        json_t *item = append_object(items);
        set(item, "from", address_value(span->from));
        set(item, "to", address_or_null(span->to));
        set(item, "count", count_value(span->count));
    }
    return items;
}

static void add_samples(json_t *item, const ProfileModule *module, const ProfileFunction *function,
                        const uint64_t *inclusive)
{
    json_t *places = json_array();
    VEC_EACH (sample, &function->samples) {
        json_t *place = append_object(places);
        set(place, "address", address_value(sample->address));
        set(place, "count", count_value(sample->count));
    }
    set(item, "samples", count_value(function->sample_count));
    set(item, "inclusive_samples", count_value(inclusive[function - module->functions.items]));
    set(item, "share", json_real(share_of(function->sample_count, module->sample_count)));
    set(item, "sampled_addresses", places);
    if (function->branches.count > 0 || function->ranges.count > 0) {
        set(item, "branches", spans_value(&function->branches));
        set(item, "ranges", spans_value(&function->ranges));
    }
}

static json_t *function_value(const ProfileModule *module, const ProfileFunction *function,
                              const uint64_t *inclusive, Arena *scratch)
{
    json_t *item = json_object();
    set(item, "name", json_string(display_name(scratch, function->name, function->address)));
    set(item, "symbol", text_or_null(scratch, function->name));
    set(item, "address", address_value(function->address));
    set(item, "size", count_value(function->size));
    set(item, "reason", text_or_null(scratch, function->reason));
    if (function->reason)
        set(item, "explanation", json_string(explain_reason(function->reason)));
    if (module->mode == PROFILE_SAMPLE)
        add_samples(item, module, function, inclusive);
    else
        add_counts(item, module, function, scratch);
    return item;
}

static json_t *caveats_value(const ProfileModule *module)
{
    Caveat caveats[MAX_CAVEATS];
    uint32_t count = module_caveats(module, caveats);
    json_t *texts = json_object();
    for (uint32_t i = 0; i < count; i++)
        set(texts, caveats[i].name, json_string(caveats[i].text));
    return texts;
}

/* Writes the value and frees it. */
static void write_value(json_t *value, size_t flags, FILE *out)
{
    json_dumpf(value, out, flags | JSON_REAL_PRECISION(6));
    json_decref(value);
}

static void write_module(const ProfileModule *module, const uint64_t *inclusive, Arena *scratch,
                         FILE *out)
{
    json_t *head = json_object();
    set(head, "path", text_or_null(scratch, module->path));
    set(head, "identity", hex_or_null(scratch, (Bytes){module->identity, MODULE_IDENTITY_BYTES}));
    set(head, "build_id", hex_or_null(scratch, module->build_id));
    set(head, "mode", json_string(profile_mode_name(module->mode)));
    set(head, "runs", count_value(module->runs));
    if (module->mode == PROFILE_SAMPLE)
        set(head, "samples", count_value(module->sample_count));
    else
        set(head, "instructions_run", count_value(module->instructions_run));
    set(head, "caveats", caveats_value(module));

    fputc('{', out);
    write_value(head, JSON_EMBED, out);
    fputs(", \"functions\": [", out);
    VEC_EACH (function, &module->functions) {
        fputs(function == module->functions.items ? "\n    " : ",\n    ", out);
        write_value(function_value(module, function, inclusive, scratch), 0, out);
        arena_reset(scratch);
    }
    fputs("\n  ]}", out);
}

static void *allocate(size_t size)
{
    return heap_resize(NULL, size, 1);
}

void report_json(const Profile *profile, FILE *out)
{
    /* When memory runs out, jansson's own allocator would leave values out in silence. */
    json_set_alloc_funcs(allocate, free);

    Arena arena = {0}, scratch = {0};
    Stacks stacks = stacks_study(profile, &arena);
    fprintf(out, "{\"version\": %d, \"modules\": [", REPORT_VERSION);
    VEC_EACH (module, &profile->modules) {
        fputs(module == profile->modules.items ? "\n  " : ",\n  ", out);
        write_module(module, stacks.inclusive[module - profile->modules.items], &scratch, out);
    }
    fputs("\n]}\n", out);
    arena_free(&scratch);
    arena_free(&arena);
}
