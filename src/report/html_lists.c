/* html_lists.c - the chunks that list modules, functions, calls and files. */
#include "report/facts.h"
#include "report/html_page.h"
#include "report/names.h"
#include "report/places.h"

static void put_module(JsonWriter *row, const PageModule *module, Arena *arena)
{
    const ProfileModule *recorded = module->recorded;
    put_text(row, NULL, display_text(arena, recorded->path));
    put_text(row, NULL, profile_mode_name(recorded->mode));
    put_text(row, NULL, explain_mode(recorded->mode));
    put_flag(row, NULL, module->lister.namer.binary);
    put_flag(row, NULL, module->lister.source);
    put_flag(row, NULL, module->layout.before.count);
    put_counts(row, module->id, module_cost(recorded), module->mode_cost, recorded->runs,
               module->left_in_place);
    const Covered all[] = {module->function_coverage, module->bytes, module->blocks,
                           module->branches, module->lines};
    for (size_t i = 0; i < COUNT(all); i++)
        put_counts(row, all[i].run, all[i].all);
}

static void put_caveat_rows(Chunk *chunk, const PageModule *module)
{
    Caveat caveats[MAX_CAVEATS];
    for (uint32_t i = 0, count = module_caveats(module->recorded, caveats); i < count; i++) {
        JsonWriter *row = begin_row(chunk);
        put_count(row, NULL, module->id);
        put_text(row, NULL, caveats[i].text);
    }
}

void put_summary(Chunk *chunk, const Subject *subject)
{
    const Page *page = subject->page;
    begin_table(chunk, "report", "title hasStacks hasCounted samples codeLimit");
    JsonWriter *row = begin_row(chunk);
    put_text(row, NULL, display_text(subject->scratch, page->options->title));
    put_flag(row, NULL, page->study->profile.frames.count);
    put_flag(row, NULL, page->selection.coverage.has_file);
    put_counts(row, page->stacks.total, MAX_PAGE_INSTRUCTIONS);

    begin_table(chunk, "modules",
                "path mode meaning hasBinary hasDebug hasLayout id cost total runs leftInPlace "
                "functionsRun functions bytesRun bytes blocksRun blocks branchesRun branches "
                "linesRun lines");
    VEC_EACH (module, &page->modules)
        put_module(begin_row(chunk), module, subject->scratch);
    begin_table(chunk, "caveats", "module text");
    VEC_EACH (module, &page->modules)
        put_caveat_rows(chunk, module);
}

static SourcePosition definition_of(const SourceMap *map, uint64_t entry)
{
    InlineFrame frames[MAX_INLINE_FRAMES];
    uint32_t count = inline_stack(map, map ? source_row_at(map, entry) : NULL, frames);
    if (count == 0)
        return (SourcePosition){.file = NO_INDEX};
    const DebugFunction *function = frames[count - 1].function;
    return function && function->file != NO_INDEX && function->line
               ? (SourcePosition){.file = function->file, .line = function->line}
               : frames[count - 1].position;
}

static void put_function(JsonWriter *row, const PageFunction *function, const Subject *subject)
{
    const ProfileFunction *recorded = function->recorded;
    const ProfileMode mode = subject->module->recorded->mode;
    SourcePosition definition = definition_of(subject->module->lister.source, recorded->address);
    put_address(row, NULL, recorded->address);
    put_text(row, NULL, display_name(subject->scratch, recorded->name, recorded->address));
    put_text(row, NULL, display_optional(subject->scratch, recorded->reason));
    put_text(row, NULL, recorded->reason ? explain_reason(recorded->reason) : NULL);
    put_index(row, NULL, definition.file);
    put_counts(row, definition.line, recorded->size,
               function->has_run ? function_cost(recorded) : 0,
               mode == PROFILE_SAMPLE ? 0 : recorded->calls, function->inclusive,
               function->blocks.run, function->blocks.all);
}

static void put_functions(Chunk *chunk, const Subject *subject, bool have_run)
{
    begin_table(chunk, "functions",
                "address name reason explanation file line size cost calls inclusive blocksRun "
                "blocks");
    VEC_EACH (function, &subject->module->functions)
        if (function->has_run == have_run) {
            put_function(begin_row(chunk), function, subject);
            arena_reset(subject->scratch);
        }
}

void put_functions_that_ran(Chunk *chunk, const Subject *subject)
{
    put_functions(chunk, subject, true);
}

void put_other_functions(Chunk *chunk, const Subject *subject)
{
    put_functions(chunk, subject, false);
}

/* The page has the names of functions already. */
static void put_call(JsonWriter *row, const CallEdge *call, Arena *arena)
{
    bool is_function = call->callee.kind == NAME_FUNCTION;
    put_count(row, NULL, call->caller_module);
    put_address(row, NULL, call->caller->address);
    put_index(row, NULL, call->callee_module);
    put_address_or_null(row, NULL, is_function ? call->callee.start : 0);
    put_text(row, NULL, is_function ? NULL : display_callee(arena, call->callee));
    put_count(row, NULL, call->count);
}

void put_calls(Chunk *chunk, const Subject *subject)
{
    const PageModule *module = subject->module;
    begin_table(chunk, "calls", "callerModule caller calleeModule callee name count");
    if (module->recorded->mode == PROFILE_SAMPLE) {
        VEC_EACH (call, &subject->page->sampled_calls)
            if (call->caller_module == module->id || call->callee_module == module->id)
                put_call(begin_row(chunk), call, subject->scratch);
        return;
    }
    VEC_EACH (function, &module->lister.graphs->functions) {
        CallEdges calls = {0};
        add_counted_calls(&calls, subject->namer, module->id, function, subject->scratch,
                          subject->scratch);
        VEC_EACH (call, &calls)
            put_call(begin_row(chunk), call, subject->scratch);
        arena_reset(subject->scratch);
    }
}

void put_files(Chunk *chunk, const Subject *subject)
{
    const PageModule *module = subject->module;
    begin_table(chunk, "files", "path hasText id linesRun lines cost");
    for (uint32_t i = 0; i < module->files.count; i++) {
        const PageFile *file = &module->files.items[i];
        JsonWriter *row = begin_row(chunk);
        put_text(row, NULL, display_text(subject->scratch, module->lister.source->files.items[i]));
        put_flag(row, NULL, file->text.path);
        put_counts(row, i, file->lines.run, file->lines.all, file->cost);
    }
}
