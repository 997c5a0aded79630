/* events.h - what the kernel reports of the threads. Ordinary signals are passed on here, and are
 * no events. */
#pragma once

#include "live/tracee.h"

/* False if there is none just now. */
bool poll_event(Session *session, Event *event);

/* Waits for the next event of any thread. Those of `watched` include its signals. */
bool await_event(Session *session, const Thread *watched, Event *event);

/* Takes note of what happens to the child when no session follows it. */
void poll_child(Child *child);
