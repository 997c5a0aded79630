/* The numbers follow each other from the lowest bit up. Each is a lone 1 for zero; or else a 0,
 * five bits, and a flag that says whether seven more follow. Three low ones, which would waste the
 * field on zeros, mark the call of a pseudo-probe build instead. */
#include "formats/discriminators.h"

enum {
    SHORT_BITS = 7,
    LONG_BITS = 14,
    IS_LONG = 0x40,
    LOW_MASK = 0x1f,
    HIGH_MASK = 0xfe0,
    PROBE_MARK = 7,
    PROBE_HAS_BASE = 1 << 28,
};

static uint16_t take_number(uint32_t *packed)
{
    uint32_t bits = *packed;
    *packed >>= bits & 1 ? 1 : bits & IS_LONG ? LONG_BITS : SHORT_BITS;
    if (bits & 1)
        return 0;
    return (bits >> 1 & LOW_MASK) | (bits & IS_LONG ? bits >> 2 & HIGH_MASK : 0);
}

Discriminator unpack_discriminator(uint32_t packed)
{
    if ((packed & PROBE_MARK) == PROBE_MARK)
        return (Discriminator){packed & PROBE_HAS_BASE ? packed >> 16 & 7 : packed >> 3, 1};
    uint16_t base = take_number(&packed), repeats = take_number(&packed);
    return (Discriminator){base, MAX(repeats, 1)};
}
