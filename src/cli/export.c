#include "formats/export.h"

#include <string.h>
#include <sys/stat.h>

#include "base/output.h"
#include "cli/commands.h"
#include "cli/files.h"
#include "cli/messages.h"

typedef struct {
    const char *name, *help;
    ExportWriter *write;
    bool is_quiet; /* whole without binaries and debug information, so their lack is no news */
} Format;

static const Format FORMATS[] = {
    {"llvm", "for clang -fprofile-sample-use", llvm_write, false},
    {"gcc", "for gcc -fauto-profile", gcc_write, false},
    {"bolt", "pre-aggregated branches, for perf2bolt --pa", bolt_write, false},
    {"order", "hot functions, for a linker's --symbol-ordering-file", order_write, false},
    {"lcov", "coverage of lines, functions and branches, for genhtml", lcov_write, false},
    {"callgrind", "counts for each instruction, line and call, for KCachegrind", callgrind_write,
     true},
    {"pprof", "for pprof and profile servers", pprof_write, false},
    {"folded", "stacks, for flame graphs", folded_write, false},
};

/* Notices wait for the outcome. If the export fails, only its cause is told. */
static struct {
    VEC(const char *) lines;
    Arena arena;
} notices;

static void hold_notice(const char *line)
{
    vec_push(&notices.arena, &notices.lines, arena_printf(&notices.arena, "%s", line));
}

static const Format *find_format(const char *name, Error *err)
{
    char names[128] = "";
    for (size_t i = 0, length = 0; i < COUNT(FORMATS); i++) {
        if (name && strcmp(name, FORMATS[i].name) == 0)
            return &FORMATS[i];
        length += (size_t)snprintf(names + length, sizeof names - length, "%s%s", i ? ", " : "",
                                   FORMATS[i].name);
    }
    if (name)
        misuse(err, "'%s' is not a format; hone writes %s", name, names);
    else
        misuse(err, "no format is named; add --format with one of %s", names);
    return NULL;
}

static bool check_patterns(const Study *study, const Patterns *patterns, Error *err)
{
    VEC_EACH (pattern, patterns) {
        bool is_matched = false;
        VEC_EACH (file, &study->source.files)
            is_matched |= patterns_match_file(&(Patterns){pattern, 1, 1}, file->path);
        VEC_EACH (module, &study->profile.modules)
            is_matched |= patterns_match_file(&(Patterns){pattern, 1, 1}, module->path);
        if (!is_matched)
            return error_set(err, "no module of the profile matches '%s'; hone report lists them",
                             *pattern);
    }
    return true;
}

static bool write_export(Study *study, const Format *format, const ExportOptions *options,
                         const char *path, Error *err)
{
    Output output;
    if (!output_open(&output, path, DEFFILEMODE, err))
        return false;
    if (study->profile.units.count && !options->modules.count && format->write != lcov_write)
        hold_notice("left out the source counts, which only --format lcov takes");
    if (!format->write(study, options, output.file, err)) {
        output_discard(&output);
        return false;
    }
    if (!output_commit(&output, err))
        return false;
    for (uint32_t i = 0; i < notices.lines.count && !format->is_quiet; i++)
        show_result("%s", notices.lines.items[i]);
    return true;
}

static bool run(const Arguments *arguments, Error *err)
{
    Study study;
    const char *path = profile_path_or_default(arguments->file), *output = arguments->output;
    const Format *format = find_format(arguments->format, err);
    if (output && strcmp(output, "-") == 0)
        output = "/dev/stdout";
    if (!format || !check_data_output(output, path, err) ||
        !study_open(&study, path, arguments->search, hold_notice, err))
        return false;
    bool ok = check_patterns(&study, &arguments->modules, err) &&
              write_export(&study, format, &(ExportOptions){arguments->modules}, output, err);
    study_close(&study);
    arena_free(&notices.arena);
    return ok;
}

static void list_formats(Choices *choices, Arena *arena)
{
    for (size_t i = 0; i < COUNT(FORMATS); i++)
        vec_push(arena, choices, (Choice){FORMATS[i].name, FORMATS[i].help});
}

static const Option OPTIONS[] = {
    {FIELD(format), "format", "FORMAT", "what to write", 'f', .list = list_formats},
    {FIELD(output), "output", "OUT", "the file to write, or - for standard output", 'o'},
    {FIELD(modules), "module", "GLOB", "only the modules with such a path or file name"},
    {FIELD(quiet), "quiet", NULL, "show no notices", 'q'},
    {0}};

const Command EXPORT_COMMAND = {
    .name = "export",
    .summary = "write a profile for a compiler or another tool",
    .usage = "hone export [PROFILE] --format FORMAT -o OUT\n",
    .description = "Writes a profile in another tool's format. PROFILE is $HONE_PROFILE or "
                   "hone.prof unless you name it.",
    .syntax = {{{"Options", OPTIONS}, {SEARCH_TITLE, SEARCH_OPTIONS}}, ONE_FILE},
    .examples = "echo 'int main(int n, char **v) { return n > 2; }' > app.c\n"
                "gcc -O2 -g app.c -o app && hone record -- ./app\n"
                "# Hand the counts to gcc's optimizer\n"
                "hone export --format gcc --module app -o app.afdo\n"
                "gcc -O2 -fauto-profile=app.afdo app.c -o app.fast\n"
                "# Write them for KCachegrind\n"
                "hone export --format callgrind -o callgrind.out\n",
    .manual = "exports.md",
    .run = run,
};
