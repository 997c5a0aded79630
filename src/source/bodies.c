/* bodies.c - libclang drops, without a word, what depends on a declaration that it could not read.
 * So statements must follow one another with no token between, or the body is refused. */
#include "source/bodies.h"

#include <limits.h>
#include <string.h>

#define NOT_UNDERSTOOD "libclang has passed over some of it"

/* Their operands are not evaluated, or only at the compiler's will. */
#define UNEVALUATING_BUILTINS                                                                      \
    "__builtin_constant_p __builtin_object_size __builtin_dynamic_object_size "                    \
    "__builtin_classify_type __builtin_assume __builtin_tgmath __builtin_has_attribute"
#define BUILTINS_OF_OPTIMIZER                                                                      \
    "__builtin_constant_p __builtin_object_size __builtin_dynamic_object_size"
#define LEAVING_BUILTINS                                                                           \
    "trap debugtrap verbose_trap abort exit _exit _Exit setjmp longjmp apply return eh_return "    \
    "fork execl execle execlp execv execve execvp printf fprintf puts fputs putchar fwrite "       \
    "call_with_static_chain"
#define KEYWORDS_WITH_BRACKETS                                                                     \
    "sizeof typeof __typeof typeof_unqual _Alignof alignof __alignof _Alignas alignas _Generic "   \
    "_Atomic attribute __attribute extension"

enum { C99 = 199901 };

typedef struct {
    uint32_t first, last;
} Range;

static Syntax *read_expression(BodyReader *in, CXCursor cursor);
static Syntax *read_statement(BodyReader *in, CXCursor cursor, uint32_t first);

static unsigned list_child(CXCursor child, CXCursor parent, void *context)
{
    (void)parent;
    BodyReader *in = context;
    vec_push(&in->scratch, &in->listing, child);
    return CLANG_ChildVisit_Continue;
}

CursorVec children_of(BodyReader *in, CXCursor cursor)
{
    in->listing.count = 0;
    clang.visitChildren(cursor, list_child, in);
    CursorVec children = in->listing;
    vec_keep(&in->scratch, &children);
    return children;
}

static uint32_t offset_of(CXSourceLocation location)
{
    unsigned offset;
    clang.getFileLocation(location, NULL, NULL, NULL, &offset);
    return offset;
}

uint32_t token_of(const BodyReader *in, CXSourceLocation location)
{
    return token_at(in->unit, offset_of(location));
}

static Range range_of(const BodyReader *in, CXCursor cursor)
{
    CXSourceRange extent = clang.getCursorExtent(cursor);
    return (Range){token_of(in, clang.getRangeStart(extent)),
                   token_at(in->unit, offset_of(clang.getRangeEnd(extent)) - 1)};
}

static bool require(BodyReader *in, bool holds)
{
    if (!holds && !in->reason)
        in->reason = NOT_UNDERSTOOD;
    return holds;
}

static bool require_token(BodyReader *in, uint32_t token, uint8_t kind)
{
    return require(in, token_kind(in->unit, token) == kind);
}

static Syntax *new_node(BodyReader *in, SyntaxKind kind, Range range)
{
    Syntax node = {.kind = kind,
                   .first = range.first,
                   .last = range.last,
                   .mark = range.first,
                   .value = NO_VALUE};
    return arena_copy(in->keep, &node, 1, sizeof node);
}

static void add_part(BodyReader *in, Syntax *node, Syntax *part)
{
    vec_push(in->keep, &node->parts, part);
    node->may_leave |= part && part->may_leave;
    node->has_regions |= part && part->has_regions;
}

/* Makes the node when it gets its first part. */
static Syntax *gather(BodyReader *in, Syntax *node, SyntaxKind kind, Syntax *part)
{
    if (part)
        add_part(in, node = node ? node : new_node(in, kind, (Range){0}), part);
    return node;
}

static bool fits_long(CXCursor cursor)
{
    long long size = clang.Type_getSizeOf(clang.getCursorType(cursor));
    return size > 0 && size <= (long long)sizeof(long);
}

static bool evaluate(CXCursor cursor, int64_t *value)
{
    void *result = clang.Cursor_Evaluate(cursor);
    if (!result || clang.EvalResult_getKind(result) != CLANG_Eval_Int)
        return false;
    *value = clang.EvalResult_getAsLongLong(result);
    return true;
}

/* ---- Calls ---- */

