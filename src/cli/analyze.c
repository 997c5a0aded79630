#include <sys/stat.h>

#include "base/output.h"
#include "cli/commands.h"
#include "cli/files.h"
#include "cli/messages.h"
#include "machine/calibrate.h"
#include "machine/resize.h"
#include "report/analysis_figures.h"
#include "report/analysis_output.h"
#include "llvm/front.h"

/* A file this small, with this few functions, is listed without being asked. */
enum { DEFAULT_TOP = 15, SMALL_FILE_BYTES = 16 << 10, FEW_FUNCTIONS = 3 };

typedef struct {
    const Arguments *arguments;
    AnalysisWriter *write;
    AnalysisOptions options;
    const char *output; /* or NULL */
    Arena arena;
} Request;

#define PICTURES "cfg|deps|schedule" /* in the order of PictureKind */

static bool choose_output(Request *request, Error *err)
{
    const Arguments *arguments = request->arguments;
    bool is_picture = arguments->dot || arguments->svg;
    if (arguments->json + !!arguments->dot + !!arguments->svg + !!arguments->html > 1)
        return misuse(err, "choose one of --json, --dot, --svg and --html");
    if (arguments->html && arguments->output)
        return misuse(err, "--html names its own output, so it does not go with -o");
    if (is_picture)
        request->options.picture =
            (PictureKind)choice_index(PICTURES, arguments->dot ? arguments->dot : arguments->svg);
    if (is_picture && arguments->sweep)
        return misuse(err, "--sweep does not go with --dot or --svg");
    if (arguments->top && (is_picture || arguments->json))
        return misuse(err, "--top does not go with --json, --dot or --svg");
    if (arguments->blocks.count && (arguments->json || arguments->html ||
                                    (is_picture && request->options.picture == PICTURE_CFG)))
        return misuse(err, "--block goes only with the tables, deps and schedule");
    request->output = arguments->html ? arguments->html : arguments->output;
    request->write = arguments->json   ? write_analysis_json
                     : arguments->dot  ? write_analysis_dot
                     : arguments->svg  ? write_analysis_svg
                     : arguments->html ? write_analysis_html
                                       : write_analysis_text;
    return !arguments->top || parse_count("--top", arguments->top, &request->options.top, err);
}

static bool check_destination(const Request *request, Error *err)
{
    const Arguments *arguments = request->arguments;
    if (!request->output)
        return true;
    if (is_same_file(request->output, arguments->file))
        return error_set(err, "%s: the output would replace the input", request->output);
    if (arguments->model && is_same_file(request->output, arguments->model))
        return error_set(err, "%s: the output would replace the model", request->output);
    VEC_EACH (plugin, &arguments->plugins)
        if (is_same_file(request->output, *plugin))
            return error_set(err, "%s: the output would replace a plug-in", request->output);
    return check_data_output(request->output, arguments->profile, err);
}

static const Model *choose_model(Request *request, InputKind kind, Error *err)
{
    const Arguments *arguments = request->arguments;
    uint32_t width = 0;
    if (arguments->width && !parse_count("--width", arguments->width, &width, err))
        return NULL;
    if (arguments->width && (width == 0 || width > MAX_ISSUE_WIDTH)) {
        misuse(err, "--width needs a number from 1 to %d", MAX_ISSUE_WIDTH);
        return NULL;
    }
    const char *usual = kind == INPUT_IR ? "simple" : NULL;
    const Model *model =
        model_load(arguments->model ? arguments->model : usual, &request->arena, err);
    if (model && !(model = model_resized(model, width, arguments->units, &request->arena, err)))
        is_misuse();
    return model;
}

static bool write_output(const Request *request, const Analyzer *analyzer, Error *err)
{
    if (!request->output)
        return request->write(analyzer, &request->options, stdout, err);
    Output output = {0};
    bool ok = output_open(&output, request->output, DEFFILEMODE, err) &&
              request->write(analyzer, &request->options, output.file, err) &&
              output_commit(&output, err);
    output_discard(&output);
    return ok;
}

static bool analyze_with(Request *request, const Model *model, Front *front, Error *err)
{
    const Arguments *arguments = request->arguments;
    Resources swept = *model_resources(model);
    swept.unit_count = arguments->units ? swept.unit_count : 0;
    Analyzer analyzer = {.path = arguments->file,
                         .model = model,
                         .front = front,
                         .sweep = arguments->sweep ? &swept : NULL,
                         .has_passes = arguments->passes != NULL};
    if (front->notice)
        say_line(front->notice);
    if (!run_plugins(&arguments->plugins, &analyzer, &request->arena, err) ||
        !write_output(request, &analyzer, err))
        return false;
    if (request->write != write_analysis_text && request->write != write_analysis_json)
        print_plugin_output(&analyzer.plugins, stderr);
    return true;
}

