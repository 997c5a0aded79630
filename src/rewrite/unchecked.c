#include "rewrite/unchecked.h"

#include "code/neighbours.h"

typedef struct {
    Program *program;
    IndexVec marked;
    Arena arena;
} Marker;

static bool is_unmarked(const Region *region)
{
    return region && region->may_leave && !region->calls_outside;
}

static void mark(Marker *marker, uint32_t number)
{
    Region *region = &marker->program->regions.items[number];
    if (!is_unmarked(region))
        return;
    region->calls_outside = true;
    vec_push(&marker->arena, &marker->marked, number);
}

static Neighbours list_arrivals(const Program *program, Arena *arena)
{
    Neighbours arrivals = no_neighbours(program, arena);
    VEC_EACH (region, &program->regions)
        for (const Link *link = region->links; link < region->links + region->link_count; link++) {
            const Region *target =
                link_transfers_control(link) ? program_region_at(program, link->target) : NULL;
            if (target && target->may_leave)
                add_neighbour(&arrivals, region_number(program, target),
                              region_number(program, region), link);
        }
    return arrivals;
}

/* Returns, for each family, whether it calls a function that has been marked. */
static bool *spread_marks(Marker *marker)
{
    const Program *program = marker->program;
    bool *calls = arena_array(&marker->arena, bool, program->regions.count);
    if (!marker->marked.count)
        return calls;
    Neighbours arrivals = list_arrivals(program, &marker->arena);
    while (marker->marked.count) {
        uint32_t number = vec_pop(&marker->marked);
        for (const Neighbour *source = neighbour_at(&arrivals, arrivals.first[number]); source;
             source = neighbour_at(&arrivals, source->next))
            if (source->is_call)
                calls[program->regions.items[source->region].family] = true;
            else
                mark(marker, source->region);
    }
    return calls;
}

static bool stays(const Copier *copier, uint32_t number)
{
    return copier->reasons[number] || copier->program.regions.items[number].reason;
}

IndexVec mark_unchecked_functions(Copier *copier)
{
    Program *program = &copier->program;
    Marker marker = {.program = program};
    VEC_EACH (number, &program->functions)
        if (stays(copier, *number))
            mark(&marker, *number);
    const bool *family_calls = spread_marks(&marker);
    IndexVec callers = {0};
    VEC_EACH (number, &program->functions)
        if (family_calls[program->regions.items[*number].family] && !stays(copier, *number))
            vec_push(&copier->arena, &callers, *number);
    arena_free(&marker.arena);
    return callers;
}

bool recopy_unchecked_callers(Copier *copier, Transform *transform, void *context)
{
    IndexVec callers = mark_unchecked_functions(copier);
    copier_copy(copier, &callers, transform, context);
    return callers.count > 0;
}
