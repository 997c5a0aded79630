/* tracee.h - the threads and processes that a session follows, and the basic ways to act on them.
 *
 * A Process is an address space, so a child of vfork is a thread of its parent's Process until it
 * calls exec. Nothing here waits for a thread to stop: hone asks, and acts when the stop arrives.
 */
#pragma once

#include <signal.h>
#include <sys/queue.h>
#include <sys/user.h>

#include "base/clock.h"
#include "host/threads.h"
#include "live/versions.h"
#include "runtime/allowances.h"

typedef struct Session Session;
typedef struct Process Process;

typedef enum { CALL_NONE, CALL_RUNNING, CALL_CUT_SHORT } CallState;

/* A thread as a tool knows it. */
typedef struct {
    hone_thread *handle; /* or NULL */
    uint32_t slot;
    CallState call_state;
    hone_system_call call;
    uint64_t call_address;
    bool has_locked; /* hone's code has done an mlockall, whose stand-in is yet to come */
} ToolThread;

typedef struct Thread {
    LIST_ENTRY(Thread) siblings;
    Process *process;
    pid_t tid, pid;
    pid_t vfork_parent; /* which sleeps until this one calls exec or ends; or 0 */
    uint32_t window;    /* in Process.windows, or NO_INDEX */
    bool needs_window;
    bool is_fork_child; /* and has not yet run */
    bool wants_stop, is_held, has_stopped;
    bool is_job_stopped;
    bool is_in_loader; /* so it stops at each system call */
    pid_t awaits;      /* is held until that process has been let go; or 0 */
    uint64_t call_number, call_arguments[6];
    uint64_t new_code; /* the loader's last executable mapping, or 0 */
    bool is_clear;     /* of what an earlier tool has left */
    bool is_checked;   /* its next stop is a sample: see spot_checks.h */
    uint8_t censuses_left;
    ToolThread tool;
} Thread;

/* A module of a process. */
typedef struct {
    KnownFile *file;
    uint64_t bias;
    Package *package;    /* NULL if it has no overlay */
    Package *held_back;  /* until the C library can tell unwinders of it */
    hone_module *handle; /* with a tool */
    bool is_new;         /* none of its code had run, so its overlay is switched on at once */
    bool is_permanent;   /* the loader never unloads it */
    bool is_bound;       /* see binder.h */
    uint32_t entry;      /* in the agent's table */
    AgentOverlay overlay;
    uint64_t patched; /* of a running module: the bytes of patched text that hone has written */

    /* See rearrange.h. */
    const ModuleArrangement *arranged, *failed; /* the latter could not be mapped */
    uint32_t written;                           /* of the former's patches */
    bool was_checked, is_disturbed;             /* by changes that are not hone's */
    uint64_t checked_up_to;                     /* 0 unless a check is under way */
} Loaded;

typedef VEC(Loaded) LoadedVec;

/* Where one thread's counters are mapped. */
typedef struct {
    uint64_t address;
    uint32_t slot, users;
} Window;

typedef enum {
    PHASE_ARRIVING,  /* the first thread that stops installs the overlays */
    PHASE_EQUIPPING, /* each thread is given its window */
    PHASE_PATCHING,  /* all threads are held while entries are patched */
    PHASE_FOLLOWING,
    PHASE_LEAVING, /* counting is switched off, with all threads held if need be */
    PHASE_DETACHING,
} Phase;

/* The libraries that the loader maps for a new program stay for good. Auditors come before them. */
typedef enum { STARTUP_OVER, STARTUP_BEFORE_LIBRARIES, STARTUP_AT_LIBRARIES } Startup;

struct Process {
    LIST_ENTRY(Process) siblings;
    LIST_HEAD(, Thread) threads;
    Session *session;
    pid_t pid;
    int memory;
    uint32_t thread_count;
    Phase phase;
    bool is_holding;
    uint32_t hold_count;    /* attempts in this phase */
    uint32_t arrival_count; /* attempts that found the loader busy */
    uint32_t drain_count;   /* attempts that found a thread in an earlier tool's code */
    uint32_t claim_count;   /* attempts to switch that found sites being changed */
    uint64_t deadline;      /* when it next needs attention; 0: never */

