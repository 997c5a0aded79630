/* report.h - a profile for people and for scripts. The caller checks `out` for write errors. */
#pragma once

#include "report/facts.h"
#include "report/json_writer.h"
#include "report/ranking.h"

#define ALL_ROWS UINT32_MAX

/* With neither tables nor a function to annotate, the report is an overview of the modules. */
typedef struct {
    Patterns modules, functions;
    TableKinds tables;
    const char *annotate; /* or NULL */
    uint32_t top;         /* rows of each table, or ALL_ROWS */
    bool as_json;
} ReportOptions;

/* Fails, before it writes anything, if what the options name is not in the profile. */
bool report_write(Study *study, const ReportOptions *options, FILE *out, Error *err);

/* The overview: each module's `top` hottest functions, and what was left in place, by reason.
 * False if there was none. */
bool print_modules(const Profile *profile, const Selection *selection, uint32_t top, FILE *out);

void put_caveats(JsonWriter *json, const Caveat *caveats, uint32_t count);

/* With ALL_ROWS, every function by address. What was not measured is null. */
void put_modules(JsonWriter *json, const Study *study, const Selection *selection, uint32_t top,
                 FILE *out);
