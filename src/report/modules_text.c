/* modules_text.c - the overview that people read. */
#include <string.h>

#include "report/facts.h"
#include "report/hot_functions.h"
#include "report/names.h"
#include "report/numbers.h"
#include "report/report.h"
#include "report/stacks.h"

enum { EXAMPLES_PER_REASON = 5 };

static int compare_reason_then_largest(const void *left, const void *right)
{
    const ProfileFunction *a = *(const ProfileFunction *const *)left;
    const ProfileFunction *b = *(const ProfileFunction *const *)right;
    int order = strcmp(a->reason, b->reason);
    if (order == 0)
        order = compare_numbers(b->size, a->size);
    return order ? order : compare_numbers(a->address, b->address);
}

static void print_reason_group(const ProfileFunction *const *group, uint32_t count, Arena *arena,
                               FILE *out)
{
    fprintf(out, "    %s, %s: %s\n", display_text(arena, group[0]->reason),
            counted(arena, count, "function"), explain_reason(group[0]->reason));
    for (uint32_t i = 0; i < MIN(count, EXAMPLES_PER_REASON); i++)
        fprintf(out, "      not measured  %s (%s)\n",
                display_name(arena, group[i]->name, group[i]->address),
                counted(arena, group[i]->size, "byte"));
    if (count > EXAMPLES_PER_REASON)
        fprintf(out, "      and %s more, which --json lists\n",
                grouped(arena, count - EXAMPLES_PER_REASON));
}

static void print_left_in_place(const FunctionList *left, Arena *arena, FILE *out)
{
    if (left->count > 0)
        fputs("\n  Left in place:\n", out);
    for (uint32_t start = 0, end = 0; start < left->count; start = end) {
        const char *reason = left->items[start]->reason;
        while (end < left->count && strcmp(left->items[end]->reason, reason) == 0)
            end++;
        print_reason_group(left->items + start, end - start, arena, out);
    }
}

static void print_totals(const HotFunctions *hot, uint32_t left_count, uint32_t unselected_count)
{
    const ProfileModule *module = hot->module;
    Arena *arena = hot->arena;
    if (module->mode == PROFILE_SAMPLE) {
        fprintf(hot->out, "  %s, %.2f%% of all\n", counted(arena, module->sample_count, "sample"),
                100 * share_of(module->sample_count, hot->all_samples));
        return;
    }
    uint32_t selected_count = module->functions.count - unselected_count;
    fprintf(hot->out, "  %s in %s\n",
            counted(arena, module->instructions_run, cost_unit(module->mode)),
            counted(arena, module->runs, "run"));
    fprintf(hot->out, "  %s: %s ran, %s %s, %s left in place\n",
            counted(arena, selected_count, "function"), grouped(arena, hot->functions.count),
            grouped(arena, selected_count - hot->functions.count - left_count),
            module->mode == PROFILE_BURST ? "not in any spell" : "did not",
            grouped(arena, left_count));
    if (unselected_count > 0)
        fprintf(hot->out, "  %s not selected\n",
                counted(arena, unselected_count, "other function"));
}

static void print_module(HotFunctions *hot, const Selection *selection, uint32_t number)
{
    const ProfileModule *module = hot->module;
    FunctionList left = {0};
    uint32_t unselected_count = 0;
    VEC_EACH (function, &module->functions) {
        if (is_not_selected(function) || !is_function_selected(selection, number, function))
            unselected_count++;
        else if (function->reason)
            vec_push(hot->arena, &left, function);
        else if (function->instructions_run > 0 || module->mode == PROFILE_SAMPLE)
            vec_push(hot->arena, &hot->functions, function);
    }
    vec_sort(&left, compare_reason_then_largest);

    fprintf(hot->out, "%s\n", display_text(hot->arena, module->path));
    print_totals(hot, left.count, unselected_count);
    print_mode_and_caveats(module, hot->out);
    print_hot_functions(hot);
    print_left_in_place(&left, hot->arena, hot->out);
}

static bool has_selected_function(const ProfileModule *module, const Selection *selection,
                                  uint32_t number)
{
    VEC_EACH (function, &module->functions)
        if (is_function_selected(selection, number, function))
            return true;
    return selection->functions.count == 0;
}

/* Costs of different modes have different units. */
static int compare_mode_then_busiest(const void *left, const void *right)
{
    const ProfileModule *a = *(const ProfileModule *const *)left;
    const ProfileModule *b = *(const ProfileModule *const *)right;
    int order = compare_numbers(a->mode, b->mode);
    if (order == 0)
        order = compare_numbers(module_cost(b), module_cost(a));
    return order ? order : (a > b) - (a < b);
}

bool print_modules(const Profile *profile, const Selection *selection, uint32_t top, FILE *out)
{
    if (profile->modules.count == 0 && profile->units.count == 0)
        fputs("The profile holds no modules.\n", out);
    Arena arena = {0};
    Stacks stacks = stacks_study(profile, &arena);
    uint64_t elsewhere = stacks.total;
    const char *separator = "";
    VEC(const ProfileModule *) sorted = {0};
    VEC_EACH (module, &profile->modules)
        vec_push(&arena, &sorted, module);
    vec_sort(&sorted, compare_mode_then_busiest);
    VEC_EACH (each, &sorted) {
        const ProfileModule *module = *each;
        uint32_t i = (uint32_t)(module - profile->modules.items);
        if (!is_module_selected(selection, module) || !has_selected_function(module, selection, i))
            continue;
        fputs(separator, out);
        separator = "\n";
        print_module(
            &(HotFunctions){module, .top = top, stacks.inclusive[i], stacks.total, &arena, out},
            selection, i);
        elsewhere -= module->sample_count;
    }
    if (elsewhere > 0)
        fprintf(out, "\nIn none of these modules: %s, %.2f%% of all\n",
                counted(&arena, elsewhere, "sample"), 100 * share_of(elsewhere, stacks.total));
    arena_free(&arena);
    return *separator || elsewhere > 0;
}
