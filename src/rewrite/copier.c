#include "rewrite/copier.h"

#include "code/edit.h"
#include "code/lift.h"
#include "code/shape_at.h"
#include "passes/passes.h"
#include "x86/encode.h"

typedef struct {
    Copier *copier;
    const IndexVec *functions;
    Transform *transform;
    void *context;
    uint8_t *reasons; /* by position in `functions` */
} Job;

void copier_pin(Copier *copier, uint64_t start, uint32_t size)
{
    Program *program = &copier->program;
    for (uint64_t address = start; address < start + size; address++)
        if (range_contains(program->span, address))
            program->marks[address - program->span.start] |= MARK_READ;
}

static void keep_clear(Copier *copier, uint64_t hook)
{
    Region *region = program_region_at(&copier->program, hook);
    if (region) {
        region->reason = REASON_LOADER_HOOK;
        copier_pin(copier, hook, JUMP_BYTES);
    }
}

bool copier_open(Copier *copier, const Module *module, Destination destination, Surveyor *survey,
                 Error *err)
{
    *copier = (Copier){.destination = destination};
    if (!survey(&copier->program, module, err))
        return false;
    VEC_EACH (region, &copier->program.regions)
        if (destination.way != INTO_FILE && !range_contains(destination.text, region->start))
            region->reason = REASON_OTHER_SEGMENT;
    if (destination.loader_hook)
        keep_clear(copier, destination.loader_hook);
    uint32_t count = copier->program.regions.count;
    copier->copies = arena_array(&copier->program.arena, Copy *, count);
    copier->reasons = arena_array(&copier->program.arena, uint8_t, count);
    for (uint32_t i = 0; i < count; i++)
        copier->reasons[i] = copier->program.regions.items[i].reason;
    return true;
}

void copier_close(Copier *copier)
{
    for (CopyWorker *worker = copier->workers; worker < copier->workers + MAX_WORKERS; worker++) {
        assembler_free(&worker->assembler);
        arena_free(&worker->scratch);
        arena_free(&worker->kept);
    }
    program_free(&copier->program);
    arena_free(&copier->arena);
}

void copier_select(Copier *copier, const Patterns *patterns)
{
    Program *program = &copier->program;
    bool *is_chosen = arena_array(&copier->arena, bool, program->regions.count);
    VEC_EACH (number, &program->functions) {
        const Region *entry = &program->regions.items[*number];
        const Symbol *symbol = module_function_at(program->module, entry->start);
        is_chosen[entry->family] |=
            patterns_match_function(patterns, symbol ? symbol->name : entry->import, entry->start);
    }
    VEC_EACH (number, &program->functions)
        if (!is_chosen[program->regions.items[*number].family])
            program->regions.items[*number].reason = REASON_NOT_SELECTED;
}

static void note_table_targets(CopyWorker *worker, const Function *function)
{
    VEC_EACH (dispatch, &function->dispatches)
        EACH_SUCCESSOR (edge, function, function_block(function, dispatch->block))
            vec_push(&worker->kept, &worker->table_targets,
                     function_block(function, edge->to)->address);
}

Reason copier_lift(Copier *copier, uint32_t worker, uint32_t number, Arena *arena,
                   Function *function)
{
    Program *program = &copier->program;
    Reason reason = lift_function(program, &program->regions.items[number],
                                  &program->decoders[worker], arena, function);
    note_table_targets(&copier->workers[worker], function);
    return reason;
}

static void keep_end_branch(Function *function)
{
    const Program *program = function->program;
    const Shape *first = shape_at(program->module, function->decoder, function->entry->start);
    if (!first || first->operation != OP_END_BRANCH ||
        !(program_marks(program, function->entry->start) & MARK_TAKEN))
        return;
    Block *entry = function_block(function, BLOCK_ENTRY);
    Snippet snippet = snippet_at(function, entry->frame);
    snippet_add(&snippet, INDIRECT_TARGET_MARK);
    block_splice(entry, 0, 0, &snippet);
}

