/* counters.c - a function starts by finding its thread's counters, and each counter is then one
 * instruction that the compiler may neither drop nor repeat, but need not order with the rest. */
#include "source/counters.h"

#include <assert.h>
#include <math.h>
#include <string.h>

#include "profile/plan.h"

/* tail.c defines the symbols, with which no C name can clash. Nothing else has the unit's type, so
 * only calls and the check keep a function's start in its place. */
#define DECLARATIONS                                                                               \
    "__extension__ struct __hone_counter{unsigned long long n;};"                                  \
    "extern __thread unsigned long __hone_distance __asm__(\"hone.distance\") "                    \
    "__attribute__((__visibility__(\"hidden\")));"                                                 \
    "extern struct __hone_opaque *__hone_unit __asm__(\"hone.unit\") "                             \
    "__attribute__((__visibility__(\"hidden\")));"
#define OPENING "{unsigned long __hone_c"
/* The distance may be negative, and a sanitizer may report a sum that wraps around. */
#define ADD_UNIT "__hone_c=(unsigned long)((long)__hone_c+(long)__hone_unit);"
/* The call steps over the red zone. */
#define CHECK(keep)                                                                                \
    "if(__builtin_expect(!__hone_c,0)){__asm__ __volatile__ __inline__(\"leaq -128(%%rsp),%%rsp;"  \
    "call hone.attach;leaq 128(%%rsp),%%rsp\":\"+a\"(__hone_c)::\"memory\");" keep "}"
/* As assembly, so that the compiler spends no register on the variable's offset. */
#define LOAD "__asm__ __inline__(\"movq hone.distance@gottpoff(%%rip),%0;movq %%fs:(%0),%0"
#define STORE                                                                                      \
    "__asm__ __volatile__ __inline__(\"movq hone.distance@gottpoff(%%rip),%%r11;"                  \
    "movq %0,%%fs:(%%r11)\"::\"r\"(__hone_c):\"r11\",\"memory\");"

/* By whether the code is for a library, and whether the function checks. In a library the fast form
 * would put all its thread-local variables in static storage, of which dlopen has little. */
static const char *const STARTS[2][2] = {
    {OPENING ";" LOAD ";addq %1,%0\":\"=&r\"(__hone_c):\"m\"(__hone_unit));",
     OPENING ";" LOAD "\":\"=r\"(__hone_c));" CHECK(STORE) ADD_UNIT},
    {OPENING "=__hone_distance;" ADD_UNIT,
     OPENING "=__hone_distance;" CHECK("__hone_distance=__hone_c;") ADD_UNIT}};

/* gcc would make three instructions of the second, and clang takes the first to change all memory.
 * A sanitizer would take the second for a race, once a thread has an ended one's counters. */
#define COUNT_IN_ASSEMBLY "__asm__ __volatile__(\"incq %llu*8(%%0)\"::\"r\"(__hone_c));"
#define COUNT_IN_C "++((volatile struct __hone_counter*)__hone_c)[%llu].n;"

/* At equal frequencies, the entry is best, since it is never in the way of a conditional move or a
 * tail call, and a block is better than an edge. */
static const float ENTRY_COST = 0.9F, EDGE_COST = 1.1F, LEAST_COST = 1e-9F;
static const double EXPECTED_WEIGHT = 2000;

typedef struct {
    Edits *edits;
    bool is_in_c;
    uint64_t first_counter; /* of the function */
} Counting;

