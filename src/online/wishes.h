/* wishes.h - what the generator has asked for, since the last flush. */
#pragma once

#include "online/state.h"

/* NULL, with a refusal, unless the list is valid. */
const Pipeline *pipeline_named(const char *text);

/* That of a movable function, which is new if need be. `pipeline` may be NULL. */
Wish *wish_for(OnlineModule *module, const Region *entry, const Pipeline *pipeline);

void forget_wishes(OnlineModule *module);
