/* Writes and merges random profiles of every mode, as plans with counters and as listings. */
#include <string.h>

#include "profile/counts.h"
#include "profile/listing.h"
#include "profile/merge.h"
#include "profile/merge_files.h"
#include "profile/paths.h"
#include "profile/plan.h"
#include "profile/totals.h"
#include "profile/writer.h"
#include "specimen.h"

enum { FUNCTIONS = 4, BASE = 0x1000, STRIDE = 0x40, INPUTS = 6, BLOCKS = 4, EDGES = 4 };

typedef struct {
    uint64_t seed;
    uint64_t largest; /* count */
    Arena arena;
} Maker;

static uint64_t pick(Maker *maker, uint64_t limit)
{
    return specimen_random(&maker->seed, limit);
}

static uint64_t any_count(Maker *maker, ProfileMode mode)
{
    return pick(maker, 3) == 0 ? 0 : mode == PROFILE_COVER ? 1 : 1 + pick(maker, maker->largest);
}

static const char *any_path(Maker *maker)
{
    return (const char *[]){"/a", "/b", "/c"}[pick(maker, 3)];
}

/* An indirect call, and then a branch round one block. */
static ProfileFunction diamond(uint32_t index, uint32_t first_length, Arena *arena)
{
    static const uint8_t lengths[] = {2, 3};
    static const uint8_t ends[] = {PROFILE_END_INDIRECT_CALL, PROFILE_END_BRANCH, PROFILE_END_FALL,
                                   PROFILE_END_RETURN};
    static const ProfileEdge edges[] = {{0, .to = 1}, {1, .to = 3}, {1, .to = 2}, {2, .to = 3}};
    ProfileFunction function = {BASE + index * STRIDE, .size = STRIDE, .hash = index};
    for (uint32_t i = 0; i < BLOCKS; i++) {
        vec_push(arena, &function.blocks,
                 (ProfileBlock){function.address + 8 * i, .lengths = lengths, i ? 1 : first_length,
                                .fingerprint = i + 1, .end = ends[i], .is_entry = i == 0,
                                .may_leave = i == BLOCKS - 1});
        vec_push(arena, &function.edges, edges[i]);
    }
    return function;
}

static void add_any_counts(Maker *maker, ProfileMode mode, ProfileFunction *function)
{
    static const uint32_t route[] = {0, 1, 2, 3};
    function->calls = any_count(maker, mode);
    VEC_EACH (block, &function->blocks)
        block->count = any_count(maker, mode);
    VEC_EACH (edge, &function->edges)
        edge->count = any_count(maker, mode);
    function->has_paths = mode == PROFILE_EXACT && pick(maker, 2);
    for (uint64_t left = mode == PROFILE_COVER ? 0 : pick(maker, 3); left > 0; left--) {
        vec_push(&maker->arena, &function->targets,
                 (ProfileTarget){0, BASE * pick(maker, 3), 1 + any_count(maker, mode)});
        if (function->has_paths)
            vec_push(&maker->arena, &function->paths,
                     (ProfilePath){1 + any_count(maker, mode), route, 1 + (uint32_t)pick(maker, 3),
                                   pick(maker, 2) ? NO_INDEX : 3});
    }
    merge_equal_targets(function);
    paths_sort(function);
}

/* Each sample has a frame, whose caller is any earlier one. */
static void add_any_samples(Maker *maker, Profile *profile, ProfileFunction *function)
{
    for (uint64_t left = pick(maker, 4); left > 0; left--) {
        ProfileSample sample = {function->address + pick(maker, 3), 1 + pick(maker, 9)};
        vec_push(&maker->arena, &function->samples, sample);
        vec_last(&profile->modules).sample_count += sample.count;
        uint32_t caller = (uint32_t)pick(maker, profile->frames.count + 1) - 1;
        vec_push(&maker->arena, &profile->frames,
                 (ProfileFrame){caller, profile->modules.count - 1, sample.address, sample.count});
        ProfileSpanVec *spans = pick(maker, 2) ? &function->branches : &function->ranges;
        vec_push(&maker->arena, spans,
                 (ProfileSpan){sample.address, BASE * pick(maker, 2), 1 + pick(maker, 9)});
    }
    merge_equal_samples(function);
}

