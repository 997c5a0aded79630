#include "rewrite/describer.h"

#include <string.h>

#include "code/lift.h"
#include "passes/passes.h"
#include "profile/merge.h"
#include "profile/totals.h"

typedef struct {
    Describer *describer;
    const IndexVec *functions;
    FillCounts *fill;
    void *context;
} Job;

static const Region *entry_of(const Program *program, uint32_t index)
{
    return &program->regions.items[program->functions.items[index]];
}

static void name_function(void *context, uint32_t worker, uint32_t index)
{
    Describer *describer = context;
    Program *program = &describer->program;
    ProfileFunction function =
        describe_entry(program, entry_of(program, index), &program->decoders[worker]);
    if (function.name)
        function.name =
            arena_copy(&describer->kept[worker], function.name, strlen(function.name) + 1, 1);
    describer->module.functions.items[index] = function;
}

bool describer_open(Describer *describer, const Module *binary, Arena *arena, Error *err)
{
    *describer = (Describer){.arena = arena};
    if (!program_survey(&describer->program, binary, err))
        return false;
    ProfileModule *module = &describer->module;
    uint32_t count = describer->program.functions.count;
    module->path = arena_printf(arena, "%s", binary->path);
    module->build_id = (Bytes){arena_copy(arena, binary->build_id.data, binary->build_id.size, 1),
                               binary->build_id.size};
    module_identity(binary, module->identity);
    module->functions.items = arena_reserve(arena, count, sizeof(ProfileFunction));
    module->functions.count = module->functions.capacity = count;
    parallel_for(count, name_function, describer);
    return true;
}

void describer_close(Describer *describer)
{
    for (uint32_t worker = 0; worker < MAX_WORKERS; worker++) {
        arena_free(&describer->scratch[worker]);
        arena_adopt(describer->arena, &describer->kept[worker]);
    }
    program_free(&describer->program);
}

static void keep_graph(ProfileFunction *function, Arena *arena)
{
    merge_equal_targets(function);
    vec_keep(arena, &function->blocks);
    vec_keep(arena, &function->edges);
    vec_keep(arena, &function->targets);
    VEC_EACH (block, &function->blocks)
        block->lengths = arena_copy(arena, block->lengths, block->instruction_count, 1);
    function->instructions_run = total_instructions(function);
}

static void draw_function(void *context, uint32_t worker, uint32_t position)
{
    const Job *job = context;
    Describer *describer = job->describer;
    Program *program = &describer->program;
    uint32_t index = job->functions->items[position];
    ProfileFunction *description = &describer->module.functions.items[index];
    Function function;
    Reason reason = lift_function(program, entry_of(program, index), &program->decoders[worker],
                                  &describer->scratch[worker], &function);
    if (reason) {
        description->reason = reason_name(reason);
    } else {
        description->targets.count = description->targets.capacity = 0;
        describe_function(&function, description);
        if (job->fill)
            job->fill(job->context, index, &function, description);
        keep_graph(description, &describer->kept[worker]);
    }
    arena_reset(&describer->scratch[worker]);
}

void describer_draw(Describer *describer, const IndexVec *functions, FillCounts *fill,
                    void *context)
{
    parallel_for(functions->count, draw_function, &(Job){describer, functions, fill, context});
    total_module(&describer->module);
}

uint32_t describer_function_at(const Describer *describer, uint64_t address)
{
    const Region *entry = program_function_at(&describer->program, address);
    const ProfileFunction *function =
        entry ? function_with_entry(&describer->module, entry->start) : NULL;
    return function ? (uint32_t)(function - describer->module.functions.items) : NO_INDEX;
}
