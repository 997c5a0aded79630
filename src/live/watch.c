#include "live/watch.h"

#include <poll.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include "host/server.h"
#include "live/counters.h"
#include "live/events.h"
#include "live/exec.h"
#include "live/launch.h"
#include "live/sampler.h"
#include "live/session.h"
#include "live/steering.h"
#include "live/tool_events.h"
#include "live/witness.h"

/* In nanoseconds. */
enum {
    DAEMON_GRACE = SECOND / 5, /* for the command's children to end too */
    SHOW_PERIOD = SECOND / 2,
    LOOK_PERIOD = SECOND / 5,  /* for the end of a process that is neither traced nor a child */
    SAME_SIGNAL = SECOND / 50, /* a signal to the whole group reaches the command within this */
};

#define DAEMON_NEWS "runs on after the command; %s goes on until it ends, or until Ctrl-C"

/* A signal that hone got while the command ran. */
typedef struct {
    int number;
    pid_t sender;
    bool is_settled; /* the command needs no copy */
    uint64_t since;
} Unpassed;

typedef struct {
    const Target *target;
    const Job *job;
    Session *session; /* one of these two, until recording is over */
    Sampler *sampler;
    Steering *steering; /* while its optimizer is at work */
    bool sampler_is_done, has_server;
    Launch launch;
    Child child;
    Witness witness;
    int signals;
    sigset_t original_mask;
    bool asked_to_stop; /* as by Ctrl-Z */
    int end_signal;
    VEC(Unpassed) unpassed;
    uint32_t passed;                           /* of those */
    uint64_t end_time, daemon_time, show_time; /* 0 if not set */
    Arena arena;
} Watch;

static bool is_stop_signal(int number)
{
    return number == SIGTSTP || number == SIGTTIN || number == SIGTTOU;
}

static bool ends_recording(int number)
{
    return number == SIGINT || number == SIGQUIT || number == SIGTERM || number == SIGHUP;
}

static bool is_for_the_command(int number)
{
    return number == SIGALRM || number == SIGVTALRM || number == SIGPROF || number == SIGWINCH ||
           number == SIGURG || number == SIGIO || number == SIGPWR || number >= SIGRTMIN;
}

static bool is_caught(const Watch *watch, int number)
{
    struct sigaction action;
    /* A shell ignores SIGINT in a background job, yet that is how scripts end a recording. */
    if (number == SIGINT || number == SIGCHLD)
        return true;
    return sigaction(number, NULL, &action) == 0 && action.sa_handler != SIG_IGN &&
           (is_stop_signal(number) || ends_recording(number) || number == SIGPIPE ||
            number == SIGUSR1 || number == SIGUSR2 ||
            (watch->target->command && is_for_the_command(number)));
}

static bool catch_signals(Watch *watch, Error *err)
{
    sigset_t set;
    sigemptyset(&set);
    for (int number = 1; number < NSIG; number++)
        if (is_caught(watch, number))
            sigaddset(&set, number);
    sigprocmask(SIG_BLOCK, &set, &watch->original_mask);
    watch->signals = signalfd(-1, &set, SFD_CLOEXEC | SFD_NONBLOCK);
    return watch->signals >= 0 || error_from_errno(err, "cannot wait for signals");
}

static bool command_is_running(const Watch *watch)
{
    return watch->child.pid && !watch->child.has_ended;
}

static void take_signal(Watch *watch, const struct signalfd_siginfo *signal)
{
    int number = (int)signal->ssi_signo;
    pid_t sender = (pid_t)signal->ssi_pid;
    if (number == SIGCHLD)
        return;
    watch->asked_to_stop |= is_stop_signal(number);
    if (ends_recording(number))
        watch->end_signal = number;
    /* The terminal's signals go to the command too. */
    bool is_settled =
        signal->ssi_code == SI_KERNEL || sender == watch->child.pid || sender == getpid();
    if (command_is_running(watch))
        vec_push(&watch->arena, &watch->unpassed,
                 (Unpassed){number, sender, is_settled, monotonic_nanoseconds()});
}

/* Whether hone has read them yet or not. */
static void settle_copies(Watch *watch, int number)
{
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, number);
    sigtimedwait(&set, NULL, &(struct timespec){0});
    VEC_EACH (unpassed, &watch->unpassed)
        unpassed->is_settled |= unpassed->number == number;
}

/* 0 if no signal waits. */
static uint64_t passing_time(const Watch *watch)
{
    return watch->passed < watch->unpassed.count
               ? watch->unpassed.items[watch->passed].since + SAME_SIGNAL
               : 0;
}

