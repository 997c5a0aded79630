/* translation.c - the compiler preprocesses the file, hone edits that text, and the compiler
 * compiles the result. But all that the user hears from the compiler, and the dependency file, come
 * from runs on the file itself. If anything goes wrong, such a run has the last word. */
#include "source/translation.h"

#include <paths.h>
#include <unistd.h>

#include "debug/paths.h"
#include "source/counters.h"
#include "source/hints.h"
#include "source/parser.h"
#include "source/tail.h"

enum {
    PLAIN_OPTIONS = 1 << WORD_OPTION,
    ALL_OPTIONS = PLAIN_OPTIONS | 1 << WORD_DEPENDENCIES | 1 << WORD_PREPROCESSING,
};

/* gcc gives these for text that has lost its macros and comments, or for hone's own. */
#define NO_FALSE_WARNINGS                                                                          \
    "-Wno-error", "-Wno-pedantic", "-Wno-implicit-fallthrough", "-Wno-misleading-indentation",     \
        "-Wno-declaration-after-statement", "-Wno-tautological-compare", "-Wno-address",           \
        "-Wno-unused-macros", "-Wno-dangling-else", "-Wno-switch-default", "-Wno-unused-value"

typedef struct {
    Compiler *compiler;
    const Treatment *treatment;
    const char *source, *output;
    Preprocessed unit;
    bool is_clang;
    bool is_suspect; /* gcc may have warnings to give */
    bool has_warned; /* clang has given its own */
} Translation;

static const char *stage_option(const Translation *job)
{
    return job->compiler->line.product == MAKES_ASSEMBLY ? "-S" : "-c";
}

static Patterns start_command(const Translation *job, uint32_t roles)
{
    Patterns command = command_with(&job->compiler->line, roles, &job->compiler->arena);
    if (job->is_clang)
        ADD_WORDS(job->compiler, &command, "-Qunused-arguments");
    return command;
}

static int compile_original(const Translation *job, uint32_t roles, const char *output)
{
    Patterns command = start_command(job, roles);
    ADD_WORDS(job->compiler, &command, stage_option(job), "-o", output, "-x", "c", job->source,
              job->has_warned ? "-w" : NULL);
    return run_compiler(job->compiler, command, (Pipes){0});
}

static void tell(const Translation *job, const char *what, const char *reason)
{
    job->treatment->notify(
        arena_printf(&job->compiler->arena, "%s: %s %s: %s", job->source, what,
                     job->treatment->profile ? "gets no hints" : "is not measured", reason));
}

static bool preprocess(Translation *job)
{
    Patterns command = start_command(job, PLAIN_OPTIONS);
    Bytes text, errors;
    ADD_WORDS(job->compiler, &command, "-E", "-dD", "-w", "-x", "c", job->source);
    bool ok = run_compiler(job->compiler, command, (Pipes){NULL, &text, &errors}) == 0 &&
              preprocessed_read(&job->unit, text, &job->compiler->arena);
    job->is_clang = has_macro(&job->unit, "__clang__");
    return ok;
}

static const char *find_obstacle(const Translation *job)
{
    const Preprocessed *unit = &job->unit;
    if (!has_macro(unit, "__GNUC__"))
        return "the compiler is neither gcc nor clang";
    if (!has_macro(unit, "__x86_64__") || !has_macro(unit, "__linux__") ||
        !has_macro(unit, "__LP64__"))
        return "it is not compiled for x86-64 Linux";
    if (job->treatment->profile)
        return NULL;
    if (job->compiler->line.obstacle)
        return arena_printf(&job->compiler->arena, "it is compiled with %s",
                            job->compiler->line.obstacle);
    return macro_number(unit, "__STDC_HOSTED__") ? NULL : "it is freestanding";
}

/* Writes the dependency file too. clang gives its warnings here, but gcc keeps some for later. */
static int check_syntax(Translation *job)
{
    Patterns command = start_command(job, ALL_OPTIONS | 1 << WORD_OUTPUT);
    Bytes errors = {0};
    ADD_WORDS(job->compiler, &command, "-fsyntax-only", "-x", "c", job->source);
    int status =
        run_compiler(job->compiler, command, (Pipes){.errors = job->is_clang ? NULL : &errors});
    job->is_suspect = errors.size > 0;
    return status;
}

