#include "source/compiler.h"

#include <errno.h>
#include <libiberty/libiberty.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

enum { SIGNALLED = 128, MAX_TEXT_BYTES = 1 << 30 };

void add_words(Compiler *compiler, Patterns *command, const char *const *words)
{
    for (; *words; words++)
        vec_push(&compiler->arena, command, *words);
}

static void check(Compiler *compiler, bool holds)
{
    if (!holds && !compiler->is_broken)
        compiler->is_broken =
            !error_from_errno(compiler->err, "cannot run %s", compiler->line.compiler.items[0]);
}

static int memory_file(Compiler *compiler, bool is_wanted, Bytes contents, unsigned flags)
{
    if (!is_wanted)
        return INHERITED;
    int file = memfd_create("hone", flags);
    check(compiler,
          file >= 0 && pwrite(file, contents.data, contents.size, 0) == (ssize_t)contents.size);
    return file;
}

/* A NUL follows the bytes. */
static void read_back(Compiler *compiler, int file, Bytes *bytes)
{
    off_t size = file < 0 ? 0 : lseek(file, 0, SEEK_END);
    if (bytes && size > MAX_TEXT_BYTES)
        compiler->is_broken = !error_set(compiler->err, "the compiler has written more than 1 GB");
    if (bytes && !compiler->is_broken) {
        uint8_t *data = arena_reserve(&compiler->arena, size + 1, 1);
        check(compiler, pread(file, data, size, 0) == size);
        data[size] = '\0';
        *bytes = (Bytes){data, size};
    }
    if (file >= 0)
        close(file);
}

/* What came in a response file may be too long for a command. Returns the new file. */
static int move_to_response_file(Compiler *compiler, Patterns *command)
{
    uint32_t kept = compiler->line.compiler.count;
    int file = memory_file(compiler, true, (Bytes){0}, 0);
    FILE *stream = file < 0 ? NULL : fdopen(dup(file), "w");
    vec_push(&compiler->arena, command, NULL);
    check(compiler, stream && writeargv((char *const *)command->items + kept, stream) == 0 &&
                        fclose(stream) == 0);
    command->count = kept;
    vec_keep(&compiler->arena, command);
    ADD_WORDS(compiler, command, arena_printf(&compiler->arena, "@/proc/self/fd/%d", file));
    return file;
}

int run_compiler(Compiler *compiler, Patterns command, Pipes pipes)
{
    int status = 0;
    sigset_t pending;
    if (sigpending(&pending) == 0 && !sigisemptyset(&pending))
        compiler->is_broken = !error_set(compiler->err, "interrupted");
    int words = compiler->line.has_response_file ? move_to_response_file(compiler, &command) : -1;
    Streams streams = {
        memory_file(compiler, pipes.input, pipes.input ? *pipes.input : (Bytes){0}, MFD_CLOEXEC),
        memory_file(compiler, pipes.output, (Bytes){0}, MFD_CLOEXEC),
        memory_file(compiler, pipes.errors, (Bytes){0}, MFD_CLOEXEC)};
    if (!compiler->is_broken && !run_program(&command, streams, &status))
        compiler->start_failure = errno;
    check(compiler, !compiler->start_failure);
    read_back(compiler, words, NULL);
    read_back(compiler, streams.input, NULL);
    read_back(compiler, streams.output, pipes.output);
    read_back(compiler, streams.errors, pipes.errors);
    return compiler->is_broken   ? EXIT_FAILURE
           : WIFSIGNALED(status) ? SIGNALLED + WTERMSIG(status)
                                 : WEXITSTATUS(status);
}
