#include "live/inject.h"

#include <assert.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/rseq.h>
#include <signal.h>
#include <string.h>
#include <sys/pidfd.h>
#include <sys/ptrace.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "live/agent_image.h"
#include "live/agent_link.h"
#include "live/events.h"
#include "x86/encode.h"

enum { SYSCALL_BYTES = 2, MAX_ERRNO = 4095, CLOSING_CALLS = 3 };

/* At the very end of the vDSO. */
typedef struct {
    uint8_t code[112];
    uint64_t agent;
    uint64_t signature; /* of the agent's image */
} RunnerPlace;

/* What follows the calls in memory. */
typedef struct {
    int64_t end;
    AgentFrame frame;
    uint64_t own_signal, mask;
} Tail;

uint32_t batch_push(Batch *batch, AgentCall call)
{
    assert(batch->count < MAX_AGENT_CALLS + CLOSING_CALLS);
    batch->calls[batch->count] = call;
    return batch->count++;
}

bool batch_succeeded(const Batch *batch, uint32_t first, Error *err)
{
    for (uint32_t i = first; i < batch->count; i++)
        if (batch->calls[i].result < 0 && batch->calls[i].result >= -MAX_ERRNO) {
            errno = (int)-batch->calls[i].result;
            return error_from_errno(err, "system call %d failed in it",
                                    (int)batch->calls[i].number);
        }
    return true;
}

/* In a container, everything has the filter that hone has too. */
bool is_sandboxed(const Session *session, const TaskStatus *status)
{
    return status->seccomp_mode && (status->seccomp_mode != session->own_status.seccomp_mode ||
                                    status->seccomp_filters != session->own_status.seccomp_filters);
}

bool runner_install(Process *process, const Maps *maps, Error *err)
{
    static const RunnerPlace empty;
    const AgentImage *image = agent_image();
    const Mapping *vdso = maps_named(maps, "[vdso]");
    RunnerPlace place;
    if (!vdso || !process_read(process, vdso->range.end - sizeof place, &place, sizeof place))
        return error_set(err, "its memory cannot be read");
    process->runner = vdso->range.end - sizeof place;
    if (place.signature == image->signature) {
        process->agent = place.agent;
        return true;
    }
    if (memcmp(&place, &empty, sizeof place) != 0)
        return error_set(
            err, "another version of hone has been in it; restart it, or use --mode sample");
    memcpy(place.code, image->bytes.data + image->header->runner,
           image->header->runner_end - image->header->runner);
    place.signature = image->signature;
    return process_write(process, process->runner, &place, sizeof place) ||
           error_from_errno(err, "its code cannot be written");
}

Thread *runner_last_thread(const Process *process)
{
    uint64_t tid = 0;
    if (process->agent)
        process_read(process, AGENT_FIELD(process, last_runner), &tid, sizeof tid);
    Thread *thread = session_thread(process->session, (pid_t)tid);
    return thread && thread->process == process ? thread : LIST_FIRST(&process->threads);
}

bool runner_holds(const Process *process, uint64_t address)
{
    return address - process->runner < sizeof(RunnerPlace);
}

bool is_in_runner(const Thread *thread)
{
    Registers registers;
    return thread_registers(thread, &registers) && runner_holds(thread->process, registers.rip);
}

bool runner_note_agent(const Process *process)
{
    return process_write_word(process, process->runner + offsetof(RunnerPlace, agent),
                              process->agent);
}

uint64_t runner_agent(const Process *process)
{
    uint64_t agent = 0;
    process_read(process, process->runner + offsetof(RunnerPlace, agent), &agent, sizeof agent);
    return agent;
}

/* The kernel would abort a restartable sequence that the thread stopped in, but it will see only
 * the runner. */
static void abort_sequence(const Thread *thread, Registers *registers)
{
    struct __ptrace_rseq_configuration configuration = {0};
    struct rseq_cs sequence;
    uint64_t address = 0;
    ptrace(PTRACE_GET_RSEQ_CONFIGURATION, thread->tid, sizeof configuration, &configuration);
    if (configuration.rseq_abi_pointer &&
        process_read(thread->process,
                     configuration.rseq_abi_pointer + offsetof(struct rseq, rseq_cs), &address,
                     sizeof address) &&
        address && process_read(thread->process, address, &sequence, sizeof sequence) &&
        registers->rip - sequence.start_ip < sequence.post_commit_offset)
        registers->rip = sequence.abort_ip;
}

