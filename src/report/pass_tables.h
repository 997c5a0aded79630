/* pass_tables.h - the optimizer's passes, and what they did. */
#pragma once

#include <stdio.h>

#include "passes/manager.h"

/* The pipeline as a tree, and then the passes that are not in it. */
void print_pipeline(const Pipeline *pipeline, FILE *out);

void print_pass_stats(const Pipeline *pipeline, const PassLog *log, FILE *out);
