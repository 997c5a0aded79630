/* probe_placer.c - a probe ran as often as all its copies together. */
#include <string.h>

#include "formats/placer.h"

typedef struct {
    Placer placer;
    SourceTree *tree;
    const ProbeMap *map;
    KnownBody *bodies; /* by scope */
} ProbePlacer;

static uint32_t function_name(ProbePlacer *self, uint32_t function)
{
    const char *name = self->map->functions.items[function].name;
    return tree_name(self->tree, name, strlen(name));
}

/* Calls that were merged have no probe left. What was inlined there counts as out of line. */
static bool lost_its_call(const ProbeScope *scope)
{
    return scope->caller != NO_INDEX && !scope->call_id;
}

static uint32_t scope_body(ProbePlacer *self, uint32_t index, uint32_t caller, uint32_t depth)
{
    const ProbeScope *scope = &self->map->scopes.items[index];
    KnownBody *known = &self->bodies[index];
    if (known->is_known && known->caller == caller)
        return known->body;
    uint32_t site = lost_its_call(scope) ? NO_INDEX : caller;
    *known = (KnownBody){NO_INDEX, caller, true};
    if (scope->caller != NO_INDEX && !lost_its_call(scope)) {
        uint32_t outer =
            depth < MAX_TREE_DEPTH ? scope_body(self, scope->caller, caller, depth + 1) : NO_INDEX;
        if (outer == NO_INDEX)
            return NO_INDEX;
        site = tree_site(self->tree, outer, site_key(scope->call_id, 0));
    }
    known->body = tree_body(self->tree, site, function_name(self, scope->function));
    if (known->body != NO_INDEX)
        self->tree->bodies.items[known->body].checksum =
            self->map->functions.items[scope->function].checksum;
    return known->body;
}

static const Probe *probes_from(const ProbeMap *map, uint64_t address)
{
    return map->probes.items + vec_count_below(&map->probes, address);
}

static void place_range(ProbePlacer *self, uint32_t caller, AddressRange range, double count)
{
    SourceTree *tree = self->tree;
    const Probe *end = self->map->probes.items + self->map->probes.count;
    for (const Probe *probe = probes_from(self->map, range.start);
         probe != end && probe->address < range.end; probe++) {
        uint32_t body = scope_body(self, probe->scope, caller, 0);
        if (body == NO_INDEX)
            continue;
        tree_add_count(tree, tree_site(tree, body, site_key(probe->id, 0)), count);
        tree->bodies.items[body].own_weight += count;
        if (probe->id == ENTRY_PROBE_ID && lost_its_call(&self->map->scopes.items[probe->scope]))
            tree->bodies.items[body].calls += count;
    }
}

/* Only the function's own probes, since its inlined callees would just fill the file with zeros. */
static void place_idle(ProbePlacer *self, const ProfileFunction *function)
{
    const Probe *end = self->map->probes.items + self->map->probes.count;
    for (const Probe *probe = probes_from(self->map, function->address);
         probe != end && probe->address - function->address < function->size; probe++) {
        if (self->map->scopes.items[probe->scope].caller != NO_INDEX)
            continue;
        uint32_t body = scope_body(self, probe->scope, NO_INDEX, 0);
        tree_add_count(self->tree, tree_site(self->tree, body, site_key(probe->id, 0)), 0);
    }
}

static uint32_t callee_name(Placer *placer, uint64_t address)
{
    ProbePlacer *self = (ProbePlacer *)placer;
    uint32_t index = vec_count_below(&self->map->starts, address);
    if (index == self->map->starts.count || self->map->starts.items[index].address != address)
        return NO_INDEX;
    return function_name(self, self->map->starts.items[index].function);
}

static void place(Placer *placer, const Placement *placement)
{
    ProbePlacer *self = (ProbePlacer *)placer;
    const ProfileFunction *function = placement->function;
    if (!function->blocks.count)
        place_idle(self, function);
    for (uint32_t i = 0; i < function->blocks.count; i++) {
        const ProfileBlock *block = &function->blocks.items[i];
        place_range(self, placement->caller,
                    (AddressRange){block->address, profile_block_end(block)},
                    (double)block->count * placed_share(placement, i));
    }
    uint32_t name = callee_name(placer, function->address);
    uint32_t body = name == NO_INDEX ? NO_INDEX : tree_body(self->tree, placement->caller, name);
    if (body == NO_INDEX)
        return;
    self->tree->bodies.items[body].never_ran |= !function->blocks.count;
    if (placement->caller == NO_INDEX)
        self->tree->bodies.items[body].calls +=
            (double)function->calls * placed_share(placement, 0);
}

static uint32_t call_site(Placer *placer, uint32_t caller, uint64_t address)
{
    ProbePlacer *self = (ProbePlacer *)placer;
    const Probe *end = self->map->probes.items + self->map->probes.count;
    for (const Probe *probe = probes_from(self->map, address);
         probe != end && probe->address == address; probe++) {
        uint32_t body = probe->is_call ? scope_body(self, probe->scope, caller, 0) : NO_INDEX;
        if (body != NO_INDEX)
            return tree_site(self->tree, body, site_key(probe->id, 0));
    }
    return NO_INDEX;
}

Placer *probe_placer(SourceTree *tree, const ProbeMap *map, Arena *arena)
{
    ProbePlacer *self = arena_array(arena, ProbePlacer, 1);
    *self = (ProbePlacer){{place, call_site, callee_name},
                          tree,
                          map,
                          arena_array(arena, KnownBody, map->scopes.count)};
    return &self->placer;
}
