/* Walks random graphs, counting where the plan says, and expects the reader's half to give back
 * every count. */
#include <math.h>
#include <string.h>

#include "profile/flow_model.h"
#include "profile/function_codec.h"
#include "profile/plan.h"
#include "specimen.h"

enum { TRIALS = 500, MAX_BLOCKS = 30, MAX_EDGES = 3 * MAX_BLOCKS, WALKS = 20, MAX_STEPS = 200 };

static ProfileBlock random_block(uint64_t *seed, bool is_first, bool is_last)
{
    static const uint8_t lengths[] = {1, 15, 4, 7, 2};
    return (ProfileBlock){.address = 0x400000 + specimen_random(seed, 0x100000),
                          .callee = specimen_random(seed, 2) * specimen_random(seed, UINT64_MAX),
                          .lengths = lengths,
                          .instruction_count = (uint32_t)specimen_random(seed, COUNT(lengths) + 1),
                          .end = (uint8_t)specimen_random(seed, PROFILE_END_TRAP + 1),
                          .is_entry = is_first || specimen_random(seed, 8) == 0,
                          .may_leave = is_last || specimen_random(seed, 4) == 0};
}

/* Each block can reach the last, which leaves. */
static ProfileFunction random_function(uint64_t *seed, Arena *arena)
{
    ProfileFunction function = {.address = 0x480000, .size = 9, .hash = *seed, .name = "f"};
    uint32_t count = 1 + (uint32_t)specimen_random(seed, MAX_BLOCKS);
    for (uint32_t i = 0; i < count; i++) {
        vec_push(arena, &function.blocks, random_block(seed, i == 0, i + 1 == count));
        if (i + 1 < count)
            vec_push(arena, &function.edges, (ProfileEdge){.from = i, .to = i + 1});
        for (uint64_t extra = specimen_random(seed, 3); extra > 0; extra--)
            vec_push(arena, &function.edges,
                     (ProfileEdge){.from = i, .to = (uint32_t)specimen_random(seed, count)});
    }

    float costs[MAX_BLOCKS + MAX_EDGES];
    for (size_t i = 0; i < COUNT(costs); i++)
        costs[i] = (float)specimen_random(seed, 10);
    plan_place_counters(&function, costs, costs + MAX_BLOCKS, arena);
    return function;
}

static void pass(uint64_t *count, uint32_t counter, uint64_t *counters)
{
    ++*count;
    if (counter != NO_INDEX)
        counters[counter]++;
}

static void walk(ProfileFunction *function, uint32_t at, uint64_t *counters, uint64_t *seed)
{
    function->calls += at == 0;
    for (int step = 0;; step++) {
        ProfileBlock *block = &function->blocks.items[at];
        pass(&block->count, block->counter, counters);
        ProfileEdge *next = NULL;
        uint64_t choices = block->may_leave;
        VEC_EACH (edge, &function->edges)
            if (edge->from == at && (step < MAX_STEPS || edge->to == at + 1) &&
                specimen_random(seed, ++choices) == 0)
                next = edge;
        if (!next)
            return;
        pass(&next->count, next->counter, counters);
        at = next->to;
    }
}

static ProfileFunction encode_and_decode(const ProfileFunction *function, Arena *arena)
{
    Buffer encoded = {0};
    plan_encode_function(&encoded, function);
    Reader reader = reader_over(buffer_bytes(&encoded));
    ProfileFunction decoded;
    assert_true(
        decode_graph(decode_function(&reader, &decoded, arena), PROFILE_EXACT, &decoded, arena));
    assert_false(reader.failed || reader_remaining(&reader));
    buffer_free(&encoded);
    return decoded;
}

static void expect_same_block(const ProfileBlock *a, const ProfileBlock *b)
{
    assert_int_equal(a->count, b->count);
    assert_true(a->address == b->address && a->callee == b->callee && a->end == b->end);
    assert_true(a->counter == b->counter && a->target_slot == b->target_slot);
    assert_true(a->is_entry == b->is_entry && a->may_leave == b->may_leave);
    assert_int_equal(a->instruction_count, b->instruction_count);
    assert_memory_equal(a->lengths, b->lengths, a->instruction_count);
}

