/* Runs a command, and has a mishap befall system call number $FAULT_AT of its first thread.
 * $FAULT_KIND is "kill", which counts the calls that may change a file, or "short", "interrupted"
 * or "full", which count writes to files; a disk stays full. The number of those calls goes to the
 * file $FAULT_COUNT. */
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/user.h>
#include <sys/wait.h>
#include <unistd.h>

enum { SYSTEM_CALL_STOP = SIGTRAP | 0x80, SIGNALLED = 128, NOT_STARTED = 127 };

static const char *setting(const char *name)
{
    const char *value = getenv(name);
    return value ? value : "";
}

static bool is_kind(const char *kind)
{
    return strcmp(setting("FAULT_KIND"), kind) == 0;
}

/* Not to the standard streams, a pipe, or memory. */
static bool writes_file(pid_t pid, const struct user_regs_struct *call)
{
    char link[64], path[64] = "";
    if ((call->orig_rax != SYS_write && call->orig_rax != SYS_pwrite64) ||
        (int)call->rdi <= STDERR_FILENO)
        return false;
    snprintf(link, sizeof link, "/proc/%d/fd/%d", pid, (int)call->rdi);
    return readlink(link, path, sizeof path - 1) > 0 && *path == '/' &&
           strncmp(path, "/proc/", strlen("/proc/")) != 0 &&
           strncmp(path, "/memfd:", strlen("/memfd:")) != 0;
}

static bool changes_folder(const struct user_regs_struct *call)
{
    switch (call->orig_rax) {
    case SYS_openat:
        return call->rdx & (O_WRONLY | O_RDWR);
    case SYS_linkat:
    case SYS_rename:
    case SYS_renameat:
    case SYS_unlink:
    case SYS_unlinkat:
    case SYS_mkdir:
    case SYS_exit_group:
        return true;
    default:
        return false;
    }
}

/* Returns the error that the call is to end with, or 0. */
static int strike(pid_t pid, struct user_regs_struct *call)
{
    if (is_kind("kill")) {
        kill(pid, SIGKILL);
        return 0;
    }
    if (is_kind("short"))
        call->rdx = (call->rdx + 1) / 2;
    else
        call->orig_rax = -1;
    ptrace(PTRACE_SETREGS, pid, NULL, call);
    return is_kind("short") ? 0 : is_kind("full") ? ENOSPC : EINTR;
}

static int follow(pid_t pid, long *calls)
{
    long fault_at = strtol(setting("FAULT_AT"), NULL, 10), passed_signal = 0;
    int status, error = 0;
    waitpid(pid, &status, 0);
    ptrace(PTRACE_SETOPTIONS, pid, NULL, PTRACE_O_TRACESYSGOOD | PTRACE_O_EXITKILL);
    for (bool is_entry = true;;) {
        struct user_regs_struct call;
        ptrace(PTRACE_SYSCALL, pid, NULL, passed_signal);
        if (waitpid(pid, &status, 0) < 0 || !WIFSTOPPED(status))
            return WIFSIGNALED(status) ? SIGNALLED + WTERMSIG(status) : WEXITSTATUS(status);
        passed_signal = WSTOPSIG(status) == SYSTEM_CALL_STOP ? 0 : WSTOPSIG(status);
        if (passed_signal || ptrace(PTRACE_GETREGS, pid, NULL, &call) != 0)
            continue;
        if (error) {
            call.rax = -error;
            ptrace(PTRACE_SETREGS, pid, NULL, &call);
        }
        bool counts =
            is_entry && (writes_file(pid, &call) || (is_kind("kill") && changes_folder(&call)));
        *calls += counts;
        bool is_due = *calls == fault_at || (is_kind("full") && fault_at && *calls > fault_at);
        error = counts && is_due ? strike(pid, &call) : 0;
        is_entry = !is_entry;
    }
}

int main(int argc, char **argv)
{
    pid_t pid = argc > 1 ? fork() : -1;
    if (pid == 0 && ptrace(PTRACE_TRACEME, 0, NULL, NULL) == 0)
        execv(argv[1], argv + 1);
    if (pid <= 0)
        return NOT_STARTED;
    long calls = 0;
    int status = follow(pid, &calls);
    FILE *file = fopen(setting("FAULT_COUNT"), "w");
    if (file) {
        fprintf(file, "%ld\n", calls);
        fclose(file);
    }
    return status;
}
