/* callgrind.c - one function looks like this:
 *
 *     fn=(7) parse         a name is given with its number once, and by the number from then on
 *     0x1139 100           an instruction, and how often it ran
 *     jcnd=3/100 0x1150    a branch taken 3 times of 100; the next line says where it is
 *     0x113d
 *     cfn=(8) scan
 *     calls=97 0x1200      the next line has the call's place and its inclusive cost
 *     0x113f 4850
 *
 * Each mode in the profile is an event, and so a column, of its own.
 */
#include "formats/callgrind.h"

#include <inttypes.h>

#include "formats/call_costs.h"
#include "report/facts.h"
#include "report/names.h"
#include "report/stacks.h"

static const char *const EVENTS[] = {[PROFILE_EXACT] = "Ir",
                                     [PROFILE_COVER] = "Covered",
                                     [PROFILE_BURST] = "BurstIr",
                                     [PROFILE_SAMPLE] = "Samples"};

typedef struct {
    FILE *out;
    const Profile *profile;
    uint32_t module;
    uint32_t columns[COUNT(EVENTS)]; /* by mode: how many events come before its own */
    uint64_t *first_numbers;         /* by module: that of its first function */
    bool *named;                     /* by number: it has been given a name */
    Arena arena, scratch;
} Writer;

static const ProfileModule *current_module(const Writer *writer)
{
    return &writer->profile->modules.items[writer->module];
}

static void write_name(Writer *writer, const char *key, uint32_t module, uint32_t index)
{
    const ProfileFunction *function =
        &writer->profile->modules.items[module].functions.items[index];
    uint64_t number = writer->first_numbers[module] + index;
    fprintf(writer->out, "%s=(%" PRIu64 ")", key, number);
    if (!writer->named[number])
        fprintf(writer->out, " %s",
                display_name(&writer->scratch, function->name, function->address));
    fputc('\n', writer->out);
    writer->named[number] = true;
}

/* `prefix` is "c" for a callee's. */
static void write_module_name(Writer *writer, const char *prefix, uint32_t module, bool is_new)
{
    const char *path = display_text(&writer->scratch, writer->profile->modules.items[module].path);
    fprintf(writer->out, "%sob=(%u)%s%s\n", prefix, module + 1, is_new ? " " : "",
            is_new ? path : "");
    /* callgrind_annotate tells functions apart by source file and name, whatever their module. */
    if (writer->profile->modules.count == 1)
        fprintf(writer->out, "%sfl=???\n", prefix);
    else
        fprintf(writer->out, "%sfl=??? in %s\n", prefix, path);
}

static void write_cost(const Writer *writer, uint64_t address, uint64_t cost)
{
    fprintf(writer->out, "0x%" PRIx64 " %.*s%" PRIu64 "\n", address,
            2 * (int)writer->columns[current_module(writer)->mode], "0 0 0 ", cost);
}

