/* Builds profiles record by record, whole and damaged, and reads them. */
#include <stdio.h>
#include <string.h>

#include "profile/format.h"
#include "profile/plan.h"
#include "specimen.h"

#define BASE UINT64_C(0x7fffff000) /* the low halves of addresses wrap round above it */
#define KEY(slot, target)                                                                          \
    (UINT64_C(1) << TARGET_KEY_BIT | (uint64_t)(slot) << 32 | (uint32_t)(target))

enum { FUNCTIONS = 3, COUNTERS_EACH = 4, SLOT = 2 };

typedef struct {
    Buffer bytes;
    CounterLayout layout; /* of the last plan */
    uint64_t plan;
} File;

/* A loop of `length` instructions round an indirect call, then a return. Its counters are the
 * returns, the repeats and the slot. */
static Bytes encode_loop(uint64_t address, uint32_t length, Arena *arena)
{
    static const uint8_t lengths[] = {2, 2, 2, 2};
    ProfileBlock blocks[] = {
        {address, .lengths = lengths, length, .end = PROFILE_END_INDIRECT_CALL, .is_entry = true},
        {address + 8, .lengths = lengths, 1, .end = PROFILE_END_RETURN, .may_leave = true}};
    ProfileEdge edges[] = {{.from = 0, .to = 0}, {.from = 0, .to = 1}};
    ProfileFunction function = {address, 10, .name = "loop", .blocks = {blocks, 2, 2},
                                .edges = {edges, 2, 2}};
    plan_place_counters(&function, (float[]){9, 1}, (float[]){1, 9}, arena);
    assert_int_equal(function.counter_count, COUNTERS_EACH);
    Buffer out = {0};
    plan_encode_function(&out, &function);
    return buffer_finish(&out, arena);
}

static uint8_t *add_record(File *file, RecordHeader header)
{
    if (file->bytes.size == 0)
        buffer_extend(&file->bytes, sizeof(FileHeader));
    write_padding(&file->bytes, PAGE_BYTES, 0);
    uint8_t *record = memset(buffer_extend(&file->bytes, header.size), 0, header.size);
    FileHeader start = {PROFILE_MAGIC, PROFILE_VERSION, file->bytes.size};
    memcpy(file->bytes.data, &start, sizeof start);
    return memcpy(record, &header, sizeof header);
}

static void add_plan(File *file, const char *path, uint8_t name, uint32_t count, uint32_t length)
{
    Arena arena = {0};
    Bytes *functions = arena_array(&arena, Bytes, count);
    for (uint32_t i = 0; i < count; i++)
        functions[i] = encode_loop(BASE + 16 * i, length, &arena);
    uint8_t identity[MODULE_IDENTITY_BYTES] = {name};
    PlanInput input = {PROFILE_EXACT,         path, identity, {&name, 1}, functions, count,
                       count * COUNTERS_EACH, count};
    Bytes plan = plan_encode(&input, &arena, &file->layout);
    const RecordHeader *header = (const RecordHeader *)plan.data;
    memcpy(add_record(file, *header), plan.data, plan.size);
    file->plan = header->plan;
    arena_free(&arena);
}

/* The function returns once after repeating, and all its calls go to `target`. */
static uint64_t *add_block(File *file, uint32_t function, uint64_t repeats, uint64_t target)
{
    RecordHeader header = {RECORD_COUNTERS, 0, file->layout.block_bytes, file->plan, .runs = 1};
    uint64_t *counters = (uint64_t *)(add_record(file, header) + sizeof header);
    memcpy(counters + function * COUNTERS_EACH,
           (uint64_t[]){1, repeats, KEY(0, target), repeats + 1}, COUNTERS_EACH * sizeof *counters);
    return counters;
}

static bool read_bytes_as_profile(Bytes bytes, Profile *profile, Error *err)
{
    remove("test.prof");
    FILE *out = fopen("test.prof", "w");
    assert_true(out && fwrite(bytes.data, 1, bytes.size, out) == bytes.size && fclose(out) == 0);
    return profile_read(profile, "test.prof", err);
}

static Profile finish(File *file)
{
    Profile profile;
    Error err;
    expect(read_bytes_as_profile(buffer_bytes(&file->bytes), &profile, &err), "%s", err.message);
    buffer_free(&file->bytes);
    return profile;
}

static void blocks_add_up(void **state)
{
    (void)state;
    File file = {0};
    add_plan(&file, "/a", 'a', FUNCTIONS, 3);
    add_block(&file, 1, 9, BASE + 0x2000);
    uint64_t *table = add_block(&file, 1, 4, TARGET_OUTSIDE) + file.layout.target_table;
    table[6] = KEY(COUNTERS_EACH + SLOT, BASE + 0x2000);
    table[7] = 100;
    Profile profile = finish(&file);

    const ProfileModule *module = profile.modules.items;
    assert_true(module->runs == 2 && module->build_id.size == 1 && module->build_id.data[0] == 'a');
    assert_int_equal(module->instructions_run, 15 * 3 + 2);
    assert_int_equal(module->functions.items[0].blocks.count, 0);
    const ProfileFunction *function = &module->functions.items[1];
    assert_true(function->calls == 2 && function->edges.items[0].count == 13);
    assert_int_equal(function->targets.count, 2);
    assert_true(function->targets.items[0].target == 0 && function->targets.items[0].count == 5);
    assert_int_equal(function->targets.items[1].target, BASE + 0x2000);
    assert_int_equal(function->targets.items[1].count, 110);
    profile_free(&profile);
}

