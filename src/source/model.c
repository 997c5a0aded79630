#include "source/model.h"

#include <string.h>

#include "source/structure.h"

/* They call nothing of the program's, and always return. */
#define RETURNING_LIBRARY_FUNCTIONS                                                                \
    "memcpy memmove memset memcmp memchr strlen strnlen strcmp strncmp strchr strrchr strstr "     \
    "strspn strcspn strpbrk strcpy strncpy strcat strcoll abs labs llabs fabs floor ceil sqrt "    \
    "fmod pow exp log sin cos tan ldexp frexp tolower toupper __errno_location __ctype_b_loc "     \
    "__ctype_tolower_loc __ctype_toupper_loc"

static TokenSource *find_function_sources(UnitModel *model, Arena *arena)
{
    const Preprocessed *unit = model->unit;
    bool *is_wanted = arena_array(arena, bool, unit->files.count);
    VEC_EACH (definition, &model->syntax->definitions)
        for (uint32_t token = definition->name; token <= unit->partners[definition->open]; token++)
            is_wanted[unit->origins.items[token]] = true;
    return find_sources(unit, is_wanted, &model->described, arena);
}

static bool is_called(const Preprocessed *unit, uint32_t name)
{
    return token_kind(unit, name + 1) == '(';
}

static IndexMap names_not_only_called(const Preprocessed *unit, Arena *arena)
{
    IndexMap names = {0};
    for (uint32_t token = 0; token < unit->tokens.count; token++)
        if (token_kind(unit, token) == TOKEN_NAME && !is_called(unit, token))
            map_put(arena, &names, name_hash(token_text(unit, token)), 0);
    return names;
}

/* Those in system headers and in the sizes of parameters, where no counting has begun. */
static void mention_calls_outside_bodies(UnitModel *model, Arena *arena)
{
    const Preprocessed *unit = model->unit;
    bool *is_passed_over = arena_array(arena, bool, unit->tokens.count);
    VEC_EACH (name, &model->syntax->declared)
        is_passed_over[*name] = true;
    VEC_EACH (definition, &model->syntax->definitions)
        memset(is_passed_over + definition->open, true,
               unit->partners[definition->open] - definition->open);
    for (uint32_t token = 0; token < unit->tokens.count; token++)
        if (!is_passed_over[token] && token_kind(unit, token) == TOKEN_NAME &&
            is_called(unit, token))
            map_put(arena, &model->mentioned, name_hash(token_text(unit, token)), 0);
}

/* A name that is mentioned may be that of a variable, which hides the function. */
static void note_returning(const UnitModel *model, IndexMap *returning, uint32_t name, Arena *arena)
{
    uint64_t hash = name_hash(token_text(model->unit, name));
    if (map_get(&model->mentioned, hash) == NO_INDEX)
        map_put(arena, returning, hash, 0);
}

static bool has_parallel_pragma(const Preprocessed *unit, const Definition *definition,
                                uint32_t *next)
{
    bool found = false;
    for (; *next < unit->directives.count; ++*next) {
        const Directive *directive = &unit->directives.items[*next];
        if (directive->next_token > unit->partners[definition->open])
            break;
        found |= directive->kind == DIRECTIVE_PRAGMA &&
                 directive->next_token >= definition->first &&
                 is_among(text_of(unit->text, directive->words[0]), "omp acc");
    }
    return found;
}

UnitModel model_unit(const Preprocessed *unit, const UnitSyntax *syntax, Arena *arena)
{
    UnitModel model = {unit, syntax,
                       .controls = arena_array(arena, Control, syntax->definitions.count),
                       .mentioned = names_not_only_called(unit, arena)};
    const TokenSource *sources = find_function_sources(&model, arena);
    IndexMap returning = {0};
    VEC_EACH (name, &syntax->declared)
        if (is_system_token(unit, *name) && token_is(unit, *name, RETURNING_LIBRARY_FUNCTIONS))
            note_returning(&model, &returning, *name, arena);
    uint32_t directive = 0;
    VEC_EACH (definition, &syntax->definitions) {
        Bytes name = token_text(unit, definition->name);
        Control *control = &model.controls[model.described.functions.count];
        SourceFunction function = {
            arena_printf(arena, "%.*s", (int)name.size, name.data), definition->reason,
            span_of(sources, definition->name, unit->partners[definition->open]),
            .is_static = definition->is_static};
        if (has_parallel_pragma(unit, definition, &directive))
            function.reason = "it has an OpenMP or OpenACC pragma";
        else if (traits_of(syntax, name) & TRAIT_NO_COUNTERS)
            function.reason = "an attribute of its own rules that out";
        if (!function.reason) {
            *control = find_control(unit, syntax, &returning, definition, arena);
            function.reason = control->reason;
        }
        if (!function.reason)
            describe_structure(&function, definition->body, control, sources, arena);
        if (!function.reason && definition->is_static && !control->has_leaving_call)
            note_returning(&model, &returning, definition->name, arena);
        vec_push(arena, &model.described.functions, function);
    }
    mention_calls_outside_bodies(&model, arena);
    return model;
}

SourceUnit unmeasured_unit(const char *file, const char *reason, Arena *arena)
{
    SourceUnit unit = {.reason = reason};
    add_source_file(&unit, file, arena);
    return unit;
}
