/* translation.h - compiles one C file, with counters or with a profile's hints. */
#pragma once

#include "profile/profile.h"
#include "source/compiler.h"

typedef struct {
    const Profile *profile; /* NULL for counters */
    void (*notify)(const char *line);
} Treatment;

/* Returns the compiler's status. */
int translate(Compiler *compiler, const Treatment *treatment, const char *source,
              const char *output);
