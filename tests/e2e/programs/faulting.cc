// Built with -fnon-call-exceptions: only the handler reads `stage` as the faulting load finds it.
#include <csignal>
#include <cstdio>

static void on_fault(int signal)
{
    throw signal;
}

static __attribute__((noinline)) long stage_reached(const volatile long *word, long stage)
{
    try {
        __asm__ volatile("add $7,%0" : "+r"(stage));
        stage = *word;
    } catch (int) {
    }
    return stage;
}

int main(int argc, char **)
{
    struct sigaction action = {};
    action.sa_handler = on_fault;
    action.sa_flags = SA_NODEFER;
    sigaction(SIGSEGV, &action, nullptr);
    long sum = 0, one = argc;
    for (long i = 0; i < 100; i++)
        sum += stage_reached(i % 10 ? &one : nullptr, i);
    printf("%ld\n", sum);
}
