/* Writes whole profiles from counters in memory and from samples, and reads them back. */
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "profile/format.h"
#include "profile/listing.h"
#include "profile/paths.h"
#include "profile/plan.h"
#include "profile/writer.h"
#include "specimen.h"

#define KEY(target) (UINT64_C(1) << TARGET_KEY_BIT | (target))
#define THREAD_SPACING (UINT64_C(1) << 32)

enum { FUNCTIONS = 3000, THREADS = 3, BASE = 0x1000, STRIDE = 16 };

static const uint64_t OFFSETS[THREADS] = {0, THREAD_SPACING, 2 * THREAD_SPACING};

typedef struct {
    RawCounts raw;
    CounterLayout layout;
    ProfileFunction function; /* all are alike */
    Arena arena;
} Counted;

/* A prologue, a loop round an indirect call, and a return. */
static ProfileFunction new_function(ProfileMode mode, Arena *arena)
{
    static const uint8_t lengths[] = {2};
    ProfileBlock blocks[] = {
        {.end = PROFILE_END_FALL, .is_entry = true},
        {.end = PROFILE_END_INDIRECT_CALL, .may_leave = true},
        {.end = PROFILE_END_BRANCH},
        {.end = PROFILE_END_RETURN, .may_leave = true},
    };
    ProfileEdge edges[] = {{0, .to = 1}, {1, .to = 2}, {2, .to = 1}, {2, .to = 3}};
    ProfileFunction function = {0};
    for (size_t i = 0; i < COUNT(blocks); i++) {
        blocks[i].lengths = lengths;
        blocks[i].instruction_count = 1;
        blocks[i].target_slot = NO_INDEX;
        vec_push(arena, &function.blocks, blocks[i]);
        vec_push(arena, &function.edges, edges[i]);
    }
    plan_place_directly(&function, mode, arena);
    return function;
}

static Counted new_module(ProfileMode mode)
{
    Counted module = {.raw = {.offsets = OFFSETS, .block_count = THREADS, .runs = 2}};
    module.function = new_function(mode, &module.arena);
    Bytes *encodings = arena_array(&module.arena, Bytes, FUNCTIONS);
    for (uint32_t i = 0; i < FUNCTIONS; i++) {
        Buffer out = {0};
        module.function.address = BASE + i * STRIDE;
        plan_encode_function(&out, &module.function);
        encodings[i] = buffer_finish(&out, &module.arena);
    }
    uint8_t identity[MODULE_IDENTITY_BYTES] = {1};
    PlanInput input = {mode,
                       "/a",
                       identity,
                       .functions = encodings,
                       FUNCTIONS,
                       FUNCTIONS * module.function.counter_count,
                       mode == PROFILE_COVER ? 0 : FUNCTIONS};
    module.raw.plan = plan_encode(&input, &module.arena, &module.layout);
    module.raw.memory = memfd_create("counters", 0);
    assert_int_equal(ftruncate(module.raw.memory, THREADS * THREAD_SPACING), 0);
    return module;
}

static void put(const Counted *module, uint32_t thread, uint32_t function, uint32_t byte,
                uint64_t value, size_t size)
{
    uint64_t offset = OFFSETS[thread] + sizeof(RecordHeader) + byte +
                      sizeof value * function * module->function.counter_count;
    assert_int_equal(pwrite(module->raw.memory, &value, size, (off_t)offset), size);
}

static void set_counter(const Counted *module, uint32_t thread, uint32_t function, uint32_t counter,
                        uint64_t value)
{
    put(module, thread, function, counter * sizeof value, value, sizeof value);
}

static Profile read_back(FILE *out)
{
    Profile profile;
    Error err;
    assert_int_equal(fclose(out), 0);
    expect(profile_read(&profile, "written", &err), "%s", err.message);
    return profile;
}

