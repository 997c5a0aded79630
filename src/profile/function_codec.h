/* function_codec.h - reads what plan_encode_function writes. */
#pragma once

#include "profile/profile.h"

/* What every mode says of a function: its address, size, hash, name and reason. */
void encode_function_head(Buffer *out, const ProfileFunction *function);
ProfileFunction decode_function_head(Reader *reader, Arena *arena);

/* The graph with its size, and with no counters. It has no bytes if there are no blocks. */
void encode_bare_graph(Buffer *out, const ProfileFunction *function);
Bytes read_graph_bytes(Reader *reader);

/* Reads all but the graph, whose bytes it returns. Failure shows in the reader. */
Bytes decode_function(Reader *reader, ProfileFunction *function, Arena *arena);

/* False unless there is a block 0, and every edge and counter lies within the function. The
 * blocks point into `graph`. */
bool decode_graph(Bytes graph, ProfileMode mode, ProfileFunction *function, Arena *arena);
