/* sidecar.h - the process that hosts a baked file's tool. runtime/sidecar_abi.h says how it starts.
 *
 * The server's thread hears from the program's threads. The main thread notices what they cannot
 * say, which is that they have ended, and reports once no process has the slots mapped. The "root"
 * is the process that started the sidecar: the others descend from it. */
#pragma once

#include "base/clock.h"
#include "host/modules.h"
#include "host/server.h"
#include "runtime/sidecar_abi.h"

static inline uint64_t now_milliseconds(void)
{
    return monotonic_nanoseconds() / MILLISECOND;
}

/* main.c: prints the tool's failure, if there is one, once. */
void show_failure(void);

/* surroundings.c */

/* Lets go of what it has inherited. Returns the socket to the runtime. */
int settle_in(void);
void take_environment(int file);

/* Sidecars that live at the same time share a file: only the first empties it. Returns -1 on
 * failure. The claim lasts until output_release. */
int output_claim(const char *path, Error *err);
bool output_is_claimed(void);
void output_release(void);

/* neighbours.c: false if another module of the root has code that sets the GS base. */
bool neighbours_leave_gs_alone(const Hello *hello, Error *err);

/* watch.c */

/* `slots` is a description of that file other than the one that the program has. */
bool watch_start(int slots, Error *err);

/* Returns a pidfd, or -1. Until that is closed, the process is checked once it has ended. */
int watch_process(pid_t pid);
void watch_wake(void);

/* Returns when no process can run the module any more. */
void watch_until_end(void);

/* roster.c: the program's processes and threads. Any thread may call these. */
void roster_open(SlotTable *table, hone_module *module, pid_t root);
void roster_handle_request(uint32_t slot, const ToolRequest *request);
void roster_check_process(pid_t pid);
void roster_check_threads(void);

/* Ends those that are left. False if there never was one. */
bool roster_close(void);

/* root.c: a parent's `wait` returns only when its child's tracer lets go, which is how the report
 * gets ahead of it. */

/* Returns its /proc/PID/environ, or -1. */
int root_open(pid_t pid);

/* It may be about to end. If it has not done so in that time, it is let go. */
void root_hold(pid_t tid, uint32_t milliseconds);
void root_let_go(void);

bool root_has_ended(void);

/* It is a namespace's first process, whose end would kill the sidecar, and it waits at its exit. */
bool root_is_at_last_exit(void);
void root_await_end(void);

/* The sidecar has done all that it will do on the root's end. */
void root_release(void);
