#include "source/preprocessed.h"

#include "base/prefixes.h"

#include <string.h>
#include <xxhash.h>

typedef struct {
    Preprocessed *unit;
    Lexer lexer;
    Token token; /* the next */
    uint32_t file;
    IndexMap files;
    Arena *arena;
} UnitLexer;

uint64_t name_hash(Bytes name)
{
    return XXH3_64bits(name.data, name.size);
}

bool is_among(Bytes name, const char *words)
{
    return spells_one_of((const char *)name.data, name.size, words);
}

bool token_is(const Preprocessed *unit, uint32_t token, const char *words)
{
    if (token_kind(unit, token) != TOKEN_NAME)
        return false;
    Bytes name = token_text(unit, token);
    if (name.size > 4 && bytes_start_with(name, "__") &&
        !memcmp(name.data + name.size - 2, "__", 2))
        name = (Bytes){name.data + 2, name.size - 4};
    return is_among(name, words);
}

bool range_has(const Preprocessed *unit, uint32_t first, uint32_t last, const char *words)
{
    for (uint32_t token = first; token <= last; token++)
        if (token_is(unit, token, words))
            return true;
    return false;
}

/* An empty token once the directive has ended. */
static Token next_word(UnitLexer *in)
{
    if (in->token.starts_line)
        return (Token){0};
    Token word = in->token;
    vec_last(&in->unit->directives).end = token_end(word);
    in->token = next_token(&in->lexer);
    return word;
}

static const char *unquote(Bytes quoted, Arena *arena)
{
    char *name = arena_zeroed(arena, quoted.size, 1), *next = name;
    for (size_t i = 1; i + 1 < quoted.size; i++) {
        bool is_escaped = quoted.data[i] == '\\';
        char byte = (char)quoted.data[i += is_escaped], digits[4] = "", *end;
        memcpy(digits, quoted.data + i, MIN(3, quoted.size - i));
        long code = strtol(digits, &end, 8);
        if (is_escaped && end == digits + 3)
            byte = (char)code, i += 2;
        else if (is_escaped && (byte == 'n' || byte == 't'))
            byte = byte == 'n' ? '\n' : '\t';
        *next++ = byte;
    }
    return name;
}

/* # LINE "FILE" FLAGS. Only where a file is first named does flag 3 speak of the file: later it
 * also marks what a system header's macro expands to. */
static void read_marker(UnitLexer *in, Token number)
{
    Preprocessed *unit = in->unit;
    Bytes name = text_of(unit->text, next_word(in));
    bool is_system = false;
    for (Token flag; (flag = next_word(in)).size;)
        is_system |= unit->text.data[flag.offset] == '3';
    if (name.size && (in->file = map_get(&in->files, name_hash(name))) == NO_INDEX) {
        in->file = unit->files.count;
        map_put(in->arena, &in->files, name_hash(name), in->file);
        vec_push(in->arena, &unit->files, (Origin){unquote(name, in->arena), is_system});
    }
    uint32_t line = strtoul((const char *)unit->text.data + number.offset, NULL, 10);
    uint32_t shift = line - (number.line + 1);
    in->token.line += shift;
    in->lexer.line += shift;
}

static void read_directive(UnitLexer *in)
{
    Preprocessed *unit = in->unit;
    vec_push(in->arena, &unit->directives,
             (Directive){in->token.offset, token_end(in->token), .next_token = unit->tokens.count});
    Directive *directive = &vec_last(&unit->directives);
    in->token = next_token(&in->lexer);
    Token first = next_word(in);
    if (first.kind == TOKEN_LITERAL) {
        read_marker(in, first);
        return;
    }
    Bytes keyword = text_of(unit->text, first);
    directive->kind = is_among(keyword, "define undef") ? DIRECTIVE_MACRO : DIRECTIVE_PRAGMA;
    directive->words[0] = next_word(in);
    directive->words[1] = next_word(in);
    if (is_among(keyword, "define"))
        map_put(in->arena, &unit->macros, name_hash(text_of(unit->text, directive->words[0])),
                unit->directives.count - 1);
    while (next_word(in).size) {
    }
}

