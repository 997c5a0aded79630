/* exec.h - takes in a program that a followed thread has just started. */
#pragma once

#include "live/tracee.h"

/* Whether the file, once started by this user and group, has more rights than they do. */
bool gains_privileges(const char *path, uid_t user, gid_t group);

/* The thread is at its stop for exec, and is its process's only one. */
void exec_begin(Thread *thread);
