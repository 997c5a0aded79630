/* events.h - keeps samples of different events apart, as their counts mean different things. */
#pragma once

#include "import/importer.h"

typedef struct {
    const char *name;
    bool is_chosen;
} SampledEvent;

/* A zeroed one has met no event. */
typedef struct {
    VEC(SampledEvent) all;
    IndexMap numbers; /* by the hash of the name */
    const char *first, *latest;
    bool skips_latest;
} Events;

/* Sets `skips_latest`. Fails at a second event, unless the user has chosen. */
bool events_meet(Importer *importer, Events *events, const char *name, size_t length, Error *err);

/* Fails if the user chose events, and none of them came. */
bool events_check_choice(Importer *importer, const Events *events, Error *err);
