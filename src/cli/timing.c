#include "cli/timing.h"

#include <errno.h>
#include <fcntl.h>
#include <math.h>
#include <paths.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cli/live_table.h"
#include "cli/messages.h"
#include "cli/status.h"
#include "cli/target.h"
#include "debug/paths.h"
#include "report/numbers.h"

enum { DEFAULT_MAX_PAIRS = 1000, DEFAULT_SECONDS = 60 };

static const Precision DEFAULT_PRECISION = {0.01, 0.1};

static bool shows_tally;

const Option TIMING_OPTIONS[] = {
    {FIELD(precision), "precision", "PERCENT",
     "stop once the ratio is known this well (1, or a tenth of the difference)"},
    {FIELD(max_pairs), "max-pairs", "N", "stop after N pairs at the latest (1000)"},
    {FIELD(duration), "for", "SECONDS", "stop after this long (60, but at least 8 pairs)"},
    {FIELD(pairs), "pairs", "N", "run exactly N pairs"},
    {FIELD(warmup), "warmup", "N", "untimed rounds to start with (1)"},
    {FIELD(wall), "wall", NULL, "judge by wall time"},
    {FIELD(together), "together", NULL,
     "let each pair share one core at the same time, which cancels drift; for single-threaded "
     "commands that only compute"},
    {FIELD(preparations), "prepare", "COMMAND",
     "run this, untimed, before each run; one for all commands, or one for each"},
    {FIELD(input), "input", "FILE", "standard input for each run; - keeps hone's own for them"},
    {FIELD(ignore_output), "ignore-output", NULL, "do not compare standard output"},
    {FIELD(ignore_status), "ignore-status", NULL, "do not compare the status, and accept any"},
    {FIELD(expect), "expect", "faster|not-slower", "exit with 3 unless that is the verdict"},
    {0}};

static bool parse_rounds(const char *option, const char *text, uint32_t least, uint32_t *count,
                         Error *err)
{
    return !text || (parse_count(option, text, count, err) &&
                     ((*count >= least && *count <= MAX_PAIRS) ||
                      misuse(err, "%s needs a number from %u to %d, not %s", option, least,
                             MAX_PAIRS, text)));
}

static bool parse_precision(const char *text, Precision *precision, Error *err)
{
    char *end;
    double percent = strtod(text, &end);
    *precision = (Precision){percent / 100, 0};
    return ((!*end || strcmp(end, "%") == 0) && percent > 0 && percent <= 100) ||
           misuse(err, "--precision needs a percentage above 0 and up to 100, not '%s'", text);
}

static bool parse_rules(const Arguments *arguments, ContestRules *rules, Error *err)
{
    *rules = (ContestRules){.warmups = 1,
                            .max_pairs = arguments->duration ? MAX_PAIRS : DEFAULT_MAX_PAIRS,
                            .is_fixed = arguments->pairs,
                            .precision = DEFAULT_PRECISION,
                            .seconds = arguments->pairs || arguments->max_pairs ? INFINITY
                                                                                : DEFAULT_SECONDS,
                            .is_strict = arguments->duration,
                            .clock = arguments->wall ? WALL_CLOCK : CPU_CLOCK,
                            .together = arguments->together,
                            .ignores_output = arguments->ignore_output,
                            .ignores_status = arguments->ignore_status};
    if (arguments->pairs && (arguments->max_pairs || arguments->precision))
        return misuse(err, "--pairs fixes the number of pairs, so it goes with neither "
                           "--max-pairs nor --precision");
    if (arguments->wall && arguments->together)
        return misuse(err, "--wall does not go with --together, where commands wait in turn");
    return parse_rounds("--pairs", arguments->pairs, 1, &rules->max_pairs, err) &&
           parse_rounds("--max-pairs", arguments->max_pairs, 1, &rules->max_pairs, err) &&
           parse_rounds("--warmup", arguments->warmup, 0, &rules->warmups, err) &&
           (!arguments->precision ||
            parse_precision(arguments->precision, &rules->precision, err)) &&
           (!arguments->duration ||
            parse_seconds("--for", arguments->duration, &rules->seconds, err));
}

