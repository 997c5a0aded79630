/* Records are made by hand, as the kernel lays them out, so these tests need no processor support.
 */
#include "install/file.h"
#include "lifted.h"
#include "live/sample_collector.h"
#include "live/sample_rings.h"
#include "rewrite/rewrite.h"

enum { PROCESS = 7, BIAS = 0x10000000, STACK = 0x7000, WORD = 8 };

/* The comments give offsets from the entry. */
static const char BODY[] = "push %rbx\n"          /* 0 */
                           "mov $1000, %ebx\n"    /* 1 */
                           "1: test $1, %edi\n"   /* 6 */
                           "jne 2f\n"             /* 12 */
                           "add $1000000, %esi\n" /* 14 */
                           "2: call g\n"          /* 20 */
                           "dec %ebx\n"           /* 25 */
                           "jne 1b\n"             /* 27 */
                           "pop %rbx\n ret";
static const char CALLEE[] = "FUNC g\n mov $1, %eax\n ret\n END";

typedef struct {
    uint64_t address;
    uint64_t stack[2];
    uint32_t branch_count;
    uint64_t branches[3][2];
} MadeSample;

static void finish_record(Buffer *record, uint32_t type)
{
    struct perf_event_header header = {type, 0, (uint16_t)record->size};
    memcpy(record->data, &header, sizeof header);
}

static Bytes sample_record(MadeSample made, uint64_t time, Arena *arena)
{
    Buffer out = {0};
    const uint64_t head[] = {0, made.address, PROCESS, time, made.branch_count};
    write_bytes(&out, head, sizeof head);
    for (uint32_t i = 0; i < made.branch_count; i++) {
        struct perf_branch_entry entry = {.from = made.branches[i][0], .to = made.branches[i][1]};
        write_bytes(&out, &entry, sizeof entry);
    }
    const uint64_t tail[] = {PERF_SAMPLE_REGS_ABI_64,
                             0,
                             STACK,
                             made.address,
                             sizeof made.stack,
                             made.stack[0],
                             made.stack[1],
                             sizeof made.stack};
    write_bytes(&out, tail, sizeof tail);
    finish_record(&out, PERF_RECORD_SAMPLE);
    return buffer_finish(&out, arena);
}

static void take_sample(Collector *collector, MadeSample made)
{
    Event event = event_parse(sample_record(made, 0, &collector->arena), true);
    collector_take(collector, &event);
}

static void refuse_notice(const char *line)
{
    fail_msg("%s", line);
}

static void map_file(Collector *collector, const char *name)
{
    Specimen specimen;
    struct stat status;
    specimen_open(&specimen, name);
    char *path = realpath(name, NULL);
    assert_int_equal(stat(name, &status), 0);
    collector->files.notify = refuse_notice;
    VEC_EACH (segment, &specimen.module.loads) {
        uint64_t start = BIAS + segment->p_vaddr;
        Event event = {
            .kind = EVENT_MAPPING,
            .process = PROCESS,
            .mapping = {
                {start, start + segment->p_filesz}, segment->p_offset, status.st_ino, path}};
        if (segment->p_flags & PF_X)
            collector_take(collector, &event);
    }
    free(path);
    specimen_close(&specimen);
}

static void expect_span(ProfileSpan span, uint64_t from, uint64_t to)
{
    assert_int_equal(span.from, from);
    assert_int_equal(span.to, to);
    assert_int_equal(span.count, 1);
}

static void branch_records_become_branches_and_ranges(void **state)
{
    (void)state;
    Lifted lifted;
    Collector collector = {0};
    lifted_open(&lifted, AS_LIBRARY, BODY, CALLEE);
    uint64_t f = specimen_function(&lifted.specimen, "f"),
             g = specimen_function(&lifted.specimen, "g");
    map_file(&collector, "f");
    take_sample(&collector, (MadeSample){BIAS + g,
                                         {BIAS + f + 25},
                                         3,
                                         {{BIAS + f + 20, BIAS + g},
                                          {BIAS + f + 12, BIAS + f + 20},
                                          {BIAS + f + 27, BIAS + f + 6}}});
    tally_complete(&collector.tally);

    const Profile *profile = &collector.tally.profile;
    const ProfileFunction *caller = profile->modules.items[0].functions.items, *callee = caller + 1;
    assert_string_equal(callee->name, "g");
    assert_int_equal(callee->sample_count, 1);
    assert_int_equal(caller->branches.count, 3);
    expect_span(caller->branches.items[0], f + 12, f + 20);
    expect_span(caller->branches.items[1], f + 20, g);
    expect_span(caller->branches.items[2], f + 27, f + 6);
    assert_int_equal(caller->ranges.count, 2);
    expect_span(caller->ranges.items[0], f + 6, f + 12);
    expect_span(caller->ranges.items[1], f + 20, f + 20);
    assert_int_equal(profile->frames.count, 2);
    assert_int_equal(profile->frames.items[0].address, f + 24);
    assert_int_equal(profile->frames.items[1].caller, 0);
    collector_free(&collector);
    lifted_close(&lifted);
}

