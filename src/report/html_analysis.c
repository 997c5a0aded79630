#include "report/html_analysis.h"

#include <string.h>

#include "report/analysis_output.h"
#include "report/analysis_overview.h"
#include "report/analysis_words.h"
#include "report/facts.h"
#include "report/hot_functions.h"
#include "report/names.h"
#include "report/numbers.h"

/* A report analyzes so little that it takes no longer for it. */
enum { MAX_HOT_MODULES = 3, MAX_HOT_FUNCTIONS = 40, MAX_HOT_BYTES = 200000, REPORT_ROWS = 40 };
#define LEAST_MODULE_SHARE 0.05

/* Of a page that has nothing but an analysis. */
enum { MAX_DRAWN_INSTRUCTIONS = 100000, LEAST_DRAWN_WEIGHT = 50 };

static void append_chunk(Buffer *elements, Chunk *chunk, const char *id)
{
    Buffer element = finish_chunk(chunk, id);
    write_bytes(elements, element.data, element.size);
    buffer_free(&element);
}

static void put_blocks(Chunk *chunk, const Findings *findings)
{
    begin_table(chunk, "blocks", "title figures odds frequency length ilp cycles");
    for (uint32_t i = 0; i < findings->function->graph.node_count; i++) {
        const BlockAnalysis *block = &findings->analysis.blocks[i];
        JsonWriter *row = begin_row(chunk);
        put_text(row, NULL, block_title(findings, i));
        put_text(row, NULL, block_figures(findings, i));
        put_text(row, NULL, odds_source_name(findings->analysis.probabilities.sources[i]));
        put_number(row, NULL, block->frequency);
        put_cycles(row, NULL, block->timing.length);
        put_cycles(row, NULL, block->timing.ilp);
        put_count(row, NULL, block->schedule.length);
    }
    Graph graph = findings->function->graph;
    begin_table(chunk, "edges", "from to probability");
    for (uint32_t i = 0; i < graph.edge_count; i++) {
        JsonWriter *row = begin_row(chunk);
        put_counts(row, graph.edges[i].from, graph.edges[i].to);
        put_number(row, NULL, findings->analysis.probabilities.edges[i]);
    }
}

static void put_instructions(Chunk *chunk, const Findings *findings, uint32_t index)
{
    Arena *arena = findings->scratch;
    const FrontBlock *block = &findings->function->blocks[index];
    const BlockAnalysis *analysis = &findings->analysis.blocks[index];
    const Resources *resources = model_resources(findings->analyzer->model);
    const bool *is_critical = mark_critical_path(findings, index);
    for (uint32_t i = 0; i < block->count; i++) {
        const FrontInstruction *instruction = &findings->function->instructions[block->first + i];
        JsonWriter *row = begin_row(chunk);
        put_text(row, NULL, display_text(arena, instruction->text));
        put_text(row, NULL,
                 display_optional(arena, unit_name(resources, analysis->schedule.units[i])));
        put_cycles(row, NULL, analysis->timing.asap[i]);
        put_cycles(row, NULL, analysis->timing.alap[i]);
        put_counts(row, index,
                   latency_of(findings->function->operations.items[block->first + i].cost),
                   analysis->schedule.cycles[i], is_critical[i], instruction->is_known);
    }
}

static void put_dependences(Chunk *chunk, const Findings *findings, uint32_t block)
{
    Dependences all = findings->analysis.blocks[block].dependences;
    for (const Dependence *each = all.items; each != all.items + all.count; each++) {
        JsonWriter *row = begin_row(chunk);
        put_text(row, NULL, dependence_kind_name(each->kind));
        put_text(row, NULL, dependence_words(findings, each));
        put_counts(row, block, each->from, each->to);
    }
}

static void put_loop(JsonWriter *row, const Findings *findings, uint32_t index)
{
    const LoopAnalysis *loop = &findings->analysis.loops[index];
    put_text(row, NULL, loop_verdict(findings, index));
    put_text(row, NULL, loop_bounds(&loop->speed, findings->scratch));
    put_cycles(row, NULL, loop->speed.cycles);
    begin_array(row, NULL);
    for (uint32_t i = 0; i < loop->path_count; i++)
        put_count(row, NULL, loop->path[i]);
    end_array(row);
    begin_array(row, NULL);
    for (uint32_t i = 0; i < loop->speed.chain_count; i++)
        put_text(row, NULL,
                 display_text(findings->scratch,
                              findings->function->instructions[loop->speed.chain[i]].text));
    end_array(row);
}

typedef struct {
    uint32_t id;
    Buffer *elements;
} Part;

