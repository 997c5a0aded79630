#include "report/html_page.h"

#include <string.h>

#include "profile/counts.h"
#include "report/facts.h"
#include "report/html_analysis.h"

/* A function takes room in the page even if it has no instructions. */
enum { LEAST_FUNCTION_WEIGHT = 30, TYPICAL_INSTRUCTION_BYTES = 4 };

/* Something that wants room in the page. */
typedef struct {
    double heat;
    uint32_t order;
    PageModule *module; /* NULL for a file that `hone cc` counted */
    uint32_t index;
} Claim;

typedef VEC(Claim) Claims;

static void cover(Covered *covered, uint64_t amount, bool has_run)
{
    covered->all = count_sum(covered->all, amount);
    covered->run = count_sum(covered->run, has_run ? amount : 0);
}

static bool was_seen(const PageModule *module, const ProfileBlock *block)
{
    const Evidence *samples = &module->lister.samples;
    if (module->recorded->mode != PROFILE_SAMPLE)
        return block->count > 0;
    return evidence_samples_in(samples, (AddressRange){block->address, profile_block_end(block)}) ||
           evidence_runs_at(samples, block->address);
}

/* Inference gives a little flow to much that never ran, so only what was seen counts. */
static void cover_graph(PageModule *module, PageFunction *function)
{
    bool is_sampled = module->recorded->mode == PROFILE_SAMPLE;
    const ProfileFunction *graph = is_sampled ? function->drawn : function->recorded;
    VEC_EACH (block, &graph->blocks) {
        bool is_seen = was_seen(module, block);
        cover(&function->blocks, block->instruction_count > 0, is_seen);
        cover(&module->blocks, block->instruction_count > 0, is_seen);
        cover(&module->bytes, profile_block_end(block) - block->address, is_seen);
    }
    if (!is_sampled)
        VEC_EACH (edge, &graph->edges)
            cover(&module->branches, graph->blocks.items[edge->from].end == PROFILE_END_BRANCH,
                  edge->count > 0);
}

static void add_function(Page *page, PageModule *module, const ProfileFunction *recorded,
                         uint64_t inclusive)
{
    const ProfileFunction *drawn = function_with_entry(module->lister.graphs, recorded->address);
    PageFunction function = {recorded, drawn ? drawn : recorded, .inclusive = inclusive};
    function.has_run =
        function_with_entry(module->recorded, recorded->address) &&
        (function_cost(recorded) || recorded->calls || recorded->ranges.count || inclusive);
    module->left_in_place += recorded->reason != NULL;
    if (function.has_run || !recorded->reason)
        cover(&module->function_coverage, 1, function.has_run);
    if (function.has_run)
        cover_graph(module, &function);
    else if (!recorded->reason)
        cover(&module->bytes, recorded->size, false);
    vec_push(&page->arena, &module->functions, function);
}

/* Samples name only the functions that they hit, so the others come from the binary. */
static void gather_functions(Page *page, PageModule *module)
{
    const ProfileModule *recorded = module->recorded, *graphs = module->lister.graphs;
    for (uint32_t i = 0; i < recorded->functions.count; i++)
        add_function(page, module, &recorded->functions.items[i],
                     page->stacks.inclusive[module->id][i]);
    if (graphs != recorded)
        VEC_EACH (function, &graphs->functions)
            if (!function_with_entry(recorded, function->address))
                add_function(page, module, function, 0);
}

static void gather_files(Page *page, PageModule *module)
{
    if (!module->lister.source)
        return;
    module->files.count = module->lister.source->files.count;
    module->files.items = arena_array(&page->arena, PageFile, module->files.count);
    LineCounts counts = count_lines(page->study, module->id, ALL_CODE, &page->arena);
    VEC_EACH (count, &counts) {
        PageFile *file = &module->files.items[count->file];
        file->counts = file->counts ? file->counts : count;
        file->cost = count_sum(file->cost, count->cost);
        bool is_seen = count->cost || (count->count && module->recorded->mode != PROFILE_SAMPLE);
        cover(&file->lines, 1, is_seen);
        cover(&module->lines, 1, is_seen);
    }
}

static int compare_modules(const void *left, const void *right)
{
    const PageModule *a = left, *b = right;
    int order = compare_numbers(module_cost(b->recorded), module_cost(a->recorded));
    return order ? order : compare_numbers(a->id, b->id);
}

static void list_modules(Page *page)
{
    const Profile *profile = &page->study->profile;
    uint64_t mode_costs[PROFILE_SAMPLE + 1] = {0};
    VEC_EACH (recorded, &profile->modules)
        mode_costs[recorded->mode] = count_sum(mode_costs[recorded->mode], module_cost(recorded));
    VEC_EACH (recorded, &profile->modules)
        if (is_module_selected(&page->selection, recorded))
            vec_push(&page->arena, &page->modules,
                     (PageModule){.id = recorded - profile->modules.items,
                                  .recorded = recorded,
                                  .mode_cost = mode_costs[recorded->mode]});
    vec_sort(&page->modules, compare_modules);
}

static void add_claim(Page *page, Claims *claims, PageModule *module, uint32_t index, double heat)
{
    vec_push(&page->arena, claims, (Claim){heat, claims->count, module, index});
}

static int compare_claims(const void *left, const void *right)
{
    const Claim *a = left, *b = right;
    return a->heat != b->heat ? (a->heat > b->heat ? -1 : 1) : compare_numbers(a->order, b->order);
}

