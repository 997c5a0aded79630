/* Each label names an instruction that a test tries to edit. main returns 10. */
        .intel_syntax noprefix
#define AT(name) .globl name; name:

        .text
        .globl main
        .type main, @function
main:   .cfi_startproc
AT(at_push)     push rbx
        .cfi_def_cfa_offset 16
        .cfi_offset rbx, -16
AT(at_frame)    sub rsp, 32
        .cfi_def_cfa_offset 48
AT(at_save)     mov [rsp + 16], r12
        .cfi_offset r12, -32
AT(at_seven)    mov ebx, 7
AT(at_dead)     mov ecx, 5
AT(at_load)     mov rcx, [rip + number]
AT(at_compare)  cmp ecx, 3
AT(at_between)  mov edx, ecx
AT(at_branch)   jne 1f
AT(at_lock)     lock add qword ptr [rip + number], 0
AT(at_vector)   addsd xmm0, xmm1
                mov eax, 39
AT(at_syscall)  syscall
AT(at_probe)    nop
                mov edi, 1
AT(at_call)     call choose
AT(at_sum)      add ebx, eax
                call framed
1:              mov eax, ebx
AT(at_restore)  mov r12, [rsp + 16]
        .cfi_restore r12
                add rsp, 32
        .cfi_def_cfa_offset 16
                pop rbx
        .cfi_def_cfa_offset 8
AT(at_return)   ret
        .cfi_endproc
        .size main, . - main

        .type choose, @function
choose: .cfi_startproc
                cmp edi, 1
                ja 2f
                mov edi, edi
                lea rdx, [rip + table]
                movsxd rax, dword ptr [rdx + rdi * 4]
AT(at_table)    add rax, rdx
                jmp rax
first:          mov eax, 2
                ret
second:         mov eax, 3
                ret
2:              xor eax, eax
                ret
        .cfi_endproc
        .size choose, . - choose

        .type framed, @function
framed: .cfi_startproc
                push rbp
        .cfi_def_cfa_offset 16
        .cfi_offset rbp, -16
AT(at_pointer)  mov rbp, rsp
        .cfi_def_cfa_register rbp
AT(at_body)     mov eax, 1
AT(at_endbr)    endbr64
                pop rbp
        .cfi_def_cfa rsp, 8
                ret
        .cfi_endproc
        .size framed, . - framed

        .section .rodata
        .balign 4
table:  .long first - table, second - table

        .data
        .globl number, other
number: .quad 3
other:  .quad 4

        .section .note.stapsdt, "", @note
        .balign 4
        .long 8, 4f - 3f, 3
        .asciz "stapsdt"
3:      .quad at_probe, 0, 0
        .asciz "test", "probe", ""
4:      .balign 4

        .section .note.GNU-stack, "", @progbits
