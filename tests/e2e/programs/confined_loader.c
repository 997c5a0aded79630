/* Loads a library under a filter that kills for the calls that send signals. */
#include <dlfcn.h>

#include "filter.h"

int main(void)
{
    static const int forbidden[] = {SYS_tgkill, SYS_gettid};
    filter_calls(forbidden, 2, SECCOMP_RET_KILL_PROCESS, SECCOMP_RET_ALLOW);
    return dlopen("libm.so.6", RTLD_NOW) == NULL;
}
