#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "cli/commands.h"
#include "cli/messages.h"

enum { EXIT_USAGE = 2 };

static const Command *const commands[] = {
    &OPTIMIZE_COMMAND, &INSTRUMENT_COMMAND, &RECORD_COMMAND, &RUN_COMMAND,   &PROBE_COMMAND,
    &REPORT_COMMAND,   &EXPORT_COMMAND,     &IMPORT_COMMAND, &MERGE_COMMAND, &DIFF_COMMAND,
    &ANALYZE_COMMAND,  &COMPARE_COMMAND,    &CC_COMMAND};

static void die_for_want_of_memory(void)
{
    fputs("hone: out of memory\n", stderr);
    _exit(EXIT_FAILURE);
}

static void print_overview(FILE *out)
{
    fputs("hone measures and speeds up x86-64 Linux programs as they were shipped.\n\n", out);
    for (size_t i = 0; i < COUNT(commands); i++)
        fputs(commands[i]->usage, out);
    fputs("\n'hone NAME --help' describes each.\n", out);
}

/* With --tool, the help is the tool's. */
static bool print_help(const Command *command, const Arguments *arguments, Error *err)
{
    if (!arguments->tool)
        printf("%s\n%s", command->usage, command->description);
    return !command->help || command->help(arguments, err);
}

static int run_command(const Command *command, char **argv)
{
    Arguments arguments;
    Error err;
    int status = EXIT_SUCCESS;
    bool parsed = arguments_parse(&arguments, argv, command->options, command->operands, &err);
    set_quiet(arguments.quiet);
    if (!parsed) {
        say("%s; see 'hone %s --help'", err.message, command->name);
        status = EXIT_USAGE;
    } else if (arguments.help ? !print_help(command, &arguments, &err)
                              : !command->run(&arguments, &err)) {
        say("%s", err.message);
        status = EXIT_FAILURE;
    }
    arena_free(&arguments.arena);
    return status;
}

static int run(char **argv)
{
    const char *name = argv[1];
    for (size_t i = 0; i < COUNT(commands); i++)
        if (!strcmp(name, commands[i]->name))
            return run_command(commands[i], argv + 1);
    if (!strcmp(name, "--version")) {
        puts("hone " HONE_VERSION);
    } else if (!strcmp(name, "--help") || !strcmp(name, "-h") || !strcmp(name, "help")) {
        print_overview(stdout);
    } else {
        say("'%s' is not a command; see 'hone --help'", name);
        return EXIT_USAGE;
    }
    return EXIT_SUCCESS;
}

static void do_nothing(int signal_number)
{
    (void)signal_number;
}

int main(int argc, char **argv)
{
    set_out_of_memory_handler(die_for_want_of_memory);
    /* A file size limit then fails the write. Unlike SIG_IGN, a handler does not pass to children.
     */
    if (signal(SIGXFSZ, SIG_IGN) != SIG_IGN)
        sigaction(SIGXFSZ, &(struct sigaction){.sa_handler = do_nothing}, NULL);
    if (argc < 2) {
        print_overview(stderr);
        return EXIT_USAGE;
    }
    int status = run(argv);
    if (fflush(stdout) == 0 && !ferror(stdout))
        return status;
    Error err;
    error_from_errno(&err, "standard output");
    say("%s", err.message);
    return EXIT_FAILURE;
}
