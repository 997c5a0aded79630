/* Reads the format of docs/machine-models.md, a line at a time. Groups of units are looked up only
 * at the end, so a model that redefines one changes the rules that it inherits. */
#include <errno.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "base/input.h"
#include "machine/rules.h"
#include "machine/shipped.h"

enum {
    MAX_FILE_BYTES = 1 << 20,
    MAX_PATTERNS = 1 << 16, /* in all, with classes spelled out */
    MAX_CLASSES = 1024,
    MAX_DEPTH = 16,
    MAX_USES = 32,
    MAX_WIDTH = 64,
    MAX_CYCLES = 10000,
    DEFAULT_WIDTH = 4,
};

static const char BLANKS[] = " \t\r", PUNCTUATION[] = ":=()";
static const char NAME_LETTERS[] =
    "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-.";

typedef struct {
    const char *name;
    Patterns members;
} Class;

typedef struct {
    UnitUse *use;
    uint64_t groups; /* whose units it still lacks */
} PendingUse;

typedef struct {
    Model *model;
    Arena *arena;
    Error *err;
    VEC(Class) classes;
    VEC(PendingUse) pending;
    uint32_t pattern_count, depth;
    bool is_located; /* the error has its file and line */
} Parser;

/* The words of one line, of which the last is "". */
typedef struct {
    const char *file;
    const char **next;
    bool is_first; /* of those in its file that say something */
} Line;

static bool parse_named(Parser *parser, const char *name);

static const char **split_words(const char *text, Arena *arena)
{
    Patterns words = {0};
    while (*(text += strspn(text, BLANKS))) {
        size_t length = strchr(PUNCTUATION, *text) ? 1 : strcspn(text, " \t\r:=()");
        vec_push(arena, &words, arena_printf(arena, "%.*s", (int)length, text));
        text += length;
    }
    vec_push(arena, &words, "");
    return words.items;
}

static bool at_word(const Line *line)
{
    return !strchr(PUNCTUATION, **line->next); /* which also finds the end */
}

static bool accept_word(Line *line, const char *word)
{
    bool found = strcmp(*line->next, word) == 0;
    line->next += found;
    return found;
}

static bool expected(Parser *parser, const Line *line, const char *what)
{
    if (!**line->next)
        return error_set(parser->err, "expected %s at the end of the line", what);
    return error_set(parser->err, "expected %s, not '%.60s'", what, *line->next);
}

static bool read_number(const char *text, float *number)
{
    char *end;
    *number = strtof(text, &end);
    return end != text && !text[strspn(text, "0123456789.")] && !*end && *number <= MAX_CYCLES;
}

static bool parse_cycles(Parser *parser, Line *line, float *cycles)
{
    if (!read_number(*line->next, cycles))
        return expected(parser, line, "a latency from 0 to 10000");
    line->next++;
    return true;
}

static bool parse_count(Parser *parser, Line *line, uint32_t low, uint32_t high, uint32_t *count)
{
    float number;
    if (!read_number(*line->next, &number) || number != floorf(number) || number < (float)low ||
        number > (float)high)
        return expected(parser, line,
                        arena_printf(parser->arena, "a whole number from %u to %u", low, high));
    *count = (uint32_t)number;
    line->next++;
    return true;
}

static const char *parse_name(Parser *parser, Line *line)
{
    const char *name = *line->next;
    if (*name && !name[strspn(name, NAME_LETTERS)])
        return *line->next++;
    expected(parser, line, "a name");
    return NULL;
}

static uint32_t find_unit(const Model *model, const char *name)
{
    for (uint32_t i = 0; i < model->resources.unit_count; i++)
        if (strcmp(model->resources.unit_names[i], name) == 0)
            return i;
    return NO_INDEX;
}

static uint32_t find_group(const Model *model, const char *name)
{
    for (uint32_t i = 0; i < model->group_count; i++)
        if (strcmp(model->groups[i].name, name) == 0)
            return i;
    return NO_INDEX;
}

