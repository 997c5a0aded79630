/* fit.h - what the samples say: where the program is, how well a code fits that, and whether the
 * program has moved on to another phase. */
#pragma once

#include "online/state.h"

typedef struct {
    OnlineModule *module; /* NULL where hone can do nothing */
    uint64_t address;     /* in the original */
} OnlineSample;

typedef VEC(OnlineSample) OnlineSamples;

/* Those since the last call. They also become the latest. */
OnlineSamples take_samples(Arena *arena);

typedef enum { NO_PHASE_NEWS, PHASE_LASTS, PHASE_HAS_CHANGED } PhaseNews;

/* Once enough are new: whether they differ much from those at the last change or reset. */
PhaseNews phase_news(void);
void reset_phase(void);

/* A map of the blocks that ran in the functions that have copies now. */
const uint8_t *map_trained_code(const OnlineModule *module, Arena *arena);

double fit_of(const hone_code *code);
