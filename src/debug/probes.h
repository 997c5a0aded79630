/* probes.h - the marks that clang's -fpseudo-probe-for-profiling leaves for each block and call of
 * the source. They take no code, and are copied along with the code around them. */
#pragma once

#include "debug/source_map.h"

typedef struct {
    const char *name;
    uint64_t checksum; /* of its control-flow graph before optimization */
} ProbedFunction;

/* One copy of a function's body: out of line, or inlined into another scope. */
typedef struct {
    uint32_t function;
    uint32_t caller;  /* an earlier scope, or NO_INDEX */
    uint32_t call_id; /* of the probe in the caller */
} ProbeScope;

enum { ENTRY_PROBE_ID = 1 };

typedef struct {
    uint64_t address;
    uint32_t scope, id;
    bool is_call;
} Probe;

/* Where the code of an out-of-line scope, or a part that was split off it, starts. */
typedef struct {
    uint64_t address;
    uint32_t function;
} ProbedStart;

typedef struct {
    VEC(Probe) probes;       /* sorted */
    VEC(ProbedStart) starts; /* sorted */
    VEC(ProbeScope) scopes;
    VEC(ProbedFunction) functions;
} ProbeMap;

bool module_has_pseudo_probes(const Module *binary);

/* Probes are placed by the names of functions. For a stripped file, `source` has to supply those;
 * else it is NULL. A function whose name is missing or ambiguous is left out. */
bool probe_map_read(ProbeMap *map, const Module *binary, const SourceMap *source, Arena *arena,
                    Error *err);
