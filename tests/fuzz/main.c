/* main.c - libFuzzer's entry points. $FUZZ_TARGET names the target. */
#include <paths.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "fuzz.h"

int LLVMFuzzerInitialize(int *argc, char ***argv);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t capacity, unsigned seed);

typedef struct {
    int descriptor;
    char path[32];
} MemoryFile;

static const Target *target;
static MemoryFile input, result;
static FILE *null_stream;

void require(bool holds, const Error *err)
{
    if (holds)
        return;
    fprintf(stderr, "fuzz: %s\n", err->message);
    abort();
}

uint32_t mutant_random(Mutant *mutant, size_t limit)
{
    return (uint32_t)(rand_r(&mutant->seed) % limit);
}

static void open_memory_file(MemoryFile *file)
{
    file->descriptor = memfd_create("fuzz", 0);
    snprintf(file->path, sizeof file->path, "/proc/self/fd/%d", file->descriptor);
}

const char *as_file(Bytes contents)
{
    require(ftruncate(input.descriptor, (off_t)contents.size) == 0 &&
                pwrite(input.descriptor, contents.data, contents.size, 0) == (ssize_t)contents.size,
            &(Error){"cannot write the input"});
    return input.path;
}

FILE *new_result(const char **path)
{
    *path = result.path;
    return fopen(result.path, "we");
}

FILE *nowhere(void)
{
    return null_stream;
}

char *as_text(Bytes contents, Arena *arena)
{
    return memcpy(arena_zeroed(arena, contents.size + 1, 1), contents.data, contents.size);
}

static const Target *find_target(const char *name)
{
    const Target *const lists[] = {MODULE_TARGETS, PROFILE_TARGETS, TEXT_TARGETS, RECORD_TARGETS};
    for (size_t i = 0; name && i < COUNT(lists); i++)
        for (const Target *each = lists[i]; each->name; each++)
            if (strcmp(each->name, name) == 0)
                return each;
    return NULL;
}

int LLVMFuzzerInitialize(int *argc, char ***argv)
{
    (void)argc, (void)argv;
    target = find_target(getenv("FUZZ_TARGET"));
    require(target, &(Error){"FUZZ_TARGET names no target"});
    open_memory_file(&input);
    open_memory_file(&result);
    null_stream = fopen(_PATH_DEVNULL, "we");
    unsetenv("DEBUGINFOD_URLS");
    setenv("HONE_CACHE", "cache", true);

    /* On one core hone starts no threads, so an input always takes the same paths. */
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET(sched_getcpu(), &one);
    return sched_setaffinity(0, sizeof one, &one);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    Arena arena = {0};
    target->run((Bytes){data, size}, &arena);
    arena_free(&arena);
    return 0;
}

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t capacity, unsigned seed)
{
    if (!target->mutate)
        return LLVMFuzzerMutate(data, size, capacity);
    Mutant mutant = {data, size, capacity, seed};
    target->mutate(&mutant, target->sections);
    return mutant.size;
}
