/* unseen.c - the lines at the end of a result that say what the tool could not see. */
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "base/naming.h"
#include "base/text.h"
#include "host/internal.h"

enum { MAX_REASONS = 64, NAMES_OF_A_REASON = 3, MAX_NAME_BYTES = 60, MAX_UNSEEN_LINES = 100 };

static VEC(const char *) unseen_lines;
static bool has_more_unseen;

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
    result_add_line(arena_printf(&host_arena, "# not seen: %s", display_text(&host_arena, text)));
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

void write_all_unseen(void)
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
