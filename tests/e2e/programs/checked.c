/* For `hone optimize --check`. It prints what it is asked about itself, which is a library too. */
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

unsigned long checked_work(unsigned long seed);

#ifndef WITHOUT_WORK
unsigned long checked_work(unsigned long seed)
{
    for (int i = 0; i < 100000; i++)
        seed = seed % 2 ? 3 * seed + 1 : seed / 2 + i;
    return seed;
}
#endif

#ifndef WITHOUT_MAIN
int main(int argc, char **argv)
{
    const char *wish = argc > 1 ? argv[1] : "";
    char text[4096] = "";
    struct stat own;
    stat("/proc/self/exe", &own);
    printf("%s %lu\n", argv[0], checked_work(argc));
    if (strcmp(wish, "path") == 0 && readlink("/proc/self/exe", text, sizeof text - 1) > 0)
        puts(text);
    if (strcmp(wish, "size") == 0)
        printf("%lld\n", (long long)own.st_size);
    if (strcmp(wish, "input") == 0)
        return !fgets(text, sizeof text, stdin);
    struct stat other;
    return strcmp(wish, "same") == 0 &&
           (stat(argv[2], &other) != 0 || other.st_size != own.st_size);
}
#endif
