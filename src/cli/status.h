/* status.h - how hone ends. */
#pragma once

#include "base/error.h"

enum { EXIT_USAGE = 2, EXIT_UNEXPECTED = 3, EXIT_NOT_RUNNABLE = 126, EXIT_NOT_FOUND = 127 };

/* The status for a command that returns false. It is EXIT_FAILURE until one of these changes it. */
int failure_status(void);
void set_failure_status(int status);

/* For a program that could not be started, by the errno value: the status that a shell gives. */
void set_start_failure(int cause);

/* error_set for a command line that is wrong whatever the files hold. */
bool misuse(Error *err, const char *format, ...) PRINTF_LIKE(2, 3);

/* The same for an error that the engine has set: `parse(...) || is_misuse()`. */
bool is_misuse(void);

/* With EXIT_FAILURE instead, and a message, if standard output could not be written. */
_Noreturn void end_with(int status);

/* Ends hone as a command ended, by what `wait` gave, unless that was with success. */
void pass_on_status(int status);

_Noreturn void die_by_signal(int signal_number);
