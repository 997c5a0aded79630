#include "api/refusal.h"

#include <hone/hone.h>
#include <stdarg.h>
#include <stdio.h>

static _Thread_local Error last_error;

bool refuse(const char *format, ...)
{
    Error reason; /* An argument may be the last one. */
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(reason.message, sizeof reason.message, format, arguments);
    va_end(arguments);
    last_error = reason;
    return false;
}

const char *hone_last_error(void)
{
    return last_error.message;
}
