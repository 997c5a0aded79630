/* stubs.h - recognizes the jump with which a PLT stub starts. */
#pragma once

#include "elf/module.h"
#include "x86/decode.h"

/* The word through which the code at `address` jumps at once, perhaps after an endbr64; or 0. */
uint64_t stub_slot(const Module *module, Decoder *decoder, uint64_t address);
