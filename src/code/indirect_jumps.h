/* indirect_jumps.h - decides where each indirect jump of a graph may go: through a table, to one of
 * the function's labels by a lookup at run time, or out of the function. */
#pragma once

#include "code/graph_builder.h"

/* `previous` is what the graph was built from. Sets `reason` if, in this graph, some jump is
 * beyond all three. */
JumpTargetsVec resolve_indirect_jumps(const GraphBuilder *builder, const JumpTargetsVec *previous,
                                      Reason *reason);
