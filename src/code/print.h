/* print.h - a function as text, for those who work on passes. */
#pragma once

#include "code/function.h"

/* Its symbol, or a name made from its address. */
const char *function_name(const Program *program, const Region *entry, Arena *arena);

/* Its blocks in their order, each with its count, its instructions and its edges. */
void print_function(const Function *function, Buffer *out);
