/* agent_calls.c - makes the rest of a system call that a stop has cut short: see agent_calls.h.
 *
 * The call may have been short for reasons of its own, so the rest is tried only where that gives
 * what one whole call could have given. A timeout starts once more, at the first stop. */
#include "runtime/agent_calls.h"

#include <netinet/in.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "runtime/system.h"

enum { MILLISECOND = 1000000, SECOND = 1000000000, MAX_TRANSFER = 0x7ffff000 };

#pragma GCC visibility push(hidden)
/* Sets the result. True if a stop came, and no signal handler. In agent_entry.S. */
bool hone_make_call(AgentCall *call);
void hone_finish_call(SavedRegisters *saved);
#pragma GCC visibility pop

/* The file that a call works on. */
typedef struct {
    int file;
    short event;
    bool is_socket;
    bool blocks;      /* so that poll has to come first */
    int64_t patience; /* a socket's timeout, or 0 */
    int64_t deadline;
} Peer;

static int64_t now(void)
{
    struct timespec time = {0};
    SYSTEM(clock_gettime, CLOCK_MONOTONIC, &time);
    return time.tv_sec * SECOND + time.tv_nsec;
}

static int64_t nanoseconds(int64_t seconds, int64_t rest)
{
    return MIN(seconds, UINT32_MAX) * SECOND + rest;
}

static struct timespec time_until(int64_t deadline)
{
    int64_t left = deadline - now();
    left = MAX(left, 0);
    return (struct timespec){left / SECOND, left % SECOND};
}

/* Makes a wait whose timeout is at `timeout`: milliseconds, or the address of a time, or 0. */
static bool wait_until(AgentCall *call, uint64_t *timeout, int64_t deadline)
{
    struct timespec left = time_until(deadline);
    if (counts_milliseconds(call))
        *timeout = left.tv_sec * 1000 + (left.tv_nsec + MILLISECOND - 1) / MILLISECOND;
    else if (*timeout)
        *timeout = (uint64_t)&left;
    return hone_make_call(call); /* NOLINT(clang-analyzer-core.StackAddressEscape) */
}

static int64_t finish_wait(AgentCall *call)
{
    enum { EVENT_BYTES = 32 };
    struct {
        uint64_t others[2], timeout;
    } options;
    uint64_t *timeout = &call->arguments[timeout_position(call)];
    if (call->number == SYS_io_uring_enter) {
        options = *(const __typeof__(options) *)*timeout;
        *timeout = (uint64_t)&options;
        timeout = &options.timeout;
    }
    const struct timespec *time = (const struct timespec *)*timeout;
    int64_t deadline = now(), events = 0;
    if (counts_milliseconds(call))
        deadline += (int64_t)(int32_t)*timeout * MILLISECOND;
    else if (time)
        deadline += nanoseconds(time->tv_sec, time->tv_nsec);
    do {
        if (lacks_events(call)) {
            events += call->result;
            call->arguments[1] -= call->result;
            call->arguments[2] -= call->result;
            call->arguments[3] += call->result * EVENT_BYTES;
        }
    } while (wait_until(call, timeout, deadline) && (call->result == -EINTR || lacks_events(call)));
    return events ? events + MAX(call->result, 0) : call->result;
}

static int socket_option(const Peer *peer, int name)
{
    int value = 0;
    socklen_t size = sizeof value;
    SYSTEM(getsockopt, peer->file, SOL_SOCKET, name, &value, &size);
    return value;
}

static Peer peer_of(uint64_t file, bool is_output)
{
    struct timeval time = {0};
    socklen_t size = sizeof time;
    bool is_socket = SYSTEM(getsockopt, file, SOL_SOCKET, is_output ? SO_SNDTIMEO : SO_RCVTIMEO,
                            &time, &size) == 0;
    int64_t patience = nanoseconds(time.tv_sec, time.tv_usec * 1000);
    return (Peer){(int)file,       is_output ? POLLOUT : POLLIN, is_socket, is_socket, patience,
                  now() + patience};
}

static bool is_overdue(const Peer *peer)
{
    return peer->patience && now() >= peer->deadline;
}

/* Unlike the call itself, poll takes a deadline, leaves a socket's error for the program's next
 * call, and ends at any handler. Gives the events, -EINTR or -EAGAIN. */
