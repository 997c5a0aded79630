#include "live/restart.h"

#include <signal.h>

#include "live/agent_image.h"
#include "live/inject.h"
#include "runtime/agent_calls.h"
#include "x86/encode.h"

_Static_assert(sizeof(FinishFrame) + RED_ZONE_BYTES == FINISH_STACK_BYTES, "agent_entry.S pops it");

static AgentCall call_in(const Registers *at)
{
    return (AgentCall){(int64_t)at->orig_rax,
                       {at->rdi, at->rsi, at->rdx, at->r10, at->r8, at->r9},
                       (int64_t)at->rax == -ERESTARTNOHAND ? -EINTR : (int64_t)at->rax};
}

/* Unless a handler runs first, the thread goes on two bytes before `address`. */
static void restart_at(const Thread *thread, Registers *registers, uint64_t address)
{
    registers->rax = (uint64_t)-ERESTARTNOHAND;
    registers->rip = address;
    thread_set_registers(thread, registers);
}

/* Go's stacks have no room to spare, and its runtime expects signals anyway. A static program's
 * unwinder does not know the agent, so it could not cancel a thread there. */
static bool suits_agent(const Process *process)
{
    VEC_EACH (module, &process->modules)
        if (module->file->facts.has_go_code ||
            (module->file->facts.is_static && process->thread_count > 1))
            return false;
    return process->agent;
}

static bool send_to_agent(const Thread *thread, Registers *registers, int64_t result, int signal)
{
    const Process *process = thread->process;
    FinishFrame frame = {result, registers->rip, registers->eflags,
                         registers->ss << 48 | registers->cs};
    uint64_t place = registers->rsp - FINISH_STACK_BYTES;
    TaskStatus status;
    if (!suits_agent(process) || !task_status_read(thread->tid, &status) ||
        is_sandboxed(process->session, &status) ||
        (signal && (status.caught_signals >> (signal - 1) & 1)) ||
        !process_write(process, place, &frame, sizeof frame))
        return false;
    registers->rsp = place;
    restart_at(thread, registers, process->agent + agent_image()->header->finish);
    return true;
}

/* A timeout would start again too, so that a stream of signals could put it off for good. */
static bool waits_for_ever(const AgentCall *call)
{
    return call->number == SYS_semop || (timeout_position(call) && !has_timeout(call));
}

static void restart(const Thread *thread, int signal)
{
    Registers registers;
    if (!thread_registers(thread, &registers) || (int64_t)registers.orig_rax < 0)
        return;
    const AgentHeader *header = agent_image()->header;
    uint64_t agent = thread->process->agent;
    AgentCall call = call_in(&registers);
    /* Else the call was made the 32-bit way, or the thread has been sent elsewhere since. */
    bool is_fresh = registers.rcx == registers.rip;
    if (agent && registers.rip == agent + header->own_call_end) {
        registers.r11 = (uint64_t)call.result;
        if (call.result > 0 || call.result == -EINTR)
            restart_at(thread, &registers, agent + header->own_call_cut);
    } else if ((is_fresh && may_be_unfinished(&call) &&
                send_to_agent(thread, &registers, call.result, signal)) ||
               (int64_t)registers.rax != -EINTR) {
        return;
    } else if (call.number == SYS_close && !signal) { /* The descriptor is gone all the same. */
        registers.rax = 0;
        thread_set_registers(thread, &registers);
    } else if (!signal || waits_for_ever(&call)) {
        restart_at(thread, &registers, registers.rip);
    }
}

void restart_after_stop(const Thread *thread)
{
    restart(thread, 0);
}

void restart_after_signal(const Thread *thread, int signal)
{
    bool stops = signal == SIGSTOP || signal == SIGTSTP || signal == SIGTTIN || signal == SIGTTOU;
    if (!stops && signal != SIGCONT)
        restart(thread, signal);
}
