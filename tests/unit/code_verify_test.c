/* Each test breaks a sound function in the ways that a faulty pass might. */
#include "code/reshape.h"
#include "code/stack.h"
#include "code/verify.h"
#include "lifted.h"
#include "passes/manager.h"

/* The entry branches round the middle, to the exit. */
static const char BODY[] = "push %rbx; .cfi_def_cfa_offset 16; .cfi_offset %rbx, -16\n"
                           "test %edi,%edi; jz 1f; mov $1,%ebx; mov %ebx,%eax\n"
                           "1: pop %rbx; .cfi_def_cfa_offset 8; ret";

static Block *entry_of(const Function *function)
{
    return function_block(function, BLOCK_ENTRY);
}

static Edge *way_of(const Function *function, uint32_t way)
{
    return block_edge(function, entry_of(function), way);
}

static Block *middle_of(const Function *function)
{
    return function_block(function, way_of(function, EDGE_NOT_TAKEN)->to);
}

static Block *exit_of(const Function *function)
{
    return function_block(function, way_of(function, EDGE_TAKEN)->to);
}

static Function *open_sound(Lifted *lifted)
{
    lifted_open(lifted, AS_LIBRARY, BODY, "");
    Function *function = &lifted->function;
    entry_of(function)->count = exit_of(function)->count = 10;
    way_of(function, EDGE_TAKEN)->count = 3;
    way_of(function, EDGE_NOT_TAKEN)->count = middle_of(function)->count = 7;
    block_edge(function, middle_of(function), 0)->count = 7;
    return function;
}

static void insert(Function *function, Block *block, Encoding encoding)
{
    Snippet snippet = snippet_at(function, block->frame);
    snippet_add(&snippet, encoding);
    block_splice(block, 0, 0, &snippet);
}

static void split_properly(PassRun *run)
{
    function_split_block(run->function, BLOCK_ENTRY, 1);
    pass_changed(run, 1);
}

static void aim_nowhere(PassRun *run)
{
    way_of(run->function, EDGE_TAKEN)->to = run->function->blocks.count;
}

static void aim_at_entry(PassRun *run)
{
    way_of(run->function, EDGE_TAKEN)->to = BLOCK_ENTRY;
}

static void lose_an_edge(PassRun *run)
{
    entry_of(run->function)->edge_count--;
}

static void share_an_edge(PassRun *run)
{
    middle_of(run->function)->first_edge = entry_of(run->function)->first_edge;
}

static void lose_the_branch(PassRun *run)
{
    entry_of(run->function)->instruction_count--;
}

static void return_early(PassRun *run)
{
    insert(run->function, middle_of(run->function), RETURN);
}

static void forget_a_reference(PassRun *run)
{
    insert(run->function, middle_of(run->function),
           encode_memory(MEMORY_LOAD, RAX, memory_at(RIP, 0)));
}

static void place_twice(PassRun *run)
{
    run->function->order.items[1] = run->function->order.items[2];
}

static void push_unannounced(PassRun *run)
{
    insert(run->function, middle_of(run->function), encode_push(RAX));
}

static void change_an_unsaved_register(PassRun *run)
{
    insert(run->function, middle_of(run->function), encode_move(R12, RAX));
}

static void take_the_entry_row(PassRun *run)
{
    middle_of(run->function)->instructions[1].frame.row = ROW_AT_ENTRY;
}

static void save_another_register(PassRun *run)
{
    insert(run->function, entry_of(run->function), encode_move(RBX, RAX));
}

static void miscount_a_block(PassRun *run)
{
    middle_of(run->function)->count++;
}

static void swap_edge_counts(PassRun *run)
{
    way_of(run->function, EDGE_TAKEN)->count = 7;
    way_of(run->function, EDGE_NOT_TAKEN)->count = 3;
}

static void the_manager_names_the_pass_and_its_fault(void **state)
{
    (void)state;
    static const struct {
        void (*run)(PassRun *run);
        const char *fault;
    } cases[] = {
        {split_properly, NULL},
        {aim_nowhere, "an edge to no block"},
        {aim_at_entry, "to the entry"},
        {lose_an_edge, "wrong number of edges"},
        {share_an_edge, "not its own"},
        {lose_the_branch, "does not end as it says"},
        {return_early, "before its end"},
        {forget_a_reference, "would not mend"},
        {place_twice, "each block once"},
        {push_unannounced, "unwind state is wrong"},
        {change_an_unsaved_register, "unwind state is wrong"},
        {take_the_entry_row, "unwind state is wrong"},
        {save_another_register, "unwind state is wrong"},
        {miscount_a_block, "counts no longer add up"},
        {swap_edge_counts, "counts no longer add up"},
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        Lifted lifted;
        Function *function = open_sound(&lifted);
        Pass pass = {.name = "suspect", .run = cases[i].run};
        Pipeline pipeline = {.passes = {&pass}, .count = 1, .limit = UINT64_MAX, .verifies = true};
        PassManager manager;
        PassLog log = {0};
        Error err = {0};
        manager_open(&manager, &pipeline, (ModuleView){.mode = PROFILE_EXACT}, &lifted.program,
                     &log);
        manager_run(&manager, function, &(ProfileFunction){0});
        expect(manager_close(&manager, &err) == !cases[i].fault, "case %zu: %s", i, err.message);
        expect(!cases[i].fault || (strstr(err.message, "in f after suspect") &&
                                   strstr(err.message, cases[i].fault)),
               "case %zu: %s", i, err.message);
        arena_free(&log.arena);
        lifted_close(&lifted);
    }
}

static void a_sound_function_has_no_fault(void **state)
{
    (void)state;
    Lifted lifted;
    Function *function = open_sound(&lifted);
    assert_null(find_graph_fault(function));
    assert_int_equal(find_frame_fault(function), NO_INDEX);
    assert_true(count_misfit(function) == 0);
    lifted_close(&lifted);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_sound_function_has_no_fault),
        cmocka_unit_test(the_manager_names_the_pass_and_its_fault),
    };
    return cmocka_run_group_tests(tests, specimens_enter, specimens_leave);
}
