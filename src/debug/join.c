/* join.c - makes one map of all units. Where several describe the same code, as after the linker
 * has merged copies of a function, the first that knows its scopes is taken. Files, functions and
 * scopes are numbered as the rows first use them, so those with no code are left out. */
#include <string.h>

#include "base/hash.h"
#include "base/parallel.h"
#include "debug/paths.h"
#include "debug/unit.h"

/* From a reader's numbers to the map's; NO_INDEX until one is used. */
typedef struct {
    uint32_t *files, *functions;
} Numbering;

typedef struct {
    SourceMap *map;
    IndexMap file_by_path, function_by_hash;
    const Unit *unit; /* that is being copied from, with its numberings */
    Numbering *numbering;
    uint32_t *scopes;
    Arena scratch;
} Joiner;

static uint32_t find_or_add_file(Joiner *joiner, const char *path)
{
    SourceMap *map = joiner->map;
    uint64_t as_given = hash_text(path);
    uint32_t file = map_get(&joiner->file_by_path, as_given);
    if (file != NO_INDEX)
        return file;
    path = path_simplify(&joiner->scratch, path);
    file = map_get(&joiner->file_by_path, hash_text(path));
    if (file == NO_INDEX) {
        file = map->files.count;
        vec_push(&map->arena, &map->files, arena_printf(&map->arena, "%s", path));
        map_put(&joiner->scratch, &joiner->file_by_path, hash_text(path), file);
    }
    map_put(&joiner->scratch, &joiner->file_by_path, as_given, file);
    return file;
}

static uint32_t join_file(Joiner *joiner, uint32_t file)
{
    if (file == NO_INDEX)
        return NO_INDEX;
    uint32_t *number = &joiner->numbering->files[file];
    if (*number == NO_INDEX)
        *number = find_or_add_file(joiner, joiner->unit->reader->files.items[file]);
    return *number;
}

static uint32_t find_or_add_function(Joiner *joiner, DebugFunction function)
{
    SourceMap *map = joiner->map;
    uint64_t hash =
        hash_numbers(hash_text(function.name), function.file, function.line, function.producer);
    uint32_t known = map_get(&joiner->function_by_hash, hash);
    if (known != NO_INDEX)
        return known;
    function.name = arena_copy(&map->arena, function.name, strlen(function.name) + 1, 1);
    map_put(&joiner->scratch, &joiner->function_by_hash, hash, map->functions.count);
    vec_push(&map->arena, &map->functions, function);
    return map->functions.count - 1;
}

static uint32_t join_function(Joiner *joiner, uint32_t index)
{
    uint32_t *number = &joiner->numbering->functions[index];
    if (*number == NO_INDEX) {
        DebugFunction function = joiner->unit->reader->functions.items[index];
        function.file = join_file(joiner, function.file);
        *number = find_or_add_function(joiner, function);
    }
    return *number;
}

/* read_scopes has limited the depth. */
static uint32_t join_scope(Joiner *joiner, uint32_t index)
{
    if (index == NO_INDEX)
        return NO_INDEX;
    if (joiner->scopes[index] == NO_INDEX) {
        SourceScope scope = joiner->unit->scopes.items[index];
        scope.caller = join_scope(joiner, scope.caller);
        scope.function = join_function(joiner, scope.function);
        scope.call.file = join_file(joiner, scope.call.file);
        joiner->scopes[index] = joiner->map->scopes.count;
        vec_push(&joiner->map->arena, &joiner->map->scopes, scope);
    }
    return joiner->scopes[index];
}

/* Leaves out what lies below `covered`. */
static void join_sequence(Joiner *joiner, const Sequence *sequence, uint64_t covered)
{
    SourceMap *map = joiner->map;
    for (uint32_t i = 0; i < sequence->row_count; i++) {
        SourceRow row = joiner->unit->rows.items[sequence->first_row + i];
        if (row.range.end <= covered)
            continue;
        row.range.start = MAX(row.range.start, covered);
        row.position.file = join_file(joiner, row.position.file);
        row.scope = join_scope(joiner, row.scope);
        vec_push(&map->arena, &map->rows, row);
    }
    for (uint32_t i = 0; i < sequence->statement_count; i++) {
        SourceStatement statement = joiner->unit->statements.items[sequence->first_statement + i];
        if (statement.address < covered)
            continue;
        statement.file = join_file(joiner, statement.file);
        vec_push(&map->arena, &map->statements, statement);
    }
}

static int compare_sequences(const void *a, const void *b)
{
    const Sequence *left = a, *right = b;
    int order = compare_numbers(left->range.start, right->range.start);
    order = order ? order : compare_numbers(right->has_scopes, left->has_scopes);
    order = order ? order : compare_numbers(left->unit, right->unit);
    return order ? order : compare_numbers(left->first_row, right->first_row);
}

typedef VEC(Sequence) SequenceVec;

static SequenceVec sorted_sequences(const UnitVec *units, Arena *arena)
{
    SequenceVec sequences = {0};
    for (uint32_t i = 0; i < units->count; i++)
        VEC_EACH (sequence, &units->items[i].sequences) {
            vec_push(arena, &sequences, *sequence);
            vec_last(&sequences).unit = i;
        }
    vec_sort(&sequences, compare_sequences);
    return sequences;
}

/* Growing these by doubling would touch twice the memory. */
static void reserve_room(SourceMap *map, const UnitVec *units)
{
    VEC_EACH (unit, units) {
        map->rows.capacity += unit->rows.count;
        map->statements.capacity += unit->statements.count;
        map->scopes.capacity += unit->scopes.count;
    }
    map->rows.items = arena_reserve(&map->arena, map->rows.capacity, sizeof(SourceRow));
    map->statements.items =
        arena_reserve(&map->arena, map->statements.capacity, sizeof(SourceStatement));
    map->scopes.items = arena_reserve(&map->arena, map->scopes.capacity, sizeof(SourceScope));
}

void join_units(SourceMap *map, const UnitVec *units, const UnitReader readers[])
{
    Joiner joiner = {.map = map};
    Arena *scratch = &joiner.scratch;
    Numbering numberings[MAX_WORKERS];
    for (uint32_t i = 0; i < MAX_WORKERS; i++)
        numberings[i] = (Numbering){arena_indexes(scratch, readers[i].files.count),
                                    arena_indexes(scratch, readers[i].functions.count)};
    uint32_t **scopes = arena_array(scratch, uint32_t *, units->count);
    for (uint32_t i = 0; i < units->count; i++)
        scopes[i] = arena_indexes(scratch, units->items[i].scopes.count);
    reserve_room(map, units);

    SequenceVec sequences = sorted_sequences(units, scratch);
    uint64_t covered = 0;
    VEC_EACH (sequence, &sequences) {
        joiner.unit = &units->items[sequence->unit];
        joiner.numbering = &numberings[joiner.unit->reader - readers];
        joiner.scopes = scopes[sequence->unit];
        join_sequence(&joiner, sequence, covered);
        covered = MAX(covered, sequence->range.end);
    }
    arena_free(scratch);
}
