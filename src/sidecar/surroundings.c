/* surroundings.c - the sidecar's descriptors, signals, environment and output. */
#include <errno.h>
#include <fcntl.h>
#include <paths.h>
#include <signal.h>
#include <string.h>
#include <sys/file.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/input.h"
#include "base/output.h"
#include "sidecar/sidecar.h"

enum { FIRST_SPARE_DESCRIPTOR = 3 };

static int claimed = -1;

/* What is sent to a whole service to end it should end the program, and so bring the report. */
static void choose_signals(void)
{
    static const int unwanted[] = {SIGHUP,  SIGINT,  SIGQUIT, SIGTERM,
                                   SIGUSR1, SIGUSR2, SIGPIPE, SIGXFSZ};
    sigset_t blocked;
    sigemptyset(&blocked);
    for (size_t i = 0; i < COUNT(unwanted); i++)
        sigaddset(&blocked, unwanted[i]);
    sigaddset(&blocked, SIGCHLD); /* root.c waits for it */
    signal(SIGCHLD, SIG_DFL);
    sigprocmask(SIG_SETMASK, &blocked, NULL);
}

int settle_in(void)
{
    prctl(PR_SET_NAME, SIDECAR_NAME);
    choose_signals();
    closefrom(FIRST_SPARE_DESCRIPTOR);
    struct rlimit files;
    if (getrlimit(RLIMIT_NOFILE, &files) == 0)
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){files.rlim_max, files.rlim_max});

    int socket = fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, FIRST_SPARE_DESCRIPTOR);
    close(STDIN_FILENO);
    for (int file = 0; file < FIRST_SPARE_DESCRIPTOR; file++)
        if (fcntl(file, F_GETFD) < 0 && open(_PATH_DEVNULL, O_RDWR) < 0)
            open("/", O_PATH); /* With no /dev, the number must still be taken. */
    return socket;
}

void take_environment(int file)
{
    static Arena arena;
    Bytes text;
    read_to_end(file, SIZE_MAX, &arena, &text);
    for (char *next = (char *)text.data; next < (char *)text.data + text.size;
         next += strlen(next) + 1)
        if (strchr(next, '='))
            putenv(next);
}

int output_claim(const char *path, Error *err)
{
    int file = duplicate_redirection(path);
    if (file >= 0)
        return file;
    file = open(path, O_WRONLY | O_CREAT | O_APPEND | O_NOCTTY | O_CLOEXEC, DEFFILEMODE);
    struct stat status;
    if (file < 0 || fstat(file, &status) != 0) {
        error_from_errno(err, "cannot write its output to %s", path);
        return -1;
    }
    if (!S_ISREG(status.st_mode))
        return file;

    /* Unlike flock, these locks change their kind in one step. Reading ones need that access. */
    claimed = open(path, O_RDWR | O_NOCTTY | O_CLOEXEC);
    struct flock alone = {.l_type = F_WRLCK}, shared = {.l_type = F_RDLCK};
    bool is_first = fcntl(claimed, F_OFD_SETLK, &alone) == 0 || errno != EAGAIN;
    if (is_first && ftruncate(file, 0) != 0) {
        error_from_errno(err, "cannot empty %s", path);
        return -1;
    }
    fcntl(claimed, F_OFD_SETLKW, &shared);
    return file;
}

bool output_is_claimed(void)
{
    return claimed >= 0;
}

void output_release(void)
{
    close(claimed);
    claimed = -1;
}
