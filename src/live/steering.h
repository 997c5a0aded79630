/* steering.h - lets another thread decide what a session's processes run.
 *
 * Only the tracer may use ptrace, and it must never be busy for long. So the optimizer works on a
 * thread of its own, says here what it wants, and waits for that. The tracer holds the lock except
 * while it sleeps. */
#pragma once

#include <pthread.h>
#include <stdatomic.h>

#include "live/spot_checks.h"

struct Steering {
    /* Set by the creator. */
    bool is_lazy;  /* processes are traced only once the optimizer asks, and until they exec */
    bool restores; /* the original code, on leaving; as does one that is not lazy */
    void (*begin)(pid_t child); /* on the tracer's thread; 0 if there is no child */

    /* The optimizer's alone, but for the store's reader. */
    VersionStore store;
    VEC(AddressRange) promised;
    Arena promise_arena;

    pthread_mutex_t lock;
    pthread_cond_t changed, ended;
    int wake;                /* readable when the tracer has work */
    Session *session;        /* NULL once it is over */
    atomic_bool is_over;     /* the same, without the lock */
    atomic_bool has_refused; /* to attach to some process */
    IndexVec newcomers, released;
    const Arrangement *resting, *visiting; /* the latter, if any, is for the chosen processes */
    VEC(Arrangement *) discarded;
    VEC(Slice) slices;
    SpotChecker checker;
    Arena arena;
};

bool steering_open(Steering *steering, Error *err);

bool job_is_lazy(const Job *job);

/* ---- For the tracer ---- */

void steering_begin(Steering *steering, Session *session);

/* The tracer then has no lock, so it hands over no more slices or samples. */
void steering_end(Steering *steering);

/* Around its sleep. */
void steering_unlock(Steering *steering);
void steering_lock(Steering *steering);

/* In monotonic nanoseconds; 0 if there is none. */
uint64_t steering_deadline(const Steering *steering);

/* That process has been let go at its exec, and is no longer traced. */
void steering_note_release(Steering *steering, pid_t pid);

/* After session_work. */
void steering_work(Steering *steering);

/* ---- For the optimizer. What returns a bool returns false once the session is over. ---- */

/* Has the tracer look at what has changed. */
void steering_wake(const Steering *steering);

bool steering_sleep(Steering *steering, uint64_t nanoseconds);

/* Attaches to those that are not traced. The user hears why one cannot be, and its number in
 * `pids` becomes 0. One that ends or calls exec meanwhile is just passed over. */
bool steering_attach(Steering *steering, IndexVec *pids);

/* Those that have been let go at an exec since the last call. */
IndexVec steering_take_released(Steering *steering, Arena *arena);

void steering_check_every(Steering *steering, uint64_t nanoseconds);
SpotCheckVec steering_take_checks(Steering *steering, Arena *arena);

/* What the optimizer needs of a module, which outlasts the session. */
typedef struct {
    int file;
    const char *path;
    ModuleFacts facts;
    hone_module *handle;        /* with a tool */
    AddressVec foreign_patches; /* the tool's; sorted */
    bool is_selected;
} Sighting;

bool steering_sight(Steering *steering, const KnownFile *file, Sighting *sighting, Arena *arena);

/* A link-time address for a version, if possible right below `above`. It is 0 if there is no room,
 * and also, with no message, if no process has the module just now. */
uint64_t steering_find_room(Steering *steering, const KnownFile *file, uint64_t size,
                            uint64_t above, Error *err);

/* Where the versions' counters start in each window. */
uint64_t steering_counter_offset(Steering *steering);

/* Writes a profile of what the version has counted; or sets its counters to zero. */
bool steering_read_counts(Steering *steering, const Version *version, Bytes plan, FILE *out);
void steering_clear_counts(Steering *steering, const Version *version);

/* Each waits, but not for ever, until the processes have changed. */
bool steering_rest(Steering *steering, const Arrangement *arrangement);
bool steering_visit(Steering *steering, const Arrangement *arrangement); /* NULL ends the visit */

/* Chooses the busiest processes for visits. */
void steering_choose(Steering *steering);

/* Of the visits that have ended, in that order. */
Slice *steering_take_slices(Steering *steering, uint32_t *count, Arena *arena);

/* Frees it once no process has it. */
void steering_discard(Steering *steering, Arrangement *arrangement);
