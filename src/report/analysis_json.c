/* analysis_json.c - each function is written as it is analyzed, and the totals follow them. */
#include "report/analysis_figures.h"
#include "report/analysis_output.h"
#include "report/analysis_words.h"
#include "report/json_writer.h"

enum { ANALYSIS_VERSION = 1 };

static void put_indexes(JsonWriter *json, const char *key, const uint32_t *indexes, uint32_t count)
{
    begin_array(json, key);
    for (uint32_t i = 0; i < count; i++)
        put_count(json, NULL, indexes[i]);
    end_array(json);
}

static void put_edges(JsonWriter *json, const Findings *findings, uint32_t block)
{
    const FrontFunction *function = findings->function;
    begin_array(json, "edges");
    for (uint32_t i = findings->first_edges[block]; i != NO_INDEX; i = findings->next_edges[i]) {
        begin_object(json, NULL);
        put_raw(json, "to", function->blocks[function->graph.edges[i].to].name);
        put_number(json, "probability", findings->analysis.probabilities.edges[i]);
        if (i == function->blocks[block].expected_edge)
            put_flag(json, "expected", true);
        end_object(json);
    }
    end_array(json);
}

static void put_instruction(JsonWriter *json, const Findings *findings, uint32_t block, uint32_t i)
{
    const BlockAnalysis *analysis = &findings->analysis.blocks[block];
    uint32_t index = findings->function->blocks[block].first + i;
    const FrontInstruction *instruction = &findings->function->instructions[index];
    const char *unit =
        unit_name(model_resources(findings->analyzer->model), analysis->schedule.units[i]);
    begin_object(json, NULL);
    if (instruction->address)
        put_address(json, "address", instruction->address);
    put_raw(json, "text", instruction->text);
    put_count(json, "latency", latency_of(findings->function->operations.items[index].cost));
    put_cycles(json, "asap", analysis->timing.asap[i]);
    put_cycles(json, "alap", analysis->timing.alap[i]);
    put_cycles(json, "slack", slack_of(&analysis->timing, i));
    put_count(json, "cycle", analysis->schedule.cycles[i]);
    if (unit)
        put_raw(json, "unit", unit);
    if (!instruction->is_known)
        put_raw(json, "unknown", instruction->form);
    end_object(json);
}

static void put_dependences(JsonWriter *json, const FrontFunction *function, Dependences all)
{
    begin_array(json, "dependences");
    for (const Dependence *each = all.items; each != all.items + all.count; each++) {
        begin_object(json, NULL);
        put_count(json, "from", each->from);
        put_count(json, "to", each->to);
        put_cycles(json, "delay", each->delay);
        put_raw(json, "kind", dependence_kind_name(each->kind));
        const char *through = dependence_location(function, each);
        if (through)
            put_raw(json, "via", through);
        end_object(json);
    }
    end_array(json);
}

static void put_source(JsonWriter *json, const char *file, uint32_t line)
{
    if (!file)
        return;
    put_raw(json, "file", file);
    put_count(json, "line", line);
}

static void put_own_figures(JsonWriter *json, const Findings *findings, FigureScope scope,
                            uint32_t part)
{
    put_figures(json, &findings->analyzer->plugins,
                (FigurePlace){findings->digest.index, scope, part});
}

static void put_block(JsonWriter *json, const Findings *findings, uint32_t index)
{
    const FrontBlock *block = &findings->function->blocks[index];
    const BlockAnalysis *analysis = &findings->analysis.blocks[index];
    json->line_break = "\n  ";
    begin_object(json, NULL);
    put_raw(json, "name", block->name);
    put_source(json, block->file, block->line);
    put_cycles(json, "wcet", analysis->timing.wcet);
    put_cycles(json, "length", analysis->timing.length);
    put_cycles(json, "ilp", analysis->timing.ilp);
    put_count(json, "cycles", analysis->schedule.length);
    put_number(json, "frequency", analysis->frequency);
    if (is_branch(findings, index))
        put_raw(json, "odds", odds_source_name(findings->analysis.probabilities.sources[index]));
    put_own_figures(json, findings, OF_BLOCK, index);
    put_edges(json, findings, index);
    put_indexes(json, "critical_path", analysis->timing.critical_path,
                analysis->timing.critical_count);
    begin_array(json, "instructions");
    for (uint32_t i = 0; i < block->count; i++)
        put_instruction(json, findings, index, i);
    end_array(json);
    put_dependences(json, findings->function, analysis->dependences);
    end_object(json);
}

