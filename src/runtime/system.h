/* system.h - system calls without a C library. Failure is a negative errno. */
#pragma once

#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include "base/common.h"

#pragma GCC visibility push(hidden)

/* Pads the arguments with zeros. */
#define SYSTEM(name, ...) SYSTEM_PADDED(SYS_##name, __VA_ARGS__, 0, 0, 0, 0, 0, 0)
#define SYSTEM_PADDED(number, a, b, c, d, e, f, ...)                                               \
    system_call(number, (long)(a), (long)(b), (long)(c), (long)(d), (long)(e), (long)(f))

static inline __attribute__((always_inline)) long system_call(long number, long a, long b, long c,
                                                              long d, long e, long f)
{
    register long r10 __asm__("r10") = d, r8 __asm__("r8") = e, r9 __asm__("r9") = f;
    __asm__ volatile("syscall"
                     : "+a"(number)
                     : "D"(a), "S"(b), "d"(c), "r"(r10), "r"(r8), "r"(r9)
                     : "rcx", "r11", "memory");
    return number;
}

/* The program's registers, as `keeping_routine` hands them to C and then restores them. */
typedef struct {
    uint64_t flags, r11, r10, r9, r8, rdi, rsi, rdx, rcx, rax, rbp;
    uint64_t return_address;
    uint64_t arguments[]; /* from the one that was pushed last */
} SavedRegisters;

/* Zeroed memory, at `address` unless that is zero. Returns zero on failure. */
uintptr_t map_private(uintptr_t address, size_t size, int protection);

/* Returns the mask to restore. */
uint64_t signals_block(void);
void signals_restore(uint64_t mask);

/* Takes back a blocked signal that one of the runtime's own calls raised. */
void discard_signal(int signal);

/* One line on stderr: "hone: " and the three texts. */
void complain(const char *first, const char *second, const char *third);
_Noreturn void give_up(const char *cause);

size_t text_length(const char *text);

/* Compilers call these two unasked. xxhash.h brings in libc's declarations. */
#ifndef _STRING_H
void *memcpy(void *restrict to, const void *restrict from, size_t size);
void *memset(void *to, int value, size_t size);
#endif

#pragma GCC visibility pop
