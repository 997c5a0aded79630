/* foreign_changes.h - tells hone's patches in a module's text from what others have written. */
#pragma once

#include "live/tracee.h"

/* This session's, or an earlier one's. */
bool is_version(const AgentOverlay *overlay);
bool is_version_of(const AgentOverlay *overlay, const Loaded *module);

typedef enum { TEXT_IS_OURS, TEXT_IS_CHANGED, TEXT_HAS_MORE } TextState;

/* Goes on for about a millisecond from where it was. */
TextState check_text_further(const Process *process, Loaded *module);

/* On arrival, any version is an earlier session's. Their patches become the module's arrangement,
 * which uses no version, so they go with the next change. */
TextState inherit_patches(const Process *process, Loaded *module);

/* Once those patches are gone: leads the threads out of that session's code. */
void idle_inherited_versions(Thread *thread, const Loaded *module);
