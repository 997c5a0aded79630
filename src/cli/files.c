#include "cli/files.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/output.h"
#include "cli/status.h"
#include "debug/paths.h"

bool open_input(Module *module, const char *path, Error *err)
{
    if (!module_open(module, path, err))
        return false;
    if (!module->made_by_hone)
        return true;
    const char *hint = module->was_converted ? ", which 'hone optimize --marks' also converts" : "";
    module_close(module);
    return error_set(err, "%s: already rewritten by hone; start from the original file%s", path,
                     hint);
}

bool is_same_file(const char *a, const char *b)
{
    struct stat first, second;
    return stat(a, &first) == 0 && stat(b, &second) == 0 && first.st_dev == second.st_dev &&
           first.st_ino == second.st_ino;
}

bool check_output(const char *path, const char *profile, Error *err)
{
    if (!path)
        return misuse(err, "no output is named; add -o OUT");
    if (profile && is_same_file(path, profile))
        return error_set(err, "%s: the output would replace the profile", path);
    return output_check(path, err);
}

/* "binary", "script" or NULL. */
static const char *kind_of_program(const char *path)
{
    int descriptor = path_is_file(path) ? open(path, O_RDONLY | O_CLOEXEC) : -1;
    if (descriptor < 0)
        return NULL;
    char start[sizeof "#!"] = "";
    bool is_script = read(descriptor, start, sizeof start - 1) > 0 && strcmp(start, "#!") == 0;
    const char *kind = is_script ? "script" : file_is_elf(descriptor) ? "binary" : NULL;
    close(descriptor);
    return kind;
}

bool check_data_output(const char *path, const char *profile, Error *err)
{
    if (!check_output(path, profile, err))
        return false;
    const char *kind = kind_of_program(path);
    return !kind || error_set(err, "%s: the output would replace a %s", path, kind);
}
