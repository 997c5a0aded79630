/* cachesim.c - simulates two levels of caches, and the TLBs.
 * Shows: heavy analysis on another core, and using the flow graph to record less.
 *
 * The model is cachegrind's: the least recently used line goes, writes allocate, an access that
 * reads and writes is a read, and one that spans two lines misses at most once. Each thread has its
 * own first level and TLBs, and all share the last level. */
#include <hone/hone.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { CODE, DATA, SIDES };
enum { FETCH, READ, WRITE, KINDS };
enum { HINT_COUNT = 4096, GROUP = 4, QUEUE_LENGTH = 64 };

typedef struct __attribute__((packed)) {
    uint64_t address;
    uint8_t slack; /* how far into a line it can start and still end there */
    uint8_t is_write;
    uint16_t first_hint; /* its side, times HINT_COUNT */
} Reference;

typedef struct {
    uint64_t start, last_used;
} Way;

/* A TLB is a cache whose lines are pages. */
typedef struct {
    uint64_t set_mask;
    unsigned way_count, line_bits;
    Way *ways;
} Cache;

/* Where the last address with these bits was found. Nearly every hit then needs no search. */
typedef struct {
    Way *line, *page;
} Hint;

typedef struct {
    Hint hints[SIDES * HINT_COUNT];
    Cache first[SIDES], tlb[SIDES];
} Core;

/* Accesses in a row, by the same registers, that span no more than a line's size. They touch at
 * most two lines, so only the first and the outermost are recorded. */
typedef struct {
    hone_operand base;
    int64_t low, high;
    int kind;
    const hone_access *highest, *lowest; /* NULL if it is the first */
} Run;

static Cache first_level[SIDES], tlbs[SIDES]; /* only their geometry */
static Cache last_level;
static Reference queue[QUEUE_LENGTH]; /* for the last level, whose sets take time to arrive */
static size_t queued;
static Way nowhere = {.start = 1ULL << 63};
static hone_buffer *buffer;
static hone_counter *totals[KINDS];
static uint64_t line_size, page_size, reference_count, last_level_count;
static uint64_t first_misses[KINDS], last_misses[KINDS], tlb_misses[KINDS];

/* ---- What the program records ---- */

static void record(hone_place *place, int kind, hone_arg address, size_t size)
{
    hone_arg slack = hone_arg_number(size < line_size ? line_size - size : 0);
    hone_arg first_hint = hone_arg_number(kind == FETCH ? CODE * HINT_COUNT : DATA * HINT_COUNT);
    hone_record(place, buffer, HONE_FIELD(Reference, address, address),
                HONE_FIELD(Reference, slack, slack),
                HONE_FIELD(Reference, is_write, hone_arg_number(kind == WRITE)),
                HONE_FIELD(Reference, first_hint, first_hint));
}

static uint64_t line_of(uint64_t address)
{
    return address >> first_level->line_bits;
}

/* Whether the last fetch before the block is from its own first line, however it is reached. */
static bool continues_line(const hone_block *block)
{
    hone_edge *edge;
    size_t count = 0;
    for (; (edge = hone_block_edge_in(block, count)); count++) {
        const hone_block *from = hone_edge_from(edge);
        uint64_t last_byte = hone_block_address(from) + hone_block_size(from) - 1;
        if (hone_edge_kind_of(edge) == HONE_EDGE_AFTER_CALL ||
            line_of(last_byte) != line_of(hone_block_address(block)))
            return false;
    }
    return count > 0 && hone_block_index(block) != 0;
}

static int kind_of(const hone_access *access)
{
    return hone_access_reads(access) ? READ : WRITE;
}

static void record_access(const hone_access *access)
{
    if (access)
        record(hone_at_access(access), kind_of(access), hone_arg_access_address(access),
               hone_access_size(access));
}

static void end_run(Run *run)
{
    record_access(run->lowest);
    record_access(run->highest);
    *run = (Run){0};
}