static bool is_atomic_builtin(Bytes name)
{
    return bytes_start_with(name, "__atomic_") || bytes_start_with(name, "__sync_") ||
           bytes_start_with(name, "__c11_atomic_");
}

static bool always_returns(const Preprocessed *unit, uint32_t callee)
{
    static const char BUILTIN[] = "__builtin_";
    Bytes name = token_text(unit, callee);
    if (!bytes_start_with(name, BUILTIN))
        return is_atomic_builtin(name);
    name = (Bytes){name.data + sizeof BUILTIN - 1, name.size - (sizeof BUILTIN - 1)};
    return !is_among(name, LEAVING_BUILTINS);
}

static Syntax *as_call(BodyReader *in, Syntax *node, Range range)
{
    node = node ? node : new_node(in, SYNTAX_OPERANDS, range);
    node->is_call = node->may_leave = true;
    return node;
}

/* For code whose inside is not looked at: a call, if anything in it looks like one. */
static Syntax *read_opaque(BodyReader *in, Range range)
{
    const Preprocessed *unit = in->unit;
    for (uint32_t token = range.first; token < range.last; token++) {
        uint8_t kind = token_kind(unit, token);
        if (token_kind(unit, token + 1) == '(' &&
            (kind == ')' || kind == ']' ||
             (kind == TOKEN_NAME && !always_returns(unit, token) &&
              !token_is(unit, token, KEYWORDS_WITH_BRACKETS))))
            return as_call(in, NULL, range);
        if (kind == '(' && token_kind(unit, token + 1) == '{' &&
            range_has(unit, token, unit->partners[token], "return goto break continue"))
            in->reason = "it may jump out of an operand that the compiler chooses";
    }
    return NULL;
}

/* In a type only the sizes of arrays are evaluated. */
static Syntax *read_array_sizes(BodyReader *in, Range range)
{
    Syntax *call = NULL;
    for (uint32_t token = range.first; token < range.last && !call; token++)
        if (token_kind(in->unit, token) == '[') {
            call = read_opaque(in, (Range){token, in->unit->partners[token]});
            token = in->unit->partners[token];
        }
    return call;
}

static Syntax *read_all(BodyReader *in, CursorVec children, SyntaxKind kind)
{
    Syntax *node = NULL;
    VEC_EACH (child, &children)
        if (clang.isExpression(child->kind))
            node = gather(in, node, kind, read_expression(in, *child));
    return node;
}

static Syntax *read_call(BodyReader *in, CXCursor cursor)
{
    Range range = range_of(in, cursor);
    bool is_direct = token_kind(in->unit, range.first) == TOKEN_NAME &&
                     in->unit->partners[range.last] == range.first + 1;
    if (is_direct && token_is(in->unit, range.first, UNEVALUATING_BUILTINS))
        return read_opaque(in, range);
    Syntax *node = read_all(in, children_of(in, cursor), SYNTAX_OPERANDS);
    if (is_direct && always_returns(in->unit, range.first))
        return node;
    node = as_call(in, node, range);
    node->mark = range.first;
    node->value = is_direct ? range.first : (int64_t)NO_VALUE;
    return node;
}

/* ---- Conditions ---- */

static bool is_vector(CXCursor cursor)
{
    unsigned kind = clang.getCanonicalType(clang.getCursorType(cursor)).kind;
    return kind == CLANG_Type_Vector || kind == CLANG_Type_ExtVector;
}

static bool is_logical(CXCursor cursor)
{
    unsigned kind = clang.getCursorBinaryOperatorKind(cursor);
    return (kind == CLANG_BinaryOperator_LAnd || kind == CLANG_BinaryOperator_LOr) &&
           !is_vector(cursor);
}

static int64_t expected_value(const Preprocessed *unit, Range range)
{
    while (token_kind(unit, range.first) == '(' && unit->partners[range.first] == range.last)
        range = (Range){range.first + 1, range.last - 1};
    if (!token_is(unit, range.first, "__builtin_expect") ||
        unit->partners[range.last] != range.first + 1 || token_kind(unit, range.last - 2) != ',')
        return NO_VALUE;
    return *token_text(unit, range.last - 1).data != '0';
}

/* gcc has types and character sets that libclang lacks, and libclang gives only 64 bits. */
static bool is_portable_constant(const Preprocessed *unit, CXCursor cursor, Range range)
{
    for (uint32_t token = range.first; token <= range.last; token++)
        if (token_is(unit, token, "_Generic __builtin_types_compatible_p") ||
            strchr("'\"", *token_text(unit, token).data))
            return false;
    return fits_long(cursor);
}

