#include "live/procfs.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include "base/bytes.h"
#include "base/input.h"

enum { LOWEST_ADDRESS = 1 << 16, STACK_ROOM = 120 << 20 };

static const uint64_t ADDRESS_LIMIT = ((uint64_t)1 << 47) - PAGE_BYTES;

int procfs_open(pid_t tid, const char *name, int flags)
{
    Arena arena = {0};
    int file = open(arena_printf(&arena, "/proc/%d/%s", tid, name), flags | O_CLOEXEC);
    arena_free(&arena);
    return file;
}

/* NULL with errno on failure. */
static char *read_text(pid_t tid, const char *name, Arena *arena)
{
    int file = procfs_open(tid, name, O_RDONLY);
    if (file < 0)
        return NULL;
    Bytes text;
    read_to_end(file, SIZE_MAX, arena, &text); /* which the end of the process may cut short */
    close(file);
    return (char *)text.data;
}

/* "start-end rwxp offset major:minor inode   name" */
static Mapping parse_mapping(char *line)
{
    Mapping mapping = {0};
    mapping.range.start = strtoull(line, &line, 16);
    mapping.range.end = strtoull(line + 1, &line, 16);
    mapping.is_writable = line[2] == 'w';
    mapping.is_executable = line[3] == 'x';
    mapping.is_shared = line[4] == 's';
    mapping.offset = strtoull(line + 5, &line, 16);
    unsigned major = strtoul(line, &line, 16);
    mapping.device = makedev(major, strtoul(line + 1, &line, 16));
    mapping.inode = strtoull(line, &line, 10);
    mapping.name = line + strspn(line, " ");
    return mapping;
}

/* The map has "\012" for a newline, but also for just those four characters. */
static void restore_newlines(pid_t tid, Mapping *mapping, Arena *arena)
{
    char path[PATH_MAX];
    if (!strstr(mapping->name, "\\012"))
        return;
    ssize_t size = readlink(arena_printf(arena, "/proc/%d/map_files/%" PRIx64 "-%" PRIx64, tid,
                                         mapping->range.start, mapping->range.end),
                            path, sizeof path);
    if (size > 0)
        mapping->name = arena_printf(arena, "%.*s", (int)size, path);
}

bool maps_read(pid_t tid, Arena *arena, Maps *maps, Error *err)
{
    char *text = read_text(tid, "maps", arena);
    *maps = (Maps){0};
    if (!text)
        return error_from_errno(err, "cannot read its memory map");
    for (char *line; (line = strsep(&text, "\n")) && text;)
        vec_push(arena, maps, parse_mapping(line));
    VEC_EACH (mapping, maps)
        restore_newlines(tid, mapping, arena);
    return true;
}

const Mapping *maps_at(const Maps *maps, uint64_t address)
{
    uint32_t begun = vec_count_below(maps, address + 1);
    return begun && address < maps->items[begun - 1].range.end ? &maps->items[begun - 1] : NULL;
}

bool maps_share_file(const Maps *maps, uint64_t a, uint64_t b)
{
    const Mapping *first = maps_at(maps, a), *second = maps_at(maps, b);
    return first && second && first->inode && first->inode == second->inode;
}

const Mapping *maps_named(const Maps *maps, const char *name)
{
    VEC_EACH (mapping, maps)
        if (strcmp(mapping->name, name) == 0)
            return mapping;
    return NULL;
}

/* What is free in front of mapping number `index`, or after the last. */
static AddressRange gap_before(const Maps *maps, uint32_t index)
{
    uint64_t start = index ? maps->items[index - 1].range.end : LOWEST_ADDRESS;
    uint64_t end =
        index < maps->count ? MIN(maps->items[index].range.start, ADDRESS_LIMIT) : ADDRESS_LIMIT;
    if (index < maps->count && strcmp(maps->items[index].name, "[stack]") == 0)
        end -= STACK_ROOM;
    return (AddressRange){start, MAX(start, end)};
}

bool maps_have_room(const Maps *maps, AddressRange range)
{
    AddressRange gap = gap_before(maps, vec_count_below(maps, range.start));
    return range.start < range.end && gap.start <= range.start && range.end <= gap.end;
}

uint64_t maps_room_near(const Maps *maps, uint64_t address, uint64_t size)
{
    uint64_t best = 0;
    for (uint32_t i = 0; i <= maps->count; i++) {
        AddressRange gap = gap_before(maps, i);
        uint64_t start = gap.start > address ? gap.start : gap.end - size;
        if (gap.end - gap.start >= size &&
            llabs((int64_t)(start - address)) < llabs((int64_t)(best - address)))
            best = start;
    }
    return best;
}

/* The rest of the line that starts with `key`, or "". */
static const char *field(const char *text, const char *key)
{
    const char *line = strstr(text, key);
    return line ? line + strlen(key) : "";
}

/* Of the numbers on one line: number `index`, or else the last. */
static long column(const char *line, int index)
{
    long value = 0;
    for (char *next; index >= 0 && *line == '\t'; index--, line = next)
        value = strtol(line, &next, 10);
    return value;
}