/* What can be read only once goes to a file without a name, which stays open. */
static const char *keep_stream(const char *name, FILE *stream, Arena *arena, Error *err)
{
    FILE *copy = stream ? tmpfile() : NULL;
    char data[BUFSIZ];
    for (size_t size; copy && (size = fread(data, 1, sizeof data, stream)) > 0;)
        if (fwrite(data, 1, size, copy) < size)
            break;
    if (!copy || ferror(stream) || ferror(copy) || fflush(copy) != 0) {
        error_from_errno(err, "%s: cannot keep it as the input", name);
        return NULL;
    }
    fcntl(fileno(copy), F_SETFD, FD_CLOEXEC);
    return arena_printf(arena, "/proc/self/fd/%d", fileno(copy));
}

/* A pipe that nobody asked for may never end, so it is not read. */
static const char *choose_input(const char *named, Arena *arena, Error *err)
{
    static const char own[] = "/proc/self/fd/0";
    struct stat status;
    if (named && strcmp(named, "-") == 0)
        return keep_stream("standard input", stdin, arena, err);
    if (!named) {
        if (fstat(STDIN_FILENO, &status) == 0 && S_ISFIFO(status.st_mode))
            show_result("the timed runs do not get hone's standard input; see --input");
        return path_is_file(own) ? own : _PATH_DEVNULL;
    }
    if (stat(named, &status) == 0 && S_ISFIFO(status.st_mode))
        return keep_stream(named, fopen(named, "re"), arena, err);
    if (path_is_folder(named))
        errno = EISDIR;
    else if (access(named, R_OK) == 0)
        return named;
    error_from_errno(err, "%s", named);
    return NULL;
}

char **shell_words(const Arguments *arguments, const char *text, Arena *arena)
{
    const char *words[] = {arguments->shell ? arguments->shell : _PATH_BSHELL, "-c", text, NULL};
    return arena_copy(arena, words, COUNT(words), sizeof *words);
}

static void erase_tally(void)
{
    if (shows_tally)
        fputs("\r\033[K", stderr);
    shows_tally = false;
}

static void say_over_tally(const char *line)
{
    erase_tally();
    say_line(line);
}

static void show_tally(const Contest *contest)
{
    Arena arena = {0};
    erase_tally();
    fprintf(stderr, "hone: %s",
            counted(&arena, contest->pairs, contest->count > 1 ? "pair" : "run"));
    if (contest->count > 1) {
        MedianEstimate ratio = contest_ratio(contest, 1, contest->rules.clock);
        fprintf(stderr, ", ratio %.3f (%.3f to %.3f)", ratio.median, ratio.low, ratio.high);
    }
    fputs("; Ctrl-C ends it", stderr);
    shows_tally = true;
    arena_free(&arena);
}

bool contest_from_arguments(const Arguments *arguments, uint32_t count, Contest *contest,
                            Error *err)
{
    const Patterns *preparations = &arguments->preparations;
    *contest = (Contest){.count = count, .notify = say_over_tally};
    if (!arguments->quiet && terminal_can_move_cursor())
        contest->progress = show_tally;
    if (preparations->count > 1 && preparations->count != count)
        return misuse(err, "give --prepare once, or once for each command");
    if (!parse_rules(arguments, &contest->rules, err))
        return false;
    for (uint32_t i = 0; preparations->count && i < count; i++)
        contest->contenders[i].preparation =
            shell_words(arguments, preparations->items[i % preparations->count], &contest->arena);
    return (contest->rules.input = choose_input(arguments->input, &contest->arena, err));
}

bool run_contest(Contest *contest, Error *err)
{
    if ((shows_tally = contest->progress))
        fputs(contest->rules.warmups ? "hone: warming up" : "hone: timing", stderr);
    bool ok = contest_run(contest, err);
    erase_tally();
    return ok;
}

static bool is_as_expected(const char *expected, const Contest *contest, uint32_t index)
{
    SpeedVerdict verdict = judge_ratio(contest_ratio(contest, index, contest->rules.clock));
    return verdict == FASTER || (verdict == NO_DIFFERENCE && strcmp(expected, "faster") != 0);
}

void end_as_contest_says(const Arguments *arguments, const Contest *contest, const Error *err)
{
    fflush(stdout);
    if (contest->end_signal && err)
        say_line(err->message);
    if (contest->end_signal)
        die_by_signal(contest->end_signal);
    for (uint32_t i = 1; !err && arguments->expect && i < contest->count; i++)
        if (!is_as_expected(arguments->expect, contest, i)) {
            say("%s does not meet --expect %s", contest->contenders[i].name, arguments->expect);
            end_with(EXIT_UNEXPECTED);
        }
}