    uint64_t runner, agent; /* 0 until they are there */
    uint64_t loader_state;
    Startup startup;
    bool awaits_libc;
    bool is_sandboxed; /* hone can make no more system calls in it */
    bool is_silent;    /* its agent tells of no more libraries, so its text is not safe to switch */
    bool may_have_leftovers; /* of a hone that was killed, which this one has not put right */
    bool is_draining;        /* hone waits for its threads to leave an earlier tool's code */
    uint64_t searched_end; /* no signal's context below it leads back there; all ones at the end */
    const char *drain_obstacle; /* other than a thread that is there; or NULL */
    bool is_counting, wants_counting;
    bool has_busy_copies; /* of the modules that were running; later ones count from the start */
    pid_t spell_thread;
    uint64_t time_at_spell; /* its CPU time */
    Steered steered;

    LoadedVec modules;       /* of its first namespace */
    VEC(AgentOverlay) table; /* as the agent has it, so with what earlier sessions left */
    AddressVec claims;       /* sorted: the guards of sites that hold a ticket of hone's */
    VEC(Window) windows;
    VEC(AddressRange) old_windows; /* of earlier sessions */
    bool has_left_old_windows;     /* Until then a thread may be halfway through a count in one. */
    uint64_t window_bytes;
    Arena arena;
};

typedef struct {
    pid_t tid;
    int status; /* from waitpid */
} Event;

/* The process that hone started. */
typedef struct {
    pid_t pid;      /* 0 if there is none */
    bool has_begun; /* more than its loader may have run */
    bool has_ended;
    int status;                  /* from waitpid */
    int stop_signal;             /* that has just stopped it, or 0 */
    uint64_t signalled_at[NSIG]; /* when it last got a signal that was not from hone */
} Child;

/* The memory that all windows are views of. */
typedef struct {
    int file;
    uint64_t slot_bytes;
    uint32_t slot_count, max_slots;
    IndexVec free_slots;
    uint32_t next_shared;
    uint32_t caveats;
} CounterMemory;

struct Session {
    const Job *job;
    Child *child;
    Catalog catalog;
    CounterMemory counters;
    LIST_HEAD(, Process) processes;
    VEC(Event) deferred; /* that came while hone waited for one thread */
    uint32_t next_deferred;
    VEC(Event) early; /* first stops of threads whose birth has not been reported */
    uint64_t early_deadline;
    TaskStatus own_status;
    bool is_steered; /* and has begun, so a process that cannot be attached to is no failure */
    bool has_more_events, is_leaving, has_told_of_fault, has_told_of_namespaces;
    uint64_t next_round, round_count, round_interval; /* of spells, or of retiring probes */
    Error failure;                                    /* of an attach; "" if none */
    Arena arena;
};

typedef struct user_regs_struct Registers;

enum { USER_CODE_SEGMENT = 0x33 }; /* of a 64-bit program */

/* The kernel's own codes for a system call that is to start again. */
enum { ERESTARTSYS = 512, ERESTARTNOHAND = 514, ERESTART_RESTARTBLOCK = 516 };

Process *process_create(Session *session, pid_t pid);

/* For a child of fork: the same modules at the same places, and no threads or windows. */
Process *process_duplicate(const Process *parent, pid_t pid);

/* The caller has removed its threads. */
void process_destroy(Process *process);

Thread *thread_add(Process *process, pid_t tid, pid_t pid);
void thread_remove(Thread *thread);
Thread *session_thread(const Session *session, pid_t tid);

/* Starts to trace a thread, and all that it starts. */
bool seize(pid_t tid);

/* Adds the threads that are not yet traced. */
void process_seize_threads(Process *process);

bool process_read(const Process *process, uint64_t address, void *data, size_t size);

/* Read-only pages too, which become the process's own. */
bool process_write(const Process *process, uint64_t address, const void *data, size_t size);
bool process_write_word(const Process *process, uint64_t address, uint64_t word);

/* A thread that is not ending, and its status; or 0. */
pid_t process_living_thread(const Process *process, TaskStatus *status);

/* Under `ulimit -v`, what hone maps is lost to the program. UINT64_MAX if there is no limit. */
uint64_t process_spare_addresses(const Process *process);

/* Tells the user "NAME (PID): ...". */
void process_notify(const Process *process, const char *format, ...) PRINTF_LIKE(2, 3);

/* Tells the user and the tool's result what goes unrecorded in the process. */
void process_report_gap(const Process *process, const char *format, ...) PRINTF_LIKE(2, 3);

/* These take a thread that is stopped. If it has been killed they fail, and its end is reported. */
bool thread_registers(const Thread *thread, Registers *registers);
bool thread_set_registers(const Thread *thread, const Registers *registers);
void thread_block_signals(const Thread *thread);
void thread_resume(Thread *thread, int signal);

/* Whether it stops at each system call, for a tool. */
bool thread_shows_calls(const Thread *thread);

/* Asks a thread for a stop at which hone can act. */
void thread_interrupt(Thread *thread);
