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
 * Each mode in the profile is an event, and so a column, of its own. If any module has debug
 * information, a line number follows each address, and `fi=` says when the file changes.
 */
#include <inttypes.h>

#include "formats/call_costs.h"
#include "formats/digits.h"
#include "formats/export.h"
#include "profile/graph_index.h"
#include "report/facts.h"
#include "report/names.h"
#include "report/stacks.h"

static const char *const EVENTS[] = {[PROFILE_EXACT] = "Ir",
                                     [PROFILE_COVER] = "Covered",
                                     [PROFILE_BURST] = "BurstIr",
                                     [PROFILE_SAMPLE] = "Samples"};

typedef struct {
    bool is_left_out;
    const SourceMap *source; /* or NULL */
} CallgrindModule;

typedef struct {
    FILE *out;
    const Profile *profile;
    const CallgrindModule *modules; /* alongside the profile's */
    bool has_lines;
    uint32_t module, file;   /* the file is the module's, or NO_INDEX */
    const SourceRow *row;    /* the last that was found; most often it is the next too */
    uint32_t **file_numbers; /* by module, then file; 0 until it has been named */
    uint32_t file_count;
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

static void write_module_name(Writer *writer, const char *key, uint32_t module, bool is_new)
{
    const char *path = display_text(&writer->scratch, writer->profile->modules.items[module].path);
    fprintf(writer->out, "%s=(%u)%s%s\n", key, module + 1, is_new ? " " : "", is_new ? path : "");
}

/* callgrind_annotate tells functions apart by source file and name, whatever their module. So what
 * has no file gets one for each module, which takes the place after the module's real ones. */
static void write_file_name(Writer *writer, const char *key, uint32_t module, uint32_t file)
{
    const SourceMap *source = writer->modules[module].source;
    uint32_t *number = &writer->file_numbers[module][source ? MIN(file, source->files.count) : 0];
    put_decimal(writer->out, key, *number ? *number : writer->file_count + 1);
    if (*number) {
        fputs(")\n", writer->out);
        return;
    }
    *number = ++writer->file_count;
    if (source && file != NO_INDEX)
        fprintf(writer->out, ") %s\n", display_text(&writer->scratch, source->files.items[file]));
    else if (writer->profile->modules.count == 1)
        fputs(") ???\n", writer->out);
    else
        fprintf(writer->out, ") ??? in %s\n",
                display_text(&writer->scratch, writer->profile->modules.items[module].path));
}

static SourcePosition position_at(Writer *writer, uint32_t module, uint64_t address)
{
    const SourceMap *source = writer->modules[module].source;
    const SourceRow *row = module == writer->module ? writer->row : NULL;
    if (source && !(row && range_contains(row->range, address)))
        row = source_row_at(source, address);
    if (module == writer->module)
        writer->row = row;
    return row ? row->position : (SourcePosition){.file = NO_INDEX};
}

/* Where the function starts; its first instruction may be inlined from elsewhere. */
static SourcePosition function_position(Writer *writer, uint32_t module, uint32_t index)
{
    const SourceMap *source = writer->modules[module].source;
    uint64_t address = writer->profile->modules.items[module].functions.items[index].address;
    const SourceRow *row = source ? source_row_at(source, address) : NULL;
    SourcePosition position = row ? row->position : (SourcePosition){.file = NO_INDEX};
    for (uint32_t scope = row ? row->scope : NO_INDEX;
         scope != NO_INDEX && source->scopes.items[scope].caller != NO_INDEX;
         scope = source->scopes.items[scope].caller)
        position = source->scopes.items[scope].call;
    return position;
}

static void write_place(const Writer *writer, const char *before, uint64_t address, uint32_t line)
{
    put_hex(writer->out, before, address);
    if (writer->has_lines)
        put_decimal(writer->out, " ", line);
}

/* Makes the address's file the current one, and gives its line. */
static uint32_t move_to(Writer *writer, uint64_t address)
{
    SourcePosition position = position_at(writer, writer->module, address);
    if (position.file == NO_INDEX || position.line == 0)
        return 0;
    if (position.file != writer->file)
        write_file_name(writer, "fi=(", writer->module, position.file);
    writer->file = position.file;
    return position.line;
}

static void enter_module(Writer *writer, uint32_t module, bool is_new)
{
    writer->module = module;
    writer->row = NULL;
    write_module_name(writer, "ob", module, is_new);
}

static void enter_function(Writer *writer, uint32_t index)
{
    writer->file = function_position(writer, writer->module, index).file;
    write_file_name(writer, "fl=(", writer->module, writer->file);
    write_name(writer, "fn", writer->module, index);
}

static void write_cost(Writer *writer, uint64_t address, uint64_t cost)
{
    write_place(writer, "0x", address, move_to(writer, address));
    for (uint32_t i = 0; i < writer->columns[current_module(writer)->mode]; i++)
        put_decimal(writer->out, " ", 0);
    put_decimal(writer->out, " ", cost);
    putc_unlocked('\n', writer->out);
}

static void write_instructions(Writer *writer, const ProfileBlock *block)
{
    uint64_t address = block->address;
    for (uint32_t i = 0; i < block->instruction_count; i++) {
        write_cost(writer, address, block->count);
        address += block->lengths[i];
    }
}

static void write_jump(Writer *writer, const ProfileBlock *from, const ProfileBlock *to,
                       uint64_t count)
{
    if (count == 0 || to->instruction_count == 0)
        return;
    uint64_t site = last_instruction(from);
    uint32_t line = move_to(writer, site);
    SourcePosition target = position_at(writer, writer->module, to->address);
    if (target.line && target.file != NO_INDEX && target.file != writer->file)
        write_file_name(writer, "jfi=(", writer->module, target.file);
    put_decimal(writer->out, from->end == PROFILE_END_BRANCH ? "jcnd=" : "jump=", count);
    if (from->end == PROFILE_END_BRANCH)
        put_decimal(writer->out, "/", from->count);
    write_place(writer, " 0x", to->address, target.line);
    write_place(writer, "\n0x", site, line);
    putc_unlocked('\n', writer->out);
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
        if (edge_is_taken(function, edge))
            write_jump(writer, from, to, edge->count);
        else if (from->end == PROFILE_END_DISPATCH && sole_jumps[edge->from] != NO_INDEX)
            write_jump(writer, &blocks[sole_jumps[edge->from]], to, edge->count);
    }
}

