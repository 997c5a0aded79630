#include "cli/merge_inputs.h"

#include <dirent.h>
#include <fcntl.h>
#include <math.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cli/status.h"
#include "debug/paths.h"
#include "import/lines.h"

#define NUMBER_CHARACTERS "0123456789.eE+-"

enum { NO_WEIGHT = 0, MAX_WEIGHT = 1000000000 };

static bool parse_weight(const char *text, size_t length, uint64_t *weight, Error *err)
{
    char *end;
    double number = strtod(text, &end);
    if (end != text + length || strspn(text, " " NUMBER_CHARACTERS) < length ||
        !(number >= 1.0 / UNIT_WEIGHT && number <= MAX_WEIGHT))
        return error_set(err, "'%.*s' is not a weight; use a number from 0.000001 to 1000000000",
                         (int)length, text);
    *weight = (uint64_t)llround(number * UNIT_WEIGHT);
    return true;
}

/* "PATH" or "WEIGHT,PATH" */
static bool add_line(const char *line, MergeInputs *named, Arena *arena, Error *err)
{
    MergeInput input = {line, NO_WEIGHT};
    size_t length = strspn(line, NUMBER_CHARACTERS);
    if (line[length] == ',' && strcspn(line, "0123456789") < length) {
        if (!parse_weight(line, length, &input.weight, err))
            return false;
        input.path = line + length + 1 + strspn(line + length + 1, " \t");
    }
    if (!*input.path)
        return error_set(err, "no profile follows the weight");
    input.path = arena_printf(arena, "%s", input.path);
    vec_push(arena, named, input);
    return true;
}

static bool read_lines(int descriptor, MergeInputs *named, Arena *arena, Error *err)
{
    Lines lines = lines_open(descriptor);
    bool ok = true;
    while (ok && lines_next(&lines, err))
        ok = add_line(past_blanks(lines.text), named, arena, err) || lines_blame(&lines, err);
    ok = ok && !lines.failed;
    lines_close(&lines);
    return ok;
}

static bool read_list(const char *path, MergeInputs *named, Arena *arena, Error *err)
{
    if (strcmp(path, "-") == 0)
        return read_lines(STDIN_FILENO, named, arena, err) || error_wrap(err, "standard input");
    int descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY);
    if (descriptor < 0)
        return error_from_errno(err, "%s: cannot open", path);
    bool ok = read_lines(descriptor, named, arena, err);
    close(descriptor);
    return ok || error_wrap(err, "%s", path);
}

static bool apply_weights(const Patterns *lists, MergeInputs *named, Error *err)
{
    uint32_t count = 0;
    VEC_EACH (list, lists)
        for (const char *text = *list; text; count++) {
            size_t length = strcspn(text, ",");
            uint64_t weight = NO_WEIGHT;
            if (!parse_weight(text, length, &weight, err))
                return error_wrap(err, "--weights") || is_misuse();
            if (count < named->count && named->items[count].weight != NO_WEIGHT)
                return error_set(err, "%s has a weight in a list, and another from --weights",
                                 named->items[count].path);
            if (count < named->count)
                named->items[count].weight = weight;
            text = text[length] ? text + length + 1 : NULL;
        }
    return count == 0 || count == named->count ||
           misuse(err, "--weights needs one weight for each name: there are %u for %u", count,
                  named->count);
}

static int is_visible(const struct dirent *entry)
{
    return entry->d_name[0] != '.';
}

/* Links to folders are not followed, so there are no cycles. */
static bool add_folder(MergeInput folder, MergeInputs *inputs, Arena *arena, Error *err)
{
    struct dirent **entries;
    int count = scandir(folder.path, &entries, is_visible, alphasort);
    if (count < 0)
        return error_from_errno(err, "%s: cannot read", folder.path);
    bool ok = true;
    for (int i = 0; i < count; i++) {
        MergeInput input = {path_join(arena, folder.path, entries[i]->d_name), folder.weight};
        struct stat status;
        if (lstat(input.path, &status) == 0 && S_ISDIR(status.st_mode))
            ok = ok && add_folder(input, inputs, arena, err);
        else
            vec_push(arena, inputs, input);
        free(entries[i]);
    }
    free((void *)entries);
    return ok;
}

static bool add_named(MergeInput named, MergeInputs *inputs, Arena *arena, Error *err)
{
    if (named.weight == NO_WEIGHT)
        named.weight = UNIT_WEIGHT;
    if (!path_is_folder(named.path)) {
        vec_push(arena, inputs, named);
        return true;
    }
    uint32_t before = inputs->count;
    return add_folder(named, inputs, arena, err) &&
           (inputs->count > before || error_set(err, "%s: the folder has no files", named.path));
}

bool find_merge_inputs(const Arguments *arguments, MergeInputs *inputs, Arena *arena, Error *err)
{
    MergeInputs named = {0};
    bool ok = true;
    VEC_EACH (file, &arguments->files)
        if (strcmp(*file, "-") == 0)
            ok = ok && read_list(*file, &named, arena, err);
        else
            vec_push(arena, &named, (MergeInput){*file, NO_WEIGHT});
    VEC_EACH (list, &arguments->lists)
        ok = ok && read_list(*list, &named, arena, err);
    if (ok && named.count == 0)
        return (arguments->files.count || arguments->lists.count ? error_set : misuse)(
            err, "no profiles are named");
    ok = ok && apply_weights(&arguments->weights, &named, err);
    *inputs = (MergeInputs){0};
    VEC_EACH (input, &named)
        ok = ok && add_named(*input, inputs, arena, err);
    return ok;
}
