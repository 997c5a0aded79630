#include "lifted.h"
#include "passes/passes.h"
#include "passes/pipelines.h"

/* The offsets of its blocks. */
enum { ENTRY = 0, LOOP = 5, RARE = 13, LATCH = 19, EXIT = 23 };

static const char BODY[] = "mov $1000, %ecx\n"
                           "1: test $1, %edi\n jne 2f\n"
                           "add $1000000, %esi\n"
                           "2: dec %ecx\n jne 1b\n"
                           "ret";

static BlockId block_at(const Function *function, uint64_t offset)
{
    for (BlockId id = 0; id < function->blocks.count; id++)
        if (function_block(function, id)->address == function->entry->start + offset)
            return id;
    fail();
    return NO_INDEX;
}

static uint64_t count_at(const Function *function, uint64_t offset)
{
    return function_block(function, block_at(function, offset))->count;
}

static void count_edge(const Function *function, ProfileFunction *profile, uint64_t from,
                       uint64_t to, uint64_t count)
{
    profile->blocks.items[block_at(function, from)].count += count;
    VEC_EACH (edge, &profile->edges)
        if (edge->from == block_at(function, from) && edge->to == block_at(function, to))
            edge->count = count;
}

static void a_burst_that_missed_entries_is_completed(void **state)
{
    (void)state;
    Lifted lifted;
    ProfileFunction profile = {0};
    lifted_open(&lifted, AS_LIBRARY, BODY, "");
    Function *function = &lifted.function;
    describe_function(function, &profile);
    count_edge(function, &profile, LOOP, LATCH, 1000);
    count_edge(function, &profile, LATCH, LOOP, 990);
    count_edge(function, &profile, LATCH, EXIT, 10);
    profile.blocks.items[block_at(function, EXIT)].count = 10;
    apply_bursts(function, &profile);
    assert_in_range(count_at(function, ENTRY), 1, 10);
    assert_int_equal(count_at(function, ENTRY), count_at(function, EXIT));
    assert_int_equal(count_at(function, LOOP), count_at(function, LATCH));
    assert_int_equal(count_at(function, RARE), 0);
    lifted_close(&lifted);
}

static PassManager manager_for(const Function *function, ProfileMode mode, PassLog *log)
{
    PassManager manager;
    Pipeline pipeline = default_pipeline();
    manager_open(&manager, &pipeline, (ModuleView){.mode = mode}, function->program, log);
    return manager;
}

static void coverage_splits_and_keeps_the_order(void **state)
{
    (void)state;
    Lifted lifted;
    ProfileFunction profile = {0};
    lifted_open(&lifted, AS_LIBRARY, BODY, "");
    Function *function = &lifted.function;
    describe_function(function, &profile);
    VEC_EACH (block, &profile.blocks)
        block->count = block->address != function->entry->start + RARE;
    PassLog log = {0};
    PassManager manager = manager_for(function, PROFILE_COVER, &log);
    assert_int_equal(optimize_function(&manager, function, &profile, NULL), REASON_NONE);
    static const uint64_t expected[] = {ENTRY, LOOP, LATCH, EXIT, RARE};
    assert_int_equal(function->cold_start, COUNT(expected) - 1);
    for (size_t i = 0; i < COUNT(expected); i++)
        assert_int_equal(function->order.items[i], block_at(function, expected[i]));
    lifted_close(&lifted);
}

static void one_sample_makes_no_block_cold(void **state)
{
    (void)state;
    Lifted lifted;
    ProfileFunction description;
    lifted_open(&lifted, AS_LIBRARY, BODY, "");
    Function *function = &lifted.function;
    ProfileSample sample = {function->entry->start + LATCH, 1};
    Evidence evidence = {.samples = {&sample, 1, 1}, .sample_count = 1};
    PassLog log = {0};
    PassManager manager = manager_for(function, PROFILE_SAMPLE, &log);
    assert_int_equal(optimize_sampled_function(&manager, function, &evidence, &description),
                     REASON_NONE);
    assert_int_equal(function->cold_start, function->blocks.count);
    assert_int_equal(description.sample_count, 1);
    lifted_close(&lifted);
}

static void branch_records_count_the_blocks_that_they_pass(void **state)
{
    (void)state;
    Lifted lifted;
    lifted_open(&lifted, AS_LIBRARY, BODY, "");
    Function *function = &lifted.function;
    uint64_t f = function->entry->start;
    ProfileSpan runs[] = {{f + LOOP, f + RARE - 2, 3000},
                          {f + LOOP, f + EXIT - 2, 1000},
                          {f + LATCH, f + EXIT - 2, 3000}};
    ProfileFunction sampled = {.address = f, .ranges = {runs, COUNT(runs), COUNT(runs)}};
    ProfileModule module = {.sample_count = 200, .functions = {&sampled, 1, 1}};
    Evidence evidence = collect_evidence(&(Profile){0}, &module, function->arena);
    apply_samples(function, &evidence);
    assert_in_range(100 * count_at(function, RARE) / count_at(function, LOOP), 24, 26);
    lifted_close(&lifted);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_burst_that_missed_entries_is_completed),
        cmocka_unit_test(coverage_splits_and_keeps_the_order),
        cmocka_unit_test(one_sample_makes_no_block_cold),
        cmocka_unit_test(branch_records_count_the_blocks_that_they_pass),
    };
    return cmocka_run_group_tests(tests, specimens_enter, specimens_leave);
}