static bool parse_units(Parser *parser, Line *line)
{
    Resources *resources = &parser->model->resources;
    do {
        const char *name = parse_name(parser, line);
        if (!name)
            return false;
        if (find_unit(parser->model, name) != NO_INDEX ||
            find_group(parser->model, name) != NO_INDEX)
            return error_set(parser->err, "'%s' is declared already", name);
        if (resources->unit_count == MAX_UNITS)
            return error_set(parser->err, "more than %d units", MAX_UNITS);
        resources->unit_names[resources->unit_count++] = name;
    } while (at_word(line));
    return true;
}

static bool add_choice(Parser *parser, const char *name, uint32_t *units, uint64_t *groups)
{
    uint32_t unit = find_unit(parser->model, name), group = find_group(parser->model, name);
    if (unit != NO_INDEX)
        *units |= UINT32_C(1) << unit;
    else if (group != NO_INDEX)
        *groups |= UINT64_C(1) << group;
    else
        return error_set(parser->err, "no unit or group is named '%.60s'", name);
    return true;
}

static uint32_t units_of_groups(const Model *model, uint64_t groups)
{
    uint32_t units = 0;
    for (; groups; groups &= groups - 1)
        units |= model->groups[__builtin_ctzll(groups)].units;
    return units;
}

static bool parse_group(Parser *parser, Line *line)
{
    Model *model = parser->model;
    const char *name = parse_name(parser, line);
    uint32_t units = 0;
    uint64_t groups = 0;
    if (!name)
        return false;
    if (find_unit(model, name) != NO_INDEX)
        return error_set(parser->err, "'%s' is a unit already", name);
    if (!accept_word(line, "=") || !at_word(line))
        return expected(parser, line, "'=' and some units");
    while (at_word(line))
        if (!add_choice(parser, *line->next++, &units, &groups))
            return false;
    uint32_t index = find_group(model, name);
    if (index == NO_INDEX && model->group_count == MAX_GROUPS)
        return error_set(parser->err, "more than %d groups", MAX_GROUPS);
    model->groups[index == NO_INDEX ? model->group_count++ : index] =
        (UnitGroup){name, units | units_of_groups(model, groups)};
    return true;
}

static const Patterns *find_class(const Parser *parser, const char *name)
{
    for (uint32_t i = parser->classes.count; i-- > 0;)
        if (strcmp(parser->classes.items[i].name, name) == 0)
            return &parser->classes.items[i].members;
    return NULL;
}

static bool parse_patterns(Parser *parser, Line *line, Patterns *patterns)
{
    while (at_word(line)) {
        const char *word = *line->next++;
        const Patterns single = {&word, 1, 1};
        const Patterns *members = *word == '@' ? find_class(parser, word + 1) : &single;
        if (!members)
            return error_set(parser->err, "no class is named '%.60s'", word + 1);
        if ((parser->pattern_count += members->count) > MAX_PATTERNS)
            return error_set(parser->err, "more than %d patterns", MAX_PATTERNS);
        VEC_EACH (member, members)
            vec_push(parser->arena, patterns, *member);
    }
    return true;
}

static bool parse_class(Parser *parser, Line *line)
{
    Class added = {.name = parse_name(parser, line)};
    if (!added.name)
        return false;
    if (!accept_word(line, "=") || !at_word(line))
        return expected(parser, line, "'=' and some instructions");
    if (parser->classes.count == MAX_CLASSES)
        return error_set(parser->err, "more than %d classes", MAX_CLASSES);
    if (!parse_patterns(parser, line, &added.members))
        return false;
    vec_push(parser->arena, &parser->classes, added);
    return true;
}

/* Such as "alu" or "p0|p1*2.5". */
static bool parse_use(Parser *parser, const char *word, UnitUse *use)
{
    char *choices = arena_printf(parser->arena, "%s", word), *star = strchr(choices, '*');
    PendingUse pending = {use, 0};
    *use = (UnitUse){.cycles = 1};
    if (star && (!read_number(star + 1, &use->cycles) || use->cycles == 0))
        return error_set(parser->err,
                         "expected cycles above 0 and up to 10000 after '*' in '%.60s'", word);
    if (star)
        *star = '\0';
    while (choices)
        if (!add_choice(parser, strsep(&choices, "|"), &use->units, &pending.groups))
            return false;
    vec_push(parser->arena, &parser->pending, pending);
    return true;
}

