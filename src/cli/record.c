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
    return misuse(err, "'%s' is not a mode; they are exact, cover, burst and sample",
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
        return misuse(err, "%s goes only with --mode exact", job->paths ? "--paths" : "--moves");
    if (arguments->frequency && job->mode != PROFILE_SAMPLE)
        return misuse(err, "--frequency goes only with --mode sample");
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
    bool ok =
        target_from(arguments, &arena, &target, err) && job_from(arguments, &job, err) &&
        check_data_output(recording.path, NULL, err) &&
        output_open(&recording.output, recording.path, DEFFILEMODE, err) &&
        follow_target(&target, &job, &(ProfileSink){recording.output.file, commit, &recording},
                      &outcome, err);
    output_discard(&recording.output);
    arena_free(&arena);
    if (ok)
        pass_on_status(outcome.status);
    return ok;
}

static void list_modes(Choices *choices, Arena *arena)
{
    static const char *const helps[] = {
        [PROFILE_EXACT] = "count every edge; the default with a command",
        [PROFILE_COVER] = "note which blocks and edges run",
        [PROFILE_BURST] = "count for short spells; the default with --pid",
        [PROFILE_SAMPLE] = "take samples with call stacks, and change nothing"};
    for (ProfileMode mode = PROFILE_EXACT; mode <= PROFILE_SAMPLE; mode++)
        vec_push(arena, choices, (Choice){profile_mode_name(mode), helps[mode]});
}

static const Option OPTIONS[] = {
    {FIELD(output), "output", "PROFILE", "the file to write ($HONE_PROFILE, or hone.prof)", 'o'},
    {FIELD(mode), "mode", "MODE", "how to record", .list = list_modes},
    {FIELD(paths), "paths", NULL, "with exact, also count paths through each function"},
    {FIELD(moves), "moves", NULL, "with exact, also count how conditional moves go"},
    {FIELD(frequency), "frequency", "N", "with sample, how many to take in a second"},
    {FIELD(modules), "module", "GLOB", "only these files, by path or name"},
    {FIELD(functions), "function", "GLOB", "only these functions"},
    {FIELD(pids), "pid", "PID,...", "attach to running processes"},
    {FIELD(duration), "for", "SECONDS", "end the recording after this long"},
    {FIELD(quiet), "quiet", NULL, "say only what went wrong", 'q'},
    {0}};

const Command RECORD_COMMAND = {
    .name = "record",
    .summary = "make a profile of a command or a running process",
    .usage = "hone record [-o PROFILE] [--mode MODE] -- COMMAND...\n"
             "hone record [-o PROFILE] [--mode MODE] --pid PID [--for SECONDS]\n",
    .description = "Records a command or a running process, with its threads, its children and its "
                   "libraries. Recording ends with the last process, on Ctrl-C, or after --for.",
    .syntax = {{{"Options", OPTIONS}}, ONLY_COMMAND},
    .examples = "# Count all that a pipeline runs\n"
                "hone record -- sh -c 'sort /etc/passwd | gzip > passwd.gz'\n"
                "# Note which of the C library's code runs\n"
                "hone record --mode cover --module 'libc.so*' -o libc.prof -- ls /\n"
                "# Attach to a running process for a second\n"
                "gzip < /dev/urandom > /dev/null &\n"
                "hone record --pid $! --for 1; kill $!\n",
    .manual = "recording.md",
    .run = run,
};
