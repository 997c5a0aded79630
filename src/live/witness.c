#include "live/witness.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#define WITNESS_NAME "signal-witness"

enum { NO_SENDER = -1, NUDGE_MILLISECONDS = 100, MAX_NUDGES = 100 };

/* A signal that is sent to hone by name must miss the witness, or it would not be passed on. The
 * kernel puts the arguments, the environment and the file's name in one row. */
static void drop_name_of_hone(void)
{
    uintptr_t start = (uintptr_t)program_invocation_name, end = getauxval(AT_EXECFN);
    prctl(PR_SET_NAME, WITNESS_NAME);
    prctl(PR_SET_DUMPABLE, 0); /* which hides /proc/PID/exe */
    if (end > start + sizeof WITNESS_NAME)
        strncpy(program_invocation_name, WITNESS_NAME, end - start);
}

static _Noreturn void bear_witness(int channel)
{
    sigset_t set;
    sigfillset(&set);
    sigprocmask(SIG_SETMASK, &set, NULL);
    prctl(PR_SET_PDEATHSIG, SIGKILL); /* While stopped, it would not see the socket close. */
    drop_name_of_hone();
    dup2(channel, STDIN_FILENO);
    closefrom(STDIN_FILENO + 1);
    pid_t sender = NO_SENDER; /* The first answer says that it is ready. */
    for (int number; write(STDIN_FILENO, &sender, sizeof sender) == sizeof sender &&
                     read(STDIN_FILENO, &number, sizeof number) == sizeof number;) {
        siginfo_t signal;
        sigemptyset(&set);
        sigaddset(&set, number);
        sender = sigtimedwait(&set, &signal, &(struct timespec){0}) > 0 ? signal.si_pid : NO_SENDER;
    }
    _exit(0);
}

/* A SIGSTOP for the group may have been followed by a SIGCONT for hone alone. */
static pid_t await_answer(Witness *witness)
{
    struct pollfd answer = {witness->channel, POLLIN, 0};
    for (int i = 0; i < MAX_NUDGES && poll(&answer, 1, NUDGE_MILLISECONDS) <= 0; i++)
        kill(witness->pid, SIGCONT);
    pid_t sender;
    if (recv(witness->channel, &sender, sizeof sender, MSG_DONTWAIT) == sizeof sender)
        return sender;
    witness_stop(witness);
    return NO_SENDER;
}

Witness witness_start(void)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) != 0)
        return (Witness){0};
    Witness witness = {fork(), ends[0]};
    if (witness.pid == 0)
        bear_witness(ends[1]);
    close(ends[1]);
    if (witness.pid < 0) {
        close(ends[0]);
        return (Witness){0};
    }
    await_answer(&witness);
    return witness;
}

void witness_stop(Witness *witness)
{
    if (!witness->pid)
        return;
    /* One that has hung up may have been collected, and its number given to another process. */
    if (poll(&(struct pollfd){witness->channel, 0, 0}, 1, 0) == 0) {
        kill(witness->pid, SIGKILL);
        waitpid(witness->pid, NULL, 0);
    }
    close(witness->channel);
    *witness = (Witness){0};
}

bool witness_take(Witness *witness, int number, pid_t sender)
{
    if (!witness->pid)
        return false;
    send(witness->channel, &number, sizeof number, MSG_NOSIGNAL);
    return await_answer(witness) == sender;
}
