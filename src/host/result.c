/* result.c - where the tool's stdout goes, and the lines that say what the tool could not see. */
#include <errno.h>
#include <fcntl.h>
#include <paths.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdio_ext.h>
#include <string.h>
#include <unistd.h>

#include "base/naming.h"
#include "base/output.h"
#include "base/text.h"
#include "host/internal.h"

enum {
    FIRST_SPARE_DESCRIPTOR = 3,
    MAX_REASONS = 64,
    NAMES_OF_A_REASON = 3,
    MAX_NAME_BYTES = 60,
    MAX_UNSEEN_LINES = 100,
};

static struct {
    const char *path; /* NULL for stderr */
    bool is_open, is_new, has_original;
    int file;     /* a copy, as the tool may close its own */
    int original; /* what hone's stdout was, or -1 */
    int error;    /* of the first write that failed */
} output;

static VEC(const char *) unseen_lines;
static bool has_more_unseen;

const char *host_expand_output(const char *pattern, pid_t pid)
{
    Buffer path = {0};
    for (const char *next = pattern; *next; next++) {
        if (next[0] == '%' && next[1] == 'p') {
            const char *number = arena_printf(&host_arena, "%d", pid);
            write_bytes(&path, number, strlen(number));
            next++;
        } else {
            write_byte(&path, *next);
            next += next[0] == '%' && next[1] == '%';
        }
    }
    write_byte(&path, 0);
    return (const char *)buffer_finish(&path, &host_arena).data;
}

static int open_destination(void)
{
    if (host.options.output_file)
        return fcntl(host.options.output_file, F_DUPFD_CLOEXEC, FIRST_SPARE_DESCRIPTOR);
    int copy = output.path ? duplicate_redirection(output.path)
                           : fcntl(STDERR_FILENO, F_DUPFD_CLOEXEC, FIRST_SPARE_DESCRIPTOR);
    if (copy >= 0)
        return copy;
    output.is_new = output.path && access(output.path, F_OK) != 0;
    int file = open(output.path ? output.path : _PATH_DEVNULL,
                    O_WRONLY | O_CREAT | O_TRUNC | O_APPEND | O_NOCTTY | O_CLOEXEC, 0666);
    if (file < 0 || file >= FIRST_SPARE_DESCRIPTOR)
        return file;
    copy = fcntl(file, F_DUPFD_CLOEXEC, FIRST_SPARE_DESCRIPTOR);
    close(file);
    return copy;
}

bool result_open(Error *err)
{
    static char buffer[64 << 10];
    if (host.options.output)
        output.path =
            host_expand_output(host.options.output, host.options.pid ? host.options.pid : getpid());
    if ((output.file = open_destination()) < 0)
        return error_from_errno(err, "cannot write its output to %s",
                                output.path ? output.path : "stderr");
    fflush(stdout);
    bool is_inherited = fcntl(STDOUT_FILENO, F_GETFD) == 0;
    output.original =
        is_inherited ? fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, FIRST_SPARE_DESCRIPTOR) : -1;
    output.is_open = output.has_original = true;
    dup2(output.file, STDOUT_FILENO);
    setvbuf(stdout, buffer, _IOFBF, sizeof buffer);
    __fsetlocking(stdout, FSETLOCKING_BYCALLER); /* so a crash cannot leave it locked */
    return true;
}

void host_restore_descriptors(void)
{
    if (!output.has_original)
        return;
    if (output.original < 0)
        close(STDOUT_FILENO);
    else
        dup2(output.original, STDOUT_FILENO);
    guard_restore_signals();
}

void host_drop_descriptors(void)
{
    if (output.has_original && output.original >= 0)
        close(output.original);
    output.has_original = false;
}

void host_discard_result(void)
{
    if (output.is_open && output.is_new)
        unlink(output.path);
}

/* The file was opened before there was a process to name it for. */
void result_name_process(pid_t pid)
{
    if (!output.path || host.options.pid || host.options.output_file)
        return;
    const char *path = host_expand_output(host.options.output, pid);
    if (strcmp(path, output.path) != 0 && rename(output.path, path) == 0)
        output.path = path;
}

static void note_write_error(bool has_failed)
{
    if (has_failed && !output.error)
        output.error = errno ? errno : EIO;
}

/* If an earlier write has failed, errno may no longer say why, but the next one will. */
static void flush_output(void)
{
    note_write_error(__fpending(stdout) && fflush(stdout) != 0);
    note_write_error(ferror(stdout));
    clearerr(stdout);
}

void result_keep_order(void)
{
    if (!output.path || !host.has_started || ferror(stdout))
        flush_output();
}

/* ---- What the tool could not see ---- */

