/* module_passes.h - the passes over a module's finished copies, after they have been ordered. */
#pragma once

#include "passes/manager.h"
#include "rewrite/copier.h"

typedef struct {
    Copier *copier;
    PassManager *manager;
    const ProfileFunction *const *profiles; /* by region number */
    LinkInput *input;                       /* has all the copies, and their redirects */
} ModuleRun;

/* In the order in which they run: merging must know which copies' addresses can be seen. */
void direct_pointers(ModuleRun *run);
void merge_functions(ModuleRun *run);
void merge_cold_parts(ModuleRun *run);

static inline void copy_changed(ModuleRun *run, const Pass *pass, const Copy *copy,
                                uint64_t changes)
{
    uint32_t number = region_number(&run->copier->program, copy->entry);
    manager_changed(run->manager, pass, changes, run->profiles[number]->calls);
}
