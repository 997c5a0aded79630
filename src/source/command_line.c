#include "source/command_line.h"

#include <libiberty/libiberty.h>
#include <string.h>
#include <unistd.h>

#include "base/naming.h"
#include "debug/paths.h"
#include "live/launch.h"
#include "source/preprocessed.h"

#define LAUNCHERS "ccache sccache distcc icecc"
#define WITH_VALUE                                                                                 \
    "-A -B -D -F -I -L -MF -MJ -MQ -MT -T -U -Xassembler -Xclang -Xlinker -Xpreprocessor -arch "   \
    "-aux-info -cxx-isystem -dumpbase -dumpbase-ext -dumpdir -e -idirafter -imacros -imultiarch "  \
    "-imultilib -include -include-pch -iprefix -iquote -isysroot -isystem -ivfsoverlay "           \
    "-iwithprefix -iwithprefixbefore -l -mllvm -o -resource-dir -rpath -serialize-diagnostics "    \
    "-specs -target -u -wrapper -x -z --assert --config --define-macro --entry --for-assembler "   \
    "--for-linker --imacros --include --include-directory --language --library-directory "         \
    "--output --param --prefix --serialize-diagnostics --specs --sysroot --undefine-macro "        \
    "-G -Tbss -Tdata -Ttext -Xanalyzer -Xarch_device -Xarch_host -Xclangas -Xopenmp-target "       \
    "-ccc-gcc-name -ccc-install-dir -dependency-dot -dependency-file -fdebug-compilation-dir "     \
    "-ftrapv-handler -gen-cdb-fragment-path -iframework -isystem-after -iwithsysroot -meabi "      \
    "-mthread-model -vfsoverlay -working-directory --dump --dumpbase --dumpbase-ext --dumpdir "    \
    "--force-link --include-directory-after --include-prefix --include-with-prefix "               \
    "--include-with-prefix-after --include-with-prefix-before --machine --rtlib --std --stdlib"
#define WRITES_DEPENDENCIES "-MD -MMD --write-dependencies --write-user-dependencies"
#define WITHOUT_CODE                                                                               \
    "-E -M -MM -fsyntax-only -### --help --version --analyze --preprocess --dependencies "         \
    "--user-dependencies -emit-ast -dumpmachine -dumpversion -dumpfullversion -dumpspecs"
#define OTHER_SUFFIXES                                                                             \
    "i ii cc cp cxx cpp CPP c++ C m mi mm M mii cu hip cl s S sx f for ftn F FOR fpp FPP FTN f90 " \
    "f95 f03 f08 F90 F95 F03 F08 go d ads adb ll bc"

static bool is_one_of(const char *word, const char *words)
{
    return spells_one_of(word, strlen(word), words);
}

static const char *suffix_of(const char *path)
{
    const char *dot = strrchr(basename(path), '.');
    return dot ? dot + 1 : "";
}

/* As g++ and clang++-22 do. */
static bool takes_c_for_cpp(const CommandLine *line)
{
    return strstr(basename(vec_last(&line->compiler)), "++");
}

static void add_input(CommandLine *line, const char *path, const char *language, Arena *arena)
{
    const char *suffix = suffix_of(path);
    bool is_c = language ? strcmp(language, "c") == 0 : strcmp(suffix, "c") == 0;
    WordRole role =
        is_c || language || is_one_of(suffix, OTHER_SUFFIXES) ? WORD_OTHER_SOURCE : WORD_LINKED;
    /* It is read more than once, so it has to be a plain file. */
    if (is_c && (language || !takes_c_for_cpp(line)) && strcmp(path, "-") != 0 &&
        !starts_with(path, "/dev/") && path_is_file(path))
        role = WORD_C_SOURCE;
    vec_push(arena, &line->words, (CommandWord){path, language, role});
    line->c_source_count += role == WORD_C_SOURCE;
    line->other_source_count += role == WORD_OTHER_SOURCE;
    line->linked_count += role == WORD_LINKED;
}

/* Of an option that has it in the same word or in the next; NULL for any other option. */
static const char *value_of(char **word, const char *letter, const char *name)
{
    if (strcmp(*word, letter) == 0 || strcmp(*word, name) == 0)
        return word[1];
    if (starts_with(*word, name) && (*word)[strlen(name)] == '=')
        return *word + strlen(name) + 1;
    return starts_with(*word, letter) ? *word + strlen(letter) : NULL;
}

/* How CMake gives clang a precompiled header: in four words. */
static bool is_clangs_own_include(char **word)
{
    return strcmp(*word, "-Xclang") == 0 && word[1] &&
           is_one_of(word[1], "-include -include-pch") && word[2] && word[3];
}

static WordRole read_option(CommandLine *line, char **word)
{
    const char *option = *word, *output = value_of(word, "-o", "--output");
    Product product = is_one_of(option, "-c --compile")    ? MAKES_OBJECTS
                      : is_one_of(option, "-S --assemble") ? MAKES_ASSEMBLY
                      : is_one_of(option, WITHOUT_CODE)    ? MAKES_NO_CODE
                                                           : MAKES_PROGRAM;
    line->product = MAX(line->product, product);
    line->output = output ? output : line->output;
    if (is_one_of(option, "-nostdlib -nodefaultlibs -nolibc -nostartfiles -masm=intel -emit-llvm "
                          "-traditional-cpp -fdirectives-only -femulated-tls"))
        line->obstacle = option;
    if (output || product != MAKES_PROGRAM)
        return WORD_OUTPUT;
    if (starts_with(option, "-finput-charset=") || is_clangs_own_include(word))
        return WORD_READING;
    if (starts_with(option, "-M") || starts_with(option, "-Wp,-M") ||
        is_one_of(option, WRITES_DEPENDENCIES))
        return WORD_DEPENDENCIES;
    return is_one_of(option, "-P -C -CC -H -v -dM -dN -dI -dU") ||
                   starts_with(option, "-save-temps")
               ? WORD_PREPROCESSING
               : WORD_OPTION;
}

