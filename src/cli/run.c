#include "cli/commands.h"
#include "cli/files.h"
#include "cli/messages.h"
#include "cli/pipeline.h"
#include "cli/target.h"
#include "cli/tool.h"

static void show_stats(const char *path, const Pipeline *pipeline, PassLog *log)
{
    say("optimized %s", path);
    show_pass_log(pipeline, log);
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
    if (!arguments->profile || (!arguments->command && !arguments->pids.count) || arguments->file)
        return error_set(err, "give -p PROFILE or --tool T, and -- COMMAND; see 'hone run --help'");
    if (arguments->functions.count || arguments->output)
        return error_set(err, "--function and -o go only with --tool");
    if (arguments->duration && arguments->command)
        return error_set(err, "--for goes only with --tool or --pid");
    Arena arena = {0};
    Target target;
    bool ok = pipeline_from_arguments(arguments, &pipeline, err) &&
              target_from(arguments, &arena, &target, err) &&
              watch_target(&target, &job, NULL, &outcome, err);
    arena_free(&arena);
    if (ok)
        pass_on_status(outcome.status);
    return ok;
}

/* The user has heard of the tool's failure already. */
static bool watch_with_tool(const Target *target, const Job *job, Error *err)
{
    Outcome outcome;
    bool ok = watch_target(target, job, NULL, &outcome, err);
    if (ok)
        pass_on_status(outcome.status);
    else
        host_discard_result();
    if (host.has_failed)
        exit(EXIT_FAILURE);
    return ok;
}

static bool run_tool(const Arguments *arguments, Error *err)
{
    const char *output = arguments->tool_output ? arguments->tool_output : arguments->output;
    Job job = job_from(arguments);
    Arena arena = {0};
    Target target;
    if (arguments->profile)
        return error_set(err, "give either -p PROFILE or --tool T");
    if (arguments->passes || arguments->limit || arguments->stats || arguments->verify)
        return error_set(err, "--passes, --limit, --stats and --verify go only with -p PROFILE");
    if (arguments->tool_output && arguments->output)
        return error_set(err, "-o is short for --tool-output; give one of them");
    bool ok = target_from(arguments, &arena, &target, err) &&
              (!output || check_data_output(output, NULL, err)) &&
              start_tool(arguments, (HostOptions){.output = output}, err) &&
              watch_with_tool(&target, &job, err);
    arena_free(&arena);
    return ok;
}

static bool run(const Arguments *arguments, Error *err)
{
    return check_tool_options(arguments, err) &&
           (arguments->tool ? run_tool : run_optimized)(arguments, err);
}

const Command RUN_COMMAND = {
    .name = "run",
    .usage = "  hone run -p PROFILE -- COMMAND...\n"
             "  hone run -p PROFILE --pid PID [--for SECONDS]\n"
             "  hone run --tool T [-o FILE] -- COMMAND...\n"
             "  hone run --tool T [-o FILE] --pid PID [--for SECONDS]\n",
    .description =
        "Runs a command with the profile's hot modules optimized in memory, or under a tool, in "
        "all\n"
        "its processes. No file of the program is changed. A profile of an earlier build is "
        "matched\n"
        "to the module with the same file name, and hone says how much of it was kept.\n\n"
        "  -p, --profile PROFILE      from 'hone record', or from an instrumented file\n"
        "      --passes LIST          run these passes; see 'hone optimize --list-passes'\n"
        "      --limit N              stop after N steps in each module, to bisect\n"
        "      --stats                show what each pass changed; does not use the cache\n"
        "      --verify               check each function after each pass\n"
        "      --module PATTERN       only these files, by path or name; may be "
        "repeated\n" TOOL_HELP "  -o FILE                    the same as --tool-output\n"
        "      --function PATTERN     show the tool only these functions; may be repeated\n"
        "      --pid PID[,PID...]     attach to running processes\n"
        "      --for SECONDS          leave after this long\n"
        "  -q, --quiet                show no progress\n",
    .options =
        "profile passes limit stats verify module function pid for output quiet " TOOL_OPTIONS,
    .operands = FILE_AND_COMMAND,
    .run = run,
    .help = print_tool_help,
};
