/* own_passes.h - the passes that the hosted tool has added. They are in the registry from its start
 * on, and so in the default pipeline.
 *
 * Such a pass needs an Inspection of the function's module. Its program is the function's, or NULL
 * for the pass to fill in. After a build, host.has_failed tells whether the result may be used. */
#pragma once

#include "passes/registry.h"

uint32_t own_pass_count(void);

/* Those that it lacks, at their usual place, as far as there is room. */
void pipeline_add_own_passes(Pipeline *pipeline);