Reason copier_assemble(Copier *copier, uint32_t worker_number, Function *function)
{
    if (copier->keeps_end_branches)
        keep_end_branch(function);
    if (copier->destination.way != INTO_FILE)
        follow_sites(function, copier->destination.way == INTO_RUNNING_MODULE);
    CopyWorker *worker = &copier->workers[worker_number];
    Copy *copy = arena_reserve(&worker->kept, 1, sizeof *copy);
    copier->copies[region_number(&copier->program, function->entry)] = copy;
    return assemble_function(&worker->assembler, function, &worker->kept, copy);
}

static void copy_function(void *context, uint32_t worker_number, uint32_t index)
{
    Job *job = context;
    CopyWorker *worker = &job->copier->workers[worker_number];
    Function function;
    Reason reason = copier_lift(job->copier, worker_number, job->functions->items[index],
                                &worker->scratch, &function);
    if (!reason && job->transform)
        reason = job->transform(job->context, &function, &worker->kept);
    if (!reason && job->transform)
        reason = copier_assemble(job->copier, worker_number, &function);
    job->reasons[index] = (uint8_t)reason;
    arena_reset(&worker->scratch);
}

void copier_copy(Copier *copier, const IndexVec *functions, Transform *transform, void *context)
{
    Job job = {copier, functions, transform, context,
               arena_array(&copier->arena, uint8_t, functions->count)};
    if (copier->is_serial && transform)
        for (uint32_t i = 0; i < functions->count; i++)
            copy_function(&job, 0, i);
    else
        parallel_for(functions->count, copy_function, &job);
    for (uint32_t i = 0; i < functions->count && transform; i++)
        if (job.reasons[i])
            copier_leave_in_place(copier, functions->items[i], job.reasons[i]);
}

void copier_find_tables(Copier *copier, const void *const *lifted)
{
    const Program *program = &copier->program;
    bool *jumps = arena_array(&copier->arena, bool, program->regions.count);
    VEC_EACH (region, &program->regions)
        jumps[region->family] |= region->has_indirect_jump;
    IndexVec others = {0};
    VEC_EACH (number, &program->functions)
        if (!(lifted && lifted[*number]) && jumps[program->regions.items[*number].family])
            vec_push(&copier->arena, &others, *number);
    copier_copy(copier, &others, NULL, NULL);
}

void copier_leave_in_place(Copier *copier, uint32_t function, Reason reason)
{
    copier->copies[function] = NULL;
    copier->reasons[function] = (uint8_t)reason;
}

static void gather_table_targets(Copier *copier)
{
    uint32_t known = copier->table_targets.count;
    for (CopyWorker *worker = copier->workers; worker < copier->workers + MAX_WORKERS; worker++)
        while (worker->table_targets.count)
            vec_push(&copier->program.arena, &copier->table_targets,
                     vec_pop(&worker->table_targets));
    if (copier->table_targets.count > known)
        addresses_sort_unique(&copier->table_targets);
}

void copier_clear(Copier *copier)
{
    gather_table_targets(copier);
    for (CopyWorker *worker = copier->workers; worker < copier->workers + MAX_WORKERS; worker++) {
        worker->table_targets = (AddressVec){0};
        arena_free(&worker->scratch);
        arena_free(&worker->kept);
    }
    memset(copier->copies, 0, copier->program.regions.count * sizeof(Copy *));
    arena_free(&copier->arena);
}

LinkInput copier_prepare_link(Copier *copier, const IndexVec *functions)
{
    gather_table_targets(copier);
    Copy **copies = arena_array(&copier->arena, Copy *, functions->count);
    uint32_t count = 0;
    VEC_EACH (number, functions)
        if (copier->copies[*number])
            copies[count++] = copier->copies[*number];
    RedirectVec redirects =
        plan_redirects(&copier->program, copier->destination.way, copies, count,
                       &copier->table_targets, &copier->program.decoders[0], &copier->arena);
    return (LinkInput){.program = &copier->program,
                       .copies = copies,
                       .copy_count = count,
                       .redirects = redirects,
                       .destination = copier->destination};
}
