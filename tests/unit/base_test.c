#include <errno.h>
#include <stdatomic.h>
#include <string.h>

#include "base/bytes.h"
#include "base/error.h"
#include "base/map.h"
#include "base/parallel.h"
#include "flow_graphs.h"

static void allocations_are_aligned_and_apart(void **state)
{
    enum { BLOCKS = 200 };
    uint64_t seed = 1;
    uint8_t *blocks[BLOCKS];
    uint32_t sizes[BLOCKS];
    for (int i = 0; i < BLOCKS; i++) {
        sizes[i] = random_below(&seed, 1U << random_below(&seed, 19));
        blocks[i] = memset(arena_reserve(*state, sizes[i], 1), i, sizes[i]);
        assert_int_equal((uintptr_t)blocks[i] % sizeof(uint64_t), 0);
    }
    for (int i = 0; i < BLOCKS; i++)
        assert_true(sizes[i] == 0 || (blocks[i][0] == i && blocks[i][sizes[i] - 1] == i));
}

static void a_reset_arena_reuses_its_largest_chunk(void **state)
{
    enum { LARGE = 9 << 20 };
    arena_reserve(*state, 1, 1);
    uint8_t *large = memset(arena_reserve(*state, LARGE, 1), 1, LARGE);
    arena_reserve(*state, 1, 1);
    arena_reset(*state);
    uint8_t *again = arena_zeroed(*state, LARGE, 1);
    assert_ptr_equal(again, large);
    assert_null(memchr(again, 1, LARGE));
}

static void adopted_memory_outlives_its_source(void **state)
{
    const char *texts[2];
    for (int i = 0; i < 2; i++) { /* into an empty arena, then into one in use */
        Arena source = {0};
        texts[i] = arena_printf(&source, "text %d", i);
        arena_adopt(*state, &source);
        assert_null(source.chunks);
    }
    assert_int_equal(arena_indexes(*state, 100)[99], NO_INDEX);
    assert_string_equal(texts[0], "text 0");
    assert_string_equal(texts[1], "text 1");
}

static jmp_buf after_exhaustion;

static void leave_on_exhaustion(void)
{
    longjmp(after_exhaustion, 1);
}

static void a_size_that_overflows_calls_the_handler(void **state)
{
    set_out_of_memory_handler(leave_on_exhaustion);
    if (!setjmp(after_exhaustion)) {
        arena_reserve(*state, SIZE_MAX / 8 + 2, 8);
        fail_msg("the size wrapped round");
    }
    set_out_of_memory_handler(abort);
}

static void a_vector_keeps_its_items_as_it_grows(void **state)
{
    IndexVec vec = {0};
    for (uint32_t i = 0; i < 1000; i++)
        vec_push(*state, &vec, vec.count ? vec_last(&vec) + 1 : 0);
    uint32_t seen = 0;
    VEC_EACH (item, &vec)
        assert_int_equal(*item, seen++);
    assert_int_equal(seen, 1000);
    assert_int_equal(vec_pop(&vec), 999);
    assert_int_equal(vec.count, 999);
}

/* A record's other words hold its first place. */
static void sorting_by_address_is_stable(void **state)
{
    uint64_t seed = 1;
    for (int round = 0; round < 200; round++) {
        size_t count = random_below(&seed, 500), words = 1 + random_below(&seed, 4);
        uint64_t *records = arena_array(*state, uint64_t, count * words), sum = 0;
        for (size_t i = 0; i < count * words; i++) {
            records[i] = i % words ? i / words : (uint64_t)random_below(&seed, 64) << 58 | 1;
            sum += records[i];
        }
        sort_by_address(records, (uint32_t)count, words * sizeof *records);
        for (size_t i = 0; i < count * words; i++)
            sum -= records[i];
        assert_int_equal(sum, 0);
        for (size_t i = words; i < count * words; i += words) {
            const uint64_t *before = &records[i - words], *own = &records[i];
            assert_true(before[0] < own[0] ||
                        (before[0] == own[0] && (words == 1 || before[1] < own[words - 1])));
        }
    }
}

static void sorted_addresses_are_searched_exactly(void **state)
{
    enum { VALUES = 64, SHIFT = 58 };
    uint64_t seed = 2;
    for (int pushes = 0; pushes < 100; pushes++) {
        AddressVec addresses = {0};
        bool present[VALUES] = {0};
        for (int i = 0; i < pushes; i++) {
            uint64_t value = random_below(&seed, VALUES);
            present[value] = true;
            vec_push(*state, &addresses, value << SHIFT);
        }
        addresses_sort_unique(&addresses);
        for (uint64_t value = 0, below = 0; value < VALUES; below += present[value++]) {
            assert_int_equal(vec_count_below(&addresses, value << SHIFT), below);
            assert_int_equal(addresses_contain(&addresses, value << SHIFT), present[value]);
        }
    }
}

static void a_map_agrees_with_an_array(void **state)
{
    enum { KEYS = 3000 };
    uint64_t seed = 3;
    IndexMap map = {0};
    uint32_t *expected = arena_indexes(*state, KEYS), count = 0;
    for (uint32_t step = 0; step < 3 * KEYS; step++) {
        uint32_t slot = random_below(&seed, KEYS);
        uint64_t key = slot % 2 ? -(uint64_t)slot : (uint64_t)slot << 40;
        assert_int_equal(map_get(&map, key), expected[slot]);
        count += expected[slot] == NO_INDEX;
        map_put(*state, &map, key, step);
        expected[slot] = step;
    }
    assert_int_equal(map.count, count);
}

