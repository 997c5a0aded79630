#include "report/diff_rows.h"

#include <math.h>
#include <string.h>

#include "debug/paths.h"
#include "report/facts.h"
#include "report/names.h"
#include "report/places.h"

/* Growth beyond this is shown as a factor. */
static const double MOST_GROWTH_IN_PERCENT = 9;

static const char *growth_text(const uint64_t counts[SIDE_COUNT], Arena *arena)
{
    if (counts[SIDE_OLD] == 0 || counts[SIDE_NEW] == 0)
        return NULL;
    double factor = share_of(counts[SIDE_NEW], counts[SIDE_OLD]);
    return factor - 1 > MOST_GROWTH_IN_PERCENT
               ? arena_printf(arena, "%7.0fx", factor)
               : arena_printf(arena, "%+7.1f%%", 100 * (factor - 1));
}

static void add_counts(Row *row, const uint64_t counts[SIDE_COUNT], bool are_comparable)
{
    add_count(row, "count_a", "A", counts[SIDE_OLD]);
    add_count(row, "count_b", "B", counts[SIDE_NEW]);
    add_text(row, NULL, "  change", are_comparable ? growth_text(counts, row->arena) : NULL);
}

static double change_of_share(const uint64_t parts[SIDE_COUNT], const uint64_t wholes[SIDE_COUNT])
{
    return share_of(parts[SIDE_NEW], wholes[SIDE_NEW]) -
           share_of(parts[SIDE_OLD], wholes[SIDE_OLD]);
}

static void add_points(Row *row, double change)
{
    change = fabs(change) < LEAST_CHANGE_OF_SHARE ? 0 : change;
    add_text(row, NULL, " points", arena_printf(row->arena, "%+7.2f", 100 * change));
}

static void add_costs(Row *row, const ModulePair *modules, const uint64_t costs[SIDE_COUNT])
{
    add_share(row, "share_a", "share A", costs[SIDE_OLD], modules->totals[SIDE_OLD]);
    add_share(row, "share_b", "share B", costs[SIDE_NEW], modules->totals[SIDE_NEW]);
    add_points(row, change_of_share(costs, modules->totals));
    add_counts(row, costs, has_counts(modules));
}

double change_of_module_share(const ModulePair *pair)
{
    return change_of_share(pair->costs, pair->totals);
}

static const char *path_on(const ModulePair *pair, Side side, Arena *arena)
{
    return pair->modules[side] ? display_text(arena, pair->modules[side]->path) : NULL;
}

static const char *mode_on(const ModulePair *pair, Side side)
{
    return pair->modules[side] ? profile_mode_name(pair->modules[side]->mode) : NULL;
}

static const char *module_title(const ModulePair *pair, Arena *arena)
{
    const char *old = path_on(pair, SIDE_OLD, arena), *new = path_on(pair, SIDE_NEW, arena);
    if (!old || !new)
        return arena_printf(arena, "%s (only in %s)", old ? old : new, old ? "A" : "B");
    if (is_same_build(pair))
        return new;
    return arena_printf(arena, "%s (A has %s)", new, strcmp(old, new) ? old : "another build");
}

void describe_module_pair(const ModulePair *pair, Row *row)
{
    add_costs(row, pair, pair->costs);
    Field *similarity = add_field(row, "similarity", "similarity", FIELD_SHARE);
    similarity->real = pair->similarity;
    similarity->is_unknown = !pair->is_comparable;
    add_text(row, NULL, "module", module_title(pair, row->arena));
    add_text(row, "path_a", NULL, path_on(pair, SIDE_OLD, row->arena));
    add_text(row, "path_b", NULL, path_on(pair, SIDE_NEW, row->arena));
    add_text(row, "mode_a", NULL, mode_on(pair, SIDE_OLD));
    add_text(row, "mode_b", NULL, mode_on(pair, SIDE_NEW));
    add_field(row, "same_build", NULL, FIELD_FLAG)->number = is_same_build(pair);
}