static Syntax *read_test(BodyReader *in, CXCursor cursor, uint32_t mark)
{
    Range range = range_of(in, cursor);
    Syntax *node = new_node(in, SYNTAX_TEST, range);
    require(in, clang.isExpression(cursor.kind) && range.first <= range.last);
    add_part(in, node, read_expression(in, cursor));
    int64_t value;
    if (range_has(in->unit, range.first, range.last, BUILTINS_OF_OPTIMIZER))
        node->truth = TRUTH_OF_COMPILER;
    else if (evaluate(cursor, &value))
        node->truth = !is_portable_constant(in->unit, cursor, range) ? TRUTH_OF_COMPILER
                      : value                                        ? TRUTH_TRUE
                                                                     : TRUTH_FALSE;
    node->has_regions = true;
    node->mark = mark;
    node->value = expected_value(in->unit, range);
    return node;
}

static Syntax *read_condition(BodyReader *in, CXCursor cursor, uint32_t mark)
{
    CXCursor inner = cursor;
    bool is_negated = false;
    while (inner.kind == CLANG_Cursor_ParenExpr ||
           clang.getCursorUnaryOperatorKind(inner) == CLANG_UnaryOperator_LNot) {
        is_negated ^= inner.kind != CLANG_Cursor_ParenExpr;
        CursorVec children = children_of(in, inner);
        if (!require(in, children.count == 1))
            break;
        inner = children.items[0];
    }
    CursorVec sides = is_logical(inner) ? children_of(in, inner) : (CursorVec){0};
    if (sides.count != 2)
        return read_test(in, cursor, mark);
    uint32_t sign = range_of(in, sides.items[0]).last + 1;
    bool is_and = token_kind(in->unit, sign) == TOKEN_AND;
    require_token(in, sign, is_and ? TOKEN_AND : TOKEN_OR);
    Syntax *node = new_node(in, is_and ? SYNTAX_AND : SYNTAX_OR, range_of(in, cursor));
    node->mark = sign;
    add_part(in, node, read_condition(in, sides.items[0], sign));
    add_part(in, node, read_condition(in, sides.items[1], sign));
    if (!is_negated)
        return node;
    Syntax *negation = new_node(in, SYNTAX_NOT, (Range){node->first, node->last});
    add_part(in, negation, node);
    return negation;
}

/* ---- Expressions ---- */

/* With a node even if it is plain. */
static Syntax *read_operand(BodyReader *in, CXCursor cursor)
{
    Syntax *node = new_node(in, SYNTAX_OPERANDS, range_of(in, cursor));
    return gather(in, node, SYNTAX_OPERANDS, read_expression(in, cursor));
}

static Syntax *read_choice(BodyReader *in, CXCursor cursor, CursorVec parts, SyntaxKind kind)
{
    Syntax *node = new_node(in, kind, range_of(in, cursor));
    node->mark = range_of(in, parts.items[0]).last + 1;
    require_token(in, node->mark, '?');
    add_part(in, node,
             (kind == SYNTAX_CHOICE ? read_condition : read_test)(in, parts.items[0], node->mark));
    if (kind == SYNTAX_CHOICE)
        add_part(in, node, read_operand(in, parts.items[1]));
    add_part(in, node, read_operand(in, vec_last(&parts)));
    return node;
}

/* A constant has to stay one, and what it passes over is not code that a test could reach. */
static Syntax *unless_constant(Syntax *node, CXCursor cursor)
{
    int64_t value;
    return !node->may_leave && evaluate(cursor, &value) ? NULL : node;
}

static bool has_brace(const Preprocessed *unit, Range range)
{
    while (range.first <= range.last && token_kind(unit, range.first) != '{')
        range.first++;
    return range.first <= range.last;
}

