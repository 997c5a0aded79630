#include "source/columns.h"

#include <string.h>

#include "base/hash.h"
#include "debug/paths.h"
#include "debug/source_text.h"

/* #line NUMBER, with the name that holds from there on. */
typedef struct {
    uint64_t name; /* its hash */
    uint32_t number, next_line;
} Renaming;

typedef struct {
    Bytes text;
    TokenVec tokens; /* without directives; the last is TOKEN_END */
    uint32_t index;  /* in the result */
    VEC(Renaming) renamings;
    uint64_t alias; /* the hash of its name; or of one from those, which no file has */
} Written;

/* Tokens of the source: either as they reach the compiler, or uses of macros in a row. */
typedef struct {
    uint32_t first, end;
    bool is_macro;
} Piece;

/* Each is tried if those before it have failed. */
typedef enum {
    MATCH_BALANCED,  /* an expansion closes the brackets that it opens */
    MATCH_EARLIEST,  /* it need not */
    MATCH_ARGUMENTS, /* and a macro without parameters may name one that has some */
    MATCH_WAYS
} Matching;

typedef struct {
    const Preprocessed *unit;
    const Written *file;
    TokenSource *sources;
    VEC(Piece) pieces;
    Arena *arena;
} Aligner;

Bytes add_source_file(SourceUnit *unit, const char *name, Arena *arena)
{
    const char *path = path_resolve(arena, name);
    if (*path != '/')
        path = path_simplify(arena, path_join(arena, path_resolve(arena, "."), path));
    Bytes text = {0};
    bool is_read = source_bytes_read(&text, &(Search){0}, path, arena);
    vec_push(arena, &unit->files, (SourceFile){path, is_read ? source_digest(text) : 0});
    return text;
}

static void note_renaming(Written *file, Lexer lexer, Arena *arena)
{
    Token keyword = next_token(&lexer);
    Token number = keyword.kind == TOKEN_NAME ? next_token(&lexer) : keyword;
    Bytes name = text_of(file->text, next_token(&lexer));
    if (number.kind != TOKEN_LITERAL ||
        (keyword.kind == TOKEN_NAME && !is_among(text_of(file->text, keyword), "line")))
        return;
    Renaming renaming = {file->renamings.count ? vec_last(&file->renamings).name : file->alias,
                         strtoul((const char *)file->text.data + number.offset, NULL, 10),
                         number.line + 1};
    if (name.size >= 2 && *name.data == '"')
        renaming.name = name_hash((Bytes){name.data + 1, name.size - 2});
    /* A number that its own code has had already could mean either place. */
    if (renaming.name == file->alias && file->tokens.count &&
        renaming.number <= vec_last(&file->tokens).line)
        renaming.number = renaming.next_line;
    vec_push(arena, &file->renamings, renaming);
}

static Written read_written(const char *name, SourceUnit *result, Arena *arena)
{
    Written file = {.index = result->files.count, .alias = hash_text(name)};
    file.text = add_source_file(result, name, arena);
    Lexer lexer = lexer_over(file.text);
    bool is_directive = false;
    do {
        Token token = next_token(&lexer);
        is_directive = token.starts_line ? starts_directive(token) : is_directive;
        if (starts_directive(token))
            note_renaming(&file, lexer, arena);
        if (!is_directive)
            vec_push(arena, &file.tokens, token);
    } while (!file.tokens.count || vec_last(&file.tokens).kind != TOKEN_END);
    return file;
}

/* Amalgamations name the files that they were made of, and come without them. */
static Written find_written(const Written *compiled, const char *name, SourceUnit *result,
                            Arena *arena)
{
    Written file = *compiled;
    file.alias = hash_text(name);
    VEC_EACH (renaming, &compiled->renamings)
        if (renaming->name == file.alias && !path_is_file(name))
            return file;
    return read_written(name, result, arena);
}

/* What to add to the compiler's line for the file's own. */
static uint32_t line_shift(const Written *file, uint32_t line)
{
    uint32_t shift = 0;
    for (uint32_t i = 0; i < file->renamings.count; i++) {
        Renaming renaming = file->renamings.items[i];
        if (renaming.name == file->alias && renaming.number <= line)
            shift = renaming.next_line - renaming.number;
    }
    return shift;
}

static uint32_t first_on_line(const Written *file, uint32_t line)
{
    uint32_t before = vec_count_below_by(&file->tokens, line, line);
    return MIN(before, file->tokens.count - 1);
}

static uint32_t past_arguments(const Token *tokens, uint32_t at)
{
    for (int depth = 0; tokens[at].kind != TOKEN_END; at++)
        if (!(depth += (tokens[at].kind == '(') - (tokens[at].kind == ')')))
            return at + 1;
    return at;
}

/* `at` itself if no use of a macro starts there. */
static uint32_t past_macro(const Aligner *in, uint32_t at, Matching matching)
{
    const Token *tokens = in->file->tokens.items;
    if (tokens[at].kind != TOKEN_NAME)
        return at;
    Bytes name = text_of(in->file->text, tokens[at]);
    const Directive *macro = find_macro(in->unit, name);
    if (!macro && *name.data == '_' &&
        is_among(name, "__LINE__ __FILE__ __COUNTER__ __DATE__ __TIME__ __TIMESTAMP__ "
                       "__FILE_NAME__ __BASE_FILE__ __INCLUDE_LEVEL__"))
        return at + 1;
    bool has_parameters =
        macro ? macro->words[1].kind == '(' && macro->words[1].offset == token_end(macro->words[0])
              : is_among(name, "_Pragma");
    uint32_t end = at + (macro && !has_parameters);
    if (has_parameters && tokens[at + 1].kind == '(')
        end = past_arguments(tokens, at + 1);
    while (matching == MATCH_ARGUMENTS && end > at && tokens[end].kind == '(')
        end = past_arguments(tokens, end);
    return end;
}

