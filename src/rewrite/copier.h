/* copier.h - lifts, transforms and assembles functions on all cores. Functions are named by the
 * number of their entry's region. */
#pragma once

#include "base/patterns.h"
#include "emit/link.h"

typedef struct {
    Assembler assembler;
    AddressVec table_targets;
    Arena scratch, kept;
} CopyWorker;

typedef struct {
    Program program;
    Destination destination;
    Copy **copies;    /* NULL where there is none */
    uint8_t *reasons; /* why a function stays in place; changes only between calls */
    AddressVec table_targets;
    bool keeps_end_branches; /* where a pointer may come to lead to the copy */
    bool is_serial;          /* the transform must see the functions in their order */
    CopyWorker workers[MAX_WORKERS];
    Arena arena;
} Copier;

/* Runs on any thread. What it allocates in `kept` lives as long as the copier. */
typedef Reason Transform(void *context, Function *function, Arena *kept);

typedef bool Surveyor(Program *program, const Module *module, Error *err);

bool copier_open(Copier *copier, const Module *module, Destination destination, Surveyor *survey,
                 Error *err);
void copier_close(Copier *copier);

/* Drops the copies, and all in the copier's arena. What is known of the module stays. */
void copier_clear(Copier *copier);

/* No patch that is planned from now on covers these bytes. */
void copier_pin(Copier *copier, uint64_t start, uint32_t size);

/* Only functions that match will lift. Those that share code are chosen together. */
void copier_select(Copier *copier, const Patterns *patterns);

/* Sets each function's copy or its reason. With no `transform` it only learns where the functions'
 * tables lead. */
void copier_copy(Copier *copier, const IndexVec *functions, Transform *transform, void *context);

/* The table of a function that stays may lead into the bytes that a patch would cover. This learns
 * where they lead, but for the functions that have an item in `lifted`, which may be NULL. */
void copier_find_tables(Copier *copier, const void *const *lifted);

/* Its first and its last step, for the tasks of a parallel loop. The caller passes a reason on to
 * copier_leave_in_place afterwards. */
Reason copier_lift(Copier *copier, uint32_t worker, uint32_t number, Arena *arena,
                   Function *function);
Reason copier_assemble(Copier *copier, uint32_t worker, Function *function);

void copier_leave_in_place(Copier *copier, uint32_t function, Reason reason);

/* The copies of `functions` in that order, with their redirects. */
LinkInput copier_prepare_link(Copier *copier, const IndexVec *functions);
