/* options.h - the tables of options. Parsing, --help, the man pages and completion all read them.
 */
#pragma once

#include "cli/arguments.h"

typedef enum { FLAG, VALUE, LIST } OptionKind;

typedef struct {
    const char *name, *help; /* The help may be NULL. */
} Choice;

typedef VEC(Choice) Choices;

typedef struct {
    size_t field;
    const char *name; /* NULL after a table's last */
    /* What help calls its value, or NULL for a flag. Completion goes by this name, and "a|b" allows
     * only those words. */
    const char *value;
    const char *help;
    char letter;       /* of its short form, or 0 */
    bool is_list_long; /* so help leaves it out */
    OptionKind kind;
    void (*list)(Choices *choices, Arena *arena); /* values to suggest; may be NULL */
} Option;

/* Starts a row. The member of Arguments is a bool, a string or, for an option that may be repeated,
 * Patterns. */
#define FIELD(member)                                                                              \
    .kind = KIND_OF(((Arguments *)NULL)->member), .field = offsetof(Arguments, member)
#define KIND_OF(member) _Generic(member, bool : FLAG, const char * : VALUE, Patterns : LIST)

typedef struct {
    const char *title;
    const Option *options;
} OptionGroup;

/* Without a command, `--` merely ends the options. A command line needs no `--` before it. */
typedef enum {
    ONE_FILE,
    MANY_FILES,
    MANY_COMMANDS,
    FILE_AND_COMMAND,
    ONLY_COMMAND,
    COMMAND_LINE
} Operands;

enum { MAX_OPTION_GROUPS = 4 };

typedef struct {
    OptionGroup groups[MAX_OPTION_GROUPS];
    Operands operands;
} Syntax;

typedef VEC(const Option *) OptionList;

/* With --help, which every command has. */
OptionList all_options(const Syntax *syntax, Arena *arena);
extern const Option HELP_OPTION;

/* `argv[0]` is the command's name. */
bool arguments_parse(Arguments *arguments, char **argv, const Syntax *syntax, Error *err);

/* The name of the first of them that is given, or NULL. */
const char *first_given(const Arguments *arguments, const Option *options);

Choices choices_of(const Option *option, Arena *arena);

/* `names` has commas or bars between them. */
void add_choices(Choices *choices, const char *names, Arena *arena);

/* The place of `word` in "a|b", or NO_INDEX. */
uint32_t choice_index(const char *names, const char *word);
