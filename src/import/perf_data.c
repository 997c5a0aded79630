/* perf_data.c - only perf knows every version of its own files, so hone has it print them. */
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "import/importer.h"

enum { MAX_COMPLAINT_BYTES = 400, PIPE_BYTES = 1 << 20 };

typedef struct {
    Importer *importer;
    bool has_chains, has_branches;
} Recording;

typedef bool OutputReader(Recording *recording, Lines *lines, Error *err);

static bool start_perf(const char *const *command, int output, int complaints, pid_t *pid,
                       Error *err)
{
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO);
    posix_spawn_file_actions_adddup2(&actions, complaints, STDERR_FILENO);
    posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
    errno = posix_spawnp(pid, command[0], &actions, NULL, (char *const *)command, environ);
    posix_spawn_file_actions_destroy(&actions);
    if (errno == ENOENT)
        return error_set(err, "reading it needs perf, which is not on the PATH; install perf, or "
                              "import the text of 'perf script --show-mmap-events' instead");
    return !errno || error_from_errno(err, "cannot run perf");
}

static bool report_failure(const char *subcommand, int status, int complaints, Error *err)
{
    char text[MAX_COMPLAINT_BYTES + 1];
    ssize_t size = pread(complaints, text, MAX_COMPLAINT_BYTES, 0);
    while (size > 0 && (text[size - 1] == '\n' || is_blank(text[size - 1])))
        size--;
    text[MAX(size, 0)] = '\0';
    for (char *end = text; (end = strchr(end, '\n'));)
        *end = ' ';
    if (WIFSIGNALED(status))
        return error_set(err, "perf %s ended: %s", subcommand, strsignal(WTERMSIG(status)));
    return error_set(err, "perf %s failed: %s", subcommand, *text ? text : "it did not say why");
}

/* Where perf fails, its text may end anywhere, so that comes before what the reader says. */
static bool read_output(Recording *recording, const char *subcommand, pid_t pid, int output,
                        int complaints, OutputReader *reader, Error *err)
{
    Lines lines = lines_open(output);
    bool ok = reader(recording, &lines, err), has_ended = lines.has_ended;
    lines_close(&lines);
    if (!has_ended)
        kill(pid, SIGKILL);
    int status = 0;
    while (waitpid(pid, &status, 0) < 0 && errno == EINTR) {
    }
    return has_ended && status ? report_failure(subcommand, status, complaints, err) : ok;
}

static bool run_perf(Recording *recording, const char *const *command, OutputReader *reader,
                     Error *err)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0)
        return error_from_errno(err, "cannot run perf");
    fcntl(ends[0], F_SETPIPE_SZ, PIPE_BYTES);
    int complaints = memfd_create("perf", MFD_CLOEXEC);
    pid_t pid = 0;
    bool ok = complaints >= 0 ? start_perf(command, ends[1], complaints, &pid, err)
                              : error_from_errno(err, "cannot run perf");
    close(ends[1]);
    ok = ok && read_output(recording, command[1], pid, ends[0], complaints, reader, err);
    close(ends[0]);
    if (complaints >= 0)
        close(complaints);
    return ok;
}

static bool read_attributes(Recording *recording, Lines *lines, Error *err)
{
    while (lines_next(lines, err)) {
        recording->has_chains |= strstr(lines->text, "CALLCHAIN") != NULL;
        recording->has_branches |= strstr(lines->text, "BRANCH_STACK") != NULL;
    }
    return !lines->failed;
}

static bool read_build_ids(Recording *recording, Lines *lines, Error *err)
{
    while (lines_next(lines, err)) {
        char *text = lines->text;
        Bytes build_id = scan_build_id(&text, &recording->importer->arena);
        text = past_blanks(text);
        binary_named(recording->importer, text, strlen(text), build_id);
    }
    return !lines->failed;
}

static bool read_samples(Recording *recording, Lines *lines, Error *err)
{
    lines->hides_numbers = true;
    return read_perf_text(recording->importer, lines, err);
}

/* Symbols would take most of perf's time, and only the offsets of call chains need their files. */
bool read_perf_data(Importer *importer, const char *path, Error *err)
{
    Recording recording = {.importer = importer};
    const char *input = arena_printf(&importer->arena, "--input=%s", path);
    importer->ran_perf = true;
    if (!run_perf(&recording, (const char *[]){"perf", "evlist", "--verbose", input, NULL},
                  read_attributes, err) ||
        !run_perf(&recording, (const char *[]){"perf", "buildid-list", input, NULL}, read_build_ids,
                  err))
        return false;
    const char *fields =
        arena_printf(&importer->arena, "--fields=pid,tid,period,event,ip%s%s",
                     recording.has_chains ? ",dso" : "", recording.has_branches ? ",brstack" : "");
    return run_perf(&recording,
                    (const char *[]){"perf", "script", input, fields, "--show-mmap-events",
                                     "--show-task-events", "--show-lost-events", "--no-inline",
                                     "--no-demangle", NULL},
                    read_samples, err);
}
