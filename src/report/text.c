/* text.c - the report that people read. */
#include <inttypes.h>
#include <string.h>

#include "report/facts.h"
#include "report/names.h"
#include "report/numbers.h"
#include "report/report.h"

enum { EXAMPLES_PER_REASON = 5 };

typedef VEC(const ProfileFunction *) FunctionList;

static int compare_hottest_first(const void *left, const void *right)
{
    const ProfileFunction *a = *(const ProfileFunction *const *)left;
    const ProfileFunction *b = *(const ProfileFunction *const *)right;
    int order = compare_numbers(b->instructions_run, a->instructions_run);
    return order ? order : compare_numbers(a->address, b->address);
}

static int compare_reason_then_largest(const void *left, const void *right)
{
    const ProfileFunction *a = *(const ProfileFunction *const *)left;
    const ProfileFunction *b = *(const ProfileFunction *const *)right;
    int order = strcmp(a->reason, b->reason);
    if (order == 0)
        order = compare_numbers(b->size, a->size);
    return order ? order : compare_numbers(a->address, b->address);
}

static void print_hot_functions(const ProfileModule *module, const FunctionList *ran, uint32_t top,
                                Arena *arena, FILE *out)
{
    uint32_t shown = MIN(top, ran->count);
    if (shown == 0)
        return;
    fprintf(out, "\n  %7s %18s %15s  %s\n", "share", "instructions", "calls", "function");
    uint64_t rest = module->instructions_run;
    for (uint32_t i = 0; i < shown; i++) {
        const ProfileFunction *function = ran->items[i];
        fprintf(out, "  %6.2f%% %18s %15s  %s\n", 100 * function_share(module, function),
                grouped(arena, function->instructions_run), grouped(arena, function->calls),
                display_name(arena, function->name, function->address));
        rest -= function->instructions_run;
    }
    if (shown < ran->count)
        fprintf(out, "  %6.2f%% %18s %15s  (%s)\n",
                100 * (double)rest / (double)module->instructions_run, grouped(arena, rest), "",
                counted(arena, ran->count - shown, "more function"));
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

static void print_module(const ProfileModule *module, uint32_t top, Arena *arena, FILE *out)
{
    FunctionList ran = {0}, left = {0};
    VEC_EACH (function, &module->functions) {
        if (function->reason)
            vec_push(arena, &left, function);
        else if (function->instructions_run > 0)
            vec_push(arena, &ran, function);
    }
    vec_sort(&ran, compare_hottest_first);
    vec_sort(&left, compare_reason_then_largest);

    fprintf(out, "%s\n", display_text(arena, module->path));
    fprintf(out, "  %s in %s\n", counted(arena, module->instructions_run, "instruction"),
            counted(arena, module->runs, "run"));
    fprintf(out, "  %s: %s ran, %s did not, %s left in place\n",
            counted(arena, module->functions.count, "function"), grouped(arena, ran.count),
            grouped(arena, module->functions.count - ran.count - left.count),
            grouped(arena, left.count));

    Caveat caveats[MAX_CAVEATS];
    uint32_t caveat_count = module_caveats(module, caveats);
    for (uint32_t i = 0; i < caveat_count; i++)
        fprintf(out, "  Note: %s.\n", caveats[i].text);

    print_hot_functions(module, &ran, top, arena, out);
    print_left_in_place(&left, arena, out);
}

void report_text(const Profile *profile, uint32_t top, FILE *out)
{
    if (profile->modules.count == 0)
        fputs("The profile holds no modules.\n", out);
    Arena arena = {0};
    VEC_EACH (module, &profile->modules) {
        if (module != profile->modules.items)
            fputc('\n', out);
        print_module(module, top, &arena, out);
    }
    arena_free(&arena);
}
