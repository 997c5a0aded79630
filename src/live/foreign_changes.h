/* foreign_changes.h - tells hone's patches in a module's text from what others have written. */
#pragma once

#include "live/tracee.h"

/* This session's, or an earlier one's. */
bool is_version_of(const AgentOverlay *overlay, const Loaded *module);

typedef enum { TEXT_IS_OURS, TEXT_IS_CHANGED, TEXT_HAS_MORE } TextState;

/* Goes on for about a millisecond from where it was. Patches that an earlier session has left
 * become the module's arrangement, so that they go with the next change. */
TextState check_text_further(Process *process, Loaded *module);