static void every_count_comes_back(void **state)
{
    (void)state;
    uint64_t seed = 1;
    for (int trial = 0; trial < TRIALS; trial++) {
        Arena arena = {0};
        ProfileFunction truth = random_function(&seed, &arena);
        uint64_t *counters = arena_array(&arena, uint64_t, truth.counter_count);
        for (uint32_t i = 0; i < WALKS * truth.blocks.count; i++)
            if (truth.blocks.items[i / WALKS].is_entry)
                walk(&truth, i / WALKS, counters, &seed);

        ProfileFunction read = encode_and_decode(&truth, &arena);
        bool cut_off = false;
        assert_true(derive_counts(&read, counters, &cut_off, &arena) && !cut_off);
        assert_true(read.hash == truth.hash && read.size == truth.size && !read.reason);
        assert_int_equal(read.calls, truth.calls);
        for (uint32_t i = 0; i < truth.blocks.count; i++)
            expect_same_block(&read.blocks.items[i], &truth.blocks.items[i]);
        for (uint32_t i = 0; i < truth.edges.count; i++)
            assert_int_equal(read.edges.items[i].count, truth.edges.items[i].count);
        arena_free(&arena);
    }
}

/* Whatever the decoder accepts must be safe to derive counts from. */
static void changed_bytes_are_refused_or_harmless(void **state)
{
    (void)state;
    uint64_t seed = 2, refused = 0;
    for (int trial = 0; trial < 10 * TRIALS; trial++) {
        Arena arena = {0};
        ProfileFunction function = random_function(&seed, &arena);
        Buffer encoded = {0};
        plan_encode_function(&encoded, &function);
        Reader reader = reader_over(buffer_bytes(&encoded));
        Bytes graph = decode_function(&reader, &function, &arena);
        encoded.data[encoded.size - 1 - specimen_random(&seed, graph.size)] ^=
            1 << specimen_random(&seed, 8);

        uint64_t *counters = arena_array(&arena, uint64_t, function.counter_count);
        bool cut_off = false;
        refused += !decode_graph(graph, PROFILE_EXACT, &function, &arena) ||
                   !derive_counts(&function, counters, &cut_off, &arena);
        assert_false(cut_off);
        buffer_free(&encoded);
        arena_free(&arena);
    }
    assert_true(refused > TRIALS);
}

/* Block 0 branches to 1 and 2, and both go on to 3. Edges cannot be counted. */
static ProfileFunction diamond(const float block_costs[4], Arena *arena)
{
    static ProfileBlock blocks[] = {{.is_entry = true}, {0}, {0}, {.may_leave = true}};
    static ProfileEdge edges[] = {
        {.from = 0, .to = 1}, {.from = 0, .to = 2}, {.from = 1, .to = 3}, {.from = 2, .to = 3}};
    ProfileFunction function = {.blocks = {blocks, 4, 4}, .edges = {edges, 4, 4}};
    plan_place_counters(&function, block_costs, (float[]){INFINITY, INFINITY, INFINITY, INFINITY},
                        arena);
    return function;
}

static void the_cheapest_places_get_the_counters(void **state)
{
    (void)state;
    Arena arena = {0};
    ProfileFunction function = diamond((float[]){5, 9, 1, 8}, &arena);
    assert_int_equal(function.counter_count, 2);
    assert_int_equal(function.blocks.items[0].counter, 0);
    assert_int_equal(function.blocks.items[2].counter, 1);
    arena_free(&arena);
}

static void flow_that_does_not_add_up_is_clamped_and_flagged(void **state)
{
    (void)state;
    Arena arena = {0};
    ProfileFunction function = diamond((float[]){9, 9, 1, 1}, &arena);
    bool cut_off = false;
    uint64_t died_in_block_2[] = {1, 0};
    assert_true(derive_counts(&function, died_in_block_2, &cut_off, &arena) && cut_off);
    assert_int_equal(function.blocks.items[1].count, 0);
    assert_int_equal(function.blocks.items[2].count, 1);
    arena_free(&arena);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_count_comes_back),
        cmocka_unit_test(changed_bytes_are_refused_or_harmless),
        cmocka_unit_test(the_cheapest_places_get_the_counters),
        cmocka_unit_test(flow_that_does_not_add_up_is_clamped_and_flagged),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
