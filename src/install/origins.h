/* origins.h - the address map of an optimized file: which original block each copy stands for.
 * docs/output-files.md has the format. */
#pragma once

#include "emit/overlay.h"

#define ORIGINS_SECTION ".hone.origins"

/* The section's contents. `origins` are sorted, and the last one ends at `end`. */
Bytes origins_encode(const Origin *origins, uint32_t count, uint64_t end, Arena *arena);

typedef struct {
    AddressRange copy;
    uint64_t origin;
    bool is_one_instruction; /* all of it stands for the one at `origin` */
} CopiedBlock;

typedef struct {
    uint64_t address;
    Bytes packed; /* empty once it has been unpacked */
    VEC(CopiedBlock) blocks;
} OriginChunk;

typedef struct {
    VEC(OriginChunk) chunks;
    Arena *arena;
} OriginMap;

/* Unpacks nothing yet, so `section` must outlive the map. A damaged one gives an empty map. */
OriginMap origins_open(Bytes section, Arena *arena);

/* NULL if no copy of a block holds the address. */
const CopiedBlock *origins_find(OriginMap *map, uint64_t address);
