/* The profile says how often source positions ran, and so how often some blocks did. Those counts
 * need not add up, since the binary is not this IR. The likeliest flow behind them gives the edges.
 * Where they leave a choice, the static probabilities make it. */
#include "llvm/profile.h"

#include <math.h>

#include "flow/inference.h"
#include "formats/tree_builder.h"
#include "llvm/positions.h"

/* How firmly a position tells its block's count. */
typedef enum {
    UNSEEN,
    SEEN_SHARED,      /* other blocks have it too, and this is the likeliest of them */
    SEEN_JUMP,        /* which the binary may have dropped or borrowed */
    SEEN_COMPUTATION, /* which it may have moved */
    SEEN_TRANSFER,    /* a call or a branch */
} Firmness;

static const double EXPOSURES[] = {0, 0.03, 0.1, 0.5, 1};
static const double GUESS_EXPOSURE = 0x1p-12;
static const double LARGEST_FLOW = 0x1p36;
static const double NOTABLE_DIFFERENCE = 0.01; /* of a probability from the static one */

/* Each round shares out the flow of the round before by the static probabilities. */
enum { ROUNDS = 3 };

struct LineProfile {
    SourceTree tree;
    Positions positions;
    uint32_t functions, functions_run;
    uint32_t blocks, blocks_counted, branches, branches_decided; /* in the functions that ran */
};

typedef struct {
    double count;
    Firmness firmness;
} BlockCount;

typedef struct {
    IrBody *body;
    Graph graph;
    const double *guesses; /* the static probabilities */
    double *runs;          /* by node: at first by the guesses, and in the end by the profile */
    BlockCount *counts;
    uint32_t *ways_in;
    double *flows; /* by edge */
} Fit;

LineProfile *line_profile_open(const FrontOptions *options, Error *err)
{
    Study study;
    if (!study_open(&study, options->profile, (Search){0}, ignore_notice, err))
        return NULL;
    LineProfile *profile = heap_resize(NULL, 1, sizeof *profile);
    *profile = (LineProfile){0};
    bool ok = build_source_tree(&profile->tree, &study, &(ExportOptions){0}, FOR_IR, err);
    study_close(&study);
    if (ok)
        return profile;
    line_profile_close(profile);
    error_wrap(err, "%s", options->profile);
    return NULL;
}

void line_profile_close(LineProfile *profile)
{
    if (profile)
        arena_free(&profile->tree.arena);
    free(profile);
}

bool line_profile_meet(LineProfile *profile, Unit *unit, const Definitions *definitions, Error *err)
{
    bool has_locations = false;
    profile->positions = index_positions(&profile->tree, unit, definitions);
    VEC_EACH (definition, definitions) {
        const Copies *copies = function_copies(&profile->positions, definition->value);
        if (copies && copies->bodies.count)
            return true;
        has_locations |= copies != NULL;
    }
    if (!has_locations)
        return error_set(err, "%s has no debug locations to map a profile by; compile it with -g",
                         unit->options->path);
    return error_set(err, "%s has counts for no function of %s", unit->options->profile,
                     unit->options->path);
}

static Firmness firmness_of(IrValue instruction)
{
    unsigned opcode = value_opcode(instruction);
    if (opcode == IR_Br)
        return llvm.GetNumSuccessors(instruction) > 1 ? SEEN_TRANSFER : SEEN_JUMP;
    bool calls = is_call(opcode) && !*intrinsic_name(instruction);
    return calls || opcode == IR_Switch ? SEEN_TRANSFER : SEEN_COMPUTATION;
}

typedef struct {
    PositionCount position;
    uint32_t node;
    Firmness firmness;
} Mention;

typedef VEC(Mention) Mentions;

static Mentions find_mentions(Positions *positions, const IrBody *body)
{
    Mentions mentions = {0};
    for (uint32_t node = 0; node < body->result->graph.node_count; node++) {
        for (uint32_t i = 0; i < body->blocks[node].count; i++) {
            IrValue instruction = body->instructions.items[body->blocks[node].first + i];
            PositionCount position;
            if (value_opcode(instruction) != IR_PHI &&
                count_instruction(positions, instruction, &position))
                vec_push(body->scratch, &mentions,
                         (Mention){position, node, firmness_of(instruction)});
        }
    }
    return mentions;
}

