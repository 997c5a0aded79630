/* modules.c - targets that take an ELF file. Each has other sections of it changed. */
#include <fnmatch.h>
#include <paths.h>
#include <string.h>

#include "debug/probes.h"
#include "debug/signature.h"
#include "debug/source_map.h"
#include "elf/exceptions.h"
#include "elf/expressions.h"
#include "elf/mark_variables.h"
#include "fuzz.h"
#include "host/object.h"
#include "install/file.h"
#include "live/facts.h"
#include "live/sample_frames.h"
#include "passes/registry.h"
#include "report/analysis_output.h"
#include "rewrite/describer.h"
#include "rewrite/marks.h"
#include "rewrite/rewrite.h"

/* A byte of padding in the header says what is done with the file. */
enum { CHOICE_OFFSET = EI_NIDENT - 1, CHOICE_ODDS = 16 };
enum { MAX_PARTS = 64, TOOL_ADDRESS = 0x70000000 };

typedef void Job(const Module *module, Arena *arena);

static bool is_named(const char *name, const char *patterns)
{
    for (size_t length; *patterns; patterns += length + (patterns[length] == ' ')) {
        char pattern[64];
        length = strcspn(patterns, " ");
        snprintf(pattern, sizeof pattern, "%.*s", (int)length, patterns);
        if (fnmatch(pattern, name, 0) == 0)
            return true;
    }
    return false;
}

static uint32_t list_parts(const Module *module, const char *sections, Bytes parts[MAX_PARTS])
{
    uint32_t count = 0;
    if (is_named("headers", sections)) {
        parts[count++] = (Bytes){module->file.data, sizeof(Elf64_Ehdr)};
        parts[count++] = (Bytes){module->file.data + module->header->e_phoff,
                                 module->segments.count * sizeof(Elf64_Phdr)};
        parts[count] = (Bytes){module->file.data + module->header->e_shoff,
                               module->sections.count * sizeof(Elf64_Shdr)};
        count += parts[count].size > 0;
    }
    VEC_EACH (section, &module->sections) {
        Bytes bytes = module_section_bytes(module, section);
        if (count < MAX_PARTS && bytes.size &&
            is_named(module_section_name(module, section), sections))
            parts[count++] = bytes;
    }
    return count;
}

/* Keeps every size, and so every offset. Half the time only a few bytes are on offer, so that
 * libFuzzer does not shift a whole table. */
static void mutate_module(Mutant *mutant, const char *sections)
{
    Module module;
    Error ignored;
    Bytes parts[MAX_PARTS], part = {mutant->data, mutant->size};
    if (module_open_bytes(&module, "", part, &ignored)) {
        uint32_t count = list_parts(&module, sections, parts);
        part = count ? parts[mutant_random(mutant, count)] : part;
        if (mutant_random(mutant, CHOICE_ODDS) == 0)
            part = (Bytes){mutant->data + CHOICE_OFFSET, 1};
        module_close(&module);
    }
    if (part.size && mutant_random(mutant, 2)) {
        size_t start = mutant_random(mutant, part.size) & ~(size_t)7;
        size_t size = (size_t)8 << mutant_random(mutant, 3);
        part = (Bytes){part.data + start, MIN(part.size - start, size)};
    }
    if (part.size)
        LLVMFuzzerMutate((uint8_t *)part.data, part.size, part.size);
}

static void install(const Module *module, Overlay *overlay)
{
    Error ignored;
    install_file(module, overlay, _PATH_DEVNULL, NULL, &ignored);
    arena_free(&overlay->arena);
}

static void instrument(const Module *module, Arena *arena)
{
    (void)arena;
    InstrumentOptions options = {.mode = PROFILE_EXACT, .path = module->path};
    Overlay overlay;
    RewriteSummary summary;
    Error ignored;
    if (instrument_module(module, &options, &overlay, &summary, &ignored))
        install(module, &overlay);
}

