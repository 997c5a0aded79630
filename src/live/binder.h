/* binder.h - fills the cells of code/bindings.h in a process.
 *
 * Cells are never changed again, and hone may be gone when a library is unloaded. So they lead to a
 * module's copies, or vouch for its code, only if the loader keeps that module for as long as the
 * one that has the cells. */
#pragma once

#include "live/tracee.h"

/* For each module that has not had its turn. None of their copies may be running, and the libraries
 * that they need must be there. With `are_permanent`, the loader never unloads them. */
void bind_new_modules(Process *process, bool are_permanent);
