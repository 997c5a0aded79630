/* plugin_parcel.h - a function's view, and all that it points to, as bytes for a plug-in's process.
 */
#pragma once

#include <hone/analysis.h>

#include "base/bytes.h"

typedef struct {
    uint64_t size;  /* of what follows; 0 after the last function */
    uint64_t index; /* in the front end */
} ParcelHeader;

/* With its header. */
void pack_view(const hone_analyzed_function *view, uint32_t index, Buffer *out);

/* In place, from what follows the header. */
const hone_analyzed_function *unpack_view(uint8_t *parcel);