static void invent_counts(void *context, uint32_t index, Function *function,
                          ProfileFunction *description)
{
    (void)context, (void)function;
    static const uint64_t counts[] = {0, 1, 100, 100000, 100000};
    description->calls = 1000;
    VEC_EACH (edge, &description->edges) {
        edge->count = counts[(index + edge->from + 3 * edge->to) % COUNT(counts)];
        description->blocks.items[edge->to].count += edge->count;
    }
    description->blocks.items[0].count += description->calls;
}

static void optimize(const Module *module, Arena *arena)
{
    Describer describer;
    Error err;
    if (!describer_open(&describer, module, arena, &err))
        return;
    IndexVec all = {0};
    for (uint32_t i = 0; i < describer.module.functions.count; i++)
        vec_push(arena, &all, i);
    describer.module.mode = PROFILE_EXACT;
    describer_draw(&describer, &all, invent_counts, NULL);
    describer_close(&describer);

    Pipeline pipeline;
    require(parse_pipeline("all", &pipeline, &err), &err);
    pipeline.limit = UINT64_MAX;
    Overlay overlay;
    RewriteSummary summary;
    if (optimize_module(&(Profile){.modules = {&describer.module, 1, 1}}, module, &describer.module,
                        (OptimizeOptions){.pipeline = &pipeline}, &overlay, &summary, &err))
        install(module, &overlay);
}

static void convert_marks(const Module *module, Arena *arena)
{
    (void)arena;
    Overlay overlay;
    MarksSummary summary;
    Error ignored;
    if (!convert_module_marks(module, &overlay, &summary, &ignored))
        return;
    if (summary.converted_count)
        install(module, &overlay);
    else
        arena_free(&overlay.arena);
}

/* What `hone record` reads of a module that it does not rewrite. */
static void follow(const Module *module, Arena *arena)
{
    ModuleFacts facts;
    module_facts(module, &facts);
    FrameFinder finder = frame_finder(module, arena);
    Arena scratch = {0};
    VEC_EACH (function, &module->functions)
        frame_facts_at(&finder, function->address + function->size / 2, &scratch);
    arena_free(&scratch);
}

static void analyze(const Module *module, Arena *arena)
{
    Error err;
    FrontOptions options = {module->path, model_load("simple", arena, &err), .wants_texts = true};
    Front *front = open_front(machine_code_front, &options, &err);
    if (!front)
        return;
    write_analysis_json(&(Analyzer){.path = module->path, .model = options.model, .front = front},
                        &(AnalysisOptions){0}, nowhere(), &err);
    front->close(front);
}

static void map_source(const Module *module, Arena *arena)
{
    SourceMap source;
    ProbeMap probes;
    Error ignored;
    bool has_source = source_map_read(&source, &(Search){0}, module, NULL, &ignored);
    if (module_has_pseudo_probes(module))
        probe_map_read(&probes, module, has_source ? &source : NULL, arena, &ignored);
    source_map_free(&source);
}

static void read_tables(const Module *module, Arena *arena)
{
    ModuleFacts facts;
    MarkVariables variables;
    uint8_t identity[MODULE_IDENTITY_BYTES];
    module_facts(module, &facts);
    module_identity(module, identity);
    find_mark_variables(module, arena, &variables, &(Error){0});
}

/* This and the next hold the readers to what their headers promise. */
static void read_rows(const Module *module, const UnwindEntry *entry, Arena *arena)
{
    FrameRowVec rows = {0};
    unwind_first_row(module, entry, &(FrameRow){0});
    if (!unwind_rows(module, entry, arena, &rows))
        return;
    require(rows.count && rows.items[0].address == entry->range.start,
            &(Error){"no row starts the entry"});
    VEC_EACH (row, &rows) {
        require(row == rows.items || row[-1].address < row->address,
                &(Error){"rows are out of order"});
        row_inputs(module, row);
    }
}

