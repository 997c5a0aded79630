#include "probe/plan.h"

#include <string.h>

#include "base/naming.h"

void *plan_keep(Plan *plan, const void *data, size_t size)
{
    return plan->recording ? memcpy(hone_alloc(size), data, size)
                           : arena_copy(plan->arena, data, size, 1);
}

const char *plan_keep_text(Plan *plan, const char *text)
{
    return plan_keep(plan, text, strlen(text) + 1);
}

void plan_use_probe(Plan *plan, Probe *probe)
{
    vec_push(&plan->choice.arena, &plan->uses, (ProbeUse){plan->function, probe});
}

Probe *plan_add_probe(Plan *plan, Probe probe)
{
    probe.name = plan_keep_text(plan, probe.name);
    probe.module = plan->notes->name;
    probe.next = plan->notes->probes;
    plan->notes->probes = plan_keep(plan, &probe, sizeof probe);
    plan_use_probe(plan, plan->notes->probes);
    return plan->notes->probes;
}

static const Cue *keep_cue(Plan *plan, Cue cue)
{
    cue.next = plan->notes->cues;
    return plan->notes->cues = plan_keep(plan, &cue, sizeof cue);
}

const Cue *plan_add_cue(Plan *plan, Cue cue)
{
    if (cue.probe || cue.depth || cue.name_hash)
        return keep_cue(plan, cue);
    if (!plan->plain_cues[cue.role])
        plan->plain_cues[cue.role] = keep_cue(plan, cue);
    return plan->plain_cues[cue.role];
}

static const char *readable_name(Arena *arena, const char *symbol)
{
    char text[MAX_DEMANGLED_BYTES];
    return demangle(symbol, true, text) ? arena_printf(arena, "%s", text) : symbol;
}

const char *plan_function_name(Plan *plan, uint32_t function)
{
    Choice *choice = &plan->choice;
    const Region *entry = &choice->program->regions.items[function];
    const Symbol *best = module_function_at(choice->module, entry->start);
    const char *symbol = choice->functions[function].symbol;
    if (!symbol && (!best || !*best->name))
        return arena_printf(&choice->arena, UNNAMED_FUNCTION_FORMAT,
                            (unsigned long long)entry->start);
    const char *name = readable_name(&choice->arena, symbol ? symbol : best->name);
    return entry->is_stub ? arena_printf(&choice->arena, "%s@plt", name) : name;
}

/* ---- Records ---- */

static bool starts_interval(CueRole role)
{
    return role == CUE_CALL || role == CUE_ENTER || role == CUE_BEGIN;
}

static bool has_caller(CueRole role)
{
    return role == CUE_CALL || role == CUE_EXIT || role == CUE_RETURN;
}

/* At a function's two ends the stack pointer is the frame, even with no unwind table. */
static hone_arg frame_of(const Cue *cue)
{
    bool is_at_end = has_caller(cue->role) || cue->role == CUE_RESUME || cue->role == CUE_CATCH ||
                     (cue->probe && cue->probe->kind == PROBE_FUNCTION);
    return is_at_end ? hone_arg_register(HONE_RSP) : hone_arg_frame();
}

/* As little as can be of the record's own cost lies inside the interval. */
static void record_inline(const Recording *recording, hone_place *place, const Cue *cue,
                          const hone_arg *value)
{
    hone_field fields[HONE_MAX_ARGS];
    hone_field time = hone_field_at(sizeof(Record), sizeof(uint64_t), hone_arg_time_stamp());
    size_t count = 0;
    if (!starts_interval(cue->role) && cue->role != CUE_ROUND)
        fields[count++] = time;
    fields[count++] = hone_field_at(offsetof(Record, cue), sizeof(uint64_t), hone_arg_pointer(cue));
    fields[count++] = HONE_FIELD(Record, frame, frame_of(cue));
    if (has_caller(cue->role))
        fields[count++] = HONE_FIELD(Record, caller, hone_arg_stack_top());
    else if (value)
        fields[count++] = HONE_FIELD(Record, value, *value);
    if (cue->role == CUE_EXIT)
        fields[count++] = HONE_FIELD(Record, is_tail_call, hone_arg_is_tail_call());
    if (starts_interval(cue->role))
        fields[count++] = time;
    hone_insert_record(place, recording->buffer, count, fields);
}

