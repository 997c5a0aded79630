/* providers.h - guesses, from a profile's hot modules, which function a slot will lead to. A wrong
 * guess costs only speed: see code/bindings.h. */
#pragma once

#include "base/patterns.h"
#include "code/bindings.h"
#include "profile/profile.h"
#include "x86/decode.h"

/* A file that is still the one that was profiled. */
typedef struct {
    Module module;
    const ProfileModule *profile;
} Provider;

/* A function that ran. Behind an IFUNC, it is the implementation. */
typedef struct {
    const char *name;
    const Provider *provider; /* NULL if there is no guess */
    const ProfileFunction *function;
} Export;

typedef struct Providers {
    VEC(Provider *) modules;
    VEC(Export) exports;      /* sorted by name */
    const ProfileModule *own; /* of the module that is being optimized; the caller sets it */
    Arena arena;
} Providers;

void providers_open(Providers *providers, const Profile *profile, const Patterns *files);
void providers_close(Providers *providers);

Export guess_export(const Providers *providers, const Module *module, Decoder *decoder,
                    uint64_t slot);

/* There must be a guess for the slot. */
Binding guess_binding(const Providers *providers, const Module *module, Decoder *decoder,
                      uint64_t slot);