static void add_to_run(Run *run, const hone_access *access, hone_operand memory)
{
    int64_t start = memory.value, end = start + (int64_t)hone_access_size(access);
    int64_t low = start < run->low ? start : run->low, high = end > run->high ? end : run->high;
    bool is_inside = low == run->low && high == run->high;
    if (!memory.kind || !run->base.kind || memory.reg != run->base.reg ||
        memory.index != run->base.index || memory.scale != run->base.scale ||
        high - low > (int64_t)line_size || (!is_inside && kind_of(access) != run->kind)) {
        end_run(run);
        record_access(access);
        *run = (Run){.base = memory, .low = start, .high = end, .kind = kind_of(access)};
    } else if (!is_inside) {
        *(low < run->low ? &run->lowest : &run->highest) = access;
        run->low = low, run->high = high;
    }
}

static hone_operand memory_operand(const hone_instruction *instruction)
{
    hone_operand operand = hone_instruction_operand(instruction, 0);
    for (size_t i = 1; operand.kind && operand.kind != HONE_OPERAND_MEMORY; i++)
        operand = hone_instruction_operand(instruction, i);
    return operand;
}

static bool changes_base(const hone_instruction *instruction, const Run *run)
{
    hone_operand each;
    for (size_t i = 0; run->base.kind && (each = hone_instruction_operand(instruction, i)).kind;
         i++)
        if (each.kind == HONE_OPERAND_REGISTER && each.is_written &&
            (each.reg == run->base.reg || each.reg == run->base.index))
            return true;
    return false;
}

/* A push or a pop moves the stack pointer by a known amount, and so need not end a run. */
static void record_accesses(const hone_instruction *instruction, Run *run)
{
    hone_access *access = hone_instruction_access(instruction, 0);
    bool is_plain =
        access && hone_access_is_single(access) && !hone_instruction_access(instruction, 1);
    hone_operand memory = is_plain ? memory_operand(instruction) : (hone_operand){0};
    int64_t step = memory.is_implicit && memory.reg == HONE_RSP ? memory.size : 0;
    if (step && memory.is_written)
        memory.value = step = -step;
    for (size_t i = 0; (access = hone_instruction_access(instruction, i)); i++)
        add_to_run(run, access, memory);
    run->low -= step, run->high -= step;
    if (!step && changes_base(instruction, run))
        end_run(run);
}

/* Those that happen once are only tallied, for their block to count together. */
static void count_accesses(const hone_instruction *instruction, int32_t tallies[KINDS])
{
    hone_access *access;
    for (size_t i = 0; (access = hone_instruction_access(instruction, i)); i++) {
        if (hone_access_is_single(access))
            tallies[kind_of(access)]++;
        else
            hone_count(hone_at_access(access), totals[kind_of(access)], 1);
        if (i == 0 && hone_instruction_repeats(instruction))
            hone_count(hone_at_access(access), totals[FETCH], 1);
    }
}

/* Another fetch from the same line changes nothing, so only those from a new one are recorded. */
static void record_block(hone_block *block)
{
    int32_t tallies[KINDS] = {[FETCH] = (int32_t)hone_block_instruction_count(block)};
    uint64_t line = continues_line(block) ? line_of(hone_block_address(block)) : UINT64_MAX;
    Run run = {0};
    hone_instruction *instruction;
    for (size_t i = 0; (instruction = hone_block_instruction(block, i)); i++) {
        uint64_t first = hone_instruction_address(instruction);
        uint64_t last = first + hone_instruction_size(instruction) - 1;
        if (line_of(last) != line) {
            first = line_of(first) == line ? last : first;
            record(hone_before(instruction), FETCH, hone_arg_address(first), last - first + 1);
            line = line_of(last);
        }
        record_accesses(instruction, &run);
        count_accesses(instruction, tallies);
    }
    end_run(&run);
    for (int kind = 0; kind < KINDS; kind++)
        if (tallies[kind])
            hone_count(hone_at_block(block), totals[kind], tallies[kind]);
}

/* ---- The simulation ---- */

static inline Way *set_of(const Cache *cache, uint64_t line)
{
    return &cache->ways[(line & cache->set_mask) * cache->way_count];
}

