/* debug_units.c - goes through one unit, and finds the entries that are affected. */
#include "install/debug_units.h"

typedef struct {
    UnitJob *job;
    Members found;
    IndexVec moved;     /* the functions whose entries lie in the unit's code */
    IndexMap described; /* those of them that are among the members: 1, or 0 if not yet */
    IndexVec enclosing; /* the namespace at each depth */
} UnitSurvey;

/* Replaces `found` by the moved functions that start in the ranges that were just read. */
static void find_moved(UnitJob *job, IndexVec *found)
{
    const MovedVec *moved = &job->input->moved;
    found->count = 0;
    VEC_EACH (item, &job->list) {
        if (!is_linked_code(job->input->module, item->range.start))
            continue;
        for (uint32_t i = vec_count_below(moved, item->range.start);
             i < moved->count && moved->items[i].entry < item->range.end &&
             found->count < moved->count;
             i++)
            vec_push(job->unit.arena, found, i);
    }
    unit_spend(&job->unit, found->count);
}

static void add_function(UnitSurvey *survey, uint32_t moved, uint64_t offset, uint32_t namespace)
{
    Arena *arena = survey->job->unit.arena;
    if (map_get(&survey->described, moved) != 0)
        return;
    map_put(arena, &survey->described, moved, 1);
    vec_push(arena, &survey->found.members, (Member){offset, namespace, moved});
}

/* In the twin's code its name would otherwise stand for any unit's variable of that name. */
static bool is_static_variable(const UnitSurvey *survey, const Entry *entry, uint32_t namespace)
{
    uint32_t depth = namespace == NO_INDEX ? 0 : survey->found.namespaces.items[namespace].depth;
    return survey->enclosing.count == depth + 1 && entry_attribute(entry, DW_AT_name) &&
           entry_attribute(entry, DW_AT_location) && !entry_attribute(entry, DW_AT_external);
}

/* Returns the namespace of the entry's children. */
static uint32_t visit(UnitSurvey *survey, const Entry *entry, uint32_t namespace, IndexVec *scratch)
{
    UnitJob *job = survey->job;
    Members *found = &survey->found;
    switch (entry->tag) {
    case DW_TAG_namespace:
    case DW_TAG_module:
        vec_push(job->unit.arena, &found->namespaces,
                 (Namespace){entry->offset, namespace, survey->enclosing.count});
        return found->namespaces.count - 1;
    case DW_TAG_subprogram:
        read_code_ranges(&job->unit, entry, &job->list);
        find_moved(job, scratch);
        VEC_EACH (moved, scratch)
            add_function(survey, *moved, entry->offset, namespace);
        break;
    case DW_TAG_variable:
        if (is_static_variable(survey, entry, namespace))
            vec_push(job->unit.arena, &found->members,
                     (Member){entry->offset, namespace, NO_INDEX});
        break;
    case DW_TAG_inlined_subroutine:
    case DW_TAG_lexical_block:
    case DW_TAG_label:
        clear_scope_from_patches(job, entry);
        break;
    default:
        break;
    }
    return namespace;
}

static void visit_all(UnitSurvey *survey)
{
    DwarfUnit *unit = &survey->job->unit;
    Entry entry = {0};
    IndexVec scratch = {0};
    if (unit->root.has_children)
        vec_push(unit->arena, &survey->enclosing, NO_INDEX);
    while (survey->enclosing.count && reader_remaining(&unit->reader) && !unit->reader.failed) {
        unit_read_entry(unit, &entry);
        uint32_t inner = visit(survey, &entry, vec_last(&survey->enclosing), &scratch);
        if (!entry.tag)
            survey->enclosing.count--;
        else if (survey->enclosing.count == MAX_NESTING)
            unit_skip_children(unit, &entry);
        else if (entry.has_children)
            vec_push(unit->arena, &survey->enclosing, inner);
    }
}

static bool is_affected(UnitSurvey *survey)
{
    UnitJob *job = survey->job;
    read_code_ranges(&job->unit, &job->unit.root, &job->list);
    find_moved(job, &survey->moved);
    VEC_EACH (item, &job->list)
        if (is_linked_code(job->input->module, item->range.start) &&
            is_near_patch(job->input, item->range))
            return true;
    return survey->moved.count > 0;
}

void free_changes(UnitChanges *changes)
{
    for (DebugKind kind = 0; kind < DEBUG_KIND_COUNT; kind++)
        buffer_free(&changes->additions[kind]);
    buffer_free(&changes->program);
    *changes = (UnitChanges){0};
}

void change_unit(UnitJob *job, uint64_t offset, Arena *arena)
{
    UnitSurvey survey = {.job = job};
    LineEntries entries = {0};
    if (!unit_open(&job->unit, job->input->sections, offset, job->input->allowance, arena) ||
        !is_affected(&survey) || !read_line_table(job, &entries))
        return;
    clear_lines_from_patches(job, &entries);
    VEC_EACH (moved, &survey.moved)
        map_put(arena, &survey.described, *moved, 0);
    visit_all(&survey);
    VEC_EACH (moved, &survey.moved)
        add_function(&survey, *moved, 0, NO_INDEX);
    if (survey.moved.count && !job->unit.reader.failed)
        write_twin(job, &survey.found);
    if (job->unit.reader.failed) {
        free_changes(job->changes);
        clear_lines_from_patches(job, &entries);
    }
}
