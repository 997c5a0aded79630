#include "source/driver.h"

#include <errno.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

static void name_other_sources(Compiler *compiler, const Treatment *treatment)
{
    VEC_EACH (word, &compiler->line.words)
        if (word->role == WORD_OTHER_SOURCE &&
            !(word->language && strcmp(word->language, "c-header") == 0) &&
            (!strcmp(word->text, "-") || !access(word->text, F_OK)))
            treatment->notify(arena_printf(
                &compiler->arena, "%s passes through: hone cc reads only C, from files",
                strcmp(word->text, "-") == 0 ? "standard input" : word->text));
}

/* Like the compiler, it goes on after a file has failed. If the command links, each object takes
 * the place of its source in it. */
static int translate_all(Compiler *compiler, const Treatment *treatment)
{
    CommandLine *line = &compiler->line;
    const char *folder = line->product == MAKES_PROGRAM ? compiler->folder : NULL;
    int status = 0;
    VEC_EACH (word, &line->words) {
        if (word->role != WORD_C_SOURCE || status > EXIT_FAILURE)
            continue;
        const char *output = folder ? arena_printf(&compiler->arena, "%s/%td-%.100s.o", folder,
                                                   word - line->words.items, basename(word->text))
                                    : output_for(line, word->text, &compiler->arena);
        int own = translate(compiler, treatment, word->text, output);
        status = MAX(status, own);
        if (folder)
            *word = (CommandWord){output, .role = WORD_LINKED};
    }
    return status;
}

static int build(Compiler *compiler, const Treatment *treatment)
{
    const CommandLine *line = &compiler->line;
    int status = translate_all(compiler, treatment);
    bool has_more = line->product == MAKES_PROGRAM ? status == 0
                                                   : line->other_source_count || line->linked_count;
    if (!has_more)
        return status;
    Patterns command = command_with(line, ~(1U << WORD_C_SOURCE), &compiler->arena);
    /* Some options were for the C files alone. */
    ADD_WORDS(compiler, &command, compiler->is_clang ? "-Qunused-arguments" : NULL);
    int rest = run_compiler(compiler, command, (Pipes){0});
    return MAX(status, rest);
}

/* A signal ends hone only once the folder is gone. */
static int build_with_folder(Compiler *compiler, const Treatment *treatment)
{
    static const int ENDING[] = {SIGHUP, SIGINT, SIGQUIT, SIGTERM};
    sigset_t held, before;
    sigemptyset(&held);
    for (size_t i = 0; i < COUNT(ENDING); i++) {
        struct sigaction action;
        if (sigaction(ENDING[i], NULL, &action) == 0 && action.sa_handler != SIG_IGN)
            sigaddset(&held, ENDING[i]);
    }
    sigprocmask(SIG_BLOCK, &held, &before);
    compiler->folder = make_temporary_folder("hone-cc", &compiler->arena, compiler->err);
    compiler->is_broken = !compiler->folder;
    int status = compiler->folder ? build(compiler, treatment) : EXIT_FAILURE;
    if (compiler->folder)
        remove_temporary_folder(compiler->folder);
    sigprocmask(SIG_SETMASK, &before, NULL);
    return status;
}

bool drive_compiler(char **argv, const Treatment *treatment, int *status, Error *err)
{
    Compiler compiler = {.err = err};
    compiler.line = read_command_line(argv, &compiler.arena);
    Product product = compiler.line.product;
    if (product != MAKES_NO_CODE)
        name_other_sources(&compiler, treatment);
    if (product == MAKES_NO_CODE || !compiler.line.c_source_count) {
        execvp(*argv, argv);
        compiler.start_failure = errno;
        compiler.is_broken = !error_from_errno(err, "cannot run %s", *argv);
    } else if (check_launchers(&compiler.line, &compiler.arena, err)) {
        *status = build_with_folder(&compiler, treatment);
    } else {
        compiler.is_broken = true;
    }
    arena_free(&compiler.arena);
    errno = compiler.start_failure;
    return !compiler.is_broken;
}