static uint64_t weight_of(const ProfileFunction *function)
{
    uint64_t weight = function->blocks.count ? 0 : function->size / TYPICAL_INSTRUCTION_BYTES;
    VEC_EACH (block, &function->blocks)
        weight += MAX(block->instruction_count, 1);
    return MAX(weight, LEAST_FUNCTION_WEIGHT);
}

static void claim_functions(Page *page, PageModule *module, Claims *claims)
{
    VEC_EACH (function, &module->functions) {
        bool is_named = page->options->functions.count &&
                        is_function_selected(&page->selection, module->id, function->recorded);
        double share = share_of(function_cost(function->recorded), module->mode_cost);
        if (is_named || function->has_run)
            add_claim(page, claims, module, function - module->functions.items, is_named + share);
    }
}

static void choose_code(Page *page)
{
    Claims claims = {0};
    VEC_EACH (module, &page->modules)
        claim_functions(page, module, &claims);
    vec_sort(&claims, compare_claims);
    uint64_t room = MAX_PAGE_INSTRUCTIONS;
    VEC_EACH (claim, &claims) {
        PageFunction *function = &claim->module->functions.items[claim->index];
        uint64_t weight = weight_of(function->drawn);
        function->has_code = weight <= room;
        room -= function->has_code ? weight : 0;
    }
}

static uint64_t text_size(const SourceText *text)
{
    uint64_t size = 0;
    VEC_EACH (line, &text->lines)
        size += strlen(*line) + 1;
    return size;
}

static const SourceText *read_claimed_text(Page *page, const Claim *claim)
{
    const Search *search = &page->study->search;
    if (!claim->module) {
        const CoveredFile *file = &page->selection.coverage.files.items[claim->index];
        page->counted_texts[claim->index] = summed_file_text(file->source, search, &page->arena);
        return &page->counted_texts[claim->index];
    }
    SourceText *text = &claim->module->files.items[claim->index].text;
    if (!source_text_read(text, search, claim->module->lister.source->files.items[claim->index],
                          &page->arena))
        *text = (SourceText){0};
    return text;
}

/* The file that fills the page is the last, and is kept whole. */
static void choose_sources(Page *page)
{
    Claims claims = {0};
    VEC_EACH (module, &page->modules)
        VEC_EACH (file, &module->files)
            if (file->lines.all)
                add_claim(page, &claims, module, file - module->files.items,
                          share_of(file->cost, module->mode_cost));
    const Coverage *coverage = &page->selection.coverage;
    page->counted_texts = arena_array(&page->arena, SourceText, coverage->files.count);
    for (uint32_t i = 0; i < coverage->files.count; i++)
        add_claim(page, &claims, NULL, i,
                  share_of(coverage->files.items[i].totals.cost, coverage->totals.cost));
    vec_sort(&claims, compare_claims);
    uint64_t size = 0;
    for (uint32_t i = 0; i < claims.count && size < MAX_PAGE_SOURCE_BYTES; i++)
        size += text_size(read_claimed_text(page, &claims.items[i]));
}

static bool check_options(Page *page, Error *err)
{
    OptimizedFile *optimized = &page->optimized;
    const PageOptions *options = page->options;
    if (!select_functions(&page->selection, page->study, options->modules, options->functions,
                          &page->arena, err))
        return false;
    if (!page->selection.has_match)
        return error_set(err, "no function matches --function '%s'", options->functions.items[0]);
    if (!options->optimized)
        return true;
    if (!optimized_read(optimized, options->optimized, &page->arena, err))
        return false;
    const ProfileModule *original = profile_find_module(&page->study->profile, optimized->identity);
    return (original && is_module_selected(&page->selection, original)) ||
           error_set(err, "%s: was not made from any module of the report", options->optimized);
}

static void gather_code_and_source(Page *page)
{
    VEC_EACH (module, &page->modules) {
        lister_open(&module->lister, page->study, module->id, ALL_CODE);
        for (uint32_t i = 0; i < MAX_WORKERS; i++)
            module->namers[i] =
                (Namer){.module = module->lister.graphs, .binary = module->lister.namer.binary};
        gather_functions(page, module);
        gather_files(page, module);
    }
    choose_code(page);
    choose_sources(page);
}

/* Only the first uses the study and the page's arena. */
static void (*const GATHERERS[])(Page *) = {gather_code_and_source, lay_out_and_analyze};

static void gather_part(void *page, uint32_t worker, uint32_t part)
{
    (void)worker;
    GATHERERS[part](page);
}

bool page_gather(Page *page, Study *study, const PageOptions *options, Error *err)
{
    *page = (Page){.study = study, .options = options};
    if (!check_options(page, err))
        return false;
    page->stacks = stacks_study(&study->profile, &page->arena);
    page->sampled_calls = find_sampled_calls(&study->profile, &page->stacks, &page->arena);
    list_modules(page);
    VEC_EACH (module, &page->modules)
        module->layout_input = (LayoutInput){&study->profile, module->recorded,
                                             study_graphs(study, module->id, CODE_THAT_RAN),
                                             study_binary(study, module->id)};
    parallel_for_long(COUNT(GATHERERS), gather_part, page);
    return true;
}

void page_close(Page *page)
{
    VEC_EACH (module, &page->modules) {
        lister_close(&module->lister);
        for (uint32_t i = 0; i < MAX_WORKERS; i++)
            namer_free(&module->namers[i]);
    }
    buffer_free(&page->analyses);
    arena_free(&page->layout_arena);
    arena_free(&page->arena);
}
