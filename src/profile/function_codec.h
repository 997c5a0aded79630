/* function_codec.h - reads what plan_encode_function writes. */
#pragma once

#include "profile/profile.h"

/* Reads all but the graph, whose bytes it returns. Failure shows in the reader. */
Bytes decode_function(Reader *reader, ProfileFunction *function, Arena *arena);

/* False unless there is a block 0, and every edge and counter lies within the function. */
bool decode_graph(Bytes graph, ProfileFunction *function, Arena *arena);