static void a_record_that_is_cut_short_is_ignored(void **state)
{
    (void)state;
    Arena arena = {0};
    Bytes record = sample_record((MadeSample){.branch_count = 2}, 0, &arena);
    assert_int_equal(event_parse(record, true).kind, EVENT_SAMPLE);
    while (record.size-- > 0)
        assert_int_equal(event_parse(record, true).kind, EVENT_IGNORED);
    arena_free(&arena);
}

static void expect_next_address(void *context, Bytes record)
{
    uint64_t *taken = context;
    assert_int_equal(event_parse(record, true).sample.registers.address, ++*taken);
}

static void rings_are_read_by_time_and_across_their_end(void **state)
{
    (void)state;
    enum { SIZE = 512, START = SIZE - 3 * WORD };
    static struct perf_event_mmap_page controls[2];
    static uint8_t data[2][SIZE];
    static const int ring_of[] = {1, 0, 0, 1, 0};
    Arena arena = {0};
    Ring rings[2];
    for (int i = 0; i < 2; i++) {
        controls[i].data_head = START;
        rings[i] = (Ring){.control = &controls[i], .data = data[i], .size = SIZE, .tail = START};
    }
    for (uint64_t time = 1; time <= COUNT(ring_of); time++) {
        Bytes record = sample_record((MadeSample){.address = time}, time, &arena);
        int ring = ring_of[time - 1];
        for (size_t i = 0; i < record.size; i++)
            data[ring][controls[ring].data_head++ % SIZE] = record.data[i];
    }
    uint64_t taken = 0;
    rings_drain(rings, 2, expect_next_address, &taken);
    assert_int_equal(taken, COUNT(ring_of));
    assert_int_equal(controls[0].data_tail, controls[0].data_head);
    arena_free(&arena);
}

static void a_mapping_hides_what_it_covers_until_exec(void **state)
{
    (void)state;
    Spaces spaces = {0};
    spaces_map(&spaces, 1, (MappedCode){{100, 400}, 1000, 5});
    spaces_fork(&spaces, 1, 2);
    spaces_map(&spaces, 1, (MappedCode){{200, 300}, 0, 6});
    assert_int_equal(spaces_find(&spaces, 1, 199)->file, 5);
    assert_int_equal(spaces_find(&spaces, 1, 200)->file, 6);
    assert_int_equal(spaces_find(&spaces, 1, 300)->offset, 1200);
    assert_int_equal(spaces_find(&spaces, 2, 200)->file, 5);
    spaces_exec(&spaces, 2);
    assert_null(spaces_find(&spaces, 2, 200));
    assert_null(spaces_find(&spaces, 1, 400));
    arena_free(&spaces.arena);
}

static void the_address_map_keeps_every_block(void **state)
{
    (void)state;
    enum { BLOCK_COUNT = 10000 };
    Arena arena = {0};
    Origin *origins = arena_array(&arena, Origin, BLOCK_COUNT + 1);
    uint64_t seed = 3, address = BIAS;
    for (uint32_t i = 0; i <= BLOCK_COUNT; i++, address += specimen_random(&seed, 200))
        origins[i] = (Origin){address, 1 + specimen_random(&seed, BIAS),
                              i % 2 ? RUN_ADDED : RUN_COPIED, true, 0};
    Bytes section = origins_encode(origins, BLOCK_COUNT, origins[BLOCK_COUNT].address, &arena);
    OriginMap map = origins_open(section, &arena);
    for (uint32_t i = 0; i < BLOCK_COUNT; i++)
        if (origins[i].address < origins[i + 1].address)
            assert_int_equal(origins_find(&map, origins[i + 1].address - 1)->origin,
                             origins[i].origin);
    for (uint32_t i = 0; i < BLOCK_COUNT; i++)
        if (origins[i].address < origins[i + 1].address)
            assert_int_equal(origins_find(&map, origins[i].address)->is_one_instruction, i % 2);
    assert_null(origins_find(&map, BIAS - 1));
    assert_null(origins_find(&map, origins[BLOCK_COUNT].address));
    section.size--;
    assert_int_equal(origins_open(section, &arena).chunks.count, 0);
    arena_free(&arena);
}

