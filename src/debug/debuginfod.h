/* debuginfod.h - debug files from the servers in $DEBUGINFOD_URLS. */
#pragma once

#include "base/bytes.h"
#include "base/error.h"

bool debuginfod_is_set_up(void);

/* The file's path in the client's cache, or NULL. */
const char *debuginfod_fetch(Bytes build_id, Arena *arena, Error *err);
