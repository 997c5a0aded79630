// Exceptions and lookups in a process with several namespaces. As a LIBRARY it is both a plug-in
// for dlmopen and an auditor. The program answers each line of its input.
#include <cstdio>
#include <dlfcn.h>

typedef void Action();

[[gnu::noipa]] static void fail()
{
    throw 1;
}

// The exception passes through `relay`.
extern "C" [[gnu::noipa]] bool catches(void (*relay)(Action *))
{
    try {
        relay(fail);
    } catch (int) {
        return true;
    }
    return false;
}

#ifdef LIBRARY
extern "C" unsigned la_version(unsigned version)
{
    return version;
}

extern "C" bool finds_own_libc()
{
    return dlsym(RTLD_DEFAULT, "puts") == (void *)puts;
}
#else
extern "C" [[gnu::noipa]] void relay(Action *action)
{
    for (volatile int i = 0; i < 100; i = i + 1)
        continue;
    action();
    puts("it returned");
}

int main(int count, char **arguments)
{
    void *plugin = count > 1 ? dlmopen(LM_ID_NEWLM, arguments[1], RTLD_NOW) : nullptr;
    for (char line[16]; fgets(line, sizeof line, stdin); fflush(stdout)) {
        bool is_well = catches(relay);
        if (count > 1)
            is_well = is_well && ((decltype(&catches))dlsym(plugin, "catches"))(relay) &&
                      ((bool (*)())dlsym(plugin, "finds_own_libc"))();
        puts(is_well ? "ok" : "wrong");
    }
}
#endif
