#include "cli/online.h"

#include <errno.h>
#include <sys/stat.h>
#include <unistd.h>

#include "api/own_passes.h"
#include "base/output.h"
#include "cli/files.h"
#include "cli/live_table.h"
#include "cli/messages.h"
#include "cli/pipeline.h"
#include "cli/status.h"
#include "cli/target.h"
#include "host/host.h"
#include "live/counters.h"
#include "live/versions.h"
#include "online/online.h"

enum { KILOBYTE = 1 << 10, MEGABYTE = 1 << 20 };
enum { DEFAULT_CACHE_MEGABYTES = 256, MAX_CACHE_MEGABYTES = 1024 };
static const double DEFAULT_AFTER = 5;

static StandardSettings settings;

#define PLACEMENTS "calls|heat|address" /* in the order of Placement */

const Option ONLINE_OPTIONS[] = {
    {FIELD(after), "after", "SECONDS", "begin once the program has had so much CPU time (5)"},
    {FIELD(every), "every", "SECONDS", "optimize again this often, needed or not"},
    {FIELD(cache_size), "cache-size", "MB", "the most memory for new code (256)"},
    {FIELD(placement), "placement", PLACEMENTS, "the order of the functions there (calls)"},
    {FIELD(save), "save", "PROFILE", "keep what was counted, for -p or 'hone optimize'"},
    {FIELD(status), "status", NULL, "show a status line on the terminal"},
    {FIELD(restore), "restore", NULL, "put the original code back on leaving"},
    {0}};

bool configure_online(const Arguments *arguments, Error *err)
{
    settings.after = DEFAULT_AFTER;
    if ((arguments->after && !parse_delay("--after", arguments->after, &settings.after, err)) ||
        (arguments->every && !parse_seconds("--every", arguments->every, &settings.every, err)))
        return false;
    if (arguments->placement)
        settings.placement = (Placement)choice_index(PLACEMENTS, arguments->placement);
    online_configure(settings);
    return true;
}

static bool parse_cache_size(const char *text, uint64_t *bytes, Error *err)
{
    uint32_t megabytes = DEFAULT_CACHE_MEGABYTES;
    if (text && !parse_count("--cache-size", text, &megabytes, err))
        return false;
    *bytes = (uint64_t)megabytes * MEGABYTE;
    return (megabytes > 0 && megabytes <= MAX_CACHE_MEGABYTES) ||
           misuse(err, "--cache-size needs from 1 to %d megabytes", MAX_CACHE_MEGABYTES);
}

static bool choose_pipeline(const Arguments *arguments, Pipeline *pipeline, Error *err)
{
    Arguments own = *arguments;
    bool has_own_passes = !own.passes && online_has_own_passes();
    own.passes = has_own_passes ? "none" : own.passes;
    own.functions.count = 0;
    if (!pipeline_from_arguments(&own, pipeline, err))
        return false;
    if (has_own_passes)
        pipeline_add_own_passes(pipeline);
    return true;
}

static const char *describe_gain(hone_code_facts code, Arena *arena)
{
    if (!code.is_measured)
        return "its gain was not measured";
    return arena_printf(arena,
                        "it took %.1f%% %s CPU time in its trial (95%% interval of the gain: "
                        "%.1f%% to %.1f%%)",
                        100 * (code.gain < 0 ? -code.gain : code.gain),
                        code.gain < 0 ? "more" : "less", 100 * code.least_gain,
                        100 * code.most_gain);
}

static Patterns status_lines(ScreenArea area, Arena *arena)
{
    static const char *const activities[] = {[ONLINE_WAITING] = "waiting",
                                             [ONLINE_OBSERVING] = "counting",
                                             [ONLINE_BUILDING] = "building",
                                             [ONLINE_TRYING] = "trying new code",
                                             [ONLINE_WATCHING] = "watching"};
    OnlineProgress progress = online_progress();
    const char *code = "original code";
    if (progress.is_patched)
        code = arena_printf(arena, "%zu function%s", progress.code.function_count,
                            progress.code.function_count == 1 ? "" : "s");
    if (progress.is_patched && progress.code.is_measured)
        code = arena_printf(arena, "%s, gain %.1f%%", code, 100 * progress.code.gain);
    Patterns lines = {0};
    (void)area;
    vec_push(arena, &lines,
             arena_printf(arena, "hone: %s | %s | cache %.1f MB | own time %.1f s",
                          activities[progress.activity], code,
                          (double)progress.cache_bytes / MEGABYTE, progress.own_time));
    return lines;
}