const char *function_display_name(const char *symbol, uint64_t address, bool with_parameters,
                                  Arena *arena)
{
    char text[MAX_DEMANGLED_BYTES];
    if (!symbol)
        return arena_printf(arena, UNNAMED_FUNCTION_FORMAT, (unsigned long long)address);
    return demangle(symbol, with_parameters, text) ? arena_printf(arena, "%s", text) : symbol;
}

typedef struct {
    const char *reason, *names;
    uint32_t count;
} UnseenGroup;

static void add_to_group(UnseenGroup *group, const NotedFunction *function, Arena *arena)
{
    if (group->count < NAMES_OF_A_REASON)
        group->names =
            arena_printf(arena, "%s%s%.*s", group->count ? group->names : "",
                         group->count ? ", " : "", MAX_NAME_BYTES,
                         function_display_name(function->symbol, function->address, false, arena));
    group->reason = function->reason;
    group->count++;
}

const char *describe_unseen(const NotedFunctions *functions, Arena *arena)
{
    UnseenGroup groups[MAX_REASONS] = {0};
    uint32_t total = 0, whole = 0;
    VEC_EACH (function, functions) {
        whole += !function->entry;
        if (!function->reason)
            continue;
        UnseenGroup *group = groups;
        while (group < &groups[MAX_REASONS - 1] && group->count &&
               strcmp(group->reason, function->reason) != 0)
            group++;
        add_to_group(group, function, arena);
        total++;
    }
    if (total == 0)
        return "";
    const char *text = arena_printf(arena, "%u of %u functions stayed in place", total, whole);
    for (size_t i = 0; i < MAX_REASONS && groups[i].count; i++)
        text = arena_printf(arena, "%s%s %u %s (%s%s)", text, i ? "," : ":", groups[i].count,
                            groups[i].reason, groups[i].names,
                            groups[i].count > NAMES_OF_A_REASON ? ", ..." : "");
    return text;
}

void host_note_unseen(const char *format, ...)
{
    Error line;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(line.message, sizeof line.message, format, arguments);
    va_end(arguments);
    host_lock();
    bool is_new = true;
    VEC_EACH (other, &unseen_lines)
        is_new = is_new && strcmp(*other, line.message) != 0;
    if (is_new && unseen_lines.count == MAX_UNSEEN_LINES)
        has_more_unseen = true;
    else if (is_new)
        vec_push(&host_arena, &unseen_lines, arena_printf(&host_arena, "%s", line.message));
    host_unlock();
}

const char *host_lost_records(void)
{
    VEC_EACH (line, &unseen_lines)
        if (strstr(*line, "records "))
            return *line;
    return NULL;
}

/* Names come from the program's files, and may hold anything. */
static void write_unseen(const char *text)
{
    note_write_error(dprintf(output.file, "# not seen: %s\n", display_text(&host_arena, text)) < 0);
}

/* One that looks only at the entries and exits of functions misses nothing in a stub. */
static bool looks_into_functions(void)
{
    return host_has_callbacks(ON_TRACE, ON_INSTRUCTION) || image_imports("hone_function_block") ||
           image_imports("hone_function_trace");
}

static void write_unseen_in_modules(void)
{
    bool binds_lazily = false;
    const hone_module *module;
    for (size_t i = 0; (module = hone_module_at(i)); i++) {
        const ModuleRecord *record = module_record(module, __func__);
        if (*record->unseen)
            write_unseen(
                arena_printf(&host_arena, "%s: %s", hone_module_name(module), record->unseen));
        binds_lazily |= record->binds_lazily;
    }
    if (binds_lazily && looks_into_functions())
        write_unseen("the few PLT instructions that bind an import at its first call");
    if (!hone_module_at(0) && host_has_callbacks(ON_MODULE, ON_INSTRUCTION))
        write_unseen("any code at all, as no module was shown to the tool");
}

static void write_all_unseen(void)
{
    const ToolControl *control = (const ToolControl *)host.config.commons.start;
    const hone_module *module;
    write_unseen_in_modules();
    VEC_EACH (line, &unseen_lines)
        write_unseen(*line);
    if (has_more_unseen)
        write_unseen("more of these, which are not listed");
    if (control->made_code && host_has_callbacks(ON_MODULE, ON_INSTRUCTION))
        write_unseen("generated code, if any ran: the program made memory executable");
    if (host.options.is_baked && (module = hone_module_at(0)))
        write_unseen(arena_printf(&host_arena,
                                  "code outside %s, as a baked tool sees only its own module",
                                  hone_module_name(module)));
}

void result_finish(void)
{
    if (!output.is_open)
        return;
    flush_output();
    if (!host.has_failed)
        write_all_unseen();
    if (output.error)
        host_fail("cannot write its output to %s: %s", output.path ? output.path : "stderr",
                  strerror(output.error));
}
