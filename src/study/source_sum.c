#include "study/source_sum.h"

#include <string.h>

#include "base/hash.h"
#include "base/string_table.h"
#include "profile/counts.h"

typedef struct {
    uint64_t digest, calls;
    uint32_t file;
    bool is_measured;
    const char *reason; /* of a unit that is not */
} Version;

typedef struct {
    const Profile *profile;
    SourceSum sum;
    VEC(Version) versions;
    uint32_t **versions_of; /* by unit, then by its file */
    uint32_t *chosen;       /* the version of each file */
    IndexMap by_place, by_line, by_structure, left_out;
    bool *has_twin, *knows_keys; /* by function; a twin has its name and its structure */
    CodeAdder adder;
    Arena *arena, scratch;
} Summer;

/* A function as one unit has it. */
typedef struct {
    const SourceFunction *function;
    const uint32_t *versions; /* of its unit's files */
    uint32_t file;            /* of the sum */
    uint64_t name;            /* a hash of that and its name */
} Copy;

static void describe_versions(Summer *summer, const SourceUnit *unit, const uint32_t *numbers)
{
    Version *own = &summer->versions.items[numbers[0]];
    SummedFile *file = &summer->sum.files.items[own->file];
    file->runs = count_sum(file->runs, unit->runs);
    own->is_measured |= !unit->reason;
    if (unit->reason && (!own->reason || strcmp(unit->reason, own->reason) < 0))
        own->reason = unit->reason;
    VEC_EACH (function, &unit->functions) {
        Version *version = &summer->versions.items[numbers[function->span.file]];
        version->is_measured |= !unit->reason && !function->reason;
        version->calls = count_sum(version->calls, function->calls);
    }
}

static void list_versions(Summer *summer)
{
    Arena *scratch = &summer->scratch;
    StringTable paths = {0};
    IndexMap known = {0};
    summer->versions_of = arena_array(scratch, uint32_t *, summer->profile->units.count);
    VEC_EACH (unit, &summer->profile->units) {
        uint32_t *numbers = arena_indexes(scratch, unit->files.count);
        for (uint32_t i = 0; i < unit->files.count; i++) {
            const SourceFile *source = &unit->files.items[i];
            uint32_t file = string_number(&paths, source->path, scratch);
            if (file == summer->sum.files.count)
                vec_push(summer->arena, &summer->sum.files, (SummedFile){.path = source->path});
            summer->sum.files.items[file].caveats |= unit->caveats;
            uint64_t key = hash_numbers(file, source->digest);
            numbers[i] = map_get(&known, key);
            if (numbers[i] != NO_INDEX && summer->versions.items[numbers[i]].file == file)
                continue;
            numbers[i] = summer->versions.count;
            map_put(scratch, &known, key, numbers[i]);
            vec_push(scratch, &summer->versions, (Version){source->digest, .file = file});
            summer->sum.files.items[file].version_count++;
        }
        describe_versions(summer, unit, numbers);
        summer->versions_of[unit - summer->profile->units.items] = numbers;
    }
}

/* 0 for those that cannot be read. */
static uint64_t *digest_files(Summer *summer, const Search *search)
{
    uint64_t *digests = arena_array(&summer->scratch, uint64_t, summer->sum.files.count);
    Arena arena = {0};
    for (uint32_t i = 0; i < summer->sum.files.count; i++) {
        Bytes bytes;
        if (source_bytes_read(&bytes, search, summer->sum.files.items[i].path, &arena))
            digests[i] = source_digest(bytes);
        arena_reset(&arena);
    }
    arena_free(&arena);
    return digests;
}

/* Nothing here depends on the order of the units. */
static bool is_better(const Version *a, const Version *b, uint64_t on_disk)
{
    if (on_disk && (a->digest == on_disk || b->digest == on_disk))
        return a->digest == on_disk;
    if (a->is_measured != b->is_measured)
        return a->is_measured;
    return a->calls != b->calls ? a->calls > b->calls : a->digest > b->digest;
}

