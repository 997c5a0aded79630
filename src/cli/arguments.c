#include "cli/arguments.h"

#include <ctype.h>
#include <getopt.h>
#include <stdlib.h>
#include <string.h>

enum { OPERAND = 1, FIRST_CODE = 0x100 };

typedef enum { FLAG, VALUE, LIST } OptionKind;

typedef struct {
    const char *name;
    size_t field;
    const char *what; /* its value is, for messages */
    OptionKind kind;
    char letter; /* of its short form, or 0 */
} Option;

#define FIELD(name) offsetof(Arguments, name)

static const Option OPTIONS[] = {
    {"output", FIELD(output), "output name", VALUE, 'o'},
    {"profile", FIELD(profile), "profile name", VALUE, 'p'},
    {"format", FIELD(format), "format", VALUE, 'f'},
    {"top", FIELD(top), "number", VALUE, 'n'},
    {"mode", FIELD(mode), "mode", VALUE, 0},
    {"for", FIELD(duration), "duration", VALUE, 0},
    {"frequency", FIELD(frequency), "frequency", VALUE, 0},
    {"html", FIELD(html), "page name", VALUE, 0},
    {"annotate", FIELD(annotate), "function name", VALUE, 0},
    {"optimized", FIELD(optimized), "optimized file", VALUE, 0},
    {"tool", FIELD(tool), "tool", VALUE, 0},
    {"tool-output", FIELD(tool_output), "tool output name", VALUE, 0},
    {"tool-option", FIELD(tool_options), NULL, LIST, 0},
    {"trace", FIELD(trace), "trace name", VALUE, 0},
    {"model", FIELD(model), "model", VALUE, 0},
    {"passes", FIELD(passes), "pipeline", VALUE, 0},
    {"dump-after", FIELD(dump_after), "pass", VALUE, 0},
    {"limit", FIELD(limit), "limit", VALUE, 0},
    {"width", FIELD(width), "width", VALUE, 0},
    {"units", FIELD(units), "list of units", VALUE, 0},
    {"dot", FIELD(dot), "kind of graph", VALUE, 0},
    {"svg", FIELD(svg), "kind of picture", VALUE, 0},
    {"pairs", FIELD(pairs), "number of pairs", VALUE, 0},
    {"max-pairs", FIELD(max_pairs), "limit of pairs", VALUE, 0},
    {"precision", FIELD(precision), "precision", VALUE, 0},
    {"warmup", FIELD(warmup), "number of rounds", VALUE, 0},
    {"input", FIELD(input), "input name", VALUE, 0},
    {"expect", FIELD(expect), "verdict", VALUE, 0},
    {"shell", FIELD(shell), "shell", VALUE, 0},
    {"after", FIELD(after), "time", VALUE, 0},
    {"every", FIELD(every), "period", VALUE, 0},
    {"cache-size", FIELD(cache_size), "size", VALUE, 0},
    {"placement", FIELD(placement), "placement", VALUE, 0},
    {"save", FIELD(save), "profile name", VALUE, 0},
    {"use", FIELD(use), "profile name", VALUE, 0},
    {"prepare", FIELD(preparations), NULL, LIST, 0},
    {"name", FIELD(names), NULL, LIST, 0},
    {"block", FIELD(blocks), NULL, LIST, 0},
    {"plugin", FIELD(plugins), NULL, LIST, 0},
    {"at", FIELD(at), NULL, LIST, 0},
    {"inside", FIELD(inside), NULL, LIST, 0},
    {"metric", FIELD(metrics), NULL, LIST, 0},
    {"by", FIELD(tables), NULL, LIST, 0},
    {"module", FIELD(modules), NULL, LIST, 0},
    {"function", FIELD(functions), NULL, LIST, 0},
    {"event", FIELD(events), NULL, LIST, 0},
    {"pid", FIELD(pids), NULL, LIST, 0},
    {"weights", FIELD(weights), NULL, LIST, 0},
    {"list=", FIELD(lists), NULL, LIST, 0},
    {"binary", FIELD(search.binaries), NULL, LIST, 0},
    {"debug-dir", FIELD(search.debug_folders), NULL, LIST, 0},
    {"source-dir", FIELD(search.source_folders), NULL, LIST, 0},
    {"list", FIELD(list), NULL, FLAG, 0},
    {"list-passes", FIELD(list_passes), NULL, FLAG, 0},
    {"stats", FIELD(stats), NULL, FLAG, 0},
    {"verify", FIELD(verify), NULL, FLAG, 0},
    {"status", FIELD(status), NULL, FLAG, 0},
    {"restore", FIELD(restore), NULL, FLAG, 0},
    {"json", FIELD(json), NULL, FLAG, 0},
    {"paths", FIELD(paths), NULL, FLAG, 0},
    {"moves", FIELD(moves), NULL, FLAG, 0},
    {"marks", FIELD(marks), NULL, FLAG, 0},
    {"sweep", FIELD(sweep), NULL, FLAG, 0},
    {"calibrate", FIELD(calibrate), NULL, FLAG, 0},
    {"check", FIELD(check), NULL, FLAG, 0},
    {"wall", FIELD(wall), NULL, FLAG, 0},
    {"together", FIELD(together), NULL, FLAG, 0},
    {"ignore-output", FIELD(ignore_output), NULL, FLAG, 0},
    {"ignore-status", FIELD(ignore_status), NULL, FLAG, 0},
    {"all", FIELD(all), NULL, FLAG, 0},
    {"quiet", FIELD(quiet), NULL, FLAG, 'q'},
    {"help", FIELD(help), NULL, FLAG, 'h'},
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
    if (operands == MANY_COMMANDS)
        return name[strspn(name, " \t\n")] || error_set(err, "a command is empty");
    return set_once(operands == MANY_FILES ? &(const char *){NULL} : &arguments->file, name,
                    "file name", err);
}

static bool is_allowed(const Option *option, const char *allowed)
{
    for (size_t length; *allowed; allowed += length + (allowed[length] == ' ')) {
        length = strcspn(allowed, " ");
        if (strncmp(allowed, option->name, length) == 0 && !option->name[length])
            return true;
    }
    return option->letter == 'h';
}

static const Option *find_option(int code, const char *allowed)
{
    for (const Option *option = OPTIONS; option < OPTIONS + COUNT(OPTIONS); option++)
        if (code == option->letter || code == FIRST_CODE + (option - OPTIONS))
            return is_allowed(option, allowed) ? option : NULL;
    return NULL;
}

bool arguments_parse(Arguments *arguments, char **argv, const char *allowed, Operands operands,
                     Error *err)
{
    *arguments = (Arguments){0};
    struct option known[COUNT(OPTIONS) + 1] = {0}, *next = known;
    for (const Option *option = OPTIONS; option < OPTIONS + COUNT(OPTIONS); option++)
        if (is_allowed(option, allowed))
            *next++ =
                (struct option){arena_printf(&arguments->arena, "%.*s",
                                             (int)strcspn(option->name, "="), option->name),
                                option->kind != FLAG, NULL, FIRST_CODE + (int)(option - OPTIONS)};
    int argc = 0, code;
    while (argv[argc])
        argc++;
    const char *letters = operands == COMMAND_LINE ? "+:qh" : "-:o:p:f:n:qh";
    bool has_command = operands == FILE_AND_COMMAND || operands == COMMAND_LINE;
    for (int word = 1; (code = getopt_long(argc, argv, letters, known, NULL)) != -1;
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
    if (has_command && optind < argc)
        arguments->command = argv + optind;
    for (; !has_command && optind < argc; optind++)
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
