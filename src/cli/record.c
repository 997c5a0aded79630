#include <string.h>
#include <sys/stat.h>

#include "base/output.h"
#include "cli/commands.h"
#include "cli/files.h"
#include "cli/messages.h"
#include "cli/target.h"

static bool parse_mode(const Arguments *arguments, ProfileMode *mode, Error *err)
{
    *mode = arguments->pids.count && !arguments->paths && !arguments->moves ? PROFILE_BURST
                                                                            : PROFILE_EXACT;
    if (!arguments->mode)
        return true;
    for (*mode = PROFILE_EXACT; *mode <= PROFILE_SAMPLE; ++*mode)
        if (strcmp(arguments->mode, profile_mode_name(*mode)) == 0)
            return true;
    return error_set(err, "'%s' is not a mode; they are exact, cover, burst and sample",
                     arguments->mode);
}

static bool job_from(const Arguments *arguments, Job *job, Error *err)
{
    *job = (Job){.paths = arguments->paths,
                 .moves = arguments->moves,
                 .modules = arguments->modules,
                 .functions = arguments->functions,
                 .notify = say_line,
                 .progress = show_progress};
    if (!parse_mode(arguments, &job->mode, err))
        return false;
    if ((job->paths || job->moves) && job->mode != PROFILE_EXACT)
        return error_set(err, "%s goes only with --mode exact", job->paths ? "--paths" : "--moves");
    if (arguments->frequency && job->mode != PROFILE_SAMPLE)
        return error_set(err, "--frequency goes only with --mode sample");
    return !arguments->frequency ||
           parse_count("--frequency", arguments->frequency, &job->frequency, err);
}

typedef struct {
    Output output;
    const char *path;
    const Job *job;
} Recording;

static bool commit(void *context, Error *err)
{
    Recording *recording = context;
    const Job *job = recording->job;
    long size = ftell(recording->output.file);
    if (!output_commit(&recording->output, err))
        return false;
    if (size >= 0 && size <= PAGE_BYTES)
        say("wrote %s, which is empty: %s", recording->path,
            job->modules.count || job->functions.count
                ? "nothing that the patterns match was seen to run"
                : "no code was seen to run");
    else
        show_result("wrote %s", recording->path);
    return true;
}

static bool run(const Arguments *arguments, Error *err)
{
    Arena arena = {0};
    Target target;
    Job job;
    Outcome outcome;
    Recording recording = {.path = profile_path_or_default(arguments->output), .job = &job};
    bool ok = target_from(arguments, &arena, &target, err) && job_from(arguments, &job, err) &&
              check_data_output(recording.path, NULL, err) &&
              output_open(&recording.output, recording.path, DEFFILEMODE, err) &&
              watch_target(&target, &job, &(ProfileSink){recording.output.file, commit, &recording},
                           &outcome, err);
    output_discard(&recording.output);
    arena_free(&arena);
    if (ok)
        pass_on_status(outcome.status);
    return ok;
}

const Command RECORD_COMMAND = {
    .name = "record",
    .usage = "  hone record [-o PROFILE] [--mode MODE] -- COMMAND...\n"
             "  hone record [-o PROFILE] [--mode MODE] --pid PID [--for SECONDS]\n",
    .description = "Records a command or a running process, with its threads, its children and its "
                   "libraries.\n"
                   "Recording ends with the last process, on Ctrl-C, or after --for.\n\n"
                   "  -o, --output PROFILE    the file to write ($HONE_PROFILE, or hone.prof)\n"
                   "      --mode exact        count every edge; the default with a command\n"
                   "      --mode cover        note which blocks and edges run\n"
                   "      --mode burst        count for short spells; the default with --pid\n"
                   "      --mode sample       take samples with call stacks, and change nothing\n"
                   "      --paths             with exact, also count paths through each function\n"
                   "      --moves             with exact, also count how conditional moves go\n"
                   "      --frequency N       with sample, how many to take in a second\n"
                   "      --module PATTERN    only these files, by path or name; may be repeated\n"
                   "      --function PATTERN  only these functions; may be repeated\n"
                   "      --pid PID[,PID...]  attach to running processes\n"
                   "      --for SECONDS       end the recording after this long\n"
                   "  -q, --quiet             say only what went wrong\n",
    .options = "output mode module function pid for frequency paths moves quiet",
    .operands = FILE_AND_COMMAND,
    .run = run,
};
