/* translation.c - the compiler preprocesses the file, hone edits that text, and the compiler
 * compiles the result. What it says in those runs only shows that there is something to say: the
 * user hears what it says of the file itself, in a run that is made for that. */
#include "source/translation.h"

#include <string.h>
#include <unistd.h>

#include "debug/paths.h"
#include "source/counters.h"
#include "source/early.h"
#include "source/hints.h"
#include "source/parser.h"
#include "source/tail.h"

enum {
    PLAIN_OPTIONS = 1 << WORD_OPTION,
    ALL_OPTIONS =
        PLAIN_OPTIONS | 1 << WORD_READING | 1 << WORD_DEPENDENCIES | 1 << WORD_PREPROCESSING,
};

/* Text that has lost its macros and comments would get these in most files, and so would hone's. */
#define NO_FALSE_WARNINGS                                                                          \
    "-Wno-error", "-Wno-implicit-fallthrough", "-Wno-misleading-indentation",                      \
        "-Wno-declaration-after-statement", "-Wno-tautological-compare", "-Wno-address",           \
        "-Wno-unused-macros", "-Wno-dangling-else", "-Wno-unused-value"
#define FOR_CLANG                                                                                  \
    "-Wno-unknown-warning-option", "-Wno-gnu-line-marker", "-Wno-parentheses-equality",            \
        "-Wno-constant-logical-operand", "-Wno-self-assign", "-Wno-reserved-identifier",           \
        "-Qunused-arguments", "-fbracket-depth=100000"

/* Counters make small functions larger, and these would no longer be inlined. */
static const char *const GCC_INLINING[] = {"--param=max-inline-insns-auto=30",
                                           "--param=early-inlining-insns=14",
                                           "--param=max-inline-insns-single=100", NULL};
static const char *const CLANG_INLINING[] = {"-mllvm", "-inline-threshold=275", NULL};

typedef struct {
    Compiler *compiler;
    const Treatment *treatment;
    const char *source, *output;
    Preprocessed unit;
    UnitSyntax syntax;
    bool has_news;      /* the compiler may have something to say */
    bool has_late_news; /* and may have to make code for that */
} Translation;

static const char *stage_option(const Translation *job)
{
    return job->compiler->line.product == MAKES_ASSEMBLY ? "-S" : "-c";
}

static Patterns start_command(const Translation *job, uint32_t roles)
{
    return command_with(&job->compiler->line, roles, &job->compiler->arena);
}

static int compile_original(const Translation *job, Patterns command, const char *output)
{
    /* Some options are for the link that follows. */
    bool is_early = job->compiler->is_clang && job->compiler->line.product == MAKES_PROGRAM;
    ADD_WORDS(job->compiler, &command, stage_option(job), "-o", output, "-x", "c", job->source,
              is_early ? "-Qunused-arguments" : NULL);
    return run_compiler(job->compiler, command, (Pipes){0});
}

/* `function` is NULL for the whole file. */
static void tell(const Translation *job, const char *function, const char *reason)
{
    const char *lack = job->treatment->profile ? "gets no hints" : "is not measured";
    job->treatment->notify(arena_printf(&job->compiler->arena, "%s%s%s %s: %s", job->source,
                                        function ? ": " : "", function ? function : "", lack,
                                        reason));
}

/* Writes the dependency file too. */
static bool preprocess_once(Translation *job)
{
    Compiler *compiler = job->compiler;
    Patterns command = start_command(job, ALL_OPTIONS & ~(1 << WORD_PREPROCESSING));
    Bytes text, errors = {0};
    name_dependencies(&compiler->line, compiler->is_clang, &command, &compiler->arena);
    ADD_WORDS(compiler, &command, "-E", "-dD", "-Wno-unused-command-line-argument", "-x", "c",
              job->source);
    bool ok = run_compiler(compiler, command, (Pipes){NULL, &text, &errors}) == 0 &&
              preprocessed_read(&job->unit, text, &compiler->arena);
    compiler->is_clang |= has_macro(&job->unit, "__clang__");
    job->has_news = job->has_late_news = errors.size > 0 || compiler->line.is_talkative;
    return ok;
}

