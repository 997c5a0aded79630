#include "live/tool_calls.h"

#include <errno.h>
#include <linux/audit.h>
#include <string.h>
#include <sys/ptrace.h>

#include "live/inject.h"
#include "runtime/agent_calls.h"

typedef struct __ptrace_syscall_info CallInfo;

static bool is_hones_own(const Process *process, uint64_t address)
{
    if (address - process->agent < AGENT_TEXT_BYTES || runner_holds(process, address))
        return true;
    VEC_EACH (overlay, &process->table)
        if (overlay->text_size &&
            range_contains((AddressRange){overlay->text, overlay->routines.end}, address))
            return true;
    return false;
}

void tool_end_call(Thread *thread, int64_t result)
{
    ToolThread *tool = &thread->tool;
    if (tool->call_state == CALL_NONE)
        return;
    tool->call_state = CALL_NONE;
    tool->call.result = result;
    host_thread_system_call(tool->handle, ON_SYSTEM_RETURN, &tool->call);
}

static bool is_same_call(const ToolThread *tool, const CallInfo *info)
{
    return info->instruction_pointer == tool->call_address &&
           (info->entry.nr == tool->call.number || info->entry.nr == SYS_restart_syscall) &&
           memcmp(info->entry.args, tool->call.arguments, sizeof tool->call.arguments) == 0;
}

/* A call that was cut short and is followed by another has given way to a signal handler. */
static void at_entry(Thread *thread, const CallInfo *info)
{
    ToolThread *tool = &thread->tool;
    if (tool->call_state == CALL_CUT_SHORT && tool->call.result < 0 && is_same_call(tool, info)) {
        tool->call_state = CALL_RUNNING;
        return;
    }
    tool_end_call(thread, tool->call_state == CALL_CUT_SHORT ? tool->call.result : -EINTR);
    if (info->entry.nr == SYS_restart_syscall) /* of a call from before hone came */
        return;
    if (info->arch != AUDIT_ARCH_X86_64) {
        host_note_unseen("system calls that were made the 32-bit way");
        return;
    }
    tool->call = (hone_system_call){.number = info->entry.nr};
    memcpy(tool->call.arguments, info->entry.args, sizeof tool->call.arguments);
    tool->call_address = info->instruction_pointer;
    tool->call_state = CALL_RUNNING;
    host_thread_system_call(tool->handle, ON_SYSTEM_CALL, &tool->call);
}

static bool has_pending_signal(const Thread *thread)
{
    struct __ptrace_peeksiginfo_args own = {.nr = 1}, shared = {0, PTRACE_PEEKSIGINFO_SHARED, 1};
    siginfo_t signal;
    return ptrace(PTRACE_PEEKSIGINFO, thread->tid, &own, &signal) > 0 ||
           ptrace(PTRACE_PEEKSIGINFO, thread->tid, &shared, &signal) > 0;
}

/* A call that a stop or an ignored signal has cut short starts again, or is finished by the agent.
 */
static void at_return(Thread *thread, int64_t result)
{
    ToolThread *tool = &thread->tool;
    if (tool->call_state != CALL_RUNNING)
        return;
    AgentCall call = {.number = (int64_t)tool->call.number, .result = result};
    memcpy(call.arguments, tool->call.arguments, sizeof call.arguments);
    if ((result <= -ERESTARTSYS && result >= -ERESTART_RESTARTBLOCK) ||
        (thread->wants_stop && result == -EINTR) ||
        (may_be_unfinished(&call) && (thread->wants_stop || has_pending_signal(thread)))) {
        tool->call_state = CALL_CUT_SHORT;
        tool->call.result = result > 0 ? result : -EINTR;
    } else {
        tool_end_call(thread, result);
    }
}

/* To the tool, the stand-in for an mlockall is that call. */
static bool is_programs_call(Thread *thread, CallInfo *info)
{
    ToolThread *tool = &thread->tool;
    if (tool->has_locked && info->entry.nr == LOCKING_STAND_IN) {
        tool->has_locked = false;
        info->entry.nr = SYS_mlockall;
        return true;
    }
    if (!is_hones_own(thread->process, info->instruction_pointer))
        return true;
    if (info->entry.nr == FINISH_MARK && tool->call_state == CALL_CUT_SHORT)
        tool_end_call(thread, (int64_t)info->entry.args[0]);
    tool->has_locked |= info->entry.nr == SYS_mlock2;
    return false;
}

void tool_at_system_call(Thread *thread)
{
    CallInfo info = {0};
    if (!thread_shows_calls(thread))
        return;
    ptrace(PTRACE_GET_SYSCALL_INFO, thread->tid, sizeof info, &info);
    if (info.op == PTRACE_SYSCALL_INFO_EXIT)
        at_return(thread, info.exit.rval);
    else if (info.op == PTRACE_SYSCALL_INFO_ENTRY && is_programs_call(thread, &info))
        at_entry(thread, &info);
}
