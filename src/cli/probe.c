#include <string.h>
#include <sys/stat.h>

#include "analyze/prediction.h"
#include "base/output.h"
#include "cli/commands.h"
#include "cli/files.h"
#include "cli/live_table.h"
#include "cli/messages.h"
#include "cli/target.h"
#include "debug/paths.h"
#include "host/host.h"
#include "probe/metrics.h"
#include "report/probe_output.h"

static bool open_output(Output *output, const char *path, Error *err)
{
    return !path ||
           (check_data_output(path, NULL, err) && output_open(output, path, DEFFILEMODE, err));
}

/* ---- Listing ---- */

static bool fill_list(const Arguments *arguments, ProbeList *list, Error *err)
{
    Target target;
    if (arguments->file)
        return list_file(list, arguments->file, err);
    if (!target_from(arguments, &list->arena, &target, err))
        return false;
    VEC_EACH (pid, &target.pids)
        if (!list_process(list, (pid_t)*pid, err))
            return false;
    return true;
}

/* That a file has no sites is an answer. */
static bool check_list(const Arguments *arguments, ProbeList *list, Error *err)
{
    SelectorSet idle = idle_selectors(&list->selectors, &list->modules);
    const char *obstacles = describe_obstacles(~idle, &list->modules, &list->arena);
    if (idle && arguments->at.count)
        return explain_idle(&list->selectors, idle, &list->modules, err);
    if (idle)
        show_result("found no sites; --at lists functions, loops and lines");
    if (obstacles)
        say("%s", obstacles);
    return true;
}

static bool run_list(const Arguments *arguments, Error *err)
{
    ProbeList list;
    Output output = {0};
    if (arguments->command || !arguments->file == !arguments->pids.count)
        return misuse(err, "--list needs either a FILE or --pid PID");
    if (arguments->metrics.count || arguments->inside.count || arguments->trace ||
        arguments->duration || arguments->model)
        return misuse(err, "--metric, --model, --inside, --trace and --for do not go with --list");
    bool ok = list_begin(&list, &arguments->at, err) && fill_list(arguments, &list, err) &&
              check_list(arguments, &list, err) && open_output(&output, arguments->output, err);
    if (ok)
        (arguments->json ? write_probe_list_json
                         : write_probe_list)(&list, output.file ? output.file : stdout);
    arena_free(&list.arena);
    return ok && (!output.file || output_commit(&output, err));
}

/* ---- Measuring ---- */

typedef struct {
    const Arguments *arguments;
    Target target;
    Job job;
    Output result, trace_file;
    Trace trace;
    Arena arena;
} Probing;

/* Such as the script that an interpreter runs. */
static bool spares_command(const char *path, char **command, Error *err)
{
    for (char **word = command; path && word && *word; word++)
        if (is_same_file(path, *word) && path_is_file(path))
            return error_set(err, "%s: the output would replace a file that the command names",
                             path);
    return true;
}

/* Neither has to exist yet. */
static bool have_one_target(const Output *a, const Output *b, Arena *arena)
{
    if (!a->target || !b->target)
        return false;
    const char *first = basename(a->target), *second = basename(b->target);
    return strcmp(first, second) == 0 &&
           is_same_file(arena_printf(arena, "%.*s.", (int)(first - a->target), a->target),
                        arena_printf(arena, "%.*s.", (int)(second - b->target), b->target));
}

static bool open_outputs(Probing *probing, Error *err)
{
    const Arguments *arguments = probing->arguments;
    return open_output(&probing->result, arguments->output, err) &&
           open_output(&probing->trace_file, arguments->trace, err) &&
           spares_command(arguments->output, arguments->command, err) &&
           spares_command(arguments->trace, arguments->command, err) &&
           (!have_one_target(&probing->result, &probing->trace_file, &probing->arena) ||
            misuse(err, "-o and --trace need two different files"));
}

static bool choose_predictor(Probing *probing, Predictor *predictor, Error *err)
{
    const Arguments *arguments = probing->arguments;
    if (!probe_needs_predictor(&arguments->metrics))
        return !arguments->model || misuse(err, "--model goes only with --metric predicted_cycles");
    const Model *model = model_load(arguments->model, &probing->arena, err);
    if (model)
        *predictor = predictor_for(model);
    return model != NULL;
}

static Patterns table_lines(ScreenArea area, Arena *arena)
{
    ProbeResult result = probe_result(arena);
    return probe_table_lines(&result, &area, arena);
}

static void show_live_table(bool is_shown)
{
    show_at_foot(table_lines, is_shown);
}

static bool prepare(Probing *probing, Error *err)
{
    const Arguments *arguments = probing->arguments;
    ProbeOptions options = {arguments->at, arguments->inside, arguments->metrics,
                            .program = arguments->command ? arguments->command[0] : NULL};
    if (!target_from(arguments, &probing->arena, &probing->target, err) ||
        !choose_predictor(probing, &options.predictor, err) || !open_outputs(probing, err))
        return false;
    probing->trace.out = probing->trace_file.file;
    if (arguments->trace)
        options.sink = trace_sink(&probing->trace);
    if (!arguments->quiet && terminal_can_move_cursor())
        probing->job.client.show = show_live_table;
    return probe_start(&options, &probing->job, err);
}

