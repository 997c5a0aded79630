/* waiter CALL:FILE... - makes each system call once, in a thread of its own, as a careless program
 * would. For each it prints the argument, the result, the milliseconds that it took, and whether
 * registers and data are as they should be. "busy_" calls are repeated until a result is short.
 *
 * The input line "rest" ends those, and "cancel" cancels the first thread. SIGUSR1 has a handler.
 */
#include <errno.h>
#include <fcntl.h>
#include <linux/aio_abi.h>
#include <linux/io_uring.h>
#include <netinet/in.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/sem.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#define REQUIRE(condition) ((condition) || (perror(#condition), _exit(1), 0))
#define CALL(name, ...) PADDED(SYS_##name, __VA_ARGS__, 0, 0, 0, 0, 0, 0)
#define PADDED(number, a, b, c, d, e, f, ...)                                                      \
    checked_call(number, (long[]){(long)(a), (long)(b), (long)(c), (long)(d), (long)(e), (long)(f)})
#define IS(text) (strcmp(name, text) == 0)

enum { SIZE = 1 << 20, PERIOD = 251, MILLISECONDS = 400, UNKNOWN = -9999 };

static const struct timespec timeout = {0, MILLISECONDS * 1000000L};
static unsigned char pattern[SIZE];
static atomic_int wants_rest;
static _Thread_local int is_damaged;

/* Watches the arguments' registers, the carry flag and both ends of the red zone. */
static long checked_call(long number, const long *given)
{
    long a = given[0], b = given[1], c = given[2], damage;
    register long d __asm__("r10") = given[3], e __asm__("r8") = given[4],
                    f __asm__("r9") = given[5];
    __asm__ volatile("sub $128, %%rsp; movq $77, -8(%%rsp); movq $77, -128(%%rsp); stc; syscall;"
                     "sbb %%rcx, %%rcx; add -8(%%rsp), %%rcx; add -128(%%rsp), %%rcx;"
                     "sub $153, %%rcx; add $128, %%rsp"
                     : "+a"(number), "+D"(a), "+S"(b), "+d"(c), "+r"(d), "+r"(e), "+r"(f),
                       "=&c"(damage)
                     :
                     : "r11", "memory", "cc");
    long kept[] = {a, b, c, d, e, f};
    is_damaged |= damage || memcmp(kept, given, sizeof kept) != 0;
    return number;
}

static int file_with_pattern(void)
{
    int file = memfd_create("pattern", 0);
    REQUIRE(pwrite(file, pattern, SIZE, 0) == SIZE);
    return file;
}

static long send_with_descriptor(int file, struct msghdr message)
{
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(int))] = {0};
    *(struct cmsghdr *)control = (struct cmsghdr){CMSG_LEN(sizeof(int)), SOL_SOCKET, SCM_RIGHTS};
    message.msg_control = control;
    message.msg_controllen = sizeof control;
    return CALL(sendmsg, file, &message);
}

static long splice_pattern(int file)
{
    int ends[2];
    REQUIRE(pipe(ends) == 0 && fcntl(ends[1], F_SETPIPE_SZ, SIZE) >= SIZE &&
            write(ends[1], pattern, SIZE) == SIZE);
    return CALL(splice, ends[0], 0, file, 0, 2 * SIZE);
}

static void say_unwound(const int *file)
{
    dprintf(STDOUT_FILENO, "unwound %d\n", *file);
}

static long write_with_cleanup(int file)
{
    __attribute__((cleanup(say_unwound))) int guarded = file;
    return write(guarded, pattern, SIZE);
}

static long transfer(const char *name, int file, unsigned char *room)
{
    int takes = strstr(name, "recv") != NULL;
    unsigned char *data = takes ? room : pattern;
    struct iovec pieces[] = {{data, 7}, {NULL, 0}, {data + 7, SIZE / 2}, {0}};
    pieces[3] = (struct iovec){data + 7 + SIZE / 2, SIZE / 2 - 7};
    struct msghdr message = {.msg_iov = pieces, .msg_iovlen = 4};
    long result = IS("write")        ? CALL(write, file, data, SIZE)
                  : IS("writev")     ? CALL(writev, file, pieces, 4)
                  : IS("send")       ? CALL(sendto, file, data, SIZE)
                  : IS("sendmsg")    ? CALL(sendmsg, file, &message)
                  : IS("descriptor") ? send_with_descriptor(file, message)
                  : IS("sendfile")   ? CALL(sendfile, file, file_with_pattern(), 0, 2 * SIZE)
                  : IS("splice")     ? splice_pattern(file)
                  : IS("cleanup")    ? write_with_cleanup(file)
                  : IS("recv")       ? CALL(recvfrom, file, data, SIZE, MSG_WAITALL)
                  : IS("recv_peek")  ? CALL(recvfrom, file, data, 2000, MSG_WAITALL | MSG_PEEK)
                  : IS("recvmsg")    ? CALL(recvmsg, file, &message, MSG_WAITALL)
                                     : UNKNOWN;
    is_damaged |= takes && result > 0 && memcmp(room, pattern, result) != 0;
    if (IS("recv") && result > 0 && result < SIZE) /* An error is left for the next call. */
        is_damaged |= CALL(recvfrom, file, data, 1, MSG_DONTWAIT) == 0 && getenv("EXPECT_RESET");
    return result;
}