static void render_function(void *context, const Findings *findings, Buffer *text)
{
    uint32_t block_count = findings->function->graph.node_count;
    Chunk chunk = {0};
    put_blocks(&chunk, findings);
    begin_table(&chunk, "instructions",
                "text unit asap alap block latency cycle isCritical isKnown");
    for (uint32_t i = 0; i < block_count; i++)
        put_instructions(&chunk, findings, i);
    begin_table(&chunk, "dependences", "kind label block from to");
    for (uint32_t i = 0; i < block_count; i++)
        put_dependences(&chunk, findings, i);
    begin_table(&chunk, "loops", "verdict bounds cycles path chain");
    for (uint32_t i = 0; i < findings->analysis.loop_count; i++)
        put_loop(begin_row(&chunk), findings, i);
    append_chunk(text, &chunk,
                 arena_printf(findings->scratch, "analysis-%u-%u", ((Part *)context)->id,
                              findings->digest.index));
}

static void take_function(void *context, Bytes text)
{
    write_bytes(((Part *)context)->elements, text.data, text.size);
}

/* A row is an array of cells, after the function that it is about. */
static void put_section(JsonWriter *json, const Section *section, Arena *arena)
{
    put_text(json, NULL, section->title);
    put_text(json, NULL, section->remark);
    begin_array(json, NULL);
    if (section->rows.count > 0)
        VEC_EACH (field, &section->rows.items[0].fields) {
            begin_array(json, NULL);
            put_text(json, NULL, field->heading);
            put_flag(json, NULL, field->kind == FIELD_TEXT);
            end_array(json);
        }
    end_array(json);
    begin_array(json, NULL);
    for (uint32_t i = 0; i < section->rows.count; i++) {
        begin_array(json, NULL);
        put_index(json, NULL, section->functions.count ? section->functions.items[i] : NO_INDEX);
        VEC_EACH (field, &section->rows.items[i].fields)
            put_text(json, NULL, cell_text(field, arena));
        end_array(json);
    }
    end_array(json);
}

static void put_drawn(Chunk *chunk, const Totals *drawn, Arena *arena)
{
    begin_table(chunk, "functions", "name address index cycles ilp");
    VEC_EACH (digest, &drawn->functions) {
        JsonWriter *row = begin_row(chunk);
        put_text(row, NULL, display_name(arena, digest->name, digest->address));
        put_address_or_null(row, NULL, digest->address);
        put_count(row, NULL, digest->index);
        put_text(row, NULL, decimal(arena, digest->work.cycles));
        put_text(row, NULL, decimal(arena, ratio_of(digest->work.wcet, digest->work.length)));
    }
}

static void append_overview(const Part *part, const Overview *overview, const Totals *drawn,
                            Arena *arena)
{
    Chunk chunk = {0};
    begin_table(&chunk, "sentences", "text");
    VEC_EACH (sentence, &overview->sentences)
        put_text(begin_row(&chunk), NULL, *sentence);
    begin_table(&chunk, "sections", "title remark columns rows");
    VEC_EACH (section, &overview->sections)
        put_section(begin_row(&chunk), section, arena);
    put_drawn(&chunk, drawn, arena);
    append_chunk(part->elements, &chunk, arena_printf(arena, "analysis-%u", part->id));
}

static AddressVec hot_entries(const Page *page, const PageModule *module, Arena *arena)
{
    FunctionList functions = {0};
    VEC_EACH (function, &module->recorded->functions)
        if (function_cost(function) > 0)
            vec_push(arena, &functions, function);
    sort_hottest_first(&functions);
    AddressVec entries = {0};
    uint64_t room = MAX_HOT_BYTES;
    for (int wants_named = page->options->functions.count > 0; wants_named >= 0; wants_named--)
        VEC_EACH (item, &functions) {
            if (entries.count == MAX_HOT_FUNCTIONS || (*item)->size > room ||
                (wants_named && !is_function_selected(&page->selection, module->id, *item)) ||
                addresses_contain(&entries, (*item)->address))
                continue;
            room -= (*item)->size;
            vec_push(arena, &entries, (*item)->address);
            addresses_sort_unique(&entries);
        }
    return entries;
}

