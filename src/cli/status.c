#include "cli/status.h"

#include <errno.h>
#include <signal.h>
#include <stdarg.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "base/output.h"
#include "cli/messages.h"

enum { KILLED_BY_SIGNAL = 128 };

static int status_on_failure = EXIT_FAILURE;

int failure_status(void)
{
    return status_on_failure;
}

void set_failure_status(int status)
{
    status_on_failure = status;
}

void set_start_failure(int cause)
{
    set_failure_status(cause == ENOENT ? EXIT_NOT_FOUND : EXIT_NOT_RUNNABLE);
}

bool is_misuse(void)
{
    set_failure_status(EXIT_USAGE);
    return false;
}

bool misuse(Error *err, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(err->message, sizeof err->message, format, arguments);
    va_end(arguments);
    return is_misuse();
}

_Noreturn void end_with(int status)
{
    int cause = flush_stream(stdout);
    if (cause)
        say("standard output: %s", strerror(cause));
    exit(cause ? EXIT_FAILURE : status);
}

/* A core file of hone's own would replace the command's. */
_Noreturn void die_by_signal(int signal_number)
{
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, signal_number);
    prctl(PR_SET_DUMPABLE, 0);
    signal(signal_number, SIG_DFL);
    sigprocmask(SIG_UNBLOCK, &set, NULL);
    raise(signal_number);
    exit(KILLED_BY_SIGNAL + signal_number);
}

void pass_on_status(int status)
{
    if (WIFSIGNALED(status))
        die_by_signal(WTERMSIG(status));
    if (WEXITSTATUS(status))
        exit(WEXITSTATUS(status));
}
