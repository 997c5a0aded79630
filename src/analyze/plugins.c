#include "analyze/plugins.h"

#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "analyze/driver.h"
#include "analyze/plugin_host.h"
#include "analyze/plugin_parcel.h"
#include "analyze/plugin_view.h"
#include "api/tool_files.h"
#include "base/input.h"

/* A C file is compiled into `file`. */
static bool find_object(PluginJob *job, const char *path, int file, Arena *arena, Error *err)
{
    struct stat status;
    if (stat(path, &status) != 0)
        return error_from_errno(err, "cannot read it");
    if (!S_ISREG(status.st_mode))
        return error_set(err, "it is not a regular file");
    if (!is_tool_source(path)) {
        job->object = arena_printf(arena, "%s%s", strchr(path, '/') ? "" : "./", path);
        return true;
    }
    Bytes object;
    job->object = arena_printf(arena, "/proc/self/fd/%d", file);
    return compile_tool(path, arena, &object, err) &&
           (write(file, object.data, object.size) == (ssize_t)object.size ||
            error_from_errno(err, "cannot keep what was compiled"));
}

static bool explain_end(const PluginProgress *progress, int status, Error *err)
{
    if (progress->has_failed)
        return error_set(err, "%.*s", (int)strcspn(progress->failure.message, "\n"),
                         progress->failure.message);
    if (WIFSIGNALED(status))
        return error_set(err, "crashed %s: %s", progress->stage, strsignal(WTERMSIG(status)));
    return progress->is_done ||
           error_set(err, "exited with status %d %s", WEXITSTATUS(status), progress->stage);
}

typedef struct {
    int socket;
    Buffer unsent;
} Sender;

static void pack_function(void *context, const Findings *findings, Buffer *parcel)
{
    (void)context;
    hone_analyzed_function view = view_for_plugin(
        &findings->analysis, model_resources(findings->analyzer->model), findings->scratch);
    pack_view(&view, findings->digest.index, parcel);
}

/* If the child is gone, its status says why. */
static void flush_parcels(Sender *sender)
{
    for (size_t done = 0; done < sender->unsent.size;) {
        ssize_t sent = send(sender->socket, sender->unsent.data + done, sender->unsent.size - done,
                            MSG_NOSIGNAL);
        if (sent < 0 && errno != EINTR)
            break;
        done += MAX(sent, 0);
    }
    sender->unsent.size = 0;
}

static void send_parcel(void *context, Bytes parcel)
{
    Sender *sender = context;
    write_bytes(&sender->unsent, parcel.data, parcel.size);
    if (sender->unsent.size >= PARCEL_BATCH_BYTES)
        flush_parcels(sender);
}

static void send_functions(int socket, Analyzer *analyzer, Arena *arena)
{
    Sender sender = {socket, {0}};
    char ready;
    if (TEMP_FAILURE_RETRY(read(socket, &ready, 1)) != 1)
        return;
    Totals totals = analyze_program(analyzer, NULL, (Outlet){&sender, pack_function, send_parcel});
    write_bytes(&sender.unsent, &(ParcelHeader){0}, sizeof(ParcelHeader));
    flush_parcels(&sender);
    buffer_free(&sender.unsent);
    totals.has_text = false;
    arena_adopt(arena, &totals.arena);
    analyzer->totals = arena_copy(arena, &totals, 1, sizeof totals);
}

static bool run_child(PluginJob *job, Analyzer *analyzer, Arena *arena, Error *err)
{
    job->progress = mmap(NULL, sizeof *job->progress, PROT_READ | PROT_WRITE,
                         MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (job->progress == MAP_FAILED)
        return error_from_errno(err, "cannot start it");
    fflush(NULL);
    /* While it is ignored, there would be no status to wait for. */
    void (*inherited)(int) = signal(SIGCHLD, SIG_DFL);
    int status = 0, sockets[2] = {-1, -1};
    pid_t child = socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, sockets) == 0 ? fork() : -1;
    job->parcels = sockets[0];
    if (child == 0)
        host_plugin(job);
    int cause = errno;
    close(sockets[0]);
    if (child > 0)
        send_functions(sockets[1], analyzer, arena);
    close(sockets[1]);
    errno = cause;
    while (child > 0 && waitpid(child, &status, 0) < 0 && errno == EINTR) {
    }
    bool ok = child > 0 ? explain_end(job->progress, status, err)
                        : error_from_errno(err, "cannot start it");
    signal(SIGCHLD, inherited);
    munmap(job->progress, sizeof *job->progress);
    return ok;
}

