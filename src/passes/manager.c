#include "passes/manager.h"

#include "base/clock.h"
#include "base/text.h"
#include "code/print.h"
#include "code/stack.h"
#include "code/verify.h"

void manager_open(PassManager *manager, const Pipeline *pipeline, ModuleView view,
                  const Program *program, PassLog *log)
{
    *manager = (PassManager){*pipeline, view, program, log, PTHREAD_MUTEX_INITIALIZER, {0}, {0}};
    uint32_t count = program->functions.count;
    log->step_count = (uint64_t)pipeline->count * count;
    if (pipeline->limit == 0 || pipeline->limit > log->step_count)
        return;
    uint64_t last = pipeline->limit - 1;
    const Region *entry = &program->regions.items[program->functions.items[last % count]];
    log->last_step = arena_printf(&log->arena, "%s on %s", pipeline->passes[last / count]->name,
                                  function_name(program, entry, &log->arena));
}

bool manager_close(PassManager *manager, Error *err)
{
    vec_sort_by_address(&manager->dumps);
    vec_sort_by_address(&manager->faults);
    VEC_EACH (dump, &manager->dumps)
        vec_push(&manager->log->arena, &manager->log->dumps, dump->text);
    return manager->faults.count == 0 ||
           error_set(err, "%s: a fault in hone: %s", manager->program->module->path,
                     manager->faults.items->text);
}

/* How many functions lie before this one. */
static uint32_t rank_of(const Program *program, const Region *entry)
{
    return count_below_32(program->functions.items, program->functions.count, sizeof(uint32_t),
                          region_number(program, entry));
}

static bool is_within_limit(const PassManager *manager, uint32_t position, const Region *entry)
{
    uint64_t before = (uint64_t)position * manager->program->functions.count;
    uint64_t limit = manager->pipeline.limit;
    return limit >= manager->log->step_count ||
           before + (entry ? rank_of(manager->program, entry) : 0) < limit;
}

bool manager_allows(const PassManager *manager, const Pass *pass, const Region *entry)
{
    uint32_t position = pipeline_position(&manager->pipeline, pass);
    return position != NO_INDEX && is_within_limit(manager, position, entry);
}

/* An added pass can run any other. */
bool manager_may_inline(const PassManager *manager)
{
    for (const Registration *entry = registry_start(); entry < registry_end(); entry++)
        if ((entry->pass == &INLINE_CALLS || entry->pass == &INLINE_EXITS ||
             is_added_pass(entry->pass)) &&
            manager_allows(manager, entry->pass, NULL))
            return true;
    return false;
}

static void add_changes(PassStats *stats, uint64_t changes, uint64_t weight)
{
    stats->functions++;
    stats->changes += changes;
    stats->weight += weight;
}

void manager_changed(PassManager *manager, const Pass *pass, uint64_t changes, uint64_t weight)
{
    add_changes(&manager->log->stats[pipeline_position(&manager->pipeline, pass)], changes, weight);
}

uint64_t manager_clock(const PassManager *manager)
{
    return manager->pipeline.is_timed ? monotonic_nanoseconds() : 0;
}

void manager_spent(PassManager *manager, const Pass *pass, uint64_t start)
{
    manager->log->stats[pipeline_position(&manager->pipeline, pass)].nanoseconds +=
        manager_clock(manager) - start;
}

void pass_provide(PassRun *run, uint8_t analyses)
{
    Function *function = run->function;
    uint8_t missing = analyses & ~run->valid;
    if (missing & PREDECESSORS)
        run->predecessors = function_predecessors(function);
    if (missing & LIVENESS)
        run->liveness = liveness_compute(function, LIVENESS_COMPLETE);
    if (missing & LOOPS)
        run->loops = find_loops(function_graph(function), function->arena);
    run->valid |= analyses;
    run->asked |= analyses;
}

void pass_refresh(PassRun *run, uint8_t analyses)
{
    function_tidy(run->function);
    run->valid = 0;
    pass_provide(run, analyses);
}

static void run_pass(PassRun *run, const Pass *pass)
{
    run->pass = pass;
    run->changes = run->weight = 0;
    run->asked = 0;
    pass->run(run);
    if (!run->changes)
        return;
    if ((pass->keeps & SAME_GRAPH) != SAME_GRAPH)
        function_tidy(run->function);
    run->valid &= pass->keeps;
}

void pass_run_inner(PassRun *run, const Pass *pass)
{
    PassRun outer = *run;
    run_pass(run, pass);
    run->pass = outer.pass;
    run->changes += outer.changes;
    run->weight += outer.weight;
    run->asked = outer.asked;
}

/* One function's way through the pipeline. */
typedef struct {
    PassManager *manager;
    PassRun run;
    bool is_dumped;
    Buffer dump;
    bool had_sound_frames;
    double misfit;
} Journey;

static void dump(Journey *journey, const char *when, const char *pass)
{
    const Function *function = journey->run.function;
    const char *name = function_name(function->program, function->entry, function->arena);
    write_chars(&journey->dump, arena_printf(function->arena, "%s, %s %s\n",
                                             display_text(function->arena, name), when, pass));
    print_function(function, &journey->dump);
}

