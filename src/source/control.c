/* control.c - walks the syntax in program order. Control is either in an open block, or on loose
 * ways: edges that will lead to whatever runs next.
 *
 * A way that has no site and starts where control may vanish is left unseen. Every loop and label
 * has a site. So what has no site forms no cycle, and the counters always find a place. */
#include "source/control.h"

typedef struct {
    uint32_t first, last; /* edges, linked; NO_INDEX if there is none */
} Ways;

static const Ways NO_WAYS = {NO_INDEX, NO_INDEX};

typedef struct {
    Ways yes, no;
} Outcomes;

typedef struct {
    uint32_t block;
    uint32_t branch; /* NO_INDEX if the compiler picks the label */
    bool has_default;
} OpenSwitch;

typedef struct {
    Ways ways;
    uint32_t label; /* its token */
} Goto;

/* Where a jump from here leads; NULL where compilers disagree. */
typedef struct {
    Ways *breaks, *continues;
    OpenSwitch *choice;
} Scope;

typedef struct {
    const Preprocessed *unit;
    const UnitSyntax *syntax;
    const IndexMap *returning;
    Control result;
    Arena *arena;

    uint32_t open; /* a block, or NO_INDEX */
    Site returned; /* at the end of that block, if it has one there */
    Ways loose;
    Scope scope;
    VEC(Goto) gotos;
    IndexMap labels;       /* from a token to its block */
    IndexMap taken_labels; /* hashes of the names after && */
    uint32_t hub;          /* the block through which computed jumps go, or NO_INDEX */
    bool has_cleanup, has_asm_goto;
} Builder;

static void walk_expression(Builder *in, const Syntax *node);
static void walk_statement(Builder *in, const Syntax *node, bool needs_braces);

/* ---- Blocks and ways ---- */

static ControlBlock *block_at(const Builder *in, uint32_t block)
{
    return &in->result.blocks.items[block];
}

static uint32_t new_block(Builder *in, Site site)
{
    vec_push(in->arena, &in->result.blocks, (ControlBlock){.site = site});
    return in->result.blocks.count - 1;
}

static Ways new_way(Builder *in, uint32_t from, Site site)
{
    ControlBlock *block = block_at(in, from);
    block->may_leave |= !is_countable(block);
    ControlEdge edge = {from, NO_INDEX, site, site.kind == SITE_NONE && block->may_leave,
                        .next = NO_INDEX};
    vec_push(in->arena, &in->result.edges, edge);
    return (Ways){in->result.edges.count - 1, in->result.edges.count - 1};
}

static Ways unseen_way(Builder *in, uint32_t from)
{
    block_at(in, from)->may_leave = true;
    return new_way(in, from, (Site){0});
}

static Ways both(Builder *in, Ways a, Ways b)
{
    if (a.first == NO_INDEX || b.first == NO_INDEX)
        return a.first == NO_INDEX ? b : a;
    in->result.edges.items[a.last].next = b.first;
    return (Ways){a.first, b.last};
}

static void lead_to(Builder *in, Ways ways, uint32_t block)
{
    for (uint32_t i = ways.first; i != NO_INDEX; i = in->result.edges.items[i].next) {
        in->result.edges.items[i].to = block;
        block_at(in, block)->is_blind |= in->result.edges.items[i].is_unseen;
    }
}

/* Afterwards control is nowhere. */
static Ways take_ways(Builder *in)
{
    Ways ways = in->open == NO_INDEX ? in->loose : new_way(in, in->open, in->returned);
    in->open = NO_INDEX;
    in->returned = (Site){0};
    in->loose = NO_WAYS;
    return ways;
}

static void add_ways(Builder *in, Ways ways)
{
    if (ways.first != NO_INDEX)
        in->loose = both(in, take_ways(in), ways);
}

static uint32_t start_block(Builder *in, Site site)
{
    Ways ways = take_ways(in);
    lead_to(in, ways, in->open = new_block(in, site));
    return in->open;
}