static void put_units(JsonWriter *json, const Resources *resources, uint32_t units)
{
    begin_array(json, "units");
    for (uint32_t i = 0; i < resources->unit_count; i++)
        if (units >> i & 1)
            put_raw(json, NULL, resources->unit_names[i]);
    end_array(json);
}

/* The chain runs along the path, so the search for a block goes on from the last one. */
static void put_chain(JsonWriter *json, const FrontFunction *function, const LoopAnalysis *loop)
{
    begin_array(json, "chain");
    for (uint32_t i = 0, step = 0; i < loop->speed.chain_count; i++) {
        uint32_t operation = loop->speed.chain[i];
        const FrontBlock *block;
        while (block = &function->blocks[loop->path[step]],
               operation - block->first >= block->count)
            step = (step + 1) % loop->path_count;
        begin_object(json, NULL);
        put_raw(json, "block", block->name);
        put_count(json, "instruction", operation - block->first);
        end_object(json);
    }
    end_array(json);
}

static void put_loop(JsonWriter *json, const Findings *findings, uint32_t index)
{
    const LoopAnalysis *loop = &findings->analysis.loops[index];
    const LoopDigest *digest = &findings->digest.loops.items[index];
    const Resources *resources = model_resources(findings->analyzer->model);
    json->line_break = "\n  ";
    begin_object(json, NULL);
    put_raw(json, "header", digest->header.name);
    put_count(json, "depth", loop->depth);
    put_flag(json, "innermost", loop->is_innermost);
    put_number(json, "frequency", digest->iterations);
    put_cycles(json, "cycles", loop->speed.cycles);
    put_raw(json, "bottleneck", bottleneck_name(loop->speed.bottleneck));
    put_text(json, "explanation",
             bottleneck_words(digest, findings->analyzer->model, findings->scratch));
    begin_object(json, "bounds");
    for (uint32_t i = 0; i < COUNT(loop->speed.bounds); i++)
        put_cycles(json, bottleneck_name(i), loop->speed.bounds[i]);
    end_object(json);
    put_units(json, resources, loop->speed.units);
    begin_array(json, "path");
    for (uint32_t i = 0; i < loop->path_count; i++)
        put_raw(json, NULL, findings->function->blocks[loop->path[i]].name);
    end_array(json);
    put_chain(json, findings->function, loop);
    put_own_figures(json, findings, OF_LOOP, index);
    end_object(json);
}

static void put_work(JsonWriter *json, const Work *work)
{
    put_number(json, "instructions_run", work->instructions);
    put_number(json, "cycles", work->cycles);
    put_number(json, "ilp", ratio_of(work->wcet, work->length));
}

/* It starts with a comma, which the first function loses in `take_function`. */
static void render_function(void *context, const Findings *findings, Buffer *text)
{
    (void)context;
    const FrontFunction *function = findings->function;
    JsonWriter json = {*text, .needs_comma = true, .is_dense = true, .line_break = "\n "};
    begin_object(&json, NULL);
    put_raw(&json, "name", function->name);
    put_address_or_null(&json, "address", function->address);
    if (function->calls < 0)
        put_null(&json, "calls");
    else
        put_number(&json, "calls", function->calls);
    put_work(&json, &findings->digest.work);
    put_own_figures(&json, findings, OF_FUNCTION, 0);
    begin_array(&json, "blocks");
    for (uint32_t i = 0; i < function->graph.node_count; i++)
        put_block(&json, findings, i);
    end_array(&json);
    begin_array(&json, "loops");
    for (uint32_t i = 0; i < findings->analysis.loop_count; i++)
        put_loop(&json, findings, i);
    end_array(&json);
    end_object(&json);
    *text = json.text;
}

typedef struct {
    FILE *out;
    bool has_begun;
} Stream;

static void take_function(void *context, Bytes text)
{
    Stream *stream = context;
    size_t skipped = stream->has_begun ? 0 : 1;
    fwrite(text.data + skipped, 1, text.size - skipped, stream->out);
    stream->has_begun = true;
}

static void begin_list(JsonWriter *json, const char *key)
{
    json->line_break = "\n";
    begin_array(json, key);
}

static void begin_entry(JsonWriter *json)
{
    json->line_break = "\n ";
    begin_object(json, NULL);
}