static bool pair_brackets(Preprocessed *unit, Arena *arena)
{
    IndexVec open = {0};
    unit->partners = arena_reserve(arena, unit->tokens.count, sizeof *unit->partners);
    for (uint32_t i = 0; i < unit->tokens.count; i++) {
        int step = bracket_step(unit->tokens.items[i].kind);
        if (step < 0 && !open.count)
            return false;
        if (step > 0)
            vec_push(arena, &open, i);
        uint32_t partner = step < 0 ? vec_pop(&open) : i;
        unit->partners[i] = partner;
        unit->partners[partner] = i;
    }
    return !open.count;
}

static void write_utf8(Buffer *out, uint32_t code)
{
    int more = code < 0x800 ? 1 : code < 0x10000 ? 2 : 3;
    write_byte(out, (uint8_t)(0xff80 >> more | code >> 6 * more));
    while (more-- > 0)
        write_byte(out, 0x80 | (code >> 6 * more & 0x3f));
}

/* gcc writes the letters of names that are past ASCII as \UXXXXXXXX. */
static Bytes with_names_as_written(Bytes text, Arena *arena)
{
    enum { DIGITS = 8 };
    if (!memmem(text.data, text.size, "\\U00", strlen("\\U00")))
        return text;
    Buffer out = {0};
    uint32_t copied = 0;
    Lexer lexer = lexer_over(text);
    for (Token token; (token = next_token(&lexer)).kind != TOKEN_END;) {
        const char *rest = (const char *)text.data + token.offset + 1;
        char digits[DIGITS + 1] = "", *end;
        if (token.kind != '\\' || *rest != 'U')
            continue;
        uint32_t code = strtoul(strncpy(digits, rest + 1, DIGITS), &end, 16);
        if (end != digits + DIGITS || code <= INT8_MAX)
            continue;
        write_bytes(&out, text.data + copied, token.offset - copied);
        write_utf8(&out, code);
        copied = token.offset + strlen("\\U") + DIGITS;
    }
    write_bytes(&out, text.data + copied, text.size + 1 - copied);
    Bytes whole = buffer_bytes(&out);
    text = (Bytes){arena_copy(arena, whole.data, whole.size, 1), whole.size - 1};
    buffer_free(&out);
    return text;
}

bool preprocessed_read(Preprocessed *unit, Bytes text, Arena *arena)
{
    text = with_names_as_written(text, arena);
    *unit = (Preprocessed){.text = text};
    UnitLexer in = {unit, lexer_over(text), .arena = arena};
    in.token = next_token(&in.lexer);
    do {
        while (starts_directive(in.token))
            read_directive(&in);
        vec_push(arena, &unit->tokens, in.token);
        vec_push(arena, &unit->origins, in.file);
        in.token = next_token(&in.lexer);
    } while (vec_last(&unit->tokens).kind != TOKEN_END);
    return pair_brackets(unit, arena) && unit->files.count;
}

const Directive *find_macro(const Preprocessed *unit, Bytes name)
{
    uint32_t index = map_get(&unit->macros, name_hash(name));
    return index == NO_INDEX ? NULL : &unit->directives.items[index];
}

static const Directive *macro_named(const Preprocessed *unit, const char *name)
{
    return find_macro(unit, (Bytes){(const uint8_t *)name, strlen(name)});
}

bool has_macro(const Preprocessed *unit, const char *name)
{
    return macro_named(unit, name);
}

long macro_number(const Preprocessed *unit, const char *name)
{
    const Directive *macro = macro_named(unit, name);
    return macro ? strtol((const char *)unit->text.data + macro->words[1].offset, NULL, 10) : 0;
}

bool follows_pragma(const Preprocessed *unit, uint32_t token)
{
    for (uint32_t i = vec_count_below_by(&unit->directives, next_token, token);
         i < unit->directives.count && unit->directives.items[i].next_token == token; i++)
        if (unit->directives.items[i].kind == DIRECTIVE_PRAGMA)
            return true;
    return false;
}

uint32_t token_at(const Preprocessed *unit, uint32_t offset)
{
    uint32_t token = vec_count_below_by(&unit->tokens, offset, offset);
    token -= token && token_end(unit->tokens.items[token - 1]) > offset;
    return MIN(token, unit->tokens.count - 1);
}
