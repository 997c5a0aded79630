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
        return misuse(err, "name two commands, as in: hone compare './old input' './new input'");
    if (count > MAX_CONTENDERS)
        return misuse(err, "at most %d commands can be compared; put each in quotes",
                      MAX_CONTENDERS);
    if (arguments->names.count > count)
        return misuse(err, "there are more names than commands");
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

static const Option OPTIONS[] = {
    {FIELD(shell), "shell", "PROGRAM", "run the commands with this, and not with sh"},
    {FIELD(names), "name", "NAME", "what to call each command in turn"},
    {FIELD(json), "json", NULL, "write JSON, with every time"},
    {FIELD(quiet), "quiet", NULL, "show no progress", 'q'},
    {0}};

const Command COMPARE_COMMAND = {
    .name = "compare",
    .summary = "say which of two commands is faster",
    .usage = "hone compare 'COMMAND A' 'COMMAND B'...\n",
    .description =
        "Says whether B is faster than A, slower, or no different. It runs them in shuffled pairs "
        "until the ratio of their CPU times is known well, and checks that their output and status "
        "agree. Further commands are compared with A too. Ctrl-C shows what is known so far.",
    .syntax = {{{"Options", OPTIONS}, {"Timing", TIMING_OPTIONS}}, MANY_COMMANDS},
    .examples = "# Two ways to the same output, for at most a second\n"
                "hone compare --for 1 'wc -l < /bin/bash' 'cat /bin/bash | wc -l'\n"
                "# In a script: exit with 3 unless the second is faster\n"
                "hone compare --expect faster --ignore-output \\\n"
                "    'gzip -6 -c /bin/bash' 'gzip -1 -c /bin/bash'\n",
    .manual = "commands.md",
    .run = run,
};
