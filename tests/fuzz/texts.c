/* texts.c - targets that take text. */
#include <errno.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "cli/merge_inputs.h"
#include "fuzz.h"
#include "import/import.h"
#include "live/procfs.h"
#include "machine/resize.h"
#include "machine/rules.h"
#include "passes/registry.h"
#include "probe/selectors.h"
#include "profile/writer.h"
#include "report/names.h"
#include "source/columns.h"
#include "source/command_line.h"
#include "llvm/upgrade.h"

/* What has been imported can be read back. Inputs of odd size have to be recognized. */
static void import_text(Bytes input, const char *format)
{
    const char *binary = "traced", *path;
    ImportOptions options = {as_file(input), input.size % 2 ? NULL : format,
                             .binaries = {&binary, 1, 1}, .notify = ignore_notice};
    Profile profile;
    Error err;
    if (bytes_start_with(input, "PERFILE2") /* which perf would parse */ ||
        !import_profile(&options, &profile, &err))
        return;
    FILE *out = new_result(&path);
    profile_write(out, &profile);
    fclose(out);
    profile_free(&profile);
    require(profile_read(&profile, path, &err), &err);
    profile_free(&profile);
}

static void run_perf(Bytes input, Arena *arena)
{
    (void)arena;
    import_text(input, "perf");
}

static void run_fdata(Bytes input, Arena *arena)
{
    (void)arena;
    import_text(input, "fdata");
}

static void run_preaggregated(Bytes input, Arena *arena)
{
    (void)arena;
    import_text(input, "preagg");
}

static void run_plain(Bytes input, Arena *arena)
{
    (void)arena;
    import_text(input, "plain");
}

/* Cuts off the first line, and returns the rest. */
static char *past_first_line(char *text)
{
    strsep(&text, "\n");
    return text ? text : (char *)"";
}

/* The first line is also taken for the value of --units. */
static void run_model(Bytes input, Arena *arena)
{
    static const char *const forms[] = {"add r64,m64", "vaddps ymm,ymm,ymm", "mul", "cmp r32,imm"};
    char *units = as_text(input, arena);
    past_first_line(units);
    Error err;
    const Model *model = model_parse("model", input, arena, &err);
    const Model *resized =
        model ? model_resized(model, 0, units + (*units == '#'), arena, &err) : 0;
    model = resized ? resized : model;
    for (size_t i = 0; model && i < COUNT(forms); i++) {
        const Cost *cost = model_cost(model, forms[i], &(bool){false});
        model_fuses(model, forms[i]);
        model_domain(model, forms[i]);
        if (cost->use_count)
            model_units_name(model, cost->uses[0].units, arena);
    }
}

/* A selector, and then a name for it to match. */
static void run_selector(Bytes input, Arena *arena)
{
    const char *pattern = as_text(input, arena), *name = past_first_line((char *)pattern);
    Selectors selectors;
    Error err;
    display_name(arena, name, 0);
    if (!selectors_parse(&selectors, &(Patterns){&pattern, 1, 1}, &(Patterns){0}, arena, &err))
        return;
    selectors_of_site(&selectors, selectors_of_module(&selectors, name), name);
    selectors_of_symbol(&selectors, selectors.measured, name);
    selectors_of_stub(&selectors, selectors.measured, name);
    selectors_of_file(&selectors, selectors.measured, name);
    selectors_of_address(&selectors, selectors.measured, input.size);
}

/* Words for `hone cc`, of which each is also tried as the value of --passes. */
static void run_words(Bytes input, Arena *arena)
{
    VEC(char *) words = {0};
    char *rest = as_text(input, arena);
    if (strchr(rest, '@')) /* a response file, which libiberty parses */
        return;
    do {
        vec_push(arena, &words, strsep(&rest, " "));
        parse_pipeline(vec_last(&words), &(Pipeline){0}, &(Error){0});
    } while (rest);
    vec_push(arena, &words, NULL);
    CommandLine line = read_command_line(words.items, arena);
    Patterns command = command_with(&line, UINT32_MAX, arena);
    name_dependencies(&line, input.size % 2, &command, arena);
    output_for(&line, words.items[0], arena);
    inlines_as_usual(&line);
}