static void put_gaps(JsonWriter *json, const Totals *totals)
{
    begin_list(json, "unknown_instructions");
    VEC_EACH (unknown, &totals->unknown_forms) {
        begin_entry(json);
        put_raw(json, "name", unknown->form);
        put_count(json, "count", unknown->count);
        end_object(json);
    }
    end_array(json);
    begin_list(json, "passed_over");
    VEC_EACH (digest, &totals->passed_over) {
        begin_entry(json);
        put_raw(json, "name", digest->name);
        put_raw(json, "reason", digest->reason);
        end_object(json);
    }
    end_array(json);
}

static void put_contradictions(JsonWriter *json, const Totals *totals)
{
    begin_list(json, "contradictions");
    VEC_EACH (digest, &totals->functions)
        VEC_EACH (each, &digest->contradictions) {
            begin_entry(json);
            put_raw(json, "function", digest->name);
            put_raw(json, "block", each->branch.name);
            put_source(json, each->branch.file, each->branch.line);
            put_raw(json, "expected", each->expected);
            put_number(json, "probability", each->probability);
            end_object(json);
        }
    end_array(json);
}

static void put_changes(JsonWriter *json, const Front *front)
{
    begin_list(json, "changes");
    for (uint32_t i = 0; i < front->change_count; i++) {
        const PassChange *change = &front->changes[i];
        begin_entry(json);
        put_raw(json, "name", change->name);
        for (uint32_t side = 0; side < 2; side++) {
            begin_object(json, side ? "after" : "before");
            put_count(json, "blocks", change->blocks[side]);
            put_count(json, "instructions", change->instructions[side]);
            end_object(json);
        }
        end_object(json);
    }
    end_array(json);
}

static uint32_t width_at(uint32_t step)
{
    return step + 1 < SWEEP_STEPS ? SWEEP_WIDTHS[step] : NO_INDEX;
}

static void put_sweep(JsonWriter *json, const Work *work)
{
    json->line_break = "\n";
    begin_object(json, "sweep");
    put_index(json, "sufficient_width", width_at(sufficient_step(work)));
    begin_array(json, "widths");
    for (uint32_t step = 0; step < SWEEP_STEPS; step++) {
        begin_entry(json);
        put_index(json, "width", width_at(step));
        put_number(json, "cycles", work->sweep[step]);
        put_number(json, "speedup", ratio_of(work->sweep[0], work->sweep[step]));
        end_object(json);
    }
    end_array(json);
    end_object(json);
}

static void put_summary(JsonWriter *json, const Totals *totals)
{
    json->line_break = "\n";
    begin_object(json, "summary");
    put_count(json, "functions", totals->functions.count);
    put_count(json, "blocks", totals->block_count);
    put_count(json, "instructions", totals->instruction_count);
    put_count(json, "loops", totals->loop_count);
    put_count(json, "loops_passed_over", totals->skipped_loop_count);
    put_flag(json, "weighted_by_calls", totals->has_calls);
    put_work(json, &totals->work);
    end_object(json);
}

static void put_opening(JsonWriter *json, const Analyzer *analyzer)
{
    const Resources *resources = model_resources(analyzer->model);
    begin_object(json, NULL);
    put_count(json, "version", ANALYSIS_VERSION);
    put_raw(json, "file", analyzer->path);
    begin_object(json, "model");
    put_raw(json, "name", model_name(analyzer->model));
    put_count(json, "width", resources->issue_width);
    put_units(json, resources, UINT32_MAX);
    end_object(json);
    begin_list(json, "functions");
}

bool write_analysis_json(const Analyzer *analyzer, const AnalysisOptions *options, FILE *out,
                         Error *err)
{
    (void)options, (void)err;
    JsonWriter json = {0};
    put_opening(&json, analyzer);
    flush_json(&json, out);
    Totals totals = analyze_program(
        analyzer, NULL, (Outlet){&(Stream){out, false}, render_function, take_function});
    end_array(&json);
    put_gaps(&json, &totals);
    put_contradictions(&json, &totals);
    put_changes(&json, analyzer->front);
    if (analyzer->sweep)
        put_sweep(&json, &totals.work);
    put_plugins(&json, &analyzer->plugins);
    put_summary(&json, &totals);
    finish_json(&json, out);
    arena_free(&totals.arena);
    return true;
}
