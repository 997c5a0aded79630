#include "cli/messages.h"

#include <stdarg.h>
#include <stdio.h>
#include <unistd.h>

#include "report/names.h"
#include "report/numbers.h"

static bool is_quiet;

void set_quiet(bool quiet)
{
    is_quiet = quiet;
}

PRINTF_LIKE(1, 0)
static void say_list(const char *format, va_list arguments)
{
    Error line;
    Arena arena = {0};
    vsnprintf(line.message, sizeof line.message, format, arguments);
    fprintf(stderr, "hone: %s\n", display_text(&arena, line.message));
    arena_free(&arena);
}

void say(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    say_list(format, arguments);
    va_end(arguments);
}

void say_line(const char *line)
{
    say("%s", line);
}

void show_result(const char *format, ...)
{
    if (is_quiet)
        return;
    va_list arguments;
    va_start(arguments, format);
    say_list(format, arguments);
    va_end(arguments);
}

void show_progress(const char *format, ...)
{
    if (is_quiet || !isatty(STDERR_FILENO))
        return;
    va_list arguments;
    va_start(arguments, format);
    say_list(format, arguments);
    va_end(arguments);
}

static double percent(uint64_t part, uint64_t whole)
{
    return whole ? 100 * (double)part / (double)whole : 0;
}

static void show_traps(const RewriteSummary *summary, Arena *arena)
{
    if (summary->trap_bytes)
        fprintf(stderr, "  %-15s %s of the original code\n", "traps",
                counted(arena, summary->trap_bytes, "byte"));
}

static void show_left_alone(const RewriteSummary *summary, Arena *arena)
{
    const char *label = "left alone";
    for (Reason reason = 0; reason < REASON_COUNT; reason++) {
        uint32_t count = summary->left_alone[reason];
        uint64_t bytes = summary->code.left_alone[reason];
        if (!count && !bytes)
            continue;
        fprintf(stderr, "  %-15s %s%s%s: %s %s\n", label,
                count ? counted(arena, count, "function") : "", count && bytes ? ", " : "",
                bytes ? counted(arena, bytes, "byte") : "", count > 1 ? "each" : "it",
                reason_text(reason));
        label = "";
    }
    if (summary->thin_count)
        fprintf(stderr,
                "  %-15s %s: the evidence is too thin for a gain; record for longer, or with "
                "--mode burst\n",
                label, counted(arena, summary->thin_count, "function"));
    else if (*label)
        fprintf(stderr, "  %-15s nothing\n", label);
}

void show_debug_file(const char *name)
{
    show_result("wrote %s beside the output, for debuggers", name);
}

void show_instrumented(const char *output, const RewriteSummary *summary)
{
    if (is_quiet)
        return;
    Arena arena = {0};
    say("wrote %s, which adds its counts to $HONE_PROFILE or hone.prof", output);
    fprintf(stderr, "  %-15s %s of %s, and %s of %s of code\n", "measured",
            grouped(&arena, summary->moved_count),
            counted(&arena, summary->function_count, "function"),
            grouped(&arena, summary->code.copied), counted(&arena, summary->code.all, "byte"));
    show_traps(summary, &arena);
    show_left_alone(summary, &arena);
    arena_free(&arena);
}

void show_baked(const char *output, const char *tool, const char *result,
                const RewriteSummary *summary)
{
    if (is_quiet)
        return;
    say("wrote %s, which runs %s and reports to $HONE_TOOL_OUTPUT or %s", output, tool,
        result ? result : "standard error");
    Arena arena = {0};
    fprintf(stderr, "  %-15s %s of %s\n", "rewrote", grouped(&arena, summary->moved_count),
            counted(&arena, summary->function_count, "function"));
    show_left_alone(summary, &arena);
    arena_free(&arena);
}

static const char *measure_of(ProfileMode mode)
{
    if (mode == PROFILE_COVER)
        return "code that ran";
    return mode == PROFILE_SAMPLE ? "samples" : "measured execution";
}

void show_optimized(const char *output, const RewriteSummary *summary)
{
    if (is_quiet)
        return;
    Arena arena = {0};
    uint64_t before = summary->taken_branches_before, after = summary->taken_branches_after;
    say("wrote %s", output);
    const char *share =
        arena_printf(&arena, "%.1f%% of the %s, in ",
                     percent(summary->instructions_moved, summary->instructions_measured),
                     measure_of(summary->mode));
    fprintf(stderr, "  %-15s %s%s of %s\n", "moved", summary->is_guessed ? "" : share,
            grouped(&arena, summary->moved_count),
            counted(&arena, summary->function_count, "function"));
    if (!summary->is_guessed && summary->mode != PROFILE_SAMPLE && summary->mode != PROFILE_COVER)
        fprintf(stderr, "  %-15s %s before, %s after (%+.1f%%)\n", "taken branches",
                grouped(&arena, before), grouped(&arena, after),
                percent(after, before) - percent(before, before));
    fprintf(stderr, "  %-15s %s, from functions that took %s\n", "hot code",
            counted(&arena, summary->hot_bytes, "byte"), grouped(&arena, summary->original_bytes));
    show_traps(summary, &arena);
    show_left_alone(summary, &arena);
    arena_free(&arena);
}