static inline bool misses_line(const Cache *cache, uint64_t line, uint64_t now, Way **found)
{
    Way *set = set_of(cache, line), *way = set;
    const Way *end = way + cache->way_count;
    uint64_t start = line << cache->line_bits;
    while (way < end && way->start != start)
        way++;
    bool missed = way == end;
    if (missed) {
        uint64_t least = UINT64_MAX;
        for (Way *each = set; each < end; each++) {
            way = each->last_used < least ? each : way;
            least = each->last_used < least ? each->last_used : least;
        }
    }
    *way = (Way){start, now};
    *found = way;
    return missed;
}

static inline bool misses(const Cache *cache, const Reference *reference, uint64_t now, Way **found)
{
    uint64_t first = reference->address >> cache->line_bits;
    uint64_t last = (reference->address + line_size - reference->slack - 1) >> cache->line_bits;
    bool missed = misses_line(cache, first, now, found);
    Way *second;
    return first == last ? missed : misses_line(cache, last, now, &second) || missed;
}

/* The program can write over its records, so these keep to their bounds whatever is there. */
static inline int first_hint_of(const Reference *reference)
{
    return reference->first_hint & HINT_COUNT;
}

static inline int kind_of_reference(const Reference *reference)
{
    return first_hint_of(reference) / HINT_COUNT + (reference->is_write & 1);
}

static void search_last_level(void)
{
    Way *unused;
    for (const Reference *each = queue; queued; queued--, each++)
        if (misses(&last_level, each, ++last_level_count, &unused))
            last_misses[kind_of_reference(each)]++;
}

static inline Hint *hint_for(Core *core, const Reference *reference)
{
    return &core->hints[first_hint_of(reference) + reference->address / 64 % HINT_COUNT];
}

__attribute__((noinline)) static void search(Core *core, const Reference *reference, uint64_t now)
{
    Hint *hint = hint_for(core, reference);
    int side = first_hint_of(reference) / HINT_COUNT, kind = kind_of_reference(reference);
    if (misses(&core->first[side], reference, now, &hint->line)) {
        first_misses[kind]++;
        __builtin_prefetch(set_of(&last_level, reference->address >> last_level.line_bits));
        queue[queued++] = *reference;
        if (queued == QUEUE_LENGTH)
            search_last_level();
    }
    if (reference->address - hint->page->start <= page_size - line_size + reference->slack)
        hint->page->last_used = now;
    else
        tlb_misses[kind] += misses(&core->tlb[side], reference, now, &hint->page);
}

/* Simulates references for as long as their hints are right, and says how many those were. All
 * loads come before the first store, as many virtual machines let no load pass a store whose
 * address is not yet known. */
static inline int take_hits(Core *core, const Reference *references, uint64_t now)
{
    Way *lines[GROUP] = {0}, *pages[GROUP] = {0};
    int hits = 0;
#pragma GCC unroll 4
    for (; hits < GROUP; hits++) {
        const Reference *reference = &references[hits];
        const Hint *hint = hint_for(core, reference);
        lines[hits] = hint->line, pages[hits] = hint->page;
        if (__builtin_expect(reference->address - hint->line->start > reference->slack, false) ||
            __builtin_expect(reference->address - hint->page->start >= page_size, false))
            break;
    }
#pragma GCC unroll 4
    for (int i = 0; i < GROUP; i++)
        if (i < hits)
            lines[i]->last_used = pages[i]->last_used = now + i;
    return hits;
}

static void simulate(hone_thread *thread, const void *records, size_t count)
{
    Core *core = hone_thread_data(thread);
    const Reference *next = records, *end = next + count;
    uint64_t now = reference_count + 1;
    while (end - next >= GROUP) {
        __builtin_prefetch(next + 64); /* they come from another core */
        int hits = take_hits(core, next, now);
        next += hits, now += hits;
        if (hits < GROUP)
            search(core, next++, now++);
    }
    while (next < end)
        search(core, next++, now++);
    search_last_level();
    reference_count += count;
}

/* ---- Setting up, and the report ---- */

static void *allocate(size_t count, size_t size)
{
    void *memory = calloc(count, size);
    if (!memory)
        hone_fail("no memory for caches of this size");
    return memory;
}

static Cache empty_cache(Cache geometry)
{
    geometry.ways = allocate((geometry.set_mask + 1) * geometry.way_count, sizeof(Way));
    return geometry;
}