/* From a profile in which the block at offset 14 is never seen. */
static RewriteSummary optimize_from_samples(const Lifted *lifted, int rounds, Overlay *overlay)
{
    Collector collector = {0};
    uint64_t f = BIAS + specimen_function(&lifted->specimen, "f");
    map_file(&collector, "f");
    for (int round = 0; round < rounds; round++) {
        take_sample(&collector, (MadeSample){.address = f + 12});
        take_sample(&collector, (MadeSample){.address = f + 20});
        take_sample(&collector, (MadeSample){.address = f + 27});
    }
    tally_complete(&collector.tally);
    RewriteSummary summary;
    Error err;
    const Profile *profile = &collector.tally.profile;
    expect(optimize_module(profile, &lifted->specimen.module, profile->modules.items,
                           (OptimizeOptions){0}, overlay, &summary, &err),
           "%s", err.message);
    collector_free(&collector);
    return summary;
}

static uint64_t copy_of(const Overlay *overlay, uint64_t origin)
{
    VEC_EACH (block, &overlay->origins)
        if (block->origin == origin)
            return block->address;
    fail();
    return 0;
}

static void few_samples_move_nothing(void **state)
{
    (void)state;
    Lifted lifted;
    Overlay overlay;
    lifted_open(&lifted, AS_LIBRARY, BODY, CALLEE);
    RewriteSummary summary = optimize_from_samples(&lifted, 10, &overlay);
    assert_int_equal(summary.moved_count, 0);
    assert_int_equal(summary.thin_count, 1);
    assert_int_equal(overlay.patches.count, 0);
    arena_free(&overlay.arena);
    lifted_close(&lifted);
}

static void samples_in_an_optimized_file_map_back(void **state)
{
    (void)state;
    Lifted lifted;
    Overlay overlay;
    Error err;
    lifted_open(&lifted, AS_LIBRARY, BODY, CALLEE);
    uint64_t f = specimen_function(&lifted.specimen, "f"),
             g = specimen_function(&lifted.specimen, "g");
    assert_int_equal(optimize_from_samples(&lifted, 5000, &overlay).moved_count, 2);
    assert_true(copy_of(&overlay, f + 14) > copy_of(&overlay, f + 25));
    expect(install_file(&lifted.specimen.module, &overlay, "fast", NULL, &err), "%s", err.message);
    specimen_run("strip fast");

    Collector collector = {0};
    map_file(&collector, "fast");
    uint64_t test = BIAS + copy_of(&overlay, f + 6), call = BIAS + copy_of(&overlay, f + 20);
    uint64_t callee = BIAS + copy_of(&overlay, g);
    take_sample(&collector, (MadeSample){.address = BIAS + f});
    take_sample(&collector,
                (MadeSample){callee + 5, {call + 5}, 2, {{call + 7, test}, {test + 6, call}}});
    tally_complete(&collector.tally);

    uint8_t identity[MODULE_IDENTITY_BYTES];
    module_identity(&lifted.specimen.module, identity);
    const ProfileModule *module = profile_find_module(&collector.tally.profile, identity);
    expect(module && module->functions.count == 2, "the original's functions");
    const ProfileFunction *functions = module->functions.items;
    assert_int_equal(functions[0].samples.items[0].address, f);
    assert_int_equal(functions[1].samples.items[0].address, g + 5);
    assert_int_equal(collector.tally.profile.frames.items[1].address, f + 24);
    assert_int_equal(functions[0].ranges.count, 2);
    expect_span(functions[0].ranges.items[0], f + 20, f + 24);
    expect_span(functions[0].ranges.items[1], f + 25, f + 27);
    expect_span(functions[0].branches.items[0], f + 12, f + 20);
    collector_free(&collector);
    arena_free(&overlay.arena);
    lifted_close(&lifted);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(branch_records_become_branches_and_ranges),
        cmocka_unit_test(a_record_that_is_cut_short_is_ignored),
        cmocka_unit_test(rings_are_read_by_time_and_across_their_end),
        cmocka_unit_test(a_mapping_hides_what_it_covers_until_exec),
        cmocka_unit_test(the_address_map_keeps_every_block),
        cmocka_unit_test(few_samples_move_nothing),
        cmocka_unit_test(samples_in_an_optimized_file_map_back),
    };
    return cmocka_run_group_tests(tests, specimens_enter, specimens_leave);
}
