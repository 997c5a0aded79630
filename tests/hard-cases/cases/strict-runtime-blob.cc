// A runtime's own routines lie in .text with no unwind entries, and keep their state in r13, as
// V8's do. C code calls one directly, and the runtime looks up the return addresses in them.
// build: link=pie,nopie
#include "case.h"
enum { ROUNDS = 3000000 };

extern "C" u64 enter_blob(u64 h), known_returns(u64 h, const char *back);
extern "C" const char blob_start[], blob_end[];
ASM(R"(
.globl enter_blob, blob_start, blob_end
.hidden enter_blob, blob_start, blob_end
.macro idle_routines
.rept 12
.p2align 5, 0xcc
    mov 8(%r13), %rax
    ret
.endr
.endm
.p2align 5, 0xcc
blob_start:
    idle_routines
.p2align 5, 0xcc
enter_blob:
    push %r13
    mov %rdi, %r13
    call 1f
    pop %r13
    ret
.p2align 5, 0xcc
1:  lea 3(%r13), %rdi
    mov (%rsp), %rsi
    jmp known_returns
    idle_routines
blob_end:
    int3
)");

NOINLINE u64 known_returns(u64 h, const char *back) {
    return mix(h, back >= blob_start && back < blob_end);
}

int main() {
    u64 h = 1;
    for (int i = 0; i < ROUNDS; i++) h = enter_blob(h + i);
    show("sum", h);
}
