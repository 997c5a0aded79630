/* idle_text.h - counting code with the counting taken out. Every instruction keeps its place and
 * its length, so the one can replace the other under running threads. Wherever it can, the idle
 * text goes back to the original. */
#pragma once

#include "emit/copy.h"

/* `text` holds the linked copies, and lies at `address`. */
void make_text_idle(uint8_t *text, uint64_t address, const Copy *copy);