static bool parse_cost(Parser *parser, Line *line, Cost *cost)
{
    uint32_t slots = 1, word_count = 0;
    if (!accept_word(line, ":"))
        return expected(parser, line, "':' and a latency");
    while (*line->next[word_count])
        word_count++;
    UnitUse *uses = arena_array(parser->arena, UnitUse, word_count + 1);
    *cost = (Cost){.uses = uses};
    bool ok = parse_cycles(parser, line, &cost->latency);
    while (ok && at_word(line)) {
        if (accept_word(line, "slots"))
            ok = accept_word(line, "=") ? parse_count(parser, line, 0, 100, &slots)
                                        : expected(parser, line, "'='");
        else if (cost->use_count == MAX_USES)
            ok = error_set(parser->err, "more than %d uses of units", MAX_USES);
        else
            ok = parse_use(parser, *line->next++, &uses[cost->use_count++]);
    }
    cost->slots = (uint8_t)slots;
    return ok;
}

static bool parse_rule(Parser *parser, Line *line)
{
    Rule rule = {0};
    const char *first = *line->next;
    if (!at_word(line))
        return expected(parser, line, "a setting or an instruction");
    if (!parse_patterns(parser, line, &rule.mnemonics))
        return false;
    if (!**line->next)
        return error_set(parser->err, "'%.60s' is no setting, and a rule needs ':' and a latency",
                         first);
    if (accept_word(line, "(")) {
        if (!parse_patterns(parser, line, &rule.operands))
            return false;
        if (!rule.operands.count || !accept_word(line, ")"))
            return expected(parser, line, "operands and ')'");
    }
    if (!parse_cost(parser, line, &rule.cost))
        return false;
    vec_push(parser->arena, &parser->model->rules, rule);
    return true;
}

static bool parse_extends(Parser *parser, Line *line)
{
    Bytes text;
    if (!line->is_first)
        return error_set(parser->err, "'extends' must come first");
    if (!at_word(line))
        return expected(parser, line, "a model's name or file");
    if (++parser->depth > MAX_DEPTH)
        return error_set(parser->err, "models extend each other in a circle, or more than %d deep",
                         MAX_DEPTH);
    const char *name = *line->next++, *slash = strrchr(line->file, '/');
    if (slash && *name != '/' && !find_shipped_model(name, &text))
        name = arena_printf(parser->arena, "%.*s/%s", (int)(slash - line->file), line->file, name);
    return parse_named(parser, name);
}

static bool parse_forwarding(Parser *parser, Line *line)
{
    Resources *resources = &parser->model->resources;
    if (!parse_cycles(parser, line, &resources->forwarding_latency))
        return false;
    resources->vector_forwarding_latency = resources->forwarding_latency;
    resources->renames = false;
    return !at_word(line) || parse_cycles(parser, line, &resources->vector_forwarding_latency);
}

static bool parse_domain(Parser *parser, Line *line)
{
    Patterns members = {0};
    if (!at_word(line))
        return expected(parser, line, "some instructions");
    if (parser->model->domains.count == UINT8_MAX)
        return error_set(parser->err, "more than %d domains", UINT8_MAX);
    if (!parse_patterns(parser, line, &members))
        return false;
    vec_push(parser->arena, &parser->model->domains, members);
    return true;
}