/* A logical line, and those that its macros' arguments reach into. */
static void cut_line(Aligner *in, uint32_t at, Matching matching)
{
    in->pieces.count = 0;
    do {
        uint32_t end = past_macro(in, at, matching);
        if (!in->pieces.count || vec_last(&in->pieces).is_macro != (end > at))
            vec_push(in->arena, &in->pieces, (Piece){at, .is_macro = end > at});
        vec_last(&in->pieces).end = at = MAX(end, at + 1);
    } while (!in->file->tokens.items[at].starts_line);
}

static bool matches_at(const Aligner *in, Piece piece, uint32_t at)
{
    for (uint32_t i = piece.first; i < piece.end; i++) {
        Bytes written = text_of(in->file->text, in->file->tokens.items[i]);
        Bytes seen = token_text(in->unit, at++);
        if (written.size != seen.size || memcmp(written.data, seen.data, seen.size) != 0)
            return false;
    }
    return true;
}

/* Where the piece starts, after an expansion that starts at `at`; or NO_INDEX. */
static uint32_t search(const Aligner *in, Piece piece, uint32_t at, uint32_t end, Matching matching)
{
    for (; at + (piece.end - piece.first) <= end; at++) {
        if (matches_at(in, piece, at))
            return at;
        if (matching == MATCH_BALANCED)
            at = MAX(at, in->unit->partners[at]);
    }
    return NO_INDEX;
}

static SourceSpan written_span(const Written *file, uint32_t first, uint32_t end)
{
    Token start = file->tokens.items[first], last = file->tokens.items[end - 1];
    return (SourceSpan){file->index, start.line, start.column, last.line, last.column + last.size};
}

static void set_expansion(Aligner *in, uint32_t first, uint32_t end, SourceSpan span)
{
    for (uint32_t token = first; token < end; token++)
        in->sources[token] = (TokenSource){span, first + 1};
}

static bool match_line(Aligner *in, uint32_t at, uint32_t end, Matching matching)
{
    SourceSpan use = {0};
    VEC_EACH (piece, &in->pieces) {
        uint32_t size = piece->end - piece->first, start = at;
        if (piece->is_macro) {
            use = written_span(in->file, piece->first, piece->end);
            continue;
        }
        if (size > end - at)
            return false;
        if (piece != in->pieces.items)
            start = piece + 1 == piece_end ? end - size : search(in, *piece, at, end, matching);
        if (start == NO_INDEX || !matches_at(in, *piece, start))
            return false;
        set_expansion(in, at, start, use);
        at = start;
        for (uint32_t i = piece->first; i < piece->end; i++)
            in->sources[at++] = (TokenSource){written_span(in->file, i, i + 1), 0};
    }
    set_expansion(in, at, end, use);
    return at == end || vec_last(&in->pieces).is_macro;
}

static uint32_t past_lines(const Preprocessed *unit, uint32_t first, uint32_t last_line)
{
    const Token *tokens = unit->tokens.items;
    uint32_t end = first + 1;
    while (tokens[end].kind != TOKEN_END &&
           unit->origins.items[end] == unit->origins.items[first] &&
           tokens[end].line >= tokens[first].line && tokens[end].line <= last_line)
        end++;
    return end;
}

/* Returns the first token that is left. A line that does not match, as after #line, is taken for
 * the use of a macro. */
static uint32_t align_line(Aligner *in, uint32_t first)
{
    uint32_t shift = line_shift(in->file, in->unit->tokens.items[first].line);
    uint32_t line = MAX(in->unit->tokens.items[first].line + shift, 1);
    uint32_t start = first_on_line(in->file, line);
    Token found = in->file->tokens.items[start];
    SourceSpan whole = {in->file->index, line, 1, line, 1};
    for (Matching way = 0; way < MATCH_WAYS && found.kind != TOKEN_END && found.line == line;
         way++) {
        cut_line(in, start, way);
        whole = written_span(in->file, start, vec_last(&in->pieces).end);
        uint32_t end = past_lines(in->unit, first, whole.end_line - shift);
        if (match_line(in, first, end, way))
            return end;
    }
    uint32_t end = past_lines(in->unit, first, whole.end_line - shift);
    set_expansion(in, first, end, whole);
    return end;
}

TokenSource *find_sources(const Preprocessed *unit, const bool *is_wanted, SourceUnit *result,
                          Arena *arena)
{
    Written *files = arena_array(arena, Written, unit->files.count);
    files[0] = read_written(unit->files.items[0].name, result, arena);
    for (uint32_t i = 1; i < unit->files.count; i++)
        if (is_wanted[i])
            files[i] = find_written(&files[0], unit->files.items[i].name, result, arena);
    Aligner in = {unit, .sources = arena_array(arena, TokenSource, unit->tokens.count),
                  .arena = arena};
    for (uint32_t token = 0; token + 1 < unit->tokens.count;) {
        in.file = &files[unit->origins.items[token]];
        token = in.file->tokens.count ? align_line(&in, token) : token + 1;
    }
    return in.sources;
}

SourceSpan span_of(const TokenSource *sources, uint32_t first, uint32_t last)
{
    SourceSpan span = sources[first].span, end = sources[last].span;
    if (end.file == span.file &&
        (end.end_line > span.end_line ||
         (end.end_line == span.end_line && end.end_column > span.end_column))) {
        span.end_line = end.end_line;
        span.end_column = end.end_column;
    }
    return span;
}