static void start_thread(hone_thread *thread)
{
    Core *core = allocate(1, sizeof *core);
    for (int side = 0; side < SIDES; side++) {
        core->first[side] = empty_cache(first_level[side]);
        core->tlb[side] = empty_cache(tlbs[side]);
    }
    for (int i = 0; i < SIDES * HINT_COUNT; i++)
        core->hints[i] = (Hint){&nowhere, &nowhere};
    hone_thread_set_data(thread, core);
}

static void end_thread(hone_thread *thread)
{
    Core *core = hone_thread_data(thread);
    for (int side = 0; side < SIDES; side++) {
        free(core->first[side].ways);
        free(core->tlb[side].ways);
    }
    free(core);
}

static void print_row(const char *name, const uint64_t *counts, const uint64_t *all)
{
    uint64_t total = counts[FETCH] + counts[READ] + counts[WRITE];
    printf("%-11s %14" PRIu64 " %14" PRIu64 " %14" PRIu64 " %8.3f%%\n", name, counts[FETCH],
           counts[READ], counts[WRITE],
           total ? 100.0 * total / (all[FETCH] + all[READ] + all[WRITE]) : 0);
}

static void report(void)
{
    uint64_t all[KINDS];
    for (int kind = 0; kind < KINDS; kind++)
        all[kind] = hone_counter_total(totals[kind]);
    printf("%-11s %14s %14s %14s %9s\n", "", "instructions", "reads", "writes", "share");
    print_row("references", all, all);
    print_row("L1 misses", first_misses, all);
    print_row("LL misses", last_misses, all);
    print_row("TLB misses", tlb_misses, all);
}

static bool is_power_of_two(uint64_t number)
{
    return number && !(number & (number - 1));
}

static Cache geometry_option(const char *name, const char *otherwise, bool is_tlb)
{
    const char *form = is_tlb ? "entries,ways,page size" : "size,ways,line size";
    const char *text = hone_option(name, otherwise, form);
    uint64_t size, ways, line;
    int end = 0;
    sscanf(text, "%12" SCNu64 ",%6" SCNu64 ",%12" SCNu64 "%n", &size, &ways, &line, &end);
    if (!end || text[end] || strchr(text, '-'))
        hone_fail("%s=%s is not %s, such as %s", name, text, form, otherwise);
    if (!is_power_of_two(line) || line < 16 || (!is_tlb && line > 256))
        hone_fail("%s=%s: lines and pages are powers of two from 16, lines up to 256", name, text);
    uint64_t set_size = is_tlb ? ways : ways * line;
    if (!ways || size % set_size || !is_power_of_two(size / set_size))
        hone_fail("%s=%s: the number of sets is not a power of two", name, text);
    return (Cache){size / set_size - 1, (unsigned)ways, (unsigned)__builtin_ctzll(line), NULL};
}

static void read_geometry(void)
{
    first_level[CODE] = geometry_option("I1", "32768,8,64", false);
    first_level[DATA] = geometry_option("D1", "32768,8,64", false);
    last_level = empty_cache(geometry_option("LL", "8388608,16,64", false));
    tlbs[CODE] = geometry_option("ITLB", "128,8,4096", true);
    tlbs[DATA] = geometry_option("DTLB", "64,4,4096", true);
    line_size = 1ULL << first_level->line_bits;
    page_size = 1ULL << tlbs->line_bits;
    if (first_level[CODE].line_bits != first_level[DATA].line_bits ||
        tlbs[CODE].line_bits != tlbs[DATA].line_bits)
        hone_fail("I1 and D1 need one line size, and ITLB and DTLB one page size");
    if (page_size < line_size || last_level.line_bits < first_level->line_bits)
        hone_fail("neither pages nor the lines of LL can be smaller than the lines of D1");
}

HONE_TOOL("cachesim", "simulates caches and TLBs")
{
    read_geometry();
    buffer = hone_buffer_new(sizeof(Reference), simulate);
    hone_allow_moving_records(buffer);
    for (int kind = 0; kind < KINDS; kind++)
        totals[kind] = hone_counter_new();
    hone_allow_caching();
    hone_on_block(record_block);
    hone_on_thread_start(start_thread);
    hone_on_thread_end(end_thread);
    hone_on_exit(report);
}