static bool compile_text(Translation *job, Bytes text)
{
    Patterns command = start_command(job, PLAIN_OPTIONS);
    Bytes errors = {0};
    bool listens = !job->is_clang && !job->is_suspect;
    if (listens)
        ADD_WORDS(job->compiler, &command, NO_FALSE_WARNINGS);
    else
        ADD_WORDS(job->compiler, &command, "-w");
    if (job->is_clang)
        ADD_WORDS(job->compiler, &command, "-fbracket-depth=100000", "-Xclang", "-main-file-name",
                  "-Xclang", job->source);
    /* The link-time optimizer does not see the symbols of top-level assembly. */
    if (!job->treatment->profile)
        ADD_WORDS(job->compiler, &command, "-fno-lto");
    ADD_WORDS(job->compiler, &command, stage_option(job), "-o", job->output, "-x", "cpp-output",
              "-");
    int status = run_compiler(job->compiler, command, (Pipes){&text, .errors = &errors});
    job->is_suspect |= listens && (errors.size > 0 || status != 0);
    /* -Wno-error does not undo -Werror=NAME. */
    return status == 0 || (status == EXIT_FAILURE && listens && compile_text(job, text));
}

/* `counted` is NULL for a unit without counters. */
static bool compile_edited(Translation *job, Edits *edits, const SourceUnit *counted,
                           uint64_t counter_count)
{
    Buffer text = {0};
    /* gcc wants the macros for -g3, but clang would expand them again. */
    write_edited(edits, !job->is_clang, &text);
    if (counted)
        write_counting_tail(counted, counter_count, &text, edits->arena);
    bool ok = compile_text(job, buffer_bytes(&text));
    buffer_free(&text);
    return ok;
}

static void tell_fit(const Translation *job, Fit fit)
{
    Arena *arena = &job->compiler->arena;
    const char *share = fit.counts
                            ? arena_printf(arena, ", and %.1f%% of their branch counts apply",
                                           100.0 * (double)fit.applied / (double)fit.counts)
                            : "";
    job->treatment->notify(
        arena_printf(arena, "%s: the profile fits %u of %u function%s%s%s", job->source,
                     fit.fitting, fit.functions, fit.functions == 1 ? "" : "s",
                     fit.changed ? arena_printf(arena, " (%u changed)", fit.changed) : "", share));
}

static bool compile_treated(Translation *job, const UnitSyntax *syntax)
{
    Edits edits = {&job->unit, .arena = &job->compiler->arena};
    UnitModel model = model_unit(&job->unit, syntax, edits.arena);
    const Profile *profile = job->treatment->profile;
    Fit fit = profile ? hint_unit(&model, profile, &edits) : (Fit){0};
    uint64_t counter_count = profile ? 0 : add_counters(&model, &edits);
    if (!compile_edited(job, &edits, profile ? NULL : &model.described, counter_count))
        return false;
    VEC_EACH (function, &model.described.functions)
        if (function->reason)
            tell(job, function->name, function->reason);
    if (profile)
        tell_fit(job, fit);
    return true;
}

/* The program then lists it as not measured. */
static bool compile_unmeasured(Translation *job, const char *reason)
{
    Edits none = {&job->unit, .arena = &job->compiler->arena};
    SourceUnit unit = unmeasured_unit(job->source, reason, none.arena);
    return !job->treatment->profile && compile_edited(job, &none, &unit, 0);
}

static int give_warnings(const Translation *job)
{
    int status = job->is_suspect ? compile_original(job, PLAIN_OPTIONS, _PATH_DEVNULL) : 0;
    if (status != 0 && path_is_file(job->output))
        unlink(job->output);
    return status;
}

static int compile_checked(Translation *job, const char **reason)
{
    Compiler *compiler = job->compiler;
    Patterns options = start_command(job, PLAIN_OPTIONS);
    UnitSyntax syntax;
    if (!parse_unit(&job->unit, &options, &syntax, compiler->err)) {
        compiler->is_broken = true;
        return EXIT_FAILURE;
    }
    *reason = syntax.reason;
    if (!*reason && syntax.definitions.count) {
        if (compile_treated(job, &syntax))
            return give_warnings(job);
        *reason = "the compiler refuses it with hone's additions";
    }
    if (*reason && compile_unmeasured(job, *reason))
        return give_warnings(job);
    job->has_warned = job->is_clang;
    return compile_original(job, PLAIN_OPTIONS, job->output);
}

int translate(Compiler *compiler, const Treatment *treatment, const char *source,
              const char *output)
{
    Translation job = {compiler, treatment, source, .output = output};
    const char *reason = preprocess(&job) ? find_obstacle(&job) : "it cannot be preprocessed";
    int status = reason ? EXIT_FAILURE : check_syntax(&job);
    if (status == 0) {
        status = compile_checked(&job, &reason);
    } else if (reason || !job.is_clang) {
        status = compile_original(&job, ALL_OPTIONS, output);
        reason = reason ? reason : "it does not pass -fsyntax-only";
    }
    if (status == 0 && reason)
        tell(&job, "it", reason);
    return status;
}
