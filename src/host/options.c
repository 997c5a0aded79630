/* options.c - the tool's options. A bad one is reported after the start, when all are known. */
#include <ctype.h>
#include <errno.h>
#include <stdio.h>
#include <stdio_ext.h>
#include <string.h>

#include "base/prefixes.h"
#include "host/internal.h"

typedef struct {
    const char *name, *help;
    const char *form;      /* what follows the name, such as "=NUMBER" */
    const char *otherwise; /* or NULL */
} Option;

static VEC(Option) declared;
static const char *complaint; /* the first */

static bool names_option(const char *given, const char *name)
{
    return spells(given, strcspn(given, "="), name);
}

static bool is_declared(const char *given)
{
    VEC_EACH (option, &declared)
        if (names_option(given, option->name))
            return true;
    return false;
}

static const char *copy_of(const char *text)
{
    return text ? arena_printf(&host_arena, "%s", text) : NULL;
}

/* Returns what follows the name where the user last gave it, or NULL. */
static const char *declare(Option option, const char *function)
{
    const char *rest = NULL;
    host_require(STAGE_START, function);
    if (!option.name || !*option.name || strchr(option.name, '='))
        host_misuse(function, "an option needs a name, without '='");
    if (!is_declared(option.name))
        vec_push(&host_arena, &declared,
                 (Option){copy_of(option.name), copy_of(option.help ? option.help : ""),
                          option.form, copy_of(option.otherwise)});
    VEC_EACH (given, &host.options.options)
        if (names_option(*given, option.name))
            rest = *given + strlen(option.name);
    return rest;
}

static void complain(const char *name, const char *rest, const char *wanted)
{
    if (complaint)
        return;
    complaint = *rest ? arena_printf(&host_arena, "option %s takes %s, not '%.100s'", name, wanted,
                                     rest + 1)
                      : arena_printf(&host_arena, "option %s needs %s", name, wanted);
}

const char *hone_option(const char *name, const char *otherwise, const char *help)
{
    const char *rest = declare((Option){name, help, "=TEXT", otherwise}, __func__);
    if (rest && !*rest)
        complain(name, rest, "a value");
    return rest && *rest ? host_keep_text(rest + 1) : otherwise;
}

static bool parse_number(const char *text, uint64_t *number)
{
    static const char suffixes[] = "KMG";
    char *end;
    errno = 0;
    *number = strtoull(text, &end, text[0] == '0' && tolower((uint8_t)text[1]) == 'x' ? 16 : 10);
    const char *suffix = *end ? strchr(suffixes, toupper((uint8_t)*end)) : NULL;
    uint64_t unit = suffix ? (uint64_t)1 << 10 * (suffix - suffixes + 1) : 1;
    return isdigit((uint8_t)text[0]) && errno == 0 && end[suffix != NULL] == '\0' &&
           !__builtin_mul_overflow(*number, unit, number);
}

uint64_t hone_option_number(const char *name, uint64_t otherwise, const char *help)
{
    char shown[24];
    uint64_t number;
    snprintf(shown, sizeof shown, "%lu", otherwise);
    const char *rest = declare((Option){name, help, "=NUMBER", shown}, __func__);
    if (rest && *rest && parse_number(rest + 1, &number))
        return number;
    if (rest)
        complain(name, rest, "a number, which may end in K, M or G");
    return otherwise;
}

bool hone_option_flag(const char *name, const char *help)
{
    static const char *const words[] = {"",     "=0",  "=1",     "=no",  "=yes",
                                        "=off", "=on", "=false", "=true"};
    const char *rest = declare((Option){name, help, "", NULL}, __func__);
    for (size_t i = 0; rest && i < COUNT(words); i++)
        if (strcmp(rest, words[i]) == 0)
            return i % 2 == 0;
    if (rest)
        complain(name, rest, "yes or no");
    return false;
}

void options_check(void)
{
    VEC_EACH (given, &host.options.options)
        if (!complaint && !is_declared(*given))
            complaint = arena_printf(&host_arena, "there is no option '%.*s'",
                                     (int)MIN(strcspn(*given, "="), 100), *given);
    if (!complaint)
        return;
    const char *list = declared.count ? "its options are" : "it takes none";
    for (uint32_t i = 0; i < declared.count && strlen(list) < sizeof(Error); i++)
        list = arena_printf(&host_arena, "%s%s %s%s", list, i ? "," : "", declared.items[i].name,
                            declared.items[i].form);
    __fpurge(stdout); /* The start has gone on with the defaults. */
    host_fail("%s; %s", complaint, list);
}

const char *host_describe(Arena *arena)
{
    const char *text = arena_printf(arena, "%s: %s\n", host.name, host.summary);
    VEC_EACH (option, &declared) {
        const char *usage = arena_printf(arena, "%s%s", option->name, option->form);
        bool has_default = option->otherwise && *option->otherwise;
        text = arena_printf(arena, "%s  --tool-option %-20s %s%s\n", text, usage, option->help,
                            has_default ? arena_printf(arena, " (default %s)", option->otherwise)
                                        : "");
    }
    return text;
}
