/* mapper.h - maps packages into a process, and switches their counting on and off.
 *
 * A module's text and its copies each come in two versions. One is in use, and the other waits in a
 * parking place. mremap trades them in one step, page tables and all, so a switch stops no other
 * thread and costs no page faults. The text of a module with sites differs: see sites.h. */
#pragma once

#include "live/tracee.h"

/* Keeps the overlay's place free from the other mappings that hone makes. Takes what the
 * overlay will need from the `spare` addresses. */
bool overlay_reserve(Thread *thread, const Loaded *module, uint64_t *spare, Error *err);

/* Gives the module its package's overlay. Only one for a new module is switched on at once. */
bool overlay_map(Thread *thread, Loaded *module, Error *err);

/* Two steps of that: its entry for the agent's table, and the state of one that counts. */
AgentOverlay overlay_describe(const Loaded *module, const PackageHeader *header, Digest key);
void overlay_start_runtime(const Process *process, uint64_t bias, const PackageHeader *header);

/* Writes a part of the patched text over the text in use. */
bool overlay_write_patches(const Process *process, const Loaded *module, uint64_t offset,
                           uint64_t size, Error *err);

/* The loader has unmapped the module. */
void overlay_unmap(Thread *thread, const Loaded *module);

/* The entry of the agent's table that holds this package for this module, or NO_INDEX. */
uint32_t overlay_find_old(const Process *process, Digest key, uint64_t bias);

typedef enum {
    SWITCH_ON,
    SWITCH_COPIES_ON, /* hone will write the patches itself */
    SWITCH_OFF,       /* after SWITCH_ON */
    SWITCH_OFF_FROM_ANY_STATE,
} Switch;

/* Unless only the copies change, the caller has claimed the sites. This releases them. */
bool overlays_switch(Thread *thread, Switch how, Error *err);

/* Switches off what a hone that was killed has left on, and forgets the overlays of modules that
 * have gone since. Sets `is_busy` if it has to be called again, as sites are being changed. */
bool overlays_recover(Thread *thread, const Maps *maps, bool *is_busy, Error *err);
