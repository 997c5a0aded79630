/* preprocessed.h - a translation unit as the user's compiler has preprocessed it, with -dD. All
 * edits are made to this text, so macros, headers and conditions are that compiler's own. */
#pragma once

#include "base/map.h"
#include "source/tokens.h"

typedef struct {
    const char *name; /* as the compiler wrote it */
    bool is_system;
} Origin;

typedef enum { DIRECTIVE_MARKER, DIRECTIVE_MACRO, DIRECTIVE_PRAGMA } DirectiveKind;

typedef struct {
    uint32_t start, end; /* offsets */
    uint32_t next_token;
    uint8_t kind;
    Token words[2]; /* after "#define" or "#pragma" */
} Directive;

typedef struct {
    Bytes text;
    TokenVec tokens;    /* with lines as in their files; the last is TOKEN_END */
    IndexVec origins;   /* by token: its file */
    uint32_t *partners; /* by token: the other bracket of its pair, or else itself */
    VEC(Origin) files;  /* the first is the one that was compiled */
    VEC(Directive) directives;
    IndexMap macros; /* from a name's hash to its last definition */
} Preprocessed;

/* A NUL must follow the text. False if its brackets do not pair up, or it names no file. */
bool preprocessed_read(Preprocessed *unit, Bytes text, Arena *arena);

/* The last definition, even if it was undone; or NULL. */
const Directive *find_macro(const Preprocessed *unit, Bytes name);
bool has_macro(const Preprocessed *unit, const char *name);
long macro_number(const Preprocessed *unit, const char *name); /* 0 if there is none */

/* Whether a pragma stands between the token and the one before it. */
bool follows_pragma(const Preprocessed *unit, uint32_t token);

/* The first token that ends past the offset. */
uint32_t token_at(const Preprocessed *unit, uint32_t offset);

static inline Bytes text_of(Bytes text, Token token)
{
    return (Bytes){text.data + token.offset, token.size};
}

static inline Bytes token_text(const Preprocessed *unit, uint32_t token)
{
    return text_of(unit->text, unit->tokens.items[token]);
}

/* TOKEN_END for any index that is out of range. */
static inline uint8_t token_kind(const Preprocessed *unit, uint32_t token)
{
    return token < unit->tokens.count ? unit->tokens.items[token].kind : TOKEN_END;
}

static inline bool is_system_token(const Preprocessed *unit, uint32_t token)
{
    return unit->files.items[unit->origins.items[token]].is_system;
}

static inline bool is_for_library(const Preprocessed *unit)
{
    return has_macro(unit, "__PIC__") && !has_macro(unit, "__PIE__");
}

uint64_t name_hash(Bytes name);

/* `words` has spaces between them. */
bool is_among(Bytes name, const char *words);

/* The same, but __word__ is word too, as in attributes. */
bool token_is(const Preprocessed *unit, uint32_t token, const char *words);
bool range_has(const Preprocessed *unit, uint32_t first, uint32_t last, const char *words);
