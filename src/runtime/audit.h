/* audit.h - a module for the dynamic loader's audit interface that makes it load a copy in the
 * place of one library. hone carries its image, and fills in the AuditConfig there. */
#pragma once

#include <linux/limits.h>
#include <stdint.h>

#define AUDIT_MARKER "hone audit config"

typedef struct {
    char marker[sizeof AUDIT_MARKER];
    uint64_t device, inode; /* of the library */
    char copy[PATH_MAX];
} AuditConfig;

extern const unsigned char hone_audit_module[];
extern const unsigned long hone_audit_module_size;
