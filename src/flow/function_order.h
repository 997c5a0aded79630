/* function_order.h - orders functions so that calls travel short distances and the hottest code
 * shares the fewest pages. */
#pragma once

#include "flow/block_order.h"

/* Nodes are functions and edges are calls; no node is the entry. `call_offsets` gives, for each
 * edge, the call's distance from the start of its caller. Returns every node once. */
uint32_t *order_functions(WeightedGraph calls, const uint32_t *call_offsets, Arena *arena);