/* The witness is asked about every signal, so that it keeps none to be mistaken for a later one. */
static bool has_reached_command(Watch *watch, Unpassed signal)
{
    bool was_for_group = witness_take(&watch->witness, signal.number, signal.sender) &&
                         getpgid(watch->child.pid) == getpgrp();
    /* The witness's one copy stands for all that hone has by now; `timeout` sends it two. Only
     * real-time signals queue. */
    if (was_for_group && signal.number < SIGRTMIN)
        settle_copies(watch, signal.number);
    return was_for_group || signal.is_settled ||
           watch->child.signalled_at[signal.number] + SAME_SIGNAL >= signal.since;
}

static void pass_signals(Watch *watch)
{
    while (passing_time(watch) && passing_time(watch) <= monotonic_nanoseconds()) {
        Unpassed signal = watch->unpassed.items[watch->passed++];
        if (command_is_running(watch) && !has_reached_command(watch, signal))
            kill(watch->child.pid, signal.number);
    }
    if (!passing_time(watch))
        watch->passed = watch->unpassed.count = 0;
}

static void show_client(Watch *watch, bool is_shown)
{
    if (!watch->job->client.show)
        return;
    watch->job->client.show(is_shown);
    watch->show_time = monotonic_nanoseconds() + SHOW_PERIOD;
}

/* The shell waits for hone, so hone must stop when the command does, but not for a SIGSTOP that was
 * aimed at the command alone: its SIGCONT would be too. */
static void follow_job_control(Watch *watch)
{
    int signal = watch->child.stop_signal;
    watch->child.stop_signal = 0;
    if (command_is_running(watch) ? !signal || (signal == SIGSTOP && !watch->asked_to_stop)
                                  : !watch->asked_to_stop)
        return;
    if (watch->show_time)
        show_client(watch, false);
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, signal ? signal : SIGTSTP);
    raise(signal ? signal : SIGTSTP);
    sigprocmask(SIG_UNBLOCK, &set, NULL);
    sigprocmask(SIG_BLOCK, &set, NULL);
    watch->asked_to_stop = false;
    VEC_EACH (unpassed, &watch->unpassed)
        unpassed->is_settled |= is_stop_signal(unpassed->number);
    if (command_is_running(watch))
        kill(watch->child.pid, SIGCONT);
}

static uint64_t next_deadline(const Watch *watch)
{
    bool looks = watch->steering && watch->target->pids.count && session_is_over(watch->session);
    const uint64_t deadlines[] = {watch->session ? session_deadline(watch->session) : 0,
                                  looks ? monotonic_nanoseconds() + LOOK_PERIOD : 0,
                                  watch->end_time,
                                  watch->daemon_time,
                                  watch->show_time,
                                  passing_time(watch),
                                  watch->steering ? steering_deadline(watch->steering) : 0};
    uint64_t next = UINT64_MAX;
    for (size_t i = 0; i < COUNT(deadlines); i++)
        next = deadlines[i] ? MIN(next, deadlines[i]) : next;
    return next;
}

static void wait_and_work(Watch *watch)
{
    struct pollfd sources[] = {
        {watch->signals, POLLIN, 0},
        {watch->sampler ? sampler_descriptor(watch->sampler) : -1, POLLIN, 0},
        {watch->steering ? watch->steering->wake : -1, POLLIN, 0}};
    uint64_t deadline = next_deadline(watch),
             wait = deadline - MIN(deadline, monotonic_nanoseconds());
    struct timespec timeout = timespec_of(wait);
    if (watch->steering)
        steering_unlock(watch->steering);
    ppoll(sources, COUNT(sources), deadline == UINT64_MAX ? NULL : &timeout, NULL);
    if (watch->steering)
        steering_lock(watch->steering);

    struct signalfd_siginfo signals[8];
    ssize_t size = read(watch->signals, signals, sizeof signals);
    for (ssize_t i = 0; i < size / (ssize_t)sizeof *signals; i++)
        take_signal(watch, &signals[i]);
    if (watch->session)
        session_work(watch->session);
    else
        poll_child(&watch->child);
    if (watch->steering)
        steering_work(watch->steering);
    if (watch->sampler)
        watch->sampler_is_done = !sampler_drain(watch->sampler);
    pass_signals(watch);
    follow_job_control(watch);
}

