/* sites.h - keeps what a program's metrics library has written into a module's text.
 *
 * The library changes the last bytes of a site, at any time, and may split the text into several
 * mappings. So hone never writes those bytes in place, and never moves such a text aside. To switch
 * it, hone makes the library wait, copies the bytes into the other version, and moves that in. */
#pragma once

#include "live/tracee.h"

static inline bool has_sites(const Loaded *module)
{
    return module->file->sites.count > 0;
}

/* Keeps the library from starting to change the module, until sites_release. False if it is in the
 * middle of a change: let the threads run, and ask again. */
bool sites_claim(Process *process, const Loaded *module);
bool sites_claim_all(Process *process); /* of the modules that a switch replaces */
void sites_release(Process *process);

/* From the text in use to the version that is parked at `to`. */
bool sites_carry(const Process *process, const Loaded *module, uint64_t to);

/* Writes a piece of the text in use, but for the library's bytes. */
bool write_around_sites(const Process *process, const Loaded *module, uint64_t address,
                        Bytes bytes);

/* A page of the text, and what it would be with only the library's bytes and a tool's patches. */
bool read_both_pages(const Process *process, const Loaded *module, uint64_t address,
                     uint8_t in_use[PAGE_BYTES], uint8_t original[PAGE_BYTES]);

/* Whether these pages differ from the module's file in other bytes. In doubt, yes. */
bool text_is_changed(const Process *process, pid_t tid, const Loaded *module, AddressRange range);
