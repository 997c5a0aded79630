#include "live/job.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

/* Sampling is no alternative to a tool, or to optimizing. */
bool job_explain_refusal(const Job *job, int pid, Error *err)
{
    static const char *const advice[] = {", or use --mode sample", "use --mode sample, or ",
                                         "; use --mode sample"};
    bool records = !job->has_tool && !job->profile && !job->steering;
    for (size_t i = 0; !records && i < COUNT(advice); i++) {
        char *found = strstr(err->message, advice[i]);
        if (found)
            memmove(found, found + strlen(advice[i]), strlen(found + strlen(advice[i])) + 1);
    }
    return error_wrap(err, "cannot %s process %d", records ? "record" : "attach to", pid);
}

void job_notify(const Job *job, const char *format, ...)
{
    Error line;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(line.message, sizeof line.message, format, arguments);
    va_end(arguments);
    job->notify(line.message);
}