static int64_t await_peer(const Peer *peer)
{
    struct pollfd entry = {peer->file, peer->event, 0};
    AgentCall call = {SYS_ppoll, {(uint64_t)&entry, 1, peer->patience}, 0};
    if (!peer->blocks)
        return 0;
    while (wait_until(&call, &call.arguments[2], peer->deadline) && call.result == -EINTR) {
    }
    return call.result > 0 ? entry.revents : call.result == -EINTR ? -EINTR : -EAGAIN;
}

/* For a call that has done nothing yet. True if it has now done a part, and a stop came. */
static bool make_again(AgentCall *call, const Peer *peer)
{
    bool was_cut;
    do {
        call->result = await_peer(peer);
        was_cut = call->result >= 0 && hone_make_call(call);
        if (was_cut && call->result == -EINTR && is_overdue(peer))
            call->result = -EAGAIN;
    } while (was_cut && call->result == -EINTR);
    if (call->number == SYS_connect && (call->result == -EAGAIN || call->result == -EALREADY) &&
        socket_option(peer, SO_DOMAIN) != AF_UNIX)
        call->result = -EINPROGRESS;
    return was_cut && call->result > 0;
}

/* At the limit on a file's size, another call would raise SIGXFSZ. */
static bool has_room_in_file(const AgentCall *call, const Peer *peer)
{
    struct rlimit limit = {0};
    const int64_t *offset = call->number == SYS_sendfile ? NULL : (int64_t *)call->arguments[3];
    SYSTEM(prlimit64, 0, RLIMIT_FSIZE, NULL, &limit);
    return (rlim_t)(offset ? *offset : SYSTEM(lseek, peer->file, 0, SEEK_CUR)) < limit.rlim_cur;
}

/* /dev/null, zero, full, random and urandom, which never block. */
static bool is_endless(const struct stat *status)
{
    enum { FIRST = 0x100, MINORS = 1 << 3 | 1 << 5 | 1 << 7 | 1 << 8 | 1 << 9 };
    return S_ISCHR(status->st_mode) && status->st_rdev - FIRST < 16 &&
           (MINORS >> (status->st_rdev - FIRST) & 1);
}

/* The size of the room for control messages has been overwritten, so more of them could be lost. */
static bool takes_control(const AgentCall *call)
{
    return call->number == SYS_recvmsg && ((const struct msghdr *)call->arguments[1])->msg_control;
}

/* Whether the kernel would have gone on until all was moved. */
static bool goes_on(const AgentCall *call, const FileCall *form, Peer *peer)
{
    struct stat status = {0};
    struct winsize window;
    if (call->number == SYS_getrandom)
        return true;
    SYSTEM(fstat, peer->file, &status);
    if (is_endless(&status))
        return true;
    if (S_ISREG(status.st_mode) || S_ISBLK(status.st_mode))
        return form->shape == DATA_COPY && has_room_in_file(call, peer);
    if ((!form->is_output && !form->flags) || (SYSTEM(fcntl, peer->file, F_GETFL) & O_NONBLOCK))
        return false;
    peer->blocks = true;
    if (peer->is_socket)
        return socket_option(peer, SO_TYPE) == SOCK_STREAM &&
               socket_option(peer, SO_PROTOCOL) != IPPROTO_SCTP && !takes_control(call);
    if (S_ISFIFO(status.st_mode))
        return form->shape != DATA_COPY;
    return SYSTEM(ioctl, peer->file, TIOCGWINSZ, &window) == 0;
}

/* What is left of the buffer that byte number `done` lies in. It is empty at the end. */
static struct iovec next_piece(const AgentCall *call, const FileCall *form, uint64_t done)
{
    struct iovec whole;
    const struct iovec *piece = &whole;
    uint64_t count = 1, skipped = done;
    if (form->shape == DATA_MESSAGE) {
        piece = ((const struct msghdr *)call->arguments[1])->msg_iov;
        count = ((const struct msghdr *)call->arguments[1])->msg_iovlen;
    } else {
        whole =
            (struct iovec){(void *)call->arguments[form->size - 1], call->arguments[form->size]};
    }
    if (form->shape == DATA_VECTOR) {
        piece = whole.iov_base;
        count = (uint32_t)whole.iov_len;
    }
    for (; count && done < MAX_TRANSFER; count--, skipped -= piece++->iov_len)
        if (skipped < piece->iov_len)
            return (struct iovec){(void *)((uint64_t)piece->iov_base + skipped),
                                  MIN(piece->iov_len - skipped, MAX_TRANSFER - done)};
    return (struct iovec){0};
}