/* A block takes the largest count among its firmest positions. Returns the largest of all. */
static double count_blocks(Fit *fit, const Mentions *mentions)
{
    Arena *scratch = fit->body->scratch;
    IndexMap owners = {0}, shared = {0};
    VEC_EACH (mention, mentions) {
        uint32_t owner = map_get(&owners, mention->position.place);
        if (owner != NO_INDEX && owner != mention->node)
            map_put(scratch, &shared, mention->position.place, 0);
        if (owner == NO_INDEX || fit->runs[mention->node] > fit->runs[owner])
            map_put(scratch, &owners, mention->position.place, mention->node);
    }
    double largest = 0;
    VEC_EACH (mention, mentions) {
        uint64_t place = mention->position.place;
        BlockCount *count = &fit->counts[mention->node];
        /* What never ran did not run in any of its blocks. */
        bool is_shared = mention->position.count > 0 && map_get(&shared, place) != NO_INDEX;
        BlockCount seen = {mention->position.count, is_shared ? SEEN_SHARED : mention->firmness};
        largest = MAX(largest, seen.count);
        if ((!is_shared || map_get(&owners, place) == mention->node) &&
            (seen.firmness > count->firmness ||
             (seen.firmness == count->firmness && seen.count > count->count)))
            *count = seen;
    }
    return largest;
}

/* Node n becomes an edge from 2n to 2n + 1, so that it can be observed. Those edges come first,
 * then the function's own, then one from each exit to the entry. A call may not return, and a run
 * may end anywhere, but that loses too little flow to matter. */
static Graph split_nodes(const Fit *fit)
{
    Graph graph = fit->graph;
    Arena *scratch = fit->body->scratch;
    VEC(GraphEdge) edges = {0};
    for (uint32_t node = 0; node < graph.node_count; node++)
        vec_push(scratch, &edges, (GraphEdge){2 * node, 2 * node + 1});
    for (uint32_t i = 0; i < graph.edge_count; i++)
        vec_push(scratch, &edges, (GraphEdge){2 * graph.edges[i].from + 1, 2 * graph.edges[i].to});
    for (uint32_t node = 0; node < graph.node_count; node++)
        if (fit->body->loops.nodes[node].first_edge == NO_INDEX)
            vec_push(scratch, &edges, (GraphEdge){2 * node + 1, 0});
    return (Graph){2 * graph.node_count, edges.count, edges.items};
}

/* Whether a branch's edge leads straight to a block with a count, which is then the edge's own.
 * From the only exit, the way goes on to the entry. */
static bool is_counted(const Fit *fit, uint32_t edge, uint32_t exit_count)
{
    const Loops *loops = &fit->body->loops;
    for (uint32_t node = fit->graph.edges[edge].to; fit->ways_in[node] <= 1;) {
        if (fit->counts[node].firmness)
            return true;
        edge = loops->nodes[node].first_edge;
        if (edge == NO_INDEX ? exit_count > 1 : loops->edges[edge].next_sibling != NO_INDEX)
            return false;
        node = edge == NO_INDEX ? 0 : fit->graph.edges[edge].to;
    }
    return false;
}

/* A guess would be averaged with a count, and 1/32 of a hot loop's rounds swamps its one exit. */
static IndexVec edges_to_guess(const Fit *fit, Graph split)
{
    uint32_t exit_count = split.edge_count - fit->graph.node_count - fit->graph.edge_count;
    IndexVec edges = {0};
    for (uint32_t i = 0; i < fit->graph.edge_count; i++)
        if (fit->guesses[i] < 1 && !is_counted(fit, i, exit_count))
            vec_push(fit->body->scratch, &edges, i);
    return edges;
}

static void infer_edges(Fit *fit, double largest)
{
    Graph graph = fit->graph, split = split_nodes(fit);
    IndexVec guessed = edges_to_guess(fit, split);
    double unit = largest / LARGEST_FLOW, calls = fmax(fit->counts[0].count, 1);
    Observation *seen = arena_array(fit->body->scratch, Observation, split.edge_count);
    for (uint32_t node = 0; node < graph.node_count; node++) {
        BlockCount count = fit->counts[node];
        double exposure = EXPOSURES[count.firmness];
        seen[node] = (Observation){count.count / unit * exposure, exposure};
        fit->runs[node] = count.firmness ? count.count : MIN(fit->runs[node] * calls, largest);
    }
    for (int round = 0; round < ROUNDS; round++) {
        VEC_EACH (edge, &guessed) {
            double guess = fit->runs[graph.edges[*edge].from] * fit->guesses[*edge] / unit;
            seen[graph.node_count + *edge] = (Observation){guess * GUESS_EXPOSURE, GUESS_EXPOSURE};
        }
        const uint64_t *flows = infer_flows(split, seen, fit->body->scratch);
        for (uint32_t node = 0; node < graph.node_count; node++)
            fit->runs[node] = (double)flows[node] * unit;
        for (uint32_t i = 0; i < graph.edge_count; i++)
            fit->flows[i] = (double)flows[graph.node_count + i] * unit;
    }
}

