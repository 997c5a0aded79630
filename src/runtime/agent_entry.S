/* agent_entry.S - the parts of the agent that C cannot express; agent.h says what they are for. */
#include <sys/syscall.h>

#include "runtime/agent.h"
#include "runtime/frames.inc"

#define SIG_UNBLOCK 1
#define SIG_SETMASK 2
#define PR_SET_SECCOMP 22
#define PR_SET_NO_NEW_PRIVS 38

    .section .text.header, "ax"
    .globl hone_agent_header
hone_agent_header:
    .set hook_count, 0
#define X(name) .long hone_hook_##name - hone_agent_header; .set real_##name, 8 + 8 * hook_count; .set hook_count, hook_count + 1;
    AGENT_HOOKS(X)
    .long loader_hook - hone_agent_header, stop - hone_agent_header
    .long hone_agent_frame_index - hone_agent_header
    .long runner - hone_agent_header, runner_end - hone_agent_header
    .long finish - hone_agent_header
    .long own_call_end - hone_agent_header, own_call_cut - hone_agent_header

.macro set_mask how, new, old
    mov $\how, %edi
    lea \new, %rsi
    lea \old, %rdx
    mov $8, %r10d
    mov $SYS_rt_sigprocmask, %eax
    syscall
.endm

/* Of the AgentCall at %rbx. */
.macro load_arguments
    mov 8(%rbx), %rdi
    mov 16(%rbx), %rsi
    mov 24(%rbx), %rdx
    mov 32(%rbx), %r10
    mov 40(%rbx), %r8
    mov 48(%rbx), %r9
.endm

/* Keeps every register but %r12 and the flags. */
routine tell_hone
    cmpq $0, hone_agent_data(%rip)
    jne 1f
    ret
1:  save rax, rcx, rdx, rsi, rdi, r10, r11
    sub $16, %rsp
    .cfi_adjust_cfa_offset 16
    set_mask SIG_SETMASK, .Lall_signals(%rip), (%rsp)
    mov $SYS_getpid, %eax
    syscall
    mov %eax, %edi
    mov $SYS_gettid, %eax
    syscall
    mov %eax, %esi
    mov $AGENT_SIGNAL, %edx
    mov $SYS_tgkill, %eax
    syscall
    set_mask SIG_UNBLOCK, .Lour_signal(%rip), 8(%rsp)
stop:
    set_mask SIG_SETMASK, (%rsp), 8(%rsp)
    test %r12, %r12
    jz 2f
    movq $0, hone_agent_data(%rip) /* Nobody answered. */
2:  add $16, %rsp
    .cfi_adjust_cfa_offset -16
    restore r11, r10, rdi, rsi, rdx, rcx, rax
    ret
end tell_hone

routine loader_hook
    save r12
    mov $AGENT_NEWS_LOADER, %r12d
    call tell_hone
    restore r12
    ret
end loader_hook

routine hone_hook_ptrace
    endbr64
    save r12, r13, r14
    mov $AGENT_NEWS_PTRACE, %r12d
    mov %edi, %r13d
    mov %esi, %r14d
    call tell_hone
    restore r14, r13, r12
    jmp *hone_agent_data + real_ptrace(%rip)
end hone_hook_ptrace

routine hone_hook_prctl
    endbr64
    cmp $PR_SET_SECCOMP, %edi
    je 1f
    cmp $PR_SET_NO_NEW_PRIVS, %edi
    jne 2f
1:  save r12
    mov $AGENT_NEWS_SANDBOX, %r12d
    call tell_hone
    restore r12
2:  jmp *hone_agent_data + real_prctl(%rip)
end hone_hook_prctl

routine hone_hook_syscall
    endbr64
    cmp $SYS_mlockall, %edi
    je hone_lock_by_number
    jmp *hone_agent_data + real_syscall(%rip)
end hone_hook_syscall

/* These go by the module that their return address lies in. A copy's call gets one in the copy's
 * module, which returns at once; twice over, to keep the stack aligned. */
.irp name, dlopen, dlmopen, dlsym, dlvsym
routine hone_hook_\name
    endbr64
    mov hone_agent_data + real_\name(%rip), %r11
    jmp call_from_module
end hone_hook_\name
.endr

routine call_from_module
    save rdi, rsi, rdx, rcx, r11
    mov 40(%rsp), %rdi
    call hone_lone_return
    restore r11, rcx, rdx, rsi, rdi
    test %rax, %rax
    jnz 1f
    jmp *%r11
1:  push %rax
    .cfi_adjust_cfa_offset 8
    push %rax
    .cfi_adjust_cfa_offset 8
    jmp *%r11
end call_from_module

keeping_routine finish_keeping_registers, hone_finish_call

/* The stack starts with a FinishFrame, and %rax is the call's number: see agent_calls.h. */
routine finish_system_call
    .cfi_def_cfa_offset FINISH_STACK_BYTES
    .cfi_offset %rip, 8 - FINISH_STACK_BYTES
1:  call finish_keeping_registers
    jmp finish
    jmp 1b
finish:
    pop %rax
    .cfi_adjust_cfa_offset -8
    ret $FINISH_STACK_BYTES - 16
end finish_system_call

/* A stop in this call needs no other frame: hone moves the result to %r11. */
routine hone_make_call
    save rbx
    mov %rdi, %rbx
    mov (%rbx), %rax
    load_arguments
    syscall
own_call_end:
    mov %rax, %r11
    jmp own_call_cut
1:  mov $1, %eax
    jmp 2f
    jmp 1b
own_call_cut:
    xor %eax, %eax
2:  mov %r11, AGENT_CALL_BYTES - 8(%rbx)
    restore rbx
    ret
end hone_make_call

/* %rbp is all ones after a call that failed, and starts as zero. */
runner:
    mov (%rbx), %rax
    test %rax, %rax
    js 1f
    load_arguments
    add $AGENT_CALL_BYTES, %rbx
    and -8(%rbx), %rbp
    jnz runner
    syscall
    mov %rax, -8(%rbx)
    cmp $-4095, %rax
    sbb %rbp, %rbp
    not %rbp
    jmp runner
1:  lea 8(%rbx), %rsp
    .irp register, rax, rbx, rcx, rdx, rsi, rdi, rbp, r8, r9, r10, r11
    pop %\register
    .endr
    iretq
runner_end:

    .section .rodata
    .balign 8
.Lall_signals:
    .quad -1
.Lour_signal:
    .quad 1 << (AGENT_SIGNAL - 1)

    .section .note.GNU-stack, "", @progbits