static void show_status(bool is_shown)
{
    show_at_foot(status_lines, is_shown);
}

static void show_summary(bool has_restored)
{
    OnlineProgress progress = online_progress();
    Arena arena = {0};
    const char *gain = describe_gain(progress.code, &arena);
    if (progress.is_patched)
        show_result("moved %zu function%s (%s) into %zu KB of new code; %s",
                    progress.code.function_count, progress.code.function_count == 1 ? "" : "s",
                    progress.modules, (progress.code.bytes + KILOBYTE - 1) / KILOBYTE, gain);
    else if (progress.trials)
        show_result("kept the original code, and rolled new code back: %s", gain);
    else if (has_restored && !progress.observations && !progress.has_refused)
        show_result("kept the original code, and took out any patches of an earlier hone");
    else if (progress.activity == ONLINE_WAITING && progress.program_time < settings.after)
        show_result("left the program alone: it ran for less than %g s of CPU time",
                    settings.after);
    else if (progress.is_full && !progress.codes)
        show_result("left the program alone: no new code fits in the cache");
    else if (progress.has_refused)
        show_result("left the program alone");
    else
        show_result("left the program alone: %s", progress.activity == ONLINE_WATCHING
                                                      ? "it has no hot code that hone can move"
                                                      : "no new code was ready in time");
    if (progress.observations && (progress.cache_bytes || !progress.has_refused))
        show_result(
            "observations: %u, new codes: %u, reused: %u, trials: %u, patched in: %u, rolled "
            "back: %u; cache: %.2f MB; hone's own CPU time: %.2f s",
            progress.observations, progress.codes, progress.reuses, progress.trials,
            progress.patches, progress.rollbacks, (double)progress.cache_bytes / MEGABYTE,
            progress.own_time);
    arena_free(&arena);
}

/* With nothing learned, an earlier profile of that name stays. */
static bool save_profile(Output *output, const char *path, Error *err)
{
    if (!online_write_profile(output->file)) {
        say("%s is not written: nothing has been counted", path);
        return true;
    }
    if (!output_commit(output, err))
        return false;
    show_result("wrote %s", path);
    return true;
}

static bool check_options(const Arguments *arguments, Error *err)
{
    if (arguments->limit || arguments->stats)
        return misuse(err, "--limit and --stats go only with -p PROFILE");
    if (!arguments->tool && (arguments->functions.count || arguments->output))
        return misuse(err, "--function and -o go only with --tool");
    return !arguments->save || check_data_output(arguments->save, NULL, err);
}

/* With no room for counters, hone becomes the command, and returns only if that fails. */
static bool make_way_if_limited(const Target *target, Error *err)
{
    if (!target->command || file_size_limit() >= VERSION_COUNTER_BYTES)
        return true;
    const char *name = target->command[0];
    if (!check_startable(name, err))
        return false;
    say("%s is left alone: 'ulimit -f' has to allow %d MB for the counters", name,
        VERSION_COUNTER_BYTES / MEGABYTE);
    execvp(name, target->command);
    set_start_failure(errno);
    return error_from_errno(err, "cannot start %s", name);
}

bool run_online(const Arguments *arguments, const Target *target, Job given, Error *err)
{
    static Job job;
    Pipeline pipeline;
    OnlineOptions options = {&pipeline, 0, arguments->restore, arguments->save};
    Output output = {0};
    Outcome outcome;
    job = given;
    job.client.show = arguments->status && terminal_can_move_cursor() ? show_status : NULL;
    bool ok = check_options(arguments, err) && choose_pipeline(arguments, &pipeline, err) &&
              parse_cache_size(arguments->cache_size, &options.cache_bytes, err) &&
              (job.has_tool || make_way_if_limited(target, err)) &&
              (!arguments->save || output_open(&output, arguments->save, DEFFILEMODE, err)) &&
              online_prepare(&job, target, options, err) &&
              follow_target(target, &job, NULL, &outcome, err);
    if (ok)
        show_summary(arguments->restore && !target->command);
    else if (job.has_tool)
        host_discard_result();
    ok = ok && (!arguments->save || save_profile(&output, arguments->save, err));
    output_discard(&output);
    if (ok)
        pass_on_status(outcome.status);
    if (host.has_failed) /* The user has heard of that already. */
        exit(EXIT_FAILURE);
    return ok;
}