static void add_address(Row *row, const char *key, const ProfileFunction *function)
{
    Field *field = add_field(row, key, NULL, FIELD_ADDRESS);
    field->is_unknown = !function;
    field->number = function ? function->address : 0;
}

static const char *name_of(const ProfileFunction *function, Arena *arena)
{
    return function ? display_name(arena, function->name, function->address) : NULL;
}

static void add_function(const Diff *diff, const FunctionPair *pair, Row *row)
{
    const ProfileFunction *old = pair->functions[SIDE_OLD], *new = pair->functions[SIDE_NEW];
    const char *path = path_on(pair->modules, module_side(pair->modules), row->arena);
    add_text(row, "module", NULL, path);
    add_text(row, NULL, "module", diff->modules.count > 1 ? basename(path) : NULL);
    const char *old_name = old ? old->name : NULL, *new_name = new ? new->name : NULL;
    bool is_renamed = old_name && new_name && strcmp(old_name, new_name) != 0;
    add_text(row, "function", "function",
             name_of(!new || (old_name && !new_name) ? old : new, row->arena));
    add_text(row, "renamed_from", "in A", is_renamed ? name_of(old, row->arena) : NULL);
    add_address(row, "address_a", old);
    add_address(row, "address_b", new);
}

static void add_source(const Diff *diff, const ModulePair *modules, Side side, uint64_t address,
                       Row *row)
{
    Study *study = &diff->studies[side];
    uint32_t number = (uint32_t)(modules->modules[side] - study->profile.modules.items);
    const SourceMap *map = study_source(study, number, CODE_THAT_RAN);
    const SourceRow *found = map ? source_row_at(map, address) : NULL;
    add_text(row, "source", "source",
             found ? display_line(row->arena, map, found->position.file, found->position.line)
                   : NULL);
}

static void add_branch(const Diff *diff, const Finding *finding, Row *row)
{
    const uint64_t *taken = finding->branch.taken, *addresses = finding->branch.addresses;
    add_share(row, "taken_a", "taken A", taken[SIDE_OLD], finding->counts[SIDE_OLD]);
    add_share(row, "taken_b", "taken B", taken[SIDE_NEW], finding->counts[SIDE_NEW]);
    add_points(row, change_of_share(taken, finding->counts));
    add_counts(row, finding->counts, false);
    add_field(row, "branch_a", NULL, FIELD_ADDRESS)->number = addresses[SIDE_OLD];
    add_field(row, "branch_b", "branch", FIELD_ADDRESS)->number = addresses[SIDE_NEW];
    add_source(diff, finding->pair->modules, SIDE_NEW, addresses[SIDE_NEW], row);
}

static void add_coverage(const Diff *diff, const Finding *finding, Side side, Row *row)
{
    const AddressVec *blocks = &finding->coverage.blocks;
    add_count(row, "instructions", "instructions", finding->coverage.instructions);
    add_count(row, NULL, "blocks", blocks->count);
    add_field(row, "blocks", NULL, FIELD_ADDRESSES)->addresses = *blocks;
    add_field(row, NULL, "first", FIELD_ADDRESS)->number = blocks->items[0];
    add_source(diff, finding->pair->modules, side, blocks->items[0], row);
}

void describe_finding(const Diff *diff, FindingKind kind, const Finding *finding, Row *row)
{
    if (kind == FOUND_CALLS || kind == FOUND_CALL_EDGE)
        add_counts(row, finding->counts, true);
    else if (kind == FOUND_BRANCH)
        add_branch(diff, finding, row);
    else if (kind == FOUND_GAINED || kind == FOUND_LOST)
        add_coverage(diff, finding, kind == FOUND_GAINED ? SIDE_NEW : SIDE_OLD, row);
    else
        add_costs(row, finding->pair->modules, finding->pair->costs);
    add_function(diff, finding->pair, row);
    if (kind != FOUND_CALL_EDGE)
        return;
    const char *callee = name_of(finding->callee, row->arena);
    add_text(row, "callee", NULL, callee);
    add_text(row, NULL, "callee", callee ? callee : "(other modules)");
}