static bool check_command(const char *name, const Job *job, Error *err)
{
    Arena arena = {0};
    const char *path = find_program(&arena, name, err);
    bool ok = path && (access(path, X_OK) == 0 || error_from_errno(err, "cannot start %s", name));
    if (ok && !job_is_lazy(job) && gains_privileges(path, geteuid(), getegid()))
        ok = error_set(err,
                       "%s is set-uid or has file capabilities, so it cannot be %s; start a copy "
                       "without them, or run hone as its owner",
                       name, job->mode == PROFILE_SAMPLE ? "sampled" : "traced");
    arena_free(&arena);
    return ok;
}

static bool start_command(Watch *watch, Error *err)
{
    char **command = watch->target->command;
    if (!check_command(command[0], watch->job, err) ||
        !launch_prepare(&watch->launch, command, &watch->original_mask, err))
        return false;
    watch->child.pid = watch->launch.pid;
    watch->witness = witness_start();
    if (watch->session ? job_is_lazy(watch->job) || session_follow_child(watch->session, err)
                       : sampler_follow(watch->sampler, watch->child.pid, true, err)) {
        launch_release(&watch->launch);
        if (!watch->job->only_file) /* which may yet be written to one of them */
            close_inherited_pipes();
        return true;
    }
    launch_cancel(&watch->launch);
    watch->child.pid = 0;
    return error_wrap(err, "%s", command[0]);
}

/* Each module and each sampled thread takes descriptors. The command has its own limit by now. */
static void allow_many_descriptors(void)
{
    struct rlimit limit;
    getrlimit(RLIMIT_NOFILE, &limit);
    limit.rlim_cur = limit.rlim_max;
    setrlimit(RLIMIT_NOFILE, &limit);
}

static bool start(Watch *watch, Error *err)
{
    const Job *job = watch->job;
    if (job->mode == PROFILE_SAMPLE)
        watch->sampler = sampler_create(
            &(SamplerOptions){job->modules, job->functions, job->frequency, job->notify});
    else if (!(watch->session = session_create(job, &watch->child, err)))
        return false;
    if (tool_sees_code(job) && !(watch->has_server = server_start(NULL, err)))
        return false;
    if (watch->target->command && !start_command(watch, err))
        return false;
    if (!watch->target->command)
        signal(SIGCHLD, SIG_DFL); /* While it is ignored, stops do not send it. */
    allow_many_descriptors();
    VEC_EACH (pid, &watch->target->pids)
        if (!(watch->session ? session_attach(watch->session, (pid_t)*pid, err)
                             : sampler_follow(watch->sampler, (pid_t)*pid, false, err)))
            return false;
    return !watch->target->pids.count || !job->client.accepts || job->client.accepts(err);
}

/* The optimizer lets a process go at its exec, and takes it up again later. */
static bool awaits_untraced_target(const Watch *watch)
{
    TaskStatus status;
    if (watch->steering && watch->steering->is_lazy && session_is_over(watch->session))
        VEC_EACH (pid, &watch->target->pids)
            if (task_status_read((pid_t)*pid, &status) && !status.is_ending)
                return true;
    return false;
}

static bool all_have_ended(const Watch *watch)
{
    if (job_is_lazy(watch->job) && watch->child.pid)
        return watch->child.has_ended;
    if (awaits_untraced_target(watch))
        return false;
    return watch->session ? session_is_over(watch->session) : watch->sampler_is_done;
}

static void announce_daemon(const Watch *watch)
{
    const Process *process = watch->session ? LIST_FIRST(&watch->session->processes) : NULL;
    const char *what = watch->job->has_tool ? "the tool" : "recording";
    if (process)
        process_notify(process, DAEMON_NEWS, what);
    else
        job_notify(watch->job, "a process " DAEMON_NEWS, what);
}

static bool should_end(const Watch *watch)
{
    /* A command may well live through Ctrl-C, and is then still worth optimizing. */
    bool is_asked = watch->end_signal && !(job_is_lazy(watch->job) && watch->child.pid);
    return all_have_ended(watch) || (is_asked && !passing_time(watch)) ||
           (watch->session && watch->session->failure.message[0]) || tool_has_failed(watch->job) ||
           (watch->end_time && monotonic_nanoseconds() >= watch->end_time);
}

