/* A library that single-steps a function with the trap flag. After each instruction, libgcc has to
 * unwind to the function's caller and find its stack pointer and saved registers intact. */
#include <signal.h>
#include <stdint.h>
#include <ucontext.h>
#include <unwind.h>

#include "stepper.h"

enum { MARK = 0x5100 };

/* By their DWARF numbers: rbx, rbp and r12 to r15. Each holds MARK plus its number. */
static const int saved_registers[] = {3, 6, 12, 13, 14, 15};

__attribute__((visibility("hidden"))) void call_stepping(void (*subject)(void));
__attribute__((visibility("hidden"))) extern const char stepping_return[], stepping_end[];
static __attribute__((used)) uintptr_t caller_stack;

__asm__(".pushsection .text\n"
        "call_stepping:\n"
        "  .cfi_startproc\n"
        "  .cfi_undefined rip\n"
        "  .irp r, rbx, rbp, r12, r13, r14, r15, rax\n"
        "    push %\\r\n"
        "  .endr\n"
        "  mov $0x5103, %ebx\n"
        "  mov $0x5106, %ebp\n"
        "  .irp n, 12, 13, 14, 15\n"
        "    mov $0x5100 + \\n, %r\\n\n"
        "  .endr\n"
        "  mov %rsp, caller_stack(%rip)\n"
        "  pushf; orl $0x100, (%rsp); popf\n"
        "  call *%rdi\n"
        "stepping_return:\n"
        "  pushf; andl $~0x100, (%rsp); popf\n"
        "  .irp r, rax, r15, r14, r13, r12, rbp, rbx\n"
        "    pop %\\r\n"
        "  .endr\n"
        "stepping_end:\n"
        "  ret\n"
        "  .cfi_endproc\n"
        ".popsection");

static Step *steps;
static size_t step_count, step_limit;

static _Unwind_Reason_Code check_frame(struct _Unwind_Context *frame, void *step)
{
    if (_Unwind_GetIP(frame) != (uintptr_t)stepping_return)
        return _URC_NO_REASON;
    bool right = _Unwind_GetCFA(frame) == caller_stack;
    for (size_t i = 0; i < sizeof saved_registers / sizeof *saved_registers; i++)
        right &= _Unwind_GetGR(frame, saved_registers[i]) == MARK + (uintptr_t)saved_registers[i];
    ((Step *)step)->unwinds = right;
    return _URC_END_OF_STACK;
}

static void on_trap(int number, siginfo_t *info, void *context)
{
    (void)number, (void)info;
    uintptr_t address = ((ucontext_t *)context)->uc_mcontext.gregs[REG_RIP];
    bool is_own = address >= (uintptr_t)call_stepping && address <= (uintptr_t)stepping_end;
    if (is_own || step_count == step_limit)
        return;
    steps[step_count] = (Step){.address = address};
    _Unwind_Backtrace(check_frame, &steps[step_count++]);
}

size_t step_through(void (*subject)(void), Step *results, size_t limit)
{
    steps = results;
    step_limit = limit;
    sigaction(SIGTRAP, &(struct sigaction){.sa_sigaction = on_trap, .sa_flags = SA_SIGINFO}, NULL);
    call_stepping(subject);
    return step_count;
}