/* libclang gives no kind to conversions, designators, a ?: b and some builtins. */
static Syntax *read_unexposed(BodyReader *in, CXCursor cursor)
{
    enum { OR_ELSE_CHILDREN = 4 };
    CursorVec children = children_of(in, cursor);
    if (children.count == 1) {
        Syntax *inner = read_all(in, children, SYNTAX_OPERANDS);
        if (!inner || range_of(in, cursor).first == range_of(in, children.items[0]).first)
            return inner ? inner->parts.items[0] : NULL;
    }
    if (!children.count)
        return NULL;
    Range range = range_of(in, cursor), head = range_of(in, children.items[0]);
    uint8_t opener = token_kind(in->unit, range.first);
    if (opener == '.' || opener == '[')
        return read_expression(in, vec_last(&children));
    /* Counting a ?: b puts `a` in a block, which would end the life of a compound literal. */
    if (children.count == OR_ELSE_CHILDREN && token_kind(in->unit, head.last + 1) == '?' &&
        !has_brace(in->unit, head))
        return unless_constant(read_choice(in, cursor, children, SYNTAX_OR_ELSE), cursor);
    return is_atomic_builtin(token_text(in->unit, range.first))
               ? read_all(in, children, SYNTAX_OPERANDS)
               : read_opaque(in, range);
}

static Syntax *read_expression(BodyReader *in, CXCursor cursor)
{
    switch (cursor.kind) {
    case CLANG_Cursor_UnexposedExpr:
        return read_unexposed(in, cursor);
    case CLANG_Cursor_CallExpr:
        return read_call(in, cursor);
    case CLANG_Cursor_UnaryExpr:
        return read_array_sizes(in, range_of(in, cursor));
    case CLANG_Cursor_GenericSelectionExpr:
        return read_opaque(in, range_of(in, cursor));
    case CLANG_Cursor_BlockExpr:
        in->reason = "it has a block literal";
        return NULL;
    case CLANG_Cursor_CompoundLiteralExpr:
        /* Only before C99 does it outlive such a body, to which counters add braces. */
        if (in->is_unbraced && macro_number(in->unit, "__STDC_VERSION__") < C99)
            in->reason = "it is C89 with a compound literal in a body without braces";
        break;
    default:
        break;
    }
    if (is_logical(cursor))
        return unless_constant(read_condition(in, cursor, 0), cursor);
    CursorVec children = children_of(in, cursor);
    if (!children.count)
        return NULL;
    CXCursor last = vec_last(&children);
    if (cursor.kind == CLANG_Cursor_StmtExpr) {
        Syntax *block = read_statement(in, last, range_of(in, last).first);
        block->may_leave = block->has_regions = true;
        return block;
    }
    if (cursor.kind == CLANG_Cursor_ConditionalOperator && require(in, children.count == 3) &&
        !is_vector(children.items[0]))
        return unless_constant(read_choice(in, cursor, children, SYNTAX_CHOICE), cursor);
    /* The other children are parts of the type. */
    if (cursor.kind == CLANG_Cursor_CStyleCastExpr ||
        cursor.kind == CLANG_Cursor_CompoundLiteralExpr)
        return read_expression(in, last);
    bool is_comma = clang.getCursorBinaryOperatorKind(cursor) == CLANG_BinaryOperator_Comma;
    return read_all(in, children, is_comma ? SYNTAX_SEQUENCE : SYNTAX_OPERANDS);
}

/* ---- Statements ---- */

/* A pointer to an array of variable length has a size too, but hardly a call in it. */
static bool has_fixed_sizes(CursorVec declarations)
{
    VEC_EACH (declaration, &declarations)
        if (clang.Type_getSizeOf(clang.getCursorType(*declaration)) < 0)
            return false;
    return true;
}

static void read_declaration(BodyReader *in, Syntax *node, CursorVec children)
{
    node->kind = SYNTAX_EMPTY;
    if (!has_fixed_sizes(children))
        gather(in, node, SYNTAX_SIMPLE, read_array_sizes(in, (Range){node->mark, node->last}));
    VEC_EACH (child, &children) {
        CXCursor value = clang.Cursor_getVarDeclInitializer(*child);
        if (child->kind != CLANG_Cursor_VarDecl || !clang.isExpression(value.kind) ||
            clang.Cursor_hasVarDeclGlobalStorage(*child))
            continue;
        node->kind = SYNTAX_SIMPLE;
        gather(in, node, SYNTAX_SIMPLE, read_expression(in, value));
    }
    if (node->parts.count)
        node->kind = SYNTAX_SIMPLE;
}

static void add_statement(BodyReader *in, Syntax *node, CXCursor cursor, uint32_t first)
{
    add_part(in, node, read_statement(in, cursor, first));
    node->last = vec_last(&node->parts)->last;
}

static void read_block(BodyReader *in, Syntax *node, CursorVec children)
{
    uint32_t close = in->unit->partners[node->mark];
    node->last = node->mark;
    VEC_EACH (child, &children)
        add_statement(in, node, *child, node->last + 1);
    require(in, node->last + 1 == close);
    node->last = close;
}

