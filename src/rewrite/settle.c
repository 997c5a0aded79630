#include "rewrite/settle.h"

static bool *find_copied_families(Copier *copier)
{
    const Program *program = &copier->program;
    bool *moves = arena_array(&copier->arena, bool, program->regions.count);
    VEC_EACH (number, &program->functions)
        moves[program->regions.items[*number].family] = true;
    VEC_EACH (number, &program->functions)
        moves[program->regions.items[*number].family] &= copier->copies[*number] != NULL;
    return moves;
}

/* Returns, for each family, whether it moves. */
static bool *leave_families_whole(Copier *copier)
{
    const Program *program = &copier->program;
    bool *moves = find_copied_families(copier);
    VEC_EACH (number, &program->functions)
        if (copier->copies[*number] && !moves[program->regions.items[*number].family])
            copier_leave_in_place(copier, *number, REASON_SHARES_CODE);
    return moves;
}

static AddressVec targets_of_unmoved_code(Copier *copier, const bool *family_moves)
{
    AddressVec targets = {0};
    VEC_EACH (region, &copier->program.regions)
        for (uint32_t i = 0; i < region->link_count && !family_moves[region->family]; i++)
            if (link_transfers_control(&region->links[i]))
                vec_push(&copier->arena, &targets, region->links[i].target);
    addresses_sort_unique(&targets);
    return targets;
}

static bool only_copies_call(const Program *program, const AddressVec *unmoved_targets,
                             uint64_t entry)
{
    uint8_t marks = program_marks(program, entry);
    return (marks & (MARK_CALLED | MARK_TARGET)) && !(marks & (MARK_TAKEN | MARK_LOOKS_TAKEN)) &&
           !addresses_contain(unmoved_targets, entry);
}

static bool lets_original_run(const Program *program, const AddressVec *unmoved_targets,
                              const Redirect *redirect)
{
    return !redirect->jump && (redirect->origin != redirect->copy->entry->start ||
                               !only_copies_call(program, unmoved_targets, redirect->origin));
}

bool *find_dead_families(Copier *copier, const RedirectVec *redirects)
{
    bool *is_dead = find_copied_families(copier);
    for (bool settled = false; !settled;) {
        AddressVec live_targets = targets_of_unmoved_code(copier, is_dead);
        settled = true;
        VEC_EACH (redirect, redirects)
            if (is_dead[redirect->copy->entry->family] &&
                (redirect->copy->needs_original ||
                 lets_original_run(&copier->program, &live_targets, redirect)))
                settled = is_dead[redirect->copy->entry->family] = false;
    }
    return is_dead;
}

/* Leaving one function in place can take an island from another, or call one that has no patch. */
LinkInput copier_settle(Copier *copier)
{
    const Program *program = &copier->program;
    for (;;) {
        AddressVec unmoved_targets = targets_of_unmoved_code(copier, leave_families_whole(copier));
        LinkInput input = copier_prepare_link(copier, &program->functions);
        bool settled = true;
        VEC_EACH (redirect, &input.redirects)
            if (lets_original_run(program, &unmoved_targets, redirect)) {
                copier_leave_in_place(copier, region_number(program, redirect->copy->entry),
                                      REASON_NO_ROOM_AT_ENTRY);
                settled = false;
            }
        if (settled)
            return input;
    }
}

typedef struct {
    Copier *copier;
    bool *is_tried, *family_is_wanted; /* by region number */
} Helpers;

/* Behind a neighbour's patch there may be an island. */
static void want_neighbours(Helpers *helpers, const Region *entry)
{
    const Program *program = &helpers->copier->program;
    const Region *region = entry, *end = program->regions.items + program->regions.count;
    while (region > program->regions.items && entry->start - region[-1].start <= INT8_MAX)
        region--;
    for (; region < end && region->start <= entry->start + INT8_MAX; region++)
        helpers->family_is_wanted[region->family] = true;
}

static void want_callers(Helpers *helpers, const AddressVec *entries)
{
    VEC_EACH (region, &helpers->copier->program.regions)
        for (const Link *link = region->links; link < region->links + region->link_count; link++)
            if (link_transfers_control(link) && addresses_contain(entries, link->target))
                helpers->family_is_wanted[region->family] = true;
}

static void want_help_for_entries(Helpers *helpers)
{
    Copier *copier = helpers->copier;
    const AddressVec none = {0};
    AddressVec only_called = {0};
    LinkInput input = copier_prepare_link(copier, &copier->program.functions);
    VEC_EACH (redirect, &input.redirects)
        if (!redirect->jump && only_copies_call(&copier->program, &none, redirect->origin))
            vec_push(&copier->arena, &only_called, redirect->origin);
        else if (!redirect->jump)
            want_neighbours(helpers, redirect->copy->entry);
    if (only_called.count)
        want_callers(helpers, &only_called);
}

static bool may_help(const Helpers *helpers, uint32_t number)
{
    const Copier *copier = helpers->copier;
    return !copier->copies[number] && !copier->reasons[number] && !helpers->is_tried[number];
}

/* False if there was none to copy. */
static bool copy_wanted(Helpers *helpers, Transform *transform, void *context)
{
    Copier *copier = helpers->copier;
    IndexVec wanted = {0};
    VEC_EACH (number, &copier->program.functions)
        if (may_help(helpers, *number) &&
            helpers->family_is_wanted[copier->program.regions.items[*number].family]) {
            helpers->is_tried[*number] = true;
            vec_push(&copier->arena, &wanted, *number);
        }
    copier_copy(copier, &wanted, transform, context);
    return wanted.count > 0;
}

void copier_copy_helpers(Copier *copier, Transform *transform, void *context)
{
    enum { MAX_ROUNDS = 8 }; /* A helper may need help in turn. */
    const Program *program = &copier->program;
    Helpers helpers = {copier, arena_array(&copier->arena, bool, program->regions.count),
                       arena_array(&copier->arena, bool, program->regions.count)};
    bool any_may_help = false;
    VEC_EACH (number, &program->functions) {
        helpers.family_is_wanted[program->regions.items[*number].family] |=
            copier->copies[*number] != NULL;
        any_may_help |= may_help(&helpers, *number);
    }
    copy_wanted(&helpers, transform, context);
    for (int round = 0; any_may_help && round < MAX_ROUNDS; round++) {
        want_help_for_entries(&helpers);
        any_may_help = copy_wanted(&helpers, transform, context);
    }
}
