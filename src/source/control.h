/* control.h - a function's flow of control, with the places in its text at which each block and
 * edge could be counted. */
#pragma once

#include "flow/probability.h"
#include "profile/source_unit.h"
#include "source/syntax.h"

typedef enum {
    SITE_NONE,
    SITE_STATEMENT,  /* before it */
    SITE_RETURNED,   /* after a statement that calls */
    SITE_EXPRESSION, /* before a loop's condition or step */
    SITE_TRUE,       /* of a test */
    SITE_FALSE,
    SITE_OWN_VALUE, /* the true way of a test whose value is used: a ?: b */
    SITE_NO_VALUE,  /* and its false way */
    SITE_CASE,      /* the jump from a switch to this label */
    SITE_NO_CASE,   /* past this body of a switch */
} SiteKind;

typedef struct {
    uint8_t kind;
    bool needs_braces; /* the statement is not directly in a block */
    const Syntax *node;
} Site;

typedef struct {
    Site site;
    bool may_leave; /* at its end */
    bool is_blind;  /* some way into it is unseen */
    uint8_t hint;   /* NodeHint */
} ControlBlock;

/* An unseen edge has no site, and starts where control may vanish, so nothing tells its count. */
typedef struct {
    uint32_t from, to;
    Site site;
    bool is_unseen;
    int8_t expectation; /* 1 or -1 if the code says that it is likely or not */
    uint32_t next;      /* while its target is unknown */
} ControlEdge;

typedef struct {
    uint8_t kind; /* RegionKind */
    uint32_t first, last, block;
} ControlRegion;

typedef struct {
    const Syntax *label; /* NULL in a condition, or for no label */
    uint32_t edge;
} ControlArm;

typedef struct {
    const Syntax *test;
    const Syntax *owner; /* a switch or a ?: b, whose test gives a value; else NULL */
    VEC(ControlArm) arms;
} ControlBranch;

typedef struct {
    const char *reason; /* why it cannot be counted, or NULL */
    VEC(ControlBlock) blocks;
    VEC(ControlEdge) edges;
    VEC(ControlRegion) regions;
    VEC(ControlBranch) branches;
    bool has_leaving_call;
} Control;

/* `returning` has the hashes of the names of functions that always return, and only once. */
Control find_control(const Preprocessed *unit, const UnitSyntax *syntax, const IndexMap *returning,
                     const Definition *definition, Arena *arena);

/* Whether counters can tell how often it ran. */
static inline bool is_countable(const ControlBlock *block)
{
    return !block->is_blind || block->site.kind != SITE_NONE;
}

static inline bool is_switch_branch(const ControlBranch *branch)
{
    return branch->owner && branch->owner->kind == SYNTAX_SWITCH;
}

static inline uint32_t label_colon(const Syntax *label)
{
    return label->parts.items[0]->first - 1;
}
