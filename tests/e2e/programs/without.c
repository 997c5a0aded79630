/* without ptrace|perf|mremap COMMAND... - runs a command in a container that refuses the first two
 * kinds of call, or kills for the third. */
#include <errno.h>
#include <string.h>

#include "filter.h"

int main(int argc, char **argv)
{
    if (argc < 3)
        return 2;
    int call = !strcmp(argv[1], "ptrace") ? SYS_ptrace
               : !strcmp(argv[1], "perf") ? SYS_perf_event_open
                                          : SYS_mremap;
    filter_calls(&call, 1,
                 call == SYS_mremap ? SECCOMP_RET_KILL_PROCESS : SECCOMP_RET_ERRNO | EPERM,
                 SECCOMP_RET_ALLOW);
    execvp(argv[2], argv + 2);
    perror(argv[2]);
    return 1;
}
