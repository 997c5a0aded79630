/* trust.h - which gaps between unwind entries hold functions. The others hold data, or the code of
 * a runtime that may look up its own addresses. */
#pragma once

#include "code/program.h"

#define MAKE_FRAME "\x55\x48\x89\xe5" /* push %rbp; mov %rsp, %rbp */

/* How many zeros there are from `address` up to where a function would start, or 0 if those bytes
 * are something else. GNU ld pads with them between sections of a function each. */
size_t zero_padding_at(const Program *program, uint64_t address);

/* By the bytes alone: it makes a frame, or is aligned behind padding of a kind that lies only
 * between functions. */
bool looks_like_entry(const Program *program, uint64_t address);

/* Adds the starts of functions in a gap to which no code is known to lead. */
void find_unnamed_entries(const Program *program, const Region *gap, AddressVec *entries,
                          Arena *arena);

/* The same by weaker signs, for a gap that has been cut at all other starts: data points there, and
 * no jump crosses it, as one would at a label. */
void find_lone_entries(const Program *program, Decoder *decoder, const Region *gap,
                       AddressVec *entries, Arena *arena);

/* For each region, the Reason not to trust it, or none. Entries must have been decided. */
uint8_t *find_doubts(const Program *program, Arena *arena);
