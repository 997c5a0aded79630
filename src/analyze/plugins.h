/* plugins.h - runs what --plugin names, before any output is written. Each plug-in is sent the
 * functions in a child process, so nothing that it does can harm hone or the output. */
#pragma once

#include "base/bytes.h"
#include "base/error.h"
#include "base/patterns.h"

enum { MAX_FIGURE_NAMES = 64 };

typedef enum { OF_FUNCTION, OF_LOOP, OF_BLOCK, OF_PROGRAM, FIGURE_SCOPES } FigureScope;

/* `function` is by the front end, or NO_INDEX; `part` numbers its block or its loop, or is 0. */
typedef struct {
    uint32_t function, scope, part;
} FigurePlace;

typedef struct {
    FigurePlace place;
    uint32_t name; /* in Plugins.names */
    double value;
    const char *function_name, *block_name; /* or "" */
} Figure;

typedef struct {
    const char *name;
    const char *output; /* what it printed */
} PluginResult;

/* A zeroed one has none. */
typedef struct {
    VEC(PluginResult) results;
    VEC(const char *) names;
    VEC(Figure) figures; /* by place, and then by name */
} Plugins;

struct Analyzer;

/* Sets the analyzer's `plugins` and `totals`. Its front end must give texts, and no other thread
 * may be running. A message names the plug-in. */
bool run_plugins(const Patterns *paths, struct Analyzer *analyzer, Arena *arena, Error *err);

/* Returns how many there are, from `*first` on. */
uint32_t figures_at(const Plugins *plugins, FigurePlace place, const Figure **first);
