#include "cli/arguments.h"

#include <ctype.h>
#include <getopt.h>
#include <stdlib.h>
#include <string.h>

enum { OPERAND = 1 };

static const struct option options[] = {
    {"output", required_argument, NULL, 'o'},   {"profile", required_argument, NULL, 'p'},
    {"format", required_argument, NULL, 'f'},   {"top", required_argument, NULL, 'n'},
    {"json", no_argument, NULL, 'j'},           {"quiet", no_argument, NULL, 'q'},
    {"mode", required_argument, NULL, 'm'},     {"module", required_argument, NULL, 'M'},
    {"function", required_argument, NULL, 'F'}, {"pid", required_argument, NULL, 'P'},
    {"for", required_argument, NULL, 't'},      {"frequency", required_argument, NULL, 'r'},
    {"paths", no_argument, NULL, 'A'},          {"all", no_argument, NULL, 'a'},
    {"help", no_argument, NULL, 'h'},           {0},
};

static bool set_once(const char **field, const char *value, const char *what, Error *err)
{
    if (*field)
        return error_set(err, "more than one %s: '%s' and '%s'", what, *field, value);
    *field = value;
    return *value || error_set(err, "the %s is empty", what);
}

static bool take(Arguments *arguments, int letter, Error *err)
{
    switch (letter) {
    case OPERAND:
        return set_once(&arguments->file, optarg, "file name", err);
    case 'o':
        return set_once(&arguments->output, optarg, "output name", err);
    case 'p':
        return set_once(&arguments->profile, optarg, "profile name", err);
    case 'f':
        return set_once(&arguments->format, optarg, "format", err);
    case 'n':
        return set_once(&arguments->top, optarg, "number", err);
    case 'm':
        return set_once(&arguments->mode, optarg, "mode", err);
    case 't':
        return set_once(&arguments->duration, optarg, "duration", err);
    case 'r':
        return set_once(&arguments->frequency, optarg, "frequency", err);
    case 'M':
        vec_push(&arguments->arena, &arguments->modules, optarg);
        return true;
    case 'F':
        vec_push(&arguments->arena, &arguments->functions, optarg);
        return true;
    case 'P':
        vec_push(&arguments->arena, &arguments->pids, optarg);
        return true;
    default:
        arguments->all |= letter == 'a';
        arguments->paths |= letter == 'A';
        arguments->json |= letter == 'j';
        arguments->quiet |= letter == 'q';
        arguments->help |= letter == 'h';
        return true;
    }
}

bool arguments_parse(Arguments *arguments, char **argv, const char *allowed, bool takes_command,
                     Error *err)
{
    int argc = 0, letter;
    while (argv[argc])
        argc++;
    *arguments = (Arguments){0};
    for (int word = 1; (letter = getopt_long(argc, argv, "-:o:p:f:n:qh", options, NULL)) != -1;
         word = optind) {
        if (letter == ':')
            return error_set(err, "%s needs a value", argv[word]);
        if (letter != OPERAND && letter != 'h' && !strchr(allowed, letter))
            return error_set(err, "%s is not an option of 'hone %s'", argv[word], argv[0]);
        if (!take(arguments, letter, err))
            return false;
    }
    if (takes_command && optind < argc)
        arguments->command = argv + optind;
    for (; !takes_command && optind < argc; optind++)
        if (!set_once(&arguments->file, argv[optind], "file name", err))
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