static void write_instructions(const Writer *writer, const ProfileBlock *block)
{
    uint64_t address = block->address;
    for (uint32_t i = 0; i < block->instruction_count; i++) {
        write_cost(writer, address, block->count);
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

static void write_call(Writer *writer, uint32_t module, const CostedCall *call)
{
    write_name(writer, "cfn", module, call->callee);
    fprintf(writer->out, "calls=%" PRIu64 " 0x%" PRIx64 "\n", call->count,
            writer->profile->modules.items[module].functions.items[call->callee].address);
    write_cost(writer, call->site, call->inclusive_cost);
}

static void write_function(Writer *writer, uint32_t index, const CostedCalls *calls)
{
    const ProfileFunction *function = &current_module(writer)->functions.items[index];
    if (function->reason) {
        fprintf(writer->out, "# not measured: %s at 0x%" PRIx64 " (%s)\n",
                display_name(&writer->scratch, function->name, function->address),
                function->address, display_text(&writer->scratch, function->reason));
        return;
    }
    if (function_cost(function) == 0)
        return;
    write_name(writer, "fn", writer->module, index);
    VEC_EACH (sample, &function->samples)
        write_cost(writer, sample->address, sample->count);
    VEC_EACH (block, &function->blocks) {
        if (block->count > 0)
            write_instructions(writer, block);
    }
    if (current_module(writer)->mode == PROFILE_COVER)
        return;
    write_jumps(writer, function);
    VEC_EACH (call, calls)
        write_call(writer, writer->module, call);
}

static void write_module(Writer *writer)
{
    const ProfileModule *module = current_module(writer);
    Arena arena = {0};
    fputc('\n', writer->out);
    write_module_name(writer, "", writer->module, true);
    const CostedCalls *calls = cost_calls(module, &arena);
    uint32_t unselected_count = 0;
    for (uint32_t i = 0; i < module->functions.count; i++) {
        if (is_not_selected(&module->functions.items[i]))
            unselected_count++;
        else
            write_function(writer, i, &calls[i]);
        arena_reset(&writer->scratch);
    }
    if (unselected_count > 0)
        fprintf(writer->out, "# not selected: %u\n", unselected_count);
    arena_free(&arena);
}

/* Samples do not say how often a call was made, so their number stands in for that. */
static void write_sampled_calls(Writer *writer)
{
    const ProfileFrame *frames = writer->profile->frames.items;
    const StackFrame *studied = stacks_study(writer->profile, &writer->arena).frames;
    for (uint32_t i = 0; i < writer->profile->frames.count; i++) {
        uint32_t caller = frames[i].caller;
        if (caller == NO_INDEX || studied[caller].function == NO_INDEX ||
            studied[i].function == NO_INDEX || studied[i].samples == 0)
            continue;
        writer->module = frames[caller].module;
        write_module_name(writer, "", writer->module, false);
        write_name(writer, "fn", writer->module, studied[caller].function);
        if (frames[i].module != writer->module)
            write_module_name(writer, "c", frames[i].module, false);
        write_call(writer, frames[i].module,
                   &(CostedCall){.site = frames[caller].address,
                                 .count = studied[i].samples,
                                 .inclusive_cost = studied[i].is_recursive ? 0 : studied[i].samples,
                                 .callee = studied[i].function});
        arena_reset(&writer->scratch);
    }
}

static void write_events(Writer *writer)
{
    uint64_t totals[COUNT(EVENTS)] = {0};
    bool is_used[COUNT(EVENTS)] = {[PROFILE_EXACT] = writer->profile->modules.count == 0};
    VEC_EACH (module, &writer->profile->modules) {
        totals[module->mode] += module->instructions_run + module->sample_count;
        is_used[module->mode] = true;
    }
    if (is_used[PROFILE_EXACT] || is_used[PROFILE_BURST])
        fputs("desc: Inclusive costs: estimated, by sharing a function's cost among its calls\n",
              writer->out);
    const char *events = "", *summary = "";
    for (uint32_t mode = 0, column = 0; mode < COUNT(EVENTS); mode++) {
        if (!is_used[mode])
            continue;
        writer->columns[mode] = column++;
        fprintf(writer->out, "desc: %s: %s\n", EVENTS[mode],
                mode == PROFILE_SAMPLE ? "a call's count is that of its samples"
                                       : explain_mode(mode));
        events = arena_printf(&writer->scratch, "%s %s", events, EVENTS[mode]);
        summary = arena_printf(&writer->scratch, "%s %" PRIu64, summary, totals[mode]);
    }
    fprintf(writer->out, "positions: instr\nevents:%s\nsummary:%s\n", events, summary);
}

static void write_header(Writer *writer)
{
    fputs("# callgrind format\nversion: 1\ncreator: hone\n", writer->out);
    VEC_EACH (module, &writer->profile->modules) {
        Caveat caveats[MAX_CAVEATS];
        uint32_t count = module_caveats(module, caveats);
        for (uint32_t i = 0; i < count; i++)
            fprintf(writer->out, "desc: Note: in %s, %s\n",
                    display_text(&writer->scratch, module->path), caveats[i].text);
    }
    write_events(writer);
}

void callgrind_write(const Profile *profile, FILE *out)
{
    Writer writer = {.out = out, .profile = profile};
    uint64_t next_number = 1;
    writer.first_numbers = arena_array(&writer.arena, uint64_t, profile->modules.count);
    for (uint32_t i = 0; i < profile->modules.count; i++) {
        writer.first_numbers[i] = next_number;
        next_number += profile->modules.items[i].functions.count;
    }
    writer.named = arena_array(&writer.arena, bool, next_number);

    write_header(&writer);
    for (; writer.module < profile->modules.count; writer.module++)
        write_module(&writer);
    write_sampled_calls(&writer);
    arena_free(&writer.scratch);
    arena_free(&writer.arena);
}
