#include "cli/commands.h"
#include "cli/files.h"
#include "cli/messages.h"
#include "cli/online.h"
#include "cli/pipeline.h"
#include "cli/target.h"
#include "cli/tool.h"
#include "online/online.h"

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
    if (arguments->tool)
        return error_set(err, "give either -p PROFILE or --tool T");
    if (first_online_option(arguments))
        return error_set(err, "%s does not go with -p PROFILE", first_online_option(arguments));
    if (arguments->functions.count || arguments->output)
        return error_set(err, "--function and -o go only with --tool");
    if (arguments->duration && arguments->command)
        return error_set(err, "with -p PROFILE, --for goes only with --pid");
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

static bool check_plain_tool(const Arguments *arguments, Error *err)
{
    const char *option = first_online_option(arguments);
    if (arguments->limit || arguments->stats)
        return error_set(err, "--limit and --stats go only with -p PROFILE");
    if (!option && (arguments->passes || arguments->verify))
        option = arguments->passes ? "--passes" : "--verify";
    return !option ||
           error_set(err, "%s does not go with %s, which starts no optimizer", option, host.name);
}

static bool run_tool(const Arguments *arguments, const Target *target, Error *err)
{
    const char *output = arguments->tool_output ? arguments->tool_output : arguments->output;
    Job job = job_from(arguments);
    bool optimizes;
    if (arguments->tool_output && arguments->output)
        return error_set(err, "-o is short for --tool-output; give one of them");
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

const Command RUN_COMMAND = {
    .name = "run",
    .usage = "  hone run [--save PROFILE] -- COMMAND...\n"
             "  hone run [--save PROFILE] --pid PID [--for SECONDS] [--restore]\n"
             "  hone run -p PROFILE -- COMMAND...\n"
             "  hone run -p PROFILE --pid PID [--for SECONDS]\n"
             "  hone run --tool T [-o FILE] -- COMMAND...\n"
             "  hone run --tool T [-o FILE] --pid PID [--for SECONDS]\n",
    .description =
        "Optimizes a program in memory while it runs, and keeps the new code if that is faster.\n"
        "With a profile it is optimized from its start; a profile of an earlier build is matched\n"
        "to the module with the same file name. A tool instruments it, or replaces parts of the\n"
        "optimizer. No file of the program is changed.\n\n"
        "      --after SECONDS        begin once the program has had so much CPU time (5)\n"
        "      --every SECONDS        optimize again this often, needed or not\n"
        "      --cache-size MB        the most memory for new code (256)\n"
        "      --placement ORDER      of the functions there: calls, heat or address (calls)\n"
        "      --save PROFILE         keep what was counted, for -p or 'hone optimize'\n"
        "      --status               show a status line on the terminal\n"
        "      --restore              put the original code back on leaving\n"
        "  -p, --profile PROFILE      from 'hone record', or from an instrumented file\n"
        "      --passes LIST          run these passes; see 'hone optimize --list-passes'\n"
        "      --limit N              with -p, stop after N steps in each module, to bisect\n"
        "      --stats                with -p, show what each pass changed; uses no cache\n"
        "      --verify               check each function after each pass\n"
        "      --module PATTERN       only these files, by path or name; may be "
        "repeated\n" TOOL_HELP "  -o FILE                    the same as --tool-output\n"
        "      --function PATTERN     show the tool only these functions; may be repeated\n"
        "      --pid PID[,PID...]     attach to running processes\n"
        "      --for SECONDS          leave after this long\n"
        "  -q, --quiet                say only what went wrong\n",
    .options =
        "profile passes limit stats verify module function pid for output quiet " ONLINE_OPTIONS
        " " TOOL_OPTIONS,
    .operands = FILE_AND_COMMAND,
    .run = run,
    .help = print_tool_help,
};
