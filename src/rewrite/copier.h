/* copier.h - lifts, transforms and assembles functions on all cores. Functions are named by the
 * number of their entry's region. */
#pragma once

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
    CopyWorker workers[MAX_WORKERS];
    Arena arena;
} Copier;

/* Runs on any thread. What it allocates in `kept` lives as long as the copier. */
typedef Reason Transform(void *context, Function *function, Arena *kept);

bool copier_open(Copier *copier, const Module *module, Destination destination, Error *err);
void copier_close(Copier *copier);

/* Sets each function's copy or its reason. With no `transform` it only learns where the functions'
 * tables lead. */
void copier_copy(Copier *copier, const IndexVec *functions, Transform *transform, void *context);

void copier_leave_in_place(Copier *copier, uint32_t function, Reason reason);

/* The copies of `functions` in that order, with their redirects. */
LinkInput copier_prepare_link(Copier *copier, const IndexVec *functions);
