#include "cli/arguments.h"

#include <ctype.h>
#include <stdlib.h>

#include "cli/status.h"

bool refuse_bare_command(const char *word, Error *err)
{
    return misuse(err, "put -- in front of the command: ... -- %s", word);
}

bool parse_count(const char *option, const char *text, uint32_t *count, Error *err)
{
    char *end;
    unsigned long long number = strtoull(text, &end, 10);
    *count = (uint32_t)MIN(number, UINT32_MAX);
    return (isdigit((unsigned char)*text) && !*end) ||
           misuse(err, "%s needs a number, not '%s'", option, text);
}

const char *profile_path_or_default(const char *named)
{
    const char *from_environment = getenv("HONE_PROFILE");
    if (named)
        return named;
    return from_environment && *from_environment ? from_environment : "hone.prof";
}
