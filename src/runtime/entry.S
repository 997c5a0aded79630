/* entry.S - the routines that instrumented code calls; abi.h says how. */
#include "runtime/state.h"

.macro routine name
    .balign 64
    .globl \name
    .type \name, @function
\name:
    .cfi_startproc
.endm

.macro end name
    .cfi_endproc
    .size \name, . - \name
.endm

.macro save registers:vararg
    .irp register, \registers
    push %\register
    .cfi_adjust_cfa_offset 8
    .cfi_rel_offset %\register, 0
    .endr
.endm

.macro restore registers:vararg
    .irp register, \registers
    pop %\register
    .cfi_adjust_cfa_offset -8
    .cfi_restore %\register
    .endr
.endm

/* Restores and returns, from the middle of a routine. */
.macro return instruction, registers:vararg
    .cfi_remember_state
    restore \registers
    \instruction
    .cfi_restore_state
.endm

    .section .text.entry, "ax"

routine hone_check_thread
    save rax
    mov hone_state + STATE_MARK(%rip), %rax
    test %rax, %rax
    jz 1f
    sub %gs:(%rax), %rax
    cmp %fs:0, %rax
    jne 2f
    return ret, rax
1:  mov hone_state + STATE_ATOMIC_READY(%rip), %rax
    test %rax, %rax
    jz 2f
    cmpb $0, (%rax)
    je 2f
    return ret, rax
2:  restore rax
    jmp hone_check_clone
end hone_check_thread

routine hone_check_clone
    save rax, rcx, rdx, rsi, rdi, r8, r9, r10, r11, rbp
    mov %rsp, %rbp
    .cfi_def_cfa_register %rbp
    pushf /* for the direction flag */
    cld
    and $-16, %rsp
    call hone_attach
    lea -8(%rbp), %rsp
    popf
    .cfi_def_cfa_register %rsp
    restore rbp, r11, r10, r9, r8, rdi, rsi, rdx, rcx, rax
    ret
end hone_check_clone

#define SLOT 24(%rsp) /* with two registers saved */
#define TARGET 32(%rsp)

/* Counts target %rcx in the slot at word %rax if that is its own or free, or else in the table.
 * A signal handler may take an entry at any moment, so taking one is a single instruction. */
.macro count_target segment, lock
    cmpq $0, \segment(, %rax, 8)
    je .Lfree_slot\@
    mov SLOT, %rax
    shl $32, %rax
    or %rax, %rcx
    save rdx, rsi
    movabs $0x9e3779b97f4a7c15, %rdx
    imul %rcx, %rdx
    shr $38, %rdx
    and hone_config + CONFIG_TARGET_MASK(%rip), %rdx
    add %rdx, %rdx
    add hone_config + CONFIG_TARGET_TABLE(%rip), %rdx
    add hone_state + STATE_FIRST_WORD(%rip), %rdx
    mov $TARGET_PROBES, %esi
.Lprobe\@:
    mov \segment(, %rdx, 8), %rax
    cmp %rax, %rcx
    jne .Lother\@
    \lock incq \segment 8(, %rdx, 8)
    return "ret $16", rsi, rdx, rcx, rax
.Lother\@:
    test %rax, %rax
    jz .Lfree_entry\@
    add $2, %rdx
    dec %esi
    jnz .Lprobe\@
    mov hone_state + STATE_FIRST_WORD(%rip), %rdx
    lock orl $CAVEAT_TARGETS_LOST, \segment RECORD_CAVEATS_OFFSET - RECORD_HEADER_BYTES(, %rdx, 8)
    return "ret $16", rsi, rdx, rcx, rax
.Lfree_entry\@:
    lock cmpxchg %rcx, \segment(, %rdx, 8)
    jmp .Lprobe\@
    .cfi_adjust_cfa_offset -16
    .cfi_restore %rdx
    .cfi_restore %rsi
.Lfree_slot\@:
    save rdx
    mov %rax, %rdx
    xor %eax, %eax
    lock cmpxchg %rcx, \segment(, %rdx, 8)
    restore rdx
    jmp .Lfind_slot
.endm

routine hone_record_target
    save rax, rcx
    mov TARGET, %rcx
    sub hone_state + STATE_ORIGIN(%rip), %rcx
    cmp hone_config + CONFIG_MODULE_END(%rip), %rcx
    cmovae .Loutside(%rip), %ecx
    bts $TARGET_KEY_BIT, %rcx
.Lfind_slot:
    mov SLOT, %rax
    add hone_state + STATE_FIRST_WORD(%rip), %rax
    js 2f
    cmp %gs:(, %rax, 8), %rcx
    jne 1f
    incq %gs:8(, %rax, 8)
    return "ret $16", rcx, rax
1:  count_target %gs:
2:  cmp (, %rax, 8), %rcx /* scaling drops the top bit */
    jne 3f
    lock incq 8(, %rax, 8)
    return "ret $16", rcx, rax
3:  count_target , lock
end hone_record_target

    .section .rodata
    .balign 4
.Loutside:
    .long TARGET_OUTSIDE

    .section .hone.config, "a"
    .balign 8
    .globl hone_config
    .type hone_config, @object
hone_config:
    .zero CONFIG_BYTES
    .size hone_config, CONFIG_BYTES

    .section .note.GNU-stack, "", @progbits
