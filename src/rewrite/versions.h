/* versions.h - builds copies of some of a running module's functions again and again, from one
 * survey. Each result lasts until copier_clear, and the caller gives it a place and links it. */
#pragma once

#include "passes/wishes.h"
#include "profile/profile.h"
#include "rewrite/copier.h"

/* A function with one of the sorted `foreign_patches` stays in place. */
bool versions_open(Copier *copier, const Module *module, Destination destination,
                   const AddressVec *foreign_patches, Error *err);

/* Counts in the way of bursts. `functions` are sorted. */
LinkInput version_that_counts(Copier *copier, const IndexVec *functions, bool paths);

typedef struct {
    const Pipeline *pipeline;
    Wish *const *wishes; /* by region number; NULL for a function that is to stay */
    void (*place)(void *context, IndexVec *order);
    void *context;
} VersionOptions;

bool version_that_optimizes(Copier *copier, const ProfileModule *profile, VersionOptions options,
                            LinkInput *input, Error *err);

/* Counts the wishes' milestones in the original code. */
LinkInput version_that_meters(Copier *copier, Wish *const *wishes);

/* At least what the overlay will span. */
uint64_t version_size(const LinkInput *input);

/* Appends all that its code depends on, but for its place. */
void version_describe(const LinkInput *input, Buffer *out);
