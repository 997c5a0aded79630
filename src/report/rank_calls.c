/* rank_calls.c - the table of call edges. Patterns select an edge by either of its ends, so that
 * it shows a function's callers and its callees. */
#include <string.h>

#include "profile/counts.h"
#include "report/call_edges.h"
#include "report/names.h"
#include "report/places.h"
#include "report/ranking.h"

static bool is_from_stacks(const Ranking *ranking)
{
    return ranking->mode == PROFILE_SAMPLE && !ranking->has_estimates;
}

static bool is_callee_selected(const Ranking *ranking, const CallEdge *edge)
{
    const Selection *selection = ranking->selection;
    if (edge->callee_module == NO_INDEX)
        return edge->callee.symbol &&
               is_module_selected(selection, ranked_module(ranking, edge->caller_module)) &&
               patterns_match_function(&selection->functions, edge->callee.symbol, 0);
    ProfileFunction callee = {.address = edge->callee.start, .name = edge->callee.symbol};
    return is_module_selected(selection, ranked_module(ranking, edge->callee_module)) &&
           is_function_selected(selection, edge->callee_module, &callee);
}

static void add_edges(Ranking *ranking, const CallEdges *edges)
{
    VEC_EACH (edge, edges)
        if ((is_module_selected(ranking->selection, ranked_module(ranking, edge->caller_module)) &&
             is_function_selected(ranking->selection, edge->caller_module, edge->caller)) ||
            is_callee_selected(ranking, edge))
            add_candidate(ranking, (Candidate){edge->count, edge->caller_module, edge->caller,
                                               .detail = edge});
}

static void collect_counted(Ranking *ranking, uint32_t number)
{
    const ProfileModule *module = ranked_module(ranking, number);
    if (module_cost(module) > 0 && ranking->mode == PROFILE_SAMPLE)
        module = study_graphs(ranking->study, number, CODE_THAT_RAN);
    if (!module || module_cost(module) == 0)
        return;
    Namer namer = {.module = module, .binary = study_binary(ranking->study, number)};
    CallEdges edges = {0};
    Arena scratch = {0};
    VEC_EACH (function, &module->functions)
        if (function->blocks.count > 0) {
            add_counted_calls(&edges, &namer, number, function, &ranking->arena, &scratch);
            arena_reset(&scratch);
        }
    VEC_EACH (edge, &edges)
        ranking->total = count_sum(ranking->total, edge->count);
    add_edges(ranking, &edges);
    arena_free(&scratch);
    namer_free(&namer);
}

static void collect_calls(Ranking *ranking)
{
    if (ranking->mode == PROFILE_SAMPLE) {
        CallEdges edges =
            find_sampled_calls(&ranking->study->profile, ranking->stacks, &ranking->arena);
        add_edges(ranking, &edges);
        if (edges.count > 0)
            return;
        ranking->has_estimates = true;
    }
    ranking->unit = ranking->mode == PROFILE_COVER ? "call site" : "call";
    ranking->total = 0;
    VEC_EACH (module, &ranking->modules)
        collect_counted(ranking, *module);
}

static const char *kind_text(const Ranking *ranking, const CallEdge *edge, Arena *arena)
{
    if (is_from_stacks(ranking))
        return NULL;
    if (edge->callee.kind != NAME_IMPORT)
        return call_kind_name(edge->kind);
    return edge->kind == CALL_DIRECT ? "import"
                                     : arena_printf(arena, "%s-import", call_kind_name(edge->kind));
}

static void describe_ends(Ranking *ranking, const CallEdge *edge, Row *row)
{
    AddressName callee = edge->callee;
    const char *from = ranked_name(ranking, edge->caller->name, edge->caller->address);
    const char *to = callee.symbol || callee.kind == NAME_FUNCTION
                         ? ranked_name(ranking, callee.symbol, callee.start)
                         : NULL;
    const char *path =
        edge->callee_module == NO_INDEX
            ? NULL
            : display_text(row->arena, ranked_module(ranking, edge->callee_module)->path);
    add_text(row, "caller", NULL, from);
    add_field(row, "caller_address", NULL, FIELD_ADDRESS)->number = edge->caller->address;
    add_text(row, "callee", NULL, to);
    Field *address = add_field(row, "callee_address", NULL, FIELD_ADDRESS);
    address->number = callee.start;
    address->is_unknown = callee.kind != NAME_FUNCTION;
    add_text(row, "callee_module", NULL, path);
    add_text(row, NULL, "caller", from);
    to = to ? to : display_callee(row->arena, callee);
    if (path && edge->callee_module != edge->caller_module)
        to = arena_printf(row->arena, "%s in %s", to, basename(path));
    add_text(row, NULL, "callee", to);
}

static void describe_call(Ranking *ranking, const Candidate *candidate, Row *row)
{
    const CallEdge *edge = candidate->detail;
    const char *heading = is_from_stacks(ranking) ? "samples" : "calls";
    add_share(row, "share", "share", edge->count, ranking->total);
    add_count(row, "count", ranking->mode == PROFILE_COVER ? NULL : heading, edge->count)
        ->is_estimate = ranking->has_estimates;
    add_count(row, "sites", "sites", edge->site_count);
    add_field(row, "site", NULL, FIELD_ADDRESS)->number = edge->site;
    add_text(row, "kind", NULL, is_from_stacks(ranking) ? "sampled" : call_kind_name(edge->kind));
    add_field(row, "imported", NULL, FIELD_FLAG)->number = edge->callee.kind == NAME_IMPORT;
    add_text(row, NULL, "kind", kind_text(ranking, edge, row->arena));
    describe_module(ranking, edge->caller_module, row);
    describe_ends(ranking, edge, row);
}

const TableKind CALL_TABLE = {"call", "Call edges", "no such call was seen", collect_calls,
                              describe_call};