static void add_any_module(Maker *maker, Profile *profile, uint8_t identity, ProfileMode mode)
{
    vec_push(&maker->arena, &profile->modules,
             (ProfileModule){any_path(maker), {identity}, .mode = mode, .runs = pick(maker, 3)});
    ProfileModule *module = &vec_last(&profile->modules);
    add_caveat_bits(module, pick(maker, 4) ? 0 : pick(maker, 16));
    for (uint32_t i = (uint32_t)pick(maker, 2); i < FUNCTIONS; i += 1 + pick(maker, 2)) {
        ProfileFunction function = diamond(i, pick(maker, 8) ? 1 : 2, &maker->arena);
        function.name = (const char *[]){NULL, "f", "alias"}[pick(maker, 3)];
        if (mode == PROFILE_SAMPLE || pick(maker, 5) == 0) {
            function.blocks.count = function.edges.count = 0;
            function.reason = pick(maker, 2) ? "some-reason" : NULL;
        }
        if (mode == PROFILE_SAMPLE)
            add_any_samples(maker, profile, &function);
        if (function.blocks.count > 0)
            add_any_counts(maker, mode, &function);
        total_function(&function);
        vec_push(&maker->arena, &module->functions, function);
    }
    total_module(module);
}

static Profile any_listing(Maker *maker)
{
    Profile profile = {0};
    for (uint8_t identity = 1; identity <= 2; identity++)
        for (ProfileMode mode = PROFILE_EXACT; mode <= PROFILE_SAMPLE; mode++)
            if (pick(maker, 2))
                add_any_module(maker, &profile, identity, mode);
    merge_equal_modules(&profile);
    vec_keep(&maker->arena, &profile.modules);
    arena_adopt(&maker->arena, &profile.arena);
    return profile;
}

/* The exact plan counts both arms of each diamond. */
static SummedCounts new_plan(Maker *maker, ProfileMode mode, uint8_t identity, const char *path)
{
    Bytes functions[FUNCTIONS];
    uint64_t counter_count = 0;
    for (uint32_t i = 0; i < FUNCTIONS; i++) {
        ProfileFunction function = diamond(i, 1, &maker->arena);
        VEC_EACH (block, &function.blocks)
            block->target_slot = NO_INDEX;
        if (mode == PROFILE_EXACT)
            plan_place_counters(&function, (float[]){9, 9, 9, 9}, (float[]){9, 1, 1, 9},
                                &maker->arena);
        else
            plan_place_directly(&function, mode, &maker->arena);
        Buffer out = {0};
        plan_encode_function(&out, &function);
        functions[i] = buffer_finish(&out, &maker->arena);
        counter_count += function.counter_count;
    }
    PlanInput input = {mode,
                       path,
                       (uint8_t[MODULE_IDENTITY_BYTES]){identity},
                       .functions = functions,
                       FUNCTIONS,
                       counter_count,
                       0};
    Tally *tally = arena_array(&maker->arena, Tally, 1);
    tally->counters = arena_array(&maker->arena, uint64_t, counter_count);
    tally->runs = 1;
    return (SummedCounts){plan_encode(&input, &maker->arena, &(CounterLayout){0}), counter_count,
                          tally};
}

static void write_file(const char *name, const SummedCounts *plans, uint32_t count,
                       const Profile *rest)
{
    remove(name);
    FILE *out = fopen(name, "w");
    profile_write_sums(out, plans, count, rest);
    assert_int_equal(fclose(out), 0);
}

