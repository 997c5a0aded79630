/* guessed_names.h - names for stripped code, where the binary shows what the code is for. */
#pragma once

#include "base/map.h"
#include "elf/module.h"
#include "x86/decode.h"

typedef struct {
    const Module *binary;
    VEC(const char *) names;
    IndexMap name_at;
    Decoder decoder;
    Arena *arena; /* for the names */
} Guesser;

void guesser_open(Guesser *guesser, const Module *binary, Arena *arena);
void guesser_close(Guesser *guesser);

/* For the function of `size` bytes at `address`; NULL if nothing suggests one. */
const char *guess_name(Guesser *guesser, uint64_t address, uint64_t size);
