#include "source/parser.h"

#include <string.h>

#include "base/naming.h"
#include "base/sandbox.h"
#include "source/bodies.h"

#define FILE_NAME "unit.c"

typedef struct {
    UnitSyntax syntax;
    bool has_library, has_ended;
    Error error;
    Arena arena;
} Findings;

typedef struct {
    uint32_t first, last, traits;
} Declaration;

typedef struct {
    const Preprocessed *unit;
    const Patterns *options;
    Findings *findings;
    BodyReader reader;
    IndexMap by_brace;  /* to definitions */
    Declaration latest; /* one may declare many functions */
} Parser;

static bool is_attribute(const Preprocessed *unit, uint32_t token)
{
    return token_is(unit, token, "attribute __attribute __declspec");
}

/* The first token of the attribute that ends here, in either form; or NO_INDEX. */
static uint32_t start_of_attribute(const Preprocessed *unit, uint32_t last)
{
    uint8_t kind = token_kind(unit, last);
    if (kind == ')' && is_attribute(unit, unit->partners[last] - 1))
        return unit->partners[last] - 1;
    bool is_standard = kind == ']' && token_kind(unit, unit->partners[last] + 1) == '[';
    return is_standard ? unit->partners[last] : NO_INDEX;
}

static uint8_t kind_before_attributes(const Preprocessed *unit, uint32_t token)
{
    while (start_of_attribute(unit, token - 1) != NO_INDEX)
        token = start_of_attribute(unit, token - 1);
    return token_kind(unit, token - 1);
}

static bool has_attribute(const Preprocessed *unit, uint32_t first, uint32_t last,
                          const char *names)
{
    for (uint32_t token = first; token <= last; token++) {
        uint32_t start = start_of_attribute(unit, token);
        if (start != NO_INDEX && range_has(unit, start, token, names))
            return true;
    }
    return false;
}

/* In the head of a definition: the first name before a bracket that opens parameters. */
static uint32_t guess_name(const Preprocessed *unit, uint32_t first, uint32_t open)
{
    for (uint32_t token = first; token < open; token++)
        if (is_attribute(unit, token))
            token = unit->partners[token + 1];
        else if (token_kind(unit, token) == TOKEN_NAME && token_kind(unit, token + 1) == '(')
            return token;
    return open;
}

/* By the tokens alone, so that no function is missing from the list, whatever libclang makes of
 * it. Old-style parameters end with a semicolon. */
static void find_bodies(const Preprocessed *unit, UnitSyntax *found, Arena *arena)
{
    bool has_value = false;
    for (uint32_t token = 0, first = 0; token < unit->tokens.count; token++) {
        uint8_t kind = token_kind(unit, token);
        uint8_t before = kind == '{' ? kind_before_attributes(unit, token) : TOKEN_END;
        bool is_body = !has_value && (before == ';' || before == ']' || before == ')');
        if (is_body)
            vec_push(arena, &found->definitions,
                     (Definition){first, guess_name(unit, first, token), token,
                                  .reason = "libclang has passed over it"});
        has_value = kind == '=' || (has_value && kind != ';');
        token = MAX(token, unit->partners[token]);
        first = is_body || kind == ';' ? token + 1 : first;
    }
}

static void blank(char *text, uint32_t start, uint32_t end)
{
    memset(text + start, ' ', end - start);
}

/* The same text at the same offsets, less what would only cost time or trouble: directives, the
 * bodies in system headers, and _Atomic, which gcc's builtins take and clang's refuse. */
static char *text_to_parse(Parser *parser)
{
    const Preprocessed *unit = parser->unit;
    const Token *tokens = unit->tokens.items;
    char *text = arena_copy(&parser->reader.scratch, unit->text.data, unit->text.size, 1);
    bool is_clangs = has_macro(unit, "__clang__");
    VEC_EACH (directive, &unit->directives)
        if (directive->kind != DIRECTIVE_PRAGMA ||
            !is_among(text_of(unit->text, directive->words[0]), "pack weak"))
            blank(text, directive->start, directive->end);
    for (uint32_t token = 0; !is_clangs && token < unit->tokens.count; token++)
        if (tokens[token].size == strlen("_Atomic") && token_is(unit, token, "_Atomic"))
            memcpy(text + tokens[token].offset,
                   token_kind(unit, token + 1) == '(' ? "_TypeOf" : "       ", tokens[token].size);
    UnitSyntax all = {0}, *kept = &parser->findings->syntax;
    find_bodies(unit, &all, &parser->reader.scratch);
    VEC_EACH (definition, &all.definitions) {
        uint32_t open = definition->open;
        if (is_system_token(unit, open) && is_system_token(unit, definition->name)) {
            blank(text, token_end(tokens[open]), tokens[unit->partners[open]].offset);
        } else {
            map_put(&parser->reader.scratch, &parser->by_brace, open, kept->definitions.count);
            vec_push(parser->reader.keep, &kept->definitions, *definition);
        }
    }
    return text;
}