/* A C file, a form feed, and what the compiler has made of it. */
static void run_c_text(Bytes input, Arena *arena)
{
    const uint8_t *feed = memchr(input.data, '\f', input.size);
    Bytes source = {input.data, feed ? (size_t)(feed - input.data) : 0};
    Bytes text = {input.data + source.size, input.size - source.size};
    text.data = (const uint8_t *)as_text(text, arena);
    Preprocessed unit;
    if (!preprocessed_read(&unit, text, arena))
        return;
    macro_number(&unit, "__STDC_VERSION__");
    const char *path = as_file(source);
    VEC_EACH (file, &unit.files)
        file->name = file == unit.files.items ? path : basename(file->name);
    bool *is_wanted = memset(arena_reserve(arena, unit.files.count, 1), true, unit.files.count);
    find_sources(&unit, is_wanted, &(SourceUnit){0}, arena);
}

static void run_old_ir(Bytes input, Arena *arena)
{
    upgrade_text(as_text(input, arena), arena);
}

/* A list, whose first line is also tried as the value of --weights. Its names cannot lead out of
 * the small folder that seeds.py has made. */
static void run_merge_list(Bytes input, Arena *arena)
{
    if (memchr(input.data, '/', input.size) || memmem(input.data, input.size, "..", 2))
        return;
    const char *list = as_file(input), *weights = as_text(input, arena);
    past_first_line((char *)weights);
    Arguments arguments = {.lists = {&list, 1, 1}, .weights = {&weights, input.size % 2, 1}};
    MergeInputs inputs;
    require(chdir("listed") == 0, &(Error){"the folder for lists is missing"});
    if (find_merge_inputs(&arguments, &inputs, arena, &(Error){0}))
        VEC_EACH (each, &inputs)
            require(each->weight && *each->path, &(Error){"an input has no weight or no name"});
    require(chdir("..") == 0, &(Error){"cannot leave the folder for lists"});
}

static void check_thread_name(const char *name)
{
    TaskStatus status;
    uint64_t image = process_image(getpid());
    prctl(PR_SET_NAME, name);
    require(task_status_read(getpid(), &status) && status.process == getpid() &&
                status.user == geteuid() && status.is_running && !status.is_ending &&
                !status.tracer && process_image(getpid()) == image,
            &(Error){"a thread's name has changed what /proc says of it"});
    prctl(PR_SET_NAME, program_invocation_short_name);
}

static void check_file_name(const char *name, Arena *arena)
{
    int file = memfd_create(name, MFD_CLOEXEC);
    if (file < 0) /* too long */
        return;
    void *page = mmap(NULL, PAGE_BYTES, PROT_READ, MAP_SHARED, file, 0);
    Maps maps;
    Error err;
    require(maps_read(getpid(), arena, &maps, &err), &err);
    const Mapping *found = maps_at(&maps, (uint64_t)page);
    require(found && found->is_shared && !found->is_executable &&
                strcmp(found->name, arena_printf(arena, "/memfd:%s (deleted)", name)) == 0,
            &(Error){"a mapping has not been read as it was made"});
    munmap(page, PAGE_BYTES);
    close(file);
}

/* The kernel writes /proc. A program chooses only the names of its threads and its files. */
static void run_procfs(Bytes input, Arena *arena)
{
    check_thread_name(as_text(input, arena));
    check_file_name(as_text(input, arena), arena);
}

const Target TEXT_TARGETS[] = {{"perf", .run = run_perf},
                               {"fdata", .run = run_fdata},
                               {"preagg", .run = run_preaggregated},
                               {"plain", .run = run_plain},
                               {"model", .run = run_model},
                               {"selector", .run = run_selector},
                               {"words", .run = run_words},
                               {"c_text", .run = run_c_text},
                               {"old_ir", .run = run_old_ir},
                               {"merge_list", .run = run_merge_list},
                               {"procfs", .run = run_procfs},
                               {0}};
