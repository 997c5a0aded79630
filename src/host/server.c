#include "host/server.h"

#include <errno.h>
#include <limits.h>
#include <linux/futex.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "host/buffers.h"
#include "host/modules.h"

typedef void EngineRoutine(uint64_t, uint64_t, uint64_t, uint64_t, uint64_t, uint64_t);

static struct {
    RequestHandler *handler;
    pthread_t thread;
    sem_t has_started;
    bool is_running, is_stopping;
    hone_thread *caller; /* whose routine is running */
} server;

void wake_sleepers(uint32_t *word)
{
    syscall(SYS_futex, word, FUTEX_WAKE, INT_MAX);
}

hone_thread *hone_current_thread(void)
{
    if (!server.caller)
        host_misuse(__func__, "it serves only a routine that hone_call_in_engine has inserted");
    return server.caller;
}

typedef struct {
    hone_thread *thread;
    const ToolRequest *request;
} EngineCall;

static void run_routine(void *context)
{
    const EngineCall *call = context;
    const uint64_t *arguments = call->request->arguments;
    if (!host_routine_is_allowed(call->request->routine))
        return;
    server.caller = call->thread;
    ((EngineRoutine *)call->request->routine)(arguments[0], arguments[1], arguments[2],
                                              arguments[3], arguments[4], arguments[5]);
    server.caller = NULL;
}

static void answer(uint32_t slot, const ToolRequest *request)
{
    buffers_flush_slot(slot);
    if (request->kind != TOOL_REQUEST_CALL) {
        if (server.handler)
            server.handler(slot, request);
        return;
    }
    EngineCall call = {host_thread_in_slot(slot), request};
    if (call.thread)
        host_guard(STAGE_EVENT, "routine in the engine", run_routine, &call);
}

static void serve_slot(uint32_t slot)
{
    Mailbox *mailbox = &host_control()->mailboxes[slot];
    uint32_t asked = __atomic_load_n(&mailbox->asked, __ATOMIC_ACQUIRE);
    if (asked == __atomic_load_n(&mailbox->answered, __ATOMIC_RELAXED)) {
        buffers_serve_slot(slot);
        return;
    }
    ToolRequest request = mailbox->request;
    __atomic_signal_fence(__ATOMIC_SEQ_CST); /* so that all checks are of the copy */
    answer(slot, &request);
    __atomic_store_n(&mailbox->answered, asked, __ATOMIC_RELEASE);
    wake_sleepers(&mailbox->answered);
}

static void serve_pending_slots(void)
{
    uint64_t *words = host_control()->pending_slots;
    for (uint32_t word = 0; word < MAX_TOOL_SLOTS / 64; word++) {
        if (!__atomic_load_n(&words[word], __ATOMIC_RELAXED))
            continue;
        for (uint64_t bits = __atomic_exchange_n(&words[word], 0, __ATOMIC_SEQ_CST); bits;
             bits &= bits - 1)
            serve_slot(word * 64 + (uint32_t)__builtin_ctzll(bits));
    }
}

/* However this thread ends, the kernel then takes its id out of the word. The list is private,
 * unlike that of a robust mutex, whose links the program could write. */
static void show_life(uint32_t *word)
{
    static struct robust_list_head head;
    static struct robust_list entry;
    entry.next = &head.list;
    head = (struct robust_list_head){{&entry}, (long)((uintptr_t)word - (uintptr_t)&entry), NULL};
    syscall(SYS_set_robust_list, &head, sizeof head);
    __atomic_store_n(word, (uint32_t)gettid(), __ATOMIC_RELEASE);
}

static void *serve(void *unused)
{
    (void)unused;
    ToolControl *control = host_control();
    show_life(&control->host_life);
    sem_post(&server.has_started);
    for (;;) {
        uint32_t rung = __atomic_load_n(&control->doorbell, __ATOMIC_SEQ_CST);
        if (__atomic_load_n(&server.is_stopping, __ATOMIC_SEQ_CST))
            break;
        serve_pending_slots();
        syscall(SYS_futex, &control->doorbell, FUTEX_WAIT, rung, NULL);
    }
    buffers_flush_all();
    __atomic_store_n(&control->host_life, 0, __ATOMIC_RELEASE);
    return NULL;
}

/* Signals for hone, and those that it passes on, are its main thread's business. */
static int create_deaf_thread(void)
{
    static const int crashes[] = {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGTRAP, SIGABRT, SIGSYS};
    sigset_t blocked, before;
    sigfillset(&blocked);
    for (size_t i = 0; i < COUNT(crashes); i++)
        sigdelset(&blocked, crashes[i]);
    pthread_sigmask(SIG_SETMASK, &blocked, &before);
    int failure = pthread_create(&server.thread, NULL, serve, NULL);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return failure;
}

bool server_start(RequestHandler *handler, Error *err)
{
    server.handler = handler;
    sem_init(&server.has_started, 0, 0);
    errno = create_deaf_thread();
    if (errno)
        return error_from_errno(err, "cannot start the thread that serves the tool");
    while (sem_wait(&server.has_started) != 0)
        continue;
    server.is_running = true;
    return true;
}

void server_stop(void)
{
    if (!server.is_running)
        return;
    server.is_running = false;
    __atomic_store_n(&server.is_stopping, true, __ATOMIC_SEQ_CST);
    /* The program may put the word back before the server has seen it change. */
    struct timespec soon;
    do {
        __atomic_fetch_add(&host_control()->doorbell, 1, __ATOMIC_SEQ_CST);
        wake_sleepers(&host_control()->doorbell);
        clock_gettime(CLOCK_REALTIME, &soon);
        soon.tv_sec++;
    } while (pthread_timedjoin_np(server.thread, NULL, &soon) == ETIMEDOUT);
}
