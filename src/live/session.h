/* session.h - follows processes with ptrace, and keeps overlays in all their modules.
 *
 * hone stays outside. It reaches in only to map packages, and the agent of runtime/agent.h; nothing
 * is preloaded and no descriptor stays open. A session never blocks, so its caller waits for
 * SIGCHLD and for session_deadline, and then calls session_work. */
#pragma once

#include "live/tracee.h"

/* The job and the child outlive the session. NULL on failure. */
Session *session_create(const Job *job, Child *child, Error *err);
void session_free(Session *session);

/* The child has one thread, and has not yet called exec. */
bool session_follow_child(Session *session, Error *err);

/* Refuses before it touches the process. Whether the rest worked shows in `failure` later. */
bool session_attach(Session *session, pid_t pid, Error *err);

void session_work(Session *session);

/* In monotonic nanoseconds; 0 if there is none. */
uint64_t session_deadline(const Session *session);

/* Whether some process is still being set up after session_attach. */
bool session_is_arriving(const Session *session);

/* Starts to let every process go. */
void session_leave(Session *session);

static inline bool session_is_over(const Session *session)
{
    return LIST_EMPTY(&session->processes) && session->early.count == 0;
}