bool task_status_read(pid_t tid, TaskStatus *status)
{
    enum { LAST = 32, EFFECTIVE = 1 };
    Arena arena = {0};
    const char *text = read_text(tid, "status", &arena);
    *status = (TaskStatus){0};
    if (text && *text) {
        const char *name = field(text, "Name:\t");
        snprintf(status->name, sizeof status->name, "%.*s", (int)strcspn(name, "\n"), name);
        status->is_running = *field(text, "\nState:\t") == 'R';
        uint64_t pending = strtoull(field(text, "\nSigPnd:"), NULL, 16) |
                           strtoull(field(text, "\nShdPnd:"), NULL, 16);
        status->is_ending = !*field(text, "\nVmSize:") || (pending >> (SIGKILL - 1) & 1);
        status->caught_signals = strtoull(field(text, "\nSigCgt:"), NULL, 16);
        status->process = column(field(text, "\nTgid:"), 0);
        status->tracer = column(field(text, "\nTracerPid:"), 0);
        status->inner_process = column(field(text, "\nNStgid:"), LAST);
        status->inner_thread = column(field(text, "\nNSpid:"), LAST);
        status->user = column(field(text, "\nUid:"), EFFECTIVE);
        status->group = column(field(text, "\nGid:"), EFFECTIVE);
        status->seccomp_mode = column(field(text, "\nSeccomp:"), 0);
        status->seccomp_filters = column(field(text, "\nSeccomp_filters:"), 0);
    }
    arena_free(&arena);
    return status->process != 0;
}

uint64_t process_image(pid_t pid)
{
    enum { NAME_FIELD = 2, CODE_START_FIELD = 26, STACK_START_FIELD = 28 };
    Arena arena = {0};
    const char *text = read_text(pid, "stat", &arena), *rest = text ? strrchr(text, ')') : NULL;
    uint64_t fields[STACK_START_FIELD + 1] = {0};
    for (int i = NAME_FIELD + 1; i <= STACK_START_FIELD && rest && (rest = strchr(rest, ' ')); i++)
        fields[i] = strtoull(++rest, NULL, 10);
    arena_free(&arena);
    return fields[CODE_START_FIELD] ? fields[CODE_START_FIELD] + fields[STACK_START_FIELD] : 0;
}

IndexVec list_threads(pid_t pid, Arena *arena)
{
    IndexVec threads = {0};
    DIR *listing = opendir(arena_printf(arena, "/proc/%d/task", pid));
    for (const struct dirent *entry; listing && (entry = readdir(listing));)
        if (entry->d_name[0] != '.')
            vec_push(arena, &threads, (uint32_t)strtoul(entry->d_name, NULL, 10));
    if (listing)
        closedir(listing);
    return threads;
}

static const uint64_t PAGE_PRESENT = (uint64_t)1 << 63, PAGE_SWAPPED = (uint64_t)1 << 62,
                      PAGE_OF_FILE = (uint64_t)1 << 61;

/* The caller frees it. If it cannot be read, each page seems present and the process's own. */
static uint64_t *read_page_map(pid_t tid, uint64_t start, uint64_t count)
{
    uint64_t *pages = heap_resize(NULL, count + 1, sizeof *pages);
    int file = procfs_open(tid, "pagemap", O_RDONLY);
    ssize_t size = (ssize_t)(count * sizeof *pages);
    if (pread(file, pages, size, (off_t)(start / PAGE_BYTES * sizeof *pages)) != size)
        for (uint64_t i = 0; i < count; i++)
            pages[i] = PAGE_PRESENT;
    close(file);
    return pages;
}

void pages_in_use(pid_t tid, AddressRange range, bool *is_in_use)
{
    uint64_t count = (range.end - range.start) / PAGE_BYTES;
    uint64_t *pages = read_page_map(tid, range.start, count);
    for (uint64_t i = 0; i < count; i++)
        is_in_use[i] = pages[i] & (PAGE_PRESENT | PAGE_SWAPPED);
    free(pages);
}

AddressVec modified_pages(pid_t tid, AddressRange range, Arena *arena)
{
    uint64_t count = (range.end - range.start) / PAGE_BYTES;
    uint64_t *pages = read_page_map(tid, range.start, count);
    AddressVec modified = {0};
    for (uint64_t i = 0; i < count; i++)
        if ((pages[i] & (PAGE_PRESENT | PAGE_SWAPPED)) && !(pages[i] & PAGE_OF_FILE))
            vec_push(arena, &modified, range.start + i * PAGE_BYTES);
    free(pages);
    return modified;
}

IndexVec list_children(pid_t pid, pid_t tid, Arena *arena)
{
    IndexVec children = {0};
    const char *text = read_text(pid, arena_printf(arena, "task/%d/children", tid), arena);
    char *end;
    for (unsigned long child; text && (child = strtoul(text, &end, 10)); text = end)
        vec_push(arena, &children, (uint32_t)child);
    return children;
}
