/* discriminators.h - what clang packs into a DWARF discriminator. */
#pragma once

#include "base/common.h"

typedef struct {
    uint16_t base;    /* tells apart the blocks and calls of one line */
    uint16_t repeats; /* by how much its loop was unrolled or vectorized; at least 1 */
} Discriminator;

Discriminator unpack_discriminator(uint32_t packed);
