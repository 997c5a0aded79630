/* file.h - the file installer: a module and its overlay become one ELF file. */
#pragma once

#include "emit/overlay.h"

/* Writes `path` atomically. The same module and overlay always give the same bytes. If the module
 * has a separate debug file, one for the output is written beside it, and
 * `wrote_debug_file` is told unless it is NULL. */
bool install_file(const Module *module, const Overlay *overlay, const char *path,
                  void (*wrote_debug_file)(const char *name), Error *err);