void plan_record(const Plan *plan, hone_place *place, const Cue *cue, const hone_arg *value)
{
    const Recording *recording = plan->recording;
    if (!recording)
        return;
    if (recording->is_inline || cue->role == CUE_ROUND) {
        record_inline(recording, place, cue, value);
        return;
    }
    RecordRoutine *routine =
        starts_interval(cue->role) ? recording->record_start : recording->record_end;
    hone_arg word = value ? *value : hone_arg_number(0), is_tail_call = hone_arg_number(UINT64_MAX);
    if (has_caller(cue->role))
        word = hone_arg_stack_top();
    if (cue->role == CUE_EXIT)
        is_tail_call = hone_arg_is_tail_call();
    hone_call(place, routine, hone_arg_pointer(cue), frame_of(cue), word, is_tail_call,
              hone_arg_thread_data());
}

static void record_role(Plan *plan, hone_place *place, CueRole role)
{
    plan_record(plan, place, plan_add_cue(plan, (Cue){.role = role}), NULL);
}

void plan_exits(Plan *plan, hone_function *function, Probe *probe)
{
    bool has_tail_calls = plan->choice.functions[plan->function].has_tail_calls;
    hone_place *exit = hone_at_function_exit(function);
    Cue cue = {.role = has_tail_calls ? CUE_EXIT : CUE_LEAVE, .probe = probe};
    plan_record(plan, exit, plan_add_cue(plan, cue), NULL);
    if (has_tail_calls && plan->recording)
        hone_call(exit, plan->recording->note_tail, hone_arg_thread_data(),
                  hone_arg_register(HONE_RSP), hone_arg_is_tail_call());
}

/* ---- What only helps to see intervals end ---- */

static void record_in_loops(Plan *plan, hone_place *place, CueRole role, const hone_block *block)
{
    const hone_loop *loop = hone_block_loop(block);
    Cue cue = {.role = role, .depth = loop ? (uint32_t)hone_loop_depth(loop) : 0};
    plan_record(plan, place, plan_add_cue(plan, cue), NULL);
}

static void watch_call(Plan *plan, const hone_block *block)
{
    const Choice *choice = &plan->choice;
    const hone_instruction *call = hone_block_last(block);
    hone_flow flow = hone_instruction_flow(call);
    const Chosen *callee =
        flow == HONE_FLOW_CALL ? chosen_at(choice, hone_instruction_target(call)) : NULL;
    if (callee && callee->is_setjmp)
        record_in_loops(plan, hone_after(call), CUE_SETJMP, block);
    if (!hone_block_edge_out(block, 0) ||
        !(callee ? callee->needs_watching
                 : flow == HONE_FLOW_INDIRECT_CALL && choice->watches_pointers))
        return;
    hone_place *after_tail = hone_if(hone_after(call), plan->recording->resumes_after_tail,
                                     hone_arg_thread_data(), hone_arg_register(HONE_RSP));
    record_role(plan, after_tail, CUE_RESUME);
}

static void watch_blocks(Plan *plan, hone_function *function, const Chosen *chosen)
{
    const hone_block *block;
    for (size_t i = 0; (block = hone_function_block(function, i)); i++) {
        if (i > 0 && chosen->selectors && !hone_block_edge_in(block, 0))
            record_in_loops(plan, hone_at_block(block), CUE_LANDING, block);
        watch_call(plan, block);
    }
}

static void watch_exits(Plan *plan, hone_function *function, const Chosen *chosen)
{
    const Recording *recording = plan->recording;
    hone_place *exit = hone_at_function_exit(function);
    if (chosen->is_follower)
        record_role(plan,
                    hone_if(exit, recording->returns_from_tail, hone_arg_thread_data(),
                            hone_arg_register(HONE_RSP), hone_arg_is_tail_call()),
                    CUE_RETURN);
    if (chosen->names_threads) {
        record_role(plan, exit, CUE_RENAMED);
        hone_insert_engine_call(exit, recording->do_nothing, 0, NULL);
    }
}

/* ---- Functions and modules ---- */

static Probe *plan_calls(Plan *plan, hone_function *function, SelectorSet selectors)
{
    Probe *probe = plan_add_probe(
        plan, (Probe){.kind = PROBE_FUNCTION,
                      .name = plan_function_name(plan, plan->function),
                      .address = hone_function_address(function),
                      .selectors = selectors,
                      .sees_returns = !plan->choice.functions[plan->function].loses_tail});
    Cue cue = {.role = CUE_CALL, .probe = probe};
    plan_record(plan, hone_at_function_entry(function), plan_add_cue(plan, cue), NULL);
    return probe;
}

