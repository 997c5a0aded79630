#include "compare/keeper.h"

#include <fcntl.h>
#include <math.h>
#include <poll.h>
#include <sched.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>
#include <xxhash.h>

#include "base/clock.h"
#include "base/out_of_memory.h"
#include "live/launch.h"

enum { PIPE_BYTES = 1 << 18, GRACE_SECONDS = 1, SLICE_NANOSECONDS = 12000000 };
enum { OUTPUT, ERRORS, SIGNALS, WATCHED_COUNT };

typedef struct {
    RunResult *result;
    struct pollfd watched[WATCHED_COUNT];
    int streams[3]; /* the command's standard ones */
    XXH3_state_t *hash;
    pid_t command; /* and its process group */
    double start, deadline;
} Keeper;

double monotonic_seconds(void)
{
    return (double)monotonic_nanoseconds() / 1e9;
}

/* Long turns keep the commands from emptying each other's caches. Linux before 6.12 ignores the
 * length. */
static bool share_core(int core)
{
    struct {
        uint32_t size, policy;
        uint64_t flags;
        int32_t nice;
        uint32_t priority;
        uint64_t runtime, deadline, period;
    } attributes = {.size = sizeof attributes,
                    .policy = SCHED_BATCH,
                    .nice = getpriority(PRIO_PROCESS, 0),
                    .runtime = SLICE_NANOSECONDS};
    syscall(SYS_sched_setattr, 0, &attributes, 0);
    cpu_set_t cores;
    CPU_ZERO(&cores);
    CPU_SET(core, &cores);
    return sched_setaffinity(0, sizeof cores, &cores) == 0;
}

static _Noreturn void become_command(const Keeper *keeper, const RunOrder *order,
                                     const char *program)
{
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    setpgid(0, 0);
    for (int i = 0; i < (int)COUNT(keeper->streams); i++)
        dup2(keeper->streams[i], i);
    if (order->core == ANY_CORE || share_core(order->core))
        execvp(program, order->words);
    error_from_errno(&keeper->result->failure, "cannot start %s", order->words[0]);
    _exit(EXIT_FAILURE);
}

/* Ctrl-C is for hone to handle, and a command that asks for a password must fail, not stop. */
static void leave_terminal(void)
{
    setpgid(0, 0);
    int terminal = open("/dev/tty", O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    if (terminal >= 0)
        ioctl(terminal, TIOCNOTTY);
}

static bool open_streams(Keeper *keeper, const char *input, Error *err)
{
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGCHLD);
    sigaddset(&signals, SIGTERM);
    sigprocmask(SIG_BLOCK, &signals, NULL);
    keeper->watched[SIGNALS] = (struct pollfd){signalfd(-1, &signals, SFD_CLOEXEC), POLLIN, 0};
    if (keeper->watched[SIGNALS].fd < 0)
        return error_from_errno(err, "cannot wait for a command");
    if ((keeper->streams[STDIN_FILENO] = open(input, O_RDONLY | O_CLOEXEC)) < 0)
        return error_from_errno(err, "%s", input);
    for (int i = OUTPUT; i <= ERRORS; i++) {
        int ends[2];
        if (pipe2(ends, O_CLOEXEC) != 0)
            return error_from_errno(err, "cannot make a pipe");
        fcntl(ends[0], F_SETPIPE_SZ, PIPE_BYTES);
        fcntl(ends[0], F_SETFL, O_NONBLOCK);
        keeper->watched[i] = (struct pollfd){ends[0], POLLIN, 0};
        keeper->streams[STDOUT_FILENO + i] = ends[1];
    }
    return true;
}

/* The keeper holds the pipes' other ends too, so they never close. */
static bool start_command(Keeper *keeper, const RunOrder *order, Error *err)
{
    Arena arena = {0};
    const char *program = find_program(&arena, order->words[0], err);
    if (!program || !open_streams(keeper, order->input, err) ||
        (order->stand_ins && !stand_ins_enter(order->stand_ins, &program, &arena, err)))
        return false;
    setenv("HONE_ROUND", arena_printf(&arena, "%u", order->round), true);
    prctl(PR_SET_PDEATHSIG, SIGTERM);
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    keeper->start = monotonic_seconds();
    if ((keeper->command = fork()) == 0)
        become_command(keeper, order, program);
    if (keeper->command < 0)
        return error_from_errno(err, "cannot start %s", order->words[0]);
    setpgid(keeper->command, keeper->command);
    return true;
}

