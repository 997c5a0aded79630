// An impossible case of an unchecked switch leads into the padding after another function, as
// gcc's do when the cold part is empty. The cases after it repeat earlier ones.
// build: link=pie,nopie
#include "case.h"
enum { ROUNDS = 8000000 };

extern "C" u64 pick(u64 h, u64 op);
ASM(R"(
.p2align 4
FUNC neighbour
    ret
ENDFUNC neighbour
.Limpossible:
.p2align 4
FUNC pick
    lea .Ltable(%rip), %rdx
    movslq (%rdx,%rsi,4), %rcx
    add %rdx, %rcx
    jmp *%rcx
.Lswap:   bswap %rdi
.Ltriple: lea (%rdi,%rdi,2), %rax; ret
ENDFUNC pick
.section .rodata
.p2align 2
.Ltable: .long .Lswap-.Ltable, .Ltriple-.Ltable, .Limpossible-.Ltable, .Ltriple-.Ltable
         .long .Lswap-.Ltable
)");

int main() {
    u64 h = 1;
    for (int i = 0; i < ROUNDS; i++) h = mix(h, pick(h, i % 2 + i % 3 / 2 * 3));
    show("sum", h);
}
