/* restart.h - hides from a thread that a system call was cut short only because it is traced. The
 * call starts again, or the agent finishes it (runtime/agent_calls.h). A signal with a handler
 * still cuts it short.
 *
 * A thread that is sent to the agent has its place on its stack, as in a signal's context. */
#pragma once

#include "live/tracee.h"

/* At a stop that hone asked for, before anything else. It may be repeated. */
void restart_after_stop(const Thread *thread);

/* At a signal's stop. The kernel drops an ignored signal at once, unless its target is traced. */
void restart_after_signal(const Thread *thread, int signal);
