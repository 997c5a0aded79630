#include <string.h>

#include "cli/commands.h"
#include "cli/timing.h"
#include "live/launch.h"
#include "report/contest_output.h"

enum { LETTERS = 26 };

/* NULL if it takes a shell. */
static char **plain_words(const char *text, Arena *arena)
{
    VEC(char *) words = {0};
    char *rest, *copy = arena_printf(arena, "%s", text);
    for (char *word = strtok_r(copy, " \t", &rest); word; word = strtok_r(NULL, " \t", &rest))
        vec_push(arena, &words, word);
    bool is_plain = words.count && !strpbrk(text, "|&;<>()$`\\\"'*?[]#~{}!\n") &&
                    !strchr(words.items[0], '=') &&
                    find_program(arena, words.items[0], &(Error){0});
    vec_push(arena, &words, NULL);
    return is_plain ? words.items : NULL;
}

/* A shell's time would blur short commands. If one needs it, all pay for it. */
static void enter_commands(const Arguments *arguments, Contest *contest)
{
    Arena *arena = &contest->arena;
    bool needs_shell = arguments->shell;
    for (uint32_t i = 0; i < contest->count; i++) {
        Contender *contender = &contest->contenders[i];
        contender->name = i < arguments->names.count ? arguments->names.items[i]
                          : contest->count > LETTERS ? arena_printf(arena, "#%u", i + 1)
                                                     : arena_printf(arena, "%c", 'A' + i);
        contender->text = arguments->files.items[i];
        contender->words = plain_words(contender->text, arena);
        needs_shell |= !contender->words;
    }
    for (uint32_t i = 0; needs_shell && i < contest->count; i++)
        contest->contenders[i].words = shell_words(arguments, contest->contenders[i].text, arena);
}

static bool run(const Arguments *arguments, Error *err)
{
    uint32_t count = arguments->files.count;
    if (count == 0 || (count == 1 && arguments->expect))
        return error_set(err, "name two commands, as in: hone compare './old input' './new input'");
    if (count > MAX_CONTENDERS)
        return error_set(err, "at most %d commands can be compared; put each in quotes",
                         MAX_CONTENDERS);
    if (arguments->names.count > count)
        return error_set(err, "there are more names than commands");
    Contest contest;
    bool ok = contest_from_arguments(arguments, count, &contest, err);
    if (ok) {
        enter_commands(arguments, &contest);
        ok = run_contest(&contest, err);
    }
    if (ok)
        (arguments->json ? print_contest_json : print_contest)(&contest, stdout);
    end_as_contest_says(arguments, &contest, ok ? NULL : err);
    arena_free(&contest.arena);
    return ok;
}

const Command COMPARE_COMMAND = {
    .name = "compare",
    .usage = "  hone compare 'COMMAND A' 'COMMAND B'...\n",
    .description =
        "Says whether B is faster than A, slower, or no different. It runs them in shuffled pairs\n"
        "until the ratio of their CPU times is known well, and checks that their output and "
        "status\n"
        "agree. Further commands are compared with A too. Ctrl-C shows what is known so far.\n\n"
        "      --precision PERCENT  stop once the ratio is known this well (1, or a tenth of the\n"
        "                           difference)\n"
        "      --max-pairs N        or after N pairs (1000)\n"
        "      --for SECONDS        or after this long (60, but at least 8 pairs)\n"
        "      --pairs N            run exactly N pairs\n"
        "      --warmup N           untimed rounds to start with (1)\n"
        "      --wall               judge by wall time\n"
        "      --together           let each pair share one core at the same time, which cancels\n"
        "                           drift; for single-threaded commands that only compute\n"
        "      --prepare COMMAND    run this, untimed, before each run; once, or for each command\n"
        "      --input FILE         standard input for each run; '-' keeps hone's own for them\n"
        "      --ignore-output      do not compare standard output\n"
        "      --ignore-status      do not compare the status, and accept any\n"
        "      --expect VERDICT     exit with 3 unless it is 'faster', or 'not-slower'\n"
        "      --shell PROGRAM      run the commands with this, and not with sh\n"
        "      --name NAME          what to call each command in turn\n"
        "      --json               as JSON, with every time\n"
        "  -q, --quiet              show no progress\n",
    .options = TIMING_OPTIONS " shell name json quiet",
    .operands = MANY_COMMANDS,
    .run = run,
};
