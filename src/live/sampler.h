/* sampler.h - samples processes with perf events. It traces nothing and changes nothing. */
#pragma once

#include <stdio.h>
#include <sys/types.h>

#include "base/error.h"
#include "base/patterns.h"

typedef struct Sampler Sampler;

typedef struct {
    Patterns modules, functions;
    uint32_t frequency;               /* samples a CPU second; 0 for the default */
    void (*notify)(const char *line); /* for what the user should know */
} SamplerOptions;

Sampler *sampler_create(const SamplerOptions *options);
void sampler_free(Sampler *sampler);

/* Follows every thread of the process, and the threads and children that it starts from now on.
 * With `at_exec` it has one thread, and sampling begins when that next calls exec. */
bool sampler_follow(Sampler *sampler, pid_t pid, bool at_exec, Error *err);

/* Becomes readable when sampler_drain has work to do. */
int sampler_descriptor(const Sampler *sampler);

/* Takes in what has arrived, without waiting. False once every followed process has ended. */
bool sampler_drain(Sampler *sampler);

/* Stops sampling, and writes the profile. */
bool sampler_finish(Sampler *sampler, FILE *out, Error *err);
