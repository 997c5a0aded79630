/* command_line.h - a command for gcc or clang, taken apart. */
#pragma once

#include "base/error.h"
#include "base/patterns.h"

typedef enum {
    WORD_OPTION,
    WORD_READING,       /* one for the file itself, which must not act on its text again */
    WORD_DEPENDENCIES,  /* an option that asks for a dependency file */
    WORD_PREPROCESSING, /* one that would change the form of preprocessed text */
    WORD_OUTPUT,        /* -o, -c or -S */
    WORD_LINKED,        /* an input for the linker */
    WORD_C_SOURCE,
    WORD_OTHER_SOURCE,
} WordRole;

typedef struct {
    const char *text;
    const char *language; /* of an input, if -x names one */
    WordRole role;        /* an option's value has the option's */
} CommandWord;

typedef enum { MAKES_PROGRAM, MAKES_OBJECTS, MAKES_ASSEMBLY, MAKES_NO_CODE } Product;

typedef struct {
    Patterns compiler;      /* after any launcher, such as ccache */
    VEC(CommandWord) words; /* without -x */
    Product product;
    const char *output;   /* or NULL */
    const char *obstacle; /* why nothing that it compiles can be measured, or NULL */
    uint32_t c_source_count, other_source_count, linked_count;
    bool has_response_file;
    bool is_talkative; /* it has options that only a run on the file itself can honour */
} CommandLine;

CommandLine read_command_line(char **argv, Arena *arena);

/* Refuses a command such as `nice gcc`, whose first words hone could not tell from the compiler's.
 */
bool check_launchers(const CommandLine *line, Arena *arena, Error *err);

/* The compiler, and the words whose roles have their bits in `roles`. */
Patterns command_with(const CommandLine *line, uint32_t roles, Arena *arena);

/* Where the compiler would write what it makes of the source, unless it links. */
const char *output_for(const CommandLine *line, const char *source, Arena *arena);

/* Whether one starts like that. */
bool has_option(const CommandLine *line, const char *start);

/* Adds the names of the dependency file and of its target, where they follow from the output's. */
void name_dependencies(const CommandLine *line, bool is_clang, Patterns *command, Arena *arena);

/* At -O2, with no option about inlining. */
bool inlines_as_usual(const CommandLine *line);
