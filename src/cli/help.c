#include "cli/help.h"

#include <string.h>
#include <sys/stat.h>

#include "base/output.h"

#define MANUAL_FOLDER "share/doc/hone/docs"

static const char OVERVIEW_EXAMPLES[] =
    "# Write a faster copy of gzip, and see whether it is faster\n"
    "hone optimize -o gzip.fast -- gzip -c /bin/bash > bash.gz\n"
    "hone compare --pairs 8 'gzip -c /bin/bash' './gzip.fast -c /bin/bash'\n"
    "# See where a command spends its instructions\n"
    "hone record -- sort -o sorted /etc/passwd\n"
    "hone report\n";

/* A test keeps the table in docs/commands.md the same. */
static const Choice STATUSES[] = {
    {"0", "Success"},
    {"1", "An error, or standard output could not be written"},
    {"2", "The command line is wrong, whatever the files hold"},
    {"3", "The verdict is not the one that --expect names"},
    {"126", "The COMMAND or COMPILER that hone was to start cannot be run"},
    {"127", "It was not found"},
    {"The command's own",
     "For record, run, probe and cc, any status other than 0, also if hone then fails"},
    {"Death by a signal",
     "The command died of it, or it ended hone's work, as SIGPIPE does once a reader has gone"},
    {0}};

static const Choice VARIABLES[] = {
    {"HONE_PROFILE", "The profile to write or read if none is named; by default hone.prof"},
    {"HONE_CACHE", "The folder for cached code and for the calibrated model; by default "
                   "$XDG_CACHE_HOME/hone, or ~/.cache/hone"},
    {"HONE_CACHE_LIMIT", "The size of that cache, such as 500M; by default 4G"},
    {"HONE_TOOL_OUTPUT", "Where the result goes of a tool that is baked into a file"},
    {"CC, HONE_TOOL_FLAGS",
     "The compiler, and more flags, for tools and plug-ins that are C files"},
    {"HONE_LLVM", "LLVM 22's library, for reading IR, if the loader does not find it"},
    {"HONE_LIBCLANG", "libclang 22, for hone cc, if the loader does not find it"},
    {"DEBUGINFOD_URLS", "Servers to ask for binaries, debug files and sources"},
    {"TERM", "If it is dumb, empty or not set, hone never moves the cursor"},
    {"NO_COLOR", "hone prints no colour. If this is set and not empty, neither does the compiler "
                 "of a tool or a plug-in."},
    {0}};

static void write_terms(const char *title, const Choice *terms, const HelpStyle *style, FILE *out)
{
    style->heading(out, title);
    for (const Choice *term = terms; term->name; term++)
        style->item(out, term->name, term->help);
}

static void write_introduction(const char *usage, const char *description, const HelpStyle *style,
                               FILE *out, Arena *arena)
{
    style->heading(out, style->usage_heading);
    style->verbatim(out, usage);
    if (style->is_manual)
        style->heading(out, "Description");
    char *rest = arena_printf(arena, "%s", description);
    for (const char *paragraph; (paragraph = strsep(&rest, "\n"));)
        style->paragraph(out, paragraph);
}

void write_overview(const HelpStyle *style, FILE *out)
{
    Arena arena = {0};
    style->title(out, "hone", "measure and speed up x86-64 Linux programs as they were shipped");
    write_introduction(
        "hone NAME [ARGUMENT...]\nhone NAME --help\nhone --version\n",
        "hone needs no source, no relink, no symbols and no hardware branch records. It counts "
        "what a program runs, and writes a faster copy or optimizes the running process.",
        style, out, &arena);
    style->heading(out, "Commands");
    const char *pages = "";
    for (const Command *const *command = COMMANDS; *command; command++) {
        style->item(out, (*command)->name, (*command)->summary);
        pages = arena_printf(&arena, "%s%shone-%s(1)", pages, *pages ? ", " : "", (*command)->name);
    }
    style->heading(out, "Examples");
    style->verbatim(out, OVERVIEW_EXAMPLES);
    if (style->is_manual) {
        write_terms("Exit status", STATUSES, style, out);
        write_terms("Environment", VARIABLES, style, out);
        style->heading(out, "See also");
        style->paragraph(out, pages);
        style->paragraph(out, "The whole manual is in " MANUAL_FOLDER ", under hone's prefix.");
    } else {
        style->paragraph(out, "'man hone' has the exit statuses and the environment variables.");
    }
    arena_free(&arena);
}

static void write_option(const Option *option, const HelpStyle *style, FILE *out, Arena *arena)
{
    const char *term = arena_printf(
        arena, "%s--%s%s%s", option->letter ? arena_printf(arena, "-%c, ", option->letter) : "",
        option->name, option->value ? " " : "", option->value ? option->value : "");
    Choices choices = {0};
    if (option->list && !option->is_list_long)
        option->list(&choices, arena);
    const char *text = option->help;
    VEC_EACH (choice, &choices)
        if (!choice->help)
            text = arena_printf(arena, "%s%s%s", text, choice == choices.items ? ": " : ", ",
                                choice->name);
    if (option->kind == LIST)
        text = arena_printf(arena, "%s; may be repeated", text);
    style->item(out, term, text);
    VEC_EACH (choice, &choices)
        if (choice->help)
            style->inner_item(out, choice->name, choice->help);
}

static void write_options(const Syntax *syntax, const HelpStyle *style, FILE *out, Arena *arena)
{
    for (size_t i = 0; i < MAX_OPTION_GROUPS && syntax->groups[i].options; i++) {
        style->heading(out, syntax->groups[i].title);
        for (const Option *option = syntax->groups[i].options; option->name; option++)
            write_option(option, style, out, arena);
        if (i == 0)
            write_option(&HELP_OPTION, style, out, arena);
    }
}

void write_command_help(const Command *command, const HelpStyle *style, FILE *out)
{
    Arena arena = {0};
    style->title(out, arena_printf(&arena, "hone%c%s", style->is_manual ? '-' : ' ', command->name),
                 command->summary);
    write_introduction(command->usage, command->description, style, out, &arena);
    write_options(&command->syntax, style, out, &arena);
    if (command->terms)
        write_terms(command->terms_title, command->terms, style, out);
    style->heading(out, "Examples");
    style->verbatim(out, command->examples);
    if (style->is_manual) {
        style->heading(out, "See also");
        style->paragraph(out, "hone(1) has the exit statuses and the environment variables.");
        style->paragraph(
            out, arena_printf(&arena, "The manual is " MANUAL_FOLDER "/%s, under hone's prefix.",
                              command->manual));
    }
    arena_free(&arena);
}

/* `command` is NULL for hone's own page. */
static bool write_page(const char *path, const Command *command, Error *err)
{
    Output output;
    if (!output_open(&output, path, DEFFILEMODE, err))
        return false;
    if (command)
        write_command_help(command, &MANUAL_STYLE, output.file);
    else
        write_overview(&MANUAL_STYLE, output.file);
    return output_commit(&output, err);
}

bool write_manual(const char *folder, Error *err)
{
    Arena arena = {0};
    bool ok = true;
    for (const Command *const *command = COMMANDS; ok && *command; command++)
        ok = write_page(arena_printf(&arena, "%s/hone-%s.1", folder, (*command)->name), *command,
                        err);
    ok = ok && write_page(arena_printf(&arena, "%s/hone.1", folder), NULL, err);
    arena_free(&arena);
    return ok;
}
