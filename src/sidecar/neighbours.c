/* neighbours.c - the other modules of the root. Inserted code cannot afford to check the GS base
 * before each use, so a tool that needs it does not start beside a module that may set it. */
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "live/procfs.h"
#include "sidecar/sidecar.h"
#include "x86/gs_setters.h"

static bool sets_gs(const char *path)
{
    int file = open(path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    size_t size = (size_t)lseek(file, 0, SEEK_END);
    void *data = mmap(NULL, size, PROT_READ, MAP_PRIVATE, file, 0);
    close(file);
    if (data == MAP_FAILED)
        return false;
    bool does = file_sets_gs((Bytes){data, size});
    munmap(data, size);
    return does;
}

bool neighbours_leave_gs_alone(const Hello *hello, Error *err)
{
    Arena arena = {0};
    Maps maps;
    Error ignored;
    maps_read((pid_t)hello->pid, &arena, &maps, &ignored);
    const Mapping *own = maps_at(&maps, hello->runtime);
    const char *checked = "";
    bool ok = true;
    VEC_EACH (mapping, &maps) {
        const char *path = mapping->name;
        if (!ok || !mapping->is_executable || *path != '/' || strcmp(path, checked) == 0 ||
            (own && strcmp(path, own->name) == 0))
            continue;
        checked = path;
        if (sets_gs(path))
            ok = error_set(err, "%s has code that sets the GS register, which it needs", path);
    }
    arena_free(&arena);
    return ok;
}