static const char *standard_option(const Preprocessed *unit, Arena *arena)
{
    long version = macro_number(unit, "__STDC_VERSION__");
    const char *year = version > 201710   ? "23"
                       : version > 199901 ? "17"
                       : version > 199409 ? "99"
                                          : "89";
    /* Before 13, gcc's C2x has none of the new keywords. */
    if (version > 201710 && version < 202311 && has_macro(unit, "bool"))
        year = "17";
    return arena_printf(arena, "-std=%s%s", has_macro(unit, "__STRICT_ANSI__") ? "c" : "gnu", year);
}

/* Of the user's options, those that change what parses or what a constant comes to. */
static Patterns clang_options(const Parser *parser, Arena *arena)
{
    static const char *const ALWAYS[] = {
        "-undef",          "-nostdinc",           "-Wno-everything",
        "-ferror-limit=0", "-fno-spell-checking", "-fbracket-depth=100000"};
    static const char *const FOR_GCC[] = {
        "-D_TypeOf=__typeof__",    "-D_Float32=float",
        "-D_Float64=double",       "-D_Float32x=double",
        "-D_Float64x=long double", "-D_Float128=__float128",
        "-D__float80=long double", "-D__malloc__(...)=__malloc__"};
    static const char *const PASSED[] = {"-fshort-enums",   "-fshort-wchar",  "-fpack-struct",
                                         "-fms-extensions", "-mms-bitfields", "-mlong-double-",
                                         "-fwrapv",         "-fblocks"};
    Patterns options = {0};
    for (size_t i = 0; i < COUNT(ALWAYS); i++)
        vec_push(arena, &options, ALWAYS[i]);
    for (size_t i = 0; i < COUNT(FOR_GCC) && !has_macro(parser->unit, "__clang__"); i++)
        vec_push(arena, &options, FOR_GCC[i]);
    VEC_EACH (option, parser->options)
        for (size_t i = 0; i < COUNT(PASSED); i++)
            if (starts_with(*option, PASSED[i]))
                vec_push(arena, &options, *option);
    if (has_macro(parser->unit, "__CHAR_UNSIGNED__"))
        vec_push(arena, &options, "-funsigned-char");
    vec_push(arena, &options, standard_option(parser->unit, arena));
    return options;
}

static Definition *definition_holding(const Parser *parser, uint32_t token)
{
    const UnitSyntax *syntax = &parser->findings->syntax;
    uint32_t begun = vec_count_below_by(&syntax->definitions, first, token + 1);
    Definition *found = begun ? &syntax->definitions.items[begun - 1] : NULL;
    return found && token <= parser->unit->partners[found->open] ? found : NULL;
}

/* An error rules out the function that it is in, or else the unit, unless it is in a system header:
 * those are written for the user's compiler. */
static void heed_errors(Parser *parser, ClangUnit parsed)
{
    for (unsigned i = clang.getNumDiagnostics(parsed); i-- > 0;) {
        void *diagnostic = clang.getDiagnostic(parsed, i);
        if (clang.getDiagnosticSeverity(diagnostic) < CLANG_Diagnostic_Error)
            continue;
        uint32_t token = token_of(&parser->reader, clang.getDiagnosticLocation(diagnostic));
        Definition *definition = definition_holding(parser, token);
        const char *reason =
            arena_printf(parser->reader.keep, "libclang cannot parse line %u: %s",
                         parser->unit->tokens.items[token].line,
                         clang.getCString(clang.getDiagnosticSpelling(diagnostic)));
        if (definition)
            definition->reason = reason, definition->body = NULL;
        else if (!is_system_token(parser->unit, token))
            parser->findings->syntax.reason = reason;
    }
}

static bool ends_declaration(const Parser *parser, uint32_t token)
{
    uint8_t kind = token_kind(parser->unit, token);
    uint32_t before = parser->unit->partners[token] - 1;
    return kind == ';' || (kind == '}' && token_kind(parser->unit, before) != TOKEN_NAME);
}

static void note_resolvers(Parser *parser, uint32_t first, uint32_t last)
{
    const Preprocessed *unit = parser->unit;
    for (uint32_t token = first; token < last; token++)
        if (token_kind(unit, token + 2) == TOKEN_LITERAL && token_kind(unit, token + 1) == '(' &&
            token_is(unit, token, "ifunc") && has_attribute(unit, token, last, "ifunc"))
            vec_push(parser->reader.keep, &parser->findings->syntax.resolvers, token + 1);
}

