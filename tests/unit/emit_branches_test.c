#include "emit/branches.h"
#include "lifted.h"
#include "passes/pipelines.h"
#include "x86/encode.h"

static void a_jump_is_short_as_far_as_it_reaches(void **state)
{
    (void)state;
    static const struct {
        const char *body;
        uint32_t size;
    } cases[] = {
        {"{disp32} jz 1f; .fill 127,1,0xfc; 1: ret", 2 + 127 + 1},
        {"jz 1f; .fill 128,1,0xfc; 1: ret", 6 + 128 + 1},
        {"1: .fill 126,1,0xfc; {disp32} jz 1b; ret", 126 + 2 + 1},
        {"1: .fill 127,1,0xfc; jz 1b; ret", 127 + 6 + 1},
        /* The second jump's growth puts the first out of reach. */
        {"jz 1f; jc 2f; .fill 125,1,0xfc; 1: .fill 3,1,0xfc; 2: ret", 6 + 6 + 125 + 3 + 1},
        /* Without the no-ops both fit. */
        {"jz 1f; jc 1f; .fill 125,1,0xfc; .nops 40; 1: ret", 2 + 2 + 125 + 1},
        {"jmp 1f; 1: ret", 1},
        {"jrcxz 1f; .fill 127,1,0xfc; 1: ret", 2 + 127 + 1},
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        Lifted lifted;
        Assembler assembler = {0};
        Copy copy;
        lifted_open(&lifted, AS_LIBRARY, cases[i].body, "");
        assert_int_equal(lifted.reason, REASON_NONE);
        assert_int_equal(
            assemble_function(&assembler, &lifted.function, &lifted.specimen.arena, &copy),
            REASON_NONE);
        expect(copy.parts[PART_HOT].size == cases[i].size, "%s", cases[i].body);
        assembler_free(&assembler);
        lifted_close(&lifted);
    }
}

/* Where control is after it has passed all unconditional jumps. */
static uint64_t follow_jumps(Decoder *decoder, const Fragment *code, uint64_t offset)
{
    for (;;) {
        assert_true(offset < code->size);
        const Shape *shape = decode(decoder, code->bytes + offset, code->size - offset);
        assert_non_null(shape);
        if (shape->flow != FLOW_JUMP && shape->operation != OP_NOP)
            return offset;
        offset = shape->flow == FLOW_JUMP ? shape_target(shape, code->bytes + offset, offset)
                                          : offset + shape->length;
    }
}

static void expect_branch_follows_edges(const Function *function, const BranchPlan *plan,
                                        const Fragment *code, BlockId id)
{
    const Block *block = function_block(function, id);
    uint64_t at = plan->blocks[id].place.offset + plan->blocks[id].body_size;
    const Shape *shape = decode(function->decoder, code->bytes + at, code->size - at);
    assert_non_null(shape);
    assert_int_equal(shape->flow, block_last(block)->shape->flow);
    uint32_t inverted = shape->condition ^ block_last(block)->shape->condition;
    assert_in_range(inverted, 0, shape->flow == FLOW_BRANCH);

    uint64_t exits[] = {shape_target(shape, code->bytes + at, at), at + shape->length};
    for (uint32_t i = 0; i < COUNT(exits); i++)
        assert_int_equal(follow_jumps(function->decoder, code, exits[i]),
                         plan->blocks[block_edge(function, block, i ^ inverted)->to].place.offset);
}

static void shuffle(Function *function, uint64_t *seed)
{
    for (uint32_t i = 1; i < function->order.count; i++) {
        uint32_t other = 1 + (uint32_t)specimen_random(seed, i);
        BlockId id = function->order.items[i];
        function->order.items[i] = function->order.items[other];
        function->order.items[other] = id;
        function_block(function, id)->alignment = specimen_random(seed, 4) ? 0 : 16;
    }
    VEC_EACH (edge, &function->edges)
        edge->count = specimen_random(seed, 3);
}

static void branches_follow_their_edges_in_any_order(void **state)
{
    (void)state;
    Lifted lifted;
    lifted_open(&lifted, AS_LIBRARY,
                ".irp size,1,9,17,26,33,41,50,58\n 1: .fill \\size,1,0xfc; jz 2f; cld; loop 1b;"
                ".fill \\size,1,0xfc; jrcxz 2f; cld; jl 1b; 2:\n.endr\n ret",
                "");
    assert_int_equal(lifted.reason, REASON_NONE);
    Function *function = &lifted.function;
    Assembler assembler = {0};
    uint64_t seed = 1;
    for (int round = 0; round < 300; round++) {
        Copy copy;
        shuffle(function, &seed);
        BranchPlan plan = plan_branches(function);
        assert_int_equal(assemble_function(&assembler, function, function->arena, &copy),
                         REASON_NONE);
        for (BlockId id = 0; id < function->blocks.count; id++)
            if (function_block(function, id)->end == END_BRANCH)
                expect_branch_follows_edges(function, &plan, &copy.parts[PART_HOT], id);
    }
    assembler_free(&assembler);
    lifted_close(&lifted);
}

/* Else the probe could never be bypassed. */
static void no_way_to_a_detour_straddles_a_cache_line(void **state)
{
    (void)state;
    Lifted lifted;
    lifted_open(&lifted, AS_LIBRARY,
                "size = 1\n.rept 200\n jz 1f; .fill size,1,0xfc; call g; 1:\n"
                "size = size + 1\n.endr\n ret",
                "FUNC g\n ud2; ret\nEND");
    ProfileFunction description = {0};
    Assembler assembler = {0};
    Copy copy;
    assert_int_equal(instrument_function(&lifted.function, (CountingOptions){.mode = PROFILE_COVER},
                                         NULL, &description),
                     REASON_NONE);
    assert_int_equal(assemble_function(&assembler, &lifted.function, &lifted.specimen.arena, &copy),
                     REASON_NONE);
    assert_true(copy.detours.count >= 200);
    assert_int_equal(copy.parts[PART_HOT].alignment, CACHE_LINE_BYTES);
    VEC_EACH (detour, &copy.detours)
        assert_true(detour->field.offset % CACHE_LINE_BYTES + FIELD_BYTES <= CACHE_LINE_BYTES);
    assembler_free(&assembler);
    lifted_close(&lifted);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_jump_is_short_as_far_as_it_reaches),
        cmocka_unit_test(branches_follow_their_edges_in_any_order),
        cmocka_unit_test(no_way_to_a_detour_straddles_a_cache_line),
    };
    return cmocka_run_group_tests(tests, specimens_enter, specimens_leave);
}
