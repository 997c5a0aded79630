/* code_sum.h - adds up the regions and branches of copies of source code.
 *
 * Copies from one version of a file meet by their places, which keeps apart what #ifdef chooses
 * between. Places mean nothing in another version, so there they meet by their keys. */
#pragma once

#include "base/map.h"
#include "profile/source_unit.h"

typedef struct {
    VEC(SourceRegion) regions;
    VEC(SourceBranch) branches;
} CodeSum;

/* Set `arena`, in which the sums grow, and zero the rest. One adder serves any number of sums. */
typedef struct {
    Arena *arena;
    uint64_t owner;
    IndexMap indexes, repeats;
    Arena own, scratch;
} CodeAdder;

/* Starts a copy. It meets only the earlier ones that had the same `owner`. */
void adder_begin(CodeAdder *adder, uint64_t owner);
void adder_free(CodeAdder *adder);

/* What is not yet in the sum joins it. */
void add_region_by_place(CodeAdder *adder, CodeSum *sum, const SourceRegion *region);
void add_branch_by_place(CodeAdder *adder, CodeSum *sum, const SourceBranch *branch);

/* Lets copies meet the sum by their keys. This takes the place of a copy. */
void learn_keys(CodeAdder *adder, const CodeSum *sum);

/* For each of a copy's regions and branches in turn. NULL if the sum has no such key. */
SourceRegion *region_by_key(CodeAdder *adder, const CodeSum *sum, const SourceRegion *region);
SourceBranch *branch_by_key(CodeAdder *adder, const CodeSum *sum, const SourceBranch *branch);

/* Keys that the sum lacks are passed over. */
void add_by_keys(CodeAdder *adder, CodeSum *sum, const SourceFunction *copy);

int compare_source_spans(const SourceSpan *a, const SourceSpan *b);
