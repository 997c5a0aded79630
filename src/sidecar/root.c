/* root.c - holds back the news of the root's end. The tracer is a thread of its own, because its
 * exit lets go without stopping the program, which would interrupt a system call there. */
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/pidfd.h>
#include <sys/ptrace.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/prefixes.h"
#include "sidecar/sidecar.h"

enum { NAMESPACE_FIRST_PID = 1, POLL_NANOSECONDS = 1000000, EVENT_SHIFT = 8, PATH_BYTES = 64 };

/* Each signal stops a traced thread, even one that it ignores. A fast timer leaves it no time to
 * run in between, so after this many the root is let go for good. */
enum { MAX_SIGNALS = 200 };

static struct {
    pid_t pid;
    int pidfd;

    /* A process has one tracer, and may have several sidecars. Each has a shared lock on this file
     * until it is done, and the one that traces waits for the others. */
    int meeting;

    pthread_mutex_t mutex;
    pthread_cond_t changed;
    pthread_t tracer;
    _Atomic pid_t traced;
    uint64_t deadline;
    uint32_t signal_count;
    bool has_tracer, has_tried, is_released;
    atomic_bool has_exited;
} root = {.mutex = PTHREAD_MUTEX_INITIALIZER, .changed = PTHREAD_COND_INITIALIZER};

static const char *path_of(const char *name, char path[PATH_BYTES])
{
    snprintf(path, PATH_BYTES, "/proc/%d/%s", root.pid, name);
    return path;
}

int root_open(pid_t pid)
{
    char path[PATH_BYTES];
    root.pid = pid;
    root.pidfd = pidfd_open(pid, 0);
    root.meeting = open(path_of("environ", path), O_RDONLY | O_CLOEXEC);
    flock(root.meeting, LOCK_SH | LOCK_NB);
    return root.meeting;
}

/* LeakSanitizer traces the program as it ends, and fails if it cannot. It shows by the addresses of
 * its heap, or of AddressSanitizer's shadow. */
static bool checks_for_leaks(void)
{
    static const char *const starts[] = {"7fff7000-", "500000000000-", "600000000000-"};
    char path[PATH_BYTES], *line = NULL;
    FILE *maps = fopen(path_of("maps", path), "re");
    bool is_found = false;
    for (size_t size = 0; maps && !is_found && getline(&line, &size, maps) > 0;) {
        is_found = strstr(line, "/liblsan.so") != NULL;
        for (size_t i = 0; i < COUNT(starts); i++)
            is_found |= starts_with(line, starts[i]);
    }
    free(line);
    if (maps)
        fclose(maps);
    return is_found;
}

/* The first thread will not do if it has ended already. The other id is only the program's word. */
static pid_t seize(pid_t tid)
{
    long options = root.pid == NAMESPACE_FIRST_PID ? PTRACE_O_TRACEEXIT : 0;
    if (ptrace(PTRACE_SEIZE, root.pid, NULL, options) == 0)
        return root.pid;
    return tgkill(root.pid, tid, 0) == 0 && ptrace(PTRACE_SEIZE, tid, NULL, options) == 0 ? tid : 0;
}

/* Passes on a signal, or notes the end. False if the program is to be let go. */
static bool follow(void)
{
    siginfo_t news = {0};
    if (waitid(P_PID, root.traced, &news, WEXITED | WNOHANG | WNOWAIT | __WALL) != 0)
        return false;
    int event = news.si_status >> EVENT_SHIFT;
    if (!news.si_pid)
        return true;
    if (news.si_code != CLD_TRAPPED || event == PTRACE_EVENT_EXIT) {
        root.has_exited = true;
        watch_wake();
        return true;
    }
    if (!event)
        ptrace(PTRACE_CONT, root.traced, NULL, (long)news.si_status);
    return !event && ++root.signal_count < MAX_SIGNALS;
}

/* Other sidecars see an end only where the whole process is gone. */
static bool others_are_done(void)
{
    return root.traced != root.pid || root.pid == NAMESPACE_FIRST_PID ||
           flock(root.meeting, LOCK_EX | LOCK_NB) == 0 || errno != EWOULDBLOCK;
}

static bool must_hold(void)
{
    if (!root.has_exited && !follow())
        return false;
    if (root.has_exited)
        return !root.is_released || !others_are_done();
    return now_milliseconds() < root.deadline;
}

/* Nothing tells when the other sidecars are done, so it also looks from time to time. */
static void await_news(void)
{
    sigset_t news;
    sigemptyset(&news);
    sigaddset(&news, SIGCHLD);
    pthread_mutex_unlock(&root.mutex);
    sigtimedwait(&news, NULL, &(struct timespec){.tv_nsec = POLL_NANOSECONDS});
    pthread_mutex_lock(&root.mutex);
}

static void *trace(void *tid)
{
    pthread_mutex_lock(&root.mutex);
    root.traced = seize((pid_t)(intptr_t)tid);
    root.has_tried = true;
    pthread_cond_broadcast(&root.changed);
    while (root.traced && must_hold())
        await_news();
    root.traced = 0;
    pthread_cond_broadcast(&root.changed);
    pthread_mutex_unlock(&root.mutex);
    return NULL;
}

/* With the mutex. */
static void join_tracer(void)
{
    if (root.traced)
        pthread_kill(root.tracer, SIGCHLD);
    while (root.traced)
        pthread_cond_wait(&root.changed, &root.mutex);
    if (root.has_tracer)
        pthread_join(root.tracer, NULL);
    root.has_tracer = root.has_tried = false;
}

void root_hold(pid_t tid, uint32_t milliseconds)
{
    pthread_mutex_lock(&root.mutex);
    root.deadline = now_milliseconds() + milliseconds;
    if (!root.traced && !root.is_released && root.signal_count < MAX_SIGNALS &&
        !checks_for_leaks()) {
        join_tracer();
        root.has_tracer = pthread_create(&root.tracer, NULL, trace, (void *)(intptr_t)tid) == 0;
        while (root.has_tracer && !root.has_tried)
            pthread_cond_wait(&root.changed, &root.mutex);
    }
    pthread_mutex_unlock(&root.mutex);
}

void root_let_go(void)
{
    pthread_mutex_lock(&root.mutex);
    root.deadline = 0;
    if (!root.has_exited)
        join_tracer();
    pthread_mutex_unlock(&root.mutex);
}

static bool ends_within(int milliseconds)
{
    return root.has_exited || root.pidfd < 0 ||
           poll(&(struct pollfd){root.pidfd, POLLIN, 0}, 1, milliseconds) > 0;
}

bool root_has_ended(void)
{
    return root.pidfd >= 0 ? ends_within(0) : root.has_exited;
}

bool root_is_at_last_exit(void)
{
    return root.pid == NAMESPACE_FIRST_PID && root.has_exited;
}

/* While the sidecar itself traces a thread but the first, the pidfd will never tell. */
void root_await_end(void)
{
    while (!ends_within(root.traced ? 1 : -1))
        continue;
}

void root_release(void)
{
    pthread_mutex_lock(&root.mutex);
    root.is_released = true;
    flock(root.meeting, LOCK_UN);
    join_tracer();
    pthread_mutex_unlock(&root.mutex);
}
