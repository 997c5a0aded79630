/* inference.h - the likeliest flow behind counts that are sparse or do not add up. */
#pragma once

#include "flow/graph.h"

/* What was seen of one edge: `events`, where each unit of flow brings `exposure` of them on
 * average. So a flow near events / exposure is likeliest, and more exposure makes that more
 * certain. An edge with no exposure takes any flow. */
typedef struct {
    double events, exposure;
} Observation;

/* A flow for each edge, such that as much enters each node as leaves it. There is no entry: a
 * caller closes the graph with edges from its exits. Flows are whole, so the caller picks a unit
 * that makes them large. The work stops at a fixed multiple of the graph's size, so in a huge and
 * tangled graph some nodes may still not add up. */
uint64_t *infer_flows(Graph graph, const Observation *observations, Arena *arena);
