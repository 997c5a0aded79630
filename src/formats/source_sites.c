#include "formats/source_sites.h"

#include <string.h>

#include "base/prefixes.h"
#include "formats/discriminators.h"

const SourceScope *outermost_scope_at(const SourceMap *source, uint64_t address)
{
    const SourceRow *row = source_row_at(source, address);
    uint32_t index = row ? row->scope : NO_INDEX;
    for (uint32_t depth = 0; index != NO_INDEX && depth <= MAX_TREE_DEPTH; depth++) {
        if (source->scopes.items[index].caller == NO_INDEX)
            return &source->scopes.items[index];
        index = source->scopes.items[index].caller;
    }
    return NULL;
}

static const DebugFunction *scope_function(const SourceMap *source, uint32_t scope)
{
    return &source->functions.items[source->scopes.items[scope].function];
}

Producer scope_producer(const SourceMap *source, uint32_t scope)
{
    return scope_function(source, scope)->producer;
}

static bool is_mangled(const char *name)
{
    return name && starts_with(name, "_Z");
}

/* gcc gives C++ functions that are local to a file no linkage name, yet looks them up by it. */
static void name_by_symbols(SourceSites *sites, const Module *binary)
{
    VEC_EACH (scope, &sites->source->scopes) {
        const DebugFunction *function = &sites->source->functions.items[scope->function];
        if (scope->caller != NO_INDEX || function->producer != PRODUCER_GCC ||
            is_mangled(function->name))
            continue;
        const Symbol *symbol = module_function_at(binary, scope->entry);
        if (symbol && is_mangled(symbol->name))
            sites->names[scope->function] =
                tree_name(sites->tree, symbol->name, strcspn(symbol->name, "."));
    }
}

static void extend_function(SourceSites *sites, uint32_t scope, SourcePosition position)
{
    if (scope == NO_INDEX || scope_function(sites->source, scope)->file != position.file)
        return;
    uint32_t *last = &sites->last_lines[sites->source->scopes.items[scope].function];
    *last = MAX(*last, position.line);
}

SourceSites source_sites(SourceTree *tree, const Module *binary, const SourceMap *source,
                         TreeReader reader, Arena *arena)
{
    SourceSites sites = {tree,
                         source,
                         reader,
                         arena_indexes(arena, source->functions.count),
                         arena_array(arena, uint32_t, source->functions.count),
                         arena_array(arena, KnownBody, source->scopes.count)};
    name_by_symbols(&sites, binary);
    VEC_EACH (row, &source->rows)
        extend_function(&sites, row->scope, row->position);
    VEC_EACH (scope, &source->scopes)
        extend_function(&sites, scope->caller, scope->call);
    return sites;
}

/* gcc reads a name up to its first dot, and would let one function replace another. */
uint32_t scope_name(SourceSites *sites, const SourceScope *scope)
{
    const char *text = sites->source->functions.items[scope->function].name;
    uint32_t *name = &sites->names[scope->function];
    if (*name == NO_INDEX && text) {
        size_t length = strcspn(text, sites->reader == FOR_GCC ? "." : "");
        *name = length ? tree_name(sites->tree, text, length) : NO_INDEX;
    }
    return *name;
}

/* gcc 12 ignores discriminators. For clang, gcc's own are read as llvm-profgen reads them. hone
 * itself goes by columns, where they are the same as in IR. */
static uint32_t position_key(const SourceSites *sites, uint32_t scope, SourcePosition position)
{
    const DebugFunction *function = scope_function(sites->source, scope);
    if (sites->reader == FOR_IR)
        return site_key(position.line - function->line,
                        function->producer == PRODUCER_LLVM ? position.column : 0);
    bool discriminates = sites->reader != FOR_GCC;
    return site_key(position.line - function->line,
                    discriminates ? unpack_discriminator(position.discriminator).base : 0);
}

/* gcc splits a part off a function, and may inline it back as if the first line had called it. */
static bool is_rejoined_part(const SourceMap *source, const SourceScope *scope)
{
    const DebugFunction *function = &source->functions.items[scope->function];
    return function->producer == PRODUCER_GCC && scope->call.line == function->line &&
           source->scopes.items[scope->caller].function == scope->function;
}

static uint32_t scope_body(SourceSites *sites, uint32_t caller, uint32_t index, uint32_t depth)
{
    const SourceScope *scope = &sites->source->scopes.items[index];
    KnownBody *known = &sites->bodies[index];
    if (known->is_known && known->caller == caller)
        return known->body;
    *known = (KnownBody){NO_INDEX, caller, true};
    uint32_t name = scope_name(sites, scope), site = caller;
    if (name == NO_INDEX || !scope_function(sites->source, index)->line || depth > MAX_TREE_DEPTH)
        return NO_INDEX;
    if (scope->caller != NO_INDEX) {
        uint32_t outer = scope_body(sites, caller, scope->caller, depth + 1);
        if (outer == NO_INDEX || is_rejoined_part(sites->source, scope))
            return known->body = outer;
        site = tree_site(sites->tree, outer, position_key(sites, scope->caller, scope->call));
    }
    return known->body = tree_body(sites->tree, site, name);
}

uint32_t position_site(SourceSites *sites, uint32_t caller, uint32_t scope, SourcePosition position)
{
    uint32_t body = scope == NO_INDEX ? NO_INDEX : scope_body(sites, caller, scope, 0);
    return body == NO_INDEX ? NO_INDEX
                            : tree_site(sites->tree, body, position_key(sites, scope, position));
}

static uint32_t scope_with_line(const SourceSites *sites, uint32_t scope,
                                const SourceStatement *statement)
{
    for (uint32_t depth = 0; scope != NO_INDEX && depth <= MAX_TREE_DEPTH; depth++) {
        const SourceScope *item = &sites->source->scopes.items[scope];
        const DebugFunction *function = &sites->source->functions.items[item->function];
        if (function->file == statement->file && function->line <= statement->line &&
            statement->line <= sites->last_lines[item->function])
            return scope;
        scope = item->caller;
    }
    return NO_INDEX;
}

/* A mark names no scope. It is the innermost one with that line, around the code next to it. */
uint32_t statement_site(SourceSites *sites, uint32_t caller, const SourceStatement *statement)
{
    const SourceRow *row = source_row_at(sites->source, statement->address);
    uint32_t scope = row ? scope_with_line(sites, row->scope, statement) : NO_INDEX;
    return position_site(sites, caller, scope, (SourcePosition){.line = statement->line});
}
