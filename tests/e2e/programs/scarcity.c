/* Preloaded, it fails allocation number $FAULT_AT, in the first process alone. With $FAULT_KIND
 * "sites", only the first call from each place counts; with "lasting", all later ones fail too.
 * The number of those that counted goes to the file $FAULT_COUNT. */
#include <dlfcn.h>
#include <errno.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { MAX_SITES = 1024 };

void *__libc_malloc(size_t size);
void *__libc_calloc(size_t count, size_t size);
void *__libc_realloc(void *memory, size_t size);

static pid_t victim;
static long fault_at;
static bool by_sites, is_lasting;
static atomic_long calls;
static void *_Atomic sites[MAX_SITES];

static const char *setting(const char *name)
{
    const char *value = getenv(name);
    return value ? value : "";
}

__attribute__((constructor)) static void begin(void)
{
    fault_at = strtol(setting("FAULT_AT"), NULL, 10);
    by_sites = strcmp(setting("FAULT_KIND"), "sites") == 0;
    is_lasting = strcmp(setting("FAULT_KIND"), "lasting") == 0;
    unsetenv("LD_PRELOAD");
    victim = getpid();
}

__attribute__((destructor)) static void end(void)
{
    bool is_victim = getpid() == victim;
    victim = 0;
    FILE *file = is_victim ? fopen(setting("FAULT_COUNT"), "w") : NULL;
    if (file) {
        fprintf(file, "%ld\n", calls);
        fclose(file);
    }
}

static bool is_new(void *site)
{
    for (int i = 0; i < MAX_SITES; i++) {
        void *known = NULL;
        if (atomic_compare_exchange_strong(&sites[i], &known, site) || known == site)
            return !known;
    }
    return false;
}

/* libdw does not check all that it allocates, itself or through tsearch. */
static bool is_spared(void *site)
{
    Dl_info place;
    return dladdr(site, &place) && (strstr(place.dli_fname, "/libdw") ||
                                    (place.dli_sname && strstr(place.dli_sname, "tsearch")));
}

static bool fails(void *site)
{
    if (getpid() != victim || (by_sites && !is_new(site)))
        return false;
    long number = ++calls;
    bool is_due =
        (number == fault_at || (is_lasting && fault_at && number > fault_at)) && !is_spared(site);
    errno = is_due ? ENOMEM : errno;
    return is_due;
}

void *malloc(size_t size)
{
    return fails(__builtin_return_address(0)) ? NULL : __libc_malloc(size);
}

void *calloc(size_t nmemb, size_t size)
{
    return fails(__builtin_return_address(0)) ? NULL : __libc_calloc(nmemb, size);
}

void *realloc(void *ptr, size_t size)
{
    return fails(__builtin_return_address(0)) ? NULL : __libc_realloc(ptr, size);
}

void *mmap(void *addr, size_t len, int prot, int flags, int fd, off_t offset)
{
    return fails(__builtin_return_address(0))
               ? MAP_FAILED
               : (void *)syscall(SYS_mmap, addr, len, prot, flags, fd, offset);
}
