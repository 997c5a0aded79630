#include "debug/debuginfod.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* It brings in libcurl and thirty more libraries, so it is loaded only when it is needed. */
#define CLIENT_LIBRARY "libdebuginfod.so.1"

bool debuginfod_is_set_up(void)
{
    const char *servers = getenv("DEBUGINFOD_URLS");
    return servers && servers[strspn(servers, " ")];
}

const char *debuginfod_fetch(Bytes build_id, Arena *arena, Error *err)
{
    void *library = dlopen(CLIENT_LIBRARY, RTLD_LAZY);
    if (!library) {
        error_set(err, "debuginfod needs %s", dlerror());
        return NULL;
    }
    void *(*begin)(void) = dlsym(library, "debuginfod_begin");
    int (*find)(void *, const uint8_t *, int, char **) =
        dlsym(library, "debuginfod_find_debuginfo");
    void (*end)(void *) = dlsym(library, "debuginfod_end");

    void *client = begin();
    char *path = NULL;
    int result = find(client, build_id.data, (int)build_id.size, &path);
    end(client);
    if (result < 0) {
        error_set(err, "debuginfod: %s", strerror(-result));
        return NULL;
    }
    close(result);
    const char *kept = arena_printf(arena, "%s", path);
    free(path);
    return kept;
}
