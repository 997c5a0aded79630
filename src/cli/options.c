#include "cli/options.h"

#include <getopt.h>
#include <string.h>

#include "cli/status.h"

enum { OPERAND = 1, FIRST_CODE = 0x100 };

const Option HELP_OPTION = {FIELD(help), "help", NULL, "show this help", 'h'};

OptionList all_options(const Syntax *syntax, Arena *arena)
{
    OptionList options = {0};
    for (size_t i = 0; i < MAX_OPTION_GROUPS && syntax->groups[i].options; i++)
        for (const Option *option = syntax->groups[i].options; option->name; option++)
            vec_push(arena, &options, option);
    vec_push(arena, &options, &HELP_OPTION);
    return options;
}

void add_choices(Choices *choices, const char *names, Arena *arena)
{
    char *rest = arena_printf(arena, "%s", names);
    for (const char *name; (name = strsep(&rest, "|, "));)
        if (*name)
            vec_push(arena, choices, (Choice){name, NULL});
}

static bool has_fixed_choices(const Option *option)
{
    return option->value && strchr(option->value, '|');
}

Choices choices_of(const Option *option, Arena *arena)
{
    Choices choices = {0};
    if (has_fixed_choices(option))
        add_choices(&choices, option->value, arena);
    if (option->list)
        option->list(&choices, arena);
    return choices;
}

uint32_t choice_index(const char *names, const char *word)
{
    for (uint32_t index = 0; *names; index++) {
        size_t length = strcspn(names, "|");
        if (strncmp(names, word, length) == 0 && !word[length])
            return index;
        names += length + (names[length] == '|');
    }
    return NO_INDEX;
}

const char *first_given(const Arguments *arguments, const Option *options)
{
    for (const Option *option = options; option->name; option++) {
        const void *field = (const char *)arguments + option->field;
        if (option->kind == FLAG    ? *(const bool *)field
            : option->kind == VALUE ? *(const char *const *)field != NULL
                                    : ((const Patterns *)field)->count > 0)
            return option->name;
    }
    return NULL;
}

static bool set_once(const char **field, const char *value, const char *what, Error *err)
{
    if (*field)
        return misuse(err, "more than one %s: '%s' and '%s'", what, *field, value);
    *field = value;
    return *value || misuse(err, "the %s is empty", what);
}

static bool take_option(Arguments *arguments, const Option *option, Error *err)
{
    void *field = (char *)arguments + option->field;
    if (has_fixed_choices(option) && choice_index(option->value, optarg) == NO_INDEX)
        return misuse(err, "--%s needs one of %s, not '%s'", option->name, option->value, optarg);
    if (option->kind == VALUE)
        return set_once(field, optarg,
                        arena_printf(&arguments->arena, "value of --%s", option->name), err);
    if (option->kind == LIST)
        vec_push(&arguments->arena, (Patterns *)field, optarg);
    else
        *(bool *)field = true;
    return true;
}

static bool take_file(Arguments *arguments, const char *name, Operands operands, Error *err)
{
    vec_push(&arguments->arena, &arguments->files, name);
    if (operands == ONLY_COMMAND)
        return refuse_bare_command(name, err);
    if (operands == MANY_COMMANDS)
        return name[strspn(name, " \t\n")] || misuse(err, "a command is empty");
    return set_once(operands == MANY_FILES ? &(const char *){NULL} : &arguments->file, name,
                    "file name", err);
}

static const Option *find_option(const OptionList *options, int code)
{
    for (uint32_t i = 0; i < options->count; i++)
        if (code == options->items[i]->letter || code == FIRST_CODE + (int)i)
            return options->items[i];
    return NULL;
}

bool arguments_parse(Arguments *arguments, char **argv, const Syntax *syntax, Error *err)
{
    *arguments = (Arguments){0};
    Arena *arena = &arguments->arena;
    Operands operands = syntax->operands;
    OptionList options = all_options(syntax, arena);
    struct option *known = arena_array(arena, struct option, options.count + 1);
    const char *letters = operands == COMMAND_LINE ? "+:" : "-:";
    for (uint32_t i = 0; i < options.count; i++) {
        const Option *option = options.items[i];
        known[i] = (struct option){option->name, option->kind != FLAG, NULL, FIRST_CODE + (int)i};
        if (option->letter)
            letters =
                arena_printf(arena, "%s%c%s", letters, option->letter, known[i].has_arg ? ":" : "");
    }
    int argc = 0, code;
    while (argv[argc])
        argc++;
    for (int word = 1; (code = getopt_long(argc, argv, letters, known, NULL)) != -1;
         word = optind) {
        const Option *option = find_option(&options, code);
        if (code == ':')
            return misuse(err, "%s needs a value", argv[word]);
        if (code != OPERAND && !option)
            return misuse(err, "%s is not an option of 'hone %s'", argv[word], argv[0]);
        if (option ? !take_option(arguments, option, err)
                   : !take_file(arguments, optarg, operands, err))
            return false;
    }
    bool has_command = operands >= FILE_AND_COMMAND;
    if (has_command && optind < argc)
        arguments->command = argv + optind;
    for (; !has_command && optind < argc; optind++)
        if (!take_file(arguments, argv[optind], operands, err))
            return false;
    return true;
}