/* Frees the modules. */
static Profile write_and_read(Counted *modules, uint32_t count)
{
    RawCounts raw[2];
    for (uint32_t i = 0; i < count; i++)
        raw[i] = modules[i].raw;
    Error err;
    FILE *out = fopen("written", "w");
    expect(profile_write_counts(out, raw, count, &err), "%s", err.message);
    for (uint32_t i = 0; i < count; i++) {
        close(modules[i].raw.memory);
        arena_free(&modules[i].arena);
    }
    return read_back(out);
}

static void threads_add_up_and_a_late_entry_credits_what_led_there(void **state)
{
    (void)state;
    Counted modules[] = {new_module(PROFILE_BURST), new_module(PROFILE_COVER)};
    const ProfileFunction *shape = &modules[0].function;
    for (uint32_t i = 0; i < FUNCTIONS; i++)
        for (uint32_t thread = 0; thread <= i / 1000; thread++) {
            set_counter(modules, thread, i, shape->edges.items[2].counter, i + 1);
            set_counter(modules, thread, i, shape->blocks.items[1].target_slot,
                        KEY(BASE + thread % 2));
            set_counter(modules, thread, i, shape->blocks.items[1].target_slot + 1, 7);
        }
    uint32_t caveats = CAVEAT_TARGETS_LOST;
    assert_true(pwrite(modules[0].raw.memory, &caveats, sizeof caveats,
                       THREAD_SPACING + RECORD_CAVEATS_OFFSET) > 0);
    Profile profile = write_and_read(modules, 2);

    const ProfileModule *module = profile.modules.items;
    assert_true(profile.modules.count == 1 && module->runs == 2 && module->targets_lost);
    for (uint32_t i = 0; i < FUNCTIONS; i++) {
        const ProfileFunction *function = &module->functions.items[i];
        assert_int_equal(function->blocks.items[1].count, (i + 1) * (i / 1000 + 1));
        assert_int_equal(function->blocks.items[3].count, 0);
        assert_int_equal(function->targets.count, i < 1000 ? 1 : 2);
        assert_int_equal(function->targets.items[0].count, i < 2000 ? 7 : 14);
    }
    profile_free(&profile);
}

static void coverage_is_a_union_and_stays_apart_from_counts(void **state)
{
    (void)state;
    Counted modules[] = {new_module(PROFILE_COVER), new_module(PROFILE_BURST)};
    for (uint32_t thread = 0; thread < THREADS; thread++)
        put(modules, thread, 5, modules[0].function.blocks.items[1].counter, 1, 1);
    put(modules, 2, 5, modules[0].function.edges.items[0].counter, 1, 1);
    set_counter(&modules[1], 0, 0, 0, 1);
    Profile profile = write_and_read(modules, 2);

    assert_int_equal(profile.modules.count, 2);
    const ProfileModule *cover = profile.modules.items;
    assert_int_equal(profile_find_module(&profile, cover->identity)->mode, PROFILE_BURST);
    for (uint32_t i = 0; i < 4; i++) /* The call never came back. */
        assert_int_equal(cover->functions.items[5].blocks.items[i].count, i < 2);
    profile_free(&profile);
}

static void any_contents_make_a_readable_profile(void **state)
{
    (void)state;
    uint64_t seed = 1;
    for (ProfileMode mode = PROFILE_COVER; mode <= PROFILE_BURST; mode++) {
        Counted module = new_module(mode);
        for (int i = 0; i < 30000; i++)
            put(&module, i % THREADS, 0,
                (uint32_t)specimen_random(&seed, module.layout.block_bytes),
                specimen_random(&seed, UINT64_MAX), sizeof(uint64_t));
        Profile profile = write_and_read(&module, 1);
        assert_int_equal(profile.modules.items[0].functions.count, FUNCTIONS);
        profile_free(&profile);
    }
}