/* Without hone, a system call that was cut short starts again as the kernel would have it. */
static AgentFrame frame_for(const Registers *at)
{
    AgentFrame frame = {at->rax, at->rbx, at->rcx, at->rdx, at->rsi, at->rdi,    at->rbp, at->r8,
                        at->r9,  at->r10, at->r11, at->rip, at->cs,  at->eflags, at->rsp, at->ss};
    int64_t code = -(int64_t)at->rax;
    if ((int64_t)at->orig_rax >= 0 && code >= ERESTARTSYS && code <= ERESTART_RESTARTBLOCK) {
        frame.rax = code > ERESTARTNOHAND ? SYS_restart_syscall : at->orig_rax;
        frame.rip -= SYSCALL_BYTES;
    }
    return frame;
}

typedef struct {
    Registers saved;
    uint64_t mask, list;
} Injection;

/* Until there is an agent, the list goes on the thread's stack. */
static uint64_t place_list(const Process *process, const Registers *registers, uint32_t call_count)
{
    if (process->agent)
        return process->agent + AGENT_TEXT_BYTES + offsetof(AgentData, calls);
    return (registers->rsp - RED_ZONE_BYTES - call_count * sizeof(AgentCall) - sizeof(Tail)) &
           -(uint64_t)WORD_BYTES;
}

static bool aim_at_runner(const Thread *thread, Batch *batch, const Injection *injection)
{
    const Process *process = thread->process;
    Tail tail = {-1, frame_for(&injection->saved), (uint64_t)1 << (AGENT_SIGNAL - 1),
                 injection->mask};
    memcpy(batch->calls + batch->count, &tail, sizeof tail);
    Registers registers = injection->saved;
    registers.rip = process->runner;
    registers.rbx = injection->list;
    registers.rbp = 0;
    registers.rsp = process->agent ? registers.rsp - RED_ZONE_BYTES : injection->list;
    registers.orig_rax = (uint64_t)-1;
    return process_write(process, injection->list, batch->calls,
                         batch->count * sizeof(AgentCall) + sizeof tail) &&
           thread_set_registers(thread, &registers);
}

bool inject_on_parting(Thread *thread, Batch *batch)
{
    Injection injection = {0};
    if (!thread_registers(thread, &injection.saved))
        return false;
    injection.list = place_list(thread->process, &injection.saved, batch->count);
    return aim_at_runner(thread, batch, &injection);
}

/* With all other signals blocked, the thread stops for hone by sending itself one. */
static void add_closing_calls(Batch *batch, const TaskStatus *status, uint64_t list)
{
    uint64_t tail = list + (batch->count + CLOSING_CALLS) * sizeof(AgentCall);
    batch_add(batch, tgkill, status->inner_process, status->inner_thread, AGENT_SIGNAL);
    batch_add(batch, rt_sigprocmask, SIG_UNBLOCK, tail + offsetof(Tail, own_signal), 0, WORD_BYTES);
    batch_add(batch, rt_sigprocmask, SIG_SETMASK, tail + offsetof(Tail, mask), 0, WORD_BYTES);
}

/* Waiting for this one thread could hang: a leader's end is reported only after the others'. */
static bool run_to_signal(Thread *thread)
{
    Session *session = thread->process->session;
    ptrace(PTRACE_CONT, thread->tid, 0, 0);
    for (;;) {
        Event event;
        if (!await_event(session, thread, &event))
            return false;
        int kind = event.status >> 16, signal = WSTOPSIG(event.status);
        if (event.tid != thread->tid || !WIFSTOPPED(event.status) || kind == PTRACE_EVENT_EXEC) {
            vec_push(&session->arena, &session->deferred, event);
            if (event.tid == thread->tid)
                return false;
        } else if (kind == 0 && signal == AGENT_SIGNAL) {
            return true;
        } else { /* Job control has to wait. The stop that hone then asks for shows its state. */
            thread->wants_stop = true;
            ptrace(PTRACE_CONT, thread->tid, 0, kind ? 0L : signal);
        }
    }
}

/* The order of the steps matters: after any of them, hone may be dead. */
static bool run_batch(Thread *thread, Batch *batch, const TaskStatus *status)
{
    uint32_t count = batch->count;
    Injection injection;
    if (!thread_registers(thread, &injection.saved) ||
        ptrace(PTRACE_GETSIGMASK, thread->tid, WORD_BYTES, &injection.mask) != 0)
        return false;
    abort_sequence(thread, &injection.saved);
    injection.list = place_list(thread->process, &injection.saved, count + CLOSING_CALLS);
    add_closing_calls(batch, status, injection.list);
    if (thread->process->agent)
        process_write_word(thread->process, AGENT_FIELD(thread->process, last_runner),
                           (uint64_t)thread->tid);
    bool aimed = aim_at_runner(thread, batch, &injection);
    batch->count = count;
    if (!aimed)
        return false;
    thread_block_signals(thread);
    thread->wants_stop |= thread->is_job_stopped;
    if (!run_to_signal(thread))
        return false;
    ptrace(PTRACE_SETSIGMASK, thread->tid, WORD_BYTES, &injection.mask);
    thread_set_registers(thread, &injection.saved);

    /* Only the results are taken, for the process can write there too. */
    Batch done;
    bool ok = process_read(thread->process, injection.list, done.calls, count * sizeof(AgentCall));
    for (uint32_t i = 0; ok && i < count; i++)
        batch->calls[i].result = done.calls[i].result;
    return ok;
}

