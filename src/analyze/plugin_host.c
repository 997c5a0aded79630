#include "analyze/plugin_host.h"

#include <dlfcn.h>
#include <math.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "analyze/plugin_parcel.h"
#include "base/prefixes.h"

enum { MAX_NAME_BYTES = 64 };

static struct {
    PluginProgress *progress;
    const hone_analyzed_function *function; /* on show, or NULL */
    uint32_t index;
    Buffer figures;
} shown;

void hone_analysis_fail(const char *format, ...)
{
    if (!shown.progress) /* This is no plug-in. */
        abort();
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(shown.progress->failure.message, sizeof(Error), format, arguments);
    va_end(arguments);
    shown.progress->has_failed = true;
    _exit(EXIT_FAILURE);
}

static bool is_plain_name(const char *name)
{
    size_t length = 0;
    while (name && name[length] >= ' ' && name[length] <= '~' && !strchr("\"\\", name[length]))
        length++;
    return length > 0 && length <= MAX_NAME_BYTES && !name[length];
}

static void add_figure(FigureScope scope, uint32_t part, const char *block, const char *name,
                       double value)
{
    if (!is_plain_name(name))
        hone_analysis_fail("a figure's name must be 1 to %d ASCII characters, without \" or \\",
                           MAX_NAME_BYTES);
    if (!isfinite(value))
        hone_analysis_fail("its figure '%s' is not finite %s", name, shown.progress->stage);
    FigurePlace place = {scope == OF_PROGRAM ? NO_INDEX : shown.index, scope, part};
    write_bytes(&shown.figures, &place, sizeof place);
    write_bytes(&shown.figures, &value, sizeof value);
    write_string(&shown.figures, name);
    write_string(&shown.figures, scope == OF_PROGRAM ? "" : shown.function->name);
    write_string(&shown.figures, block);
}

static const hone_analyzed_function *function_on_show(const char *call)
{
    if (!shown.function)
        hone_analysis_fail("it called %s with no function on show", call);
    return shown.function;
}

static uint32_t index_in(const void *item, const void *array, size_t count, size_t size,
                         const char *call)
{
    uintptr_t offset = (uintptr_t)item - (uintptr_t)array;
    if (offset % size || offset / size >= count)
        hone_analysis_fail("it gave %s a pointer that it was not shown %s", call,
                           shown.progress->stage);
    return (uint32_t)(offset / size);
}

void hone_function_figure(const hone_analyzed_function *function, const char *name, double value)
{
    index_in(function, function_on_show(__func__), 1, sizeof *function, __func__);
    add_figure(OF_FUNCTION, 0, "", name, value);
}

void hone_block_figure(const hone_analyzed_block *block, const char *name, double value)
{
    const hone_analyzed_function *owner = function_on_show(__func__);
    uint32_t index = index_in(block, owner->blocks, owner->block_count, sizeof *block, __func__);
    add_figure(OF_BLOCK, index, block->name, name, value);
}

void hone_loop_figure(const hone_analyzed_loop *loop, const char *name, double value)
{
    const hone_analyzed_function *owner = function_on_show(__func__);
    uint32_t index = index_in(loop, owner->loops, owner->loop_count, sizeof *loop, __func__);
    add_figure(OF_LOOP, index, loop->path[0]->name, name, value);
}

void hone_program_figure(const char *name, double value)
{
    add_figure(OF_PROGRAM, 0, "", name, value);
}

static const hone_analysis_definition *load_definition(const char *path)
{
    void *object = dlopen(path, RTLD_NOW);
    if (!object) {
        const char *cause = dlerror();
        bool repeats_path = starts_with(cause, path) && cause[strlen(path)] == ':';
        hone_analysis_fail("cannot load it: %s", repeats_path ? cause + strlen(path) + 2 : cause);
    }
    const hone_analysis_definition *definition = dlsym(object, "hone_analysis");
    if (!definition)
        hone_analysis_fail(dlsym(object, "hone_tool") ? "it is a tool, for --tool"
                                                      : "it has no HONE_ANALYSIS");
    if (definition->version != HONE_ANALYSIS_VERSION)
        hone_analysis_fail("it was built for version %u of the API, and hone has version %d",
                           definition->version, HONE_ANALYSIS_VERSION);
    if (!is_plain_name(definition->name) || !definition->on_function)
        hone_analysis_fail("its HONE_ANALYSIS needs a short, plain name and a callback");
    return definition;
}

static void enter_stage(const char *stage, const char *name)
{
    snprintf(shown.progress->stage, sizeof shown.progress->stage, "%s%s", stage, name);
}

static void receive(FILE *parcels, void *data, size_t size)
{
    if (fread(data, size, 1, parcels) != 1)
        hone_analysis_fail("it closed a file of hone's %s", shown.progress->stage);
}

static void show_functions(int socket, const hone_analysis_definition *plugin)
{
    static char buffer[PARCEL_BATCH_BYTES];
    FILE *parcels = fdopen(socket, "r");
    if (!parcels || write(socket, "", 1) != 1)
        hone_analysis_fail("cannot ask for the functions: %m");
    setvbuf(parcels, buffer, _IOFBF, sizeof buffer);
    Buffer parcel = {0};
    for (ParcelHeader header; receive(parcels, &header, sizeof header), header.size;) {
        parcel.size = 0;
        receive(parcels, buffer_extend(&parcel, header.size), header.size);
        shown.index = (uint32_t)header.index;
        shown.function = unpack_view(parcel.data);
        enter_stage("on function ", shown.function->name);
        plugin->on_function(shown.function);
        shown.function = NULL;
    }
}

void host_plugin(const PluginJob *job)
{
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    shown.progress = job->progress;
    dup2(job->output, STDOUT_FILENO);
    enter_stage("as it was loaded", "");
    const hone_analysis_definition *plugin = load_definition(job->object);
    write_string(&shown.figures, plugin->name);
    show_functions(job->parcels, plugin);
    enter_stage("after the last function", "");
    if (plugin->on_end)
        plugin->on_end();
    FILE *file = fdopen(job->figures, "w");
    if (!file || fwrite(shown.figures.data, shown.figures.size, 1, file) != 1 || fflush(NULL) != 0)
        hone_analysis_fail("cannot write its results: %m");
    job->progress->is_done = true;
    _exit(EXIT_SUCCESS);
}
