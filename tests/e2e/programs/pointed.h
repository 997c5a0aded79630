/* pointed.h - for programs that use function pointers. What they print on standard output must not
 * change; on standard error they say where in its module each pointer leads. */
#pragma once

#include <dlfcn.h>
#include <stdint.h>
#include <stdio.h>

#define APART __attribute__((noinline))

/* The compiler cannot see through it. */
APART static void *hidden(void *pointer)
{
    __asm__ volatile("" : "+r"(pointer));
    return pointer;
}

APART __attribute__((unused)) static void show(const char *name, void *pointer)
{
    Dl_info info;
    pointer = hidden(pointer); /* or hone would see it measured */
    if (dladdr(pointer, &info))
        fprintf(stderr, "%s %zu\n", name, (size_t)((char *)pointer - (char *)info.dli_fbase));
}
