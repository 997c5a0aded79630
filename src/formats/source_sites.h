/* source_sites.h - where a module's scopes and lines go in a source tree, and under which names. */
#pragma once

#include "formats/placer.h"

typedef struct {
    SourceTree *tree;
    const SourceMap *source;
    TreeReader reader;
    uint32_t *names;      /* by function; NO_INDEX until it is needed */
    uint32_t *last_lines; /* by function */
    KnownBody *bodies;    /* by scope */
} SourceSites;

SourceSites source_sites(SourceTree *tree, const Module *binary, const SourceMap *source,
                         TreeReader reader, Arena *arena);

/* The out-of-line scope that holds the address, or NULL. */
const SourceScope *outermost_scope_at(const SourceMap *source, uint64_t address);

Producer scope_producer(const SourceMap *source, uint32_t scope);

/* The rest give NO_INDEX for what the compiler could not look up. `caller` is the site that called
 * the outermost scope, or NO_INDEX. */
uint32_t scope_name(SourceSites *sites, const SourceScope *scope);
uint32_t position_site(SourceSites *sites, uint32_t caller, uint32_t scope,
                       SourcePosition position);
uint32_t statement_site(SourceSites *sites, uint32_t caller, const SourceStatement *statement);