static void a_large_plan_spans_chunks(void **state)
{
    (void)state;
    enum { COUNT = 30000 };
    File file = {0};
    add_plan(&file, "/a", 'a', COUNT, 1);
    add_block(&file, COUNT - 1, 6, BASE);
    Profile profile = finish(&file);
    assert_int_equal(profile.modules.items->functions.count, COUNT);
    assert_int_equal(vec_last(&profile.modules.items->functions).instructions_run, 8);
    profile_free(&profile);
}

static void plans_of_one_identity_become_one_module(void **state)
{
    (void)state;
    File file = {0};
    add_plan(&file, "/other", 'b', FUNCTIONS, 1);
    add_plan(&file, "/copy", 'a', FUNCTIONS, 3);
    add_block(&file, 0, 9, BASE);
    add_plan(&file, "/first", 'a', FUNCTIONS + 1, 3);
    add_block(&file, 0, 9, BASE);
    add_block(&file, FUNCTIONS, 0, BASE);
    add_record(&file, (RecordHeader){.kind = FIRST_OPTIONAL_RECORD, .size = 5000});
    Profile profile = finish(&file);

    assert_int_equal(profile.modules.count, 2);
    const ProfileModule *module = profile.modules.items;
    assert_string_equal(module->path, "/copy");
    assert_true(module->runs == 3 && module->functions.count == 4 && !module->counts_lost);
    assert_int_equal(module->instructions_run, 2 * 31 + 4);
    assert_int_equal(module->functions.items[0].targets.items[0].count, 20);
    assert_int_equal(module[1].instructions_run, 0);
    profile_free(&profile);
}

static void of_two_different_graphs_the_busier_stands(void **state)
{
    (void)state;
    File file = {0};
    add_plan(&file, "/a", 'a', FUNCTIONS, 3);
    add_block(&file, 0, 1, BASE);
    add_plan(&file, "/a", 'a', FUNCTIONS, 2);
    add_block(&file, 0, 99, BASE);
    Profile profile = finish(&file);
    assert_true(profile.modules.items->counts_lost);
    assert_int_equal(profile.modules.items->instructions_run, 201);
    profile_free(&profile);
}

static File small_file(void)
{
    File file = {0};
    add_plan(&file, "/a", 'a', FUNCTIONS, 3);
    add_block(&file, 1, 9, BASE);
    return file;
}

static void damage_is_named(void **state)
{
    (void)state;
    enum { PLAN = PAGE_BYTES, BLOCK = 2 * PAGE_BYTES };
    static const struct {
        size_t size, offset;
        uint8_t flip;
        const char *message;
    } cases[] = {
        {0, 0, 0, "is empty"},
        {3, 0, 0, "is not a hone profile"},
        {12, 0, 0, "is cut short"},
        {BLOCK + 100, 0, 0, "is cut short"},
        {SIZE_MAX, 0, 1, "is not a hone profile"},
        {SIZE_MAX, 8, 2, "has format version 3"},
        {SIZE_MAX, PLAN, 1, "no record at offset 4096"},
        {SIZE_MAX, PLAN, 8, "kind 9, which needs a newer hone"},
        {SIZE_MAX, PLAN + 15, 1, "no record at offset 4096"},
        {SIZE_MAX, PLAN + 100, 1, "does not match its checksum"},
        {SIZE_MAX, BLOCK + 16, 1, "has no plan"},
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        File file = small_file();
        file.bytes.data[cases[i].offset] ^= cases[i].flip;
        Bytes bytes = {file.bytes.data, MIN(cases[i].size, file.bytes.size)};
        Profile profile;
        Error err = {0};
        expect(!read_bytes_as_profile(bytes, &profile, &err) &&
                   strstr(err.message, "test.prof: ") && strstr(err.message, cases[i].message),
               "case %zu: %s", i, err.message);
        buffer_free(&file.bytes);
    }
}

static void any_damage_is_refused_or_harmless(void **state)
{
    (void)state;
    uint64_t seed = 1, refused = 0;
    for (int trial = 0; trial < 1000; trial++) {
        File file = small_file();
        size_t offset = specimen_random(&seed, 3) * PAGE_BYTES + specimen_random(&seed, 200);
        file.bytes.data[offset] = (uint8_t)specimen_random(&seed, 256);
        Profile profile;
        Error err = {0};
        if (read_bytes_as_profile(buffer_bytes(&file.bytes), &profile, &err)) {
            VEC_EACH (module, &profile.modules)
                assert_int_equal(module->functions.count, FUNCTIONS);
            profile_free(&profile);
        } else {
            refused++;
            assert_true(err.message[0] && !strchr(err.message, '\n'));
        }
        buffer_free(&file.bytes);
    }
    assert_true(refused > 100);
}

