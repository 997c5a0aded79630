#include <fcntl.h>
#include <paths.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "cli/commands.h"
#include "cli/completion.h"
#include "cli/help.h"
#include "cli/messages.h"
#include "cli/tool.h"

/* Threads tend to run out together. The first speaks for all. */
static void die_for_want_of_memory(void)
{
    static atomic_flag is_dying = ATOMIC_FLAG_INIT;
    while (atomic_flag_test_and_set(&is_dying))
        pause();
    fputs("hone: out of memory\n", stderr);
    _exit(EXIT_FAILURE);
}

/* With --tool, the help is the tool's. */
static bool print_help(const Command *command, const Arguments *arguments, Error *err)
{
    if (arguments->tool)
        return print_tool_help(arguments, err);
    write_command_help(command, &TERMINAL_STYLE, stdout);
    return true;
}

static int run_command(const Command *command, char **argv)
{
    Arguments arguments;
    Error err;
    bool ok = arguments_parse(&arguments, argv, &command->syntax, &err);
    set_quiet(arguments.quiet);
    ok = ok &&
         (arguments.help ? print_help(command, &arguments, &err) : command->run(&arguments, &err));
    if (!ok && failure_status() == EXIT_USAGE && !strstr(err.message, "; see '"))
        say("%s; see 'hone %s --help'", err.message, command->name);
    else if (!ok)
        say_line(err.message);
    arena_free(&arguments.arena);
    return ok ? EXIT_SUCCESS : failure_status();
}

static int refuse_name(const char *name)
{
    say("'%s' is not a command; see 'hone --help'", name);
    return EXIT_USAGE;
}

static int run_help(const char *name)
{
    if (!name)
        write_overview(&TERMINAL_STYLE, stdout);
    else if (find_command(name))
        write_command_help(find_command(name), &TERMINAL_STYLE, stdout);
    else
        return refuse_name(name);
    return EXIT_SUCCESS;
}

static int run_manual(const char *folder)
{
    Error err;
    if (write_manual(folder, &err))
        return EXIT_SUCCESS;
    say_line(err.message);
    return EXIT_FAILURE;
}

/* The names that start with two underscores are for the build and for shells. */
static int run(char **argv)
{
    const char *name = argv[1];
    if (find_command(name))
        return run_command(find_command(name), argv + 1);
    if (!strcmp(name, "--help") || !strcmp(name, "-h") || !strcmp(name, "help"))
        return run_help(argv[2]);
    if (!strcmp(name, "__manual") && argv[2])
        return run_manual(argv[2]);
    if (!strcmp(name, "__complete") && argv[2])
        print_completions(argv + 2);
    else if (!strcmp(name, "--version"))
        puts("hone " HONE_VERSION);
    else
        return refuse_name(name);
    return EXIT_SUCCESS;
}

/* Otherwise a file that hone writes could get the number, and with it hone's messages. They stay
 * closed for children, and but for messages, using them still fails. */
static void reserve_closed_streams(void)
{
    for (int stream = STDIN_FILENO; stream <= STDERR_FILENO; stream++)
        if (fcntl(stream, F_GETFD) < 0)
            open(stream == STDERR_FILENO ? _PATH_DEVNULL : "/",
                 O_CLOEXEC | (stream == STDERR_FILENO ? O_WRONLY : O_PATH));
}

static void do_nothing(int signal_number)
{
    (void)signal_number;
}

int main(int argc, char **argv)
{
    reserve_closed_streams();
    set_out_of_memory_handler(die_for_want_of_memory);
    /* A file size limit then fails the write. Unlike SIG_IGN, a handler does not pass to children.
     */
    if (signal(SIGXFSZ, SIG_IGN) != SIG_IGN)
        sigaction(SIGXFSZ, &(struct sigaction){.sa_handler = do_nothing}, NULL);
    if (argc < 2)
        write_overview(&TERMINAL_STYLE, stderr);
    end_with(argc < 2 ? EXIT_USAGE : run(argv));
}