static void write_any_file(Maker *maker, const char *name)
{
    SummedCounts plans[3];
    uint32_t count = (uint32_t)pick(maker, COUNT(plans) + 1);
    for (uint32_t i = 0; i < count; i++) {
        ProfileMode mode = PROFILE_EXACT + (ProfileMode)pick(maker, 3);
        plans[i] = new_plan(maker, mode, (uint8_t)(1 + pick(maker, 2)), any_path(maker));
        for (uint64_t n = 0; n < plans[i].counter_count; n++)
            plans[i].tally->counters[n] = any_count(maker, mode);
        plans[i].tally->caveats = pick(maker, 4) ? 0 : (uint32_t)pick(maker, 8);
        if (mode != PROFILE_COVER)
            vec_push(
                &maker->arena, &plans[i].tally->targets,
                (TallyTarget){UINT64_C(2) << 32 | (BASE + pick(maker, 3)), 1 + pick(maker, 9)});
    }
    Profile listing = any_listing(maker);
    write_file(name, plans, count, &listing);
}

static Profile read_file(const char *name)
{
    Profile profile;
    Error err;
    expect(profile_read(&profile, name, &err), "%s", err.message);
    return profile;
}

/* Returns the bytes that were written. */
static Bytes merge_into(const char *name, MergeInput *inputs, uint32_t count, Arena *arena)
{
    char *data;
    size_t size;
    Error err;
    FILE *memory = open_memstream(&data, &size);
    expect(merge_files(&(MergeInputs){inputs, count, count}, memory, &(MergeSummary){0}, &err),
           "%s", err.message);
    assert_int_equal(fclose(memory), 0);
    remove(name);
    FILE *out = fopen(name, "w");
    assert_true(fwrite(data, 1, size, out) == size && fclose(out) == 0);
    Bytes bytes = {arena_copy(arena, data, size, 1), size};
    free(data);
    return bytes;
}

static bool are_equal(Bytes a, Bytes b)
{
    return a.size == b.size && memcmp(a.data, b.data, a.size) == 0;
}

static void assert_same_graph(const ProfileFunction *a, const ProfileFunction *b)
{
    assert_true(a->blocks.count == b->blocks.count && a->edges.count == b->edges.count);
    for (uint32_t i = 0; i < a->blocks.count; i++) {
        const ProfileBlock *x = &a->blocks.items[i], *y = &b->blocks.items[i];
        assert_true(x->address == y->address && x->count == y->count && x->end == y->end &&
                    x->fingerprint == y->fingerprint && x->is_entry == y->is_entry &&
                    x->may_leave == y->may_leave && profile_block_end(x) == profile_block_end(y));
    }
    for (uint32_t i = 0; i < a->edges.count; i++)
        assert_true(a->edges.items[i].to == b->edges.items[i].to &&
                    a->edges.items[i].count == b->edges.items[i].count);
}

#define ASSERT_SAME(a, b, list, field)                                                             \
    do {                                                                                           \
        assert_int_equal((a)->list.count, (b)->list.count);                                        \
        for (uint32_t n = 0; n < (a)->list.count; n++)                                             \
            assert_true((a)->list.items[n].field == (b)->list.items[n].field &&                    \
                        (a)->list.items[n].count == (b)->list.items[n].count);                     \
    } while (0)

static void assert_same_function(const ProfileFunction *a, const ProfileFunction *b)
{
    assert_true(a->address == b->address && a->calls == b->calls && !a->name == !b->name &&
                !a->reason == !b->reason && a->has_paths == b->has_paths &&
                function_cost(a) == function_cost(b));
    assert_same_graph(a, b);
    ASSERT_SAME(a, b, targets, target);
    ASSERT_SAME(a, b, paths, block_count);
    ASSERT_SAME(a, b, paths, next);
    ASSERT_SAME(a, b, samples, address);
    ASSERT_SAME(a, b, branches, to);
    ASSERT_SAME(a, b, ranges, to);
}

static void assert_same_modules(const Profile *a, const Profile *b)
{
    assert_int_equal(a->modules.count, b->modules.count);
    for (uint32_t i = 0; i < a->modules.count; i++) {
        const ProfileModule *x = &a->modules.items[i], *y = &b->modules.items[i];
        assert_string_equal(x->path, y->path);
        assert_true(x->mode == y->mode && x->runs == y->runs && caveat_bits(x) == caveat_bits(y) &&
                    module_cost(x) == module_cost(y) && x->functions.count == y->functions.count);
        for (uint32_t j = 0; j < x->functions.count; j++)
            assert_same_function(&x->functions.items[j], &y->functions.items[j]);
    }
}

