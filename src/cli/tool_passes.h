/* tool_passes.h - the tool whose passes `optimize` runs. Without one, these do nothing. */
#pragma once

#include "api/inspection.h"
#include "cli/arguments.h"

/* Before the pipeline is made. Standard output stays hone's own, but while the tool runs. */
bool start_tool_passes(const Arguments *arguments, Error *err);

/* Around the optimizing of a module. The end is false if the tool has failed. */
void begin_tool_passes(Inspection *inspection, const Module *module);
bool end_tool_passes(Inspection *inspection, Error *err);

/* Runs its exit callbacks, once. */
bool finish_tool_passes(Error *err);
