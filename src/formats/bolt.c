/* bolt.c - BOLT's pre-aggregated profile. It goes by addresses, so a profile of a stripped program
 * also fits the build that has symbols and relocations.
 *
 *     B 113d 1150 3 0     a branch or call, taken 3 times and never mispredicted
 *     F 1130 113d 3       a straight run from the one instruction through the other
 *     B X:0 1130 1 0      an arrival from another module, or from code that was not measured
 */
#include "formats/digits.h"
#include "formats/export.h"
#include "profile/graph_index.h"
#include "study/call_sites.h"

enum { MAX_DISPATCH_PAIRS = 1 << 20 };

typedef struct {
    FILE *out;
    const ProfileModule *module;
    uint64_t *known_calls; /* by function */
    Arena scratch;
} Writer;

/* Address 0 is elsewhere. */
static void write_branch(Writer *writer, uint64_t from, uint64_t to, uint64_t count)
{
    if (count == 0)
        return;
    put_hex(writer->out, from ? "B " : "B X:", from);
    put_hex(writer->out, to ? " " : " X:", to);
    put_decimal(writer->out, " ", MIN(count, INT64_MAX));
    put_decimal(writer->out, " ", 0);
    putc_unlocked('\n', writer->out);
}

static void write_run(Writer *writer, uint64_t from, uint64_t to, uint64_t count)
{
    put_hex(writer->out, "F ", from);
    put_hex(writer->out, " ", to);
    put_decimal(writer->out, " ", MIN(count, INT64_MAX));
    putc_unlocked('\n', writer->out);
}

static void write_call(Writer *writer, uint64_t site, uint64_t target, uint64_t count)
{
    const ProfileFunction *callee = function_with_entry(writer->module, target);
    if (callee)
        writer->known_calls[callee - writer->module->functions.items] += count;
    write_branch(writer, site, target, count);
}

/* Jumps that share a dispatch block are not counted by target. Each takes its share of what is left
 * of each target's count, which keeps the sums on both sides exact. */
static void write_indirect_jump(Writer *writer, const ProfileFunction *function,
                                const ProfileEdge *jump, const uint32_t *first_edges,
                                uint64_t *left)
{
    uint64_t site = last_instruction(&function->blocks.items[jump->from]), needed = jump->count;
    uint32_t first = first_edges[jump->to], end = first_edges[jump->to + 1];
    unsigned __int128 rest = 0;
    for (uint32_t i = first; i < end; i++)
        rest += left[i];
    for (uint32_t i = first; i < end && rest > 0; i++) {
        const ProfileBlock *to = &function->blocks.items[function->edges.items[i].to];
        uint64_t share = (uint64_t)(MIN(needed, rest) * left[i] / rest);
        rest -= left[i];
        left[i] -= share;
        needed -= share;
        if (to->instruction_count > 0)
            write_branch(writer, site, to->address, share);
        else
            write_call(writer, site, to->callee, share);
    }
}

static void write_indirect_jumps(Writer *writer, const ProfileFunction *function)
{
    const uint32_t *first_edges = find_first_edges(function, &writer->scratch);
    uint64_t *left = arena_array(&writer->scratch, uint64_t, function->edges.count), pairs = 0;
    for (uint32_t i = 0; i < function->edges.count; i++)
        left[i] = function->edges.items[i].count;
    VEC_EACH (edge, &function->edges) {
        if (edge->count == 0 || function->blocks.items[edge->from].end != PROFILE_END_INDIRECT_JUMP)
            continue;
        pairs += first_edges[edge->to + 1] - first_edges[edge->to];
        if (pairs <= MAX_DISPATCH_PAIRS)
            write_indirect_jump(writer, function, edge, first_edges, left);
    }
}

/* Cuts a chain of fall-throughs into runs such as branch records give: from where control arrives
 * to where it leaves. Which arrival goes with which departure changes no count. */
