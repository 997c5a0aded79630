#include "base/sandbox.h"

#include <errno.h>
#include <fcntl.h>
#include <paths.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

/* Only the pages that are written cost memory. */
enum { LEAST_ROOM = 1 << 30, ROOM_PER_BYTE = 128 };

bool sandbox_memory(Arena *arena, size_t input_size, Error *err)
{
    size_t room = LEAST_ROOM + input_size * ROOM_PER_BYTE;
    uint8_t *start =
        mmap(NULL, room, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (start == MAP_FAILED)
        return error_from_errno(err, "no room to read it");
    *arena = (Arena){NULL, start, start + room};
    return true;
}

static void end_child(void)
{
    _exit(0);
}

static void detach_child(void)
{
    int nowhere = open(_PATH_DEVNULL, O_WRONLY);
    dup2(nowhere, STDOUT_FILENO);
    dup2(nowhere, STDERR_FILENO);
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
    atexit(end_child); /* hone's own handlers are not for the child */
}

bool sandbox_run(void (*work)(void *context), void *context, int *status, Error *err)
{
    pid_t child = fork();
    if (child < 0)
        return error_from_errno(err, "cannot start a process to read it");
    if (child == 0) {
        detach_child();
        work(context);
        end_child();
    }
    *status = 0;
    while (waitpid(child, status, 0) < 0 && errno == EINTR)
        continue;
    return true;
}
