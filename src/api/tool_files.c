#include "api/tool_files.h"

#include <errno.h>
#include <fcntl.h>
#include <paths.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "api/shipped_tools.h"
#include "base/input.h"
#include "base/programs.h"

enum { MAX_TOOL_FILE_BYTES = 1 << 30 };

const char *shipped_tool_names(void)
{
    return shipped_tool_list;
}

static bool read_object(const char *path, Arena *arena, Bytes *object, Error *err)
{
    return read_file(path, MAX_TOOL_FILE_BYTES, arena, object) ||
           (errno == EFBIG ? error_set(err, "it is larger than %d MB", MAX_TOOL_FILE_BYTES >> 20)
                           : error_from_errno(err, "cannot read it"));
}

static bool write_file(const char *path, Bytes contents, Error *err)
{
    FILE *file = fopen(path, "we");
    bool is_written = file && fwrite(contents.data, contents.size, 1, file) == 1;
    return (file && fclose(file) == 0 && is_written) || error_from_errno(err, "%s", path);
}

static bool write_headers(const char *folder, Arena *arena, Error *err)
{
    mkdir(arena_printf(arena, "%s/hone", folder), S_IRWXU);
    return write_file(arena_printf(arena, "%s/hone/hone.h", folder),
                      (Bytes){tool_header, tool_header_size}, err) &&
           write_file(arena_printf(arena, "%s/hone/analysis.h", folder),
                      (Bytes){analysis_header, analysis_header_size}, err);
}

static void add_words(Patterns *words, const char *text, Arena *arena)
{
    char *rest = arena_printf(arena, "%s", text ? text : "");
    for (char *word; (word = strsep(&rest, " \t\n"));)
        if (*word)
            vec_push(arena, words, word);
}

/* No name of a folder gets into the object, so that the same source hits the same cache. */
static Patterns compiler_command(const char *source, const char *folder, const char *object,
                                 Arena *arena)
{
    Patterns words = {0};
    add_words(&words, getenv("CC"), arena);
    if (words.count == 0)
        add_words(&words, "cc", arena);
    add_words(&words, tool_compiler_flags, arena);
    char *here = get_current_dir_name();
    if (here && strcmp(here, "/") != 0)
        vec_push(arena, &words, arena_printf(arena, "-fdebug-prefix-map=%s=.", here));
    free(here);
    vec_push(arena, &words, arena_printf(arena, "-ffile-prefix-map=%s=include", folder));
    vec_push(arena, &words, arena_printf(arena, "-I%s", folder));
    vec_push(arena, &words, arena_printf(arena, "-o%s", object));
    vec_push(arena, &words, arena_printf(arena, "%s%s", strchr("-@", *source) ? "./" : "", source));
    add_words(&words, "-g", arena);
    const char *no_colour = getenv("NO_COLOR"); /* which gcc does not heed */
    if (no_colour && *no_colour)
        add_words(&words, "-fdiagnostics-color=never", arena);
    add_words(&words, getenv("HONE_TOOL_FLAGS"), arena);
    add_words(&words, "-lm", arena);
    return words;
}

/* The program's stdin and stdout are not the compiler's to use. */
static bool run_compiler(Patterns command, Error *err)
{
    int status, nothing = open(_PATH_DEVNULL, O_RDONLY | O_CLOEXEC);
    bool ok = run_program(&command, (Streams){nothing, STDERR_FILENO, INHERITED}, &status) ||
              error_set(err, "cannot run the compiler %s: %s; $CC names another", command.items[0],
                        strerror(errno));
    close(nothing);
    return ok && (status == 0 || error_set(err, "%s could not compile it", command.items[0]));
}

bool compile_tool(const char *source, Arena *arena, Bytes *object, Error *err)
{
    const char *folder = make_temporary_folder("hone-tool", arena, err);
    if (!folder)
        return false;
    const char *path = arena_printf(arena, "%s/tool.so", folder);
    bool ok = write_headers(folder, arena, err) &&
              run_compiler(compiler_command(source, folder, path, arena), err) &&
              read_object(path, arena, object, err);
    remove_temporary_folder(folder);
    return ok;
}

bool is_tool_source(const char *path)
{
    const char *suffix = strrchr(path, '.');
    return suffix && strcmp(suffix, ".c") == 0;
}

static bool find_tool_file(const char *path, Arena *arena, Bytes *object, Error *err)
{
    struct stat status;
    if (stat(path, &status) != 0)
        return errno == ENOENT
                   ? error_set(err, "there is no such file or shipped tool; those are %s",
                               shipped_tool_list)
                   : error_from_errno(err, "cannot read it");
    if (!S_ISREG(status.st_mode))
        return error_set(err, "it is not a regular file");
    return is_tool_source(path) ? compile_tool(path, arena, object, err)
                                : read_object(path, arena, object, err);
}

static const ShippedTool *shipped_tool(const char *name)
{
    const ShippedTool *tool = shipped_tools;
    while (tool->name && strcmp(name, tool->name) != 0)
        tool++;
    return tool->name ? tool : NULL;
}

bool is_shipped_tool(const char *name)
{
    return shipped_tool(name) != NULL;
}

bool find_tool(const char *name, Arena *arena, Bytes *object, Error *err)
{
    const ShippedTool *tool = shipped_tool(name);
    if (tool) {
        *object = (Bytes){tool->object, *tool->size};
        return true;
    }
    return find_tool_file(name, arena, object, err) || error_wrap(err, "tool %s", name);
}
