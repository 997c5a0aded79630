#include <errno.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cli/check.h"
#include "cli/commands.h"
#include "cli/files.h"
#include "cli/marks.h"
#include "cli/messages.h"
#include "cli/pipeline.h"
#include "cli/target.h"
#include "cli/tool.h"
#include "cli/tool_passes.h"
#include "cli/training.h"
#include "install/file.h"
#include "live/launch.h"
#include "profile/heat.h"
#include "report/pass_tables.h"
#include "rewrite/carry_over.h"
#include "rewrite/inferred.h"

typedef struct {
    const char *path;
    const Pipeline *pipeline;
    MarksSummary *marks; /* NULL unless they are to be converted */
    ResultCheck *check;  /* NULL without --check */
    bool has_siblings;   /* so the tool is not done with it */
    bool traps, is_untrained;
} Product;

/* Frees the overlay. */
static bool write_overlay(const Module *module, Overlay *overlay, const RewriteSummary *summary,
                          Product output, Error *err)
{
    const char *path = output.check
                           ? check_hold_back(output.check, module, output.path, summary, err)
                           : output.path;
    bool ok = path && (!output.marks || check_marks(module, output.marks, &overlay->arena, err)) &&
              install_file(module, overlay, path, output.check ? NULL : show_debug_file, err);
    if (ok && output.marks && output.marks->mark_count)
        show_result("%s", describe_marks(output.path, output.marks, &overlay->arena));
    arena_free(&overlay->arena);
    if (ok && !output.check)
        show_optimized(output.path, summary);
    return ok;
}

/* An overlay that a failed tool has had a hand in is not written. */
static bool hear_tool(Inspection *inspection, Product output, Overlay *built, Error *err)
{
    bool ok = end_tool_passes(inspection, err) &&
              (!built || output.has_siblings || finish_tool_passes(err));
    if (built && !ok)
        arena_free(&built->arena);
    return ok;
}

static bool write_optimized(const Module *module, const Profile *profile,
                            const ProfileModule *counts, Product output, Error *err)
{
    Overlay overlay;
    RewriteSummary summary;
    show_progress("optimizing %s", module->path);
    PassLog log = {0};
    OptimizeOptions options = {
        .pipeline = output.pipeline, .log = &log, .marks = output.marks, .traps = output.traps};
    Inspection inspection;
    begin_tool_passes(&inspection, module);
    bool ok = optimize_module(profile, module, counts, options, &overlay, &summary, err);
    summary.is_guessed = output.is_untrained;
    ok = hear_tool(&inspection, output, ok ? &overlay : NULL, err) && ok &&
         write_overlay(module, &overlay, &summary, output, err);
    show_pass_log(output.pipeline, &log);
    return ok;
}

/* Leaves `fits` false if the profile is of another program altogether. */
static bool write_from_earlier_build(const Module *module, const Profile *profile,
                                     const ProfileModule *earlier, Product output, bool *fits,
                                     Error *err)
{
    Overlay overlay;
    CarrySummary summary;
    show_progress("matching the profile to %s", module->path);
    PassLog log = {0};
    OptimizeOptions options = {
        .pipeline = output.pipeline, .log = &log, .marks = output.marks, .traps = output.traps};
    Inspection inspection;
    begin_tool_passes(&inspection, module);
    bool ok = optimize_later_build(profile, module, earlier, options, &overlay, &summary, err);
    ok = hear_tool(&inspection, output, ok && summary.fits ? &overlay : NULL, err) && ok;
    *fits = summary.fits;
    if (ok && summary.fits) {
        say_line(describe_carry(module, &summary, &overlay.arena));
        ok = write_overlay(module, &overlay, &summary.rewrite, output, err);
    }
    show_pass_log(output.pipeline, &log);
    return ok;
}

static bool optimize_from(const Module *module, const Profile *profile, const Arguments *arguments,
                          const Pipeline *pipeline, ResultCheck *check, Error *err)
{
    static const ProfileModule nothing;
    MarksSummary marks;
    Product output = {arguments->output,
                      pipeline,
                      arguments->marks ? &marks : NULL,
                      check,
                      false,
                      arguments->traps,
                      arguments->untrained};
    uint8_t identity[MODULE_IDENTITY_BYTES];
    module_identity(module, identity);
    const ProfileModule *counts = profile_find_module(profile, identity);
    if (counts && module_cost(counts))
        return write_optimized(module, profile, counts, output, err);
    /* Go code is never measured, so there may be nothing else. The summary then says so. */
    if ((module->has_go_code || arguments->untrained) && (counts || profile->modules.count == 0))
        return write_optimized(module, profile, &nothing, output, err);
    if (counts || profile->modules.count == 0)
        return error_set(err, "%s: the profile is empty: none of its code was seen to run",
                         module->path);
    bool fits;
    return write_from_earlier_build(module, profile, find_namesake(profile, module->path), output,
                                    &fits, err) &&
           (fits ||
            error_set(err, "%s: a profile of another binary, %s; it has no counts for this %s",
                      arguments->profile, profile->modules.items[0].path, module->path));
}

