/* tokens.h - splits C text, preprocessed or not, into tokens. Of the operators with several
 * characters only && and || are one token, since no others steer control. */
#pragma once

#include "base/bytes.h"
#include "base/vec.h"

/* Any other token's kind is its character; a digraph has that of its bracket. */
enum { TOKEN_END, TOKEN_NAME, TOKEN_LITERAL, TOKEN_AND, TOKEN_OR };

typedef struct {
    uint32_t offset, size;
    uint32_t line, column;
    uint8_t kind;
    bool starts_line; /* a logical one, which splices and comments may have joined from several */
} Token;

typedef VEC(Token) TokenVec;

typedef struct {
    Bytes text; /* under 4 GB */
    uint32_t position, line, line_start;
} Lexer;

Lexer lexer_over(Bytes text);

/* The end starts a line. */
Token next_token(Lexer *lexer);

static inline bool starts_directive(Token token)
{
    return token.kind == '#' && token.starts_line;
}

static inline uint32_t token_end(Token token)
{
    return token.offset + token.size;
}

/* 1 for an opening bracket, -1 for a closing one, or else 0. */
int bracket_step(uint8_t kind);