static void a_long_row_of_branches_gets_few_paths(void **state)
{
    (void)state;
    enum { BLOCKS = 2001 };
    Arena arena = {0};
    ProfileFunction function = {0};
    for (uint32_t i = 0; i < BLOCKS; i++) {
        vec_push(&arena, &function.blocks, (ProfileBlock){.is_entry = i == 0});
        for (uint32_t step = 2 - i % 2; step > 0 && i + 1 < BLOCKS; step--)
            vec_push(&arena, &function.edges, (ProfileEdge){i, .to = i + step});
    }
    PathNumbering numbering = paths_place(&function, &arena);
    assert_true(numbering.count <= 4 * BLOCKS);

    uint64_t *counters = arena_array(&arena, uint64_t, function.counter_count);
    for (uint32_t i = 0; i < function.counter_count; i++)
        counters[i] = 1;
    assert_true(paths_collect(&function, counters, &arena, &arena));
    assert_int_equal(function.paths.count, numbering.count); /* so no two are the same */
    arena_free(&arena);
}

static Profile new_samples(void)
{
    static ProfileSample samples[] = {{0x1004, 5}, {0x1008, 2}};
    static ProfileSpan branches[] = {{0x1008, 0, 3}, {0x1008, 0x800, 4}};
    static ProfileFunction function = {0x1000, 16, .name = "f", .samples = {samples, 2, 2},
                                       .branches = {branches, 2, 2}};
    static ProfileModule modules[] = {
        {"/z", {1}, .mode = PROFILE_SAMPLE, .sample_count = 7, .functions = {&function, 1, 1}},
        {"/a", {2}, .mode = PROFILE_SAMPLE, .counts_lost = true}};
    static ProfileFrame frames[] = {{NO_INDEX, NO_INDEX, 0, 1}, {0, 1, 0x20, 0}, {1, 0, 0x1004, 5}};
    return (Profile){.frames = {frames, 3, 3}, .modules = {modules, 2, 2}};
}

static void frames_follow_their_modules_through_sorting(void **state)
{
    (void)state;
    Profile written = new_samples();
    FILE *out = fopen("written", "w");
    profile_write(out, &written);
    Profile profile = read_back(out);

    const ProfileFrame *frames = profile.frames.items;
    assert_true(frames[0].caller == NO_INDEX && frames[0].module == NO_INDEX);
    assert_true(frames[2].caller == 1 && frames[2].count == 5);
    assert_true(profile.modules.items[frames[1].module].counts_lost);
    const ProfileModule *module = &profile.modules.items[frames[2].module];
    assert_string_equal(module->path, "/z");
    const ProfileFunction *function = module->functions.items;
    assert_true(function->sample_count == 7 && function->branches.count == 2);
    assert_memory_equal(function->branches.items,
                        written.modules.items[0].functions.items[0].branches.items,
                        2 * sizeof(ProfileSpan));
    profile_free(&profile);
}

static void damaged_samples_are_refused_or_hold_together(void **state)
{
    (void)state;
    uint64_t seed = 1, refused = 0;
    for (int trial = 0; trial < 2000; trial++) {
        Profile written = new_samples(), profile = {0};
        Buffer record = {0};
        Error err;
        uint32_t kind = listing_encode(&record, &written);
        record.data[specimen_random(&seed, record.size)] = (uint8_t)specimen_random(&seed, 256);
        bool ok = listing_decode(&profile, kind, buffer_bytes(&record), &err);
        for (uint32_t i = 0; ok && i < profile.frames.count; i++) {
            const ProfileFrame *frame = &profile.frames.items[i];
            assert_true(frame->caller == NO_INDEX || frame->caller < i);
            assert_true(frame->module == NO_INDEX || frame->module < profile.modules.count);
        }
        refused += !ok;
        buffer_free(&record);
        profile_free(&profile);
    }
    assert_true(refused > 100);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(threads_add_up_and_a_late_entry_credits_what_led_there),
        cmocka_unit_test(coverage_is_a_union_and_stays_apart_from_counts),
        cmocka_unit_test(any_contents_make_a_readable_profile),
        cmocka_unit_test(a_long_row_of_branches_gets_few_paths),
        cmocka_unit_test(frames_follow_their_modules_through_sorting),
        cmocka_unit_test(damaged_samples_are_refused_or_hold_together),
    };
    return cmocka_run_group_tests(tests, specimens_enter, specimens_leave);
}
