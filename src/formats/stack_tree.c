#include "formats/stack_tree.h"

#include <string.h>

#include "profile/counts.h"
#include "report/names.h"

/* Each array says which text a thing has, or NO_INDEX until it is needed. */
typedef struct {
    bool is_open;
    uint32_t *function_names, *function_symbols, *inlined_names, *inlined_symbols, *files;
    IndexMap places;          /* by address, for samples */
    IndexMap stacked_samples; /* by address: in Builder.stacked */
} ModuleNames;

typedef struct {
    Study *study;
    StackTree tree;
    ModuleNames *modules;
    IndexMap routines;  /* by symbol and file */
    AddressVec stacked; /* samples at one address that have a stack */
    uint32_t stray_place;
    Arena scratch;
} Builder;

static uint32_t text_number(Builder *builder, const char *text)
{
    return string_number(&builder->tree.strings, text, &builder->tree.arena);
}

static uint32_t shown_text(Builder *builder, const char *text)
{
    return text_number(builder, display_text(&builder->tree.arena, text));
}

static const ProfileModule *module_of(const Builder *builder, uint32_t module)
{
    return &builder->study->profile.modules.items[module];
}

static ModuleNames *open_module(Builder *builder, uint32_t module)
{
    ModuleNames *names = &builder->modules[module];
    if (names->is_open)
        return names;
    const SourceMap *source = study_source(builder->study, module, CODE_THAT_RAN);
    uint32_t count = module_of(builder, module)->functions.count;
    builder->tree.sources[module] = source;
    *names = (ModuleNames){.is_open = true,
                           .function_names = arena_indexes(&builder->scratch, count),
                           .function_symbols = arena_indexes(&builder->scratch, count)};
    if (source) {
        names->inlined_names = arena_indexes(&builder->scratch, source->functions.count);
        names->inlined_symbols = arena_indexes(&builder->scratch, source->functions.count);
        names->files = arena_indexes(&builder->scratch, source->files.count);
    }
    return names;
}

/* Names that were made from an address would be the same in several modules. */
static Routine name_function(Builder *builder, uint32_t module, const ProfileFunction *function)
{
    Arena *arena = &builder->tree.arena;
    const ProfileModule *counts = module_of(builder, module);
    if (!function) {
        uint32_t name = shown_text(builder, arena_printf(arena, "[%s]", basename(counts->path)));
        return (Routine){name, name, 0, 0};
    }
    uint32_t *name = &builder->modules[module].function_names[function - counts->functions.items];
    uint32_t *symbol =
        &builder->modules[module].function_symbols[function - counts->functions.items];
    if (*name == NO_INDEX) {
        const char *text = display_name(arena, function->name, function->address);
        bool is_named = function->name && *function->name;
        *name = is_named ? text_number(builder, text)
                         : shown_text(builder,
                                      arena_printf(arena, "%s[%s]", text, basename(counts->path)));
        *symbol = is_named ? shown_text(builder, function->name) : *name;
    }
    return (Routine){*name, *symbol, 0, 0};
}

static Routine name_inlined(Builder *builder, uint32_t module, const SourceScope *scope)
{
    const char *symbol = builder->tree.sources[module]->functions.items[scope->function].name;
    ModuleNames *names = &builder->modules[module];
    if (names->inlined_names[scope->function] == NO_INDEX) {
        uint32_t name =
            text_number(builder, display_name(&builder->tree.arena, symbol, scope->entry));
        names->inlined_names[scope->function] = name;
        names->inlined_symbols[scope->function] =
            symbol && *symbol ? shown_text(builder, symbol) : name;
    }
    return (Routine){names->inlined_names[scope->function], names->inlined_symbols[scope->function],
                     0, 0};
}

static void add_line(Builder *builder, Routine routine, uint32_t line)
{
    StackTree *tree = &builder->tree;
    uint64_t key = (uint64_t)routine.symbol << 32 | routine.file;
    uint32_t number = map_get(&builder->routines, key);
    if (number == NO_INDEX) {
        number = tree->routines.count;
        map_put(&builder->scratch, &builder->routines, key, number);
        vec_push(&tree->arena, &tree->routines, routine);
    }
    vec_push(&tree->arena, &tree->lines, (PlaceLine){number, line});
}

/* `scope` may be NULL. */
static void add_source_line(Builder *builder, uint32_t module, Routine routine,
                            const SourceScope *scope, SourcePosition position)
{
    const SourceMap *source = builder->tree.sources[module];
    const DebugFunction *function = scope ? &source->functions.items[scope->function] : NULL;
    uint32_t file = position.line || !function ? position.file : function->file;
    if (file != NO_INDEX) {
        uint32_t *text = &builder->modules[module].files[file];
        routine.file = *text =
            *text == NO_INDEX ? shown_text(builder, source->files.items[file]) : *text;
        routine.line = function && function->file == file ? function->line : 0;
    }
    add_line(builder, routine, position.line);
}

static void add_source_lines(Builder *builder, uint32_t module, const ProfileFunction *function,
                             const SourceRow *row)
{
    const SourceScope *scopes = builder->tree.sources[module]->scopes.items;
    const SourceScope *scope = row->scope == NO_INDEX ? NULL : &scopes[row->scope];
    SourcePosition position = row->position;
    for (; scope && scope->caller != NO_INDEX; scope = &scopes[scope->caller]) {
        add_source_line(builder, module, name_inlined(builder, module, scope), scope, position);
        position = scope->call;
    }
    bool has_symbol = function && function->name;
    add_source_line(builder, module,
                    scope && !has_symbol ? name_inlined(builder, module, scope)
                                         : name_function(builder, module, function),
                    scope, position);
}

