/* memtrace.c - traces every access to memory.
 * Shows: references that the program records inline, and the callback that drains them. */
#include <hone/hone.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { THREAD = HONE_MODIFY + 1, END };

/* Of the binary format. */
typedef struct {
    uint64_t address;     /* for THREAD, the id of the thread whose records follow */
    uint32_t instruction; /* its address in its module's file */
    uint16_t size, kind;
} Record;

enum { SIZE_LIMIT = 1 << 14 };

static hone_buffer *trace;
static bool has_fetches, is_binary;
static hone_pattern **patterns; /* those that have occurred; their data says how often */
static size_t pattern_count, pattern_room;
static uint64_t current_thread;

static void trace_instruction(hone_instruction *instruction)
{
    if (has_fetches)
        hone_record_fetch(trace, instruction);
    hone_access *access;
    for (size_t i = 0; (access = hone_instruction_access(instruction, i)); i++)
        hone_record_access(trace, access);
}

static void keep_pattern(hone_pattern *pattern)
{
    if (pattern_count == pattern_room) {
        pattern_room = 2 * pattern_room + 1024;
        patterns = reallocarray(patterns, pattern_room, sizeof(hone_pattern *));
        if (!patterns)
            hone_fail("no memory for the summary");
    }
    patterns[pattern_count++] = pattern;
}

/* The program can write over its records, even now. */
static inline hone_pattern *pattern_of(const volatile hone_group *group, hone_span notes)
{
    hone_pattern *pattern = group->pattern;
    if (!hone_span_holds(notes, pattern, sizeof *pattern))
        hone_fail("the program has written over its records");
    return pattern;
}

static void tally(hone_thread *thread, const void *records, size_t count)
{
    (void)thread;
    hone_span notes = hone_alloc_span();
    for (const hone_group *group = records; count--; group++) {
        __builtin_prefetch(group + 32); /* they come from another core */
        hone_pattern *pattern = pattern_of(group, notes);
        if (pattern->data++ == 0)
            keep_pattern(pattern);
    }
}

static void discard(hone_thread *thread, const void *records, size_t count)
{
    (void)thread, (void)records, (void)count;
}

static void write_record(Record record)
{
    static const char *const marks[] = {"I ", " L", " S", " M"};
    if (is_binary)
        fwrite_unlocked(&record, sizeof record, 1, stdout);
    else if (record.kind == THREAD)
        printf("T  %" PRIu64 "\n", record.address);
    else
        printf("%s %08" PRIx64 ",%u\n", marks[record.kind % THREAD], record.address, record.size);
}

static void write_groups(hone_thread *thread, const void *records, size_t count)
{
    if (current_thread != hone_thread_id(thread)) {
        current_thread = hone_thread_id(thread);
        write_record((Record){.address = current_thread, .kind = THREAD});
    }
    hone_span notes = hone_alloc_span();
    for (const hone_group *group = records; count--; group++) {
        const hone_pattern *pattern = pattern_of(group, notes);
        for (uint32_t i = 0; i < pattern->count; i++) {
            hone_reference each = pattern->references[i];
            write_record((Record){group->bases[each.base] + each.offset,
                                  pattern->instruction + each.instruction, each.size, each.kind});
        }
    }
}

/* What hone could not see follows, as text. */
static void end_binary(void)
{
    write_record((Record){.kind = END});
}

static void report(void)
{
    static const char *const names[] = {"fetches", "loads", "stores", "modifies"};
    static uint64_t tallies[THREAD][SIZE_LIMIT];
    uint64_t total = 0;
    for (size_t i = 0; i < pattern_count; i++) {
        const hone_pattern *pattern = patterns[i];
        for (uint32_t j = 0; j < pattern->count; j++)
            tallies[pattern->references[j].kind][pattern->references[j].size] += pattern->data;
        total += pattern->count * pattern->data;
    }
    printf("%" PRIu64 " accesses\n", total);
    for (int kind = 0; kind < THREAD; kind++)
        for (unsigned size = 0; size < SIZE_LIMIT; size++)
            if (tallies[kind][size])
                printf("%14" PRIu64 "  %s of size %u\n", tallies[kind][size], names[kind], size);
}

static hone_drain *drain_for(const char *format)
{
    is_binary = strcmp(format, "binary") == 0;
    if (is_binary || strcmp(format, "text") == 0)
        return write_groups;
    if (strcmp(format, "summary") == 0)
        return tally;
    if (strcmp(format, "none") == 0)
        return discard;
    hone_fail("the format is summary, text, binary or none, and not '%s'", format);
}

HONE_TOOL("memtrace", "traces every access to memory")
{
    hone_drain *drain =
        drain_for(hone_option("format", "summary", "summary, text, binary or none"));
    has_fetches = hone_option_flag("fetches", "trace instructions too");
    trace = hone_buffer_new(sizeof(hone_group), drain);
    if (drain != write_groups) /* a written trace ends just where the program did */
        hone_allow_moving_records(trace);
    hone_allow_caching();
    hone_on_instruction(trace_instruction);
    if (drain == tally)
        hone_on_exit(report);
    if (is_binary)
        hone_on_exit(end_binary);
}
