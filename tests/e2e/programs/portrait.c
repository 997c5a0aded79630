/* Prints all that a process inherits, and sends itself the signals that a tracer might swallow. */
#include <dirent.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/auxv.h>
#include <unistd.h>

static volatile sig_atomic_t caught;

static void show_lines(const char *path, const char *prefix)
{
    char line[4096];
    FILE *file = fopen(path, "r");
    while (fgets(line, sizeof line, file))
        if (!strncmp(line, prefix, strlen(prefix)))
            fputs(line, stdout);
    fclose(file);
}

static void show_link(const char *path)
{
    char target[4096] = "";
    if (readlink(path, target, sizeof target - 1) > 0)
        printf("%s is %s\n", path, target);
}

static void count_signal(int number)
{
    caught += number;
}

int main(int argc, char **argv)
{
    static const char *const fields[] = {"Name",   "Umask",  "SigPnd", "ShdPnd",  "SigBlk",
                                         "SigIgn", "SigCgt", "NoNew",  "Threads", "Cpus"};
    static const int signals[] = {SIGTRAP, SIGWINCH, SIGSEGV, SIGCONT, SIGURG};
    for (int i = 0; i < argc; i++)
        printf("argument %s\n", argv[i]);
    for (char **variable = environ; *variable; variable++)
        printf("variable %s\n", *variable);
    printf("started as %s\n", (const char *)getauxval(AT_EXECFN));
    show_link("/proc/self/exe");
    show_link("/proc/self/cwd");
    show_link("/proc/self/fd/0");
    DIR *descriptors = opendir("/proc/self/fd");
    for (const struct dirent *entry; (entry = readdir(descriptors));)
        printf("descriptor %s\n", entry->d_name);
    for (size_t i = 0; i < sizeof fields / sizeof *fields; i++)
        show_lines("/proc/self/status", fields[i]);
    show_lines("/proc/self/limits", "");
    show_lines("/proc/self/personality", "");
    for (size_t i = 0; i < sizeof signals / sizeof *signals; i++) {
        signal(signals[i], count_signal);
        raise(signals[i]);
        printf("caught %d\n", caught);
    }
    return 0;
}
