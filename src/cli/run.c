#include <string.h>

#include "cli/commands.h"
#include "cli/files.h"
#include "cli/messages.h"
#include "cli/online.h"
#include "cli/pipeline.h"
#include "cli/target.h"
#include "cli/tool.h"
#include "online/online.h"
#include "report/numbers.h"

static void show_stats(const char *path, const Pipeline *pipeline, PassLog *log)
{
    say("optimized %s", path);
    show_pass_log(pipeline, log);
}

static void show_changed(const Patterns *paths, uint64_t code_bytes)
{
    Arena arena = {0};
    const char *names = NULL;
    VEC_EACH (path, paths)
        names = names ? arena_printf(&arena, "%s, %s", names, basename(*path)) : basename(*path);
    if (names)
        show_result("put %s of new code into %s (%s)", counted(&arena, code_bytes, "byte"),
                    counted(&arena, paths->count, "module"), names);
    else
        show_result("added no new code: no module that is hot in the profile could take any");
    arena_free(&arena);
}

static Job job_from(const Arguments *arguments)
{
    return (Job){.profile = arguments->profile,
                 .has_tool = arguments->tool,
                 .mode = arguments->tool ? PROFILE_EXACT : 0,
                 .modules = arguments->modules,
                 .functions = arguments->functions,
                 .notify = say_line,
                 .progress = show_progress,
                 .show_log = arguments->stats ? show_stats : NULL};
}

static bool run_optimized(const Arguments *arguments, Error *err)
{
    Job job = job_from(arguments);
    Pipeline pipeline;
    Outcome outcome;
    job.pipeline = &pipeline;
    job.show_changed = arguments->command ? NULL : show_changed;
    if (arguments->tool)
        return misuse(err, "give either -p PROFILE or --tool T");
    const char *option = first_given(arguments, ONLINE_OPTIONS);
    if (option)
        return misuse(err, "--%s does not go with -p PROFILE", option);
    if (arguments->functions.count || arguments->output)
        return misuse(err, "--function and -o go only with --tool");
    if (arguments->duration && arguments->command)
        return misuse(err, "with -p PROFILE, --for goes only with --pid");
    Arena arena = {0};
    Target target;
    bool ok = pipeline_from_arguments(arguments, &pipeline, err) &&
              target_from(arguments, &arena, &target, err) &&
              follow_target(&target, &job, NULL, &outcome, err);
    arena_free(&arena);
    if (ok)
        pass_on_status(outcome.status);
    return ok;
}

/* The user has heard of the tool's failure already. */
static bool watch_with_tool(const Target *target, const Job *job, Error *err)
{
    Outcome outcome;
    bool ok = follow_target(target, job, NULL, &outcome, err);
    if (ok)
        pass_on_status(outcome.status);
    else
        host_discard_result();
    if (host.has_failed)
        exit(EXIT_FAILURE);
    return ok;
}

static bool check_plain_tool(const Arguments *arguments, Error *err)
{
    const char *option = first_given(arguments, ONLINE_OPTIONS);
    if (arguments->limit || arguments->stats)
        return misuse(err, "--limit and --stats go only with -p PROFILE");
    if (!option && (arguments->passes || arguments->verify))
        option = arguments->passes ? "passes" : "verify";
    return !option ||
           misuse(err, "--%s does not go with %s, which starts no optimizer", option, host.name);
}

static bool run_tool(const Arguments *arguments, const Target *target, Error *err)
{
    const char *output = arguments->tool_output ? arguments->tool_output : arguments->output;
    Job job = job_from(arguments);
    bool optimizes;
    if (arguments->tool_output && arguments->output)
        return misuse(err, "-o is short for --tool-output; give one of them");
    if ((output && !check_data_output(output, NULL, err)) ||
        !start_tool(arguments, (HostOptions){.output = output}, err))
        return false;
    if (online_is_wanted(&optimizes, err) && (optimizes || check_plain_tool(arguments, err)))
        return optimizes ? run_online(arguments, target, job, err)
                         : watch_with_tool(target, &job, err);
    host_discard_result();
    return false;
}

static bool run(const Arguments *arguments, Error *err)
{
    if (!check_tool_options(arguments, err))
        return false;
    if (arguments->profile)
        return run_optimized(arguments, err);
    Arena arena = {0};
    Target target;
    bool ok = target_from(arguments, &arena, &target, err) && configure_online(arguments, err) &&
              (arguments->tool ? run_tool(arguments, &target, err)
                               : run_online(arguments, &target, job_from(arguments), err));
    arena_free(&arena);
    return ok;
}

static const Option OPTIONS[] = {
    {FIELD(profile), "profile", "PROFILE", "from 'hone record', or from an instrumented file", 'p'},
    {FIELD(passes), "passes", "PASS,...", "run these passes; see 'hone optimize --list-passes'",
     .list = list_passes, .is_list_long = true},
    {FIELD(limit), "limit", "N", "with -p, stop after N steps in each module, to bisect"},
    {FIELD(stats), "stats", NULL, "with -p, show what each pass changed; uses no cache"},
    {FIELD(verify), "verify", NULL, "check each function after each pass"},
    {FIELD(modules), "module", "GLOB", "only these files, by path or name"},
    {FIELD(pids), "pid", "PID,...", "attach to running processes"},
    {FIELD(duration), "for", "SECONDS", "leave after this long"},
    {FIELD(output), "output", "FILE", "the same as --tool-output", 'o'},
    {FIELD(quiet), "quiet", NULL, "say only what went wrong", 'q'},
    {0}};

const Command RUN_COMMAND = {
    .name = "run",
    .summary = "optimize a program in memory, or watch it with a tool",
    .usage = "hone run [--save PROFILE] -- COMMAND...\n"
             "hone run [--save PROFILE] --pid PID [--for SECONDS] [--restore]\n"
             "hone run -p PROFILE -- COMMAND...\n"
             "hone run -p PROFILE --pid PID [--for SECONDS]\n"
             "hone run --tool T [-o FILE] -- COMMAND...\n"
             "hone run --tool T [-o FILE] --pid PID [--for SECONDS]\n",
    .description =
        "Optimizes a program in memory while it runs, and keeps the new code if that is faster. "
        "With a profile it is optimized from its start; a profile of an earlier build is matched "
        "to the module with the same file name. A tool instruments it, or replaces parts of the "
        "optimizer. No file of the program is changed.",
    .syntax = {{{"Options", OPTIONS}, {"With no profile", ONLINE_OPTIONS}, {"Tools", TOOL_OPTIONS}},
               ONLY_COMMAND},
    .examples = "# Optimize a program while it runs, and keep what was counted\n"
                "hone run --after 0.1 --save awk.prof -- awk 'BEGIN { while (i++ < 2e8); }'\n"
                "# Optimize from the start, with a profile\n"
                "hone record -o gzip.prof -- gzip -c /bin/bash > bash.gz\n"
                "hone run -p gzip.prof -- gzip -c /bin/bash > bash.gz\n"
                "# Simulate the caches\n"
                "hone run --tool cachesim -- sort -o sorted /etc/passwd\n",
    .manual = "online.md",
    .run = run,
};
