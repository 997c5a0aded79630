#include "code/reasons.h"

#include <string.h>

static const struct {
    const char *name, *text;
} reasons[] = {
#define X(id, name, text) {name, text},
    REASONS(X)
#undef X
};

const char *reason_name(Reason reason)
{
    return reasons[reason].name;
}

Reason reason_from_name(const char *name)
{
    Reason reason = REASON_COUNT - 1;
    while (reason != REASON_NONE && strcmp(reasons[reason].name, name) != 0)
        reason--;
    return reason;
}

const char *reason_text(Reason reason)
{
    return reasons[reason].text;
}
