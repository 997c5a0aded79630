/* spells.h - the burst mode's timing: now and then, each busy process counts for a moment. */
#pragma once

#include "live/tracee.h"

/* At `session->next_round`. */
void spells_start(Session *session);

/* At the process's deadline. */
void spell_end(Process *process);

/* Does the switching that is wanted, if any. */
void spell_at_stop(Thread *thread);

/* Ends a spell at once, in a stopped thread. */
void spell_cut_short(Thread *thread);
