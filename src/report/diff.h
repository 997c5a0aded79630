/* diff.h - how two profiles differ, for people and for scripts. A is SIDE_OLD and B is SIDE_NEW. */
#pragma once

#include <stdio.h>

#include "profile/pairing.h"
#include "study/study.h"

typedef struct {
    const char *names[SIDE_COUNT]; /* of the profiles */
    Patterns modules, functions;
    uint32_t top; /* rows of each table */
    bool as_json;
} DiffOptions;

/* Fails, before it writes anything, if the options select nothing that can be compared. The caller
 * checks `out` for write errors. */
bool diff_write(Study studies[SIDE_COUNT], const DiffOptions *options, FILE *out, Error *err);
