#include "cli/completion.h"

#include <stdio.h>
#include <string.h>

#include "cli/commands.h"

/* By what help calls the value. */
static const struct {
    const char *values, *kind;
} KINDS[] = {{"FILE|OUT|PROFILE|PATH|T|MODEL", "files"},
             {"DIR", "folders"},
             {"COMMAND|PROGRAM", "programs"},
             {"PID,...", "processes"}};

static void print_answer(const char *kind, const char *word, size_t kept, const Choices *choices)
{
    printf("%s %zu\n", kind, kept);
    VEC_EACH (choice, choices)
        if (strncmp(choice->name, word + kept, strlen(word + kept)) == 0)
            printf("%s%s%s\n", choice->name, choice->help ? "\t" : "",
                   choice->help ? choice->help : "");
}

/* The value starts after `kept` characters of the word. */
static void complete_value(const Option *option, const char *word, size_t kept, Arena *arena)
{
    const char *kind = "words";
    for (size_t i = 0; i < COUNT(KINDS); i++)
        if (choice_index(KINDS[i].values, option->value) != NO_INDEX)
            kind = KINDS[i].kind;
    if (strstr(option->value, ",...")) {
        const char *comma = strrchr(word + kept, ',');
        kept = comma ? (size_t)(comma + 1 - word) : kept;
        kept += word[kept] == '+' || word[kept] == '-'; /* as before the name of a pass */
    }
    Choices choices = choices_of(option, arena);
    print_answer(kind, word, kept, &choices);
}

/* As getopt does, this takes the start of a name too. */
static const Option *find_long_option(const OptionList *options, const char *name, size_t length)
{
    const Option *found = NULL;
    VEC_EACH (option, options)
        if (strncmp((*option)->name, name, length) == 0 && (!found || !(*option)->name[length]))
            found = *option;
    return found;
}

/* The option in a word that takes a value, or NULL. `start` is where the word has it, or 0. */
static const Option *find_valued_option(const OptionList *options, const char *word, size_t *start)
{
    if (word[1] == '-') {
        size_t length = strcspn(word, "=");
        const Option *option = find_long_option(options, word + 2, length - 2);
        *start = word[length] ? length + 1 : 0;
        return option && option->value ? option : NULL;
    }
    for (size_t i = 1; word[i]; i++)
        VEC_EACH (option, options)
            if ((*option)->letter == word[i] && (*option)->value) {
                *start = word[i + 1] ? i + 1 : 0;
                return *option;
            }
    return NULL;
}

static void complete_option(const Syntax *syntax, const OptionList *options, const char *word,
                            Arena *arena)
{
    Choices names = {0};
    VEC_EACH (option, options)
        vec_push(arena, &names,
                 (Choice){arena_printf(arena, "--%s", (*option)->name), (*option)->help});
    if (syntax->operands == FILE_AND_COMMAND || syntax->operands == ONLY_COMMAND)
        vec_push(arena, &names, (Choice){"--", "the command follows"});
    print_answer("words", word, 0, &names);
}

/* `words[0]` is the command's name. */
static void complete_arguments(const Syntax *syntax, char **words, Arena *arena)
{
    OptionList options = all_options(syntax, arena);
    const Option *option;
    bool has_ended_options = false;
    size_t index = 1, start;
    for (; words[index + 1] && !has_ended_options; index++) {
        const char *word = words[index];
        if (*word != '-' && syntax->operands == COMMAND_LINE)
            break;
        has_ended_options = strcmp(word, "--") == 0;
        if (*word != '-' || has_ended_options)
            continue;
        option = find_valued_option(&options, word, &start);
        if (option && !start && !words[++index + 1]) {
            complete_value(option, words[index], 0, arena);
            return;
        }
    }
    const char *word = words[index];
    bool is_option = *word == '-' && !has_ended_options;
    if (is_option && (option = find_valued_option(&options, word, &start)) && start)
        complete_value(option, word, start, arena);
    else if (is_option || (syntax->operands == ONLY_COMMAND && !has_ended_options))
        complete_option(syntax, &options, word, arena);
    else if (syntax->operands == COMMAND_LINE ||
             (has_ended_options && syntax->operands >= FILE_AND_COMMAND))
        printf("command %zu\n", index);
    else
        puts(syntax->operands == MANY_COMMANDS ? "programs 0" : "files 0");
}

static void complete_name(const char *word, bool is_first, Arena *arena)
{
    Choices names = {0};
    for (const Command *const *command = COMMANDS; *command; command++)
        vec_push(arena, &names, (Choice){(*command)->name, (*command)->summary});
    if (is_first)
        vec_push(arena, &names, (Choice){"help", "describe a command"});
    if (is_first && *word == '-') {
        vec_push(arena, &names, (Choice){"--help", "list the commands"});
        vec_push(arena, &names, (Choice){"--version", "show the version"});
    }
    print_answer("words", word, 0, &names);
}

void print_completions(char **words)
{
    Arena arena = {0};
    const Command *command = find_command(words[0]);
    if (!words[1])
        complete_name(words[0], true, &arena);
    else if (command)
        complete_arguments(&command->syntax, words, &arena);
    else if (strcmp(words[0], "help") == 0 && !words[2])
        complete_name(words[1], false, &arena);
    else
        puts("words 0");
    arena_free(&arena);
}