bool inject(Thread *thread, Batch *batch, Error *err)
{
    Process *process = thread->process;
    TaskStatus status;
    if (!task_status_read(thread->tid, &status) || status.is_ending)
        return error_set(err, "it has ended");
    process->is_sandboxed |= is_sandboxed(process->session, &status);
    if (process->is_sandboxed)
        return error_set(err, "its seccomp filter could kill it for hone's system calls");
    return run_batch(thread, batch, &status) ||
           error_set(err, "it cannot be made to do hone's system calls");
}

/* The arguments of the calls that receive a loan, as they lie in the agent's scratch space. */
typedef struct {
    int sockets[2];
    struct msghdr message;
    _Alignas(struct cmsghdr) uint8_t control[CMSG_SPACE(MAX_LOANS * sizeof(int))];
} Receipt;

/* One of the thread's files, or -1 with errno. The main thread's descriptors may be gone, or be
 * others, but Linux before 6.9 gives only those. */
static int borrow_file(const Thread *thread, int file_there)
{
    enum { OF_THREAD = O_EXCL };
    int handle = pidfd_open(thread->tid, OF_THREAD);
    if (handle < 0 && (handle = pidfd_open(thread->pid, 0)) < 0)
        return -1;
    int file = pidfd_getfd(handle, file_there, 0);
    close(handle);
    return file;
}

static bool send_files(const Thread *thread, int socket_there, const int *files, uint32_t count,
                       Error *err)
{
    Receipt sent = {.message = {.msg_control = sent.control,
                                .msg_controllen = CMSG_SPACE(count * sizeof *files)}};
    struct cmsghdr *header = (struct cmsghdr *)sent.control;
    *header = (struct cmsghdr){CMSG_LEN(count * sizeof *files), SOL_SOCKET, SCM_RIGHTS};
    memcpy(CMSG_DATA(header), files, count * sizeof *files);
    int socket = borrow_file(thread, socket_there);
    bool ok = (socket >= 0 && sendmsg(socket, &sent.message, MSG_DONTWAIT | MSG_NOSIGNAL) >= 0) ||
              error_from_errno(err, "cannot hand it a file");
    close(socket);
    return ok;
}

/* The process may be another user's, or in another root, so it cannot open hone's files by name. */
bool lend_files(Thread *thread, Batch *batch, const int *files, uint32_t count, Loan *loan,
                Error *err)
{
    const Process *process = thread->process;
    uint64_t there = process->agent + AGENT_TEXT_BYTES + offsetof(AgentData, scratch);
    Receipt receipt = {.message = {.msg_control = (void *)(there + offsetof(Receipt, control)),
                                   .msg_controllen = sizeof receipt.control}};
    Batch own;
    own.count = 0;
    batch = batch ? batch : &own;
    uint32_t first = batch_add(batch, socketpair, AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0, there);
    process_write(process, there, &receipt, sizeof receipt);
    if (!inject(thread, batch, err) || !batch_succeeded(batch, first, err))
        return false;
    process_read(process, there, receipt.sockets, sizeof receipt.sockets);
    bool sent = send_files(thread, receipt.sockets[0], files, count, err);

    own.count = 0;
    batch_add(&own, recvmsg, receipt.sockets[1], there + offsetof(Receipt, message),
              MSG_DONTWAIT | MSG_CMSG_CLOEXEC);
    batch_add(&own, close, receipt.sockets[0]);
    batch_add(&own, close, receipt.sockets[1]);
    if (!inject(thread, &own, err) || !sent || !batch_succeeded(&own, 0, err))
        return false;
    process_read(process, there, &receipt, sizeof receipt);
    const struct cmsghdr *header = (const struct cmsghdr *)receipt.control;
    loan->count = header->cmsg_len > CMSG_LEN(0)
                      ? MIN((header->cmsg_len - CMSG_LEN(0)) / sizeof(int), count)
                      : 0;
    memcpy(loan->numbers, CMSG_DATA(header), sizeof loan->numbers);
    if (loan->count == count)
        return true;
    own.count = 0;
    batch_return_loan(&own, loan);
    inject(thread, &own, err);
    return error_set(err, "it has no descriptor to spare");
}

void batch_return_loan(Batch *batch, const Loan *loan)
{
    for (uint32_t i = 0; i < loan->count; i++)
        batch_add(batch, close, loan->numbers[i]);
}
