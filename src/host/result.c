/* result.c - where the tool's stdout goes. */
#include <errno.h>
#include <fcntl.h>
#include <paths.h>
#include <stdio.h>
#include <stdio_ext.h>
#include <string.h>
#include <unistd.h>

#include "base/output.h"
#include "host/internal.h"

enum { FIRST_SPARE_DESCRIPTOR = 3 };

static struct {
    const char *path; /* NULL for stderr */
    bool is_open, is_new, has_original;
    int file;     /* a copy, as the tool may close its own */
    int original; /* what hone's stdout was, or -1 */
    int error;    /* of the first write that failed */
} output;

const char *host_expand_output(const char *pattern, pid_t pid)
{
    Buffer path = {0};
    for (const char *next = pattern; *next; next++) {
        if (next[0] == '%' && next[1] == 'p') {
            const char *number = arena_printf(&host_arena, "%d", pid);
            write_bytes(&path, number, strlen(number));
            next++;
        } else {
            write_byte(&path, *next);
            next += next[0] == '%' && next[1] == '%';
        }
    }
    write_byte(&path, 0);
    return (const char *)buffer_finish(&path, &host_arena).data;
}

static int open_destination(void)
{
    if (host.options.output_file)
        return fcntl(host.options.output_file, F_DUPFD_CLOEXEC, FIRST_SPARE_DESCRIPTOR);
    int copy = output.path ? duplicate_redirection(output.path)
                           : fcntl(STDERR_FILENO, F_DUPFD_CLOEXEC, FIRST_SPARE_DESCRIPTOR);
    if (copy >= 0)
        return copy;
    output.is_new = output.path && access(output.path, F_OK) != 0;
    int file = open(output.path ? output.path : _PATH_DEVNULL,
                    O_WRONLY | O_CREAT | O_TRUNC | O_APPEND | O_NOCTTY | O_CLOEXEC, 0666);
    if (file < 0 || file >= FIRST_SPARE_DESCRIPTOR)
        return file;
    copy = fcntl(file, F_DUPFD_CLOEXEC, FIRST_SPARE_DESCRIPTOR);
    close(file);
    return copy;
}

bool result_open(Error *err)
{
    static char buffer[64 << 10];
    if (host.options.output)
        output.path =
            host_expand_output(host.options.output, host.options.pid ? host.options.pid : getpid());
    if ((output.file = open_destination()) < 0)
        return error_from_errno(err, "cannot write its output to %s",
                                output.path ? output.path : "stderr");
    fflush(stdout);
    bool is_inherited = fcntl(STDOUT_FILENO, F_GETFD) == 0;
    output.original =
        is_inherited ? fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, FIRST_SPARE_DESCRIPTOR) : -1;
    output.is_open = output.has_original = true;
    dup2(output.file, STDOUT_FILENO);
    setvbuf(stdout, buffer, _IOFBF, sizeof buffer);
    __fsetlocking(stdout, FSETLOCKING_BYCALLER); /* so a crash cannot leave it locked */
    return true;
}

void host_restore_descriptors(void)
{
    if (!output.has_original)
        return;
    if (output.original < 0)
        close(STDOUT_FILENO);
    else
        dup2(output.original, STDOUT_FILENO);
    guard_restore_signals();
}

void host_drop_descriptors(void)
{
    if (output.has_original && output.original >= 0)
        close(output.original);
    output.has_original = false;
}

void host_discard_result(void)
{
    if (output.is_open && output.is_new)
        unlink(output.path);
}

/* The file was opened before there was a process to name it for. */
void result_name_process(pid_t pid)
{
    if (!output.path || host.options.pid || host.options.output_file)
        return;
    const char *path = host_expand_output(host.options.output, pid);
    if (strcmp(path, output.path) != 0 && rename(output.path, path) == 0)
        output.path = path;
}

static void note_write_error(bool has_failed)
{
    if (has_failed && !output.error)
        output.error = errno ? errno : EIO;
}

/* If an earlier write has failed, errno may no longer say why, but the next one will. */
static void flush_output(void)
{
    note_write_error(__fpending(stdout) && fflush(stdout) != 0);
    note_write_error(ferror(stdout));
    clearerr(stdout);
}

void result_keep_order(void)
{
    if (!output.path || !host.has_started || ferror(stdout))
        flush_output();
}

void result_add_line(const char *line)
{
    note_write_error(dprintf(output.file, "%s\n", line) < 0);
}

void result_finish(void)
{
    if (!output.is_open)
        return;
    flush_output();
    if (!host.has_failed)
        write_all_unseen();
    if (output.error)
        host_fail("cannot write its output to %s: %s", output.path ? output.path : "stderr",
                  strerror(output.error));
}
