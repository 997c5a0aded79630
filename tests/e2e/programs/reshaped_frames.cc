/* reshaped_frames train|step|throw|cancel|fault - small functions that get inlined or lose their
 * frames, and each way to unwind through them. Build it with -fno-shrink-wrap. */
#include <csignal>
#include <cstdio>
#include <pthread.h>
#include <string>

extern "C" {
#include "stepper.h"
extern const char __executable_start[];
}

#define APART extern "C" __attribute__((noipa))

enum { RARE = 1000, ROUNDS = 4 * RARE, STEP_LIMIT = 10000 };

static void (*volatile mischief)();
static volatile long sink, input, seeds[] = {11, 22, 33, 44, 55, 66};
static const volatile long *volatile source = seeds;

APART long rare(long value)
{
    if (mischief)
        mischief();
    return value + 1;
}

APART long usual(long value)
{
    return rare(value) * 3;
}

/* It needs every callee-saved register. */
static inline __attribute__((always_inline)) long crowded(long value)
{
    long a = seeds[0] + 1, b = seeds[1] + 2, c = seeds[2] + 3, d = seeds[3] + 4, e = seeds[4] + 5;
    long result = rare(value);
    sink = a, sink = b, sink = c, sink = d, sink = e;
    return result + value;
}

APART long leaf(long value)
{
    return value % 2 ? *source + value : *source * value;
}

APART long frameless(long value)
{
    return value == RARE ? crowded(value) : *source + value;
}

APART long framed(long value)
{
    if (value == RARE)
        return crowded(value);
    volatile long local = value;
    return usual(local) + local + value;
}

APART long tail(long value)
{
    return frameless(value ^ (input >> 32));
}

struct Witness {
    const char *name;
    ~Witness()
    {
        if (mischief || !source)
            printf("left %s\n", name);
    }
};

/* Its exception table covers only the path that is never taken. */
APART __attribute__((optimize("no-non-call-exceptions"))) long tail_with_table(long value)
{
    if (value >= 0)
        return leaf(value);
    Witness witness{"nowhere"};
    return rare(value);
}

/* The handlers show what the unwinder has put in the callee-saved registers. */
#define CALLERS(callee)                                                                            \
    APART void call_##callee()                                                                     \
    {                                                                                              \
        sink = callee(input);                                                                      \
    }                                                                                              \
    APART void guard_##callee()                                                                    \
    {                                                                                              \
        long a = seeds[0], b = seeds[1], c = seeds[2], d = seeds[3], e = seeds[4], f = seeds[5];   \
        try {                                                                                      \
            Witness witness{#callee};                                                              \
            sink = callee(input);                                                                  \
        } catch (...) {                                                                            \
            printf("kept %ld %ld %ld %ld %ld %ld\n", a, b, c, d, e, f);                            \
            throw;                                                                                 \
        }                                                                                          \
    }

CALLERS(leaf)
CALLERS(frameless)
CALLERS(framed)
CALLERS(tail)
CALLERS(tail_with_table)

using Subject = void();

static Subject *const volatile subjects[] = {
    call_leaf,  call_frameless,  call_framed,  call_tail,  call_tail_with_table,
    guard_leaf, guard_frameless, guard_framed, guard_tail, guard_tail_with_table};

static void step(Subject *subject)
{
    static Step steps[STEP_LIMIT];
    for (size_t i = 0, count = step_through(subject, steps, STEP_LIMIT); i < count; i++)
        printf("%lx %d\n", steps[i].address - (uintptr_t)__executable_start,
               steps[i].unwinds && steps[i].restores_all);
}

static void catch_from(Subject *subject)
{
    try {
        subject();
    } catch (int number) {
        printf("caught %d\n", number);
    }
}

static void *run_thread(void *subject)
{
    pthread_cancel(pthread_self());
    ((Subject *)subject)();
    return nullptr;
}

static void cancel_in(Subject *subject)
{
    pthread_t thread;
    void *result;
    pthread_create(&thread, nullptr, run_thread, (void *)subject);
    pthread_join(thread, &result);
    puts(result == PTHREAD_CANCELED ? "cancelled" : "returned");
}

static void throw_one()
{
    throw 1;
}

static void on_fault(int)
{
    throw 2;
}

int main(int, char **argv)
{
    std::string mode = argv[1];
    struct sigaction action = {};
    action.sa_handler = on_fault;
    action.sa_flags = SA_NODEFER;
    sigaction(SIGSEGV, &action, nullptr);
    mischief = mode == "throw" ? throw_one : mode == "cancel" ? pthread_testcancel : nullptr;
    source = mode == "fault" ? nullptr : seeds;
    auto *visit = mode == "step" ? step : mode == "cancel" ? cancel_in : catch_from;
    bool trains = mode == "train";
    for (long round = trains ? 0 : RARE - 2; round <= (trains ? ROUNDS : RARE); round++) {
        input = round;
        for (Subject *subject : subjects)
            visit(subject);
    }
}
