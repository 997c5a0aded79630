/* ranking.h - the tables of `--by`. A kind of table collects candidates, which are sorted by their
 * cost, and describes only those that are shown: names and source lines are dear. Modes count
 * different things, so each mode in a profile gets a table of its own. */
#pragma once

#include "report/rows.h"
#include "report/selection.h"
#include "report/stacks.h"
#include "study/loop_costs.h"
#include "study/source_cache.h"

typedef struct {
    uint64_t cost;
    uint32_t module;
    const ProfileFunction *function; /* or NULL */
    const void *detail;              /* the kind's own */
    uint32_t sequence;               /* breaks ties */
} Candidate;

typedef struct {
    Study *study;
    const Selection *selection;
    const Stacks *stacks;
    const Coverage *coverage; /* for a table of source counts, which has no mode or modules */
    ProfileMode mode;
    IndexVec modules; /* those that are selected and have this mode */
    VEC(Candidate) candidates;

    /* A kind may change these. */
    const char *unit; /* of the costs, in the singular */
    uint64_t total;   /* that shares are of */
    bool has_estimates;

    SourceCache sources;
    IndexMap name_numbers;
    VEC(const char *) names;
    Arena arena;
} Ranking;

typedef struct {
    const char *name; /* for --by */
    const char *title;
    const char *why_empty;
    void (*collect)(Ranking *ranking);
    void (*describe)(Ranking *ranking, const Candidate *candidate, Row *row);
} TableKind;

extern const TableKind MODULE_TABLE, FUNCTION_TABLE, LINE_TABLE, LOOP_TABLE, PATH_TABLE, CALL_TABLE;
extern const TableKind *const ALL_TABLES[]; /* those, and NULL */

/* The kind that takes its place for source counts, or NULL. */
const TableKind *source_kind(const TableKind *kind);
extern const TableKind SOURCE_FILE_TABLE, SOURCE_FUNCTION_TABLE, SOURCE_LINE_TABLE;

typedef VEC(const TableKind *) TableKinds;

/* Each of `lists` has names with commas between them. */
bool parse_table_kinds(const Patterns *lists, TableKinds *kinds, Arena *arena, Error *err);

/* Both show the first `top` rows of each table. */
void print_tables(Study *study, const Selection *selection, const TableKinds *kinds, uint32_t top,
                  FILE *out);
void put_tables(JsonWriter *json, Study *study, const Selection *selection, const TableKinds *kinds,
                uint32_t top, FILE *out);

/* The rest is for the kinds. */

void add_candidate(Ranking *ranking, Candidate candidate);
const ProfileModule *ranked_module(const Ranking *ranking, uint32_t module);

/* Demangles each symbol once. */
const char *ranked_name(Ranking *ranking, const char *symbol, uint64_t address);

/* Its share and its cost. */
void describe_cost(const Ranking *ranking, const Candidate *candidate, Row *row);
void describe_module(const Ranking *ranking, uint32_t module, Row *row);

/* Its module, address and names. */
void describe_owner(Ranking *ranking, const Candidate *candidate, Row *row);

/* Also for the loops of an annotated function. `source` may be NULL. */
void describe_loop(const CostedLoop *loop, const ProfileFunction *function, ProfileMode mode,
                   const SourceMap *source, Row *row);