static bool optimize_file(const Arguments *arguments, const Pipeline *pipeline, ResultCheck *check,
                          const char *path, Error *err)
{
    Module module;
    Profile profile;
    if (!open_input(&module, path, err))
        return false;
    bool ok = arguments->untrained ? guess_profile(&module, &profile, err)
              : arguments->profile ? profile_read_for_binaries(&profile, arguments->profile, err)
                                   : train(&module, arguments->command, pipeline, &profile, err);
    if (ok) {
        ok = optimize_from(&module, &profile, arguments, pipeline, check, err);
        profile_free(&profile);
    }
    module_close(&module);
    return check ? check_finish(check, ok, err) : ok;
}

typedef struct {
    const char *folder;
    const Pipeline *pipeline;
    ResultCheck *check;
    bool traps;
    Patterns written; /* paths */
    Arena arena;
} Batch;

/* A library goes by the name that the loader looks for. */
static const char *output_for(Batch *batch, const Module *module)
{
    const char *soname = module_soname(module), *name = soname ? soname : module->path;
    const char *wanted = arena_printf(&batch->arena, "%s/%s", batch->folder, basename(name)),
               *path = wanted;
    uint32_t namesakes = 0;
    VEC_EACH (written, &batch->written)
        if (strcmp(*written, path) == 0)
            path = arena_printf(&batch->arena, "%s.%u", wanted, ++namesakes + 1);
    return path;
}

/* A module that has gone, or is now another program, is passed over. */
static bool optimize_recorded(Batch *batch, const Profile *profile, const ProfileModule *counts,
                              Error *err)
{
    Module module;
    uint8_t identity[MODULE_IDENTITY_BYTES];
    if (!open_input(&module, counts->path, err)) {
        say("%s; going on without it", err->message);
        return true;
    }
    module_identity(&module, identity);
    const char *output = output_for(batch, &module);
    Product product = {output, batch->pipeline, NULL, batch->check, true, batch->traps, false};
    bool ok, fits = true;
    if (is_same_file(output, module.path))
        ok = error_set(err, "%s: the output would replace the original; name another folder",
                       output);
    else if (memcmp(identity, counts->identity, sizeof identity) == 0)
        ok = write_optimized(&module, profile, counts, product, err);
    else if (profile_find_module(profile, identity)) /* which has a turn of its own */
        ok = true, output = NULL;
    else
        ok = write_from_earlier_build(&module, profile, counts, product, &fits, err);
    if (!fits)
        say("%s: has changed since it was recorded; going on without it", module.path);
    else if (ok && output)
        vec_push(&batch->arena, &batch->written, output);
    module_close(&module);
    return ok;
}

static bool optimize_all(const Arguments *arguments, const Pipeline *pipeline, ResultCheck *check,
                         Error *err)
{
    Profile profile;
    Batch batch = {arguments->output, pipeline, check, .traps = arguments->traps};
    if (arguments->file)
        return misuse(err, "--all takes no file; it finds them in the profile");
    if (arguments->marks)
        return misuse(err, "--marks does not go with --all");
    if (!batch.folder)
        return misuse(err, "no output is named; add -o FOLDER");
    bool is_new = mkdir(batch.folder, ACCESSPERMS) == 0;
    if (!is_new &&
        (errno != EEXIST || access(arena_printf(&batch.arena, "%s/", batch.folder), W_OK) != 0))
        return error_from_errno(err, "%s: cannot write into that folder", batch.folder);
    bool ok = arguments->profile ? profile_read_for_binaries(&profile, arguments->profile, err)
                                 : train(NULL, arguments->command, pipeline, &profile, err);
    if (ok) {
        VEC_EACH (counts, &profile.modules)
            if (ok && module_is_hot(&profile, counts) &&
                profile_find_module(&profile, counts->identity) == counts)
                ok = optimize_recorded(&batch, &profile, counts, err);
        ok = ok &&
             (batch.written.count ||
              error_set(err, "the profile has no hot module that is still there")) &&
             finish_tool_passes(err);
        profile_free(&profile);
    }
    if (host.has_failed && !check)
        VEC_EACH (path, &batch.written)
            unlink(*path);
    ok = check ? check_finish(check, ok, err) : ok;
    if (is_new && !ok)
        rmdir(batch.folder); /* if it is empty */
    arena_free(&batch.arena);
    return ok;
}

