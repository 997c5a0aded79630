// A leaf's cold part looks like a function, but a computed goto enters it with the red zone in use.
// build: link=pie,nopie
#include "case.h"
enum { ROUNDS = 8000000 };

extern "C" u64 leaf(u64 h, u64 op);
ASM(R"(
.p2align 4
FUNC leaf
    mov %rdi, -8(%rsp)
    mov %rsi, -16(%rsp)
    lea .Llabels(%rip), %rax
    jmp *(%rax,%rsi,8)
.Lusual:
    imul $5, -8(%rsp), %rax
    ret
ENDFUNC leaf
.p2align 4
FUNC leaf_cold
    mov -8(%rsp), %rax
    xor -16(%rsp), %rax
    ret
ENDFUNC leaf_cold
.data
.p2align 3
.Llabels: .quad .Lusual, leaf_cold
)");

int main() {
    u64 h = 1;
    for (int i = 0; i < ROUNDS; i++) h = mix(h, leaf(h, i % 16 == 0));
    show("sum", h);
}
