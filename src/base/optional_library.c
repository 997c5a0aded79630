#include "base/optional_library.h"

#include <dlfcn.h>
#include <stdlib.h>

void *open_optional_library(OptionalLibrary library, const LibraryEntry *entries, size_t count,
                            void *table, Error *err)
{
    const char *name = getenv(library.variable);
    name = name && *name ? name : library.file;
    void *handle = dlopen(name, RTLD_LAZY | RTLD_LOCAL);
    if (!handle) {
        error_set(err, "%s: install %s, or set %s to its library (%s)", library.need,
                  library.package, library.variable, dlerror());
        return NULL;
    }
    for (size_t i = 0; i < count; i++) {
        void **slot = (void **)((char *)table + entries[i].offset);
        if (!(*slot = dlsym(handle, entries[i].name))) {
            error_set(err, "%s, and %s lacks %s", library.need, name, entries[i].name);
            return NULL;
        }
    }
    return handle;
}