static bool write_results(Probing *probing, Error *err)
{
    ProbeResult result = probe_result(&probing->arena);
    FILE *out = probing->result.file ? probing->result.file : stderr;
    if (!result.rows.count) /* which probe_check explains */
        return true;
    if (out == stderr && probing->job.client.show)
        fputc('\n', out); /* The line may hold a ^C, or the program's last words. */
    if (probing->arguments->json) {
        write_probe_json(&result, out);
    } else {
        Patterns lines = probe_table_lines(&result, NULL, &probing->arena);
        VEC_EACH (line, &lines)
            fprintf(out, "%s\n", *line);
    }
    if (probing->trace.out)
        trace_finish(&probing->trace);
    return (!probing->result.file || output_commit(&probing->result, err)) &&
           (!probing->trace.out || output_commit(&probing->trace_file, err));
}

/* The command's failure counts before hone's. */
static bool run_probes(const Arguments *arguments, Error *err)
{
    Probing probing = {arguments, .job = {.notify = say_line, .progress = show_progress}};
    Outcome outcome;
    bool is_prepared = prepare(&probing, err);
    bool has_run = is_prepared && follow_target(&probing.target, &probing.job, NULL, &outcome, err);
    bool ok = has_run && !host.has_failed && write_results(&probing, err) && probe_check(err);
    output_discard(&probing.result);
    output_discard(&probing.trace_file);
    arena_free(&probing.arena);
    if (!has_run && is_prepared && host.has_failed) /* which the user has heard of */
        exit(EXIT_FAILURE);
    if (!has_run)
        return false;
    if (!ok && !host.has_failed)
        say("%s", err->message);
    pass_on_status(outcome.status);
    if (!ok)
        exit(EXIT_FAILURE);
    return true;
}

static bool check_names(const Arguments *arguments, Error *err)
{
    Arena arena = {0};
    Selectors selectors;
    bool ok = selectors_parse(&selectors, &arguments->at, &arguments->inside, &arena, err) &&
              metrics_are_known(&arguments->metrics, &arena, err);
    arena_free(&arena);
    return ok || is_misuse();
}

static bool run(const Arguments *arguments, Error *err)
{
    return check_names(arguments, err) && (arguments->list ? run_list : run_probes)(arguments, err);
}

static void list_metrics(Choices *choices, Arena *arena)
{
    add_choices(choices, metric_names(), arena);
}

static const Option OPTIONS[] = {
    {FIELD(at), "at", "PATTERN", "what to measure; all sites by default"},
    {FIELD(metrics), "metric", "M,...", "what to read there, by default the first of these",
     .list = list_metrics},
    {FIELD(model), "model", "MODEL", "what predicts cycles; a file, or a shipped model",
     .list = list_models},
    {FIELD(inside), "inside", "PATTERN", "only while the thread is in one of these"},
    {FIELD(json), "json", NULL, "write JSON instead of the table"},
    {FIELD(trace), "trace", "FILE", "also write each event, for Perfetto"},
    {FIELD(output), "output", "FILE", "where the table or JSON goes, instead of stderr", 'o'},
    {FIELD(pids), "pid", "PID,...", "attach to running processes"},
    {FIELD(duration), "for", "SECONDS", "end after this long"},
    {FIELD(list), "list", NULL, "only show the sites, or what --at selects"},
    {FIELD(quiet), "quiet", NULL, "show no live table", 'q'},
    {0}};

static const Choice PATTERNS[] = {
    {"NAME", "sites and functions, such as 'render.*' or libz:inflate"},
    {"site:NAME", "only sites"},
    {"function:NAME", "only functions: a symbol, a demangled name or fn_ADDRESS"},
    {"loops:NAME", "each loop of those functions"},
    {"FILE:LINE[-LINE]", "source lines, by the debug information"},
    {0}};

const Command PROBE_COMMAND = {
    .name = "probe",
    .summary = "time marks, functions, loops or lines from outside",
    .usage = "hone probe [--at PATTERN] [--metric M] -- COMMAND...\n"
             "hone probe [--at PATTERN] [--metric M] --pid PID [--for SECONDS]\n"
             "hone probe --list [--at PATTERN] FILE | --pid PID\n",
    .description =
        "Measures the sites of in-source marks, or any functions, loops and lines, in all of a "
        "program's threads, processes and libraries. A terminal shows the table while it runs.\n"
        "Patterns take *, ? and [a-z], and each may have MODULE: in front of its name.",
    .syntax = {{{"Options", OPTIONS}}, FILE_AND_COMMAND},
    .terms_title = "Patterns",
    .terms = PATTERNS,
    .examples = "# Time each call of malloc and free\n"
                "hone probe --at libc:malloc --at libc:free -- ls /\n"
                "# Count page faults too, and keep each call for Perfetto\n"
                "hone probe --at libc:malloc --metric wall_ns,page_faults \\\n"
                "    --trace trace.json -- ls /\n"
                "# See what a pattern selects\n"
                "hone probe --list --at 'function:xmalloc*' /bin/bash\n",
    .manual = "probe.md",
    .run = run,
};
