/* Prints what a program can find out about its call to `through`, and exits with the result. */
#include <dlfcn.h>
#include <link.h>
#include <stdio.h>
#include <sys/auxv.h>
#ifdef __GLIBC__
#include <execinfo.h>
#endif

int through(int (*callback)(void));

extern const char __ehdr_start[];
static __thread int initialized = 5, zeroed;
static volatile char large[64 << 20];

static int holds(struct dl_phdr_info *module, size_t size, void *address)
{
    (void)size;
    for (int i = 0; i < module->dlpi_phnum; i++) {
        const Elf64_Phdr *segment = &module->dlpi_phdr[i];
        if (segment->p_type == PT_LOAD &&
            (size_t)address - module->dlpi_addr - segment->p_vaddr < segment->p_memsz)
            return 1;
    }
    return 0;
}

static int look_around(void)
{
    void *caller = __builtin_return_address(0);
    Dl_info found;
    printf("called from %s\n", dladdr(caller, &found) && found.dli_sname ? found.dli_sname : "?");
    printf("in a segment %d\n", dl_iterate_phdr(holds, caller));
#ifdef __GLIBC__
    void *frames[16];
    printf("frames %d\n", backtrace(frames, 16));
#endif
    return 0;
}

int main(void)
{
    printf("lookup finds the original %d\n", dlsym(RTLD_DEFAULT, "through") == (void *)through);
    printf("variables %d %d %d\n", initialized++, zeroed++, large[sizeof large - 1]);
    printf("header %.3s\n", __ehdr_start + 1);
    printf("program headers %d\n", ((const Elf64_Phdr *)getauxval(AT_PHDR))->p_type != PT_NULL);
    return through(look_around);
}
