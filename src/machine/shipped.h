/* shipped.h - the models that hone carries, and which one suits this processor. */
#pragma once

#include "base/bytes.h"
#include "base/error.h"

/* False if none has that name. */
bool find_shipped_model(const char *name, Bytes *text);

typedef struct {
    char vendor[13];
    uint32_t family, model;
} Processor;

Processor this_processor(void);
const char *nearest_shipped_model(Processor processor);

/* Where this processor's calibration is kept, in the cache's folder. NULL unless that is private.
 */
const char *calibration_path(bool is_for_writing, Arena *arena, Error *err);