/* The bracket that closes the one at `open`. */
static uint32_t closer(BodyReader *in, uint32_t open)
{
    return require_token(in, open, '(') ? in->unit->partners[open] : 0;
}

static void read_if(BodyReader *in, Syntax *node, CursorVec children)
{
    add_part(in, node, read_condition(in, children.items[0], node->mark));
    add_statement(in, node, children.items[1], closer(in, node->mark + 1) + 1);
    if (children.count > 2 && require(in, token_is(in->unit, node->last + 1, "else")))
        add_statement(in, node, children.items[2], node->last + 2);
    else
        add_part(in, node, NULL);
}

static void read_switch(BodyReader *in, Syntax *node, CursorVec children)
{
    node->value = fits_long(children.items[0]) ? 0 : NO_VALUE;
    add_part(in, node, read_test(in, children.items[0], node->mark));
    add_statement(in, node, children.items[1], closer(in, node->mark + 1) + 1);
}

static uint32_t next_semicolon(const Preprocessed *unit, uint32_t token, uint32_t limit)
{
    while (token < limit && token_kind(unit, token) != ';')
        token = MAX(token, unit->partners[token]) + 1;
    return token;
}

/* libclang lists only the clauses that are there. */
static void read_loop(BodyReader *in, Syntax *node, CursorVec children)
{
    Syntax *parts[LOOP_PARTS] = {0};
    if (node->kind == SYNTAX_DO) {
        parts[LOOP_BODY] = read_statement(in, children.items[0], node->mark + 1);
        parts[LOOP_CONDITION] = read_condition(in, vec_last(&children), node->mark);
        node->last = closer(in, parts[LOOP_BODY]->last + 2) + 1;
    } else {
        uint32_t open = node->mark + 1, close = closer(in, open);
        uint32_t started =
            node->kind == SYNTAX_FOR ? next_semicolon(in->unit, open + 1, close) : open;
        uint32_t tested = next_semicolon(in->unit, started + 1, close);
        for (uint32_t i = 0; i + 1 < children.count; i++) {
            uint32_t first = range_of(in, children.items[i]).first;
            if (first < started)
                parts[LOOP_START] = read_statement(in, children.items[i], open + 1);
            else if (first < tested)
                parts[LOOP_CONDITION] = read_condition(in, children.items[i], node->mark);
            else
                parts[LOOP_STEP] = read_operand(in, children.items[i]);
        }
        require(in, (parts[LOOP_START] || started <= open + 1) &&
                        (parts[LOOP_CONDITION] || tested == started + 1) &&
                        (parts[LOOP_STEP] || tested + 1 >= close));
        parts[LOOP_BODY] = read_statement(in, vec_last(&children), close + 1);
        node->last = parts[LOOP_BODY]->last;
    }
    for (LoopPart part = 0; part < LOOP_PARTS; part++)
        add_part(in, node, parts[part]);
}

static void read_label(BodyReader *in, Syntax *node, CursorVec children)
{
    uint32_t colon = node->mark + 1;
    for (uint32_t i = 0; node->kind == SYNTAX_CASE && i + 1 < children.count; i++) {
        colon = range_of(in, children.items[i]).last + 1;
        int64_t value;
        bool is_small = evaluate(children.items[i], &value) && value >= 0 && value <= INT_MAX;
        node->value = is_small && (i == 0 || node->value != NO_VALUE) ? value : NO_VALUE;
    }
    require_token(in, colon, ':');
    /* Attributes after a named label are the label's. */
    while (node->kind == SYNTAX_LABEL && token_is(in->unit, colon + 1, "attribute __attribute"))
        colon = MAX(colon + 1, closer(in, colon + 2));
    add_statement(in, node, vec_last(&children), colon + 1);
}

typedef void PartReader(BodyReader *in, Syntax *node, CursorVec children);

static void read_value(BodyReader *in, Syntax *node, CursorVec children)
{
    add_part(in, node, read_all(in, children, SYNTAX_OPERANDS));
}

/* It may be a system call that never returns, or jump to a label. */
static void read_assembly(BodyReader *in, Syntax *node, CursorVec children)
{
    (void)children;
    add_part(in, node, as_call(in, NULL, (Range){node->mark, node->last}));
}

