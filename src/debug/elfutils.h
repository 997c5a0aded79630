/* elfutils.h - libelf and libdw report a lack of memory as they report damage, which hone passes
 * over. So whoever has used them looks at their last errors. Private to src/debug. */
#pragma once

#include <elfutils/libdw.h>

/* Calls the out-of-memory handler if that is what last went wrong on this thread. */
void heed_elfutils(void);

/* NULL if the debug information is missing or damaged. */
Dwarf *open_dwarf(Elf *elf);
