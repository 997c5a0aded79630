#include "report/html_layout.h"

#include <string.h>

#include "base/map.h"
#include "live/sample_origins.h"
#include "profile/counts.h"
#include "profile/heat.h"
#include "report/names.h"
#include "rewrite/rewrite.h"

enum { LINE_BYTES = 64, HUGE_PAGE_BYTES = 2 << 20, MAX_CELLS = 8192 };

static bool read_copies(OptimizedFile *file, const Module *module, Arena *arena, Error *err)
{
    Bytes build_id;
    if (!original_identity(module, file->identity, &build_id))
        return error_set(err, "%s: is not a file from 'hone optimize'", file->path);
    const Elf64_Shdr *section = module_section(module, ORIGINS_SECTION);
    OriginMap map =
        origins_open(section ? module_section_bytes(module, section) : (Bytes){0}, arena);
    VEC_EACH (chunk, &map.chunks) {
        origins_find(&map, chunk->address); /* which unpacks it */
        VEC_EACH (block, &chunk->blocks)
            if (block->copy.start < block->copy.end)
                vec_push(arena, &file->blocks, *block);
    }
    vec_sort_by_address(&file->blocks);
    return file->blocks.count ||
           error_set(err, "%s: has no optimized code, or has lost its section " ORIGINS_SECTION,
                     file->path);
}

bool optimized_read(OptimizedFile *file, const char *path, Arena *arena, Error *err)
{
    Module module;
    *file = (OptimizedFile){.path = path};
    if (!module_open(&module, path, err))
        return false;
    bool ok = read_copies(file, &module, arena, err);
    module_close(&module);
    return ok;
}

static bool predict_copies(const LayoutInput *input, CopiedBlocks *blocks, Program *survey,
                           Arena *arena, Error *err)
{
    Overlay overlay;
    RewriteSummary summary;
    if (!input->binary)
        return error_set(err, "the binary was not found; name it with --binary");
    if (!module_is_hot(input->profile, input->recorded))
        return error_set(err, "the module is too cold to be worth optimizing");
    if (!optimize_module(input->profile, input->binary, input->recorded,
                         (OptimizeOptions){.survey = survey}, &overlay, &summary, err))
        return false;
    VEC_EACH (origin, &overlay.origins) {
        uint64_t end = origin + 1 < origin_end ? origin[1].address
                                               : overlay.text.address + overlay.text.bytes.size;
        if (origin->address < end)
            vec_push(
                arena, blocks,
                (CopiedBlock){{origin->address, end}, origin->origin, origin->kind != RUN_COPIED});
    }
    arena_free(&overlay.arena);
    return blocks->count || error_set(err, "hone would move none of its functions");
}

typedef struct {
    CopiedBlocks copies;
    IndexMap copy_of; /* by a block's original address */
    Spots spots;
    Arena *arena;
} Placing;

/* The run that starts with the first of the block's instructions that starts any, or NO_INDEX. */
static uint32_t first_copy(const Placing *placing, const ProfileBlock *block)
{
    uint32_t copy = map_get(&placing->copy_of, block->address);
    for (uint64_t i = 0, at = block->address; copy == NO_INDEX && i + 1 < block->instruction_count;)
        copy = map_get(&placing->copy_of, at += block->lengths[i++]);
    return copy;
}

/* `place` is where the block's first instructions are. */
static void add_block(Placing *placing, const ProfileBlock *block, uint64_t function,
                      AddressRange place)
{
    Spots *spots = &placing->spots;
    for (uint64_t i = 0, origin = block->address; i < block->instruction_count; i++) {
        uint32_t next = place.start < place.end ? NO_INDEX : map_get(&placing->copy_of, origin);
        place = next < placing->copies.count ? placing->copies.items[next].copy : place;
        uint64_t line = MIN(place.start, place.end - 1) & ~(uint64_t)(LINE_BYTES - 1);
        if (!spots->count || vec_last(spots).address != line ||
            vec_last(spots).function != function)
            vec_push(placing->arena, spots, (Spot){line, function, 0});
        vec_last(spots).cost = count_sum(vec_last(spots).cost, block->count);
        origin += block->lengths[i];
        place.start += block->lengths[i];
    }
}

