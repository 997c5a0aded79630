#include "cli/pipeline.h"

#include <inttypes.h>

#include "cli/messages.h"
#include "report/names.h"
#include "report/pass_tables.h"

bool pipeline_from_arguments(const Arguments *arguments, Pipeline *pipeline, Error *err)
{
    uint32_t limit;
    if (!parse_pipeline(arguments->passes ? arguments->passes : "default", pipeline, err) ||
        (arguments->dump_after && !pipeline_dump_after(pipeline, arguments->dump_after, err)) ||
        (arguments->limit && !parse_count("--limit", arguments->limit, &limit, err)))
        return false;
    if (arguments->functions.count && !arguments->dump_after)
        return error_set(err, "--function chooses what --dump-after shows; add that");
    pipeline->limit = arguments->limit ? limit : UINT64_MAX;
    pipeline->verifies = arguments->verify;
    pipeline->is_timed = arguments->stats;
    pipeline->dumped = arguments->functions;
    return true;
}

/* A function's name may hold anything. */
static void show_dump(const char *text, Arena *arena)
{
    for (size_t length; *text; text += length + (text[length] != 0)) {
        length = strcspn(text, "\n");
        const char *line = arena_printf(arena, "%.*s", (int)length, text);
        size_t indent = strspn(line, " ");
        printf("%.*s%s\n", (int)indent, line, display_text(arena, line + indent));
    }
    arena_reset(arena);
}

void show_pass_log(const Pipeline *pipeline, PassLog *log)
{
    Arena arena = {0};
    VEC_EACH (dump, &log->dumps)
        show_dump(*dump, &arena);
    if (pipeline->is_timed && log->step_count)
        print_pass_stats(pipeline, log, stderr);
    if (log->last_step)
        say("took %" PRIu64 " of %" PRIu64 " steps; the last was %s", pipeline->limit,
            log->step_count, log->last_step);
    else if (pipeline->limit != UINT64_MAX && log->step_count)
        say("took %s of %" PRIu64 " steps", pipeline->limit ? "all" : "none", log->step_count);
    arena_free(&arena);
    arena_free(&log->arena);
}