static uint32_t open_block(Builder *in)
{
    return in->open == NO_INDEX ? start_block(in, (Site){0}) : in->open;
}

/* For one whose edges the caller makes. */
static uint32_t close_block(Builder *in)
{
    uint32_t block = open_block(in);
    in->open = NO_INDEX;
    in->returned = (Site){0};
    return block;
}

static void allow_leaving(Builder *in)
{
    uint32_t block = open_block(in);
    block_at(in, block)->may_leave = true;
    in->returned = (Site){0};
}

static void add_region(Builder *in, RegionKind kind, uint32_t first, uint32_t last, Site site)
{
    if (in->open == NO_INDEX || block_at(in, in->open)->may_leave)
        start_block(in, site);
    else if (block_at(in, in->open)->site.kind == SITE_NONE)
        block_at(in, in->open)->site = site;
    vec_push(in->arena, &in->result.regions, (ControlRegion){kind, first, last, in->open});
}

static void add_arm(Builder *in, uint32_t branch, const Syntax *label, Ways way)
{
    vec_push(in->arena, &in->result.branches.items[branch].arms, (ControlArm){label, way.first});
}

static uint32_t new_branch(Builder *in, const Syntax *test, const Syntax *owner)
{
    vec_push(in->arena, &in->result.branches, (ControlBranch){test, .owner = owner});
    return in->result.branches.count - 1;
}

/* ---- Expressions ---- */

static const Syntax *part(const Syntax *node, uint32_t index)
{
    return index < node->parts.count ? node->parts.items[index] : NULL;
}

static bool is_constant(const Syntax *condition)
{
    return condition->kind == SYNTAX_TEST && condition->truth != TRUTH_VARIES;
}

static Outcomes walk_test(Builder *in, const Syntax *test, const Syntax *owner)
{
    walk_expression(in, part(test, 0));
    if (test->truth == TRUTH_TRUE)
        return (Outcomes){take_ways(in), NO_WAYS};
    if (test->truth == TRUTH_FALSE)
        return (Outcomes){NO_WAYS, take_ways(in)};
    uint32_t block = close_block(in);
    Outcomes ways;
    if (test->truth == TRUTH_OF_COMPILER) {
        ways.yes = unseen_way(in, block);
        ways.no = unseen_way(in, block);
        return ways;
    }
    ways.yes = new_way(in, block, (Site){owner ? SITE_OWN_VALUE : SITE_TRUE, .node = test});
    ways.no = new_way(in, block, (Site){owner ? SITE_NO_VALUE : SITE_FALSE, .node = test});
    if (test->value != NO_VALUE) {
        in->result.edges.items[ways.yes.first].expectation = test->value ? 1 : -1;
        in->result.edges.items[ways.no.first].expectation = test->value ? -1 : 1;
    }
    uint32_t branch = new_branch(in, test, owner);
    add_arm(in, branch, NULL, ways.yes);
    add_arm(in, branch, NULL, ways.no);
    return ways;
}

static void start_operand(Builder *in, Ways ways, const Syntax *node)
{
    add_ways(in, ways);
    if (!is_constant(node))
        add_region(in, REGION_OPERAND, node->first, node->last, (Site){0});
}

static Outcomes walk_condition(Builder *in, const Syntax *node)
{
    if (node->kind == SYNTAX_TEST)
        return walk_test(in, node, NULL);
    Outcomes left = walk_condition(in, part(node, 0));
    if (node->kind == SYNTAX_NOT)
        return (Outcomes){left.no, left.yes};
    bool is_and = node->kind == SYNTAX_AND;
    start_operand(in, is_and ? left.yes : left.no, part(node, 1));
    Outcomes right = walk_condition(in, part(node, 1));
    return is_and ? (Outcomes){right.yes, both(in, left.no, right.no)}
                  : (Outcomes){both(in, left.yes, right.yes), right.no};
}

