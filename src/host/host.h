/* host.h - loads a tool and runs its callbacks. The same host serves `hone run` and the sidecar of
 * a baked file, so this folder needs nothing but src/base and the C library.
 *
 * A process hosts one tool, because the public API takes no context. Once the tool has failed, no
 * more of its code runs here, and the program goes on without it. */
#pragma once

#include <hone/hone.h>
#include <sys/types.h>

#include "base/bytes.h"
#include "base/error.h"
#include "base/patterns.h"
#include "runtime/tool_abi.h"

typedef struct {
    const char *name;   /* as the user gave it, for messages until the tool has named itself */
    Bytes object;       /* the shared object, which outlives the host */
    Patterns options;   /* NAME=VALUE, or NAME for a flag */
    const char *output; /* where its stdout goes; NULL for stderr */
    int output_file;    /* unless it is 0: the open file that `output` names */
    pid_t pid;          /* for a %p in `output`; if 0, that of the first thread */
    bool is_baked;
    uint64_t salt; /* moves its addresses, so that two baked modules can meet in a process */

    /* In a sidecar: the module's notes, and the address space that the commons may take besides
     * what those have filled. */
    Bytes baked_notes;
    uint64_t room;

    /* For a built-in tool, whose object has only routines: the rest of its start. */
    void (*start)(void);
    uint32_t area_mark; /* tells the program's own code what the counters from that start are */

    void (*notify)(const char *line); /* hears at once of a live tool's failure after its start */
} HostOptions;

/* Callbacks of all types, as hone_routine. */
typedef VEC(hone_routine) Callbacks;

typedef enum {
    ON_MODULE,
    ON_FUNCTION,
    ON_TRACE,
    ON_BLOCK,
    ON_INSTRUCTION,
    ON_LOAD,
    ON_UNLOAD,
    ON_THREAD_START,
    ON_THREAD_END,
    ON_FORK,
    ON_EXEC,
    ON_SYSTEM_CALL,
    ON_SYSTEM_RETURN,
    ON_EXIT,
    CALLBACK_KIND_COUNT,
} CallbackKind;

/* A part of the memory file, for the program to map at `range`. */
typedef struct {
    AddressRange range;
    uint64_t offset;
    bool is_writable;
} SharedPiece;

typedef struct {
    HostOptions options;
    const char *name, *summary;
    Bytes object;       /* as loaded: its link-time addresses are the real ones */
    uint8_t digest[16]; /* of the object, the options, the addresses and what the start made */
    ToolConfig config;
    int memory; /* a sealed memory file, of which the program may write all */
    VEC(SharedPiece) pieces;
    Callbacks callbacks[CALLBACK_KIND_COUNT];
    bool allows_caching;
    bool uses_windows;  /* it imports some call that needs a ThreadArea */
    bool marks_returns; /* it imports some call that gives a return address */
    bool wraps;         /* it imports the call that wraps or replaces functions */
    bool has_routines;  /* it imports some call that puts one into the program */
    bool routines_read_thread_data;
    bool has_started, has_failed;
    bool has_finished; /* its exit callbacks have begun; only under the lock */
    Error failure;
} Host;

/* Zero until host_start. Only this folder writes it. */
extern Host host;

/* Whether the tool has a callback of one of the kinds from `first` to `last`. */
bool host_has_callbacks(CallbackKind first, CallbackKind last);

/* Loads the tool and runs its start. From then on this process's stdout is the tool's output. */
bool host_start(const HostOptions *options, Error *err);

/* Of something that the tool's object exports. */
uint64_t host_tool_address(const char *symbol);

/* In a child that is about to exec the program: puts back the descriptors that hone was given. */
void host_restore_descriptors(void);

/* Once that child is there: closes hone's copy of them, so that a reader sees the program's end. */
void host_drop_descriptors(void);

/* Puts the pid in place of each %p. */
const char *host_expand_output(const char *pattern, pid_t pid);

/* Its summary and its options, for --help. */
const char *host_describe(Arena *arena);

/* Ends the threads that are left, runs the exit callbacks, and adds what the tool could not see.
 * False if the tool has failed, now or before. */
bool host_finish(Error *err);

/* Instead, if the program never ran: removes an output file that was made for it. */
void host_discard_result(void);

/* Whether a fault at `address` is so near the stack pointer that it means the stack's end. */
bool is_stack_overflow(int signal, uint64_t address, uint64_t stack);

/* Which calls of the API a piece of the tool's code may make. */
typedef enum {
    STAGE_START = 1 << 0,
    STAGE_CODE = 1 << 1,
    STAGE_EVENT = 1 << 2,
    STAGE_EXIT = 1 << 3,
} Stage;

/* Runs `work`, which calls into the tool, under the one lock and from any thread. A crash or a
 * misuse abandons it, fails the tool, and returns false. `what` completes "in its ...". It nests.
 */
bool host_guard(Stage stage, const char *what, void (*work)(void *context), void *context);

/* Under the guard: changes `what`. It is cheap. While it is NULL, a crash is hone's own. */
void host_note_callback(const char *what);

/* For the API's functions, which pass __func__. With no tool, they print the message and abort. */
_Noreturn void host_misuse(const char *function, const char *format, ...) PRINTF_LIKE(2, 3);
void host_require(unsigned stages, const char *function);

/* Outside the guard. The message gets the tool's name. Only the first failure counts. */
void host_fail(const char *format, ...) PRINTF_LIKE(1, 2);

/* One line on stderr, for when no command can say it. It needs no memory from malloc. */
void host_say(const Error *text);

/* Adds a line to what the result could not see, unless it is there already. */
void host_note_unseen(const char *format, ...) PRINTF_LIKE(1, 2);

/* Of those lines, the first that tells of lost records, or NULL. */
const char *host_lost_records(void);

/* For a built-in tool, whose routines can reach nothing that hone_alloc gives. Under the guard. */
void *host_alloc_for_routines(size_t size);

/* Whether this is an address in hone's own memory, which means nothing to a routine. */
bool host_is_private(uint64_t address);

/* What to add to the message about a routine's fault at this address; perhaps nothing. */
const char *host_explain_routine_fault(uint64_t address);

/* A copy that lasts, and that routines and a later run from the cache can read too. */
const char *host_keep_text(const char *text);
