/* sample_spaces.h - which file's code lies where in each sampled process. The kernel reports no
 * unmapping, so a mapping holds until another covers it or the process calls exec. */
#pragma once

#include "base/map.h"
#include "base/vec.h"

typedef struct {
    AddressRange range;
    uint64_t offset; /* in the file, of the range's start */
    uint32_t file;   /* NO_INDEX for code in no file */
} MappedCode;

typedef VEC(MappedCode) Space;

typedef struct {
    VEC(Space) spaces;
    IndexMap space_of; /* by process id */
    Space spare;
    Arena arena;
} Spaces;

void spaces_map(Spaces *spaces, uint32_t process, MappedCode code);
void spaces_fork(Spaces *spaces, uint32_t parent, uint32_t child);
void spaces_exec(Spaces *spaces, uint32_t process);

/* NULL where no code is known. */
const MappedCode *spaces_find(const Spaces *spaces, uint32_t process, uint64_t address);

/* How many mappings the process has. */
uint32_t spaces_size(Spaces *spaces, uint32_t process);
