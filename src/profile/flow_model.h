/* flow_model.h - a function as a closed network, in which as much enters each node as leaves it.
 * Each block is an arc, so that it can hold a counter too, and one node stands for the outside.
 * The arcs are those to and from the outside, then the blocks, then the edges, each in order. */
#pragma once

#include "flow/graph.h"
#include "profile/profile.h"

typedef struct {
    Graph graph; /* if block 0 is an entry, arc 0 leads to it */
    uint32_t first_block, first_edge;
} FlowModel;

FlowModel flow_model(const ProfileFunction *function, Arena *arena);

/* Sets the counts of the function, its blocks and its edges from its own `counters`. Where the flow
 * does not add up, sets `cut_off`. False if the counters are too few to give every count. */
bool derive_counts(ProfileFunction *function, const uint64_t *counters, bool *cut_off,
                   Arena *scratch);
