/* scribbler random|ones|truncate|discard - damages the memory that it shares with hone, as a wild
 * program might, and prints how many mappings it found. */
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <unistd.h>

enum { MAX_BYTES = 8 << 20 };

static void damage(const char *how, char *start, char *end)
{
    size_t size = MIN(end - start, MAX_BYTES);
    char path[100];
    if (!strcmp(how, "ones")) {
        memset(start, 0xff, size);
    } else if (!strcmp(how, "random")) {
        for (size_t i = 0; i < size; i++)
            start[i] = (char)random();
    } else if (!strcmp(how, "discard")) {
        madvise(start, end - start, MADV_REMOVE);
    } else {
        snprintf(path, sizeof path, "/proc/self/map_files/%lx-%lx", (long)start, (long)end);
        close(open(path, O_RDWR | O_TRUNC));
    }
}

int main(int argc, char **argv)
{
    char line[4096], rights[5];
    void *start, *end;
    int found = 0;
    FILE *maps = fopen("/proc/self/maps", "r");
    while (argc > 1 && fgets(line, sizeof line, maps))
        if (sscanf(line, "%p-%p %4s", &start, &end, rights) == 3 && !strcmp(rights, "rw-s") &&
            strstr(line, "hone")) {
            damage(argv[1], start, end);
            found++;
        }
    fclose(maps);
    printf("%d\n", found);
    return 0;
}
