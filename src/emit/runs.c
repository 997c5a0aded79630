#include "emit/runs.h"

#include "code/shape_at.h"

/* A block on an edge within a head has the call's address too. */
static bool is_in_head(const Block *block, uint64_t call)
{
    return block->address == call &&
           (block->is_inlined || (block->end == END_FALL && block->instruction_count));
}

const bool *find_head_entries(const Function *function)
{
    bool *is_entry = NULL;
    VEC_EACH (block, &function->blocks)
        EACH_SUCCESSOR (edge, function, block) {
            const Block *to = function_block(function, edge->to);
            if (!to->is_inlined || is_in_head(block, to->address))
                continue;
            if (!is_entry)
                is_entry = arena_array(function->arena, bool, function->blocks.count);
            is_entry[edge->to] = true;
        }
    return is_entry;
}

typedef struct {
    const Function *function;
    RunVec *runs;
    uint32_t offset;
    uint64_t next;    /* in the module: the first instruction that is not yet accounted for */
    bool has_skipped; /* a no-op, since the run's last byte */
} RunFinder;

static void start_run(RunFinder *finder, RunKind kind, uint64_t origin)
{
    Run *last = &vec_last(finder->runs);
    Run run = {origin, finder->offset, last->part, (uint8_t)kind, false};
    if (last->offset == run.offset && last->origin == origin)
        last->kind = run.kind;
    else
        vec_push(finder->function->arena, finder->runs, run);
    finder->has_skipped = false;
}

static bool is_in_step(const RunFinder *finder, uint64_t origin)
{
    return origin == finder->next && vec_last(finder->runs).kind == RUN_COPIED;
}

static void take_original(RunFinder *finder, const Instruction *instruction)
{
    uint64_t origin = instruction->origin, end = original_end(finder->function, instruction);
    if (end - origin != instruction->shape->length)
        start_run(finder, RUN_REPLACED, origin);
    else if (!is_in_step(finder, origin) || finder->has_skipped)
        start_run(finder, RUN_COPIED, origin);
    finder->next = end;
}

static void pass_over(RunFinder *finder, const Instruction *instruction, bool has_jumps)
{
    bool is_written = has_jumps && shape_is_direct_transfer(instruction->shape);
    if (is_written && !is_in_step(finder, instruction->origin))
        start_run(finder, RUN_COPIED, instruction->origin);
    if (!is_in_step(finder, instruction->origin))
        return;
    finder->next += instruction->shape->length;
    finder->has_skipped = finder->offset > vec_last(finder->runs).offset;
}

/* A new call takes the place of the block's own, whatever has gone in front of that. */
static void take_new_call(RunFinder *finder)
{
    uint64_t call = finder->next;
    const Shape *shape;
    while ((shape = shape_at(finder->function->program->module, finder->function->decoder, call)) &&
           shape->flow == FLOW_NEXT)
        call += shape->length;
    start_run(finder, RUN_REPLACED, shape && shape_is_call(shape) ? call : finder->next);
}

/* Whether the new code from there on is in place of any of the original's. */
static bool replaces(const RunFinder *finder, const Block *block, const Instruction *first)
{
    for (const Instruction *each = first; each <= block_last(block); each++)
        if (each->origin)
            return each->origin > finder->next || each->shape->operation == OP_END_BRANCH;
    return shape_is_terminator(block_last(block)->shape);
}

static void take_new(RunFinder *finder, const Block *block, const Instruction *instruction)
{
    bool goes_on = instruction > block->instructions && !instruction[-1].origin;
    if (instruction == block_last(block) && shape_is_call(instruction->shape))
        take_new_call(finder);
    else if (!goes_on)
        start_run(finder, replaces(finder, block, instruction) ? RUN_REPLACED : RUN_ADDED,
                  finder->next);
}

void note_runs(const Function *function, const Block *block, Run start, bool has_jumps,
               RunVec *runs)
{
    RunFinder finder = {function, runs, start.offset, block->address, false};
    vec_push(function->arena, runs, start);
    for (uint32_t i = 0; i < block->instruction_count && !block->is_inlined; i++) {
        const Instruction *instruction = &block->instructions[i];
        bool is_copied = instruction_is_copied(function, instruction);
        if (!instruction->origin)
            take_new(&finder, block, instruction);
        else if (is_copied)
            take_original(&finder, instruction);
        else
            pass_over(&finder, instruction, has_jumps);
        finder.offset += is_copied ? instruction->shape->length : 0;
    }
}
