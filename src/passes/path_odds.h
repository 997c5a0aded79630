/* path_odds.h - how branches go for the flow that came along one edge, by a path profile. */
#pragma once

#include "passes/pass.h"

typedef struct {
    const ProfilePath *path;
    uint32_t position; /* of the block that the flow has got to */
} PathCursor;

typedef struct {
    const ProfileFunction *profile;
    VEC(PathCursor) cursors;
} PathBundle;

/* Empty if there is no path profile, or passes have changed those blocks. */
PathBundle paths_along(const PassRun *run, const Block *from, const Block *to);

/* The chance that they take the branch that ends the block; negative if they do not tell. */
double paths_taken_chance(const PathBundle *bundle, const Block *block);

/* Keeps those that go that way there. */
void paths_follow(PathBundle *bundle, const Block *block, bool is_taken);
