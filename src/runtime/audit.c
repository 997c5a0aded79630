#include "runtime/audit.h"

#include <link.h>
#include <sys/stat.h>
#include <sys/syscall.h>

static volatile AuditConfig config = {.marker = AUDIT_MARKER};

unsigned int la_version(unsigned int version)
{
    return version < LAV_CURRENT ? version : LAV_CURRENT;
}

char *la_objsearch(const char *name, uintptr_t *cookie, unsigned int flag)
{
    (void)cookie;
    const char *slash = name;
    while (*slash && *slash != '/')
        slash++;
    if (flag == LA_SER_ORIG && !*slash) /* A bare name is yet to be searched for. */
        return (char *)name;

    struct stat file = {0};
    long result = SYS_stat;
    __asm__ volatile("syscall" : "+a"(result) : "D"(name), "S"(&file) : "rcx", "r11", "memory");
    return result == 0 && file.st_dev == config.device && file.st_ino == config.inode
               ? (char *)config.copy
               : (char *)name;
}