/* What -Wp,-MD means depends on the compiler, which only its text tells. */
static bool preprocess(Translation *job)
{
    const Compiler *compiler = job->compiler;
    bool was_clang = compiler->is_clang;
    return preprocess_once(job) && (compiler->is_clang == was_clang ||
                                    !has_option(&compiler->line, "-Wp,-M") || preprocess_once(job));
}

/* Before each `asm` in a function, gcc gives the assembler its file's name with nothing escaped.
 * The name that ends in a slash is that of the working directory. */
static bool has_unquotable_name(const Preprocessed *unit)
{
    VEC_EACH (file, &unit->files) {
        const char *last = strrchr(file->name, '/');
        if (strpbrk(file->name, "\"\n") && !(last && !last[1]))
            return true;
    }
    return false;
}

static const char *find_obstacle(const Translation *job)
{
    const Preprocessed *unit = &job->unit;
    const char *option = job->compiler->line.obstacle;
    if (!has_macro(unit, "__GNUC__"))
        return "the compiler is neither gcc nor clang";
    if (!has_macro(unit, "__x86_64__") || !has_macro(unit, "__linux__") ||
        !has_macro(unit, "__LP64__"))
        return "it is not compiled for x86-64 Linux";
    if (job->treatment->profile)
        return NULL;
    if (option)
        return arena_printf(&job->compiler->arena, "it is compiled with %s", option);
    if (!job->compiler->is_clang && has_unquotable_name(unit))
        return "gcc would take a quote or a newline in its path, or a header's, for assembly code";
    return macro_number(unit, "__STDC_HOSTED__") ? NULL : "it is freestanding";
}

/* clang gives all its other warnings before it optimizes. */
static bool is_from_front_end(const Compiler *compiler, Bytes errors)
{
    static const char *const LATE[] = {
        "-Wframe-larger-than", "-Wbackend-plugin",   "-Winline-asm",
        "-Wsource-mgr",        "-Wpass-failed",      "-Wattribute-warning",
        "-Wmisexpect",         "-Watomic-alignment", "remark: "};
    for (size_t i = 0; i < COUNT(LATE); i++)
        if (strstr((const char *)errors.data, LATE[i]))
            return false;
    return compiler->is_clang && strstr((const char *)errors.data, "[-W");
}

static bool compile_text(Translation *job, Bytes text)
{
    Compiler *compiler = job->compiler;
    Patterns command = start_command(job, PLAIN_OPTIONS);
    Bytes errors = {0};
    bool listens = !job->has_news;
    ADD_WORDS(compiler, &command, NO_FALSE_WARNINGS, listens ? NULL : "-w");
    if (compiler->is_clang)
        ADD_WORDS(compiler, &command, FOR_CLANG, "-Xclang", "-main-file-name", "-Xclang",
                  job->source);
    /* The link-time optimizer does not see the symbols of top-level assembly. */
    if (!job->treatment->profile)
        ADD_WORDS(compiler, &command, "-fno-lto");
    if (!job->treatment->profile && inlines_as_usual(&compiler->line))
        add_words(compiler, &command, compiler->is_clang ? CLANG_INLINING : GCC_INLINING);
    ADD_WORDS(compiler, &command, stage_option(job), "-o", job->output, "-x", "cpp-output", "-");
    int status = run_compiler(compiler, command, (Pipes){&text, .errors = &errors});
    job->has_news |= errors.size > 0 || status != 0;
    job->has_late_news |= status != 0 || (errors.size > 0 && !is_from_front_end(compiler, errors));
    /* -Wno-error does not undo -Werror=NAME. */
    return status == 0 || (status == EXIT_FAILURE && listens && compile_text(job, text));
}

