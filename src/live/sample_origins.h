/* sample_origins.h - turns addresses in a file that hone wrote into those of the original. In any
 * other file they stay as they are. */
#pragma once

#include "install/origins.h"
#include "x86/decode.h"

typedef struct {
    const Module *module;
    AddressRange copies;
    OriginMap map;
    Decoder *decoder;
} Translator;

Translator translator_open(const Module *module, Decoder *decoder, Arena *arena);

/* The copy that a patch at the address leads to; else the address. A patch can lie in the spare
 * bytes of another function, whose unwind entry does not describe it. */
uint64_t translator_skip_patch(const Translator *translator, uint64_t address);

/* 0 for hone's own code, and for a copy in a file that has lost its map. */
uint64_t translate_address(Translator *translator, uint64_t address);

/* Where the straight code from `address` on stops being straight in the original. */
uint64_t translator_end_of_run(Translator *translator, uint64_t address);

/* False unless hone wrote the file. */
bool original_identity(const Module *module, uint8_t identity[MODULE_IDENTITY_BYTES],
                       Bytes *build_id);
