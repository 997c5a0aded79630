/* retire.h - takes coverage probes out of the code once they have fired.
 *
 * All processes of a session run one copy of a package's text, in a memory file that only hone can
 * write. hone looks at the counters now and then, and stores into that text; no thread stops. */
#pragma once

#include "live/tracee.h"

/* Gives a package with probes its own text. */
bool retire_prepare(Package *package, Error *err);

/* At `session->next_round`. */
void retire_fired_probes(Session *session);