/* An address and control messages have gone with the first part. A socket raises SIGPIPE only if
 * nothing was sent, and splice waits for its pipe only if nothing was there. */
static void aim_at_piece(AgentCall *step, const FileCall *form, const Peer *peer,
                         struct iovec piece)
{
    uint64_t flags = form->flags ? step->arguments[form->flags] : 0;
    if (form->shape == DATA_COPY || step->number == SYS_getrandom) {
        step->arguments[form->size] = piece.iov_len;
        if (step->number == SYS_getrandom)
            step->arguments[0] = (uint64_t)piece.iov_base;
        if (step->number == SYS_splice)
            step->arguments[5] |= SPLICE_F_NONBLOCK;
        return;
    }
    if (form->is_output)
        flags = (flags & ~(uint64_t)(MSG_FASTOPEN | MSG_ZEROCOPY)) | MSG_NOSIGNAL;
    int plain = form->is_output ? SYS_write : SYS_read,
        on_socket = form->is_output ? SYS_sendto : SYS_recvfrom;
    *step = (AgentCall){peer->is_socket ? on_socket : plain,
                        {peer->file, (uint64_t)piece.iov_base, piece.iov_len, flags},
                        0};
}

static bool is_ready_for_more(const Peer *peer)
{
    int64_t events = await_peer(peer);
    int waiting = 0;
    if (events < 0 || !peer->is_socket)
        return events >= 0;
    if (peer->event == POLLOUT)
        return !(events & (POLLERR | POLLHUP));
    return !(events & POLLERR) || (SYSTEM(ioctl, peer->file, FIONREAD, &waiting) == 0 && waiting);
}

static int64_t finish_transfer(const AgentCall *call, const FileCall *form, Peer *peer)
{
    bool peeks = !form->is_output && form->flags && (call->arguments[form->flags] & MSG_PEEK);
    int64_t done = call->result;
    for (struct iovec piece; (piece = next_piece(call, form, done)).iov_len;) {
        AgentCall step = *call;
        if (!is_ready_for_more(peer))
            break;
        if (!peeks)
            aim_at_piece(&step, form, peer, piece);
        bool was_cut = hone_make_call(&step);
        if (step.result > 0)
            done = peeks ? step.result : done + step.result;
        /* These sockets grant the whole timeout anew after each part. */
        if (step.result > 0 && form->is_output && socket_option(peer, SO_DOMAIN) == AF_UNIX)
            peer->deadline = now() + peer->patience;
        bool is_whole = !peeks && step.result == (int64_t)piece.iov_len;
        if (!is_whole && (!was_cut || is_overdue(peer)))
            break;
    }
    return done;
}

static int64_t finish_on_file(AgentCall *call, const FileCall *form)
{
    Peer peer = peer_of(call->number == SYS_getrandom ? UINT64_MAX : call->arguments[form->file],
                        form->is_output);
    if (call->result == -EINTR && call->number == SYS_splice && !peer.is_socket) {
        peer = peer_of(call->arguments[0], false);
        make_again(call, &peer);
    } else if ((call->result != -EINTR || make_again(call, &peer)) && may_be_short(call, form) &&
               goes_on(call, form, &peer)) {
        return finish_transfer(call, form, &peer);
    }
    return call->result;
}

void hone_finish_call(SavedRegisters *saved)
{
    FinishFrame *frame = (FinishFrame *)saved->arguments;
    AgentCall call = {(int64_t)saved->rax,
                      {saved->rdi, saved->rsi, saved->rdx, saved->r10, saved->r8, saved->r9},
                      frame->result};
    const FileCall *form = file_call(call.number);
    frame->result = form ? finish_on_file(&call, form) : finish_wait(&call);
    system_call(FINISH_MARK, frame->result, 0, 0, 0, 0, 0);
}
