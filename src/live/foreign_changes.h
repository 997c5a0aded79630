/* foreign_changes.h - tells hone's patches in a module's text from what others have written. */
#pragma once

#include "live/tracee.h"

/* This session's, or an earlier one's. */
bool is_version_of(const AgentOverlay *overlay, const Loaded *module);

/* Patches that an earlier session has left become the module's arrangement, so that they go with
 * the next change. */
bool has_foreign_changes(Process *process, Loaded *module);
