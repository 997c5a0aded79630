/* html_layout.h - where a module's execution lies in memory, before and after optimization. An
 * instruction counts where its first byte is; in a copy, at the same offset in its block. */
#pragma once

#include "code/program.h"
#include "install/origins.h"
#include "report/html_chunks.h"
#include "study/study.h"

typedef VEC(CopiedBlock) CopiedBlocks;

/* What a file from `hone optimize` says of itself. */
typedef struct {
    const char *path;                        /* NULL if there is no such file */
    uint8_t identity[MODULE_IDENTITY_BYTES]; /* of the original */
    CopiedBlocks blocks;                     /* sorted by their copies */
} OptimizedFile;

bool optimized_read(OptimizedFile *file, const char *path, Arena *arena, Error *err);

/* One function's instructions that ran within one cache line. */
typedef struct {
    uint64_t address; /* of the line */
    uint64_t function, cost;
} Spot;

typedef VEC(Spot) Spots;

typedef struct {
    Spots before, after; /* sorted; `after` is empty if there is a problem */
    AddressRange original, copies;
    const char *file;    /* that `after` is of; NULL if hone worked it out */
    const char *problem; /* or NULL */
} Layout;

typedef struct {
    const Profile *profile;
    const ProfileModule *recorded;
    const ProfileModule *graphs; /* or NULL */
    const Module *binary;        /* or NULL */
} LayoutInput;

/* Takes `optimized` if that was made from this module. Else it optimizes a hot module in memory,
 * and leaves the survey that this took in `survey`, which is zeroed. */
Layout find_layout(const LayoutInput *input, const OptimizedFile *optimized, Program *survey,
                   Arena *arena);

void put_layout(Chunk *chunk, const Layout *layout, Arena *scratch);
