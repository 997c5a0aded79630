/* annotation_json.c - an annotated function for scripts. */
#include "report/annotation.h"
#include "report/facts.h"
#include "report/names.h"
#include "report/places.h"

static void put_count_if(JsonWriter *json, const char *key, uint64_t count, bool is_known)
{
    if (is_known)
        put_count(json, key, count);
    else
        put_null(json, key);
}

static void put_frame(JsonWriter *json, const SourceMap *map, const InlineFrame *frame,
                      Arena *arena)
{
    SourcePosition position = frame->position;
    const char *name = frame->function ? frame->function->name : NULL;
    begin_object(json, NULL);
    put_text(json, "function", name ? display_name(arena, name, 0) : NULL);
    put_text(json, "file",
             position.file == NO_INDEX ? NULL
                                       : display_text(arena, map->files.items[position.file]));
    put_count_if(json, "line", position.line, position.line > 0);
    put_count_if(json, "column", position.column, position.column > 0);
    put_count(json, "discriminator", position.discriminator);
    end_object(json);
}

static void put_instruction(JsonWriter *json, const Annotation *annotation,
                            const ListedInstruction *instruction, Arena *arena)
{
    InlineFrame frames[MAX_INLINE_FRAMES];
    uint32_t depth = inline_stack(annotation->lister.source, instruction->source, frames);
    json->line_break = "\n      ";
    begin_object(json, NULL);
    put_address(json, "address", instruction->address);
    put_text(json, "text", instruction->text);
    if (annotation->module->mode == PROFILE_SAMPLE)
        put_count(json, "samples", instruction->samples);
    put_address_or_null(json, "target", instruction->target);
    put_text(json, "target_name",
             display_address(arena, instruction->target_name, instruction->target));
    begin_array(json, "source");
    for (uint32_t level = 0; level < depth; level++)
        put_frame(json, annotation->lister.source, &frames[level], arena);
    end_array(json);
    end_object(json);
}

static void put_edge(JsonWriter *json, const ListedEdge *edge)
{
    begin_object(json, NULL);
    put_count(json, "to", edge->to);
    put_count(json, "count", edge->count);
    if (edge->probability < 0)
        put_null(json, "probability");
    else
        put_real(json, "probability", edge->probability);
    end_object(json);
}

static void put_call(JsonWriter *json, const ListedCall *listed, Arena *arena)
{
    AddressName callee = listed->callee;
    bool is_own = callee.kind == NAME_FUNCTION;
    begin_object(json, NULL);
    put_text(json, "kind", call_kind_name(listed->call.kind));
    put_flag(json, "imported", callee.kind == NAME_IMPORT);
    put_text(json, "callee", is_own || callee.symbol ? display_callee(arena, callee) : NULL);
    put_address_or_null(json, "callee_address", is_own ? callee.start : 0);
    put_count(json, "count", listed->call.count);
    end_object(json);
}

static void put_block(JsonWriter *json, const Annotation *annotation, uint32_t id, Arena *arena)
{
    const Listing *listing = &annotation->listing;
    const ListedBlock *block = &listing->blocks.items[id];
    json->line_break = "\n    ";
    begin_object(json, NULL);
    put_address(json, "address", block->address);
    put_count_if(json, "count", block->count, annotation_has_counts(annotation));
    if (annotation->module->mode == PROFILE_SAMPLE)
        put_count(json, "samples", block->samples);
    put_text(json, "end", listing->has_graph ? block_end_name(block->end) : NULL);
    put_index(json, "loop", listing->nest.innermost[id]);
    begin_array(json, "edges");
    for (uint32_t i = 0; i < block->edge_count; i++)
        put_edge(json, &listing->edges.items[block->first_edge + i]);
    end_array(json);
    begin_array(json, "calls");
    for (uint32_t i = 0; i < block->call_count; i++)
        put_call(json, &listing->calls.items[block->first_call + i], arena);
    end_array(json);
    begin_array(json, "instructions");
    for (uint32_t i = 0; i < block->instruction_count; i++)
        put_instruction(json, annotation,
                        &listing->instructions.items[block->first_instruction + i], arena);
    end_array(json);
    end_object(json);
}

static void put_head(JsonWriter *json, const Annotation *annotation, Arena *arena)
{
    const ProfileFunction *function = annotation->listing.function;
    ProfileMode mode = annotation->module->mode;
    bool has_counts = annotation_has_counts(annotation);
    put_text(json, "function", display_name(arena, function->name, function->address));
    put_text(json, "symbol",
             display_optional(arena, study_symbol(annotation->lister.study,
                                                  annotation->lister.module, function)));
    put_address(json, "address", function->address);
    put_count(json, "size", function->size);
    put_text(json, "module", display_text(arena, annotation->module->path));
    put_text(json, "mode", profile_mode_name(mode));
    put_text(json, "unit", arena_printf(arena, "%ss", cost_unit(mode)));
    put_flag(json, "estimated", counts_are_estimates(mode));
    put_text(json, "reason", display_optional(arena, function->reason));
    put_count_if(json, "cost", annotation->listing.cost, has_counts || mode == PROFILE_SAMPLE);
    put_count_if(json, "calls", function->calls,
                 has_counts && (mode == PROFILE_EXACT || mode == PROFILE_BURST));
}

static void put_rows(JsonWriter *json, const char *key, const Rows *rows)
{
    json->line_break = "\n  ";
    begin_array(json, key);
    VEC_EACH (row, rows)
        put_row(json, row);
    end_array(json);
}

void put_annotation(JsonWriter *json, Annotation *annotation)
{
    Arena scratch = {0};
    begin_object(json, "annotation");
    put_head(json, annotation, &scratch);
    put_rows(json, "lines", &annotation->lines);
    put_rows(json, "loops", &annotation->loops);
    json->line_break = "\n  ";
    begin_array(json, "blocks");
    for (uint32_t id = 0; id < annotation->listing.blocks.count; id++) {
        put_block(json, annotation, id, &scratch);
        arena_reset(&scratch);
    }
    json->line_break = "\n";
    end_array(json);
    end_object(json);
    arena_free(&scratch);
}
