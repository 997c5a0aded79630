#include "live/loader.h"

#include <sys/mman.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>

#include "live/binder.h"
#include "live/link_maps.h"
#include "live/modules.h"
#include "live/phases.h"
#include "live/sites.h"
#include "live/spells.h"
#include "live/tool_events.h"

static void take_in(Thread *thread, NewModules wanted)
{
    const char *cause = modules_update(thread, wanted);
    if (cause)
        process_let_go(thread->process, cause);
    tool_heed_failure(thread->process->session);
    thread->process->session->child->has_begun |= cause != NULL;
}

static bool fills_first_namespace(const Process *process)
{
    return !process->loader_state || namespace_being_filled(process) == NAMESPACE_FIRST;
}

static void bind_when_all_are_there(Thread *thread)
{
    Process *process = thread->process;
    if (process->startup == STARTUP_BEFORE_LIBRARIES && fills_first_namespace(process))
        process->startup = STARTUP_AT_LIBRARIES;
    if (thread->is_in_loader || process->startup == STARTUP_BEFORE_LIBRARIES)
        return;
    if (process->awaits_libc && process->phase < PHASE_LEAVING)
        modules_give_held_back(thread);
    bind_new_modules(process, process->startup == STARTUP_AT_LIBRARIES);
    process->startup = STARTUP_OVER;
}

void loader_at_hook(Thread *thread)
{
    Process *process = thread->process;
    sites_release(process); /* A module may be about to go. */
    if (process->phase == PHASE_ARRIVING || process->phase >= PHASE_LEAVING)
        return;
    /* A library may have gone in work that began before hone came. */
    if (!thread->is_in_loader && process->loader_state && !loader_is_busy(process))
        modules_forget_unmapped(thread);
    spell_cut_short(thread);
    /* glibc may have mapped a library before it says that it is busy. musl runs nothing before it
     * is done. */
    thread->is_in_loader = loader_is_busy(process);
    if (thread->is_in_loader || !process->loader_state)
        take_in(thread, (NewModules){.only_listed = process->loader_state != 0});
    bind_when_all_are_there(thread);
    if (!thread->is_in_loader && process->startup == STARTUP_OVER)
        tool_let_begin(process->session);
}

static void after_call(Thread *thread, int64_t result)
{
    const uint64_t *arguments = thread->call_arguments;
    if (thread->call_number == SYS_mmap && (arguments[2] & PROT_EXEC) &&
        !(arguments[3] & MAP_ANONYMOUS)) {
        thread->new_code = (uint64_t)result;
    } else if (thread->call_number == SYS_close && thread->new_code) {
        take_in(thread, (NewModules){.only = thread->new_code});
        thread->new_code = 0;
    } else if (thread->call_number == SYS_munmap &&
               modules_overlap(thread->process,
                               (AddressRange){arguments[0], arguments[0] + arguments[1]})) {
        modules_forget_unmapped(thread);
    }
}

void loader_at_system_call(Thread *thread)
{
    struct __ptrace_syscall_info call = {0};
    ptrace(PTRACE_GET_SYSCALL_INFO, thread->tid, sizeof call, &call);
    if (call.op == PTRACE_SYSCALL_INFO_ENTRY) {
        thread->call_number = call.entry.nr;
        for (size_t i = 0; i < COUNT(thread->call_arguments); i++)
            thread->call_arguments[i] = call.entry.args[i];
    } else if (call.op == PTRACE_SYSCALL_INFO_EXIT && !call.exit.is_error &&
               thread->process->phase < PHASE_LEAVING) {
        after_call(thread, call.exit.rval);
    }
}
