#include "report/annotation.h"

#include "report/facts.h"
#include "report/names.h"
#include "report/places.h"
#include "report/ranking.h"

bool annotation_has_counts(const Annotation *annotation)
{
    const Listing *listing = &annotation->listing;
    return listing->has_graph ||
           (!listing->function->reason && annotation->module->mode != PROFILE_SAMPLE);
}

static void describe_line(const Annotation *annotation, const ExcerptLine *line, Row *row)
{
    ProfileMode mode = annotation->module->mode;
    bool is_unknown =
        !line->has_code || (mode != PROFILE_SAMPLE && !annotation_has_counts(annotation));
    add_share(row, "share", "share", line->total_cost, annotation->listing.cost)->is_unknown =
        is_unknown;
    Field *cost = add_count(row, "cost", cost_heading(mode), line->total_cost);
    cost->is_unknown = is_unknown;
    cost->is_estimate = mode == PROFILE_BURST;
    add_count(row, "own_cost", NULL, line->own_cost)->is_unknown = is_unknown;
    Field *count = add_count(row, "count", mode == PROFILE_COVER ? "ran" : "count", line->count);
    count->is_unknown = !line->has_count;
    count->is_estimate = counts_are_estimates(mode);
    add_text(row, "file", NULL,
             display_text(row->arena, annotation->lister.source->files.items[line->file]));
    add_number(row, "line", "line", line->line);
    add_text(row, "text", "source", line->text ? display_source(row->arena, line->text) : NULL);
}

static void describe_parts(Annotation *annotation)
{
    Arena *arena = &annotation->arena;
    const Listing *listing = &annotation->listing;
    VEC_EACH (line, &annotation->excerpts) {
        vec_push(arena, &annotation->lines, (Row){.arena = arena});
        describe_line(annotation, line, &vec_last(&annotation->lines));
    }
    VEC_EACH (loop, &listing->nest.loops) {
        Row row = {.arena = arena};
        add_share(&row, "share", "share", loop->total_cost, listing->cost);
        describe_loop(loop, listing->function, annotation->module->mode, annotation->lister.source,
                      &row);
        add_count(&row, "parent", NULL, loop->parent)->is_unknown = loop->parent == NO_INDEX;
        vec_push(arena, &annotation->loops, row);
    }
}

void annotation_open(Annotation *annotation, Study *study, FoundFunction found)
{
    *annotation = (Annotation){.module = &study->profile.modules.items[found.module],
                               .sources.search = &study->search};
    lister_open(&annotation->lister, study, found.module,
                function_cost(found.function) ? CODE_THAT_RAN : ALL_CODE);
    annotation->listing = list_function(&annotation->lister, found.function, &annotation->arena);
    annotation->excerpts = excerpt_source(&annotation->lister, &annotation->listing,
                                          &annotation->sources, &annotation->arena);
    describe_parts(annotation);
}

void annotation_close(Annotation *annotation)
{
    lister_close(&annotation->lister);
    arena_free(&annotation->sources.arena);
    arena_free(&annotation->arena);
}
