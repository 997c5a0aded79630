/* observe.h - samples for hot functions, and counts them in bursts. Each burst adds the functions
 * that samples have found since, and those that the counted ones call often. */
#pragma once

#include "online/state.h"

/* Sets each module's `latest`, and adds that to `known`. False once the session is over. */
bool observe_program(double seconds);
