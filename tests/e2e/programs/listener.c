/* Prints the number of each signal that it gets, until SIGUSR2. No tracer sees them arrive. */
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

int main(int argc, char **argv)
{
    (void)argv;
    sigset_t all;
    sigfillset(&all);
    sigprocmask(SIG_BLOCK, &all, NULL);
    if (argc > 1) /* Any argument makes it leave the process group. */
        setpgid(0, 0);
    setlinebuf(stdout);
    puts("ready");
    for (int number; sigwait(&all, &number) == 0 && number != SIGUSR2;)
        printf("%d\n", number);
    return 0;
}