static bool analyze_file(Request *request, Error *err)
{
    const Arguments *arguments = request->arguments;
    InputKind kind;
    uint64_t size;
    if (!find_input_kind(arguments->file, &kind, &size, err))
        return false;
    bool is_small = size <= SMALL_FILE_BYTES;
    bool is_chosen = arguments->functions.count || arguments->blocks.count;
    FrontOptions options = {
        .path = arguments->file,
        .model = choose_model(request, kind, err),
        .profile = arguments->profile,
        .passes = arguments->passes,
        .patterns = arguments->functions.items,
        .pattern_count = arguments->functions.count,
        .wants_texts = request->write != write_analysis_text || is_chosen || is_small ||
                       arguments->plugins.count,
    };
    FrontOpener *opener = kind == INPUT_IR ? llvm_front : machine_code_front;
    Front *front = options.model ? open_front(opener, &options, err) : NULL;
    if (!front)
        return false;
    request->options.lists_blocks =
        is_chosen || (is_small && front->function_count <= FEW_FUNCTIONS);
    bool ok = analyze_with(request, options.model, front, err);
    front->close(front);
    return ok;
}

static const Option OPTIONS[] = {
    {FIELD(output), "output", "FILE", "write there, not to standard output", 'o'},
    {FIELD(calibrate), "calibrate", NULL,
     "measure this processor, and make that the model for machine code"},
    {0}};

static const Option ANALYSIS_OPTIONS[] = {
    {FIELD(functions), "function", "GLOB", "only these functions, with each block listed"},
    {FIELD(blocks), "block", "GLOB", "list or draw only these blocks"},
    {FIELD(profile), "profile", "PROFILE", "take branch probabilities and calls from a profile",
     'p'},
    {FIELD(model), "model", "MODEL",
     "by default this processor, or for IR simple; a file, or a shipped model",
     .list = list_models},
    {FIELD(width), "width", "N", "issue N instructions a cycle, not the model's number"},
    {FIELD(units), "units", "LIST", "other numbers of units, such as alu=2,mem=1; or any"},
    {FIELD(sweep), "sweep", NULL, "try each width, and say where a wider machine stops paying"},
    {FIELD(passes), "passes", "PIPELINE", "for IR: run LLVM's passes first, such as 'default<O2>'"},
    {FIELD(plugins), "plugin", "FILE", "run your own analysis too: a .c or .so file"},
    {FIELD(json), "json", NULL, "write all results as JSON"},
    {FIELD(dot), "dot", "cfg|deps", "write a graph for Graphviz"},
    {FIELD(svg), "svg", PICTURES, "write a picture"},
    {FIELD(html), "html", "OUT", "write one web page with the tables and the pictures"},
    {FIELD(top), "top", "N", "how many rows to show in each table (15)", 'n'},
    {0}};

static bool run_calibration(const Arguments *arguments, Error *err)
{
    if (arguments->file || first_given(arguments, ANALYSIS_OPTIONS))
        return misuse(err, "--calibrate takes no file, and no option but -o");
    Arena arena = {0};
    const char *path = calibrate(arguments->output, &arena, err);
    if (path)
        say_line(arena_printf(&arena, "wrote %s, %s", path,
                              arguments->output ? "for use with --model"
                                                : "which is now the model for machine code"));
    arena_free(&arena);
    return path != NULL;
}

static bool run(const Arguments *arguments, Error *err)
{
    if (arguments->calibrate)
        return run_calibration(arguments, err);
    if (!arguments->file)
        return misuse(err, "no file is named");
    Request request = {arguments, .options = {arguments->blocks, .top = DEFAULT_TOP}};
    bool ok = choose_output(&request, err) && check_destination(&request, err) &&
              analyze_file(&request, err);
    arena_free(&request.arena);
    return ok;
}

const Command ANALYZE_COMMAND = {
    .name = "analyze",
    .summary = "show the parallelism in code, and what limits it",
    .usage = "hone analyze FILE [--function GLOB] [-p PROFILE] [--model MODEL]\n"
             "             [--json | --dot KIND | --svg KIND | --html OUT]\n"
             "hone analyze --calibrate [-o MODEL]\n",
    .description =
        "Shows how much instruction-level parallelism the code in an ELF file or in LLVM IR has, "
        "and what limits it: schedules of blocks, bottlenecks of loops, and frequencies. Reading "
        "IR needs LLVM 22.",
    .syntax = {{{"Options", OPTIONS}, {"Analysis", ANALYSIS_OPTIONS}}, ONE_FILE},
    .examples = "# What limits the loops that really run\n"
                "hone record -- /bin/gzip -c /bin/bash > bash.gz\n"
                "hone analyze /bin/gzip -p hone.prof\n"
                "# Whether a wider machine would pay\n"
                "hone analyze /bin/gzip --model skylake --sweep\n"
                "# One function's control flow, as a picture\n"
                "hone analyze /bin/bash --function xmalloc --svg cfg -o xmalloc.svg\n",
    .manual = "analyze.md",
    .run = run,
};
