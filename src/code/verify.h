/* verify.h - what every pass has to keep true of a function. */
#pragma once

#include "code/function.h"

/* What is wrong with the blocks, the edges, the tables or the order; or NULL. */
const char *find_graph_fault(const Function *function);

/* By how much, in all, the blocks' counts differ from what flows into them and out of them. Runs
 * that were cut off, exceptions and bursts all leave some. */
double count_misfit(const Function *function);
