/* manager.h - runs a pipeline over a module's functions, on any number of threads.
 *
 * A step is one pass on one function. Steps are numbered from 1, pass by pass and then by address,
 * so a number means the same in every run. */
#pragma once

#include <pthread.h>
#include <stdatomic.h>

#include "passes/registry.h"

typedef struct {
    _Atomic uint64_t functions, changes, weight, nanoseconds;
} PassStats;

/* What a pipeline did to one module. The caller frees the arena. */
typedef struct PassLog {
    PassStats stats[MAX_PIPELINE];
    uint64_t step_count;
    const char *last_step; /* "PASS on FUNCTION", if the limit is a step */
    VEC(const char *) dumps;
    Arena arena;
} PassLog;

typedef struct {
    uint64_t address;
    const char *text;
} FunctionNote;

typedef struct {
    Pipeline pipeline;
    ModuleView view;
    const Program *program;
    PassLog *log;
    pthread_mutex_t lock; /* for the rest, and for the log's arena */
    VEC(FunctionNote) dumps, faults;
} PassManager;

void manager_open(PassManager *manager, const Pipeline *pipeline, ModuleView view,
                  const Program *program, PassLog *log);

/* Completes the log. Fails if the verifier has found a fault. */
bool manager_close(PassManager *manager, Error *err);

/* Makes that fail. It is for any thread, and copies the text. */
void manager_note_fault(PassManager *manager, FunctionNote fault);

/* The function must have its counts, and its tables redirected. */
void manager_run(PassManager *manager, Function *function, const ProfileFunction *profile);

/* For a pass over the module's copies: whether it is to run at all, or with `entry` whether it may
 * change that function. */
bool manager_allows(const PassManager *manager, const Pass *pass, const Region *entry);

/* Whether any pass may want the heads of callees. */
bool manager_may_inline(const PassManager *manager);

/* A pass over the copies reports each function that it changes, and its time since `start`. */
void manager_changed(PassManager *manager, const Pass *pass, uint64_t changes, uint64_t weight);
uint64_t manager_clock(const PassManager *manager);
void manager_spent(PassManager *manager, const Pass *pass, uint64_t start);