static long repeat(const char *name, int file, unsigned char *room)
{
    int source = file_with_pattern(), target = file_with_pattern();
    struct iovec pieces[] = {{room, 4096}, {room + 4096, SIZE - 4096}};
    long result;
    do {
        off_t from = 0, to = lseek(target, 0, SEEK_SET);
        result = IS("busy_read")        ? CALL(read, file, room, SIZE)
                 : IS("busy_readv")     ? CALL(readv, file, pieces, 2)
                 : IS("busy_getrandom") ? CALL(getrandom, room, SIZE)
                 : IS("busy_sendfile")  ? CALL(sendfile, target, source, &from, 2 * SIZE)
                                        : CALL(copy_file_range, source, &from, target, &to, SIZE);
    } while (result == SIZE && !wants_rest);
    return result;
}

static long wait_for_semaphore(void)
{
    int set = semget(IPC_PRIVATE, 1, 0600);
    struct sembuf down = {0, -1, 0};
    long result = CALL(semtimedop, set, &down, 1, &timeout);
    semctl(set, 0, IPC_RMID);
    return result;
}

/* One event comes at once, and the other when `file` has input. */
static long wait_for_events(int file, const struct timespec *limit)
{
    aio_context_t context = 0;
    struct io_event events[2] = {0};
    struct iocb polls[] = {{.aio_data = 1, .aio_buf = POLLOUT}, {.aio_data = 2, .aio_buf = POLLIN}};
    REQUIRE(CALL(io_setup, 2, &context) == 0);
    for (struct iocb *each = polls; each < polls + 2; each++) {
        each->aio_lio_opcode = IOCB_CMD_POLL;
        each->aio_fildes = file;
        REQUIRE(CALL(io_submit, context, 1, &each) == 1);
    }
    long result = CALL(io_getevents, context, 2, 2, events, limit);
    is_damaged |= events[0].data != 1 || (result == 2 && events[1].data != 2);
    return result;
}

/* Where io_uring is forbidden, there is nothing to hide. */
static long wait_for_ring(void)
{
    struct io_uring_params parameters = {0};
    struct io_uring_getevents_arg options = {.ts = (long)&timeout};
    long ring = CALL(io_uring_setup, 1, &parameters);
    if (ring < 0)
        return nanosleep(&timeout, NULL) - ETIME;
    return CALL(io_uring_enter, ring, 0, 1, IORING_ENTER_GETEVENTS | IORING_ENTER_EXT_ARG, &options,
                sizeof options);
}

static long wait_for(const char *name, int file, unsigned char *room)
{
    unsigned long signals = 1UL << (SIGUSR2 - 1);
    const char *port = getenv("PORT");
    struct sockaddr_in address = {.sin_family = AF_INET,
                                  .sin_port = htons(port ? strtol(port, NULL, 10) : 0),
                                  .sin_addr = {htonl(INADDR_LOOPBACK)}};
    return IS("epoll_wait") ? CALL(epoll_wait, epoll_create(1), room, 1, MILLISECONDS)
           : IS("epoll_pwait")
               ? CALL(epoll_pwait, epoll_create(1), room, 1, MILLISECONDS, &signals, 8)
           : IS("epoll_pwait2") ? CALL(epoll_pwait2, epoll_create(1), room, 1, &timeout)
           : IS("epoll_day")    ? CALL(epoll_wait, file, room, 1, 86400000)
           : IS("sigtimedwait") ? CALL(rt_sigtimedwait, &signals, 0, &timeout, 8)
           : IS("semtimedop")   ? wait_for_semaphore()
           : IS("events_timed") ? wait_for_events(file, &timeout)
           : IS("events")       ? wait_for_events(file, NULL)
           : IS("io_uring")     ? wait_for_ring()
           : IS("read")         ? CALL(read, file, room, SIZE)
           : IS("accept")       ? CALL(accept, file)
           : IS("connect")      ? CALL(connect, file, &address, sizeof address)
                                : transfer(name, file, room);
}

static long microseconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000000 + now.tv_nsec / 1000;
}

static void *run_job(void *argument)
{
    char *number = argument;
    const char *name = strsep(&number, ":");
    int file = (int)strtol(number, NULL, 10);
    unsigned char *room = malloc(SIZE);
    long start = microseconds();
    long result = (strncmp(name, "busy_", 5) ? wait_for : repeat)(name, file, room);
    dprintf(STDOUT_FILENO, "%s:%d %ld %ld %s\n", name, file, result,
            (microseconds() - start) / 1000, is_damaged ? "damaged" : "intact");
    free(room);
    for (;;)
        pause();
}

static void on_signal(int signal)
{
    (void)signal;
}

int main(int argc, char **argv)
{
    pthread_t first = 0, thread;
    char line[16];
    for (int i = 0; i < SIZE; i++)
        pattern[i] = i % PERIOD;
    signal(SIGUSR1, on_signal); /* with SA_RESTART */
    for (int i = 1; i < argc; i++)
        REQUIRE(pthread_create(i == 1 ? &first : &thread, NULL, run_job, argv[i]) == 0);
    REQUIRE(write(STDOUT_FILENO, "started\n", 8) == 8);
    while (fgets(line, sizeof line, stdin))
        if (strcmp(line, "cancel\n") == 0)
            REQUIRE(pthread_cancel(first) == 0 && pthread_join(first, NULL) == 0 &&
                    write(STDOUT_FILENO, "joined\n", 7) == 7);
        else
            wants_rest = 1;
    _exit(0);
}
