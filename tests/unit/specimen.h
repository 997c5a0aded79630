/* specimen.h - real ELF files for the tests of src/elf and of the frame tables. A failure in any of
 * these fails the running test. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "emit/frames.h"
#include "emit/overlay.h"

#define SYSTEM_LIBRARIES "/usr/lib/x86_64-linux-gnu/"

#define expect(condition, ...)                                                                     \
    ((condition) ? (void)0                                                                         \
                 : (print_error(__VA_ARGS__), print_error(": %s\n", #condition), fail(), abort()))

/* Group fixtures: the tests run in a new directory, with $SOURCES naming tests/unit/specimens. */
int specimens_enter(void **state);
int specimens_leave(void **state);

/* A shell command that must succeed. */
void specimen_run(const char *format, ...) PRINTF_LIKE(1, 2);

/* The number that a shell command prints, in decimal or with 0x. */
uint64_t specimen_number(const char *format, ...) PRINTF_LIKE(1, 2);

typedef struct {
    Module module;
    UnwindTable unwind;
    Arena arena;
} Specimen;

void specimen_open(Specimen *specimen, const char *path);
void specimen_close(Specimen *specimen);
uint64_t specimen_function(const Specimen *specimen, const char *name);
const UnwindEntry *specimen_entry(const Specimen *specimen, const char *name);

/* Writes a copy of the module that loads `tables` and unwinds by them alone. They start on a page
 * at or above the end of the image. */
void specimen_write_with_tables(const Module *module, const FrameTables *tables, const char *path);

/* Describes the module's own code anew, each function as two fragments. */
FrameTables specimen_split_tables(Specimen *specimen);

/* Frees the overlay. */
void specimen_install(const Module *module, Overlay *overlay, const char *path);

/* Xorshift; `seed` is not 0. */
uint64_t specimen_random(uint64_t *seed, uint64_t limit);
