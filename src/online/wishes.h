/* wishes.h - what the generator has asked for, since the last flush. */
#pragma once

#include "online/state.h"

/* Each gives NULL, with a refusal, unless the list is valid or the function can have a copy. */
const Pipeline *pipeline_named(const char *text);
const Region *movable_function_at(OnlineModule *module, uint64_t address);

/* Returns false. */
bool refuse_to_move(OnlineModule *module, const Region *entry, Reason reason);

/* That of a movable function, which is new if need be. `pipeline` may be NULL. */
Wish *wish_for(OnlineModule *module, const Region *entry, const Pipeline *pipeline);

void forget_wishes(OnlineModule *module);
