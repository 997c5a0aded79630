/* tool_events.c - tells the sidecar what a baked program is about to do. */
#include <sys/prctl.h>

#include "runtime/system.h"
#include "runtime/tool_baked.h"

/* If the exec fails, the thread's next check finds no mark, and so the sidecar hears of it. */
static void await_next_check(Process *process, ToolAccount *tool, uint32_t window)
{
    tool->since_fork.seats[window].is_executing = true;
    if (tool->account.place == NO_INDEX)
        hone_state.atomic_ready = NULL;
    else
        ((ThreadPage *)process->windows[window])->marks[tool->account.place] = 0;
}

static void tell(ToolRequest request)
{
    ToolAccount *tool = (ToolAccount *)hone_state.account;
    if (!tool || !tool->slots)
        return;
    uint64_t old_mask;
    Process *process = process_enter(&hone_state.process, &old_mask);
    uint32_t window = tool->account.place == NO_INDEX ? 0 : windows_current(process);
    if (window != NO_INDEX) {
        Thread thread = {.pid = SYSTEM(getpid, 0), .tid = SYSTEM(gettid, 0)};
        if (request.kind == TOOL_REQUEST_ENDING)
            SYSTEM(prctl, PR_SET_PTRACER, tool->sidecar);
        if (request.kind == TOOL_REQUEST_EXECUTING)
            await_next_check(process, tool, window);
        ask_sidecar(tool, &tool->since_fork.seats[window], thread, request);
    }
    if (request.kind == TOOL_REQUEST_EXECUTING)
        take_back_allowance(tool);
    process_leave(process, old_mask);
}

void baked_ending(const SavedRegisters *registers __attribute__((unused)))
{
    tell((ToolRequest){.kind = TOOL_REQUEST_ENDING});
}

void baked_executing(const SavedRegisters *registers)
{
    tell((ToolRequest){.kind = TOOL_REQUEST_EXECUTING, .routine = registers->rdi});
}

static void show_system_call(ToolRequestKind kind, const SavedRegisters *registers)
{
    if (cargo_trailer()->shows_system_calls)
        tell((ToolRequest){kind,
                           registers->rax,
                           {registers->rdi, registers->rsi, registers->rdx, registers->r10,
                            registers->r8, registers->r9}});
}

void baked_system_return(const SavedRegisters *registers)
{
    show_system_call(TOOL_REQUEST_SYSTEM_RETURN, registers);
}

void baked_system_call(const SavedRegisters *registers)
{
    uint32_t number = (uint32_t)registers->rax;
    show_system_call(TOOL_REQUEST_SYSTEM_CALL, registers);
    if (number == SYS_exit_group)
        tell((ToolRequest){.kind = TOOL_REQUEST_ENDING});
    else if (number == SYS_execve || number == SYS_execveat)
        tell((ToolRequest){.kind = TOOL_REQUEST_EXECUTING,
                           .routine = number == SYS_execve ? registers->rdi : registers->rsi});
}