/* What is inserted at one place runs in that order, so the outer intervals come first and last. */
void plan_function(Plan *plan, hone_function *function)
{
    const Choice *choice = &plan->choice;
    const Selectors *selectors = choice->selectors;
    const Chosen *chosen = chosen_at(choice, hone_function_address(function));
    SelectorSet of_calls = chosen->by_name & selectors_of_kinds(selectors, SELECTS_FUNCTIONS);
    plan->function = (uint32_t)(chosen - choice->functions);
    if (chosen->begins_catch)
        record_role(plan, hone_at_function_entry(function), CUE_CATCH);
    if (plan->recording)
        watch_blocks(plan, function, chosen);
    Probe *calls = of_calls ? plan_calls(plan, function, of_calls) : NULL;
    plan_lines(plan, function, chosen->selectors & selectors_of_kinds(selectors, SELECTS_LINES));
    plan_loops(plan, function, chosen->by_name & selectors_of_kinds(selectors, SELECTS_LOOPS));
    if (chosen->selectors && choice->module->sites.count)
        plan_sites(plan, function);
    if (calls)
        plan_exits(plan, function, calls);
    if (plan->recording)
        watch_exits(plan, function, chosen);
}

/* The C library has them all, and loads nothing of its own that is worth waiting for. */
static bool may_bring_code(const Module *module)
{
    static const char *names[] = {"dlopen", "dlmopen", "exec*",   "fexecve", "posix_spawn*",
                                  "system", "popen",   "wordexp", "syscall"};
    const Patterns loaders = {names, COUNT(names), COUNT(names)};
    const SymbolTable *table = &module->dynamic_symbols;
    if (!module->is_library && !module_segment(module, PT_INTERP))
        return true;
    for (uint32_t i = 0; i < table->count; i++)
        if (table->items[i].st_shndx == SHN_UNDEF &&
            patterns_match(&loaders, symbol_name(table, &table->items[i])))
            return true;
    return false;
}

/* Loops are told by their lines, which are read only for the functions that were chosen. */
static void read_sources(Choice *choice)
{
    SelectorSet of_loops = selectors_of_kinds(choice->selectors, SELECTS_LOOPS);
    AddressVec wanted = {0};
    Error unused;
    VEC_EACH (number, &choice->program->functions)
        if (choice->functions[*number].by_name & of_loops)
            vec_push(&choice->arena, &wanted, choice->program->regions.items[*number].start);
    if (wanted.count && !choice->of_files &&
        !source_map_read(&choice->sources, &(Search){0}, choice->module, &wanted, &unused))
        choice->sources = (SourceMap){0};
}

void plan_begin(Plan *plan, Program *program)
{
    Choice *choice = &plan->choice;
    const Module *module = choice->module;
    ModuleNotes notes = {.name = plan_keep_text(plan, basename(module->path)),
                         .of_module = choice->of_module,
                         .is_library = module->is_library,
                         .brings_code = may_bring_code(module)};
    plan->notes = plan_keep(plan, &notes, sizeof notes);
    if (!program)
        return;
    choose_functions(choice, program);
    read_sources(choice);
}

static void add_obstacle(Plan *plan, const char *function, const char *cause, SelectorSet selectors)
{
    Obstacle obstacle = {plan->notes->obstacles, plan_keep_text(plan, function), plan->notes->name,
                         plan_keep_text(plan, cause), selectors};
    plan->notes->obstacles = plan_keep(plan, &obstacle, sizeof obstacle);
}

static Reason reason_of(const Plan *plan, const uint8_t *reasons, uint32_t function)
{
    return reasons ? reasons[function] : plan->choice.functions[function].reason;
}

static void note_resolvers(Plan *plan)
{
    Choice *choice = &plan->choice;
    IndexMap seen = {0};
    VEC_EACH (match, &choice->resolvers) {
        if (map_get(&seen, match->address) != NO_INDEX)
            continue;
        map_put(&choice->arena, &seen, match->address, 0);
        add_obstacle(plan, readable_name(&choice->arena, match->symbol),
                     arena_printf(&choice->arena,
                                  "has several versions, of which the loader picks one; try %s@plt",
                                  match->symbol),
                     match->selectors);
    }
}

void plan_end(Plan *plan, const uint8_t *reasons)
{
    Choice *choice = &plan->choice;
    VEC_EACH (use, &plan->uses)
        if (!reason_of(plan, reasons, use->function)) {
            use->probe->works = true;
            plan->notes->working |= use->probe->selectors;
        }
    VEC_EACH (number, &choice->program->functions) {
        SelectorSet selectors = choice->functions[*number].selectors;
        Reason reason = reason_of(plan, reasons, *number);
        if (selectors && reason)
            add_obstacle(
                plan, plan_function_name(plan, *number),
                arena_printf(&choice->arena, "%s (%s)", reason_text(reason), reason_name(reason)),
                selectors);
    }
    note_resolvers(plan);
}
