/* driver.h - analyzes functions on all cores, and hands the results on in the input's order. Only a
 * digest outlives each function, so memory does not grow with the instructions. */
#pragma once

#include "analyze/digest.h"
#include "analyze/plugins.h"
#include "base/bytes.h"

typedef enum { INPUT_MACHINE_CODE, INPUT_IR } InputKind;

/* By its first bytes. */
bool is_bitcode(Bytes start);
bool find_input_kind(const char *path, InputKind *kind, uint64_t *size, Error *err);

typedef struct Analyzer {
    const char *path;
    const Model *model;
    Front *front;
    const Resources *sweep; /* the machine whose width is to be varied, or NULL */
    bool has_passes;
    Plugins plugins;
    const Totals *totals; /* of all functions, if the run for a plug-in has left them; or NULL */
} Analyzer;

/* `options` has to outlive the front end. Fails if there is no function to analyze. */
Front *open_front(FrontOpener *opener, const FrontOptions *options, Error *err);

typedef struct {
    const Analyzer *analyzer;
    const FrontFunction *function;
    Analysis analysis;
    Digest digest;
    const uint32_t *first_edges; /* by block: the first edge out of it, or NO_INDEX */
    const uint32_t *next_edges;  /* by edge: the next out of the same block, or NO_INDEX */
    Arena *scratch;
} Findings;

/* Either function may be NULL. Neither sees a function that was passed over. */
typedef struct {
    void *context;
    void (*render)(void *context, const Findings *findings, Buffer *text); /* on any thread */
    void (*take)(void *context, Bytes text);                               /* in order */
} Outlet;

/* `chosen` has indexes of functions, or is NULL for all. The caller frees the totals' arena. */
Totals analyze_program(const Analyzer *analyzer, const IndexVec *chosen, Outlet outlet);
