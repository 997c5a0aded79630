/* constant_data.h - the data that holds at run time what it holds in the file. */
#pragma once

#include "code/program.h"

/* The module's .rodata; empty if the loader writes there, or if the module has the means to make
 * it writable. RELRO is no such data: start-up code runs while that still changes. */
AddressRange find_constant_data(const Program *program);