static void write_call(Writer *writer, uint32_t module, const CostedCall *call)
{
    SourcePosition target = function_position(writer, module, call->callee);
    move_to(writer, call->site);
    if (module != writer->module)
        write_module_name(writer, "cob", module, false);
    if (module != writer->module || target.file != writer->file)
        write_file_name(writer, "cfl=(", module, target.file);
    write_name(writer, "cfn", module, call->callee);
    put_decimal(writer->out, "calls=", call->count);
    write_place(writer, " 0x",
                writer->profile->modules.items[module].functions.items[call->callee].address,
                target.line);
    putc_unlocked('\n', writer->out);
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
    enter_function(writer, index);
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

static void write_module(Writer *writer, uint32_t number)
{
    const ProfileModule *module = &writer->profile->modules.items[number];
    Arena arena = {0};
    fputc('\n', writer->out);
    enter_module(writer, number, true);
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
            studied[i].function == NO_INDEX || studied[i].samples == 0 ||
            writer->modules[frames[caller].module].is_left_out ||
            writer->modules[frames[i].module].is_left_out)
            continue;
        enter_module(writer, frames[caller].module, false);
        enter_function(writer, studied[caller].function);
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
        if (writer->modules[module - writer->profile->modules.items].is_left_out)
            continue;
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
    fprintf(writer->out, "positions: instr%s\nevents:%s\nsummary:%s\n",
            writer->has_lines ? " line" : "", events, summary);
}

static void write_header(Writer *writer)
{
    fputs("# callgrind format\nversion: 1\ncreator: hone\n", writer->out);
    VEC_EACH (module, &writer->profile->modules) {
        Caveat caveats[MAX_CAVEATS];
        bool is_left_out = writer->modules[module - writer->profile->modules.items].is_left_out;
        uint32_t count = is_left_out ? 0 : module_caveats(module, caveats);
        for (uint32_t i = 0; i < count; i++)
            fprintf(writer->out, "desc: Note: in %s, %s\n",
                    display_text(&writer->scratch, module->path), caveats[i].text);
    }
    write_events(writer);
}

static void number_names(Writer *writer)
{
    const Profile *profile = writer->profile;
    uint64_t next_number = 1;
    writer->first_numbers = arena_array(&writer->arena, uint64_t, profile->modules.count);
    writer->file_numbers = arena_array(&writer->arena, uint32_t *, profile->modules.count);
    for (uint32_t i = 0; i < profile->modules.count; i++) {
        const SourceMap *source = writer->modules[i].source;
        writer->first_numbers[i] = next_number;
        next_number += profile->modules.items[i].functions.count;
        writer->file_numbers[i] =
            arena_array(&writer->arena, uint32_t, source ? source->files.count + 1 : 1);
        writer->has_lines |= source != NULL;
    }
    writer->named = arena_array(&writer->arena, bool, next_number);
}

static void write_profile(const Profile *profile, const CallgrindModule *modules, FILE *out)
{
    Writer writer = {.out = out, .profile = profile, .modules = modules};
    number_names(&writer);
    write_header(&writer);
    for (uint32_t i = 0; i < profile->modules.count; i++)
        if (!modules[i].is_left_out)
            write_module(&writer, i);
    write_sampled_calls(&writer);
    arena_free(&writer.scratch);
    arena_free(&writer.arena);
}

bool callgrind_write(Study *study, const ExportOptions *options, FILE *out, Error *err)
{
    const Profile *profile = &study->profile;
    if (!export_modules(study, options, &(IndexVec){0}, err))
        return false;
    CallgrindModule *modules = arena_array(&study->arena, CallgrindModule, profile->modules.count);
    for (uint32_t i = 0; i < profile->modules.count; i++) {
        modules[i].is_left_out = !export_selects(study, options, i);
        if (!modules[i].is_left_out)
            modules[i].source = study_source(study, i, CODE_THAT_RAN);
    }
    write_profile(profile, modules, out);
    return true;
}
