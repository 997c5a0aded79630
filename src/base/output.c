/* output.c - the contents grow in a file without a name, which a kill removes by itself. Only a
 * rename replaces a file in one step, so one that does has a temporary name for a moment. */
#include "base/output.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/magic.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

enum { MAX_LINKS = 40, COPY_BYTES = 1 << 30 };

/* With the closing slash. */
static const char *folder_of(Arena *arena, const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? arena_printf(arena, "%.*s", (int)(slash + 1 - path), path) : "./";
}

/* Unlike realpath, this accepts a link to a file that does not exist yet. It stops at a link in
 * /proc, which stands for an open file and not for a name, and then returns false. */
static bool follow_links(Arena *arena, const char **path)
{
    for (int i = 0; i < MAX_LINKS; i++) {
        char link[PATH_MAX];
        ssize_t length = readlink(*path, link, sizeof link);
        if (length <= 0)
            break;
        const char *folder = folder_of(arena, *path);
        struct statfs system;
        if (statfs(folder, &system) == 0 && system.f_type == PROC_SUPER_MAGIC)
            return false;
        *path = arena_printf(arena, "%s%.*s", link[0] == '/' ? "" : folder, (int)length, link);
    }
    return true;
}

static bool cannot_write(const Output *output, Error *err)
{
    return error_from_errno(err, "%s: cannot write", output->path);
}

static bool find_target(Output *output, const char *path, Error *err)
{
    *output = (Output){0};
    output->path = arena_printf(&output->arena, "%s", path);
    if (!path[0])
        return error_set(err, "the name of the output file is empty");

    struct stat status;
    bool exists = stat(path, &status) == 0;
    if (!exists && errno != ENOENT)
        return cannot_write(output, err);
    if (exists && S_ISDIR(status.st_mode))
        return error_set(err, "%s: is a directory", path);
    const char *target = output->path;
    if ((!exists || S_ISREG(status.st_mode)) && follow_links(&output->arena, &target))
        output->target = target;

    const char *changed = output->target ? folder_of(&output->arena, output->target) : path;
    return faccessat(AT_FDCWD, changed, W_OK, AT_EACCESS) == 0 || cannot_write(output, err);
}

bool output_check(const char *path, Error *err)
{
    Output output;
    bool usable = find_target(&output, path, err);
    output_discard(&output);
    return usable;
}

int duplicate_redirection(const char *path)
{
    Arena arena = {0};
    struct stat named, own;
    int number = follow_links(&arena, &path) ? -1 : (int)strtol(basename(path), NULL, 10);
    bool is_own = fstat(number, &own) == 0 && S_ISREG(own.st_mode) && stat(path, &named) == 0 &&
                  named.st_dev == own.st_dev && named.st_ino == own.st_ino;
    arena_free(&arena);
    return is_own ? fcntl(number, F_DUPFD_CLOEXEC, STDERR_FILENO + 1) : -1;
}

static int open_descriptor(Output *output)
{
    int copy = duplicate_redirection(output->path);
    if (copy >= 0)
        return copy;
    if (!output->target) /* whoever opened a descriptor has chosen whether to empty its file */
        return open(output->path, O_WRONLY | O_APPEND | O_CLOEXEC | O_NOCTTY);
    int descriptor = open(folder_of(&output->arena, output->target), O_TMPFILE | O_RDWR | O_CLOEXEC,
                          output->mode);
    bool is_unsupported = descriptor < 0 && (errno == EOPNOTSUPP || errno == EISDIR);
    return is_unsupported ? memfd_create("hone-output", MFD_CLOEXEC) : descriptor;
}

static bool open_stream(Output *output, uint32_t mode, Error *err)
{
    output->mode = mode;
    int descriptor = open_descriptor(output);
    if (descriptor < 0)
        return cannot_write(output, err);
    output->file = fdopen(descriptor, "w");
    if (output->file)
        return true;
    cannot_write(output, err);
    close(descriptor);
    return false;
}

bool output_open(Output *output, const char *path, uint32_t mode, Error *err)
{
    if (find_target(output, path, err) && open_stream(output, mode, err))
        return true;
    output_discard(output);
    return false;
}

/* These return 0 or an errno value. */

int flush_stream(FILE *file)
{
    if (fflush(file) != 0)
        return errno;
    if (!ferror(file))
        return 0;
    /* The stream has forgotten why a write failed. The contents are lost anyway, so ask again. */
    return write(fileno(file), "", 1) < 0 ? errno : EIO;
}

static int copy_as(const Output *output, const char *name)
{
    int copy = open(name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, output->mode);
    if (copy < 0)
        return errno;
    off_t offset = 0;
    ssize_t copied;
    do
        copied = sendfile(copy, fileno(output->file), &offset, COPY_BYTES);
    while (copied > 0);
    int cause = copied < 0 ? errno : 0;
    if (close(copy) != 0 && !cause)
        cause = errno;
    if (cause)
        unlink(name);
    return cause;
}

static int link_as(Output *output, const char *name)
{
    const char *unnamed = arena_printf(&output->arena, "/proc/self/fd/%d", fileno(output->file));
    return linkat(AT_FDCWD, unnamed, AT_FDCWD, name, AT_SYMLINK_FOLLOW) == 0 ? 0 : errno;
}

static int replace_target(Output *output)
{
    if (link_as(output, output->target) == 0)
        return 0;
    const char *folder = folder_of(&output->arena, output->target), *temporary;
    int cause, attempt = 0;
    do {
        temporary = arena_printf(&output->arena, "%s.hone-%d-%d", folder, getpid(), attempt++);
        cause = link_as(output, temporary) == 0 ? 0 : copy_as(output, temporary);
    } while (cause == EEXIST);
    if (cause || rename(temporary, output->target) == 0)
        return cause;
    cause = errno;
    unlink(temporary);
    return cause;
}

bool output_commit(Output *output, Error *err)
{
    int cause = flush_stream(output->file);
    if (!cause && output->target) {
        sigset_t all, before;
        sigfillset(&all);
        pthread_sigmask(SIG_BLOCK, &all, &before);
        cause = replace_target(output);
        pthread_sigmask(SIG_SETMASK, &before, NULL);
    }
    errno = cause;
    bool written = !cause || cannot_write(output, err);
    output_discard(output);
    return written;
}

void output_discard(Output *output)
{
    if (output->file)
        fclose(output->file);
    arena_free(&output->arena);
    *output = (Output){0};
}
