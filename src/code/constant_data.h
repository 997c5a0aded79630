/* constant_data.h - the data that holds at run time what it holds in the file. */
#pragma once

#include "code/program.h"

/* The module's .rodata; empty if the loader writes there, if the module has the means to, or if it
 * shares its process with other code than the system's, which may have. RELRO is no such data:
 * start-up code runs while that still changes. */
AddressRange find_constant_data(const Program *program);
