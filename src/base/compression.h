/* compression.h - passes on what zstd or zlib has returned, unless it ran out of memory. Callers
 * would take that for damaged input, or go on without the part. */
#pragma once

#include <zlib.h>
#include <zstd.h>
#include <zstd_errors.h>

#include "base/out_of_memory.h"

static inline size_t zstd_result(size_t result)
{
    if (ZSTD_getErrorCode(result) == ZSTD_error_memory_allocation)
        run_out_of_memory();
    return result;
}

static inline int zlib_result(int result)
{
    if (result == Z_MEM_ERROR)
        run_out_of_memory();
    return result;
}
