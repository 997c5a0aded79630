/* hints.c - what the IR says of how likely its edges are. The heuristics and their weights are
 * LLVM's own, so that frequencies agree with what its passes see. */
#include <string.h>

#include "base/prefixes.h"
#include "llvm/body.h"

enum {
    LIKELY = 20,
    UNLIKELY = 12,
    ORDERED = (1 << 20) - 1, /* against 1 for a NaN */
    EXPECTED = 2000,         /* against 1 for each other edge */
};

/* A node that has a choice. */
typedef struct {
    IrValue terminator;
    double *weights;
    uint32_t edge_count;
    uint32_t expected; /* among its own edges, or NO_INDEX */
} Branch;

static bool calls_with(const IrBody *body, const FrontBlock *block, const char *attribute)
{
    for (uint32_t i = 0; i < block->count; i++) {
        IrValue instruction = body->instructions.items[block->first + i];
        if (value_opcode(instruction) == IR_Call &&
            call_attribute(instruction, IR_AttributeFunctionIndex, attribute))
            return true;
    }
    return false;
}

static bool is_landing_pad(const IrBody *body, const FrontBlock *block)
{
    const IrValue *instruction = &body->instructions.items[block->first];
    while (value_opcode(*instruction) == IR_PHI)
        instruction++;
    unsigned opcode = value_opcode(*instruction);
    return opcode == IR_LandingPad || opcode == IR_CatchPad || opcode == IR_CleanupPad ||
           opcode == IR_CatchSwitch;
}

static NodeHint node_hint(const IrBody *body, uint32_t node)
{
    const FrontBlock *block = &body->blocks[node];
    const IrValue *last = &body->instructions.items[block->first + block->count - 1];
    if (value_opcode(*last) == IR_Unreachable ||
        (block->count > 1 && !strcmp(intrinsic_name(last[-1]), "llvm.experimental.deoptimize")))
        return calls_with(body, block, "noreturn") ? NODE_NO_RETURN : NODE_UNREACHABLE;
    if (is_landing_pad(body, block))
        return NODE_UNWINDS;
    return calls_with(body, block, "cold") ? NODE_COLD : NODE_ORDINARY;
}

static unsigned profile_kind(const IrBody *body)
{
    return llvm.GetMDKindIDInContext(body->unit->context, "prof", strlen("prof"));
}

/* Before LLVM 19 only the numbers told that weights came from __builtin_expect. */
static bool read_weights(IrBody *body, Branch *branch)
{
    IrValue node = llvm.GetMetadata(branch->terminator, profile_kind(body));
    if (!node || strcmp(metadata_string(node, 0, body->scratch), "branch_weights") != 0)
        return false;
    bool is_expected = strcmp(metadata_string(node, 1, body->scratch), "expected") == 0;
    if (llvm.GetMDNodeNumOperands(node) != 1 + is_expected + branch->edge_count)
        return false;
    uint32_t heaviest = 0, ones = 0;
    double *weights = branch->weights;
    for (uint32_t i = 0; i < branch->edge_count; i++) {
        weights[i] = (double)llvm.ConstIntGetZExtValue(llvm.GetOperand(node, 1 + is_expected + i));
        heaviest = weights[i] > weights[heaviest] ? i : heaviest;
        ones += weights[i] == 1;
    }
    if (is_expected || (weights[heaviest] == EXPECTED && ones + 1 == branch->edge_count))
        branch->expected = heaviest;
    return true;
}

static bool is_expectation(IrValue value, int64_t *expected)
{
    return starts_with(intrinsic_name(value), "llvm.expect") &&
           constant_integer(llvm.GetOperand(value, 1), expected);
}

/* The call of llvm.expect that a branch or a switch tests, or NULL. */
static IrValue find_expectation(const Branch *branch, uint32_t *edge)
{
    IrValue terminator = branch->terminator;
    int64_t expected, number = 0;
    if (value_opcode(terminator) == IR_Switch) {
        IrValue call = llvm.GetOperand(terminator, 0);
        if (!is_expectation(call, &expected))
            return NULL;
        for (*edge = branch->edge_count - 1; *edge > 0; --*edge)
            if (constant_integer(llvm.GetSwitchCaseValue(terminator, *edge), &number) &&
                number == expected)
                break;
        return call;
    }
    if (value_opcode(terminator) != IR_Br)
        return NULL;
    IrValue call = llvm.GetCondition(terminator);
    unsigned predicate = IR_IntNE;
    if (value_opcode(call) == IR_ICmp && constant_integer(llvm.GetOperand(call, 1), &number)) {
        predicate = llvm.GetICmpPredicate(call);
        call = llvm.GetOperand(call, 0);
    }
    if ((predicate != IR_IntEQ && predicate != IR_IntNE) || !is_expectation(call, &expected))
        return NULL;
    *edge = (expected == number) == (predicate == IR_IntEQ) ? 0 : 1;
    return call;
}

/* For IR that no pass has seen: the first one turns the call into weights. */
static bool read_expectation(Branch *branch)
{
    uint32_t edge = 0, others = branch->edge_count - 1;
    IrValue call = find_expectation(branch, &edge);
    if (!call)
        return false;
    double chance = (double)EXPECTED / (EXPECTED + others);
    int is_inexact;
    if (llvm.GetNumArgOperands(call) > 2 &&
        llvm.GetValueKind(llvm.GetOperand(call, 2)) == IR_ConstantFPValueKind)
        chance = llvm.ConstRealGetDouble(llvm.GetOperand(call, 2), &is_inexact);
    if (!(chance >= 0 && chance <= 1))
        return false;
    for (uint32_t i = 0; i < branch->edge_count; i++)
        branch->weights[i] = i == edge ? chance : (1 - chance) / others;
    branch->expected = chance > (1 - chance) / others ? edge : others == 1 ? !edge : NO_INDEX;
    return true;
}

