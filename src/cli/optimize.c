#include "cli/commands.h"
#include "cli/files.h"
#include "cli/messages.h"
#include "cli/training.h"
#include "install/file.h"

static const ProfileModule *find_counts(const Module *module, const Profile *profile,
                                        const char *profile_path, Error *err)
{
    uint8_t identity[MODULE_IDENTITY_BYTES];
    module_identity(module, identity);
    const ProfileModule *counts = profile_find_module(profile, identity);
    if (counts && counts->instructions_run)
        return counts;
    /* Go code is never measured, so there may be nothing else. The summary then says so. */
    static const ProfileModule nothing;
    if (module->has_go_code && (counts || profile->modules.count == 0))
        return &nothing;
    if (counts || profile->modules.count == 0)
        error_set(err, "%s: the profile is empty: none of its code ran", module->path);
    else
        error_set(err, "%s: a profile of another binary, %s; it has no counts for this %s",
                  profile_path, profile->modules.items[0].path, module->path);
    return NULL;
}

static bool write_optimized(const Module *module, const ProfileModule *counts, const char *output,
                            Error *err)
{
    Overlay overlay;
    RewriteSummary summary;
    show_progress("optimizing %s", module->path);
    if (!optimize_module(module, counts, (Destination){0}, &overlay, &summary, err))
        return false;
    bool ok = install_file(module, &overlay, output, err);
    arena_free(&overlay.arena);
    if (ok)
        show_optimized(output, &summary);
    return ok;
}

static bool optimize_file(const Arguments *arguments, const char *path, Error *err)
{
    Module module;
    Profile profile;
    if (!open_input(&module, path, err))
        return false;
    bool ok = arguments->command ? train(&module, arguments->command, &profile, err)
                                 : profile_read(&profile, arguments->profile, err);
    if (ok) {
        const ProfileModule *counts = find_counts(&module, &profile, arguments->profile, err);
        ok = counts && write_optimized(&module, counts, arguments->output, err);
        profile_free(&profile);
    }
    module_close(&module);
    return ok;
}

static bool run(const Arguments *arguments, Error *err)
{
    if (!arguments->command == !arguments->profile)
        return error_set(err, "give either -p PROFILE or -- COMMAND; see 'hone optimize --help'");
    if (!arguments->file && !arguments->command)
        return error_set(err, "no file is named; see 'hone optimize --help'");
    if (!check_output(arguments->output, arguments->profile, err))
        return false;
    Arena arena = {0};
    const char *path =
        arguments->file ? arguments->file : find_program(&arena, arguments->command[0], err);
    bool ok = path && optimize_file(arguments, path, err);
    arena_free(&arena);
    return ok;
}

const Command OPTIMIZE_COMMAND = {
    .name = "optimize",
    .usage = "  hone optimize [FILE] -o OUT -- COMMAND...\n"
             "  hone optimize FILE -p PROFILE -o OUT\n",
    .description =
        "Writes a faster copy of a program or library. It learns what is hot by running COMMAND\n"
        "once, or from a profile. COMMAND starts FILE, or loads it if it is a library. FILE is\n"
        "COMMAND's own executable unless you name it.\n\n"
        "  -o, --output OUT       the file to write\n"
        "  -p, --profile PROFILE  counts from a file that 'hone instrument' wrote\n"
        "  -q, --quiet            show no progress and no summary\n",
    .options = "opq",
    .takes_command = true,
    .run = run,
};
