/* moving_library - for each line of input, calls libm and answers. "shift" first loads that again,
 * a page further up. */
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

enum { PAGE = 4096 };

static void *library;

static char *load(void)
{
    struct dl_find_object found;
    library = dlopen("/lib/x86_64-linux-gnu/libm.so.6", RTLD_NOW);
    if (!library || _dl_find_object(dlsym(library, "cbrt"), &found) != 0)
        exit(2);
    return (char *)found.dlfo_map_end - 1 - ((size_t)found.dlfo_map_end - 1) % PAGE;
}

int main(void)
{
    char line[16], *last_page = load();
    dlclose(library);
    if (mmap(last_page, PAGE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) != last_page ||
        load() != last_page - PAGE)
        return 3;
    while (fgets(line, sizeof line, stdin)) {
        if (!strcmp(line, "shift\n") &&
            (dlclose(library) || munmap(last_page, PAGE) || load() != last_page))
            return 4;
        double (*cube_root)(double) = (double (*)(double))dlsym(library, "cbrt");
        dprintf(1, "%s\n", cube_root(8) == 2 ? "ok" : "wrong");
    }
    return 0;
}