static const char *find_fault(Journey *journey)
{
    const Function *function = journey->run.function;
    const char *fault = find_graph_fault(function);
    if (fault)
        return fault;
    BlockId id = journey->had_sound_frames ? find_frame_fault(function) : NO_INDEX;
    if (id != NO_INDEX)
        return arena_printf(function->arena, "the unwind state is wrong in or after block %u", id);
    double rounding = 1e-12 * (double)journey->run.module->instructions;
    double allowed = journey->misfit + journey->run.imported_misfit + rounding;
    journey->misfit = count_misfit(function);
    journey->run.imported_misfit = 0;
    return journey->misfit > allowed ? "the counts no longer add up" : NULL;
}

void manager_note_fault(PassManager *manager, FunctionNote fault)
{
    pthread_mutex_lock(&manager->lock);
    fault.text = arena_printf(&manager->log->arena, "%s", fault.text);
    vec_push(&manager->log->arena, &manager->faults, fault);
    pthread_mutex_unlock(&manager->lock);
}

static bool verify(Journey *journey, const Pass *pass)
{
    PassManager *manager = journey->manager;
    const Function *function = journey->run.function;
    const char *fault = journey->run.asked & ~pass->needs ? "an analysis was used but not declared"
                                                          : find_fault(journey);
    if (!fault)
        return true;
    const char *text = arena_printf(
        function->arena, "in %s after %s, %s",
        function_name(function->program, function->entry, function->arena), pass->name, fault);
    manager_note_fault(manager, (FunctionNote){function->entry->start, text});
    return false;
}

static void take_step(Journey *journey, uint32_t position)
{
    PassManager *manager = journey->manager;
    const Pass *pass = manager->pipeline.passes[position];
    PassStats *stats = &manager->log->stats[position];
    PassRun *run = &journey->run;
    uint64_t start = manager_clock(manager);
    run_pass(run, pass);
    if (run->changes)
        add_changes(stats, run->changes, run->weight);
    if (start)
        stats->nanoseconds += manager_clock(manager) - start;
}

/* Code that is put in front of the function must not run again when a loop comes round. */
static void clear_entry(Function *function)
{
    uint64_t returns = 0;
    bool is_target = false;
    VEC_EACH (edge, &function->edges) {
        is_target |= edge->to == BLOCK_ENTRY;
        returns += edge->to == BLOCK_ENTRY ? edge->count : 0;
    }
    if (!is_target)
        return;
    BlockId body = function_split_block(function, BLOCK_ENTRY, 0);
    VEC_EACH (edge, &function->edges)
        edge->to = edge->to == BLOCK_ENTRY ? body : edge->to;
    Block *entry = function_block(function, BLOCK_ENTRY);
    function_block(function, body)->trace_role = entry->trace_role;
    entry->count -= MIN(entry->count, returns);
    block_edge(function, entry, 0)->count = entry->count;
    function_order_second(function, body);
}

static void begin(Journey *journey)
{
    const Pipeline *pipeline = &journey->manager->pipeline;
    Function *function = journey->run.function;
    clear_entry(function);
    function_tidy(function);
    if (pipeline->verifies) {
        journey->had_sound_frames = find_frame_fault(function) == NO_INDEX;
        journey->misfit = count_misfit(function);
    }
    if (!pipeline->dumps_input && !pipeline->dumps_after)
        return;
    const Symbol *symbol = module_function_at(function->program->module, function->entry->start);
    journey->is_dumped = patterns_match_function(&pipeline->dumped, symbol ? symbol->name : NULL,
                                                 function->entry->start);
    if (journey->is_dumped && pipeline->dumps_input)
        dump(journey, "before", "the first pass");
}

static void keep_dump(Journey *journey)
{
    PassManager *manager = journey->manager;
    write_byte(&journey->dump, 0);
    pthread_mutex_lock(&manager->lock);
    const char *text = (const char *)buffer_finish(&journey->dump, &manager->log->arena).data;
    vec_push(&manager->log->arena, &manager->dumps,
             (FunctionNote){journey->run.function->entry->start, text});
    pthread_mutex_unlock(&manager->lock);
}

void manager_run(PassManager *manager, Function *function, const ProfileFunction *profile)
{
    const Pipeline *pipeline = &manager->pipeline;
    Journey journey = {.manager = manager,
                       .run = {.function = function, .module = &manager->view, .profile = profile}};
    begin(&journey);
    for (uint32_t i = 0; i < pipeline->count && pipeline->passes[i]->run &&
                         is_within_limit(manager, i, function->entry);
         i++) {
        take_step(&journey, i);
        if (pipeline->verifies && !verify(&journey, pipeline->passes[i]))
            break;
        if (journey.is_dumped && (pipeline->dumps_after >> i & 1))
            dump(&journey, "after", pipeline->passes[i]->name);
    }
    if (journey.dump.size)
        keep_dump(&journey);
}
