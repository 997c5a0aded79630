// A library for resident.c that throws and asks the loader about its own return addresses.
#include <cstring>
#include <dlfcn.h>
#include <stdexcept>

#define SEPARATE extern "C" __attribute__((noipa, visibility("hidden")))

extern "C" __attribute__((visibility("hidden"))) const char __ehdr_start[], __etext[];

static int cleanups;

struct Cleanup {
    ~Cleanup()
    {
        cleanups++;
    }
};

SEPARATE const char *place_of_call()
{
    return static_cast<const char *>(__builtin_return_address(0));
}

SEPARATE void look_up_and_throw(void (*in_copy)())
{
    Cleanup cleanup;
    Dl_info info;
    const char *place = place_of_call();
    if (place < __ehdr_start || place >= __etext)
        in_copy();
    if (dladdr(place, &info) && info.dli_fbase == __ehdr_start &&
        dlsym(RTLD_DEFAULT, "plugin_round") && !dlsym(RTLD_NEXT, "plugin_round"))
        throw std::runtime_error("all is well");
}

extern "C" int plugin_round(void (*in_copy)())
{
    int before = cleanups;
    try {
        Cleanup cleanup;
        look_up_and_throw(in_copy);
    } catch (const std::exception &error) {
        return !strcmp(error.what(), "all is well") && cleanups == before + 2;
    }
    return 0;
}
