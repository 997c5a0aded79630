/* modules_json.c - the whole profile for scripts, with each function on a line of its own. The
 * functions are written on all cores, a batch at a time. */
#include "base/naming.h"
#include "base/parallel.h"
#include "report/facts.h"
#include "report/hot_functions.h"
#include "report/names.h"
#include "report/report.h"
#include "report/stacks.h"

enum { FUNCTIONS_PER_BATCH = 2048 };

/* What a worker writes with. Each has its own cache lines. */
typedef struct {
    _Alignas(128) JsonWriter json;
    const ProfileModule *module;
    Arena scratch;
} Scribe;

static void put_name(Scribe *scribe, const char *key, const char *text)
{
    put_text(&scribe->json, key, display_optional(&scribe->scratch, text));
}

static void put_blocks(JsonWriter *json, const ProfileFunction *function)
{
    begin_array(json, "blocks");
    VEC_EACH (block, &function->blocks) {
        begin_object(json, NULL);
        put_address(json, "address", block->address);
        put_count(json, "instructions", block->instruction_count);
        put_count(json, "count", block->count);
        put_text(json, "end", block_end_name(block->end));
        if (block->end == PROFILE_END_CALL || block->end == PROFILE_END_TAIL_CALL)
            put_address_or_null(json, "callee", block->callee);
        end_object(json);
    }
    end_array(json);
}

/* The ends are indexes into the blocks, since a block without instructions has no address to
 * itself. */
static void put_edges(JsonWriter *json, const ProfileFunction *function)
{
    begin_array(json, "edges");
    VEC_EACH (edge, &function->edges) {
        begin_object(json, NULL);
        put_count(json, "from", edge->from);
        put_count(json, "to", edge->to);
        put_count(json, "count", edge->count);
        end_object(json);
    }
    end_array(json);
}

static void put_targets(Scribe *scribe, const ProfileFunction *function)
{
    JsonWriter *json = &scribe->json;
    begin_array(json, "indirect_targets");
    VEC_EACH (target, &function->targets) {
        const ProfileFunction *callee =
            target->target ? function_with_entry(scribe->module, target->target) : NULL;
        begin_object(json, NULL);
        put_address(json, "site", last_instruction(&function->blocks.items[target->block]));
        put_address_or_null(json, "target", target->target);
        put_text(json, "name",
                 callee ? display_name(&scribe->scratch, callee->name, callee->address) : NULL);
        put_count(json, "count", target->count);
        end_object(json);
    }
    end_array(json);
}

static void put_paths(JsonWriter *json, const ProfileFunction *function)
{
    begin_array(json, "paths");
    VEC_EACH (path, &function->paths) {
        begin_object(json, NULL);
        begin_array(json, "blocks");
        for (uint32_t i = 0; i < path->block_count; i++)
            put_count(json, NULL, path->blocks[i]);
        end_array(json);
        put_index(json, "next", path->next);
        put_count(json, "count", path->count);
        end_object(json);
    }
    end_array(json);
}

static void put_counts(Scribe *scribe, const ProfileFunction *function)
{
    JsonWriter *json = &scribe->json;
    if (function->reason) {
        put_null(json, "calls");
        put_null(json, "instructions_run");
        put_null(json, "share");
        return;
    }
    put_count(json, "calls", function->calls);
    put_count(json, "instructions_run", function->instructions_run);
    put_real(json, "share", share_of(function->instructions_run, scribe->module->instructions_run));
    if (function->blocks.count > 0) {
        put_blocks(json, function);
        put_edges(json, function);
        put_targets(scribe, function);
    }
    if (function->paths.count > 0)
        put_paths(json, function);
}

static void put_spans(JsonWriter *json, const char *key, const ProfileSpanVec *spans)
{
    begin_array(json, key);
    VEC_EACH (span, spans) {
        begin_object(json, NULL);
        put_address(json, "from", span->from);
        put_address_or_null(json, "to", span->to);
        put_count(json, "count", span->count);
        end_object(json);
    }
    end_array(json);
}

static void put_samples(Scribe *scribe, const ProfileFunction *function, uint64_t inclusive)
{
    JsonWriter *json = &scribe->json;
    put_count(json, "samples", function->sample_count);
    put_count(json, "inclusive_samples", inclusive);
    put_real(json, "share", share_of(function->sample_count, scribe->module->sample_count));
    begin_array(json, "sampled_addresses");
    VEC_EACH (sample, &function->samples) {
        begin_object(json, NULL);
        put_address(json, "address", sample->address);
        put_count(json, "count", sample->count);
        end_object(json);
    }
    end_array(json);
    if (function->branches.count > 0 || function->ranges.count > 0) {
        put_spans(json, "branches", &function->branches);
        put_spans(json, "ranges", &function->ranges);
    }
}