static bool parse_statement(Parser *parser, Line *line)
{
    Model *model = parser->model;
    if (accept_word(line, "extends"))
        return parse_extends(parser, line);
    if (accept_word(line, "width"))
        return parse_count(parser, line, 1, MAX_WIDTH, &model->resources.issue_width);
    if (accept_word(line, "forwarding"))
        return parse_forwarding(parser, line);
    if (accept_word(line, "renaming")) {
        model->resources.renames = true;
        return parse_cycles(parser, line, &model->resources.renaming_latency);
    }
    if (accept_word(line, "fetch"))
        return parse_count(parser, line, 0, MAX_WIDTH, &model->resources.fetch_width);
    if (accept_word(line, "bypass"))
        return parse_cycles(parser, line, &model->resources.bypass_latency);
    if (accept_word(line, "domain"))
        return parse_domain(parser, line);
    if (accept_word(line, "units"))
        return parse_units(parser, line);
    if (accept_word(line, "group"))
        return parse_group(parser, line);
    if (accept_word(line, "class"))
        return parse_class(parser, line);
    if (accept_word(line, "default"))
        return parse_cost(parser, line, &model->fallback);
    if (!accept_word(line, "fuse"))
        return parse_rule(parser, line);
    model->fusing = (Patterns){0};
    return parse_patterns(parser, line, &model->fusing);
}

static bool parse_line(Parser *parser, Line *line, Bytes text)
{
    size_t length = 0;
    for (; length < text.size && text.data[length] != '#'; length++)
        if (text.data[length] < ' ' && text.data[length] != '\t' && text.data[length] != '\r')
            return error_set(parser->err, "this is not text");
    line->next =
        split_words(arena_printf(parser->arena, "%.*s", (int)length, text.data), parser->arena);
    if (!**line->next)
        return true;
    if (!parse_statement(parser, line))
        return false;
    line->is_first = false;
    return !**line->next || expected(parser, line, "the end of the line");
}

static bool parse_text(Parser *parser, const char *file, Bytes text)
{
    Line line = {.file = file, .is_first = true};
    size_t start = byte_order_mark_size(text);
    for (uint32_t number = 1; start < text.size; number++) {
        const uint8_t *first = text.data + start, *end = memchr(first, '\n', text.size - start);
        Bytes row = {first, end ? (size_t)(end - first) : text.size - start};
        if (!parse_line(parser, &line, row)) {
            if (!parser->is_located)
                error_wrap(parser->err, "%s:%u", file, number);
            parser->is_located = true;
            return false;
        }
        start += row.size + 1;
    }
    return !line.is_first || error_set(parser->err, "%s:1: the model is empty", file);
}

static bool read_model(const char *path, Arena *arena, Bytes *text, Error *err)
{
    if (read_file(path, MAX_FILE_BYTES, arena, text))
        return true;
    if (errno == ENOENT)
        return error_set(err, "%s: no such file, nor one of the models %s", path,
                         shipped_model_names());
    return errno == EFBIG
               ? error_set(err, "%s: a model may have at most %d bytes", path, MAX_FILE_BYTES)
               : error_from_errno(err, "%s", path);
}

static bool parse_named(Parser *parser, const char *name)
{
    Bytes text = {0};
    return (find_shipped_model(name, &text) ||
            read_model(name, parser->arena, &text, parser->err)) &&
           parse_text(parser, name, text);
}

static Parser start_model(const char *name, Arena *arena, Error *err)
{
    Model *model = arena_array(arena, Model, 1);
    model->name = arena_printf(arena, "%s", name);
    model->resources.issue_width = DEFAULT_WIDTH;
    model->fallback = (Cost){.latency = 1, .slots = 1};
    return (Parser){.model = model, .arena = arena, .err = err};
}

static const Model *finish_model(Parser *parser)
{
    VEC_EACH (pending, &parser->pending)
        pending->use->units |= units_of_groups(parser->model, pending->groups);
    return parser->model;
}

const Model *model_read(const char *name, Arena *arena, Error *err)
{
    Parser parser = start_model(name, arena, err);
    return parse_named(&parser, name) ? finish_model(&parser) : NULL;
}

const Model *model_parse(const char *name, Bytes text, Arena *arena, Error *err)
{
    Parser parser = start_model(name, arena, err);
    return parse_text(&parser, name, text) ? finish_model(&parser) : NULL;
}