static const struct {
    uint8_t cursor, kind, least_children;
    bool lacks_semicolon; /* in libclang's extent */
    PartReader *read;
} STATEMENTS[] = {
    {CLANG_Cursor_CompoundStmt, SYNTAX_BLOCK, 0, false, read_block},
    {CLANG_Cursor_DeclStmt, SYNTAX_SIMPLE, 0, false, read_declaration},
    {CLANG_Cursor_NullStmt, SYNTAX_EMPTY, 0, false, NULL},
    {CLANG_Cursor_IfStmt, SYNTAX_IF, 2, false, read_if},
    {CLANG_Cursor_WhileStmt, SYNTAX_WHILE, 2, false, read_loop},
    {CLANG_Cursor_DoStmt, SYNTAX_DO, 2, false, read_loop},
    {CLANG_Cursor_ForStmt, SYNTAX_FOR, 1, false, read_loop},
    {CLANG_Cursor_SwitchStmt, SYNTAX_SWITCH, 2, false, read_switch},
    {CLANG_Cursor_CaseStmt, SYNTAX_CASE, 2, false, read_label},
    {CLANG_Cursor_DefaultStmt, SYNTAX_DEFAULT, 1, false, read_label},
    {CLANG_Cursor_LabelStmt, SYNTAX_LABEL, 1, false, read_label},
    {CLANG_Cursor_GotoStmt, SYNTAX_GOTO, 0, true, NULL},
    {CLANG_Cursor_IndirectGotoStmt, SYNTAX_COMPUTED_GOTO, 1, true, read_value},
    {CLANG_Cursor_BreakStmt, SYNTAX_BREAK, 0, true, NULL},
    {CLANG_Cursor_ContinueStmt, SYNTAX_CONTINUE, 0, true, NULL},
    {CLANG_Cursor_ReturnStmt, SYNTAX_RETURN, 0, true, read_value},
    {CLANG_Cursor_GCCAsmStmt, SYNTAX_SIMPLE, 0, true, read_assembly},
};

static void read_known_statement(BodyReader *in, Syntax *node, CXCursor cursor)
{
    size_t row = 0;
    while (row < COUNT(STATEMENTS) && STATEMENTS[row].cursor != cursor.kind)
        row++;
    CursorVec children = children_of(in, cursor);
    if (!require(in, row < COUNT(STATEMENTS) && children.count >= STATEMENTS[row].least_children))
        return;
    node->kind = STATEMENTS[row].kind;
    node->last += STATEMENTS[row].lacks_semicolon;
    if (node->kind == SYNTAX_GOTO)
        node->value = token_of(in, clang.getCursorLocation(clang.getCursorReferenced(cursor)));
    if (STATEMENTS[row].read)
        STATEMENTS[row].read(in, node, children);
}

/* It starts at `first`, which lies before libclang's start if it has attributes. */
static Syntax *read_statement(BodyReader *in, CXCursor cursor, uint32_t first)
{
    CursorVec inner;
    while (cursor.kind == CLANG_Cursor_UnexposedStmt && (inner = children_of(in, cursor)).count)
        cursor = vec_last(&inner);
    Range range = range_of(in, cursor);
    /* A label may end a block, and libclang then makes up a statement. */
    if (cursor.kind == CLANG_Cursor_NullStmt && token_kind(in->unit, range.last) != ';')
        return new_node(in, SYNTAX_EMPTY, (Range){first, first - 1});
    Syntax *node = new_node(in, SYNTAX_SIMPLE, range);
    node->first = first;
    if (!require(in, first <= range.first &&
                         !has_brace(in->unit, (Range){first, range.first - 1}) &&
                         next_semicolon(in->unit, first, range.first) >= range.first))
        return node;
    bool was_unbraced = in->is_unbraced;
    uint8_t before = token_kind(in->unit, first - 1);
    in->is_unbraced = before == ':' ? was_unbraced : before == ')' || before == TOKEN_NAME;
    if (clang.isExpression(cursor.kind)) {
        gather(in, node, SYNTAX_SIMPLE, read_expression(in, cursor));
        require_token(in, ++node->last, ';');
    } else {
        read_known_statement(in, node, cursor);
    }
    in->is_unbraced = was_unbraced;
    uint8_t end = token_kind(in->unit, node->last);
    require(in, end == ';' || end == '}' || end == ':');
    return node;
}

const Syntax *read_body(BodyReader *in, CXCursor body)
{
    in->reason = NULL;
    return read_statement(in, body, range_of(in, body).first);
}
