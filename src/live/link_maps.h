/* link_maps.h - what glibc's loader shows to debuggers: its namespaces, and their modules.
 *
 * The first namespace is the program's. `dlmopen` and auditors make others, each with a C library
 * of its own. A process with another loader, or none, is never busy and lists nothing. */
#pragma once

#include "live/tracee.h"

typedef enum { NAMESPACE_NONE, NAMESPACE_FIRST, NAMESPACE_OTHER } Namespace;

/* Whether it is in the middle of loading or unloading. */
bool loader_is_busy(const Process *process);

/* Where it is adding modules. It lists a module only some time after it has mapped that. */
Namespace namespace_being_filled(const Process *process);
Namespace namespace_that_lists(const Process *process, uint64_t bias);
