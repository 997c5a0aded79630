/* inject.h - makes system calls in a stopped thread.
 *
 * The thread runs a list of calls by itself, and the list ends with its own registers. So if hone
 * dies at any moment, the thread finishes the list and goes on as if nothing had happened. */
#pragma once

#include <sys/syscall.h>

#include "live/tracee.h"

/* Set `count` to 0 to start. */
typedef struct {
    uint32_t count;
    AgentCall calls[MAX_AGENT_CALLS + 8];
} Batch;

/* Each returns the call's position. With batch_then it is skipped if the one before it failed. */
#define batch_add(batch, name, ...) batch_push(batch, (AgentCall){SYS_##name, {__VA_ARGS__}, 0})
#define batch_then(batch, name, ...) batch_push(batch, (AgentCall){SYS_##name, {__VA_ARGS__}, -1})
uint32_t batch_push(Batch *batch, AgentCall call);

/* False, with the cause, if a call from position `first` on failed. */
bool batch_succeeded(const Batch *batch, uint32_t first, Error *err);

/* Whether a filter that hone does not share could kill the thread for a system call. */
bool is_sandboxed(const Session *session, const TaskStatus *status);

/* Puts the runner into spare bytes of the vDSO, and finds an agent that is there already. */
bool runner_install(Process *process, const Maps *maps, Error *err);
bool runner_note_agent(const Process *process);

/* What was noted there, or 0. */
uint64_t runner_agent(const Process *process);

/* A thread may still be making the calls of a hone that was killed. This is the one to check, or
 * else any. */
Thread *runner_last_thread(const Process *process);
bool is_in_runner(const Thread *thread);
bool runner_holds(const Process *process, uint64_t address);

/* Fills in the results. False if the calls could not be made at all. */
bool inject(Thread *thread, Batch *batch, Error *err);

/* Only sets the thread up to make the calls when it is let go. */
bool inject_on_parting(Thread *thread, Batch *batch);

/* Descriptors of hone's, for a while in the process too. */
enum { MAX_LOANS = 3 };
typedef struct {
    int numbers[MAX_LOANS]; /* there */
    uint32_t count;
} Loan;

/* Also makes the calls that are in `batch`, if that is not NULL. The process has an agent. */
bool lend_files(Thread *thread, Batch *batch, const int *files, uint32_t count, Loan *loan,
                Error *err);
void batch_return_loan(Batch *batch, const Loan *loan);