/* The split-off files would go with the objects, which are only temporary. */
static void keep_debug_information_whole(CommandLine *line)
{
    VEC_EACH (word, &line->words)
        if (word->role == WORD_OPTION && starts_with(word->text, "-gsplit-dwarf"))
            word->text = "-gno-split-dwarf";
}

CommandLine read_command_line(char **argv, Arena *arena)
{
    CommandLine line = {0};
    vec_push(arena, &line.compiler, *argv);
    while (is_one_of(basename(*argv), LAUNCHERS) && argv[1] && *argv[1] != '-')
        vec_push(arena, &line.compiler, *++argv);
    char **expanded = argv;
    expandargv(&(int){countargv(argv)}, &expanded);
    line.has_response_file = expanded != argv;
    const char *language = NULL;
    for (char **word = expanded + 1; *word; word++) {
        if (**word != '-' || !(*word)[1]) {
            add_input(&line, *word, language, arena);
            continue;
        }
        const char *named = value_of(word, "-x", "--language");
        int values = is_clangs_own_include(word) ? 3 : is_one_of(*word, WITH_VALUE);
        WordRole role = read_option(&line, word);
        if (values && !word[1]) {
            line.product = MAKES_NO_CODE;
            break;
        }
        if (named)
            language = strcmp(named, "none") == 0 ? NULL : named;
        for (int i = 0; !named && i <= values; i++)
            vec_push(arena, &line.words, (CommandWord){word[i], .role = role});
        line.is_talkative |= role == WORD_PREPROCESSING;
        word += values;
    }
    if (line.product == MAKES_PROGRAM)
        keep_debug_information_whole(&line);
    /* The compiler will refuse this. */
    if (line.output && line.product != MAKES_PROGRAM &&
        line.c_source_count + line.other_source_count > 1)
        line.product = MAKES_NO_CODE;
    return line;
}

static bool is_named_like_compiler(const char *path)
{
    const char *name = basename(path);
    return (strstr(name, "cc") || strstr(name, "clang")) && !strstr(name, ".so");
}

bool check_launchers(const CommandLine *line, Arena *arena, Error *err)
{
    const char *command = vec_last(&line->compiler);
    if (is_named_like_compiler(command))
        return true;
    VEC_EACH (word, &line->words) {
        if (word->role > WORD_LINKED)
            break;
        const char *program = word->role == WORD_LINKED && is_named_like_compiler(word->text)
                                  ? find_program(arena, word->text, &(Error){0})
                                  : NULL;
        if (program && access(program, X_OK) == 0)
            return error_set(err,
                             "%s is no compiler, nor one of the launchers that hone knows "
                             "(" LAUNCHERS "); put it first, as in: %s hone cc %s",
                             command, command, word->text);
    }
    return true;
}

Patterns command_with(const CommandLine *line, uint32_t roles, Arena *arena)
{
    Patterns command = line->compiler;
    vec_keep(arena, &command);
    const char *language = NULL;
    VEC_EACH (word, &line->words) {
        if (!(roles >> word->role & 1))
            continue;
        if (word->role >= WORD_LINKED && word->language != language) {
            language = word->language;
            vec_push(arena, &command, "-x");
            vec_push(arena, &command, language ? language : "none");
        }
        vec_push(arena, &command, word->text);
    }
    return command;
}

bool has_option(const CommandLine *line, const char *start)
{
    VEC_EACH (word, &line->words)
        if (word->role < WORD_LINKED && starts_with(word->text, start))
            return true;
    return false;
}

static const char *with_suffix(const char *path, const char *suffix, Arena *arena)
{
    const char *dot = strrchr(basename(path), '.');
    return arena_printf(arena, "%.*s.%s", (int)(dot ? (size_t)(dot - path) : strlen(path)), path,
                        suffix);
}

const char *output_for(const CommandLine *line, const char *source, Arena *arena)
{
    static const char SUFFIXES[2][2][3] = {{"o", "s"}, {"bc", "ll"}};
    const char *suffix = SUFFIXES[has_option(line, "-emit-llvm")][line->product == MAKES_ASSEMBLY];
    return line->output ? line->output : with_suffix(basename(source), suffix, arena);
}

void name_dependencies(const CommandLine *line, bool is_clang, Patterns *command, Arena *arena)
{
    bool is_asked = false;
    VEC_EACH (word, &line->words)
        is_asked |= word->role == WORD_DEPENDENCIES && is_one_of(word->text, WRITES_DEPENDENCIES);
    /* clang takes these for -MD and -MF; gcc hands them on unread. */
    bool has_file = is_clang && (has_option(line, "-Wp,-MD,") || has_option(line, "-Wp,-MMD,"));
    if (!line->output || !(is_asked || has_file))
        return;
    if (!has_file && !has_option(line, "-MF"))
        vec_push(arena, command,
                 arena_printf(arena, "-MF%s", with_suffix(line->output, "d", arena)));
    if (!has_option(line, "-MT") && !has_option(line, "-MQ"))
        vec_push(arena, command, arena_printf(arena, "-MQ%s", line->output));
}

bool inlines_as_usual(const CommandLine *line)
{
    bool is_usual = false;
    VEC_EACH (word, &line->words) {
        if (word->role != WORD_OPTION)
            continue;
        if (strstr(word->text, "inlin") && !starts_with(word->text, "-W"))
            return false;
        if (starts_with(word->text, "-O"))
            is_usual = strcmp(word->text, "-O2") == 0;
    }
    return is_usual;
}