static bool run(const Arguments *arguments, Error *err)
{
    Pipeline pipeline;
    if (!start_tool_passes(arguments, err) || !pipeline_from_arguments(arguments, &pipeline, err))
        return false;
    if (arguments->list_passes) {
        print_pipeline(&pipeline, stdout);
        return true;
    }
    ResultCheck state, *check = arguments->check ? &state : NULL;
    if (check && !check_begin(check, arguments, err))
        return false;
    if (!check && first_given(arguments, TIMING_OPTIONS))
        return misuse(err, "--%s goes only with --check", first_given(arguments, TIMING_OPTIONS));
    if (arguments->traps && arguments->marks)
        return misuse(err, "--traps does not go with --marks");
    if (arguments->untrained &&
        (arguments->profile || arguments->all || (arguments->command && !check)))
        return misuse(err, "--untrained takes one file, and no profile or training");
    if (!check && !arguments->untrained && !arguments->command == !arguments->profile)
        return misuse(err, "give either -p PROFILE or -- COMMAND");
    if (arguments->all)
        return optimize_all(arguments, &pipeline, check, err);
    if (!arguments->file && !arguments->command)
        return misuse(err, "no file is named");
    if (!check_output(arguments->output, arguments->profile, err) ||
        (!arguments->file && !check_startable(arguments->command[0], err)))
        return false;
    Arena arena = {0};
    const char *path =
        arguments->file ? arguments->file : find_program(&arena, arguments->command[0], err);
    bool ok = path && optimize_file(arguments, &pipeline, check, path, err);
    arena_free(&arena);
    return ok;
}

static const Option OPTIONS[] = {
    {FIELD(output), "output", "OUT", "the file to write", 'o'},
    {FIELD(profile), "profile", "PROFILE", "from 'hone record', or from an instrumented file", 'p'},
    {FIELD(all), "all", NULL, "write every hot module into a folder"},
    {FIELD(marks), "marks", NULL, "also make sites of the portable form of marks"},
    {FIELD(check), "check", NULL,
     "time COMMAND with the result against the original, and write the result only if output and "
     "status agree; goes with -p too"},
    {FIELD(untrained), "untrained", NULL, "move every function, by guessed counts, to check hone"},
    {FIELD(traps), "traps", NULL, "overwrite the moved code with traps, to check hone"},
    {FIELD(quiet), "quiet", NULL, "show no progress and no summary", 'q'},
    {0}};

static const Option PASS_OPTIONS[] = {
    {FIELD(passes), "passes", "PASS,...",
     "run these, as in inline-calls,layout; +NAME and -NAME change the default",
     .list = list_passes, .is_list_long = true},
    {FIELD(list_passes), "list-passes", NULL, "show the pipeline, and the passes that are off"},
    {FIELD(stats), "stats", NULL, "show what each pass changed, and its time"},
    {FIELD(dump_after), "dump-after", "PASS", "print functions after PASS, or 'input' or 'all'",
     .list = list_dump_points, .is_list_long = true},
    {FIELD(functions), "function", "GLOB", "print only these functions"},
    {FIELD(limit), "limit", "N", "stop after N steps, each one pass on one function, to bisect"},
    {FIELD(verify), "verify", NULL, "check each function after each pass"},
    {FIELD(tool), "tool", "T", "also run the passes of this C file or shared object"},
    {TOOL_OPTION_ROW},
    {TOOL_OUTPUT_ROW},
    {0}};

const Command OPTIMIZE_COMMAND = {
    .name = "optimize",
    .summary = "write a faster copy of a program or library",
    .usage = "hone optimize [FILE] -o OUT -- COMMAND...\n"
             "hone optimize FILE -p PROFILE -o OUT\n"
             "hone optimize --all -p PROFILE -o FOLDER\n",
    .description =
        "Writes a faster copy of a program or library. It learns what is hot from a profile, or "
        "by running COMMAND once; that may reach FILE in any way. FILE is COMMAND's own "
        "executable unless you name it. A profile of an earlier build is matched to FILE, and "
        "hone says how much of it was kept.",
    .syntax = {{{"Options", OPTIONS},
                {"Passes", PASS_OPTIONS},
                {"Timing, with --check", TIMING_OPTIONS}},
               FILE_AND_COMMAND},
    .examples = "# Run gzip once, and write a faster copy\n"
                "hone optimize -o gzip.fast -- gzip -c /bin/bash > bash.gz\n"
                "# The same, but only if the copy behaves; say whether it is faster\n"
                "hone optimize --check --pairs 8 -o gzip.fast -- gzip -dc bash.gz > bash\n"
                "# Optimize each hot program and library of a recording\n"
                "hone record -- sort -o sorted /etc/passwd\n"
                "hone optimize --all -p hone.prof -o fast\n",
    .manual = "commands.md",
    .run = run,
};
