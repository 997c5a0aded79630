/* Code whose graph and counts are known. Each block adds a number of its own to eax, by which it
 * can be found in a copy: see steering.py. */
    .macro block name, number
at_\name:
    add $0x7a7a7a00 + \number, %eax
    rol $1, %eax
    .endm

    .macro function name
    .p2align 4
    .globl \name
    .type \name, @function
\name:
    .cfi_startproc
    .endm

    .macro end name
    .cfi_endproc
    .size \name, . - \name
    .endm

    .macro open_frame
    push %rbx
    .cfi_adjust_cfa_offset 8
    .cfi_offset rbx, -16
    .endm

    .macro close_frame
    pop %rbx
    .cfi_adjust_cfa_offset -8
    .cfi_restore rbx
    .endm

    .text
    .p2align 12 /* Far from the other phase. */

/* 64 rounds: a quarter are rare and even, a quarter common and even, and half common and odd. */
function walk
    mov %edi, %eax
    block walk, 0
    open_frame
    xor %ebx, %ebx
    block head, 1
    test $3, %bl
    jz at_rare
    block common, 2
    jmp at_join
    block rare, 3
    block join, 4
    test $1, %bl
    jz at_even
    block odd, 5
    jmp at_call
    block even, 6
    block call, 7
    mov %ebx, %edi
    call leaf
    block after, 8
    inc %ebx
    cmp $64, %ebx
    jb at_head
    block done, 9
    close_frame
    ret
end walk

function leaf
    block leaf, 10
    test $31, %dil
    jz at_seldom
    block usual, 11
    ret
    block seldom, 12
    ret
end leaf

/* Each kind of call and jump. */
function awkward
    mov %edi, %eax
    block awkward, 13
    open_frame
    mov %eax, %ebx
    mov $leaf, %ecx
    call *%rcx
    block import, 14
    mov %eax, %edi
    call toascii@plt
    block unmoved, 15
    call unmoved
    block recursion, 16
    mov $2, %edi
    call recursive
    block tail, 17
    call forwarder
    block switch, 18
    and $1, %ebx
    jmp *cases(, %rbx, 8)
    block first_case, 19
    block second_case, 20
    close_frame
    test $1, %al
    jz leaf
    block return, 21
    ret
end awkward

    .section .rodata
    .p2align 3
cases:
    .quad at_first_case, at_second_case
    .text

function forwarder
    block forwarder, 22
    xor %edi, %edi
    jmp leaf
end forwarder

function recursive
    block recursive, 23
    open_frame
    dec %edi
    jz at_unwind
    block again, 24
    call recursive
    block unwind, 25
    close_frame
    ret
end recursive

/* It looks at its own code. */
function unmoved
    block inside_unmoved, 26
    lea 1f(%rip), %rcx
1:  add (%rcx), %al
    ret
end unmoved

/* The rest never runs. */
function huge
    block huge, 27
    test %edi, %edi
    jz at_too_long
at_long:
    .rept 3000
    inc %eax
    .endr
    ret
at_too_long:
    .rept 4100
    inc %eax
    .endr
    ret
end huge

function forked
    .rept 30
    test %edi, %eax
    jz 1f
    inc %eax
1:
    .endr
    .rept 3000
    inc %eax
    .endr
    ret
end forked

    .altmacro
    .macro link number, next
function deep\number
    inc %eax
    inc %eax
    .if \next < 20
    call deep\next
    .endif
    inc %eax
    ret
end deep\number
    .endm

    .set depth, 0
    .rept 20
    link %depth, %(depth + 1)
    .set depth, depth + 1
    .endr

    .section .note.GNU-stack, "", @progbits
