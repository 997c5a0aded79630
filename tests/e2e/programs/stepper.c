/* A library that single-steps a function with the trap flag. After each instruction, libgcc has to
 * unwind to the function's caller and find its stack pointer and saved registers intact. */
#include <signal.h>
#include <stdint.h>
#include <ucontext.h>
#include <unwind.h>

#include "stepper.h"

enum { MARK = 0x5100, SAVED_COUNT = 6, MAX_DEPTH = 256, LONGEST_CALL = 15 };

/* By their DWARF numbers: rbx, rbp and r12 to r15. Each holds MARK plus its number. */
static const int saved_registers[] = {3, 6, 12, 13, 14, 15};
static const int saved_in_context[] = {REG_RBX, REG_RBP, REG_R12, REG_R13, REG_R14, REG_R15};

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

/* A call that has not yet returned. */
typedef struct {
    uintptr_t return_address, stack, saved[SAVED_COUNT];
} Call;

static Call calls[MAX_DEPTH];
static size_t depth, unseen_calls;

static void follow_calls(const greg_t *registers)
{
    static uintptr_t last_address, last_stack;
    uintptr_t stack = registers[REG_RSP], top = *(const uintptr_t *)stack;
    while (depth && calls[depth - 1].stack <= stack)
        depth--;
    if (stack + sizeof top == last_stack && top - last_address - 1 < LONGEST_CALL &&
        top != (uintptr_t)registers[REG_RIP] && depth < MAX_DEPTH) {
        calls[depth] = (Call){top, last_stack, {0}};
        for (size_t i = 0; i < SAVED_COUNT; i++)
            calls[depth].saved[i] = registers[saved_in_context[i]];
        depth++;
    }
    last_address = registers[REG_RIP];
    last_stack = stack;
}

static bool is_as_at_call(struct _Unwind_Context *frame, const Call *call)
{
    bool right =
        _Unwind_GetIP(frame) == call->return_address && _Unwind_GetCFA(frame) == call->stack;
    for (size_t i = 0; i < SAVED_COUNT && right; i++)
        right = _Unwind_GetGR(frame, saved_registers[i]) == call->saved[i];
    return right;
}

static _Unwind_Reason_Code check_frame(struct _Unwind_Context *frame, void *step)
{
    if (unseen_calls && is_as_at_call(frame, &calls[unseen_calls - 1]))
        unseen_calls--;
    if (_Unwind_GetIP(frame) != (uintptr_t)stepping_return)
        return _URC_NO_REASON;
    bool right = _Unwind_GetCFA(frame) == caller_stack;
    for (size_t i = 0; i < sizeof saved_registers / sizeof *saved_registers; i++)
        right &= _Unwind_GetGR(frame, saved_registers[i]) == MARK + (uintptr_t)saved_registers[i];
    ((Step *)step)->unwinds = right;
    ((Step *)step)->restores_all = unseen_calls == 0;
    return _URC_END_OF_STACK;
}

static void on_trap(int number, siginfo_t *info, void *context)
{
    (void)number, (void)info;
    uintptr_t address = ((ucontext_t *)context)->uc_mcontext.gregs[REG_RIP];
    bool is_own = address >= (uintptr_t)call_stepping && address <= (uintptr_t)stepping_end;
    if (is_own || step_count == step_limit)
        return;
    follow_calls(((ucontext_t *)context)->uc_mcontext.gregs);
    unseen_calls = depth;
    steps[step_count] = (Step){.address = address};
    _Unwind_Backtrace(check_frame, &steps[step_count++]);
}

size_t step_through(void (*subject)(void), Step *results, size_t limit)
{
    steps = results;
    step_limit = limit;
    step_count = depth = 0;
    sigaction(SIGTRAP, &(struct sigaction){.sa_sigaction = on_trap, .sa_flags = SA_SIGINFO}, NULL);
    call_stepping(subject);
    return step_count;
}