static void choose_versions(Summer *summer, const Search *search)
{
    const uint64_t *digests = digest_files(summer, search);
    summer->chosen = arena_indexes(&summer->scratch, summer->sum.files.count);
    VEC_EACH (version, &summer->versions) {
        uint32_t *chosen = &summer->chosen[version->file];
        uint64_t on_disk = digests[version->file];
        if (*chosen != NO_INDEX && !is_better(version, &summer->versions.items[*chosen], on_disk))
            continue;
        *chosen = (uint32_t)(version - summer->versions.items);
        SummedFile *file = &summer->sum.files.items[version->file];
        file->reason = version->is_measured ? NULL : version->reason;
        file->text_state = !on_disk || !version->digest ? TEXT_MISSING
                           : on_disk == version->digest ? TEXT_CURRENT
                                                        : TEXT_CHANGED;
    }
}

/* Gives the span the sum's number for its file. False if it lies in a version that is not shown. */
static bool translate(const Summer *summer, const Copy *copy, SourceSpan *span)
{
    uint32_t version = copy->versions[span->file];
    span->file = summer->versions.items[version].file;
    return summer->chosen[span->file] == version;
}

static bool is_shown(const Summer *summer, const Copy *copy)
{
    return summer->chosen[copy->file] == copy->versions[copy->function->span.file];
}

/* A body can take code from other files, each in a version of its own. */
static bool is_all_shown(const Summer *summer, const Copy *copy)
{
    VEC_EACH (region, &copy->function->regions)
        if (!translate(summer, copy, &(SourceSpan){.file = region->span.file}))
            return false;
    return is_shown(summer, copy);
}

static uint64_t line_key(const Copy *copy)
{
    return hash_numbers(copy->name, copy->function->span.line);
}

static uint64_t structure_key(const Copy *copy)
{
    return hash_numbers(copy->name, copy->function->hash);
}

static uint64_t place_key(const Copy *copy)
{
    return hash_numbers(line_key(copy), copy->function->hash);
}

static void add_function(Summer *summer, const Copy *copy)
{
    const SourceFunction *from = copy->function;
    SummedFunction function = {from->name, from->reason, from->span, from->is_static,
                               .hash = from->hash};
    function.span.file = copy->file;
    map_put(&summer->scratch, &summer->by_line, line_key(copy), summer->sum.functions.count);
    vec_push(summer->arena, &summer->sum.functions, function);
}

static uint32_t find_or_add_measured(Summer *summer, const Copy *copy)
{
    uint32_t number = map_get(&summer->by_place, place_key(copy));
    if (number != NO_INDEX)
        return number;
    number = summer->sum.functions.count;
    add_function(summer, copy);
    summer->has_twin[number] = map_get(&summer->by_structure, structure_key(copy)) != NO_INDEX;
    map_put(&summer->scratch, &summer->by_structure, structure_key(copy), number);
    map_put(&summer->scratch, &summer->by_place, place_key(copy), number);
    return number;
}

static void add_by_places(Summer *summer, const Copy *copy)
{
    uint32_t number = find_or_add_measured(summer, copy);
    SummedFunction *function = &summer->sum.functions.items[number];
    function->calls = count_sum(function->calls, copy->function->calls);
    adder_begin(&summer->adder, number);
    VEC_EACH (own, &copy->function->regions) {
        SourceRegion region = *own;
        if (translate(summer, copy, &region.span))
            add_region_by_place(&summer->adder, &function->code, &region);
    }
    VEC_EACH (own, &copy->function->branches) {
        SourceBranch branch = *own;
        vec_keep(&summer->adder.scratch, &branch.arms);
        VEC_EACH (arm, &branch.arms)
            translate(summer, copy, &arm->span);
        if (translate(summer, copy, &branch.span))
            add_branch_by_place(&summer->adder, &function->code, &branch);
    }
}