static Ways walk_operand(Builder *in, Ways ways, const Syntax *node)
{
    start_operand(in, ways, node);
    walk_expression(in, node);
    return take_ways(in);
}

static void walk_choice(Builder *in, const Syntax *node)
{
    bool has_middle = node->kind == SYNTAX_CHOICE;
    Outcomes ways =
        has_middle ? walk_condition(in, part(node, 0)) : walk_test(in, part(node, 0), node);
    Ways first = has_middle ? walk_operand(in, ways.yes, part(node, 1)) : ways.yes;
    add_ways(in, both(in, first, walk_operand(in, ways.no, vec_last(&node->parts))));
}

static void walk_call(Builder *in, const Syntax *call)
{
    Bytes name = call->value == NO_VALUE ? (Bytes){0} : token_text(in->unit, call->value);
    if (name.size && map_get(in->returning, name_hash(name)) != NO_INDEX)
        return;
    allow_leaving(in);
    in->result.has_leaving_call = true;
    if (name.size && traits_of(in->syntax, name) & TRAIT_NO_RETURN)
        block_at(in, in->open)->hint = NODE_NO_RETURN;
}

/* The compiler picks their order, so one that leaves may do so before or after any other. */
static void walk_operands(Builder *in, const Syntax *node)
{
    uint32_t leaving = 0;
    VEC_EACH (operand, &node->parts)
        leaving += (*operand)->may_leave;
    VEC_EACH (operand, &node->parts) {
        bool is_unsure = (*operand)->has_regions && leaving > (*operand)->may_leave;
        if (is_unsure)
            allow_leaving(in);
        walk_expression(in, *operand);
        if (is_unsure)
            allow_leaving(in);
    }
    if (node->is_call)
        walk_call(in, node);
}

static void walk_expression(Builder *in, const Syntax *node)
{
    if (!node)
        return;
    if (node->kind == SYNTAX_OPERANDS) {
        walk_operands(in, node);
    } else if (node->kind == SYNTAX_SEQUENCE || node->kind == SYNTAX_SIMPLE) {
        VEC_EACH (each, &node->parts)
            walk_expression(in, *each);
    } else if (node->kind == SYNTAX_CHOICE || node->kind == SYNTAX_OR_ELSE) {
        walk_choice(in, node);
    } else if (node->kind == SYNTAX_BLOCK) {
        walk_statement(in, node, false);
    } else if (node->kind != SYNTAX_EMPTY) {
        Outcomes ways = walk_condition(in, node);
        add_ways(in, both(in, ways.yes, ways.no));
    }
}

/* ---- Statements ---- */

/* A variable's cleanup function is a call that the syntax does not show. */
static void end_scope(Builder *in)
{
    if (in->has_cleanup)
        allow_leaving(in);
}

static void walk_simple(Builder *in, const Syntax *node, bool needs_braces)
{
    walk_expression(in, node);
    bool gives_value =
        token_kind(in->unit, node->last + 1) == '}' && token_kind(in->unit, node->last + 2) == ')';
    if (in->open != NO_INDEX && block_at(in, in->open)->may_leave && !gives_value)
        in->returned = (Site){SITE_RETURNED, needs_braces, node};
}

static void walk_if(Builder *in, const Syntax *node)
{
    Outcomes ways = walk_condition(in, part(node, 0));
    add_ways(in, ways.yes);
    walk_statement(in, part(node, 1), true);
    Ways done = take_ways(in);
    add_ways(in, ways.no);
    if (part(node, 2))
        walk_statement(in, part(node, 2), true);
    add_ways(in, done);
}

static bool is_plainly(const Syntax *condition, Truth truth)
{
    return is_constant(condition) && condition->truth == truth && !part(condition, 0);
}

static void start_loop_part(Builder *in, const Syntax *node)
{
    if (!is_constant(node))
        add_region(in, REGION_LOOP_PART, node->first, node->last,
                   (Site){SITE_EXPRESSION, .node = node});
}

