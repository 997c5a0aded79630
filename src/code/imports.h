/* imports.h - calls that leave the module, and what is known of them by name. */
#pragma once

#include "elf/module.h"

/* Whether the loader fills the word at `address` with a function to call. If so, `name` is that
 * function's name, or NULL. */
bool import_slot(const Module *module, uint64_t address, const char **name);

/* .got; may be empty. */
AddressRange find_offset_table(const Module *module);

/* These take NULL, for a function with no name. */
bool import_never_returns(const char *name);
bool import_returns_twice(const char *name);
bool import_is_cold(const char *name);

/* Whether no program can have a function of its own by that name. */
bool import_is_reserved(const char *name);

/* Whether it always comes back exactly once, in the same process, and calls nothing of ours. */
bool import_always_returns(const char *name);

/* Whether a pointer among its first two arguments leads to bytes that it copies or compares. */
bool import_handles_bytes(const char *name);

/* Whether it needs its caller to be where the linker put it. */
bool import_uses_return_address(const char *name);
