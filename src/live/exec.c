#include "live/exec.h"

#include <sys/stat.h>
#include <sys/xattr.h>

#include "live/agent_link.h"
#include "live/auxiliary.h"
#include "live/binder.h"
#include "live/inject.h"
#include "live/modules.h"
#include "live/phases.h"
#include "live/steering.h"
#include "live/tool_events.h"
#include "live/tool_memory.h"

bool gains_privileges(const char *path, uid_t user, gid_t group)
{
    struct stat status;
    if (stat(path, &status) != 0)
        return false;
    return ((status.st_mode & S_ISUID) && status.st_uid != user) ||
           ((status.st_mode & S_ISGID) && (status.st_mode & S_IXGRP) && status.st_gid != group) ||
           (user != 0 && getxattr(path, "security.capability", NULL, 0) > 0);
}

/* Under a tracer the kernel has withheld the program's rights, so it starts again without one. */
static void start_again(Thread *thread, const Registers *registers)
{
    uint64_t argument_count = 0, arguments = registers->rsp + sizeof argument_count;
    Batch batch;
    batch.count = 0;
    process_read(thread->process, registers->rsp, &argument_count, sizeof argument_count);
    batch_add(&batch, execve, auxiliary_find(thread, AT_EXECFN).value, arguments,
              arguments + (argument_count + 1) * sizeof(char *));
    inject_on_parting(thread, &batch);
}

static bool take_in(Thread *thread, Arena *scratch, Error *err)
{
    Process *process = thread->process;
    Registers registers;
    TaskStatus status;
    Maps maps;
    if (!thread_registers(thread, &registers) || !task_status_read(thread->tid, &status))
        return error_set(err, "it has ended");
    registers.rax = 0; /* as exec is about to return */
    thread_set_registers(thread, &registers);
    if (registers.cs != USER_CODE_SEGMENT)
        return error_set(err, "it is no 64-bit program");
    if (is_sandboxed(process->session, &status))
        return error_set(err, "its seccomp filter could kill it for hone's system calls");
    if (!maps_read(thread->tid, scratch, &maps, err) || !runner_install(process, &maps, err))
        return false;

    bool lacks_rights = gains_privileges(arena_printf(scratch, "/proc/%d/exe", thread->tid),
                                         status.user, status.group);
    if (lacks_rights)
        start_again(thread, &registers);
    if (lacks_rights || auxiliary_find(thread, AT_SECURE).value)
        return error_set(err, "it is set-uid, or gains rights in a like way");
    if (job_is_lazy(process->session->job)) { /* The new program may well be a short one. */
        process->steered.has_new_program = true;
        process_let_go(process, NULL);
        return true;
    }
    if (!agent_install(thread, &maps, registers.rip, err) || !tool_memory_map(thread, err))
        return false;
    process_write_word(process, AGENT_FIELD(process, may_be_counting), true);
    process->awaits_libc = true;
    const char *cause = modules_update(thread, (NewModules){0});
    return !cause || error_set(err, "%s", cause);
}

static bool has_hooked_loader(const Process *process)
{
    VEC_EACH (module, &process->modules)
        if (module->file->facts.loader_hook)
            return process->phase < PHASE_LEAVING;
    return false;
}

void exec_begin(Thread *thread)
{
    Session *session = thread->process->session;
    Arena scratch = {0};
    Error err;
    tool_take_back_allowance(thread->process);
    if (session->is_leaving)
        process_let_go(thread->process, NULL);
    else if (!take_in(thread, &scratch, &err))
        process_let_go(thread->process, err.message);
    tool_heed_failure(session);
    if (has_hooked_loader(thread->process)) {
        thread->process->startup = STARTUP_BEFORE_LIBRARIES;
    } else {
        bind_new_modules(thread->process, true);
        tool_let_begin(session);
    }
    arena_free(&scratch);
}
