/* build.h - turns the wishes into a hone_code. */
#pragma once

#include "online/state.h"

/* The code may be one that was there already. NULL if nothing new was wished for, or came of it. */
hone_code *build_code(void);
