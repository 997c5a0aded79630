/* syntax.h - a unit's functions, with only the syntax that steers control. An expression in which
 * nothing is called and nothing may be passed over has no node. */
#pragma once

#include "source/preprocessed.h"

/* With their parts, of which those in brackets may be NULL. Hashes in profiles have these numbers.
 */
typedef enum {
    SYNTAX_OPERANDS = 0, /* any, evaluated in no fixed order, and then perhaps a call */
    SYNTAX_SEQUENCE = 1, /* any, in order */
    SYNTAX_TEST = 2,     /* [expression]; a condition without &&, || or a ! around those */
    SYNTAX_NOT = 3,      /* condition */
    SYNTAX_AND = 4,      /* condition, condition */
    SYNTAX_OR = 5,
    SYNTAX_CHOICE = 6,  /* condition, operands, operands */
    SYNTAX_OR_ELSE = 7, /* test, operands; GNU's a ?: b */
    SYNTAX_BLOCK = 8,   /* statements; in an expression, the last gives its value */
    SYNTAX_EMPTY = 9,   /* a statement or a declaration with no code */
    SYNTAX_SIMPLE = 10, /* expressions, in order */
    SYNTAX_IF = 11,     /* condition, statement, [statement] */
    SYNTAX_WHILE = 12,  /* as in LoopPart */
    SYNTAX_DO = 13,
    SYNTAX_FOR = 14,
    SYNTAX_SWITCH = 15, /* test, statement */
    SYNTAX_CASE = 16,   /* statement */
    SYNTAX_DEFAULT = 17,
    SYNTAX_LABEL = 18,
    SYNTAX_GOTO = 19,
    SYNTAX_COMPUTED_GOTO = 20, /* [expression] */
    SYNTAX_BREAK = 21,
    SYNTAX_CONTINUE = 22,
    SYNTAX_RETURN = 23, /* [expression] */
} SyntaxKind;

/* All but the body may be NULL. */
typedef enum { LOOP_START, LOOP_CONDITION, LOOP_STEP, LOOP_BODY, LOOP_PARTS } LoopPart;

typedef enum {
    TRUTH_VARIES,
    TRUTH_FALSE,
    TRUTH_TRUE,
    TRUTH_OF_COMPILER, /* a constant, but one that only the user's compiler can settle */
} Truth;

enum { NO_VALUE = -1 };

typedef struct Syntax {
    uint8_t kind;
    uint8_t truth;    /* of a test */
    bool is_call;     /* of operands: control may vanish there, or come back twice */
    bool may_leave;   /* somewhere in it, by a call or a jump */
    bool has_regions; /* somewhere in it */
    /* Tokens. The mark is its keyword, operator or label; for a test, that of what it serves. */
    uint32_t first, last, mark;
    /* Of a test: what __builtin_expect expects. Of a goto: its label's mark. Of a call: the token
     * that names its callee. Of a case: its constant. Of a switch: 0 if a long holds its operand.
     */
    int64_t value;
    VEC(struct Syntax *) parts;
} Syntax;

static inline bool is_loop(const Syntax *node)
{
    return node->kind == SYNTAX_WHILE || node->kind == SYNTAX_DO || node->kind == SYNTAX_FOR;
}

/* What any declaration of a function says. A neighbour in the same one may set a bit. */
enum {
    TRAIT_NO_RETURN = 1,
    TRAIT_CALLED_FROM_OUTSIDE = 2,
    TRAIT_HAS_HEAT = 4,
    TRAIT_INLINING_IS_SET = 8,
    TRAIT_NO_COUNTERS = 16,
};

typedef struct {
    uint32_t first, name, open; /* tokens; the last is the body's brace */
    bool is_static;
    const char *reason; /* why it has no body, or NULL */
    const Syntax *body;
} Definition;

typedef struct {
    const char *reason;          /* why nothing is known, or NULL */
    VEC(Definition) definitions; /* outside system headers, in order */
    IndexVec declared;           /* the name in each declaration of a function */
    IndexVec resolvers;          /* the bracket before the name in each ifunc attribute */
    uint32_t memcpy_body;        /* its brace, if the unit defines libc's; or 0 */
    IndexMap traits;             /* by a name's hash */
} UnitSyntax;

static inline uint32_t traits_of(const UnitSyntax *syntax, Bytes name)
{
    uint32_t traits = map_get(&syntax->traits, name_hash(name));
    return traits == NO_INDEX ? 0 : traits;
}
