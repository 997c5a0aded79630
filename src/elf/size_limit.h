/* size_limit.h - refuses an ELF file that is too large, before anything reads all of it. */
#pragma once

#include "base/error.h"

enum { MAX_ELF_GIGABYTES = 16 };

static inline bool check_elf_size(uint64_t size, Error *err)
{
    return size <= (uint64_t)MAX_ELF_GIGABYTES << 30 ||
           error_set(err, "is too large: an ELF file may have at most %d GB", MAX_ELF_GIGABYTES);
}