/* Returns the ways out. */
static Ways walk_loop_condition(Builder *in, const Syntax *condition)
{
    start_loop_part(in, condition);
    Outcomes ways = walk_condition(in, condition);
    add_ways(in, ways.yes);
    return ways.no;
}

static void walk_loop(Builder *in, const Syntax *node)
{
    const Syntax *condition = part(node, LOOP_CONDITION), *body = part(node, LOOP_BODY);
    const Syntax *step = part(node, LOOP_STEP);
    Scope outer = in->scope, header = {.choice = outer.choice};
    Ways breaks = NO_WAYS, continues = NO_WAYS;
    bool tests_first = node->kind != SYNTAX_DO && condition && !is_plainly(condition, TRUTH_TRUE);
    uint32_t head = NO_INDEX;
    in->scope = header;
    walk_expression(in, part(node, LOOP_START));
    if (tests_first) {
        head = start_block(in, (Site){SITE_EXPRESSION, .node = condition});
        breaks = walk_loop_condition(in, condition);
    } else if (!condition || !is_plainly(condition, TRUTH_FALSE)) {
        head = start_block(in, (Site){SITE_STATEMENT, true, body});
    }
    in->scope = (Scope){&breaks, &continues, outer.choice};
    walk_statement(in, body, true);
    in->scope = header;
    add_ways(in, continues);
    if (step) {
        start_loop_part(in, step);
        walk_expression(in, step);
    }
    if (head != NO_INDEX && node->kind == SYNTAX_DO)
        breaks = both(in, breaks, walk_loop_condition(in, condition));
    if (head != NO_INDEX)
        lead_to(in, take_ways(in), head);
    add_ways(in, breaks);
    in->scope = outer;
    end_scope(in);
}

static Ways way_from_switch(Builder *in, const OpenSwitch *choice, const Syntax *label, Site site)
{
    if (choice->branch == NO_INDEX)
        return unseen_way(in, choice->block);
    Ways way = new_way(in, choice->block, site);
    add_arm(in, choice->branch, label, way);
    return way;
}

static void walk_switch(Builder *in, const Syntax *node)
{
    const Syntax *test = part(node, 0), *body = part(node, 1);
    Scope outer = in->scope;
    Ways breaks = NO_WAYS;
    in->scope.breaks = NULL;
    walk_expression(in, part(test, 0));
    OpenSwitch choice = {close_block(in), NO_INDEX, false};
    if (!is_constant(test))
        choice.branch = new_branch(in, test, node);
    in->scope = (Scope){&breaks, outer.continues, &choice};
    walk_statement(in, body, true);
    if (!choice.has_default)
        add_ways(in, way_from_switch(in, &choice, NULL, (Site){SITE_NO_CASE, .node = body}));
    add_ways(in, breaks);
    in->scope = outer;
}

static uint32_t hub(Builder *in)
{
    if (in->hub == NO_INDEX)
        in->hub = new_block(in, (Site){0});
    return in->hub;
}

static void walk_label(Builder *in, const Syntax *node, bool needs_braces)
{
    uint64_t name = name_hash(token_text(in->unit, node->mark));
    OpenSwitch *choice = in->scope.choice;
    if (node->kind != SYNTAX_LABEL && choice) {
        choice->has_default |= node->kind == SYNTAX_DEFAULT;
        add_ways(in, way_from_switch(in, choice, node, (Site){SITE_CASE, needs_braces, node}));
    } else if (in->has_asm_goto || map_get(&in->taken_labels, name) != NO_INDEX) {
        add_ways(in, unseen_way(in, hub(in)));
    }
    map_put(in->arena, &in->labels, node->mark,
            start_block(in, (Site){SITE_STATEMENT, needs_braces, part(node, 0)}));
    add_region(in, REGION_LABEL, node->mark, label_colon(node), (Site){0});
    walk_statement(in, part(node, 0), needs_braces);
}

