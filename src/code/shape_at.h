/* shape_at.h - the instruction that a module's file has at an address. */
#pragma once

#include "elf/module.h"
#include "x86/decode.h"

/* NULL if there is none. */
static inline const Shape *shape_at(const Module *module, Decoder *decoder, uint64_t address)
{
    Bytes code = module_bytes_at(module, address);
    return decode(decoder, code.data, code.size);
}
