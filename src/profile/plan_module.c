/* plan_module.c - where a function's counters start depends on all before it, so the functions are
 * listed in turn. The graphs of those that ran are then decoded on all cores. */
#include "profile/plan_module.h"

#include <string.h>

#include "base/parallel.h"
#include "profile/counts.h"
#include "profile/direct_model.h"
#include "profile/flow_model.h"
#include "profile/function_codec.h"
#include "profile/paths.h"
#include "profile/totals.h"

typedef struct {
    Bytes bytes;
    uint64_t first_counter;
    uint32_t function;
    bool is_valid, cut_off;
} StoredGraph;

typedef struct {
    _Alignas(64) Arena kept; /* each in a cache line of its own */
    Arena scratch;
} Worker;

typedef struct {
    Worker workers[MAX_WORKERS];
    ProfileModule module;
    const Tally *tally;
    VEC(StoredGraph) graphs;
    uint64_t next_counter;
    Arena *arena, scratch;
} ModuleReader;

static bool not_valid(const ModuleReader *reader, uint32_t function, Error *err)
{
    return error_set(err, "is damaged: function %u of %s is not valid", function,
                     reader->module.path);
}

static bool list_function(ModuleReader *reader, const Plan *plan, Reader *chunk)
{
    ProfileModule *module = &reader->module;
    ProfileFunction function;
    Bytes graph = decode_function(chunk, &function, reader->arena);
    bool in_order =
        module->functions.count == 0 || vec_last(&module->functions).address < function.address;
    if (chunk->failed || !in_order ||
        function.counter_count > plan->counter_count - reader->next_counter)
        return false;
    if (tally_any(reader->tally, reader->next_counter, function.counter_count)) {
        graph.data = arena_copy(reader->arena, graph.data, graph.size, 1);
        vec_push(&reader->scratch, &reader->graphs,
                 (StoredGraph){graph, reader->next_counter, .function = module->functions.count});
    }
    reader->next_counter += function.counter_count;
    vec_push(reader->arena, &module->functions, function);
    return true;
}

static bool list_functions(ModuleReader *reader, Plan *plan, Error *err)
{
    Buffer functions = {0};
    bool ok = true;
    while (ok && reader_remaining(&plan->chunks) > 0) {
        ok = plan_next_chunk(plan, &functions, err);
        for (Reader chunk = reader_over(buffer_bytes(&functions)); ok && reader_remaining(&chunk);)
            ok = list_function(reader, plan, &chunk) ||
                 not_valid(reader, reader->module.functions.count, err);
    }
    buffer_free(&functions);
    return ok;
}

static bool derive(const ModuleReader *reader, StoredGraph *graph, Worker *worker)
{
    ProfileFunction *function = &reader->module.functions.items[graph->function];
    const uint64_t *counters = reader->tally->counters + graph->first_counter;
    if (reader->module.mode == PROFILE_COVER)
        return derive_directly(function, PROFILE_COVER, counters, &worker->scratch);
    VEC_EACH (move, &function->moves)
        if (move->counter != NO_INDEX) {
            move->kept = count_sum(counters[move->counter], 0);
            move->moved = count_sum(counters[move->counter + 1], 0);
        }
    return (reader->module.mode == PROFILE_EXACT
                ? derive_counts(function, counters, &graph->cut_off, &worker->scratch)
                : derive_directly(function, reader->module.mode, counters, &worker->scratch)) &&
           (!function->has_paths ||
            paths_collect(function, counters, &worker->kept, &worker->scratch));
}

static void read_graph(void *context, uint32_t worker_number, uint32_t index)
{
    ModuleReader *reader = context;
    Worker *worker = &reader->workers[worker_number];
    StoredGraph *graph = &reader->graphs.items[index];
    ProfileFunction *function = &reader->module.functions.items[graph->function];
    arena_reset(&worker->scratch);
    graph->is_valid = !function->reason &&
                      decode_graph(graph->bytes, reader->module.mode, function, &worker->kept) &&
                      derive(reader, graph, worker);
    if (!graph->is_valid)
        return;
    tally_copy_targets(reader->tally, graph->first_counter, function, &worker->kept);
    total_function(function);
}

static bool read_graphs(ModuleReader *reader, Error *err)
{
    parallel_for(reader->graphs.count, read_graph, reader);
    for (uint32_t i = 0; i < MAX_WORKERS; i++) {
        arena_adopt(reader->arena, &reader->workers[i].kept);
        arena_free(&reader->workers[i].scratch);
    }
    VEC_EACH (graph, &reader->graphs) {
        if (!graph->is_valid)
            return not_valid(reader, graph->function, err);
        reader->module.cut_off |= graph->cut_off;
    }
    total_module(&reader->module);
    return true;
}

bool plan_add_module(Profile *profile, Plan plan, const Tally *tally, Error *err)
{
    Arena *arena = &profile->arena;
    ModuleReader reader = {.tally = tally, .arena = arena};
    reader.module =
        (ProfileModule){.path = arena_printf(arena, "%s", plan.path),
                        .build_id = {arena_copy(arena, plan.build_id.data, plan.build_id.size, 1),
                                     plan.build_id.size},
                        .mode = plan.mode,
                        .runs = tally->runs};
    memcpy(reader.module.identity, plan.identity.data, MODULE_IDENTITY_BYTES);
    add_caveat_bits(&reader.module, tally->caveats);

    bool ok = list_functions(&reader, &plan, err) && read_graphs(&reader, err);
    if (ok)
        vec_push(arena, &profile->modules, reader.module);
    arena_free(&reader.scratch);
    return ok;
}
