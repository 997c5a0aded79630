/* cache.h - gives versions their places, finds those that are there already, and keeps the cap. */
#pragma once

#include "online/state.h"

/* NULL if there is nothing in it, or no room for it. */
CachedVersion *cache_version(OnlineModule *module, LinkInput *input);
