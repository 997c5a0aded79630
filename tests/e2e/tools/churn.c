/* A pass that checks what it is shown, and makes every edit that keeps the meaning: it encodes each
 * instruction anew, and spoils each register and the flags wherever they are dead. */
#include <hone/hone.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#define CHECK(condition) ((condition) ? (void)0 : hone_fail("%s", #condition))

static const char *before, *after;
static bool edits;
static uint64_t functions, replaced, inserted, made_by_hone, instructions_run;

static bool leads_in(const hone_edge *edge)
{
    const hone_edge *other;
    for (size_t i = 0; (other = hone_block_edge_in(hone_edge_to(edge), i)); i++)
        if (other == edge)
            return true;
    return false;
}

static void check_edges(const hone_block *block)
{
    const hone_edge *edge;
    for (size_t i = 0; (edge = hone_block_edge_out(block, i)); i++) {
        CHECK(hone_edge_from(edge) == block);
        CHECK(!hone_edge_to(edge) || leads_in(edge));
        CHECK(!hone_edge_is_back(edge) || hone_block_loop(block));
        CHECK(hone_edge_kind_of(edge) != HONE_EDGE_TAKEN ||
              hone_instruction_target(hone_block_last(block)) == hone_edge_target(edge));
        CHECK(hone_edge_to(edge) || hone_edge_kind_of(edge) != HONE_EDGE_TAKEN ||
              hone_instruction_flow(hone_block_last(block)) != HONE_FLOW_BRANCH ||
              hone_instruction_leaves(hone_block_last(block)));
    }
    for (size_t i = 0; (edge = hone_block_edge_in(block, i)); i++)
        CHECK(hone_edge_to(edge) == block && hone_block_index(hone_edge_from(edge)) < SIZE_MAX);
}

static void check_block(const hone_block *block)
{
    const hone_instruction *instruction;
    size_t size = 0;
    for (size_t i = 0; (instruction = hone_block_instruction(block, i)); i++) {
        size += hone_instruction_size(instruction);
        made_by_hone += !hone_instruction_address(instruction);
        instructions_run += hone_block_runs(block);
        CHECK(strcmp(hone_instruction_text(instruction), "(bad)") != 0);
        hone_instruction_callee(instruction);
    }
    CHECK(size > 0 && size == hone_block_size(block));
    check_edges(block);
}

static void check_function(const hone_function *function)
{
    const hone_block *block;
    const hone_loop *loop;
    const hone_trace *trace;
    size_t in_traces = 0;
    for (size_t i = 0; (block = hone_function_block(function, i)); i++)
        check_block(block);
    for (size_t i = 0; (loop = hone_function_loop(function, i)); i++)
        CHECK(hone_loop_contains(loop, hone_loop_header(loop)));
    for (size_t i = 0; (trace = hone_function_trace(function, i)); i++)
        for (size_t j = 0; hone_trace_block(trace, j); j++)
            in_traces++;
    CHECK(in_traces == hone_function_block_count(function));
    CHECK(hone_block_address(hone_function_block(function, 0)) == hone_function_address(function));
    CHECK(hone_module_locate(hone_function_module(function), hone_function_address(function))
              .function_address == hone_function_address(function));
}

static void encode_anew(const hone_instruction *instruction)
{
    hone_operand operands[16];
    size_t count = 0;
    while ((operands[count] = hone_instruction_operand(instruction, count)).kind)
        count++;
    replaced += hone_replace_instruction(
        instruction, hone_encode(hone_instruction_mnemonic(instruction), count, operands));
}

/* hone has to refuse each of these that would do harm. */
static void spoil_before(const hone_instruction *instruction, size_t turn)
{
    hone_operand operands[] = {hone_operand_register((hone_register)(turn % 16), 8),
                               hone_operand_immediate(-0x5a5a5a5a)};
    inserted += hone_insert_before(instruction, hone_encode("mov", 2, operands));
    inserted += hone_insert_before(instruction, hone_encode("cmp", 2, operands));
}

static void churn(hone_function *function)
{
    static size_t turn;
    const hone_block *block;
    const hone_instruction *instruction;
    functions++;
    CHECK(hone_run_passes(function, before));
    check_function(function);
    for (size_t i = 0; edits && (block = hone_function_block(function, i)); i++)
        for (size_t j = 0; (instruction = hone_block_instruction(block, j)); j++) {
            spoil_before(instruction, turn++);
            encode_anew(instruction);
        }
    CHECK(hone_run_passes(function, after));
    check_function(function);
}

static void report(void)
{
    printf("functions %" PRIu64 " replaced %" PRIu64 " inserted %" PRIu64 " new %" PRIu64
           " run %" PRIu64 "\n",
           functions, replaced, inserted, made_by_hone, instructions_run);
}

HONE_TOOL("churn", "edits all that it may")
{
    before = hone_option("before", "none", "passes to run first");
    after = hone_option("after", "none", "passes to run after the edits");
    edits = !hone_option_flag("look", "makes no edits");
    hone_add_pass("churn", "edits all that it may", churn);
    hone_on_exit(report);
}