/* A branch of which the profile says nothing keeps its hints. */
static bool decide_branch(Fit *fit, uint32_t node, uint32_t first, uint32_t end)
{
    double total = 0;
    bool is_decided = false;
    for (uint32_t i = first; i < end; i++)
        total += fit->flows[i];
    if (total < 0.5)
        return false;
    for (uint32_t i = first; i < end; i++) {
        uint32_t to = fit->graph.edges[i].to;
        is_decided |= (fit->counts[to].firmness > SEEN_SHARED && fit->ways_in[to] == 1) ||
                      fabs(fit->flows[i] / total - fit->guesses[i]) > NOTABLE_DIFFERENCE;
    }
    for (uint32_t i = first; is_decided && i < end; i++)
        fit->body->weights[i] = fit->flows[i];
    if (is_decided)
        fit->body->sources[node] = ODDS_PROFILE;
    return is_decided;
}

static void decide_branches(LineProfile *profile, Fit *fit)
{
    for (uint32_t node = 0, first = 0; node < fit->graph.node_count; node++) {
        uint32_t count = llvm.GetNumSuccessors(block_terminator(fit->body, node));
        profile->blocks++;
        profile->blocks_counted += fit->counts[node].firmness != UNSEEN;
        profile->branches += count > 1;
        profile->branches_decided += count > 1 && decide_branch(fit, node, first, first + count);
        first += count;
    }
}

static Fit start_fit(IrBody *body)
{
    Graph graph = body->result->graph;
    Arena *scratch = body->scratch;
    const double *guesses =
        find_probabilities(graph, &body->loops, body->result->hints, scratch).edges;
    uint32_t *ways_in = arena_array(scratch, uint32_t, graph.node_count);
    for (uint32_t i = 0; i < graph.edge_count; i++)
        ways_in[graph.edges[i].to]++;
    return (Fit){body,
                 graph,
                 guesses,
                 find_frequencies(graph, &body->loops, guesses, scratch),
                 arena_array(scratch, BlockCount, graph.node_count),
                 ways_in,
                 arena_array(scratch, double, graph.edge_count)};
}

/* Only a function that the binary never inlined has its calls counted. Else -1. */
static double counted_calls(LineProfile *profile, IrValue function)
{
    const Copies *copies = function_copies(&profile->positions, function);
    if (!copies || copies->bodies.count != 1)
        return -1;
    const Body *only = &profile->tree.bodies.items[copies->bodies.items[0]];
    return only->caller == NO_INDEX && only->calls > 0 ? only->calls * profile->tree.divisor : -1;
}

void line_profile_apply(LineProfile *profile, IrBody *body)
{
    Mentions mentions = find_mentions(&profile->positions, body);
    Fit fit = start_fit(body);
    double calls = counted_calls(profile, body->function);
    double largest = fmax(count_blocks(&fit, &mentions), calls);
    profile->functions++;
    body->result->calls = 0;
    if (largest <= 0)
        return;
    if (calls > 0)
        fit.counts[0] = (BlockCount){calls, SEEN_TRANSFER};
    infer_edges(&fit, largest);
    decide_branches(profile, &fit);
    profile->functions_run++;
    body->result->calls = calls > 0 ? calls : fmax(round(fit.runs[0]), 1);
}

void line_profile_tell(const LineProfile *profile, Unit *unit)
{
    add_notice(unit,
               arena_printf(&unit->arena,
                            "by the profile, %u of %u functions ran; it has counts for %u of "
                            "their %u blocks, and decides %u of their %u branches",
                            profile->functions_run, profile->functions, profile->blocks_counted,
                            profile->blocks, profile->branches_decided, profile->branches));
}
