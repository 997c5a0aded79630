/* loop.h - the optimizer's thread: it calls the parts back, and does what they have asked for. */
#pragma once

#include "online/state.h"

/* Watches these processes and their descendants, until the session is over. */
void run_optimizer(const IndexVec *roots);
