/* pointed_library.c - a library whose exported function has its address taken on both sides, and
 * with -DUSER the program that uses it. */
#include "pointed.h"

long exported(long value);
void *take_exported(void);
const char *name_own_caller(void);
const char *name_from_inside(void);
extern void *const stored[2];

#ifdef USER
int main(void)
{
    long (*volatile step)(long) = exported;
    long sum = 0;
    for (long round = 0; round < 100; round++)
        sum += step(round) + ((long (*)(long))stored[1])(round);
    void *found = dlsym(RTLD_DEFAULT, "exported");
    printf("%ld %d %d %d %d\n", sum, (void *)step == take_exported(), (void *)step == stored[0],
           hidden((void *)step) == found, dlsym(RTLD_DEFAULT, "synonym") == found);
    Dl_info info;
    if (dladdr(dlsym(RTLD_DEFAULT, "name_from_inside"), &info))
        printf("%s %d %s\n", info.dli_sname, info.dli_saddr == dlsym(RTLD_DEFAULT, info.dli_sname),
               name_from_inside());
    show("exported", found);
    show("internal", stored[1]);
    return 0;
}
#else
APART long exported(long value)
{
    return value * 1234567 + (value >> 2);
}

long synonym(long value) __attribute__((alias("exported")));

static long internal(long value)
{
    return value * 7654321 + (value >> 1);
}

void *const stored[2] = {(void *)exported, (void *)internal};

void *take_exported(void)
{
    return hidden((void *)exported);
}

APART const char *name_own_caller(void)
{
    Dl_info info;
    return dladdr(__builtin_return_address(0), &info) ? info.dli_sname : NULL;
}

const char *name_from_inside(void)
{
    return hidden((void *)name_own_caller());
}
#endif