static void a_slice_stays_inside_its_bytes(void **state)
{
    (void)state;
    static const uint8_t data[16];
    static const struct {
        uint64_t offset, size;
        bool fits;
    } cases[] = {{0, 16, true}, {16, 0, true}, {17, 0, false}, {1, 16, false}, {8, -1, false}};
    for (size_t i = 0; i < COUNT(cases); i++) {
        Bytes all = {data, sizeof data}, slice;
        assert_int_equal(bytes_slice(all, cases[i].offset, cases[i].size, &slice), cases[i].fits);
    }
}

static void writers_produce_the_standard_encodings(void **state)
{
    static const uint8_t expected[] = {0xb9, 0x64, 0xff, 0x7e, 0x34, 0x12, 'a', 0, 1, 0xcc};
    Buffer buffer = {0};
    write_uleb(&buffer, 12857);
    write_sleb(&buffer, -129);
    write_unsigned(&buffer, 0x1234, 2);
    write_string(&buffer, "a");
    write_padding(&buffer, 8, 0xcc);
    write_byte(&buffer, 1);
    write_padding(&buffer, 2, 0xcc);
    Bytes bytes = buffer_finish(&buffer, *state);
    assert_int_equal(bytes.size, sizeof expected);
    assert_memory_equal(bytes.data, expected, sizeof expected);
}

static void check_round_trip(uint64_t value, Arena *arena)
{
    Buffer buffer = {0};
    write_uleb(&buffer, value);
    write_sleb(&buffer, (int64_t)value);
    write_unsigned(&buffer, value, 8);
    write_unsigned(&buffer, value, 2);
    write_string(&buffer, "end");
    Reader reader = reader_over(buffer_finish(&buffer, arena));
    assert_int_equal(read_uleb(&reader), value);
    assert_int_equal(read_sleb(&reader), value);
    assert_int_equal(read_unsigned(&reader, 8), value);
    assert_int_equal(read_signed(&reader, 2), (int16_t)value);
    assert_string_equal(read_string(&reader), "end");
    assert_false(reader.failed);
    assert_int_equal(reader_remaining(&reader), 0);
}

static void numbers_round_trip_at_every_width(void **state)
{
    for (int bit = 0; bit < 64; bit++) {
        uint64_t power = (uint64_t)1 << bit, values[] = {power, power - 1, -power, -power - 1};
        for (size_t i = 0; i < COUNT(values); i++)
            check_round_trip(values[i], *state);
    }
}

static void reading_past_the_end_fails(void **state)
{
    (void)state;
    static const uint8_t unfinished[] = {0x80, 0x80, 0x80};
    Reader fixed = reader_over((Bytes){unfinished, sizeof unfinished}), leb = fixed, text = fixed;
    assert_int_equal(read_unsigned(&fixed, 4), 0);
    assert_int_equal(read_uleb(&leb), 0);
    assert_string_equal(read_string(&text), "");
    assert_true(fixed.failed && leb.failed && text.failed);
}

static void context_goes_before_the_cause(void **state)
{
    (void)state;
    Error err;
    assert_false(error_set(&err, "section %d", 14));
    assert_false(error_wrap(&err, "%s", "app"));
    assert_string_equal(err.message, "app: section 14");
    errno = ENOSPC;
    assert_false(error_from_errno(&err, "write"));
    assert_string_equal(err.message, "write: No space left on device");
}

static void a_long_context_gives_way_to_the_cause(void **state)
{
    (void)state;
    Error err;
    error_set(&err, "cause");
    error_wrap(&err, "%5000s", "context");
    assert_string_equal(strchr(err.message, ':'), ": cause");
}

typedef struct {
    atomic_uint *visits;
    atomic_bool busy[MAX_WORKERS], shared_a_worker;
} Tally;

static void visit(void *context, uint32_t worker, uint32_t index)
{
    Tally *tally = context;
    if (atomic_exchange(&tally->busy[worker], true))
        tally->shared_a_worker = true;
    tally->visits[index]++;
    tally->busy[worker] = false;
}

static void a_parallel_loop_visits_each_index_once(void **state)
{
    static const uint32_t counts[] = {0, 1, 31, 32, 33, 100000};
    for (size_t i = 0; i < COUNT(counts); i++) {
        Tally tally = {.visits = arena_array(*state, atomic_uint, counts[i] + 1)};
        parallel_for(counts[i], visit, &tally);
        assert_false(tally.shared_a_worker);
        for (uint32_t index = 0; index <= counts[i]; index++)
            assert_int_equal(tally.visits[index], index < counts[i]);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        ARENA_TEST(allocations_are_aligned_and_apart),
        ARENA_TEST(a_reset_arena_reuses_its_largest_chunk),
        ARENA_TEST(adopted_memory_outlives_its_source),
        ARENA_TEST(a_size_that_overflows_calls_the_handler),
        ARENA_TEST(a_vector_keeps_its_items_as_it_grows),
        ARENA_TEST(sorting_by_address_is_stable),
        ARENA_TEST(sorted_addresses_are_searched_exactly),
        ARENA_TEST(a_map_agrees_with_an_array),
        cmocka_unit_test(a_slice_stays_inside_its_bytes),
        ARENA_TEST(writers_produce_the_standard_encodings),
        ARENA_TEST(numbers_round_trip_at_every_width),
        cmocka_unit_test(reading_past_the_end_fails),
        cmocka_unit_test(context_goes_before_the_cause),
        cmocka_unit_test(a_long_context_gives_way_to_the_cause),
        ARENA_TEST(a_parallel_loop_visits_each_index_once),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
