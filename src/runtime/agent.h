/* agent.h - the little of hone that lives in a followed process, and stays after hone has left.
 *
 * The loader knows nothing of overlays, so the agent stands in for the C library's functions that
 * look at code addresses. hone points their dynamic symbols at it. It also stops a thread for hone
 * when the loader is at work or the program wants to trace: by a signal that is harmless if hone is
 * gone. Its image is linked at address 0 and starts with an AgentHeader. */
#pragma once

#define AGENT_HOOKS(X)                                                                             \
    X(_dl_find_object)                                                                             \
    X(dl_iterate_phdr)                                                                             \
    X(dladdr)                                                                                      \
    X(dladdr1)                                                                                     \
    X(backtrace_symbols)                                                                           \
    X(backtrace_symbols_fd)                                                                        \
    X(dlopen)                                                                                      \
    X(dlmopen)                                                                                     \
    X(dlsym)                                                                                       \
    X(dlvsym)                                                                                      \
    X(prctl)                                                                                       \
    X(ptrace)                                                                                      \
    X(mlockall)                                                                                    \
    X(syscall)                                                                                     \
    X(getrlimit)                                                                                   \
    X(getrlimit64)                                                                                 \
    X(setrlimit)                                                                                   \
    X(setrlimit64)                                                                                 \
    X(prlimit)                                                                                     \
    X(prlimit64)

#define AGENT_TEXT_BYTES 0x3000 /* AgentData follows */
#define AGENT_SIGNAL 28         /* SIGWINCH */

/* At a stop %r12 holds one of these, and hone answers by clearing it. */
#define AGENT_NEWS_LOADER 1
#define AGENT_NEWS_PTRACE 2  /* with the request in %r13 and the process in %r14 */
#define AGENT_NEWS_SANDBOX 3 /* a seccomp filter is likely to come */

#define AGENT_CALL_BYTES 64
#define FINISH_STACK_BYTES 160 /* a FinishFrame and the red zone */

#ifndef __ASSEMBLER__
#include <elf.h>

#include "base/common.h"

typedef enum {
#define X(name) HOOK_##name,
    AGENT_HOOKS(X)
#undef X
        HOOK_COUNT
} Hook;

/* From here on, they are only for a process with a tool's memory: see allowances.h. */
#define FIRST_TOOL_HOOK HOOK_mlockall

/* Places in the image. */
typedef struct {
    uint32_t hooks[HOOK_COUNT];
    uint32_t loader_hook, stop, frame_index;
    uint32_t runner, runner_end;                 /* code that works at any address: see AgentCall */
    uint32_t finish, own_call_end, own_call_cut; /* see agent_calls.h */
} AgentHeader;

/* The runner makes the system calls listed at %rbx. A negative number ends the list, and the word
 * after it starts an AgentFrame, with which the thread resumes by itself if hone is gone. */
typedef struct {
    int64_t number;
    uint64_t arguments[6];
    int64_t result; /* beforehand: -1 to skip the call if the one before failed, else 0 */
} AgentCall;

typedef struct {
    uint64_t rax, rbx, rcx, rdx, rsi, rdi, rbp, r8, r9, r10, r11;
    uint64_t rip, cs, flags, rsp, ss;
} AgentFrame;

/* A piece of an overlay's text, by offset, and the link-time entry of the function that it is of.
 */
typedef struct {
    uint64_t start, origin;
} AgentFragment;

/* Mappings that trade places. While one of a pair is in use, the other waits in its own spot. */
typedef struct {
    AddressRange in_use;
    uint64_t idle, busy; /* the spots; 0 if there is none */
} AgentSwitch;

enum {
    AGENT_SEGMENTS = 3,
    MAX_AGENT_OVERLAYS = 1024,
    MAX_STATIC_SEGMENTS = 64,
    MAX_AGENT_CALLS = 256,
    MAX_TOOL_PIECES = 16
};

/* What becomes of a tool's code in an overlay once hone has left. */
typedef enum {
    TOOL_CODE_NONE,
    TOOL_CODE_DRAINS,
    TOOL_CODE_WRAPS, /* a routine may wait for a function that it has called, on any stack */
    TOOL_CODE_STAYS,
} ToolCode;

typedef struct {
    uint64_t text_size; /* 0 in a free entry, so it is written last */
    uint64_t text, bias, module_address, lone_return, frame_index, fragments, fragment_count;
    Elf64_Phdr segments[AGENT_SEGMENTS]; /* with addresses from `text` */

    /* Only for hone, also a later one. */
    uint8_t key[16];
    AddressRange span, parking;
    AgentSwitch module, copies;
    AddressRange routines; /* which lie between the runtime and the copies */
    uint64_t tool_code;
} AgentOverlay;

typedef struct {
    uint64_t is_traced;
    uint64_t real[HOOK_COUNT];
    uint64_t overlay_count;
    uint64_t may_be_counting;                  /* no hone has left in good order since one came */
    uint64_t last_runner;                      /* the thread that was last given calls to make */
    AddressRange tool_pieces[MAX_TOOL_PIECES]; /* of the last tool's shared memory */
    uint64_t allowance;                        /* for that, in a limit on the address space */
    AgentOverlay overlays[MAX_AGENT_OVERLAYS];

    Elf64_Phdr static_segments[MAX_STATIC_SEGMENTS];
    uint64_t scratch[64]; /* for the arguments of calls */
    AgentCall calls[MAX_AGENT_CALLS + 8];
} AgentData;

_Static_assert(sizeof(AgentCall) == AGENT_CALL_BYTES && offsetof(AgentData, real) == 8,
               "agent_entry.S knows these");

static inline bool agent_has_reserved(const AgentData *data, uint64_t address)
{
    for (uint64_t i = 0; i < data->overlay_count; i++) {
        const AgentOverlay *overlay = &data->overlays[i];
        if (overlay->text_size &&
            (range_contains(overlay->span, address) || range_contains(overlay->parking, address)))
            return true;
    }
    return false;
}

/* In the agent. */
extern __attribute__((visibility("hidden"))) AgentData hone_agent_data;
#define REAL(name) ((__typeof__(&hone_hook_##name))hone_agent_data.real[HOOK_##name])

extern const unsigned char hone_agent_image[];
extern const unsigned long hone_agent_image_size;
#endif