/* `counted` is NULL for a unit without counters. */
static bool compile_edited(Translation *job, Edits *edits, const SourceUnit *counted,
                           uint64_t counter_count)
{
    Buffer text = {0};
    if (counted)
        edit_early_functions(&job->syntax, edits);
    /* gcc wants the macros for -g3, but clang would expand them again. */
    write_edited(edits, !job->compiler->is_clang, &text);
    if (counted) {
        write_counting_tail(counted, counter_count, &text, edits->arena);
        write_early_tail(&job->unit, &job->syntax, &text, edits->arena);
    }
    bool ok = compile_text(job, buffer_bytes(&text));
    buffer_free(&text);
    return ok;
}

static void tell_fit(const Translation *job, Fit fit)
{
    Arena *arena = &job->compiler->arena;
    const char *changed = fit.changed ? arena_printf(arena, " (%u changed)", fit.changed) : "";
    const char *share = fit.counts
                            ? arena_printf(arena, ", and %.1f%% of their branch counts apply",
                                           100.0 * (double)fit.applied / (double)fit.counts)
                            : "";
    job->treatment->notify(arena_printf(arena, "%s: the profile fits %u of %u function%s%s%s",
                                        job->source, fit.fitting, fit.functions,
                                        fit.functions == 1 ? "" : "s", changed, share));
}

static bool compile_treated(Translation *job)
{
    Edits edits = {&job->unit, .arena = &job->compiler->arena};
    UnitModel model = model_unit(&job->unit, &job->syntax, edits.arena);
    const Profile *profile = job->treatment->profile;
    Fit fit = profile ? hint_unit(&model, profile, &edits) : (Fit){0};
    uint64_t counter_count =
        profile ? 0 : add_counters(&model, has_option(&job->compiler->line, "-fsanitize="), &edits);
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

/* False if it is left to a plain run. */
static bool compile_parsed(Translation *job, const char **reason)
{
    Compiler *compiler = job->compiler;
    Patterns options = start_command(job, PLAIN_OPTIONS);
    compiler->is_broken |= !parse_unit(&job->unit, &options, &job->syntax, compiler->err);
    if (compiler->is_broken)
        return false;
    *reason = job->syntax.reason;
    if (!*reason && job->syntax.definitions.count) {
        if (compile_treated(job))
            return true;
        *reason = "the compiler refuses it with hone's additions";
    }
    return *reason && compile_unmeasured(job, *reason);
}

/* Edited text does not show every warning, and a build must not pass that would have failed. */
static bool may_fail_for_warnings(const CommandLine *line)
{
    return has_option(line, "-Werror") || has_option(line, "-pedantic-errors");
}

/* Its output goes to the folder, and so does whatever the compiler writes beside that. */
static int give_news(const Translation *job)
{
    Compiler *compiler = job->compiler;
    Patterns command = start_command(job, ALL_OPTIONS & ~(1 << WORD_DEPENDENCIES));
    /* Only a front end's warnings can be missing then. With -fsyntax-only gcc stops too early. */
    if (!job->has_late_news)
        ADD_WORDS(compiler, &command, compiler->is_clang ? "-fsyntax-only" : "-flto",
                  compiler->is_clang ? "-Qunused-arguments" : NULL);
    if (has_option(&compiler->line, "-save-temps"))
        ADD_WORDS(compiler, &command, "-save-temps=cwd");
    int status = compile_original(
        job, command, path_join(&compiler->arena, compiler->folder, basename(job->source)));
    if (status != 0 && path_is_file(job->output))
        unlink(job->output);
    return status;
}

int translate(Compiler *compiler, const Treatment *treatment, const char *source,
              const char *output)
{
    Translation job = {compiler, treatment, source, .output = output};
    const char *reason = preprocess(&job) ? find_obstacle(&job) : "it cannot be preprocessed";
    int status = 0;
    if (reason || !compile_parsed(&job, &reason))
        status = compile_original(&job, start_command(&job, ALL_OPTIONS), output);
    else if (job.has_news || may_fail_for_warnings(&compiler->line))
        status = give_news(&job);
    if (status == 0 && reason)
        tell(&job, NULL, reason);
    return status;
}