static bool analyze_module(Page *page, const PageModule *module, Program *survey, Arena *arena,
                           Error *err)
{
    AddressVec entries = hot_entries(page, module, arena);
    FrontOptions options = {.path = module->layout_input.binary->path,
                            .model = model_load(NULL, arena, err),
                            .counts = module->layout_input.graphs,
                            .entries = &entries,
                            .binary = module->layout_input.binary,
                            .survey = survey->module ? survey : NULL,
                            .wants_texts = true};
    Front *front = options.model ? machine_code_front(&options, err) : NULL;
    if (!front)
        return false;
    Resources swept = *model_resources(options.model);
    swept.unit_count = 0;
    const char *name = basename(module->recorded->path);
    Analyzer analyzer = {.path = arena_printf(arena, "The hottest code of %s", name),
                         .model = options.model,
                         .front = front,
                         .sweep = &swept};
    Part part = {module->id, &page->analyses};
    Totals totals =
        analyze_program(&analyzer, NULL, (Outlet){&part, render_function, take_function});
    Overview overview = make_overview(&analyzer, &totals, REPORT_ROWS, arena);
    append_overview(&part, &overview, &totals, arena);
    arena_free(&totals.arena);
    front->close(front);
    return true;
}

static bool is_worth_analyzing(const Page *page, const PageModule *module)
{
    return module->layout_input.binary && module->layout_input.graphs &&
           study_is_best(page->study, module->id) &&
           (module == page->modules.items ||
            share_of(module_cost(module->recorded), module->mode_cost) >= LEAST_MODULE_SHARE);
}

void lay_out_and_analyze(Page *page)
{
    Arena arena = {0};
    Chunk list = {0};
    uint32_t count = 0;
    begin_table(&list, "analyses", "id problem");
    VEC_EACH (module, &page->modules) {
        Program survey = {0};
        module->layout =
            find_layout(&module->layout_input, &page->optimized, &survey, &page->layout_arena);
        if (is_worth_analyzing(page, module) && count++ < MAX_HOT_MODULES) {
            Error err;
            bool ok = analyze_module(page, module, &survey, &arena, &err);
            JsonWriter *row = begin_row(&list);
            put_count(row, NULL, module->id);
            put_text(row, NULL, ok ? NULL : display_text(&arena, err.message));
        }
        program_free(&survey);
    }
    append_chunk(&page->analyses, &list, "analyses");
    arena_free(&arena);
}

/* Those that the tables name come first, and then the others by their cycles. */
static IndexVec choose_drawn(const Analyzer *analyzer, const Totals *totals,
                             const Overview *overview, Arena *arena)
{
    IndexVec claims = {0}, chosen = {0}, order = rank_analyzed_functions(totals, arena);
    uint32_t *weights = arena_indexes(arena, analyzer->front->function_count);
    VEC_EACH (section, &overview->sections)
        VEC_EACH (index, &section->functions)
            vec_push(arena, &claims, *index);
    VEC_EACH (position, &order) {
        const Digest *digest = &totals->functions.items[*position];
        weights[digest->index] = MAX(digest->instruction_count, LEAST_DRAWN_WEIGHT);
        vec_push(arena, &claims, digest->index);
    }
    uint32_t room = MAX_DRAWN_INSTRUCTIONS;
    VEC_EACH (index, &claims)
        if (weights[*index] <= room) {
            room -= weights[*index];
            weights[*index] = NO_INDEX;
            vec_push(arena, &chosen, *index);
        }
    return chosen;
}

static void append_summary(Buffer *elements, const char *title)
{
    Chunk summary = {0}, list = {0};
    begin_table(&summary, "report", "title isAnalysis");
    put_text(begin_row(&summary), NULL, title);
    put_flag(&summary.json, NULL, true);
    begin_table(&summary, "modules", "path");
    append_chunk(elements, &summary, "summary");
    begin_table(&list, "analyses", "id");
    put_count(begin_row(&list), NULL, 0);
    append_chunk(elements, &list, "analyses");
}

bool write_analysis_html(const Analyzer *analyzer, const AnalysisOptions *options, FILE *out,
                         Error *err)
{
    (void)err;
    Arena arena = {0};
    Buffer elements = {0};
    Part part = {0, &elements};
    append_summary(&elements, display_text(&arena, basename(analyzer->path)));
    Totals totals = analyze_program(analyzer, NULL, (Outlet){0});
    Overview overview = make_overview(analyzer, &totals, options->top, &arena);
    IndexVec chosen = choose_drawn(analyzer, &totals, &overview, &arena);
    Totals drawn =
        analyze_program(analyzer, &chosen, (Outlet){&part, render_function, take_function});
    append_overview(&part, &overview, &drawn, &arena);
    begin_page(out);
    fwrite(elements.data, 1, elements.size, out);
    end_page(out);
    buffer_free(&elements);
    arena_free(&drawn.arena);
    arena_free(&totals.arena);
    arena_free(&arena);
    return true;
}
