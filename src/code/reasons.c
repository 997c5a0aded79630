#include "code/reasons.h"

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

const char *reason_text(Reason reason)
{
    return reasons[reason].text;
}