static const ProfileFunction *function_named(const ProfileModule *module, const char *name)
{
    const ProfileFunction *found = NULL;
    VEC_EACH (function, &module->functions)
        if (function->name && strcmp(function->name, name) == 0)
            found = function;
    expect(found, "%s", name);
    return found;
}

/* Two runs of a main that calls through a pointer 1,000 times: `seldom` once in four, else `often`.
 */
static void a_profile_of_version_1_still_reads(void **state)
{
    (void)state;
    specimen_run("cp \"$SOURCES\"/version-1.profile .");
    Profile profile;
    Error err;
    expect(profile_read(&profile, "version-1.profile", &err), "%s", err.message);
    const ProfileModule *module = profile.modules.items;
    assert_true(module->runs == 2 && !module->cut_off);
    assert_int_equal(module->instructions_run, 30126);
    assert_int_equal(function_named(module, "never")->calls, 0);

    const ProfileFunction *often = function_named(module, "often");
    const ProfileFunction *caller = function_named(module, "main");
    assert_true(often->calls == 1500 && function_named(module, "seldom")->calls == 500);
    assert_int_equal(caller->targets.count, 2);
    assert_int_equal(caller->targets.items[0].target, often->address);
    assert_int_equal(caller->targets.items[0].count, 1500);
    profile_free(&profile);
}

/* The same program, run once in each mode; the samples are made up. */
static void profiles_of_the_other_modes_still_read(void **state)
{
    (void)state;
    static const struct {
        const char *file;
        ProfileMode mode;
        uint32_t calls, samples, targets;
    } cases[] = {
        {"paths.profile", PROFILE_EXACT, 750, 0, 2},
        {"burst.profile", PROFILE_BURST, 750, 0, 2},
        {"cover.profile", PROFILE_COVER, 1, 0, 0},
        {"sample.profile", PROFILE_SAMPLE, 0, 30, 0},
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        specimen_run("cp \"$SOURCES\"/%s .", cases[i].file);
        Profile profile;
        Error err;
        expect(profile_read(&profile, cases[i].file, &err), "%s", err.message);
        const ProfileModule *module = profile.modules.items;
        const ProfileFunction *often = function_named(module, "often");
        const ProfileFunction *caller = function_named(module, "main");
        expect(module->mode == cases[i].mode && often->calls == cases[i].calls &&
                   often->sample_count == cases[i].samples &&
                   caller->targets.count == cases[i].targets,
               "%s", cases[i].file);
        if (cases[i].mode == PROFILE_EXACT)
            assert_int_equal(often->paths.items[0].count, 750);
        assert_int_equal(profile.frames.count, cases[i].samples ? 2 : 0);
        profile_free(&profile);
    }
}

/* The same program again; the listing has that and the samples, at a weight of 0.5. */
static void fingerprints_and_listings_still_read(void **state)
{
    (void)state;
    specimen_run("cp \"$SOURCES\"/fingerprints.profile \"$SOURCES\"/listing.profile .");
    Profile counted, listed;
    Error err;
    expect(profile_read(&counted, "fingerprints.profile", &err), "%s", err.message);
    expect(profile_read(&listed, "listing.profile", &err), "%s", err.message);
    const ProfileModule *module = profile_find_module(&listed, counted.modules.items->identity);
    const ProfileFunction *whole = function_named(counted.modules.items, "often");
    const ProfileFunction *half = function_named(module, "often");
    assert_true(whole->calls == 750 && half->calls == 375 && half->paths.items[0].count == 375);
    assert_int_equal(whole->blocks.items[0].fingerprint, 0x4bb66c3b);
    assert_int_equal(half->blocks.items[0].fingerprint, 0x4bb66c3b);
    assert_int_equal(function_named(module, "main")->targets.items[0].count, 375);
    assert_true(listed.modules.count == 2 && listed.frames.count == 2);
    profile_free(&counted);
    profile_free(&listed);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(blocks_add_up),
        cmocka_unit_test(a_large_plan_spans_chunks),
        cmocka_unit_test(plans_of_one_identity_become_one_module),
        cmocka_unit_test(of_two_different_graphs_the_busier_stands),
        cmocka_unit_test(damage_is_named),
        cmocka_unit_test(any_damage_is_refused_or_harmless),
        cmocka_unit_test(a_profile_of_version_1_still_reads),
        cmocka_unit_test(profiles_of_the_other_modes_still_read),
        cmocka_unit_test(fingerprints_and_listings_still_read),
    };
    return cmocka_run_group_tests(tests, specimens_enter, specimens_leave);
}