static void any_profile_reads_back_equal(void **state)
{
    (void)state;
    for (uint64_t seed = 1; seed <= 100; seed++) {
        Maker maker = {seed * 0x9e3779b97f4a7c15, .largest = 1000};
        Profile written = any_listing(&maker);
        write_file("listed", NULL, 0, &written);
        Profile read = read_file("listed");
        assert_same_modules(&written, &read);
        ASSERT_SAME(&written, &read, frames, caller);
        ASSERT_SAME(&written, &read, frames, module);
        profile_free(&read);
        arena_free(&maker.arena);
    }
}

static void damaged_listings_are_refused_or_hold_together(void **state)
{
    (void)state;
    for (uint64_t seed = 1; seed <= 2000; seed++) {
        Maker maker = {seed * 0x9e3779b97f4a7c15, .largest = 100};
        Profile written = any_listing(&maker), read = {0};
        Buffer record = {0};
        uint32_t kind = listing_encode(&record, &written);
        record.data[pick(&maker, record.size)] = (uint8_t)pick(&maker, 256);
        if (listing_decode(&read, kind, buffer_bytes(&record), &(Error){0}))
            VEC_EACH (module, &read.modules)
                VEC_EACH (function, &module->functions) {
                    VEC_EACH (target, &function->targets)
                        assert_true(target->block < function->blocks.count);
                    VEC_EACH (path, &function->paths)
                        assert_true(path->blocks[path->block_count - 1] < function->blocks.count);
                }
        buffer_free(&record);
        profile_free(&read);
        arena_free(&maker.arena);
    }
}

/* Merges a few at a time, chosen at random, until one is left. */
static Bytes reduce(Maker *maker, const MergeInput *inputs)
{
    MergeInput *left = arena_copy(&maker->arena, inputs, INPUTS, sizeof *inputs), group[INPUTS];
    for (uint32_t count = INPUTS, step = 0;; step++) {
        uint32_t size = 1 + (uint32_t)pick(maker, MIN(count, 3));
        for (uint32_t i = 0; i < size; i++) {
            uint64_t chosen = pick(maker, count);
            group[i] = left[chosen];
            left[chosen] = left[--count];
        }
        const char *name = arena_printf(&maker->arena, "part-%u", step);
        Bytes bytes = merge_into(name, group, size, &maker->arena);
        if (count == 0)
            return bytes;
        left[count++] = (MergeInput){name, UNIT_WEIGHT};
    }
}

static void any_order_and_grouping_gives_the_same_bytes(void **state)
{
    (void)state;
    for (uint64_t seed = 1; seed <= 60; seed++) {
        Maker maker = {seed * 0x9e3779b97f4a7c15, .largest = seed % 3 ? 1000 : MAX_COUNT / 4};
        MergeInput inputs[INPUTS];
        for (uint32_t i = 0; i < INPUTS; i++) {
            inputs[i] = (MergeInput){arena_printf(&maker.arena, "input-%u", i),
                                     (1 + pick(&maker, 3)) * UNIT_WEIGHT};
            write_any_file(&maker, inputs[i].path);
        }
        Bytes at_once = merge_into("all", inputs, INPUTS, &maker.arena);
        for (int trial = 0; trial < 3; trial++)
            expect(are_equal(at_once, reduce(&maker, inputs)), "seed %u", (unsigned)seed);
        arena_free(&maker.arena);
    }
}

