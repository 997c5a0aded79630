// The library that import_caller.cc calls. Builds with another MARK give other results.
#include <execinfo.h>

#include <stdexcept>

static long peeks;

static __attribute__((noinline, cold)) long complain(long x)
{
    void *frames[32];
    if (x == -1)
        throw std::out_of_range("negative");
    return backtrace(frames, 32);
}

extern "C" {
// It needs a frame, so it cannot be inlined.
long framed(long x)
{
    volatile long kept = x < 0 ? complain(x) : x;
    return kept + MARK;
}

// A leaf that reads and writes the library's data, but for its way out.
long leaf(long x)
{
    if (__builtin_expect(x < 0, 0))
        return complain(x) + peeks;
    peeks += MARK;
    return x + peeks;
}

// Its caller knows that it changes few registers.
long sparing(long x)
{
    return x + MARK;
}

static long unchosen(long x)
{
    return x - MARK;
}

static long doubled(long x)
{
    return 2 * x + MARK;
}

static long (*choose())(long)
{
    static volatile bool doubles = true;
    return doubles ? doubled : unchosen;
}

long chosen(long x) __attribute__((ifunc("choose")));

__attribute__((symver("aged@OLD"))) long aged_once(long x)
{
    return x + 100L * MARK;
}

__attribute__((symver("aged@@NEW"))) long aged_now(long x)
{
    return x + 200L * MARK;
}
}
