/* load.c - from a file to a module that has been verified. */
#include <stdio.h>
#include <string.h>
#include <sys/resource.h>

#include "analyze/driver.h"
#include "base/bytes.h"
#include "base/input.h"
#include "base/prefixes.h"
#include "llvm/complaints.h"
#include "llvm/upgrade.h"

#define BUFFER_NAME "input"

/* What reading bitcode may take. A damaged count can ask for any amount. */
enum {
    LEAST_MEMORY = 1 << 30,
    MEMORY_PER_BYTE = 256,
    LEAST_SECONDS = 10,
    BYTES_PER_SECOND = 1 << 17
};

static void hear_diagnostic(IrDiagnostic diagnostic, void *unit)
{
    if (llvm.GetDiagInfoSeverity(diagnostic) == IR_DSError)
        give_up(unit, llvm.GetDiagInfoDescription(diagnostic));
}

/* NULL, or LLVM's message. Each try has its own context, where names of types are still free. */
static const char *parse(Unit *unit, const void *data, size_t size)
{
    char *message = NULL;
    unit->context = llvm.ContextCreate();
    llvm.ContextSetDiagnosticHandler(unit->context, hear_diagnostic, unit);
    IrBuffer buffer = llvm.CreateMemoryBufferWithMemoryRange(data, size, BUFFER_NAME, false);
    return llvm.ParseIRInContext2(unit->context, buffer, &unit->module, &message) ? message : NULL;
}

/* The message is "NAME:LINE:COLUMN: error: CAUSE" and more lines. Bitcode has no position. */
static bool refuse(Unit *unit, const char *message, const char *kind, Error *err)
{
    static const char MARK[] = ": error: ";
    const char *mark = starts_with(message, BUFFER_NAME) ? strstr(message, MARK) : NULL;
    const char *place = message + (mark ? strlen(BUFFER_NAME) : 0);
    const char *cause = mark ? mark + strlen(MARK) : message;
    return error_set(err, "%s%.*s: %s%.*s", unit->options->path, mark ? (int)(mark - place) : 0,
                     place, kind, (int)strcspn(cause, "\n"), cause);
}

static struct rlimit lower_limit(int resource, rlim_t value)
{
    struct rlimit limit;
    getrlimit(resource, &limit);
    setrlimit(resource, &(struct rlimit){MIN(value, limit.rlim_cur), limit.rlim_max});
    return limit;
}

/* As in LLVM's own tools, debug information that is stale or invalid is dropped. */
static bool verify(Unit *unit, const char *source, Error *err)
{
    char *first = NULL, *complaint = NULL;
    unsigned version = llvm.GetModuleDebugMetadataVersion(unit->module);
    bool is_stale =
        version != llvm.DebugMetadataVersion() && llvm.StripModuleDebugInfo(unit->module);
    if (!llvm.VerifyModule(unit->module, IR_ReturnStatusAction, &first) && !is_stale)
        return true;
    llvm.StripModuleDebugInfo(unit->module);
    if (llvm.VerifyModule(unit->module, IR_ReturnStatusAction, &complaint))
        return report_complaint(unit, source, complaint, err);
    const char *reason = is_stale ? "no valid \"Debug Info Version\"" : first;
    add_notice(unit, arena_printf(&unit->arena, "%s: its debug information is ignored: %.*s",
                                  unit->options->path, (int)strcspn(reason, "\n"), reason));
    return true;
}

static bool load_bitcode(Unit *unit, Bytes contents, Error *err)
{
    unit->yield->step = "reading the bitcode, which is probably damaged";
    struct rlimit memory = lower_limit(RLIMIT_DATA, LEAST_MEMORY + contents.size * MEMORY_PER_BYTE);
    struct rlimit time = lower_limit(RLIMIT_CPU, LEAST_SECONDS + contents.size / BYTES_PER_SECOND);
    const char *message = parse(unit, contents.data, contents.size);
    bool ok = message ? refuse(unit, message, "invalid bitcode: ", err) : verify(unit, NULL, err);
    setrlimit(RLIMIT_DATA, &memory);
    setrlimit(RLIMIT_CPU, &time);
    return ok;
}

/* In place. Returns the new size. */
static size_t drop_carriage_returns(char *text, size_t size)
{
    char *out = memchr(text, '\r', size);
    if (!out)
        return size;
    for (const char *in = out; in <= text + size; in++)
        if (in[0] != '\r' || in[1] != '\n')
            *out++ = *in;
    return out - text - 1;
}

static bool load_text(Unit *unit, Bytes contents, Error *err)
{
    static const char INVALID[] = "invalid LLVM IR: "; /* It may be a C file, or a script. */
    size_t skipped = byte_order_mark_size(contents);
    char *text = (char *)contents.data + skipped;
    size_t size = drop_carriage_returns(text, contents.size - skipped);
    unit->yield->step = "reading the IR";
    const char *message = parse(unit, text, size);
    if (!message && verify(unit, text, err))
        return true;
    const char *upgraded = strlen(text) == size ? upgrade_text(text, &unit->arena) : text;
    if (strcmp(upgraded, text) == 0)
        return message ? refuse(unit, message, INVALID, err) : false;
    message = parse(unit, upgraded, strlen(upgraded));
    return message ? refuse(unit, message, INVALID, err) : verify(unit, upgraded, err);
}

bool load_module(Unit *unit, Error *err)
{
    Bytes contents;
    if (!read_file(unit->options->path, SIZE_MAX, &unit->arena, &contents))
        return error_from_errno(err, "%s", unit->options->path);
    return is_bitcode(contents) ? load_bitcode(unit, contents, err)
                                : load_text(unit, contents, err);
}