static void estimate_costs(const Control *control, float *block_costs, float *edge_costs,
                           Arena *arena)
{
    uint32_t block_count = control->blocks.count, edge_count = control->edges.count;
    GraphEdge *edges = arena_array(arena, GraphEdge, edge_count);
    double *weights = arena_array(arena, double, edge_count);
    uint8_t *nodes = arena_array(arena, uint8_t, block_count);
    uint8_t *sources = arena_array(arena, uint8_t, block_count);
    for (uint32_t i = 0; i < block_count; i++)
        nodes[i] = control->blocks.items[i].hint;
    for (uint32_t i = 0; i < edge_count; i++) {
        const ControlEdge *edge = &control->edges.items[i];
        edges[i] = (GraphEdge){edge->from, edge->to};
        weights[i] = edge->expectation > 0 ? EXPECTED_WEIGHT : 1;
        sources[edge->from] = edge->expectation ? ODDS_WEIGHTS : ODDS_EQUAL;
    }
    Graph graph = {block_count, edge_count, edges};
    Loops loops = find_loops(graph, arena);
    double *odds =
        find_probabilities(graph, &loops, (Hints){nodes, sources, weights, 0}, arena).edges;
    const double *runs = find_frequencies(graph, &loops, odds, arena);
    for (uint32_t i = 0; i < block_count; i++)
        block_costs[i] = control->blocks.items[i].site.kind == SITE_NONE
                             ? INFINITY
                             : (float)runs[i] * (i ? 1 : ENTRY_COST) + LEAST_COST;
    for (uint32_t i = 0; i < edge_count; i++)
        edge_costs[i] = control->edges.items[i].site.kind == SITE_NONE
                            ? INFINITY
                            : ((float)(runs[edges[i].from] * odds[i]) + LEAST_COST) * EDGE_COST;
}

/* Returns from calls need no counters of their own where nothing follows, or where a counter on the
 * block that they lead to would hardly run more often. */
static void overlook_returns(Control *control, const float *block_costs, const float *edge_costs,
                             Arena *arena)
{
    float *returns = arena_array(arena, float, control->blocks.count);
    bool *has_code = arena_array(arena, bool, control->blocks.count);
    VEC_EACH (region, &control->regions)
        has_code[region->block] = true;
    for (uint32_t i = 0; i < control->edges.count; i++)
        if (control->edges.items[i].site.kind == SITE_RETURNED)
            returns[control->edges.items[i].to] += edge_costs[i];
    VEC_EACH (edge, &control->edges) {
        ControlBlock *target = &control->blocks.items[edge->to];
        bool is_end = target->site.kind == SITE_NONE && target->may_leave && !has_code[edge->to];
        if (edge->site.kind == SITE_RETURNED &&
            (is_end || target->is_blind || returns[edge->to] >= block_costs[edge->to]))
            edge->is_unseen = target->is_blind = true;
    }
}

/* Returns the site of each of the graph's edges. */
static Site *plan_function(SourceFunction *function, Control *control, Arena *arena)
{
    ProfileFunction *graph = &function->graph;
    float *block_costs = arena_array(arena, float, control->blocks.count);
    float *edge_costs = arena_array(arena, float, control->edges.count);
    uint32_t *numbers = arena_indexes(arena, control->edges.count);
    Site *sites = arena_array(arena, Site, control->edges.count);
    estimate_costs(control, block_costs, edge_costs, arena);
    overlook_returns(control, block_costs, edge_costs, arena);
    VEC_EACH (block, &control->blocks)
        vec_push(arena, &graph->blocks,
                 (ProfileBlock){.is_entry = block->is_blind && is_countable(block),
                                .may_leave = block->may_leave});
    for (uint32_t i = 0; i < control->edges.count; i++) {
        const ControlEdge *edge = &control->edges.items[i];
        if (edge->is_unseen)
            continue;
        numbers[i] = graph->edges.count;
        sites[numbers[i]] = edge->site;
        edge_costs[numbers[i]] = edge_costs[i];
        vec_push(arena, &graph->edges, (ProfileEdge){.from = edge->from, .to = edge->to});
    }
    VEC_EACH (branch, &function->branches)
        VEC_EACH (arm, &branch->arms)
            arm->edge = numbers[arm->edge];
    plan_place_counters(graph, block_costs, edge_costs, arena);
    return sites;
}

static void count_before(Edits *edits, Site site, const char *count)
{
    const Syntax *node = site.node;
    const char *before = site.needs_braces ? arena_printf(edits->arena, "{%s", count) : count;
    /* A pragma before a loop is the loop's; any other may have to start its block. */
    (is_loop(node) ? wrap_with_pragmas : wrap_tokens)(
        edits, node->first, node->last, LAYER_STATEMENT, before, site.needs_braces ? "}" : "");
}

static const char *filled(const char *form, const char *count, Arena *arena)
{
    const char *hole = strchr(form, '@');
    return hole ? arena_printf(arena, "%.*s%s%s", (int)(hole - form), form, count, hole + 1) : form;
}

