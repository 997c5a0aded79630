#include <string.h>
#include <sys/stat.h>

#include "base/output.h"
#include "cli/commands.h"
#include "cli/files.h"
#include "formats/callgrind.h"

static bool run(const Arguments *arguments, Error *err)
{
    Profile profile;
    Output output;
    const char *path = profile_path_or_default(arguments->file);
    if (!arguments->format)
        return error_set(err, "no format is named; add --format callgrind");
    if (strcmp(arguments->format, "callgrind") != 0)
        return error_set(err, "'%s' is not a format; hone writes callgrind", arguments->format);
    if (!check_output(arguments->output, path, err) || !profile_read(&profile, path, err))
        return false;
    bool ok = output_open(&output, arguments->output, DEFFILEMODE, err);
    if (ok)
        callgrind_write(&profile, output.file);
    profile_free(&profile);
    return ok && output_commit(&output, err);
}

const Command EXPORT_COMMAND = {
    .name = "export",
    .usage = "  hone export [PROFILE] --format callgrind -o OUT\n",
    .description =
        "Writes a profile in another tool's format. PROFILE is $HONE_PROFILE or hone.prof unless\n"
        "you name it.\n\n"
        "  -f, --format callgrind  counts for each instruction and call, for KCachegrind\n"
        "  -o, --output OUT        the file to write\n",
    .options = "format output",
    .run = run,
};
