#include "passes/value_walk.h"

/* A longer loop is taken to change everything. */
enum { MAX_LOOP_BLOCKS = 64 };

/* Of a function's hottest block. */
static const double LEAST_HEAT = 8;

typedef void (*Rewriter)(Visit *visit);

bool is_worth_valuing(const PassRun *run)
{
    return heat_of(run, hottest_count(run->function)) >= LEAST_HEAT;
}

Valuer valuer_open(const PassRun *run)
{
    return (Valuer){run->function->program->module, run->module->constant_data,
                    find_private_frame(run->function), terms_open(), 0};
}

static bool ends_with_condition(const Block *block)
{
    return block->end == END_BRANCH && block_last(block)->shape->flow == FLOW_BRANCH &&
           block_last(block)->reference == REFERENCE_NONE;
}

uint32_t known_way(const Valuer *valuer, const Knowledge *at_end, const Block *block)
{
    Verdict verdict = at_end && ends_with_condition(block)
                          ? knowledge_decide(valuer, at_end, block_last(block)->shape->condition)
                          : VERDICT_OPEN;
    if (verdict == VERDICT_OPEN)
        return NO_INDEX;
    return verdict == VERDICT_TRUE ? EDGE_TAKEN : EDGE_NOT_TAKEN;
}

bool knowledge_take_edge(const Valuer *valuer, Knowledge *known, const Block *block, uint32_t way)
{
    uint32_t certain = known_way(valuer, known, block);
    if (certain == NO_INDEX && ends_with_condition(block))
        knowledge_learn(valuer, known, block_last(block)->shape->condition ^ (way != EDGE_TAKEN));
    return certain == NO_INDEX || certain == way;
}

/* Searches back from the predecessors that have not been walked. False if control can come that
 * way from anywhere but the block itself. */
static bool forget_loop(ValueWalk *walk, BlockId header, Knowledge *known)
{
    const Function *function = walk->run->function;
    BlockId members[MAX_LOOP_BLOCKS] = {header};
    walk->searched_for[header] = header + 1;
    memset(known->flags, 0, sizeof known->flags); /* A rewriter may yet make it change them. */
    for (uint32_t i = 0, count = 1; i < count; i++) {
        const Block *block = function_block(function, members[i]);
        EACH_PREDECESSOR (source, &walk->run->predecessors, members[i]) {
            BlockId from = source->from;
            if (walk->searched_for[from] == header + 1 || walk->is_unreachable[from] ||
                (i == 0 && walk->at_end[from]))
                continue;
            if (walk->at_end[from] || block_is_root(function, from) || count == MAX_LOOP_BLOCKS)
                return false;
            walk->searched_for[from] = header + 1;
            members[count++] = from;
        }
        for (uint32_t at = 0; at < block->instruction_count; at++)
            knowledge_forget(&walk->valuer, known, &block->instructions[at]);
    }
    return true;
}

/* False if no way leads there. */
static bool find_knowledge_at_start(ValueWalk *walk, BlockId id, Knowledge *known)
{
    const Function *function = walk->run->function;
    bool is_reached = false, has_other_ways = false;
    *known = (Knowledge){0};
    if (block_is_root(function, id) || function_block(function, id)->end == END_DISPATCH)
        return true;
    EACH_PREDECESSOR (source, &walk->run->predecessors, id) {
        const Block *from = function_block(function, source->from);
        if (!walk->at_end[source->from]) {
            has_other_ways |= !walk->is_unreachable[source->from];
            continue;
        }
        Knowledge arriving = *walk->at_end[source->from];
        if (!knowledge_take_edge(&walk->valuer, &arriving, from, source->edge - from->first_edge))
            continue;
        if (is_reached)
            knowledge_meet(&walk->valuer, known, &arriving);
        else
            *known = arriving;
        is_reached = true;
    }
    if (is_reached && has_other_ways && !forget_loop(walk, id, known))
        *known = (Knowledge){0};
    return is_reached || has_other_ways;
}

static const RegisterSet *find_live_after_each(ValueWalk *walk, const Block *block)
{
    const Liveness *liveness = &walk->run->liveness;
    RegisterSet *after =
        arena_reserve(&walk->valuer.terms.arena, block->instruction_count, sizeof *after);
    RegisterSet live = live_at_end(liveness, block);
    for (uint32_t i = block->instruction_count; i-- > 0;) {
        after[i] = live | liveness->always;
        live = live_before(liveness, &block->instructions[i], live);
    }
    return after;
}

