/* callgrind.c - one function looks like this:
 *
 *     fn=(7) parse         a name is given with its number once, and by the number from then on
 *     0x1139 100           an instruction, and how often it ran
 *     jcnd=3/100 0x1150    a branch taken 3 times of 100; the next line says where it is
 *     0x113d
 *     cfn=(8) scan
 *     calls=97 0x1200      the next line has the call's place and its inclusive cost
 *     0x113f 4850
 */
#include "formats/callgrind.h"

#include <inttypes.h>

#include "formats/call_costs.h"
#include "report/facts.h"
#include "report/names.h"

typedef struct {
    FILE *out;
    const ProfileModule *module;
    uint64_t first_number; /* that of the module's first function */
    bool *named;           /* by function: its number has been given a name */
    Arena scratch;
} Writer;

static void write_name(Writer *writer, const char *key, uint32_t index)
{
    const ProfileFunction *function = &writer->module->functions.items[index];
    fprintf(writer->out, "%s=(%" PRIu64 ")", key, writer->first_number + index);
    if (!writer->named[index])
        fprintf(writer->out, " %s",
                display_name(&writer->scratch, function->name, function->address));
    fputc('\n', writer->out);
    writer->named[index] = true;
}

static void write_instructions(const ProfileBlock *block, FILE *out)
{
    uint64_t address = block->address;
    for (uint32_t i = 0; i < block->instruction_count; i++) {
        fprintf(out, "0x%" PRIx64 " %" PRIu64 "\n", address, block->count);
        address += block->lengths[i];
    }
}

static void write_jump(const ProfileBlock *from, const ProfileBlock *to, uint64_t count, FILE *out)
{
    if (count == 0 || to->instruction_count == 0)
        return;
    if (from->end == PROFILE_END_BRANCH)
        fprintf(out, "jcnd=%" PRIu64 "/%" PRIu64, count, from->count);
    else
        fprintf(out, "jump=%" PRIu64, count);
    fprintf(out, " 0x%" PRIx64 "\n0x%" PRIx64 "\n", to->address, last_instruction(from));
}

/* For each dispatch block, the jump that went through it. Where several did, nothing tells which
 * of them went where, and the answer is NO_INDEX. */
static uint32_t *find_sole_jumps(const ProfileFunction *function, Arena *scratch)
{
    const ProfileBlock *blocks = function->blocks.items;
    uint32_t *jumps = arena_indexes(scratch, function->blocks.count);
    VEC_EACH (edge, &function->edges) {
        if (blocks[edge->from].end == PROFILE_END_INDIRECT_JUMP &&
            edge->count == blocks[edge->to].count && edge->count > 0)
            jumps[edge->to] = edge->from;
    }
    return jumps;
}

static void write_jumps(Writer *writer, const ProfileFunction *function)
{
    const ProfileBlock *blocks = function->blocks.items;
    const uint32_t *sole_jumps = find_sole_jumps(function, &writer->scratch);
    VEC_EACH (edge, &function->edges) {
        const ProfileBlock *from = &blocks[edge->from], *to = &blocks[edge->to];
        bool is_first = edge == function->edges.items || edge[-1].from != edge->from;
        if (from->end == PROFILE_END_JUMP || (from->end == PROFILE_END_BRANCH && is_first))
            write_jump(from, to, edge->count, writer->out);
        else if (from->end == PROFILE_END_DISPATCH && sole_jumps[edge->from] != NO_INDEX)
            write_jump(&blocks[sole_jumps[edge->from]], to, edge->count, writer->out);
    }
}

static void write_calls(Writer *writer, const CostedCalls *calls)
{
    VEC_EACH (call, calls) {
        write_name(writer, "cfn", call->callee);
        fprintf(writer->out, "calls=%" PRIu64 " 0x%" PRIx64 "\n0x%" PRIx64 " %" PRIu64 "\n",
                call->count, writer->module->functions.items[call->callee].address, call->site,
                call->inclusive_cost);
    }
}

static void write_function(Writer *writer, uint32_t index, const CostedCalls *calls)
{
    const ProfileFunction *function = &writer->module->functions.items[index];
    if (function->reason) {
        fprintf(writer->out, "# not measured: %s at 0x%" PRIx64 " (%s)\n",
                display_name(&writer->scratch, function->name, function->address),
                function->address, display_text(&writer->scratch, function->reason));
        return;
    }
    if (function->instructions_run == 0)
        return;
    write_name(writer, "fn", index);
    VEC_EACH (block, &function->blocks) {
        if (block->count > 0)
            write_instructions(block, writer->out);
    }
    write_jumps(writer, function);
    write_calls(writer, calls);
}

static void write_module(Writer *writer, uint32_t number, bool is_alone)
{
    const ProfileModule *module = writer->module;
    Arena arena = {0};
    const char *path = display_text(&arena, module->path);
    fprintf(writer->out, "\nob=(%u) %s\n", number, path);
    /* callgrind_annotate tells functions apart by source file and name, whatever their module. */
    if (is_alone)
        fputs("fl=???\n", writer->out);
    else
        fprintf(writer->out, "fl=??? in %s\n", path);

    writer->named = arena_array(&arena, bool, module->functions.count);
    const CostedCalls *calls = cost_calls(module, &arena);
    for (uint32_t i = 0; i < module->functions.count; i++) {
        write_function(writer, i, &calls[i]);
        arena_reset(&writer->scratch);
    }
    writer->first_number += module->functions.count;
    arena_free(&arena);
}

static void write_header(const Profile *profile, Arena *scratch, FILE *out)
{
    fputs("# callgrind format\nversion: 1\ncreator: hone\n"
          "desc: Inclusive costs: estimated, by sharing a function's cost among its calls\n",
          out);
    uint64_t total = 0;
    VEC_EACH (module, &profile->modules) {
        Caveat caveats[MAX_CAVEATS];
        uint32_t count = module_caveats(module, caveats);
        for (uint32_t i = 0; i < count; i++)
            fprintf(out, "desc: Note: in %s, %s\n", display_text(scratch, module->path),
                    caveats[i].text);
        total += module->instructions_run;
    }
    fprintf(out, "positions: instr\nevents: Ir\nsummary: %" PRIu64 "\n", total);
}

void callgrind_write(const Profile *profile, FILE *out)
{
    Writer writer = {.out = out, .first_number = 1};
    write_header(profile, &writer.scratch, out);
    for (uint32_t i = 0; i < profile->modules.count; i++) {
        writer.module = &profile->modules.items[i];
        write_module(&writer, i + 1, profile->modules.count == 1);
    }
    arena_free(&writer.scratch);
}
