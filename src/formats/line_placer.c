/* line_placer.c - finds each block's source positions, and how firmly it holds each. */
#include <string.h>

#include "formats/discriminators.h"
#include "formats/sightings.h"
#include "formats/source_sites.h"
#include "profile/graph_index.h"
#include "x86/decode.h"

typedef struct {
    Placer placer;
    SourceSites sites;
    const Module *binary;
    Decoder decoder;
    Arena scratch;

    const Placement *placement;
    Sightings sightings;
} LinePlacer;

static SightingKind instruction_kind(LinePlacer *self, const uint8_t *bytes, size_t available)
{
    const Shape *shape = decode(&self->decoder, bytes, available);
    if (!shape)
        return SIGHTED_COMPUTATION;
    if (shape_is_call(shape) || shape->flow == FLOW_BRANCH || shape->flow == FLOW_INDIRECT_JUMP)
        return SIGHTED_TRANSFER;
    bool stores = shape->writes_memory && shape->has_memory_operand && shape->base != RSP;
    return stores ? SIGHTED_STORE : SIGHTED_COMPUTATION;
}

static Sighting row_sighting(LinePlacer *self, const SourceRow *row, uint32_t block)
{
    uint32_t site = position_site(&self->sites, self->placement->caller, row->scope, row->position);
    bool is_packed =
        site != NO_INDEX && scope_producer(self->sites.source, row->scope) != PRODUCER_GCC;
    return (Sighting){site, block,
                      is_packed ? unpack_discriminator(row->position.discriminator).repeats : 1,
                      SIGHTED_COMPUTATION};
}

static void add_sighting(LinePlacer *self, Sighting sighting)
{
    Sighting *last = &self->sightings.items[MAX(self->sightings.count, 1) - 1];
    if (self->sightings.count && last->site == sighting.site && last->block == sighting.block &&
        last->repeats == sighting.repeats &&
        (last->kind == SIGHTED_STATEMENT) == (sighting.kind == SIGHTED_STATEMENT))
        last->kind = MAX(last->kind, sighting.kind);
    else
        vec_push(&self->scratch, &self->sightings, sighting);
}

/* A body's weight is in bytes that ran, for which clang's thresholds are tuned. Code on line 0
 * comes from many statements, so its counts do not add up to anything. */
static void note_instruction(LinePlacer *self, const SourceRow *row, Sighting sighting,
                             double count, uint8_t length)
{
    SourceTree *tree = self->sites.tree;
    Site *site = &tree->sites.items[sighting.site];
    tree->bodies.items[site->body].own_weight += count * length;
    site->hottest = MAX(site->hottest, count * sighting.repeats);
    if (row->position.line)
        add_sighting(self, sighting);
    else
        tree_add_count(tree, sighting.site, MAX(count * sighting.repeats - site->count, 0));
}

static void sight_instructions(LinePlacer *self, uint32_t index)
{
    const ProfileBlock *block = &self->placement->function->blocks.items[index];
    double count = (double)block->count * placed_share(self->placement, index);
    Bytes code = module_bytes_at(self->binary, block->address);
    const SourceRow *row = NULL;
    Sighting sighting = {.site = NO_INDEX};
    size_t offset = 0;
    for (uint32_t i = 0; i < block->instruction_count && offset < code.size;
         offset += block->lengths[i++]) {
        if (!row || !range_contains(row->range, block->address + offset)) {
            row = source_row_at(self->sites.source, block->address + offset);
            sighting = row ? row_sighting(self, row, index) : sighting;
        }
        if (!row || sighting.site == NO_INDEX)
            continue;
        sighting.kind = instruction_kind(self, code.data + offset, code.size - offset);
        note_instruction(self, row, sighting, count, block->lengths[i]);
    }
}

static bool is_sighted(const LinePlacer *self, uint32_t first, uint32_t end, uint32_t site)
{
    enum { MAX_SEARCHED = 64 };
    for (uint32_t i = first; i < MIN(end, first + MAX_SEARCHED); i++)
        if (self->sightings.items[i].site == site)
            return true;
    return false;
}

/* The marks that end a block have the address of the next one. Where other ways join, a mark at
 * the very start therefore counts only if code of its line follows. */
static void sight_statements(LinePlacer *self, uint32_t index, bool is_join, uint32_t first)
{
    const SourceMap *source = self->sites.source;
    const ProfileBlock *block = &self->placement->function->blocks.items[index];
    uint64_t block_end = profile_block_end(block);
    uint32_t end = self->sightings.count;
    for (uint32_t i = vec_count_below(&source->statements, block->address);
         i < source->statements.count && source->statements.items[i].address < block_end; i++) {
        const SourceStatement *statement = &source->statements.items[i];
        uint32_t site = statement_site(&self->sites, self->placement->caller, statement);
        if (site != NO_INDEX && (!is_join || statement->address != block->address ||
                                 is_sighted(self, first, end, site)))
            add_sighting(self, (Sighting){site, index, 1, SIGHTED_STATEMENT});
    }
}