static void walk_block(ValueWalk *walk, Block *block, Knowledge *known, Rewriter rewrite)
{
    const RegisterSet *live_after = rewrite ? find_live_after_each(walk, block) : NULL;
    Visit visit = {walk->run, &walk->valuer, known, block, .is_removed = false};
    uint32_t kept = 0;
    for (uint32_t i = 0; i < block->instruction_count; i++) {
        visit.instruction = &block->instructions[i];
        visit.evaluation = evaluate_instruction(&walk->valuer, known, visit.instruction);
        visit.is_removed = false;
        if (rewrite && visit.instruction->shape->flow == FLOW_NEXT &&
            visit.evaluation.meaning.deed != DOES_ANYTHING) {
            visit.live_after = &live_after[i];
            rewrite(&visit);
        }
        if (visit.is_removed)
            continue;
        knowledge_advance(&walk->valuer, known, visit.instruction, &visit.evaluation);
        block->instructions[kept++] = *visit.instruction;
    }
    block->instruction_count = kept;
}

/* A block that never ran, between two that did. Passing it over would lose all that is known where
 * it comes back. */
static bool is_short_detour(const ValueWalk *walk, BlockId id)
{
    const Function *function = walk->run->function;
    const Block *block = function_block(function, id);
    bool comes_back = false;
    if (block->end > END_BRANCH)
        return false;
    EACH_PREDECESSOR (source, &walk->run->predecessors, id)
        if (!walk->at_end[source->from])
            return false;
    EACH_SUCCESSOR (edge, function, block)
        comes_back |= function_block(function, edge->to)->count > 0;
    return comes_back;
}

static void walk_function(ValueWalk *walk, PassRun *run, Rewriter rewrite)
{
    pass_provide(run, PREDECESSORS | LOOPS | (rewrite ? LIVENESS : 0));
    *walk = (ValueWalk){.run = run, .valuer = valuer_open(run)};
    Arena *arena = &walk->valuer.terms.arena;
    uint32_t count = run->function->blocks.count;
    walk->at_end = arena_array(arena, const Knowledge *, count);
    walk->is_unreachable = arena_array(arena, bool, count);
    walk->searched_for = arena_array(arena, uint32_t, count);
    for (uint32_t i = 0; i < run->loops.reached_count; i++) {
        BlockId id = run->loops.order[i];
        Block *block = function_block(run->function, id);
        Knowledge known;
        if (!block->count && !is_short_detour(walk, id))
            continue;
        walk->is_unreachable[id] = !find_knowledge_at_start(walk, id, &known);
        if (walk->is_unreachable[id])
            continue;
        walk_block(walk, block, &known, block->count ? rewrite : NULL);
        walk->at_end[id] = arena_copy(arena, &known, 1, sizeof known);
    }
}

void walk_values(ValueWalk *walk, PassRun *run)
{
    walk_function(walk, run, NULL);
}

void value_walk_close(ValueWalk *walk)
{
    arena_free(&walk->valuer.terms.arena);
}

void rewrite_by_values(PassRun *run, Rewriter rewrite)
{
    ValueWalk walk;
    if (!is_worth_valuing(run))
        return;
    walk_function(&walk, run, rewrite);
    value_walk_close(&walk);
}

void replace_instruction(Function *function, Instruction *instruction, Encoding encoding)
{
    Snippet snippet = snippet_at(function, instruction->frame);
    snippet_add(&snippet, encoding);
    Instruction *made = snippet.instructions.items;
    if (made->shape->base == RIP) {
        made->reference = instruction->reference;
        made->target = instruction->target;
    }
    made->origin = instruction->origin;
    *instruction = *made;
}

bool visit_replace(Visit *visit, Encoding encoding)
{
    if (!encoding.length)
        return false;
    replace_instruction(visit->run->function, visit->instruction, encoding);
    visit->evaluation = evaluate_instruction(visit->valuer, visit->known, visit->instruction);
    pass_changed(visit->run, visit->block->count);
    return true;
}

void visit_remove(Visit *visit)
{
    visit->is_removed = true;
    pass_changed(visit->run, visit->block->count);
}

static bool is_pure_apart_from_dead_flags(const Visit *visit)
{
    return visit->evaluation.is_pure && visit->evaluation.meaning.to.kind == OPERAND_REGISTER &&
           !(visit->instruction->shape->writes & *visit->live_after & ARITHMETIC_FLAGS);
}

bool visit_only_computes(const Visit *visit)
{
    return is_pure_apart_from_dead_flags(visit) &&
           !(visit->instruction->shape->writes & visit->run->liveness.always);
}

bool visit_is_idle(const Visit *visit)
{
    return is_pure_apart_from_dead_flags(visit) &&
           visit->evaluation.whole == visit->known->registers[visit->evaluation.meaning.to.reg];
}

bool visit_is_last_use(const Visit *visit, Register reg)
{
    return !(*visit->live_after & ~visit->instruction->shape->kills & REGISTER_BIT(reg));
}
