/* html_code.c - the chunks with one function's code, and with one file's source. */
#include "base/map.h"
#include "report/facts.h"
#include "report/html_page.h"
#include "report/names.h"
#include "report/places.h"

typedef struct {
    Chunk *chunk;
    const Lister *lister;
    Listing listing;
    IndexVec scopes; /* those of the SourceMap that the function uses */
    IndexMap scope_numbers;
    uint64_t previous; /* most addresses are given as a step from it, which compresses well */
    Arena *arena;
} Code;

static uint32_t number_scope(Code *code, uint32_t scope)
{
    if (scope == NO_INDEX)
        return NO_INDEX;
    if (map_get(&code->scope_numbers, scope) == NO_INDEX) {
        map_put(code->arena, &code->scope_numbers, scope, code->scopes.count);
        vec_push(code->arena, &code->scopes, scope);
    }
    return map_get(&code->scope_numbers, scope);
}

/* The entry of the function that the page can link to, or 0. */
static uint64_t linked_entry(const Code *code, AddressName name)
{
    return name.kind == NAME_FUNCTION && function_with_entry(code->lister->graphs, name.start)
               ? name.start
               : 0;
}

static void put_instruction(Code *code, const ListedInstruction *instruction, uint32_t block)
{
    JsonWriter *row = begin_row(code->chunk);
    const SourceRow *source = instruction->source;
    AddressName name = instruction->target_name;
    if (name.start == code->listing.function->address && instruction->target != name.start)
        name = (AddressName){0};
    if (code->previous && instruction->address - code->previous <= UINT8_MAX)
        put_count(row, NULL, instruction->address - code->previous);
    else
        put_address(row, NULL, instruction->address);
    code->previous = instruction->address;
    put_text(row, NULL, instruction->text);
    put_index(row, NULL, code->listing.has_graph ? block : NO_INDEX);
    put_count(row, NULL, instruction->samples);
    put_index(row, NULL, source ? source->position.file : NO_INDEX);
    put_count(row, NULL, source ? source->position.line : 0);
    put_index(row, NULL, number_scope(code, source ? source->scope : NO_INDEX));
    put_text(row, NULL, display_address(code->arena, name, instruction->target));
    put_address_or_null(row, NULL, linked_entry(code, name));
}

static void put_instructions(Code *code)
{
    const Listing *listing = &code->listing;
    begin_table(code->chunk, "instructions",
                "address text block samples file line scope name callee");
    for (uint32_t i = 0; i < listing->blocks.count; i++) {
        const ListedBlock *block = &listing->blocks.items[listing->order[i]];
        for (uint32_t j = 0; j < block->instruction_count; j++)
            put_instruction(code, &listing->instructions.items[block->first_instruction + j],
                            listing->order[i]);
    }
}

static void put_graph(Code *code)
{
    begin_table(code->chunk, "blocks", "address end isEntry count");
    VEC_EACH (block, &code->listing.function->blocks) {
        JsonWriter *row = begin_row(code->chunk);
        put_address(row, NULL, block->address);
        put_text(row, NULL, block_end_name(block->end));
        put_flag(row, NULL, block->is_entry);
        put_count(row, NULL, block->count);
    }
    begin_table(code->chunk, "edges", "from to count");
    VEC_EACH (edge, &code->listing.edges)
        put_counts(begin_row(code->chunk), edge->from, edge->to, edge->count);
}

static void put_indirect_targets(Code *code)
{
    begin_table(code->chunk, "targets", "name block count");
    VEC_EACH (listed, &code->listing.calls)
        if (call_is_indirect(listed->call.kind)) {
            JsonWriter *row = begin_row(code->chunk);
            put_text(row, NULL, display_callee(code->arena, listed->callee));
            put_counts(row, listed->call.block, listed->call.count);
        }
}

/* Callers join the list as it is written. */
static void put_scopes(Code *code)
{
    const SourceMap *map = code->lister->source;
    begin_table(code->chunk, "scopes", "name file line caller");
    for (uint32_t i = 0; i < code->scopes.count; i++) {
        const SourceScope *scope = &map->scopes.items[code->scopes.items[i]];
        JsonWriter *row = begin_row(code->chunk);
        put_text(
            row, NULL,
            display_name(code->arena, map->functions.items[scope->function].name, scope->entry));
        put_index(row, NULL, scope->call.file);
        put_count(row, NULL, scope->call.line);
        put_index(row, NULL, number_scope(code, scope->caller));
    }
}

void put_code(Chunk *chunk, const Subject *subject)
{
    /* The namer is all that listing changes, and this thread has its own. */
    Lister lister = subject->module->lister;
    lister.namer = *subject->namer;
    const ProfileFunction *function = subject->module->functions.items[subject->index].recorded;
    Code code = {chunk, &lister, list_function(&lister, function, subject->scratch),
                 .arena = subject->scratch};
    *subject->namer = lister.namer;
    put_instructions(&code);
    put_graph(&code);
    put_indirect_targets(&code);
    put_scopes(&code);
}

void put_source(Chunk *chunk, const Subject *subject)
{
    const PageFile *file = &subject->module->files.items[subject->index];
    begin_table(chunk, "text", "text");
    VEC_EACH (line, &file->text.lines)
        put_text(begin_row(chunk), NULL, display_source(subject->scratch, *line));
    begin_table(chunk, "counts", "line count cost");
    for (const LineCount *count = file->counts; count != file->counts + file->lines.all; count++)
        put_counts(begin_row(chunk), count->line, count->count, count->cost);
}
