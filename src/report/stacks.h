/* stacks.h - what the sampled call stacks say of functions. */
#pragma once

#include "profile/profile.h"

typedef struct {
    uint32_t function; /* in the frame's module, or NO_INDEX */
    uint64_t samples;  /* in it and in all that it called */
    bool is_recursive; /* a frame further out is in the same function */
} StackFrame;

typedef struct {
    StackFrame *frames; /* alongside the profile's */
    /* By module, then function: the samples that had it on the stack, however often. */
    uint64_t **inclusive;
    uint64_t total; /* all samples, also those in no module */
} Stacks;

Stacks stacks_study(const Profile *profile, Arena *arena);
