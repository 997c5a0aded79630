// A short run with no C library, so that every instruction of it can be traced.
#define KEPT __attribute__((noinline))

static volatile long sink;

namespace
{
template <typename First, typename Second> struct Pair {
    KEPT long operator()(long value) const
    {
        if (__builtin_expect(value % 7 == 0, 1))
            sink = value * 3;
        return value + 1;
    }
};
} // namespace

extern "C" KEPT long face(long turns)
{
    long sum = 0;
    for (long turn = 0; turn < turns; turn++) {
        if (__builtin_expect(turn % 5 != 0, 0))
            sum += Pair<unsigned long, void (*)(int)>()(turn);
        else
            sink = sum;
    }
    return sum;
}

extern "C" void _start()
{
    sink = face(sink + 1500);
    __asm__ volatile("syscall" : : "a"(231), "D"(0));
    __builtin_trap();
}
