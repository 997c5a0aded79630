/* agent_calls.h - the system calls that a stop cuts short for good, and that the agent finishes.
 *
 * To the kernel a stop is a pending signal: a transfer returns what it has moved so far, and some
 * waits fail with no record of the time that is left. hone then pushes a FinishFrame and sends the
 * thread to the agent, which makes the rest of the call and returns behind the program's `syscall`.
 *
 * Both places that hone sends a thread to have a two-byte jump in front, and hone claims that the
 * call is to start again unless a handler runs. So the kernel decides: without a handler it steps
 * back onto the jump, and after one the program gets the result as it was. */
#pragma once

#include <errno.h>
#include <sys/socket.h>
#include <sys/syscall.h>

#include "runtime/agent.h"

/* Below the red zone. It has the shape of a signal's context, which is what hone searches stacks
 * for when it needs to know where threads may return to. */
typedef struct {
    int64_t result;
    uint64_t rip, flags, segments;
} FinishFrame;

/* Tells a tool the result, as its first argument. */
#define FINISH_MARK SYS_getppid

typedef enum { DATA_NONE, DATA_BUFFER, DATA_VECTOR, DATA_MESSAGE, DATA_COPY } DataShape;

/* The last three are positions of arguments. A buffer or a vector precedes its size. */
typedef struct {
    uint16_t number;
    uint8_t shape;
    bool is_output;
    uint8_t file, size, flags; /* 0: it has no flags */
} FileCall;

static inline const FileCall *file_call(int64_t number)
{
    static const FileCall calls[] = {
        {SYS_read, DATA_BUFFER, false, 0, 2, 0},
        {SYS_pread64, DATA_BUFFER, false, 0, 2, 0},
        {SYS_readv, DATA_VECTOR, false, 0, 2, 0},
        {SYS_preadv, DATA_VECTOR, false, 0, 2, 0},
        {SYS_preadv2, DATA_VECTOR, false, 0, 2, 0},
        {SYS_recvfrom, DATA_BUFFER, false, 0, 2, 3},
        {SYS_recvmsg, DATA_MESSAGE, false, 0, 0, 2},
        {SYS_getrandom, DATA_BUFFER, false, 0, 1, 0},
        {SYS_recvmmsg, DATA_NONE, false, 0, 0, 0},
        {SYS_accept, DATA_NONE, false, 0, 0, 0},
        {SYS_accept4, DATA_NONE, false, 0, 0, 0},
        {SYS_write, DATA_BUFFER, true, 0, 2, 0},
        {SYS_writev, DATA_VECTOR, true, 0, 2, 0},
        {SYS_pwritev2, DATA_VECTOR, true, 0, 2, 0},
        {SYS_sendto, DATA_BUFFER, true, 0, 2, 3},
        {SYS_sendmsg, DATA_MESSAGE, true, 0, 0, 2},
        {SYS_sendfile, DATA_COPY, true, 0, 3, 0},
        {SYS_splice, DATA_COPY, true, 2, 4, 0},
        {SYS_copy_file_range, DATA_COPY, true, 2, 4, 0},
        {SYS_sendmmsg, DATA_NONE, true, 0, 0, 0},
        {SYS_connect, DATA_NONE, true, 0, 0, 0},
    };
    for (size_t i = 0; i < COUNT(calls); i++)
        if (calls[i].number == number)
            return &calls[i];
    return NULL;
}

enum { URING_HAS_OPTIONS = 8, URING_TIME_IS_ABSOLUTE = 32, URING_REGISTERED = 64 };

/* The position of the argument that holds a wait's timeout or leads to it, or 0. */
static inline int timeout_position(const AgentCall *call)
{
    switch (call->number) {
    case SYS_rt_sigtimedwait:
        return 2;
    case SYS_epoll_wait:
    case SYS_epoll_pwait:
    case SYS_epoll_pwait2:
    case SYS_semtimedop:
        return 3;
    case SYS_io_getevents:
    case SYS_io_pgetevents:
        return 4;
    case SYS_io_uring_enter:
        return (call->arguments[3] & (URING_HAS_OPTIONS | URING_TIME_IS_ABSOLUTE |
                                      URING_REGISTERED)) == URING_HAS_OPTIONS
                   ? 4
                   : 0;
    default:
        return 0;
    }
}

static inline bool counts_milliseconds(const AgentCall *call)
{
    return call->number == SYS_epoll_wait || call->number == SYS_epoll_pwait;
}

static inline bool has_timeout(const AgentCall *call)
{
    int position = timeout_position(call);
    return position && (counts_milliseconds(call) ? (int32_t)call->arguments[position] >= 0
                                                  : call->arguments[position] != 0);
}

static inline bool lacks_events(const AgentCall *call)
{
    return (call->number == SYS_io_getevents || call->number == SYS_io_pgetevents) &&
           call->result > 0 && call->result < (int64_t)call->arguments[1];
}

/* As far as the registers tell. Of plain reads only those of /dev/zero and its kin are cut short,
 * and they end with a whole block. */
static inline bool may_be_short(const AgentCall *call, const FileCall *form)
{
    enum { BLOCK_BYTES = 64 };
    uint64_t flags = form->flags ? call->arguments[form->flags] : 0;
    bool has_size = form->shape == DATA_BUFFER || form->shape == DATA_COPY;
    if (call->result <= 0 || form->shape == DATA_NONE ||
        (has_size && (uint64_t)call->result >= call->arguments[form->size]) ||
        (flags & (MSG_DONTWAIT | MSG_OOB | MSG_ERRQUEUE)) ||
        ((call->number == SYS_preadv2 || call->number == SYS_pwritev2) && (int)call->arguments[5]))
        return false;
    return form->is_output || (form->flags ? flags & MSG_WAITALL : call->result % BLOCK_BYTES == 0);
}

/* A call on a socket fails with EINTR only if the socket has a timeout. */
static inline bool may_be_unfinished(const AgentCall *call)
{
    const FileCall *form = file_call(call->number);
    if (call->result == -EINTR)
        return form || has_timeout(call);
    return form ? may_be_short(call, form) : lacks_events(call);
}