static void write_chain(Writer *writer, const ProfileFunction *function, uint32_t index,
                        const ProfileEdge **falls)
{
    VEC(ProfileSample) starts = {0};
    for (uint64_t fallen = 0;;) {
        const ProfileBlock *block = &function->blocks.items[index];
        const ProfileEdge *fall = falls[index];
        falls[index] = NULL;
        if (block->count > fallen)
            vec_push(&writer->scratch, &starts,
                     (ProfileSample){block->address, block->count - fallen});
        uint64_t leaving = MAX(block->count, fallen);
        fallen = fall ? MIN(fall->count, leaving) : 0;
        for (leaving -= fallen; leaving > 0 && starts.count > 0;) {
            ProfileSample *start = &vec_last(&starts);
            uint64_t count = MIN(leaving, start->count);
            write_run(writer, start->address, last_instruction(block), count);
            leaving -= count;
            start->count -= count;
            starts.count -= start->count == 0;
        }
        if (!fall)
            return;
        index = fall->to;
    }
}

static void write_edges(Writer *writer, const ProfileFunction *function)
{
    const ProfileEdge **falls =
        arena_array(&writer->scratch, const ProfileEdge *, function->blocks.count);
    bool *is_fallen_into = arena_array(&writer->scratch, bool, function->blocks.count);
    VEC_EACH (edge, &function->edges) {
        const ProfileBlock *from = &function->blocks.items[edge->from];
        const ProfileBlock *to = &function->blocks.items[edge->to];
        if (edge->count == 0 || from->instruction_count == 0 || to->instruction_count == 0)
            continue;
        if (edge_is_taken(function, edge)) {
            write_branch(writer, last_instruction(from), to->address, edge->count);
        } else if (profile_block_end(from) == to->address) {
            falls[edge->from] = edge;
            is_fallen_into[edge->to] = true;
        }
    }
    for (uint32_t i = 0; i < function->blocks.count; i++)
        if (!is_fallen_into[i] && function->blocks.items[i].instruction_count > 0)
            write_chain(writer, function, i, falls);
}

static void write_calls(Writer *writer, const ProfileFunction *function)
{
    ProfiledCalls calls = find_call_sites(function, &writer->scratch);
    VEC_EACH (call, &calls)
        if (function->blocks.items[call->block].end != PROFILE_END_DISPATCH)
            write_call(writer, call->site, call->target, call->count);
}

/* The unwinder enters a landing pad from outside. */
static void write_landings(Writer *writer, const ProfileFunction *function)
{
    uint64_t *arrivals = arena_array(&writer->scratch, uint64_t, function->blocks.count);
    VEC_EACH (edge, &function->edges)
        arrivals[edge->to] += edge->count;
    for (uint32_t i = 1; i < function->blocks.count; i++) {
        const ProfileBlock *block = &function->blocks.items[i];
        if (block->is_entry && block->count > arrivals[i])
            write_branch(writer, 0, block->address, block->count - arrivals[i]);
    }
}

static void write_module(const ProfileModule *module, FILE *out, Arena *arena)
{
    Writer writer = {out, module, arena_array(arena, uint64_t, module->functions.count), {0}};
    VEC_EACH (function, &module->functions) {
        if (function->instructions_run == 0)
            continue;
        write_edges(&writer, function);
        write_indirect_jumps(&writer, function);
        write_calls(&writer, function);
        write_landings(&writer, function);
        arena_reset(&writer.scratch);
    }
    for (uint32_t i = 0; i < module->functions.count; i++) {
        const ProfileFunction *function = &module->functions.items[i];
        if (function->calls > writer.known_calls[i])
            write_branch(&writer, 0, function->address, function->calls - writer.known_calls[i]);
    }
    arena_free(&writer.scratch);
}

bool bolt_write(Study *study, const ExportOptions *options, FILE *out, Error *err)
{
    uint32_t module;
    if (!export_one_module(study, options, &module, err) ||
        !export_needs_counts(&study->profile.modules.items[module], "BOLT", err))
        return false;
    const ProfileModule *graphs = study_graphs(study, module, CODE_THAT_RAN);
    if (!graphs || graphs->instructions_run == 0)
        return export_nothing(study, module,
                              arena_printf(&study->arena,
                                           "no branch counts follow from the samples in %s",
                                           study->profile.modules.items[module].path),
                              err);
    write_module(graphs, out, &study->arena);
    return true;
}
