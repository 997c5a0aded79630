/* pipeline.h - the options that choose and watch the optimizer's passes. */
#pragma once

#include "cli/options.h"
#include "passes/manager.h"

bool pipeline_from_arguments(const Arguments *arguments, Pipeline *pipeline, Error *err);

/* Dumps go to stdout, and the rest to stderr. Frees the log. */
void show_pass_log(const Pipeline *pipeline, PassLog *log);

/* For --passes and --dump-after. */
void list_passes(Choices *choices, Arena *arena);
void list_dump_points(Choices *choices, Arena *arena);
