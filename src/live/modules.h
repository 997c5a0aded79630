/* modules.h - keeps up with the modules of a process, and gives each its overlay. */
#pragma once

#include "live/tracee.h"

typedef struct {
    bool are_running; /* some of their code may have run */
    uint64_t only;    /* an address in the one module to take, or 0 for all */
    bool only_listed; /* by glibc's loader; the program may unmap others unseen */
} NewModules;

/* Builds the packages that modules_update will need, without touching the process. False if it
 * cannot be recorded at all. */
bool modules_prepare(Process *process, const Maps *maps, Error *err);

/* It has no file if there is none. */
Loaded modules_find_loader(Process *process, pid_t tid, const Maps *maps);

/* Forgets the modules that have gone, and takes in new ones. Returns NULL, or why the process has
 * to be let go. */
const char *modules_update(Thread *thread, NewModules wanted);
void modules_forget_unmapped(Thread *thread);

/* For text that differs from its file while threads run. Tells the user that the module is left
 * out, unless the difference is that it has just been unloaded: then it returns false. */
bool modules_report_change(const Process *process, const Loaded *module);

/* For a program that turns out to have no C library. */
void modules_give_held_back(Thread *thread);

/* Whether a module's text lies in the range. */
bool modules_overlap(const Process *process, AddressRange range);

/* Moves a stopped thread into the copy of a loop that has no gate. */
void move_into_loop(const Thread *thread);