/* A zero follows the bytes. */
static Bytes contents_of(int file, Arena *arena)
{
    Bytes contents;
    lseek(file, 0, SEEK_SET);
    read_to_end(file, SIZE_MAX, arena, &contents);
    return contents;
}

/* Names below `first_own` are those of earlier plug-ins. */
static bool number_name(Plugins *plugins, const char *name, uint32_t first_own, uint32_t *number,
                        Arena *arena, Error *err)
{
    for (*number = 0; *number < plugins->names.count; ++*number)
        if (strcmp(plugins->names.items[*number], name) == 0)
            return *number >= first_own ||
                   error_set(err, "an earlier plug-in also has a figure '%s'", name);
    vec_push(arena, &plugins->names, name);
    return plugins->names.count <= MAX_FIGURE_NAMES ||
           error_set(err, "figures can have at most %d names", MAX_FIGURE_NAMES);
}

static bool take_results(const PluginJob *job, Plugins *plugins, Arena *arena, Error *err)
{
    Reader reader = reader_over(contents_of(job->figures, arena));
    PluginResult result = {read_string(&reader),
                           (const char *)contents_of(job->output, arena).data};
    vec_push(arena, &plugins->results, result);
    uint32_t first_own = plugins->names.count;
    while (reader_remaining(&reader) > sizeof(FigurePlace) + sizeof(double)) {
        Figure figure;
        memcpy(&figure.place, read_bytes(&reader, sizeof figure.place).data, sizeof figure.place);
        memcpy(&figure.value, read_bytes(&reader, sizeof figure.value).data, sizeof figure.value);
        if (!number_name(plugins, read_string(&reader), first_own, &figure.name, arena, err))
            return false;
        figure.function_name = read_string(&reader);
        figure.block_name = read_string(&reader);
        vec_push(arena, &plugins->figures, figure);
    }
    return true;
}

static bool run_plugin(const char *path, Analyzer *analyzer, Arena *arena, Error *err)
{
    int files[3];
    bool ok = true;
    for (size_t i = 0; i < COUNT(files); i++)
        if ((files[i] = memfd_create("hone-plug-in", MFD_CLOEXEC)) < 0)
            ok = error_from_errno(err, "cannot start it");
    PluginJob job = {.output = files[0], .figures = files[1]};
    ok = ok && find_object(&job, path, files[2], arena, err) &&
         run_child(&job, analyzer, arena, err) &&
         take_results(&job, &analyzer->plugins, arena, err);
    for (size_t i = 0; i < COUNT(files); i++)
        if (files[i] >= 0)
            close(files[i]);
    return ok;
}

static int compare_places(FigurePlace a, FigurePlace b)
{
    if (a.function != b.function)
        return compare_numbers(a.function, b.function);
    return a.scope != b.scope ? compare_numbers(a.scope, b.scope) : compare_numbers(a.part, b.part);
}

/* Among repeats, the text of the later one lies later in memory. */
static int compare_figures(const void *left, const void *right)
{
    const Figure *a = left, *b = right;
    int order = compare_places(a->place, b->place);
    if (order == 0)
        order = compare_numbers(a->name, b->name);
    return order ? order : compare_numbers((uintptr_t)a->block_name, (uintptr_t)b->block_name);
}

static void keep_last_values(Plugins *plugins)
{
    vec_sort(&plugins->figures, compare_figures);
    Figure *figures = plugins->figures.items;
    uint32_t kept = 0;
    for (uint32_t i = 0; i < plugins->figures.count; i++) {
        if (kept && figures[kept - 1].name == figures[i].name &&
            compare_places(figures[kept - 1].place, figures[i].place) == 0)
            kept--;
        figures[kept++] = figures[i];
    }
    plugins->figures.count = kept;
}

bool run_plugins(const Patterns *paths, Analyzer *analyzer, Arena *arena, Error *err)
{
    VEC_EACH (path, paths)
        if (!run_plugin(*path, analyzer, arena, err))
            return error_wrap(err, "plug-in %s", *path);
    keep_last_values(&analyzer->plugins);
    return true;
}

uint32_t figures_at(const Plugins *plugins, FigurePlace place, const Figure **first)
{
    const Figure *figures = plugins->figures.items;
    uint32_t low = 0, high = plugins->figures.count;
    while (low < high) {
        uint32_t middle = low + (high - low) / 2;
        if (compare_places(figures[middle].place, place) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    while (high < plugins->figures.count && compare_places(figures[high].place, place) == 0)
        high++;
    *first = high > low ? &figures[low] : NULL;
    return high - low;
}