static void count_at(const Counting *counting, Site site, uint32_t counter)
{
    static const struct {
        Layer layer;
        const char *before, *after; /* `@` is the count */
    } FORMS[] = {
        [SITE_RETURNED] = {LAYER_LABEL, "", "@"},
        [SITE_EXPRESSION] = {LAYER_STATEMENT, "__extension__({@}),", ""},
        [SITE_TRUE] = {LAYER_TEST, "((", ")&&__extension__({@1;}))"},
        [SITE_FALSE] = {LAYER_TEST, "((", ")||__extension__({@0;}))"},
        [SITE_OWN_VALUE] = {LAYER_TEST, "__extension__({__auto_type __hone_v=((void)0,(",
                            "));if(__hone_v)@__hone_v;})"},
        [SITE_NO_VALUE] = {LAYER_TEST, "__extension__({__auto_type __hone_w=((void)0,(",
                           "));if(!__hone_w)@__hone_w;})"},
        [SITE_CASE] = {LAYER_LABEL, "if(0){", "@}"},
        [SITE_NO_CASE] = {LAYER_ARM, "{default:@break;", "}"},
    };
    Edits *edits = counting->edits;
    if (counter == NO_INDEX)
        return;
    assert(site.kind == SITE_STATEMENT || (FORMS[site.kind].before && FORMS[site.kind].after));
    const char *count =
        arena_printf(edits->arena, counting->is_in_c ? COUNT_IN_C : COUNT_IN_ASSEMBLY,
                     (unsigned long long)counting->first_counter + counter);
    const Syntax *node = site.node;
    if (site.kind == SITE_STATEMENT) {
        count_before(edits, site, count);
        return;
    }
    if (site.needs_braces)
        wrap_tokens(edits, node->first, node->last, LAYER_LABEL, "{", "}");
    (site.kind == SITE_NO_CASE ? wrap_with_pragmas : wrap_tokens)(
        edits, node->first, site.kind == SITE_CASE ? label_colon(node) : node->last,
        FORMS[site.kind].layer, filled(FORMS[site.kind].before, count, edits->arena),
        filled(FORMS[site.kind].after, count, edits->arena));
}

/* Whether code that has not looked for its thread's counters may call static functions by name. */
static bool has_unknown_callers(const UnitModel *model)
{
    const Preprocessed *unit = model->unit;
    VEC_EACH (function, &model->described.functions)
        if (function->reason)
            return true;
    for (uint32_t token = 0; token < unit->tokens.count; token++)
        if (token_kind(unit, token + 2) == TOKEN_LITERAL && token_kind(unit, token + 1) == '(' &&
            token_is(unit, token, "alias weakref ifunc"))
            return true;
    return false;
}

static bool may_start_thread(const UnitModel *model, const Definition *definition)
{
    Bytes name = token_text(model->unit, definition->name);
    return !definition->is_static || map_get(&model->mentioned, name_hash(name)) != NO_INDEX ||
           traits_of(model->syntax, name) & TRAIT_CALLED_FROM_OUTSIDE;
}

uint64_t add_counters(UnitModel *model, bool has_sanitizer, Edits *edits)
{
    Counting counting = {edits, has_macro(model->unit, "__clang__") && !has_sanitizer, 0};
    const char *const *starts = STARTS[is_for_library(model->unit)];
    bool all_check = has_unknown_callers(model);
    wrap_tokens(edits, 0, model->unit->tokens.count - 1, LAYER_BODY, DECLARATIONS, "");
    for (uint32_t i = 0; i < model->described.functions.count; i++) {
        SourceFunction *function = &model->described.functions.items[i];
        const Definition *definition = &model->syntax->definitions.items[i];
        Control *control = &model->controls[i];
        if (function->reason)
            continue;
        const Site *edge_sites = plan_function(function, control, edits->arena);
        const ProfileFunction *graph = &function->graph;
        wrap_tokens(edits, definition->body->first, definition->body->last, LAYER_BODY,
                    starts[all_check || may_start_thread(model, definition)], "}");
        for (uint32_t block = 0; block < graph->blocks.count; block++)
            count_at(&counting, control->blocks.items[block].site,
                     graph->blocks.items[block].counter);
        for (uint32_t edge = 0; edge < graph->edges.count; edge++)
            count_at(&counting, edge_sites[edge], graph->edges.items[edge].counter);
        counting.first_counter += graph->counter_count;
    }
    return counting.first_counter;
}