static void take_output(Keeper *keeper, const char *data, size_t size)
{
    RunResult *result = keeper->result;
    if (result->output_size < KEPT_OUTPUT_BYTES)
        memcpy(result->output_start + result->output_size, data,
               MIN(size, KEPT_OUTPUT_BYTES - result->output_size));
    result->output_size += size;
    XXH3_64bits_update(keeper->hash, data, size);
}

static void take_errors(char *kept, const char *data, size_t size)
{
    size_t added = MIN(size, KEPT_ERROR_BYTES), length = strlen(kept);
    size_t staying = MIN(length, KEPT_ERROR_BYTES - added);
    memmove(kept, kept + length - staying, staying);
    *(char *)mempcpy(kept + staying, data + size - added, added) = '\0';
}

/* One read empties a pipe, even if the command has made it as large as a user may. */
static void read_pipes(Keeper *keeper)
{
    static char data[4 * PIPE_BYTES];
    ssize_t size = read(keeper->watched[OUTPUT].fd, data, sizeof data);
    if (size > 0)
        take_output(keeper, data, size);
    size = read(keeper->watched[ERRORS].fd, data, sizeof data);
    if (size > 0)
        take_errors(keeper->result->errors_end, data, size);
}

/* Returns whether any child is left. */
static bool reap(Keeper *keeper)
{
    int status;
    pid_t child;
    while ((child = waitpid(-1, &status, WNOHANG)) > 0)
        if (child == keeper->command) {
            double now = monotonic_seconds();
            keeper->result->status = status;
            keeper->result->cost.wall = now - keeper->start;
            keeper->deadline = now + GRACE_SECONDS;
        }
    return child == 0;
}

/* While a child is in the group, its number cannot have gone to another. */
static void kill_group(pid_t group)
{
    siginfo_t child;
    if (waitid(P_PGID, group, &child, WEXITED | WNOHANG | WNOWAIT) == 0 &&
        killpg(group, SIGKILL) == 0)
        while (waitpid(-group, NULL, 0) > 0)
            continue;
}

/* False if the run was called off. */
static bool follow_command(Keeper *keeper, bool may_leave_processes)
{
    for (;;) {
        double left = keeper->deadline - monotonic_seconds();
        if (left <= 0)
            return keeper->result->left_processes = true;
        poll(keeper->watched, WATCHED_COUNT, isinf(left) ? -1 : (int)ceil(1000 * left));
        struct signalfd_siginfo received;
        if (!keeper->watched[SIGNALS].revents)
            read_pipes(keeper);
        else if (read(keeper->watched[SIGNALS].fd, &received, sizeof received) > 0 &&
                 received.ssi_signo == SIGTERM)
            return false;
        else if (!reap(keeper) || (may_leave_processes && !isinf(keeper->deadline)))
            return true;
    }
}

static double seconds_in(struct timeval time)
{
    return (double)time.tv_sec + (double)time.tv_usec / 1e6;
}

_Noreturn void keep_run(const RunOrder *order, RunResult *result)
{
    Keeper keeper = {.result = result, .hash = XXH3_createState(), .deadline = INFINITY};
    if (!keeper.hash)
        run_out_of_memory();
    XXH3_64bits_reset(keeper.hash);
    leave_terminal();
    if (!start_command(&keeper, order, &result->failure))
        _exit(EXIT_FAILURE);
    bool has_ended = follow_command(&keeper, order->may_leave_processes);
    if (!has_ended || result->left_processes)
        kill_group(keeper.command);
    read_pipes(&keeper);
    struct rusage usage;
    getrusage(RUSAGE_CHILDREN, &usage);
    result->cost.user = seconds_in(usage.ru_utime);
    result->cost.system = seconds_in(usage.ru_stime);
    result->cost.peak_bytes = 1024 * (uint64_t)usage.ru_maxrss;
    result->output_hash = XXH3_64bits_digest(keeper.hash);
    result->is_complete = has_ended;
    _exit(EXIT_SUCCESS);
}