static void add_by_structure(Summer *summer, const Copy *copy, uint32_t number)
{
    SummedFunction *function = &summer->sum.functions.items[number];
    if (!summer->knows_keys[number]) {
        adder_begin(&summer->adder, number);
        learn_keys(&summer->adder, &function->code);
        summer->knows_keys[number] = true;
    }
    function->calls = count_sum(function->calls, copy->function->calls);
    adder_begin(&summer->adder, number);
    add_by_keys(&summer->adder, &function->code, copy->function);
}

static void take_shown(Summer *summer, const Copy *copy)
{
    if (!copy->function->reason && is_all_shown(summer, copy))
        add_by_places(summer, copy);
}

static void take_partly_shown(Summer *summer, const Copy *copy)
{
    if (copy->function->reason || !is_shown(summer, copy) || is_all_shown(summer, copy))
        return;
    uint32_t number = map_get(&summer->by_place, place_key(copy));
    if (number == NO_INDEX)
        add_by_places(summer, copy);
    else
        add_by_structure(summer, copy, number);
}

static void take_unmeasured(Summer *summer, const Copy *copy)
{
    if (copy->function->reason && is_shown(summer, copy) &&
        map_get(&summer->by_line, line_key(copy)) == NO_INDEX)
        add_function(summer, copy);
}

/* Nothing tells which of two twins the copy is. */
static void take_other_version(Summer *summer, const Copy *copy)
{
    if (copy->function->reason || is_shown(summer, copy))
        return;
    uint32_t number = map_get(&summer->by_structure, structure_key(copy));
    if (number != NO_INDEX && !summer->has_twin[number]) {
        add_by_structure(summer, copy, number);
    } else if (map_get(&summer->left_out, structure_key(copy)) == NO_INDEX) {
        map_put(&summer->scratch, &summer->left_out, structure_key(copy), 0);
        summer->sum.files.items[copy->file].left_out++;
    }
}

static void offer_copies(Summer *summer, void (*take)(Summer *, const Copy *))
{
    for (uint32_t i = 0; i < summer->profile->units.count; i++) {
        const SourceUnit *unit = &summer->profile->units.items[i];
        if (unit->reason)
            continue;
        VEC_EACH (function, &unit->functions) {
            const uint32_t *versions = summer->versions_of[i];
            uint32_t file = summer->versions.items[versions[function->span.file]].file;
            take(summer,
                 &(Copy){function, versions, file, hash_numbers(file, hash_text(function->name))});
        }
    }
}

static void add_functions(Summer *summer)
{
    size_t most = 0;
    VEC_EACH (unit, &summer->profile->units)
        most += unit->functions.count;
    summer->has_twin = arena_array(&summer->scratch, bool, most);
    summer->knows_keys = arena_array(&summer->scratch, bool, most);
    /* Each step needs the functions that those before it have made. */
    offer_copies(summer, take_shown);
    offer_copies(summer, take_partly_shown);
    offer_copies(summer, take_unmeasured);
    offer_copies(summer, take_other_version);
}

static int compare_functions(const void *left, const void *right)
{
    const SummedFunction *a = left, *b = right;
    int order = compare_source_spans(&a->span, &b->span);
    order = order ? order : strcmp(a->name, b->name);
    return order ? order : compare_numbers(a->hash, b->hash);
}

SourceSum sum_source(const Profile *profile, const Search *search, Arena *arena)
{
    Summer summer = {profile, .adder = {.arena = arena}, .arena = arena};
    list_versions(&summer);
    choose_versions(&summer, search);
    add_functions(&summer);
    vec_sort(&summer.sum.functions, compare_functions);
    VEC_EACH (function, &summer.sum.functions) {
        VEC_EACH (region, &function->code.regions)
            function->cost = count_sum(function->cost, region->count);
        summer.sum.cost = count_sum(summer.sum.cost, function->cost);
    }
    adder_free(&summer.adder);
    arena_free(&summer.scratch);
    return summer.sum;
}

SourceText summed_file_text(const SummedFile *file, const Search *search, Arena *arena)
{
    SourceText text;
    bool has_text =
        file->text_state == TEXT_CURRENT && source_text_read(&text, search, file->path, arena);
    return has_text ? text : (SourceText){0};
}