static void place_blocks(LinePlacer *self, bool has_marks)
{
    const ProfileFunction *function = self->placement->function;
    const uint32_t *ways_in = count_ways_in(function, &self->scratch);
    self->sightings = (Sightings){arena_array(&self->scratch, Sighting, function->blocks.count), 0,
                                  function->blocks.count};
    for (uint32_t i = 0; i < function->blocks.count; i++) {
        uint32_t first = self->sightings.count;
        sight_instructions(self, i);
        if (has_marks)
            sight_statements(self, i, ways_in[i] > 1, first);
    }
    count_sightings(self->sites.tree, self->placement, &self->sightings, self->sites.reader,
                    &self->scratch);
    arena_reset(&self->scratch);
}

/* Only the function's own lines, since its inlined callees would just fill the file with zeros. */
static void place_idle(LinePlacer *self, const SourceScope *outermost)
{
    const SourceMap *source = self->sites.source;
    const ProfileFunction *function = self->placement->function;
    uint32_t scope = (uint32_t)(outermost - source->scopes.items);
    for (const SourceRow *row = source_rows_from(source, function->address);
         row != source->rows.items + source->rows.count && row->scope != NO_INDEX &&
         row->range.start < function->address + function->size;
         row++) {
        const SourceScope *inner = &source->scopes.items[row->scope];
        if (row->scope != scope && inner->caller != scope)
            continue;
        uint32_t site = position_site(&self->sites, NO_INDEX, scope,
                                      row->scope == scope ? row->position : inner->call);
        if (site == NO_INDEX)
            return;
        tree_add_count(self->sites.tree, site, 0);
        self->sites.tree->bodies.items[self->sites.tree->sites.items[site].body].never_ran = true;
    }
}

/* A part that gcc split off is entered by its own function, unless that was inlined. */
static void add_calls(LinePlacer *self, uint32_t name)
{
    const ProfileFunction *function = self->placement->function;
    uint32_t index = tree_body(self->sites.tree, NO_INDEX, name);
    Body *body = &self->sites.tree->bodies.items[index];
    double calls = (double)function->calls * placed_share(self->placement, 0);
    if (function->name && strstr(function->name, ".part."))
        body->calls_to_parts += calls;
    else if (!function->name || !strstr(function->name, ".cold"))
        body->calls += calls;
}

static void place(Placer *placer, const Placement *placement)
{
    LinePlacer *self = (LinePlacer *)placer;
    const SourceMap *source = self->sites.source;
    const SourceScope *scope = outermost_scope_at(source, placement->function->address);
    uint32_t name = scope ? scope_name(&self->sites, scope) : NO_INDEX;
    if (name == NO_INDEX)
        return;
    Producer producer = source->functions.items[scope->function].producer;
    self->placement = placement;
    if (!placement->function->blocks.count) {
        if (self->sites.reader == FOR_IR ||
            producer == (self->sites.reader == FOR_GCC ? PRODUCER_GCC : PRODUCER_LLVM))
            place_idle(self, scope);
        return;
    }
    /* clang looks up only the lines that have instructions. */
    place_blocks(self, producer == PRODUCER_GCC && self->sites.reader != FOR_LLVM);
    if (placement->caller == NO_INDEX)
        add_calls(self, name);
}

static uint32_t call_site(Placer *placer, uint32_t caller, uint64_t address)
{
    LinePlacer *self = (LinePlacer *)placer;
    const SourceRow *row = source_row_at(self->sites.source, address);
    return row ? position_site(&self->sites, caller, row->scope, row->position) : NO_INDEX;
}

static uint32_t callee_name(Placer *placer, uint64_t address)
{
    LinePlacer *self = (LinePlacer *)placer;
    const SourceScope *scope = outermost_scope_at(self->sites.source, address);
    return scope && scope->entry == address ? scope_name(&self->sites, scope) : NO_INDEX;
}

Placer *line_placer(SourceTree *tree, const Module *binary, const SourceMap *source,
                    TreeReader reader, Arena *arena)
{
    LinePlacer *self = arena_array(arena, LinePlacer, 1);
    *self = (LinePlacer){.placer = {place, call_site, callee_name},
                         .sites = source_sites(tree, binary, source, reader, arena),
                         .binary = binary};
    return &self->placer;
}

void line_placer_close(Placer *placer)
{
    LinePlacer *self = (LinePlacer *)placer;
    decoder_free(&self->decoder);
    arena_free(&self->scratch);
}