/* In a function that moved, a block with no copy is no longer needed. */
static void add_function(Placing *placing, const ProfileFunction *function)
{
    bool has_moved = false;
    VEC_EACH (block, &function->blocks)
        has_moved = has_moved || (block->count && first_copy(placing, block) != NO_INDEX);
    VEC_EACH (block, &function->blocks) {
        uint32_t copy = block->count && has_moved ? first_copy(placing, block) : NO_INDEX;
        if (copy < placing->copies.count)
            add_block(placing, block, function->address, placing->copies.items[copy].copy);
        else if (block->count && !has_moved)
            add_block(placing, block, function->address,
                      (AddressRange){block->address, profile_block_end(block)});
    }
}

static int compare_spots(const void *left, const void *right)
{
    const Spot *a = left, *b = right;
    int order = compare_numbers(a->address, b->address);
    order = order ? order : compare_numbers(a->function, b->function);
    return order ? order : compare_numbers(a->cost, b->cost);
}

static Spots find_spots(const ProfileModule *graphs, CopiedBlocks copies, Arena *arena)
{
    Arena scratch = {0};
    Placing placing = {.copies = copies, .arena = &scratch};
    for (uint32_t i = copies.count; i-- > 0;) /* of two copies, the first is the hotter */
        if (copies.items[i].origin)
            map_put(&scratch, &placing.copy_of, copies.items[i].origin, i);
    VEC_EACH (function, &graphs->functions)
        add_function(&placing, function);
    vec_sort(&placing.spots, compare_spots);
    vec_keep(arena, &placing.spots);
    arena_free(&scratch);
    return placing.spots;
}

/* `spots` is not empty. */
static AddressRange original_code(const ProfileModule *graphs, const Spots *spots)
{
    const ProfileFunction *last = &vec_last(&graphs->functions);
    return (AddressRange){
        MIN(graphs->functions.items[0].address, spots->items[0].address),
        MAX(last->address + last->size, vec_last(spots).address + (LINE_BYTES - 1))};
}

Layout find_layout(const LayoutInput *input, const OptimizedFile *optimized, Program *survey,
                   Arena *arena)
{
    const ProfileModule *graphs = input->graphs;
    Layout layout = {.before = graphs ? find_spots(graphs, (CopiedBlocks){0}, arena) : (Spots){0}};
    if (!graphs || !layout.before.count)
        return layout;
    layout.original = original_code(graphs, &layout.before);

    Arena scratch = {0};
    CopiedBlocks copies = {0};
    Error err;
    const uint8_t *identity = input->recorded->identity;
    if (optimized->path && memcmp(optimized->identity, identity, MODULE_IDENTITY_BYTES) == 0) {
        copies = optimized->blocks;
        layout.file = optimized->path;
    } else if (!predict_copies(input, &copies, survey, &scratch, &err)) {
        layout.problem = arena_printf(arena, "%s", err.message);
    }
    if (copies.count) {
        layout.after = find_spots(graphs, copies, arena);
        layout.copies = (AddressRange){copies.items[0].copy.start, vec_last(&copies).copy.end};
    }
    arena_free(&scratch);
    return layout;
}

/* One spot for each `grain` bytes that have any, with the function of the hottest. */
static Spots coarsen(const Spots *spots, uint64_t grain, Arena *arena)
{
    Spots coarse = {0};
    uint64_t hottest = 0;
    VEC_EACH (spot, spots) {
        uint64_t address = spot->address & ~(grain - 1);
        if (!coarse.count || vec_last(&coarse).address != address) {
            vec_push(arena, &coarse, (Spot){.address = address});
            hottest = 0;
        }
        vec_last(&coarse).cost = count_sum(vec_last(&coarse).cost, spot->cost);
        vec_last(&coarse).function =
            spot->cost > hottest ? spot->function : vec_last(&coarse).function;
        hottest = MAX(hottest, spot->cost);
    }
    return coarse;
}

static AddressVec costs_by_grain(const Spots *spots, uint64_t grain, Arena *arena)
{
    Spots coarse = coarsen(spots, grain, arena);
    AddressVec costs = {0};
    VEC_EACH (spot, &coarse)
        vec_push(arena, &costs, spot->cost);
    vec_sort_by_address(&costs);
    return costs;
}

