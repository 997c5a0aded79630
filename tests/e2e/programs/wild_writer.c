/* wild_writer WHAT HOW SEED ROUNDS - works, and writes over memory that hone reads. It prints how
 * many words it has changed, and the result of its work.
 *
 * WHAT is "all" shared memory, only the "records" or the "counters" there, or the "agent"'s data.
 * HOW is "random" for all bytes, or "subtle" for a few words, with values that could pass as real.
 * Since all but the counters can harm the writer, each round then has a process of its own. With no
 * ROUNDS, there is one in this process for each line of input. Only work_* is to be instrumented.
 */
#include <dlfcn.h>
#include <hone/marks.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "base/common.h"
#include "runtime/agent.h"
#include "runtime/sidecar_abi.h"

#define SEPARATE __attribute__((noinline, used))
#define MB(count) ((uint64_t)(count) << 20)

enum { PAGE_WORDS = PAGE_BYTES / sizeof(uint64_t), KEPT_WORDS = 256, PASSES = 6 };

static const char *what, *how;
static uint64_t *changed, seen[KEPT_WORDS];
static AddressRange ids; /* of processes: a value that could pass as real might name a stranger */

static SEPARATE unsigned work_twice(unsigned value)
{
    return 2 * value;
}

static SEPARATE unsigned work_on_heap(unsigned value)
{
    HONE_INTERVAL("heap");
    void *volatile block = malloc(value % 100);
    free(block);
    HONE_POINT_VALUE("value", value);
    return work_twice(value + 1);
}

static SEPARATE void *work_much(void *unused)
{
    static unsigned (*volatile const steps[])(unsigned) = {work_twice, work_on_heap, work_twice};
    uintptr_t sum = (uintptr_t)unused;
    for (unsigned i = 0; i < 300; i++)
        sum += i % 7 ? steps[i % 3](i) : i;
    return (void *)sum;
}

static uint64_t random_word(void)
{
    return (uint64_t)random() << 42 ^ (uint64_t)random() << 21 ^ (uint64_t)random();
}

static uint64_t subtle_word(uint64_t old)
{
    uint64_t choices[] = {0, UINT64_MAX, random() % 64, old + 8 * (random() % 16 - 8),
                          old ^ UINT64_C(1) << random() % 64};
    return random() % 2 ? seen[random() % KEPT_WORDS] : choices[random() % COUNT(choices)];
}

static void write_page(volatile uint64_t *words)
{
    bool is_random = !strcmp(how, "random");
    long rarity = 2L << random() % 8;
    for (size_t i = 0; i < PAGE_WORDS; i++) {
        uint64_t old = words[i];
        if (old)
            seen[random() % KEPT_WORDS] = old;
        if (is_random || (old && random() % rarity == 0)) {
            words[i] = is_random || range_contains(ids, (uint64_t)words) ? random_word()
                                                                         : subtle_word(old);
            ++*changed;
        }
    }
}

/* The mappings are vast, so only the pages that someone has used. */
static void write_range(uint64_t start, uint64_t end)
{
    static unsigned char is_used[MB(1024) / PAGE_BYTES];
    if (start && start < end && mincore((void *)start, end - start, is_used) == 0)
        for (uint64_t i = 0; i < (end - start) / PAGE_BYTES; i++)
            if (is_used[i] & 1)
                write_page((uint64_t *)(start + i * PAGE_BYTES));
}

/* host/commons.c and host/buffers.c have the layout. Each heap is used from both of its ends. */
static void write_mapping(uint64_t start, uint64_t end, const char *line)
{
    uint64_t rings = start + MB(2), heaps = rings + MB(512), slot = 64 << 10;
    if (strstr(line, "hone-slots") && strstr(line, " 00000000 "))
        ids = (AddressRange){start, start + sizeof(SlotTable)};
    if (!strcmp(what, "all") || (!strcmp(what, "counters") && strstr(line, "hone-counters"))) {
        write_range(start, MIN(end, heaps));
        for (uint64_t border = heaps; border <= end; border += MB(256))
            write_range(border - MB(1), MIN(end, border + MB(1)));
    } else if (!strcmp(what, "records") && strstr(line, "hone-tool") && start % MB(1024) == 0 &&
               end >= heaps) {
        for (uint64_t half = rings; half < rings + 8 * slot; half += slot / 2)
            write_range(half + PAGE_BYTES, half + slot / 2);
        write_range(rings + MB(256), heaps);
    }
}

static void write_wildly(void)
{
    char line[8192], rights[5];
    uint64_t start, end, agent_end = 0;
    FILE *maps = fopen("/proc/self/maps", "r");
    while (fgets(line, sizeof line, maps) && sscanf(line, "%lx-%lx %4s", &start, &end, rights)) {
        if (!strcmp(rights, "rw-s") && (strstr(line, "/memfd:hone") || strstr(line, "/hone.prof")))
            write_mapping(start, end, line);
        if (!strcmp(what, "agent") && start == agent_end)
            write_range(start, start + align_up(sizeof(AgentData), PAGE_BYTES));
        if (!strcmp(rights, "r-xp") && end - start == AGENT_TEXT_BYTES && !strchr(line, '/'))
            agent_end = end;
    }
    fclose(maps);
}

/* What makes hone look at that memory. */
static void make_events(void)
{
    pthread_t thread;
    pid_t child = fork();
    if (child == 0) {
        work_much(NULL);
        _exit(0);
    }
    if (pthread_create(&thread, NULL, work_much, NULL) == 0)
        pthread_join(thread, NULL);
    waitpid(child, NULL, 0);
    void *library = dlopen("libresolv.so.2", RTLD_NOW);
    if (library)
        dlclose(library);
}

/* It may wait for ever for an answer that it has written over. */
static void play_round(void)
{
    for (int pass = 0; pass < PASSES; pass++) {
        work_much(NULL);
        write_wildly();
        if (pass == 0)
            kill(getppid(), SIGUSR1);
    }
    make_events();
}

static void play_apart(void)
{
    sigset_t news;
    sigemptyset(&news);
    sigaddset(&news, SIGUSR1);
    sigaddset(&news, SIGCHLD);
    sigprocmask(SIG_BLOCK, &news, NULL);
    while (sigtimedwait(&news, NULL, &(struct timespec){0}) > 0)
        continue;
    pid_t child = fork();
    if (child == 0) {
        setpgid(0, 0);
        play_round();
        _exit(0);
    }
    if (sigtimedwait(&news, NULL, &(struct timespec){.tv_sec = *changed ? 1 : 60}) == SIGUSR1)
        sigtimedwait(&news, NULL, &(struct timespec){.tv_nsec = 300000000});
    kill(-child, SIGKILL);
    kill(child, SIGKILL);
    waitpid(child, NULL, 0);
}

int main(int argc, char **argv)
{
    what = argv[1], how = argv[2];
    changed = mmap(NULL, PAGE_BYTES, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    uintptr_t result = (uintptr_t)work_much(NULL);
    srandom(atol(argv[3]));
    for (char line[16]; argc < 5 && fgets(line, sizeof line, stdin);) {
        write_wildly();
        dprintf(STDOUT_FILENO, "%lu\n", *changed);
    }
    for (long round = 0; argc == 5 && round < atol(argv[4]); round++) {
        srandom(1000 * atol(argv[3]) + round);
        if (strcmp(what, "counters") != 0) {
            play_apart();
            continue;
        }
        for (int i = 0; i < 500; i++)
            result = (uintptr_t)work_much((void *)result);
        write_wildly();
    }
    dprintf(STDOUT_FILENO, "%lu %lu\n", *changed, result);
    _exit(0);
}
