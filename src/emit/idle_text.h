/* idle_text.h - counting code with the counting taken out. Every instruction keeps its place and
 * its length, so the one can replace the other under running threads. Wherever it can, the idle
 * text goes back to the original. */
#pragma once

#include "emit/copy.h"
#include "emit/overlay.h"

/* `text` holds the linked copies, and lies at `address`. */
void make_text_idle(uint8_t *text, uint64_t address, const Copy *copy);

/* For a version: its calls lead to the original too. `image` is where the module starts. */
void send_calls_back(uint8_t *text, uint64_t address, uint64_t image, const Copy *copy);

/* Takes the counters of an optimized version out of its text. */
void take_out_meters(uint8_t *text, const Copy *copy, Overlay *overlay);
