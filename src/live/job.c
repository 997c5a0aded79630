#include "live/job.h"

#include <stdarg.h>
#include <stdio.h>

void job_notify(const Job *job, const char *format, ...)
{
    Error line;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(line.message, sizeof line.message, format, arguments);
    va_end(arguments);
    job->notify(line.message);
}
