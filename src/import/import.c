/* import.c - recognizes the form, has it read, and makes the counts a profile. */
#include "import/import.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/prefixes.h"
#include "import/edge_counts.h"
#include "import/importer.h"

enum { MAGIC_BYTES = 8, MAX_JUDGED_BYTES = 16384 };

typedef bool TextReader(Importer *importer, Lines *lines, Error *err);

static const struct {
    const char *name;
    TextReader *read;
} FORMATS[] = {{"perf", read_perf_text},
               {"fdata", read_fdata},
               {"preagg", read_preaggregated},
               {"plain", read_plain}};

static bool find_reader(const char *format, TextReader **reader, Error *err)
{
    for (size_t i = 0; format && i < COUNT(FORMATS); i++)
        if (!strcmp(format, FORMATS[i].name))
            *reader = FORMATS[i].read;
    return !format || *reader ||
           error_set(err, "'%s' is not a format; hone imports perf, fdata, preagg and plain",
                     format);
}

static bool is_one_of(const char *word, const char *letters)
{
    return word[0] && !word[1] && strchr(letters, word[0]);
}

static void cut_comment(char *line)
{
    char *mark = line + 1;
    while (*mark && !(*mark == '#' && is_blank(mark[-1])))
        mark++;
    *mark = '\0';
}

/* A line of perf's can start with any command's name, but then its time or event has a colon. */
static TextReader *recognize(const char *line)
{
    char copy[MAX_JUDGED_BYTES], *rest = copy;
    snprintf(copy, sizeof copy, "%s", line);
    cut_comment(copy);
    bool has_colon = strstr(copy, ": ") || copy[strlen(copy) - 1] == ':';
    const char *first = take_word(&rest), *second = take_word(&rest), *third = take_word(&rest),
               *fourth = take_word(&rest);
    if (!strcmp(first, "no_lbr") || !strcmp(first, "boltedcollection") ||
        (is_one_of(first, "012345") && is_one_of(fourth, "012345")))
        return read_fdata;
    if (!strcmp(first, "module") && (!has_colon || *second == '/' || *second == '.'))
        return read_plain;
    if (has_colon || strspn(line, " ") >= 8)
        return read_perf_text;
    if (*third && (!strcmp(first, "sample") || !strcmp(first, "branch") || !strcmp(first, "range")))
        return read_plain;
    return is_one_of(first, "BFfrTRSE") && *second ? read_preaggregated : read_perf_text;
}

static bool refuse_other_files(Bytes start, Error *err)
{
    static const char *const kinds[][2] = {
        {"\xff\xfe", "is in UTF-16; convert it with iconv -f UTF-16 -t UTF-8"},
        {"\xfe\xff", "is in UTF-16; convert it with iconv -f UTF-16 -t UTF-8"},
        {"\x1f\x8b", "is compressed; pipe it from zcat to 'hone import -'"},
        {"\x28\xb5\x2f\xfd", "is compressed; pipe it from zstdcat to 'hone import -'"},
        {ELFMAG, "is a binary, not a profiler's data; a binary goes after --binary"},
        {"HONEPROF", "is already a hone profile, which the other commands take as it is"},
        {"---\r\n", "is YAML, which hone does not import; have perf2bolt write an .fdata file"},
        {"---\n", "is YAML, which hone does not import; have perf2bolt write an .fdata file"}};
    for (size_t i = 0; i < COUNT(kinds); i++)
        if (bytes_start_with(start, kinds[i][0]))
            return error_set(err, "%s", kinds[i][1]);
    return true;
}

/* perf seeks in its data and reads it more than once, so what came down a pipe needs a file. */
static bool read_piped_perf_data(Importer *importer, Lines *lines, Error *err)
{
    FILE *copy = tmpfile();
    if (!copy)
        return error_from_errno(err, "cannot make a temporary file");
    Bytes waiting;
    bool ok;
    while ((ok = lines_peek(lines, 1, &waiting, err)) && waiting.size &&
           fwrite(waiting.data, waiting.size, 1, copy))
        lines_skip_waiting(lines);
    if (ok && (fflush(copy) != 0 || ferror(copy)))
        ok = error_from_errno(err, "cannot write a temporary file");
    ok = ok && read_perf_data(
                   importer, arena_printf(&importer->arena, "/proc/self/fd/%d", fileno(copy)), err);
    fclose(copy);
    return ok;
}

