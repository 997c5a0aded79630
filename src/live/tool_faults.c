#include "live/tool_faults.h"

#include <string.h>
#include <sys/ptrace.h>

#include "base/prefixes.h"

static bool may_be_fault(int signal)
{
    return signal == SIGSEGV || signal == SIGBUS || signal == SIGFPE || signal == SIGILL ||
           signal == SIGTRAP;
}

/* A copy's symbol has a prefix. */
static const char *plain_name(const char *symbol)
{
    static const char prefix[] = "hone_routine_";
    return symbol ? without_start(symbol, prefix) : NULL;
}

static const char *routine_at(const Process *process, uint64_t address)
{
    VEC_EACH (module, &process->modules)
        if (module->package && range_contains(module->overlay.copies.in_use, address))
            return plain_name(package_routine_at(module->package->header, address - module->bias));
    return NULL;
}

/* The runtime has memcpy and the like, for routines. Those keep no frame. */
static const char *routine_to_blame(const Process *process, const Registers *registers)
{
    uint64_t caller = 0;
    VEC_EACH (overlay, &process->table)
        if (range_contains((AddressRange){overlay->text, overlay->routines.start},
                           registers->rip) &&
            process_read(process, registers->rsp, &caller, sizeof caller))
            return routine_at(process, caller);
    return routine_at(process, registers->rip);
}

/* A program that handles the signal may put the fault right, as with pages that it guards. */
void tool_at_signal(const Thread *thread, int signal)
{
    Session *session = thread->process->session;
    siginfo_t details;
    Registers registers;
    TaskStatus status;
    if (!session->job->has_tool || !may_be_fault(signal) ||
        ptrace(PTRACE_GETSIGINFO, thread->tid, 0, &details) != 0 || details.si_code <= 0 ||
        !thread_registers(thread, &registers))
        return;
    /* Whatever runs next meets the end of a stack that the program has used up. */
    if (is_stack_overflow(signal, (uint64_t)details.si_addr, registers.rsp))
        return;
    const char *routine = routine_to_blame(thread->process, &registers);
    if (!routine || !task_status_read(thread->tid, &status))
        return;
    if (!(status.caught_signals >> (signal - 1) & 1))
        host_fail("its routine %s crashed in %s (%d): %s%s", routine, status.name, thread->pid,
                  strsignal(signal), host_explain_routine_fault((uint64_t)details.si_addr));
    else if (!session->has_told_of_fault)
        process_notify(thread->process,
                       "its signal handler gets a fault of routine %s of tool %s: %s", routine,
                       host.name, strsignal(signal));
    session->has_told_of_fault = true;
}