static void read_call_sites(const Module *module, const UnwindEntry *entry, Handlers *handlers,
                            Arena *arena)
{
    CallSiteVec sites = {0};
    if (!exceptions_read(module, entry, arena, &sites, handlers))
        return;
    VEC_EACH (site, &sites)
        require((site == sites.items || site[-1].range.end <= site->range.start) &&
                    site->action <= handlers->actions.count,
                &(Error){"a call site is out of order, or its action is missing"});
}

static void read_frames(const Module *module, Arena *arena)
{
    UnwindTable table;
    Handlers handlers = {0};
    if (!unwind_read(module, arena, &table, &(Error){0}))
        return;
    VEC_EACH (entry, &table.entries) {
        require(module_is_code(module, entry->range) &&
                    (entry == table.entries.items || entry[-1].range.end <= entry->range.start),
                &(Error){"an entry lies outside the code, or overlaps another"});
        read_rows(module, entry, arena);
        if (entry->exception_table)
            read_call_sites(module, entry, &handlers, arena);
    }
}

static void run_one_of(Job *const *jobs, size_t count, Bytes input, Arena *arena)
{
    Module module;
    Error ignored;
    if (!module_open_bytes(&module, as_file(input), input, &ignored))
        return;
    jobs[input.data[CHOICE_OFFSET] % count](&module, arena);
    module_close(&module);
}

/* Without a file and without rewriting, these are far quicker. */
static void run_reader(Job *job, Bytes input, Arena *arena)
{
    Module module;
    if (!module_open_bytes(&module, "", input, &(Error){0}))
        return;
    job(&module, arena);
    module_close(&module);
}

static void run_elf(Bytes input, Arena *arena)
{
    run_reader(read_tables, input, arena);
}

static void run_frames(Bytes input, Arena *arena)
{
    run_reader(read_frames, input, arena);
}

static void run_module(Bytes input, Arena *arena)
{
    static Job *const jobs[] = {instrument, optimize, follow, convert_marks};
    run_one_of(jobs, COUNT(jobs), input, arena);
}

static void run_code(Bytes input, Arena *arena)
{
    static Job *const jobs[] = {instrument, optimize, analyze, convert_marks};
    run_one_of(jobs, COUNT(jobs), input, arena);
}

static void run_dwarf(Bytes input, Arena *arena)
{
    static Job *const jobs[] = {map_source, optimize, instrument};
    run_one_of(jobs, COUNT(jobs), input, arena);
}

static void run_tool(Bytes input, Arena *arena)
{
    ToolObject object;
    Signature signature;
    Error ignored;
    if (!object_open(&object, input, arena, &ignored))
        return;
    const ObjectSymbols *symbols = &object.all_symbols;
    const Elf64_Sym *symbol =
        symbols->count ? &symbols->items[input.data[CHOICE_OFFSET] % symbols->count] : NULL;
    if (symbol)
        signature_read(input, symbol->st_value, object_symbol_name(symbols, symbol), arena,
                       &signature);
    object_move(&object, TOOL_ADDRESS);
    object_find_symbol(&object, "hone_tool");
    object_name_at(&object, TOOL_ADDRESS + PAGE_BYTES);
    object_dynamic_value(&object, DT_INIT);
}

static const char LOADER_PARTS[] =
    "headers .dyn* .*hash .gnu.version* .rel* .note* .*tab .*_array .got* .data .gnu_debuglink";

const Target MODULE_TARGETS[] = {
    {"elf", run_elf, mutate_module, LOADER_PARTS},
    {"frames", run_frames, mutate_module, ".eh_frame*"},
    {"handlers", run_frames, mutate_module, ".gcc_except_table"},
    {"module", run_module, mutate_module, LOADER_PARTS},
    {"unwind", run_module, mutate_module, ".eh_frame* .gcc_except_table"},
    {"code", run_code, mutate_module, ".text .rodata .plt .data.rel.ro"},
    {"dwarf", run_dwarf, mutate_module, ".debug_* .pseudo_probe*"},
    {"tool", run_tool, mutate_module, "headers .dyn* .rel* .symtab .debug_info .debug_abbrev"},
    {0}};
