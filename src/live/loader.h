/* loader.h - catches each library between its mapping and the first run of its code.
 *
 * glibc's loader may run IFUNC resolvers before it says that it is done. So while it is busy, hone
 * watches the thread's system calls, and takes in a library when the loader closes its file. */
#pragma once

#include "live/tracee.h"

/* The loader has called its hook. */
void loader_at_hook(Thread *thread);

void loader_at_system_call(Thread *thread);
