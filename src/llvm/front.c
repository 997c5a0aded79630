/* front.c - LLVM IR as functions of operations.
 *
 * LLVM prints, exits and crashes as it sees fit, on damaged bitcode above all, and one of its
 * contexts serves one thread. So all that needs it happens in a sandbox. */
#include "llvm/front.h"

#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "base/sandbox.h"
#include "llvm/body.h"
#include "llvm/profile.h"
#include "llvm/texts.h"

typedef struct {
    Front front;
    Yield *yield; /* at the start of the shared memory */
    size_t room;
} IrFront;

/* LLVM's handler of fatal errors takes no argument. */
static Unit unit;

static void hear_fatal_error(const char *reason)
{
    give_up(&unit, reason);
}

static bool start_llvm(Error *err)
{
    /* Else the parser verifies modules that have debug information, and aborts if they fail. */
    static const char *const ARGUMENTS[] = {"hone", "-disable-auto-upgrade-debug-info"};
    if (!open_llvm(err))
        return error_wrap(err, "%s", unit.options->path);
    llvm.InstallFatalErrorHandler(hear_fatal_error);
    llvm.ParseCommandLineOptions(COUNT(ARGUMENTS), ARGUMENTS, "");
    return true;
}

static bool translate_functions(LineProfile *profile, Error *err)
{
    Yield *yield = unit.yield;
    yield->step = "reading the functions";
    Definitions definitions = list_definitions(&unit);
    if (profile && !line_profile_meet(profile, &unit, &definitions, err))
        return false;
    const char *listing = unit.options->wants_texts ? llvm.PrintModuleToString(unit.module) : NULL;
    Arena scratch = {0};
    VEC_EACH (definition, &definitions) {
        listing = listing ? next_definition(listing) : NULL;
        if (!definition->is_wanted)
            continue;
        vec_push(&yield->arena, &yield->functions, (FrontFunction){.name = definition->name});
        IrBody body = {.unit = &unit,
                       .function = definition->value,
                       .result = &vec_last(&yield->functions),
                       .keep = &yield->arena,
                       .scratch = &scratch};
        translate_body(&body);
        if (listing)
            add_texts(&body, listing);
        if (profile)
            line_profile_apply(profile, &body);
        arena_reset(&scratch);
    }
    if (profile)
        line_profile_tell(profile, &unit);
    /* The arena has turned to the heap, which hone cannot see. */
    return !yield->arena.chunks ||
           error_set(err, "%s is too large; choose functions with --function", unit.options->path);
}

static void run_child(void *profile)
{
    Error *err = &unit.yield->error;
    unit.yield->is_complete = start_llvm(err) && load_module(&unit, err) &&
                              (!unit.options->passes || run_passes(&unit, err)) &&
                              translate_functions(profile, err);
    unit.yield->has_ended = true;
}

static bool fill_yield(const FrontOptions *options, LineProfile *profile, Yield *yield, Error *err)
{
    int status;
    unit = (Unit){.options = options, .yield = yield};
    if (!sandbox_run(run_child, profile, &status, err))
        return error_wrap(err, "%s", options->path);
    if (!yield->has_ended)
        return error_set(err, "%s: LLVM failed while %s (%s)", options->path, yield->step,
                         WIFSIGNALED(status) ? strsignal(WTERMSIG(status)) : "it exited");
    return yield->is_complete || error_set(err, "%s", yield->error.message);
}

static const char *read_function(Front *front, uint32_t worker, uint32_t index, Arena *arena,
                                 FrontFunction *function)
{
    const IrFront *self = (const IrFront *)front;
    (void)worker, (void)arena;
    *function = self->yield->functions.items[index];
    return NULL;
}

static void close_front(Front *front)
{
    IrFront *self = (IrFront *)front;
    munmap(self->yield, self->room);
    free(self);
}

static IrFront *new_front(const FrontOptions *options, Error *err)
{
    struct stat status;
    if (stat(options->path, &status) != 0) {
        error_from_errno(err, "%s", options->path);
        return NULL;
    }
    Arena shared;
    if (!sandbox_memory(&shared, (size_t)status.st_size, err)) {
        error_wrap(err, "%s", options->path);
        return NULL;
    }
    size_t room = (size_t)(shared.limit - shared.next);
    Yield *yield = arena_array(&shared, Yield, 1);
    yield->step = "starting";
    yield->arena = shared;
    IrFront *self = heap_resize(NULL, 1, sizeof *self);
    *self = (IrFront){{.read = read_function, .close = close_front}, yield, room};
    return self;
}

Front *llvm_front(const FrontOptions *options, Error *err)
{
    IrFront *self = new_front(options, err);
    if (!self)
        return NULL;
    Yield *yield = self->yield;
    LineProfile *profile = options->profile ? line_profile_open(options, err) : NULL;
    bool ok = (profile || !options->profile) && fill_yield(options, profile, yield, err);
    line_profile_close(profile);
    if (!ok) {
        close_front(&self->front);
        return NULL;
    }
    self->front.notice = yield->notice;
    self->front.function_count = yield->functions.count;
    self->front.changes = yield->changes.items;
    self->front.change_count = yield->changes.count;
    return &self->front;
}
