// Hundreds of functions have no unwind entries and no callers, only pointers in a table, as the
// virtual functions of a large program that was built without unwind tables.
// build: link=pie flags="-fno-exceptions -fno-asynchronous-unwind-tables -fno-unwind-tables"
#include "case.h"
enum { ROUNDS = 4000000 };

template <int N> NOINLINE u64 step(u64 h) {
    for (int i = h & 1; i < N % 3; i++) h = h * (2 * N + 1) + (h >> 9);
    return h & (1 << N % 7) ? h + N : (h ^ h >> 17) * (4 * N + 3);
}

#define FOUR(n) step<n>, step<n + 1>, step<n + 2>, step<n + 3>
#define SIXTEEN(n) FOUR(n), FOUR(n + 4), FOUR(n + 8), FOUR(n + 12)
#define MANY(n) SIXTEEN(n), SIXTEEN(n + 16), SIXTEEN(n + 32), SIXTEEN(n + 48)
u64 (*steps[])(u64) = {MANY(0), MANY(64), MANY(128), MANY(192)};

int main() {
    u64 h = 1;
    for (int i = 0; i < ROUNDS; i++) h = steps[(h >> 20) & 255](h + i);
    show("sum", h);
}
