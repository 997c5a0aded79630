// Zeros pad the functions, which have no unwind entries, so decoding falls out of step at each. A
// dead jump follows a live one, and a method a thunk. Free Pascal's programs are like this.
// build: link=pie,nopie
#include "case.h"
enum { ROUNDS = 6000000 };

extern "C" u64 first_padded(u64 h), (*methods[2])(u64);
ASM(R"(
.globl first_padded
.hidden first_padded
.p2align 4, 0xcc
first_padded:
    push %rbx
    mov %rdi, %rbx
    call 1f
    add %rbx, %rax
    pop %rbx
    ret
.p2align 4, 0
1:  push %rbx
    lea 5(%rdi,%rdi,2), %rbx
    test $8, %bl
    jz 2f
    xor $0x77, %rbx
    jmp 3f
    jmp 2f
2:  rol $7, %rbx
3:  mov %rbx, %rdi
    call 5f
    mov %rax, %rdi
    call 4f
    pop %rbx
    ret
.p2align 4, 0
4:  imul $0x1234567, %rdi, %rax
    bswap %rax
    inc %rax
    ret
.p2align 4, 0
5:  lea methods(%rip), %rax
    not %rdi
    .byte 0xff, 0xa0, 8, 0, 0, 0  # jmp *8(%rax)
6:  push %rbx
    call 4b
    pop %rbx
    ret
.p2align 4, 0
.pushsection .data
.p2align 3
.globl methods
.hidden methods
methods: .quad 5b, 6b
.popsection
)");

int main() {
    u64 h = 1;
    for (int i = 0; i < ROUNDS; i++) h = first_padded(methods[1](h + i));
    show("sum", h);
}
