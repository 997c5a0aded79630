/* Preloaded, it runs a program $REPEATS times, each in a fork of one process that only waits. So a
 * short program lasts through many rounds of the optimizer, and starts in the code of the last.
 * It ends as the runs do, or with SIGABRT if they differ in that. */
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

__attribute__((constructor)) static void repeat(void)
{
    const char *repeats = getenv("REPEATS");
    int count = repeats ? atoi(repeats) : 1, first = 0;
    unsetenv("LD_PRELOAD");
    for (int i = 0, status; i < count; i++) {
        pid_t child = fork();
        if (child == 0)
            return;
        if (waitpid(child, &status, 0) != child || (i > 0 && status != first))
            abort();
        first = status;
    }
    _exit(WIFEXITED(first) ? WEXITSTATUS(first) : 128 + WTERMSIG(first));
}
