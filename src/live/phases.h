/* phases.h - takes a process from hone's arrival to its leaving, one stop at a time. Any of these
 * may end hone's dealings with the thread or its process, and free them. */
#pragma once

#include "live/tracee.h"

/* The thread is at a stop where hone can act. It is resumed, held or let go. */
void phase_at_stop(Thread *thread);

/* After a thread has stopped or gone, and at the process's deadline. */
void phase_advance(Process *process);

/* Only asks: it is done at the threads' next stops. `cause` is for the user, or NULL. */
void process_let_go(Process *process, const char *cause);