static void record(Watch *watch)
{
    while (watch->session && session_is_arriving(watch->session) && !watch->end_signal)
        wait_and_work(watch);
    if (watch->target->seconds > 0)
        watch->end_time = monotonic_nanoseconds() + (uint64_t)(watch->target->seconds * SECOND);
    show_client(watch, false);
    if ((watch->steering = watch->job->steering))
        steering_begin(watch->steering, watch->session);
    for (bool announced = false; !should_end(watch);) {
        uint64_t now = monotonic_nanoseconds();
        if (watch->show_time && now >= watch->show_time)
            show_client(watch, true);
        if (watch->child.has_ended && !announced && !watch->daemon_time) {
            watch->daemon_time = now + DAEMON_GRACE;
        } else if (watch->daemon_time && now >= watch->daemon_time) {
            announce_daemon(watch);
            announced = true;
            watch->daemon_time = 0;
        }
        wait_and_work(watch);
    }
    if (watch->steering)
        steering_end(watch->steering);
    watch->steering = NULL;
    show_client(watch, false);
    watch->end_time = watch->daemon_time = watch->show_time = 0;
}

/* A thread that sleeps deep in the kernel holds this up, until the user asks once more. */
static void leave(Watch *watch)
{
    int asked = watch->end_signal;
    watch->end_signal = 0;
    if (watch->job->has_tool && watch->child.pid && !session_is_over(watch->session))
        host_note_unseen("what ran after hone had left");
    session_leave(watch->session);
    for (uint64_t patient_until = monotonic_nanoseconds() + SECOND;
         !session_is_over(watch->session);) {
        if (watch->end_signal && monotonic_nanoseconds() > patient_until)
            break;
        wait_and_work(watch);
    }
    watch->end_signal = watch->end_signal ? watch->end_signal : asked;
}

static bool finish_tool(const Watch *watch, Error *err)
{
    if (watch->target->pids.count && tool_sees_code(watch->job))
        host_note_unseen("what ran before hone had attached and after it left; functions that were "
                         "running then show only in part");
    return host_finish(err) || watch->child.has_begun || job_is_lazy(watch->job);
}

static bool has_attached(const Watch *watch, Error *err)
{
    if (!watch->session || !watch->session->failure.message[0])
        return true;
    *err = watch->session->failure;
    return false;
}

static bool write_result(Watch *watch, const ProfileSink *sink, Error *err)
{
    if (watch->job->has_tool)
        return finish_tool(watch, err);
    return (watch->session ? counters_write_profile(watch->session, sink->file, err)
                           : sampler_finish(watch->sampler, sink->file, err)) &&
           (!sink->written || sink->written(sink->context, err));
}

static void show_changed_files(Watch *watch)
{
    Patterns paths = {0};
    uint64_t code_bytes = 0;
    VEC_EACH (package, &watch->session->catalog.packages) {
        bool is_new = (*package)->runs > 0;
        VEC_EACH (path, &paths)
            is_new = is_new && strcmp(*path, (*package)->path) != 0;
        if (!is_new)
            continue;
        vec_push(&watch->arena, &paths, (*package)->path);
        code_bytes += (*package)->header->pieces[PIECE_TEXT].size;
    }
    watch->job->show_changed(&paths, code_bytes);
}

static void await_command(Watch *watch)
{
    if (!watch->session)
        poll_child(&watch->child);
    while (command_is_running(watch))
        wait_and_work(watch);
}

bool watch_target(const Target *target, const Job *job, const ProfileSink *sink, Outcome *outcome,
                  Error *err)
{
    Watch watch = {.target = target, .job = job};
    bool ok = catch_signals(&watch, err) && start(&watch, err);
    bool has_result = sink || job->has_tool;
    if (ok && (has_result || target->pids.count || job->steering))
        record(&watch);
    else if (ok)
        await_command(&watch);
    if (watch.session)
        leave(&watch);
    if (watch.has_server)
        server_stop();
    /* A command that could not be started leaves no profile. */
    if (watch.child.pid && (watch.child.has_ended || (watch.sampler && watch.sampler_is_done))) {
        await_command(&watch);
        ok = launch_finish(&watch.launch, target->command[0], err) && ok;
    }
    ok = ok && has_attached(&watch, err) && (!has_result || write_result(&watch, sink, err));
    if (ok && watch.session && job->show_changed)
        show_changed_files(&watch);
    if (watch.sampler)
        sampler_free(watch.sampler);
    watch.sampler = NULL;
    await_command(&watch);
    if (watch.session)
        session_free(watch.session);
    *outcome = (Outcome){watch.child.status, watch.end_signal};
    witness_stop(&watch.witness);
    close(watch.signals);
    arena_free(&watch.arena);
    sigprocmask(SIG_SETMASK, &watch.original_mask, NULL);
    return ok;
}