static OddsSource weigh(Branch *branch, OddsSource source, bool is_likely)
{
    branch->weights[!is_likely] = LIKELY;
    branch->weights[is_likely] = UNLIKELY;
    return source;
}

static bool tests_one_bit(IrValue value)
{
    int64_t mask;
    return value_opcode(value) == IR_And && constant_integer(llvm.GetOperand(value, 1), &mask) &&
           __builtin_popcountll(llvm.ConstIntGetZExtValue(llvm.GetOperand(value, 1))) == 1;
}

static bool compares_strings(IrValue value)
{
    static const char NAMES[][12] = {"strcmp",      "strncmp", "strcasecmp",
                                     "strncasecmp", "memcmp",  "bcmp"};
    IrValue callee = value_opcode(value) == IR_Call ? called_function(value) : NULL;
    for (size_t i = 0; callee && i < COUNT(NAMES); i++)
        if (strcmp(value_name(callee), NAMES[i]) == 0)
            return true;
    return false;
}

static OddsSource weigh_integers(Branch *branch, IrValue comparison)
{
    IrValue left = llvm.GetOperand(comparison, 0), right = llvm.GetOperand(comparison, 1);
    unsigned predicate = llvm.GetICmpPredicate(comparison);
    bool is_equality = predicate == IR_IntEQ || predicate == IR_IntNE;
    int64_t number;
    if (is_equality && is_pointer(left))
        return weigh(branch, ODDS_POINTER, predicate == IR_IntNE);
    if (!constant_integer(right, &number) || tests_one_bit(left))
        return ODDS_EQUAL;
    number = llvm.ConstIntGetZExtValue(right) == 1 ? 1 : number; /* `true` is not -1 */

    /* LLVM writes x <= 0 as x < 1, and x >= 0 as x > -1. */
    bool applies = compares_strings(left) ? is_equality
                   : predicate == IR_IntSLT
                       ? number == 0 || number == 1
                       : (is_equality || predicate == IR_IntSGT) && (number == 0 || number == -1);
    return applies ? weigh(branch, ODDS_ZERO, predicate == IR_IntNE || predicate == IR_IntSGT)
                   : ODDS_EQUAL;
}

/* LLVM calls `oeq` likely, since it is not true of a NaN and itself. */
static OddsSource weigh_floats(Branch *branch, IrValue comparison)
{
    unsigned predicate = llvm.GetFCmpPredicate(comparison);
    if (predicate == IR_RealORD || predicate == IR_RealUNO) {
        branch->weights[predicate == IR_RealUNO] = ORDERED;
        branch->weights[predicate == IR_RealORD] = 1;
        return ODDS_FLOAT;
    }
    if (predicate == IR_RealOEQ || predicate == IR_RealONE || predicate == IR_RealUNE)
        return weigh(branch, ODDS_FLOAT, true);
    return predicate == IR_RealUEQ ? weigh(branch, ODDS_FLOAT, false) : ODDS_EQUAL;
}

static OddsSource weigh_branch(IrBody *body, Branch *branch)
{
    if (read_weights(body, branch) || read_expectation(branch))
        return ODDS_WEIGHTS;
    if (value_opcode(branch->terminator) != IR_Br)
        return ODDS_EQUAL;
    IrValue condition = llvm.GetCondition(branch->terminator);
    if (value_opcode(condition) == IR_ICmp)
        return weigh_integers(branch, condition);
    return value_opcode(condition) == IR_FCmp ? weigh_floats(branch, condition) : ODDS_EQUAL;
}

/* From a profile that the compiler was given, or -1. */
static double entry_count(IrBody *body)
{
    size_t count;
    int64_t calls = -1;
    IrAttachments attachments = llvm.GlobalCopyAllMetadata(body->function, &count);
    for (size_t i = 0; i < count; i++) {
        if (llvm.ValueMetadataEntriesGetKind(attachments, i) != profile_kind(body))
            continue;
        IrValue node = llvm.MetadataAsValue(body->unit->context,
                                            llvm.ValueMetadataEntriesGetMetadata(attachments, i));
        if (strcmp(metadata_string(node, 0, body->scratch), "function_entry_count") == 0)
            constant_integer(llvm.GetOperand(node, 1), &calls);
    }
    llvm.DisposeValueMetadataEntries(attachments);
    return (double)MAX(calls, -1);
}

void add_hints(IrBody *body)
{
    Graph graph = body->result->graph;
    uint8_t *nodes = arena_array(body->keep, uint8_t, graph.node_count);
    body->sources = arena_array(body->keep, uint8_t, graph.node_count);
    body->weights = arena_array(body->keep, double, graph.edge_count);
    for (uint32_t node = 0, edge = 0; node < graph.node_count; node++) {
        IrValue terminator = block_terminator(body, node);
        Branch branch = {terminator, body->weights + edge, llvm.GetNumSuccessors(terminator),
                         NO_INDEX};
        nodes[node] = node_hint(body, node);
        if (branch.edge_count > 1)
            body->sources[node] = weigh_branch(body, &branch);
        if (branch.edge_count == 2 && body->sources[node] != ODDS_WEIGHTS)
            weigh_resets(body, node);
        if (branch.expected != NO_INDEX)
            body->blocks[node].expected_edge = edge + branch.expected;
        edge += branch.edge_count;
    }
    body->result->hints =
        (Hints){.nodes = nodes, .sources = body->sources, .weights = body->weights};
    body->result->calls = entry_count(body);
}
