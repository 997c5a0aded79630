/* fetch.h - the functions that the optimizer's callbacks look at. Each is lifted as a build will
 * lift it, so its blocks and edges have the same numbers there, and it has the known counts. */
#pragma once

#include "api/view.h"
#include "online/state.h"

typedef struct Fetched {
    OnlineModule *module;
    const ProfileFunction *profile; /* NULL if it has no counts */
    Function function;
    View view;
    uint64_t shelved_in; /* the number of the last callback that had it on view */
} Fetched;

/* The one that holds the address, on view. NULL, with a refusal, unless it can have a copy. */
Fetched *fetch_function(OnlineModule *module, uint64_t address);

/* The same for only its entry. */
const Region *movable_function_at(OnlineModule *module, uint64_t address);

/* Any other view is a misuse of the API's `function`. */
Fetched *fetched_of(const View *view, const char *function);

/* NULL for a block that the tool does not see. */
hone_block *fetched_block(const Fetched *fetched, BlockId id);

/* After a callback: makes all handles stale, and frees the functions unless they are held. */
void release_fetched(void);

/* Holding saves lifting a function again for each of a series of callbacks. */
void hold_fetched(bool holds);
