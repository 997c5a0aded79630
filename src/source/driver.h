/* driver.h - does what a command for the compiler asks, with each C file treated. */
#pragma once

#include "source/translation.h"

/* `argv` starts with the compiler. If there is nothing to treat, the compiler replaces hone.
 * After a failure, errno says why the compiler could not be started, or is 0. */
bool drive_compiler(char **argv, const Treatment *treatment, int *status, Error *err);