static uint32_t close_place(Builder *builder, uint32_t module, uint64_t address, uint32_t first)
{
    StackTree *tree = &builder->tree;
    vec_push(&tree->arena, &tree->places,
             (Place){address, module, first, tree->lines.count - first});
    return tree->places.count - 1;
}

static uint32_t add_place(Builder *builder, uint32_t module, const ProfileFunction *function,
                          uint64_t address, const SourceRow *row)
{
    uint32_t first = builder->tree.lines.count;
    if (row)
        add_source_lines(builder, module, function, row);
    else
        add_line(builder, name_function(builder, module, function), 0);
    return close_place(builder, module, address, first);
}

static const SourceRow *row_at(const Builder *builder, uint32_t module, uint64_t address)
{
    const SourceMap *source = builder->tree.sources[module];
    return source ? source_row_at(source, address) : NULL;
}

static uint32_t stray_place(Builder *builder)
{
    if (builder->stray_place == NO_INDEX) {
        uint32_t name = text_number(builder, "[unknown]");
        add_line(builder, (Routine){name, name, 0, 0}, 0);
        builder->stray_place = close_place(builder, NO_INDEX, 0, builder->tree.lines.count - 1);
    }
    return builder->stray_place;
}

static uint32_t sampled_place(Builder *builder, uint32_t module, uint64_t address)
{
    if (module == NO_INDEX)
        return stray_place(builder);
    ModuleNames *names = open_module(builder, module);
    uint32_t place = map_get(&names->places, address);
    if (place == NO_INDEX) {
        place = add_place(builder, module, function_holding(module_of(builder, module), address),
                          address, row_at(builder, module, address));
        map_put(&builder->scratch, &names->places, address, place);
    }
    return place;
}

static void add_node(Builder *builder, uint64_t weight, uint32_t place, uint32_t caller)
{
    vec_push(&builder->tree.arena, &builder->tree.nodes, (StackNode){weight, place, caller});
}

static uint64_t *stacked_samples(Builder *builder, uint32_t module, uint64_t address)
{
    IndexMap *slots = &open_module(builder, module)->stacked_samples;
    if (map_get(slots, address) == NO_INDEX) {
        map_put(&builder->scratch, slots, address, builder->stacked.count);
        vec_push(&builder->scratch, &builder->stacked, 0);
    }
    return &builder->stacked.items[map_get(slots, address)];
}

static void add_frames(Builder *builder, const bool *is_wanted, bool wants_strays)
{
    const ProfileFrame *frames = builder->study->profile.frames.items;
    uint32_t count = builder->study->profile.frames.count;
    uint64_t *weights = arena_array(&builder->scratch, uint64_t, count);
    bool *is_used = arena_array(&builder->scratch, bool, count);
    for (uint32_t i = count; i-- > 0;) {
        if (frames[i].module == NO_INDEX ? wants_strays : is_wanted[frames[i].module])
            weights[i] = frames[i].count;
        is_used[i] |= weights[i] > 0;
        if (frames[i].caller != NO_INDEX)
            is_used[frames[i].caller] |= is_used[i];
    }
    uint32_t *nodes = arena_indexes(&builder->scratch, count);
    for (uint32_t i = 0; i < count; i++) {
        if (!is_used[i])
            continue;
        nodes[i] = builder->tree.nodes.count;
        add_node(builder, weights[i], sampled_place(builder, frames[i].module, frames[i].address),
                 frames[i].caller == NO_INDEX ? NO_INDEX : nodes[frames[i].caller]);
        if (weights[i] > 0 && frames[i].module != NO_INDEX)
            *stacked_samples(builder, frames[i].module, frames[i].address) += weights[i];
    }
}

/* A sample whose stack was not kept stands alone. */
static void add_lone_samples(Builder *builder, uint32_t module, const ProfileFunction *function)
{
    VEC_EACH (sample, &function->samples) {
        uint64_t *stacked = stacked_samples(builder, module, sample->address);
        uint64_t alone = sample->count - MIN(*stacked, sample->count);
        *stacked -= sample->count - alone;
        if (alone > 0)
            add_node(builder, alone, sampled_place(builder, module, sample->address), NO_INDEX);
    }
}

/* One node for each stretch of the block that has one row. */
static void add_block(Builder *builder, uint32_t module, const ProfileFunction *function,
                      const ProfileBlock *block)
{
    uint64_t address = block->address;
    for (uint32_t i = 0; i < block->instruction_count;) {
        const SourceRow *row = row_at(builder, module, address);
        uint32_t place = add_place(builder, module, function, address, row), first = i;
        do
            address += block->lengths[i++];
        while (i < block->instruction_count &&
               (row ? address < row->range.end : !row_at(builder, module, address)));
        add_node(builder, count_product(block->count, i - first), place, NO_INDEX);
    }
}

static void add_module(Builder *builder, uint32_t module)
{
    VEC_EACH (function, &module_of(builder, module)->functions) {
        if (function_cost(function) == 0)
            continue;
        open_module(builder, module);
        add_lone_samples(builder, module, function);
        VEC_EACH (block, &function->blocks)
            if (block->count > 0)
                add_block(builder, module, function, block);
    }
}

StackTree stack_tree_build(Study *study, const bool *is_wanted, bool wants_strays)
{
    uint32_t count = study->profile.modules.count;
    Builder builder = {.study = study, .stray_place = NO_INDEX};
    builder.modules = arena_array(&builder.scratch, ModuleNames, count);
    builder.tree.sources = arena_array(&builder.tree.arena, const SourceMap *, count);
    text_number(&builder, "");
    add_frames(&builder, is_wanted, wants_strays);
    for (uint32_t module = 0; module < count; module++)
        if (is_wanted[module])
            add_module(&builder, module);
    arena_free(&builder.scratch);
    return builder.tree;
}
