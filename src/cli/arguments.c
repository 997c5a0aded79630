#include "cli/arguments.h"

#include <ctype.h>
#include <getopt.h>
#include <stdlib.h>
#include <string.h>

enum { OPERAND = 1, FIRST_CODE = 0x100 };

typedef enum { FLAG, VALUE, LIST } OptionKind;

typedef struct {
    const char *name;
    OptionKind kind;
    size_t field;
    const char *what; /* its value is, for messages */
    char letter;      /* of its short form, or 0 */
} Option;

#define FIELD(name) offsetof(Arguments, name)

static const Option OPTIONS[] = {
    {"output", VALUE, FIELD(output), "output name", 'o'},
    {"profile", VALUE, FIELD(profile), "profile name", 'p'},
    {"format", VALUE, FIELD(format), "format", 'f'},
    {"top", VALUE, FIELD(top), "number", 'n'},
    {"mode", VALUE, FIELD(mode), "mode", 0},
    {"for", VALUE, FIELD(duration), "duration", 0},
    {"frequency", VALUE, FIELD(frequency), "frequency", 0},
    {"html", VALUE, FIELD(html), "page name", 0},
    {"annotate", VALUE, FIELD(annotate), "function name", 0},
    {"optimized", VALUE, FIELD(optimized), "optimized file", 0},
    {"by", LIST, FIELD(tables), NULL, 0},
    {"module", LIST, FIELD(modules), NULL, 0},
    {"function", LIST, FIELD(functions), NULL, 0},
    {"event", LIST, FIELD(events), NULL, 0},
    {"pid", LIST, FIELD(pids), NULL, 0},
    {"weights", LIST, FIELD(weights), NULL, 0},
    {"list", LIST, FIELD(lists), NULL, 0},
    {"binary", LIST, FIELD(search.binaries), NULL, 0},
    {"debug-dir", LIST, FIELD(search.debug_folders), NULL, 0},
    {"source-dir", LIST, FIELD(search.source_folders), NULL, 0},
    {"json", FLAG, FIELD(json), NULL, 0},
    {"paths", FLAG, FIELD(paths), NULL, 0},
    {"all", FLAG, FIELD(all), NULL, 0},
    {"quiet", FLAG, FIELD(quiet), NULL, 'q'},
    {"help", FLAG, FIELD(help), NULL, 'h'},
};

static bool set_once(const char **field, const char *value, const char *what, Error *err)
{
    if (*field)
        return error_set(err, "more than one %s: '%s' and '%s'", what, *field, value);
    *field = value;
    return *value || error_set(err, "the %s is empty", what);
}

static bool take_option(Arguments *arguments, const Option *option, Error *err)
{
    void *field = (char *)arguments + option->field;
    if (option->kind == VALUE)
        return set_once(field, optarg, option->what, err);
    if (option->kind == LIST)
        vec_push(&arguments->arena, (Patterns *)field, optarg);
    else
        *(bool *)field = true;
    return true;
}

static bool take_file(Arguments *arguments, const char *name, Operands operands, Error *err)
{
    vec_push(&arguments->arena, &arguments->files, name);
    return set_once(operands == MANY_FILES ? &(const char *){NULL} : &arguments->file, name,
                    "file name", err);
}

static const Option *find_option(int code, const char *allowed)
{
    for (const Option *option = OPTIONS; option < OPTIONS + COUNT(OPTIONS); option++) {
        if (code != option->letter && code != FIRST_CODE + (option - OPTIONS))
            continue;
        for (size_t length; *allowed; allowed += length + (allowed[length] == ' ')) {
            length = strcspn(allowed, " ");
            if (strncmp(allowed, option->name, length) == 0 && !option->name[length])
                return option;
        }
        return option->letter == 'h' ? option : NULL;
    }
    return NULL;
}

bool arguments_parse(Arguments *arguments, char **argv, const char *allowed, Operands operands,
                     Error *err)
{
    struct option known[COUNT(OPTIONS) + 1] = {0};
    for (size_t i = 0; i < COUNT(OPTIONS); i++)
        known[i] =
            (struct option){OPTIONS[i].name, OPTIONS[i].kind != FLAG, NULL, FIRST_CODE + (int)i};
    int argc = 0, code;
    while (argv[argc])
        argc++;
    *arguments = (Arguments){0};
    for (int word = 1; (code = getopt_long(argc, argv, "-:o:p:f:n:qh", known, NULL)) != -1;
         word = optind) {
        const Option *option = find_option(code, allowed);
        if (code == ':')
            return error_set(err, "%s needs a value", argv[word]);
        if (code != OPERAND && !option)
            return error_set(err, "%s is not an option of 'hone %s'", argv[word], argv[0]);
        if (option ? !take_option(arguments, option, err)
                   : !take_file(arguments, optarg, operands, err))
            return false;
    }
    if (operands == FILE_AND_COMMAND && optind < argc)
        arguments->command = argv + optind;
    for (; operands != FILE_AND_COMMAND && optind < argc; optind++)
        if (!take_file(arguments, argv[optind], operands, err))
            return false;
    return true;
}

bool parse_count(const char *option, const char *text, uint32_t *count, Error *err)
{
    char *end;
    unsigned long long number = strtoull(text, &end, 10);
    *count = (uint32_t)MIN(number, UINT32_MAX);
    return (isdigit((unsigned char)*text) && !*end) ||
           error_set(err, "%s needs a number, not '%s'", option, text);
}

const char *profile_path_or_default(const char *named)
{
    const char *from_environment = getenv("HONE_PROFILE");
    if (named)
        return named;
    return from_environment && *from_environment ? from_environment : "hone.prof";
}
