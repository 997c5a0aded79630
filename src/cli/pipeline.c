#include "cli/pipeline.h"

#include <inttypes.h>
#include <string.h>

#include "cli/messages.h"
#include "cli/status.h"
#include "report/names.h"
#include "report/pass_tables.h"

void list_passes(Choices *choices, Arena *arena)
{
    add_choices(choices, "default, all, none", arena);
    const char *group = "";
    for (const Registration *entry = registry_start(); entry < registry_end(); entry++) {
        if (strcmp(group, entry->group) != 0)
            vec_push(arena, choices, (Choice){entry->group, "a group of passes"});
        group = entry->group;
        vec_push(arena, choices, (Choice){entry->pass->name, entry->pass->summary});
    }
}

void list_dump_points(Choices *choices, Arena *arena)
{
    add_choices(choices, "input, all", arena);
    for (const Registration *entry = registry_start(); entry < registry_end(); entry++)
        if (entry->pass->run)
            vec_push(arena, choices, (Choice){entry->pass->name, entry->pass->summary});
}

bool pipeline_from_arguments(const Arguments *arguments, Pipeline *pipeline, Error *err)
{
    uint32_t limit;
    if (!parse_pipeline(arguments->passes ? arguments->passes : "default", pipeline, err) ||
        (arguments->dump_after && !pipeline_dump_after(pipeline, arguments->dump_after, err)) ||
        (arguments->limit && !parse_count("--limit", arguments->limit, &limit, err)))
        return is_misuse();
    if (arguments->functions.count && !arguments->dump_after)
        return misuse(err, "--function chooses what --dump-after shows; add that");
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