static void put_function(Scribe *scribe, const ProfileFunction *function, const char *symbol,
                         uint64_t inclusive)
{
    JsonWriter *json = &scribe->json;
    json->line_break = "\n    ";
    begin_object(json, NULL);
    put_text(json, "name", display_name(&scribe->scratch, function->name, function->address));
    put_name(scribe, "symbol", symbol);
    put_address(json, "address", function->address);
    put_count(json, "size", function->size);
    put_name(scribe, "reason", function->reason);
    if (function->reason)
        put_text(json, "explanation", explain_reason(function->reason));
    if (scribe->module->mode == PROFILE_SAMPLE)
        put_samples(scribe, function, inclusive);
    else
        put_counts(scribe, function);
    end_object(json);
}

/* One function's part of a worker's text. */
typedef struct {
    uint32_t worker;
    size_t start, end;
} Piece;

typedef struct {
    Scribe scribes[MAX_WORKERS];
    const Study *study;
    uint32_t number; /* of the module */
    const ProfileModule *module;
    const uint64_t *inclusive; /* alongside the module's functions */
    FunctionList functions;
    uint32_t first; /* of them in this batch */
    Piece pieces[FUNCTIONS_PER_BATCH];
} Batch;

static void write_piece(void *context, uint32_t worker, uint32_t index)
{
    Batch *batch = context;
    Scribe *scribe = &batch->scribes[worker];
    const ProfileFunction *function = batch->functions.items[batch->first + index];
    size_t start = scribe->json.text.size;
    scribe->module = batch->module;
    scribe->json.needs_comma = batch->first + index > 0;
    put_function(scribe, function, study_symbol(batch->study, batch->number, function),
                 batch->inclusive[function - batch->module->functions.items]);
    batch->pieces[index] = (Piece){worker, start, scribe->json.text.size};
    arena_reset(&scribe->scratch);
}

static void write_functions(Batch *batch, JsonWriter *json, FILE *out)
{
    for (batch->first = 0; batch->first < batch->functions.count && !ferror(out);
         batch->first += FUNCTIONS_PER_BATCH) {
        uint32_t count = MIN(batch->functions.count - batch->first, FUNCTIONS_PER_BATCH);
        parallel_for(count, write_piece, batch);
        for (const Piece *piece = batch->pieces; piece < batch->pieces + count; piece++)
            write_bytes(&json->text, batch->scribes[piece->worker].json.text.data + piece->start,
                        piece->end - piece->start);
        flush_json(json, out);
        for (uint32_t worker = 0; worker < MAX_WORKERS; worker++)
            batch->scribes[worker].json.text.size = 0;
    }
}

void put_caveats(JsonWriter *json, const Caveat *caveats, uint32_t count)
{
    begin_object(json, "caveats");
    for (uint32_t i = 0; i < count; i++)
        put_text(json, caveats[i].name, caveats[i].text);
    end_object(json);
}

static void put_module_head(JsonWriter *json, const ProfileModule *module, Arena *arena)
{
    put_text(json, "path", display_text(arena, module->path));
    put_text(json, "identity", hex_text(arena, (Bytes){module->identity, MODULE_IDENTITY_BYTES}));
    put_text(json, "build_id", module->build_id.size ? hex_text(arena, module->build_id) : NULL);
    put_text(json, "mode", profile_mode_name(module->mode));
    put_count(json, "runs", module->runs);
    put_count(json, module->mode == PROFILE_SAMPLE ? "samples" : "instructions_run",
              module_cost(module));
    Caveat caveats[MAX_CAVEATS];
    put_caveats(json, caveats, module_caveats(module, caveats));
}

static FunctionList choose_functions(const Profile *profile, const Selection *selection,
                                     uint32_t module, uint32_t top, Arena *arena)
{
    FunctionList chosen = {0};
    VEC_EACH (function, &profile->modules.items[module].functions)
        if (is_function_selected(selection, module, function))
            vec_push(arena, &chosen, function);
    if (top != ALL_ROWS)
        sort_hottest_first(&chosen);
    chosen.count = MIN(chosen.count, top);
    return chosen;
}

void put_modules(JsonWriter *json, const Study *study, const Selection *selection, uint32_t top,
                 FILE *out)
{
    const Profile *profile = &study->profile;
    Arena arena = {0};
    Stacks stacks = stacks_study(profile, &arena);
    Batch batch = {.study = study};
    begin_array(json, "modules");
    for (uint32_t i = 0; i < profile->modules.count; i++) {
        batch.module = &profile->modules.items[i];
        if (!is_module_selected(selection, batch.module))
            continue;
        batch.number = i;
        batch.inclusive = stacks.inclusive[i];
        batch.functions = choose_functions(profile, selection, i, top, &arena);
        json->line_break = "\n  ";
        begin_object(json, NULL);
        put_module_head(json, batch.module, &arena);
        begin_array(json, "functions");
        write_functions(&batch, json, out);
        json->line_break = "\n  ";
        end_array(json);
        end_object(json);
    }
    json->line_break = "\n";
    end_array(json);
    for (uint32_t worker = 0; worker < MAX_WORKERS; worker++) {
        buffer_free(&batch.scribes[worker].json.text);
        arena_free(&batch.scribes[worker].scratch);
    }
    arena_free(&arena);
}
