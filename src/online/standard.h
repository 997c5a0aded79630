/* standard.h - hone's own monitor, generator and cache manager. They use hone.h alone. */
#pragma once

#include <hone/hone.h>

typedef enum { PLACE_BY_CALLS, PLACE_BY_HEAT, PLACE_BY_ADDRESS } Placement;

typedef struct {
    double after; /* CPU seconds before the first round */
    double every; /* seconds between forced rounds, or 0 */
    Placement placement;
} StandardSettings;

void start_standard_parts(unsigned parts, StandardSettings given);