static void weights_repeat_a_profile_and_fractions_undo_that(void **state)
{
    (void)state;
    for (uint64_t seed = 1; seed <= 40; seed++) {
        Maker maker = {seed * 0x9e3779b97f4a7c15, .largest = 1000};
        write_any_file(&maker, "input");
        MergeInput once = {"input", UNIT_WEIGHT}, thrice = {"input", UINT64_C(3) * UNIT_WEIGHT};
        assert_true(are_equal(merge_into("a", &thrice, 1, &maker.arena),
                              merge_into("b", (MergeInput[]){once, once, once}, 3, &maker.arena)));

        MergeInput parts[] = {{"input", 333333}, {"input", 666667}};
        merge_into("a", &once, 1, &maker.arena);
        merge_into("b", parts, COUNT(parts), &maker.arena);
        Profile whole = read_file("a"), pieced = read_file("b");
        assert_same_modules(&whole, &pieced);
        ASSERT_SAME(&whole, &pieced, frames, address);
        profile_free(&whole);
        profile_free(&pieced);
        arena_free(&maker.arena);
    }
}

static Profile weighted_diamond(uint64_t taken, uint64_t not_taken, uint64_t weight)
{
    Maker maker = {0};
    SummedCounts plan = new_plan(&maker, PROFILE_EXACT, 1, "/a");
    plan.tally->counters[0] = taken;
    plan.tally->counters[1] = not_taken;
    write_file("input", &plan, 1, &(Profile){0});
    merge_into("output", &(MergeInput){"input", weight}, 1, &maker.arena);
    arena_free(&maker.arena);
    return read_file("output");
}

static void counts_saturate_and_round(void **state)
{
    (void)state;
    static const struct {
        const char *name;
        uint64_t taken, not_taken, weight, calls, arm;
        bool is_lost;
    } cases[] = {
        {"large", UINT64_C(1) << 40, 1, 4000000, (UINT64_C(1) << 42) + 4, 4, false},
        {"a derived count would wrap", MAX_COUNT - 1, 9, 1000000, MAX_COUNT, 9, false},
        {"a counter would wrap", MAX_COUNT / 2, 1, 5000000, MAX_COUNT, 5, true},
        {"to the nearest", 100, 7, 250000, 27, 2, false},
        {"what ran stays", 1000, 1, 1000, 1, 1, false},
        {"what did not run stays", 1001, 0, 500000, 501, 0, false},
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        Profile profile = weighted_diamond(cases[i].taken, cases[i].not_taken, cases[i].weight);
        const ProfileModule *module = profile.modules.items;
        const ProfileFunction *function = module->functions.items;
        expect(function->calls == cases[i].calls &&
                   function->blocks.items[2].count == cases[i].arm &&
                   module->counts_lost == cases[i].is_lost && !module->cut_off &&
                   module->instructions_run >= function->calls,
               "%s", cases[i].name);
        profile_free(&profile);
    }
}

static void divided_samples_agree_with_their_stacks(void **state)
{
    (void)state;
    for (uint64_t seed = 1; seed <= 40; seed++) {
        Maker maker = {.seed = seed * 0x9e3779b97f4a7c15};
        Profile written = {0};
        add_any_module(&maker, &written, 1, PROFILE_SAMPLE);
        write_file("input", NULL, 0, &written);
        merge_into("output", &(MergeInput){"input", UNIT_WEIGHT / 10}, 1, &maker.arena);
        Profile read = read_file("output");
        uint64_t in_functions = 0, in_frames = 0;
        VEC_EACH (function, &read.modules.items->functions)
            in_functions += function->sample_count;
        VEC_EACH (frame, &read.frames)
            in_frames += frame->count;
        uint64_t expected = (written.modules.items->sample_count + 5) / 10;
        assert_true(read.modules.items->sample_count == expected && in_functions == expected &&
                    in_frames == expected);
        profile_free(&read);
        arena_free(&maker.arena);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(any_profile_reads_back_equal),
        cmocka_unit_test(damaged_listings_are_refused_or_hold_together),
        cmocka_unit_test(any_order_and_grouping_gives_the_same_bytes),
        cmocka_unit_test(weights_repeat_a_profile_and_fractions_undo_that),
        cmocka_unit_test(counts_saturate_and_round),
        cmocka_unit_test(divided_samples_agree_with_their_stacks),
    };
    return cmocka_run_group_tests(tests, specimens_enter, specimens_leave);
}
