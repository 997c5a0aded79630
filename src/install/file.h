/* file.h - the file installer: a module and its overlay become one ELF file. */
#pragma once

#include "emit/overlay.h"

/* Writes `path` atomically. The same module and overlay always give the same bytes. If the module
 * has a separate debug file, one for the output is written beside it. */
bool install_file(const Module *module, const Overlay *overlay, const char *path, Error *err);
