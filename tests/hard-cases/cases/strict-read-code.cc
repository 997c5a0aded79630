// The program treats functions with unwind entries as data. It copies one by its address and
// another by a table of its two ends, and sums up a section, as an integrity check does.
// build: link=pie,nopie
#include "case.h"
#include <sys/mman.h>
enum { ROUNDS = 3000000, PAGE = 4096 };
typedef u64 Step(u64);

extern "C" Step by_address, by_table;
extern "C" const char table_end[], __start_checked[], __stop_checked[];
ASM(R"(
.globl table_end
.hidden table_end
.p2align 6
FUNC by_address
    lea 7(%rdi,%rdi,2), %rax
    rol $5, %rax
    ret
ENDFUNC by_address
.p2align 6
FUNC by_table
    lea 9(%rdi,%rdi,4), %rax
    rol $11, %rax
    ret
ENDFUNC by_table
table_end:
.p2align 6
)");

struct { const char *start, *end; } volatile stencil = {(const char *)by_table, table_end};
volatile size_t known_size = 16;

#define CHECKED extern "C" NOINLINE __attribute__((section("checked")))
CHECKED u64 checked_first(u64 h) { return h * 0x1234567 + (h >> 11); }
CHECKED u64 checked_second(u64 h) { return h * 0x7654321 ^ (h >> 13); }

NOINLINE u64 digest(const char *bytes, size_t size) {
    u64 h = 0;
    for (size_t i = 0; i < size; i++) h = mix(h, bytes[i]);
    return h;
}
u64 (*volatile hash)(const char *, size_t) = digest;

int main() {
    char *page = (char *)mmap(0, PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    memcpy(page, (const void *)by_address, known_size);
    memcpy(page + 64, stencil.start, stencil.end - stencil.start);
    REQUIRE(mprotect(page, PAGE, PROT_READ | PROT_EXEC) == 0);
    u64 h = ((Step *)page)(1) + ((Step *)(page + 64))(2) + by_address(3) + by_table(4);
    h = checked_first(h) + checked_second(h);
    for (int i = 0; i < ROUNDS; i++) h = h & 0x30 ? mix(h, i) : digest((const char *)&h, sizeof h);
    show("sum", h);
    show("checked", hash(__start_checked, __stop_checked - __start_checked));
}
