/* trial.h - runs a code and the original in turn, and compares their progress in a CPU second. */
#pragma once

#include "online/state.h"

/* Sets the code's gain. False once the session is over. */
bool try_code(hone_code *code, double seconds);
