/* milestones.h - counts a few blocks alike in the original and in its optimized copy. */
#pragma once

#include "code/liveness.h"
#include "passes/wishes.h"

/* Of a function as it is lifted. */
bool can_be_milestone(const Liveness *liveness, const Block *block);

void count_milestones(Function *function, const MilestoneVec *milestones);

/* Leaves only a stub for each, which counts, runs what its patch covers, and goes back. */
void cut_down_to_milestones(Function *function, const MilestoneVec *milestones);
