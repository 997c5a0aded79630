#include "report/pass_tables.h"

#include <string.h>

#include "report/rows.h"

static void print_pass(const Pass *pass, FILE *out)
{
    static const char *const analyses[] = {"predecessors", "liveness", "loops"};
    fprintf(out, "    %-20s %s", pass->name, pass->summary);
    const char *separator = " [";
    for (uint32_t i = 0; i < COUNT(analyses); i++)
        if (pass->needs >> i & 1) {
            fprintf(out, "%s%s", separator, analyses[i]);
            separator = ", ";
        }
    fputs(pass->needs ? "]\n" : "\n", out);
}

static void print_in_group(const Pass *pass, const char **group, FILE *out)
{
    if (strcmp(*group, registration_of(pass)->group) != 0)
        fprintf(out, "  %s\n", *group = registration_of(pass)->group);
    print_pass(pass, out);
}

void print_pipeline(const Pipeline *pipeline, FILE *out)
{
    const char *group = "";
    fputs("pipeline\n", out);
    for (uint32_t i = 0; i < pipeline->count; i++)
        print_in_group(pipeline->passes[i], &group, out);
    group = "";
    for (const Registration *entry = registry_start(); entry < registry_end(); entry++)
        if (pipeline_position(pipeline, entry->pass) == NO_INDEX) {
            fputs(*group ? "" : "off\n", out);
            print_in_group(entry->pass, &group, out);
        }
}

void print_pass_stats(const Pipeline *pipeline, const PassLog *log, FILE *out)
{
    Arena arena = {0};
    Rows rows = {0};
    for (uint32_t i = 0; i < pipeline->count; i++) {
        const PassStats *stats = &log->stats[i];
        Row row = {.arena = &arena};
        add_text(&row, NULL, "pass", pipeline->passes[i]->name);
        add_count(&row, NULL, "functions", stats->functions);
        add_count(&row, NULL, "changes", stats->changes);
        add_count(&row, NULL, "their runs", stats->weight);
        add_decimal(&row, "ms", (double)stats->nanoseconds / 1e6);
        vec_push(&arena, &rows, row);
    }
    if (rows.count)
        print_rows(&rows, out);
    arena_free(&arena);
}
