/* wishes.h - what the generator has asked for, since the last flush. */
#pragma once

#include "online/state.h"

/* The function's, which is new if need be. NULL, with a refusal, if it cannot have a copy or
 * `passes` is not valid. */
Wish *wish_for(OnlineModule *module, const Region *entry, const char *passes);

void forget_wishes(OnlineModule *module);