static void walk_jump(Builder *in, const Syntax *node)
{
    walk_expression(in, part(node, 0));
    end_scope(in);
    if (node->kind == SYNTAX_RETURN) {
        allow_leaving(in);
        close_block(in);
    } else if (node->kind == SYNTAX_COMPUTED_GOTO) {
        Ways way = unseen_way(in, close_block(in));
        lead_to(in, way, hub(in));
    } else if (node->kind == SYNTAX_GOTO) {
        Goto jump = {take_ways(in), (uint32_t)node->value};
        vec_push(in->arena, &in->gotos, jump);
    } else {
        Ways *target = node->kind == SYNTAX_BREAK ? in->scope.breaks : in->scope.continues;
        if (target)
            *target = both(in, *target, take_ways(in));
        else
            in->result.reason = "it jumps out of the head of a loop or switch";
    }
}

/* Of a statement with a body, only what comes before that and runs once. */
static uint32_t last_of_head(const Syntax *node)
{
    if (node->kind == SYNTAX_IF || node->kind == SYNTAX_SWITCH)
        return part(node, 1)->first - 1;
    if (node->kind == SYNTAX_FOR && part(node, LOOP_START))
        return part(node, LOOP_START)->last;
    return is_loop(node) ? node->mark : node->last;
}

static void walk_statement(Builder *in, const Syntax *node, bool needs_braces)
{
    switch (node->kind) {
    case SYNTAX_EMPTY:
        return;
    case SYNTAX_BLOCK:
        VEC_EACH (statement, &node->parts)
            walk_statement(in, *statement, false);
        end_scope(in);
        return;
    case SYNTAX_CASE:
    case SYNTAX_DEFAULT:
    case SYNTAX_LABEL:
        walk_label(in, node, needs_braces);
        return;
    default:
        break;
    }
    add_region(in, REGION_STATEMENT, node->first, last_of_head(node),
               (Site){SITE_STATEMENT, needs_braces, node});
    if (node->kind == SYNTAX_SIMPLE)
        walk_simple(in, node, needs_braces);
    else if (node->kind == SYNTAX_IF)
        walk_if(in, node);
    else if (node->kind == SYNTAX_SWITCH)
        walk_switch(in, node);
    else if (is_loop(node))
        walk_loop(in, node);
    else
        walk_jump(in, node);
}

static void scan_tokens(Builder *in, const Syntax *body)
{
    const Preprocessed *unit = in->unit;
    for (uint32_t token = body->first; token < body->last; token++) {
        if (token_kind(unit, token) != TOKEN_NAME)
            continue;
        if (token_kind(unit, token - 1) == TOKEN_AND)
            map_put(in->arena, &in->taken_labels, name_hash(token_text(unit, token)), 0);
        if (token_kind(unit, token + 1) == '(' || token_kind(unit, token + 1) == TOKEN_NAME) {
            in->has_cleanup |= token_is(unit, token, "cleanup");
            in->has_asm_goto |= token_is(unit, token, "goto") &&
                                token_is(unit, token - 1, "asm __asm volatile __volatile inline");
        }
    }
    in->result.has_leaving_call = in->has_cleanup;
}

Control find_control(const Preprocessed *unit, const UnitSyntax *syntax, const IndexMap *returning,
                     const Definition *definition, Arena *arena)
{
    Builder in = {unit, syntax, returning, .arena = arena, .loose = NO_WAYS, .hub = NO_INDEX};
    const Syntax *body = definition->body;
    scan_tokens(&in, body);
    in.open = new_block(&in, (Site){SITE_STATEMENT, .node = body});
    block_at(&in, in.open)->is_blind = true;
    walk_statement(&in, body, false);
    allow_leaving(&in);
    VEC_EACH (jump, &in.gotos) {
        uint32_t block = map_get(&in.labels, jump->label);
        if (block == NO_INDEX)
            in.result.reason = "it jumps into an operand that the compiler chooses";
        else
            lead_to(&in, jump->ways, block);
    }
    if (in.hub != NO_INDEX)
        block_at(&in, in.hub)->may_leave = true;
    return in.result;
}
