#include "source/tokens.h"

#include <ctype.h>
#include <string.h>

#include "base/input.h"

enum { MAX_RAW_DELIMITER = 16 };

Lexer lexer_over(Bytes text)
{
    uint32_t start = byte_order_mark_size(text);
    return (Lexer){text, start, 1, start};
}

static bool has_more(const Lexer *lexer)
{
    return lexer->position < lexer->text.size;
}

static uint8_t peek(const Lexer *lexer, uint32_t ahead)
{
    size_t position = (size_t)lexer->position + ahead;
    return position < lexer->text.size ? lexer->text.data[position] : 0;
}

static bool ends_line(uint8_t byte)
{
    return byte == '\n' || byte == '\r';
}

/* Past one character, of which CR LF is one. */
static void advance(Lexer *lexer)
{
    uint8_t byte = peek(lexer, 0);
    lexer->position += has_more(lexer) + (byte == '\r' && peek(lexer, 1) == '\n');
    if (ends_line(byte)) {
        lexer->line++;
        lexer->line_start = lexer->position;
    }
}

static void skip_to_in_line(Lexer *lexer, uint8_t closer)
{
    while (has_more(lexer) && peek(lexer, 0) != closer && !ends_line(peek(lexer, 0))) {
        if (peek(lexer, 0) == '\\')
            advance(lexer);
        advance(lexer);
    }
}

static void skip_past(Lexer *lexer, const void *closer, size_t size)
{
    const uint8_t *start = lexer->text.data;
    const uint8_t *found =
        memmem(start + lexer->position, lexer->text.size - lexer->position, closer, size);
    for (size_t end = found ? (size_t)(found - start) + size : lexer->text.size;
         lexer->position < end;)
        advance(lexer);
}

/* Returns whether a logical line has ended. */
static bool skip_space(Lexer *lexer)
{
    bool is_new_line = lexer->position == lexer->line_start;
    while (has_more(lexer)) {
        uint8_t byte = peek(lexer, 0);
        if (byte <= ' ') {
            is_new_line |= ends_line(byte);
            advance(lexer);
        } else if (byte == '\\' && ends_line(peek(lexer, 1))) {
            lexer->position++;
            advance(lexer);
        } else if (byte == '/' && peek(lexer, 1) == '/') {
            skip_to_in_line(lexer, '\n');
        } else if (byte == '/' && peek(lexer, 1) == '*') {
            lexer->position += 2;
            skip_past(lexer, "*/", 2);
        } else {
            return is_new_line;
        }
    }
    return true;
}

static bool is_in_name(uint8_t byte)
{
    return isalnum(byte) || byte == '_' || byte == '$' || byte > INT8_MAX;
}

static void skip_number(Lexer *lexer)
{
    for (uint8_t before = 0, byte; (byte = peek(lexer, 0)); before = byte, lexer->position++) {
        bool is_sign = (byte == '+' || byte == '-') && before && strchr("eEpP", before);
        if (!is_in_name(byte) && byte != '.' && !is_sign &&
            !(byte == '\'' && isalnum(peek(lexer, 1))))
            return;
    }
}

/* GNU C has these too. The lexer is at the quote. */
static bool skip_raw_string(Lexer *lexer)
{
    uint8_t closer[MAX_RAW_DELIMITER + 2] = {')'};
    for (uint32_t i = 1; i < sizeof closer && peek(lexer, i) != '"'; i++) {
        closer[i] = peek(lexer, i);
        if (closer[i] == '(') {
            closer[i] = '"';
            skip_past(lexer, closer, i + 1);
            return true;
        }
    }
    return false;
}

static uint8_t skip_name(Lexer *lexer)
{
    const uint8_t *start = lexer->text.data + lexer->position;
    uint32_t size = 0;
    while (is_in_name(peek(lexer, size)))
        size++;
    lexer->position += size;
    bool may_be_raw = peek(lexer, 0) == '"' && start[size - 1] == 'R' && size <= strlen("u8R") &&
                      strchr("RuUL", *start);
    return may_be_raw && skip_raw_string(lexer) ? TOKEN_LITERAL : TOKEN_NAME;
}

static uint8_t skip_punctuation(Lexer *lexer)
{
    static const struct {
        uint8_t first, second, kind;
    } PAIRS[] = {{'&', '&', TOKEN_AND}, {'|', '|', TOKEN_OR}, {'<', '%', '{'}, {'%', '>', '}'},
                 {'<', ':', '['},       {':', '>', ']'},      {'%', ':', '#'}};
    uint8_t first = peek(lexer, 0), second = peek(lexer, 1);
    lexer->position++;
    for (size_t i = 0; i < COUNT(PAIRS); i++)
        if (first == PAIRS[i].first && second == PAIRS[i].second) {
            lexer->position++;
            return PAIRS[i].kind;
        }
    return first;
}

static uint8_t skip_token(Lexer *lexer)
{
    uint8_t byte = peek(lexer, 0);
    if (!has_more(lexer))
        return TOKEN_END;
    if (isdigit(byte) || (byte == '.' && isdigit(peek(lexer, 1)))) {
        skip_number(lexer);
        return TOKEN_LITERAL;
    }
    if (byte == '"' || byte == '\'') {
        lexer->position++;
        skip_to_in_line(lexer, byte);
        lexer->position += peek(lexer, 0) == byte;
        return TOKEN_LITERAL;
    }
    return is_in_name(byte) ? skip_name(lexer) : skip_punctuation(lexer);
}

Token next_token(Lexer *lexer)
{
    Token token = {.starts_line = skip_space(lexer)};
    token.offset = lexer->position;
    token.line = lexer->line;
    token.column = lexer->position - lexer->line_start + 1;
    token.kind = skip_token(lexer);
    token.size = lexer->position - token.offset;
    return token;
}

int bracket_step(uint8_t kind)
{
    return (kind == '(' || kind == '[' || kind == '{') -
           (kind == ')' || kind == ']' || kind == '}');
}
