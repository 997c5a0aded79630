/* stack_tree.h - a profile as weighted stacks of named frames, for pprof and flame graphs. Samples
 * have the stacks that were recorded. Counters know no callers, so a counted stack is one stretch
 * of code, under the functions that it was inlined into. */
#pragma once

#include "base/string_table.h"
#include "study/study.h"

/* Deeper stacks lose their outer frames. */
enum { MAX_STACK_DEPTH = 1024 };

/* A function as people know it. Texts go by their number in `strings`, and are fit to be shown. */
typedef struct {
    uint32_t name, symbol, file;
    uint32_t line; /* of its definition, or 0 */
} Routine;

typedef struct {
    uint32_t routine, line;
} PlaceLine;

/* An address. Its lines are the innermost first, and there is at least one. */
typedef struct {
    uint64_t address;
    uint32_t module; /* or NO_INDEX */
    uint32_t first_line, line_count;
} Place;

typedef struct {
    uint64_t weight; /* of the stack that ends here: samples, or instructions that ran */
    uint32_t place;
    uint32_t caller; /* an earlier node, or NO_INDEX */
} StackNode;

typedef struct {
    StringTable strings; /* the first is empty */
    VEC(Routine) routines;
    VEC(PlaceLine) lines;
    VEC(Place) places;
    VEC(StackNode) nodes;
    const SourceMap **sources; /* by module; NULL if it has none, or no place */
    Arena arena;               /* for the caller to free */
} StackTree;

/* Only stacks that end in the modules that `is_wanted` marks have weight; with `wants_strays`, also
 * those that end in no module. */
StackTree stack_tree_build(Study *study, const bool *is_wanted, bool wants_strays);