static Declaration read_declaration(Parser *parser, uint32_t name)
{
    static const struct {
        uint8_t trait;
        const char *attributes, *keywords;
    } TRAITS[] = {
        {TRAIT_NO_RETURN, "noreturn", "_Noreturn"},
        {TRAIT_CALLED_FROM_OUTSIDE, "constructor destructor used section", "asm __asm"},
        {TRAIT_HAS_HEAT, "hot cold", ""},
        {TRAIT_NO_COUNTERS, "naked no_profile_instrument_function", ""},
        {TRAIT_INLINING_IS_SET,
         "noinline noipa always_inline optnone optimize target target_clones", ""},
    };
    const Preprocessed *unit = parser->unit;
    uint32_t first = name, last = name, traits = 0;
    while (first > 0 && !ends_declaration(parser, first - 1))
        first = MIN(first - 1, unit->partners[first - 1]);
    while (token_kind(unit, last) != TOKEN_END && !strchr(";{", token_kind(unit, last)))
        last++;
    for (size_t i = 0; i < (is_system_token(unit, name) ? 1 : COUNT(TRAITS)); i++)
        if (has_attribute(unit, first, last, TRAITS[i].attributes) ||
            range_has(unit, first, last, TRAITS[i].keywords))
            traits |= TRAITS[i].trait;
    note_resolvers(parser, first, last);
    return (Declaration){first, last, traits};
}

/* Returns the declaration's first token. */
static uint32_t note_declaration(Parser *parser, uint32_t name)
{
    UnitSyntax *syntax = &parser->findings->syntax;
    Bytes text = token_text(parser->unit, name);
    if (name < parser->latest.first || name >= parser->latest.last)
        parser->latest = read_declaration(parser, name);
    uint32_t traits = traits_of(syntax, text) | parser->latest.traits;
    if (traits)
        map_put(parser->reader.keep, &syntax->traits, name_hash(text), traits);
    vec_push(parser->reader.keep, &syntax->declared, name);
    return parser->latest.first;
}

static void read_function(Parser *parser, CXCursor function)
{
    const Preprocessed *unit = parser->unit;
    BodyReader *in = &parser->reader;
    uint32_t name = token_of(in, clang.getCursorLocation(function));
    uint32_t first = note_declaration(parser, name);
    if (is_system_token(unit, name))
        return;
    CursorVec children = children_of(in, function);
    if (!children.count || vec_last(&children).kind != CLANG_Cursor_CompoundStmt)
        return;
    uint32_t index =
        map_get(&parser->by_brace, token_of(in, clang.getCursorLocation(vec_last(&children))));
    if (index == NO_INDEX) {
        parser->findings->syntax.reason = "hone cannot tell where one of its functions starts";
        return;
    }
    Definition *definition = &parser->findings->syntax.definitions.items[index];
    if (token_is(unit, name, "memcpy") &&
        clang.getCursorLinkage(function) != CLANG_Linkage_Internal) {
        parser->findings->syntax.memcpy_body = definition->open;
        parser->findings->syntax.reason =
            "it defines memcpy, which a static program calls before counting can begin";
    }
    const Syntax *body = read_body(in, vec_last(&children));
    *definition = (Definition){first,
                               name,
                               definition->open,
                               clang.getCursorLinkage(function) == CLANG_Linkage_Internal,
                               in->reason,
                               in->reason ? NULL : body};
}

static void parse_in_child(void *context)
{
    Parser *parser = context;
    Findings *findings = parser->findings;
    if (!(findings->has_library = open_clang(&findings->error)))
        return;
    Patterns options = clang_options(parser, &parser->reader.scratch);
    struct CXUnsavedFile file = {FILE_NAME, text_to_parse(parser), parser->unit->text.size};
    ClangUnit parsed =
        clang.parseTranslationUnit(clang.createIndex(0, 0), FILE_NAME, options.items, options.count,
                                   &file, 1, CLANG_TranslationUnit_KeepGoing);
    if (!parsed)
        return;
    CursorVec declarations = children_of(&parser->reader, clang.getTranslationUnitCursor(parsed));
    VEC_EACH (declaration, &declarations)
        if (declaration->kind == CLANG_Cursor_FunctionDecl)
            read_function(parser, *declaration);
    heed_errors(parser, parsed);
    findings->has_ended = !findings->arena.chunks;
}

bool parse_unit(const Preprocessed *unit, const Patterns *options, UnitSyntax *syntax, Error *err)
{
    Arena shared;
    if (!sandbox_memory(&shared, unit->text.size, err))
        return false;
    Findings *findings = arena_array(&shared, Findings, 1);
    findings->arena = shared;
    Parser parser = {unit, options, findings, .reader = {unit, .keep = &findings->arena}};
    int status;
    if (!sandbox_run(parse_in_child, &parser, &status, err))
        return false;
    if (!findings->has_library && findings->error.message[0])
        return error_set(err, "%s", findings->error.message);
    *syntax = findings->has_ended ? findings->syntax
                                  : (UnitSyntax){.reason = "libclang has given up on it"};
    return true;
}