/* How many of the sorted costs it takes to make up `percent` of them all. */
static uint32_t fewest_holding(const AddressVec *costs, uint32_t percent)
{
    double spare = 0;
    VEC_EACH (cost, costs)
        spare += (double)*cost;
    spare = spare * (100 - percent) / 100;
    uint32_t dropped = 0;
    for (; dropped < costs->count && (double)costs->items[dropped] <= spare; dropped++)
        spare -= (double)costs->items[dropped];
    return costs->count - dropped;
}

static void put_footprints(Chunk *chunk, const Layout *layout, Arena *scratch)
{
    static const uint32_t grains[] = {LINE_BYTES, PAGE_BYTES, HUGE_PAGE_BYTES};
    static const uint32_t percents[] = {50, 90, 99, 100};
    begin_table(chunk, "footprints", "grain percent before after");
    for (size_t i = 0; i < COUNT(grains); i++) {
        AddressVec before = costs_by_grain(&layout->before, grains[i], scratch);
        AddressVec after = costs_by_grain(&layout->after, grains[i], scratch);
        for (size_t j = 0; j < COUNT(percents); j++) {
            JsonWriter *row = begin_row(chunk);
            put_counts(row, grains[i], percents[j], fewest_holding(&before, percents[j]));
            put_index(row, NULL, after.count ? fewest_holding(&after, percents[j]) : NO_INDEX);
        }
    }
}

/* One map of the picture. */
typedef struct {
    AddressRange range;
    const Spots *spots;
    bool is_after, is_new;
} Map;

static uint64_t cell_count(AddressRange range, uint64_t cell_bytes)
{
    return range.end < range.start ? 0 : range.end / cell_bytes - range.start / cell_bytes + 1;
}

static void put_cells(Chunk *chunk, const Map *map, uint32_t id, uint64_t cell_bytes, Arena *arena)
{
    Spots inside = {0};
    VEC_EACH (spot, map->spots)
        if (spot->address + (LINE_BYTES - 1) >= map->range.start && spot->address <= map->range.end)
            vec_push(arena, &inside, *spot);
    Spots cells = coarsen(&inside, cell_bytes, arena);
    VEC_EACH (cell, &cells) {
        JsonWriter *row = begin_row(chunk);
        put_address(row, NULL, cell->address);
        put_address(row, NULL, cell->function);
        put_counts(row, id, cell->address / cell_bytes - map->range.start / cell_bytes, cell->cost);
    }
}

static void put_maps(Chunk *chunk, const Layout *layout, uint64_t cell_bytes, Arena *scratch)
{
    const Map maps[] = {{layout->original, &layout->before, false, false},
                        {layout->copies, &layout->after, true, true},
                        {layout->original, &layout->after, true, false}};
    uint32_t count = layout->after.count ? COUNT(maps) : layout->before.count > 0;
    begin_table(chunk, "regions", "address isAfter isNew id bytes cells");
    for (uint32_t i = 0; i < count; i++) {
        JsonWriter *row = begin_row(chunk);
        put_address(row, NULL, maps[i].range.start);
        put_flag(row, NULL, maps[i].is_after);
        put_flag(row, NULL, maps[i].is_new);
        put_counts(row, i, maps[i].range.end - maps[i].range.start,
                   cell_count(maps[i].range, cell_bytes));
    }
    begin_table(chunk, "cells", "address function region index cost");
    for (uint32_t i = 0; i < count; i++)
        put_cells(chunk, &maps[i], i, cell_bytes, scratch);
}

void put_layout(Chunk *chunk, const Layout *layout, Arena *scratch)
{
    uint64_t cell_bytes = LINE_BYTES;
    while (MAX(cell_count(layout->original, cell_bytes), cell_count(layout->copies, cell_bytes)) >
           MAX_CELLS)
        cell_bytes *= 2;
    begin_table(chunk, "layout", "file problem cellBytes");
    JsonWriter *row = begin_row(chunk);
    put_text(row, NULL, display_optional(scratch, layout->file));
    put_text(row, NULL, display_optional(scratch, layout->problem));
    put_count(row, NULL, cell_bytes);
    put_footprints(chunk, layout, scratch);
    put_maps(chunk, layout, cell_bytes, scratch);
}
