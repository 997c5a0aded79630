/* refusal.h - what hone_last_error returns. Each thread has its own. */
#pragma once

#include "base/error.h"

/* Returns false, for `return refuse(...)`. */
bool refuse(const char *format, ...) PRINTF_LIKE(1, 2);