static bool read_contents(Importer *importer, Lines *lines, TextReader *reader, Error *err)
{
    const char *path = importer->options->path;
    struct stat status = {0};
    Bytes start;
    fstat(lines->descriptor, &status);
    if (S_ISDIR(status.st_mode)) /* as from perf record --threads */
        return faccessat(lines->descriptor, "data", F_OK, 0) == 0
                   ? read_perf_data(importer, path, err)
                   : error_set(err, "is a folder, and not one that perf recorded");
    if (!lines_peek(lines, MAGIC_BYTES, &start, err) || !refuse_other_files(start, err))
        return false;
    if (bytes_start_with(start, "PERFILE2") && (!reader || reader == read_perf_text))
        return S_ISREG(status.st_mode) && strcmp(path, "-") != 0 && !starts_with(path, "/dev/")
                   ? read_perf_data(importer, path, err)
                   : read_piped_perf_data(importer, lines, err);
    if (!lines_next(lines, err))
        return !lines->failed && error_set(err, "is empty, or has only comments");
    lines_repeat(lines);
    reader = reader ? reader : recognize(lines->text);
    if (importer->options->events.count && reader != read_perf_text && reader != read_preaggregated)
        return error_set(err, "this form has no events to choose from; leave out --event");
    return reader(importer, lines, err);
}

static bool read_input(Importer *importer, TextReader *reader, Error *err)
{
    const char *path = importer->options->path;
    int descriptor = strcmp(path, "-") ? open(path, O_RDONLY | O_CLOEXEC) : dup(STDIN_FILENO);
    if (descriptor < 0)
        return error_from_errno(err, "cannot open");
    Lines lines = lines_open(descriptor);
    bool ok = read_contents(importer, &lines, reader, err);
    lines_close(&lines);
    close(descriptor);
    return ok;
}

static void drop_module(Profile *profile, const ProfileModule *module)
{
    uint32_t number = (uint32_t)(module - profile->modules.items);
    VEC_EACH (frame, &profile->frames) {
        if (frame->module == number)
            *frame = (ProfileFrame){frame->caller, NO_INDEX, 0, frame->count};
        frame->module -= frame->module != NO_INDEX && frame->module > number;
    }
    for (profile->modules.count--; number < profile->modules.count; number++)
        profile->modules.items[number] = profile->modules.items[number + 1];
}

/* Text has no build ids, but its symbols can tell that a file is not the one that ran. */
static void drop_changed_modules(Importer *importer, Profile *profile)
{
    VEC_EACH (each, &importer->binaries) {
        const Binary *binary = *each;
        if (binary->disagreeing <= binary->agreeing || binary->build_id.size)
            continue;
        importer_notice(importer,
                        "%s: has changed since the recording: its symbols lie elsewhere; "
                        "name the file that ran with --binary",
                        binary->file->path);
        const ProfileModule *module = profile_find_module(profile, binary->file->identity);
        if (module)
            drop_module(profile, module);
    }
}

/* Branches with no samples beside them are counts of edges. */
static bool draw_graphs(Importer *importer, Profile *profile, Error *err)
{
    if (importer->edges.count) {
        ProfileModule module = {.path = only_binary(importer)->file->path};
        vec_push(&importer->arena, &module.functions,
                 (ProfileFunction){.branches = importer->edges});
        vec_push(&profile->arena, &profile->modules, module);
    }
    VEC_EACH (module, &profile->modules)
        if (!profile->frames.count && !count_graphs(importer, module, &profile->arena, err))
            return false;
    return true;
}

/* The notices say why. */
static bool fail_as_empty(const Importer *importer, Error *err)
{
    const Patterns *notices = &importer->notices;
    if (notices->count > 1)
        return error_set(err, "nothing could be imported: %s; also, %s", notices->items[0],
                         vec_last(notices));
    return notices->count ? error_set(err, "nothing could be imported: %s", notices->items[0])
                          : error_set(err, "has no samples or branches in any binary's code");
}

static bool finish(Importer *importer, Error *err)
{
    Profile *profile = &importer->collector.tally.profile;
    tally_complete(&importer->collector.tally);
    drop_changed_modules(importer, profile);
    if (!draw_graphs(importer, profile, err))
        return false;
    VEC_EACH (given, &importer->given)
        if (!given->is_used)
            importer_notice(importer, "--binary %s has the name or build id of no sampled file",
                            given->binary->path);
    if (!profile->modules.count)
        return fail_as_empty(importer, err);
    VEC_EACH (notice, &importer->notices)
        importer->options->notify(*notice);
    return true;
}

bool import_profile(const ImportOptions *options, Profile *profile, Error *err)
{
    Importer importer = {0};
    TextReader *reader = NULL;
    bool ok = find_reader(options->format, &reader, err) && importer_open(&importer, options, err);
    if (ok && !(read_input(&importer, reader, err) && finish(&importer, err)))
        ok = error_wrap(err, "%s", strcmp(options->path, "-") ? options->path : "standard input");
    if (ok) {
        *profile = importer.collector.tally.profile;
        importer.collector.tally.profile = (Profile){0};
    }
    importer_close(&importer);
    return ok;
}
