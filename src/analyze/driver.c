/* driver.c - workers leave their results in a ring of slots. Whoever fills the oldest slot empties
 * the ring as far as it can, while the others go on, at most a ring's length ahead. */
#include "analyze/driver.h"

#include <elf.h>
#include <fcntl.h>
#include <pthread.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/parallel.h"

enum { RING_SLOTS = 256, LARGEST_KEPT_TEXT = 256 << 10, SNIFFED_BYTES = 512 };
enum { MAX_IR_GIGABYTES = 2 };

bool is_bitcode(Bytes start)
{
    return bytes_start_with(start, "BC\xc0\xde") || bytes_start_with(start, "\xde\xc0\x17\x0b");
}

static bool kind_of_start(Bytes start, InputKind *kind, Error *err)
{
    *kind = bytes_start_with(start, ELFMAG) ? INPUT_MACHINE_CODE : INPUT_IR;
    if (start.size == 0)
        return error_set(err, "is empty");
    if (bytes_start_with(start, "#!"))
        return error_set(err, "is a script, not an ELF file or LLVM IR");
    return *kind == INPUT_MACHINE_CODE || is_bitcode(start) || !memchr(start.data, 0, start.size) ||
           error_set(err, "is neither an ELF file nor LLVM IR");
}

static bool check_size(InputKind kind, uint64_t size, Error *err)
{
    return kind != INPUT_IR || size <= (uint64_t)MAX_IR_GIGABYTES << 30 ||
           error_set(err, "is too large: LLVM IR may have at most %d GB", MAX_IR_GIGABYTES);
}

bool find_input_kind(const char *path, InputKind *kind, uint64_t *size, Error *err)
{
    struct stat status;
    if (stat(path, &status) != 0)
        return error_from_errno(err, "%s", path);
    if (!S_ISREG(status.st_mode))
        return error_set(err, "%s: is %s", path,
                         S_ISDIR(status.st_mode) ? "a directory" : "not a regular file");
    *size = status.st_size;
    int descriptor = open(path, O_RDONLY | O_CLOEXEC);
    if (descriptor < 0)
        return error_from_errno(err, "%s", path);
    uint8_t start[SNIFFED_BYTES];
    ssize_t count = read(descriptor, start, sizeof start);
    if (count < 0)
        error_from_errno(err, "%s", path);
    close(descriptor);
    return count >= 0 &&
           ((kind_of_start((Bytes){start, count}, kind, err) && check_size(*kind, *size, err)) ||
            error_wrap(err, "%s", path));
}

Front *open_front(FrontOpener *opener, const FrontOptions *options, Error *err)
{
    Front *front = opener(options, err);
    if (!front || front->function_count || front->change_count || !options->pattern_count)
        return front;
    front->close(front);
    error_set(err, "%s: no function matches --function '%s'", options->path, options->patterns[0]);
    return NULL;
}

typedef struct {
    Buffer text;
    Digest digest;
    Arena arena;
    bool is_full;
} Slot;

/* Each worker writes to its own all the time, so they must not share a cache line. */
typedef struct {
    _Alignas(128) Arena arena;
} Scratch;

typedef struct {
    Scratch scratch[MAX_WORKERS];
    const Analyzer *analyzer;
    const IndexVec *chosen;
    Outlet outlet;
    Totals totals;
    Slot slots[RING_SLOTS];
    Buffer spare_texts[RING_SLOTS]; /* a stack, whose top is still in the cache */
    uint32_t spare_count, taken_count;
    pthread_mutex_t lock;
    pthread_cond_t has_room;
} Drive;

static void link_edges(Findings *findings)
{
    Graph graph = findings->function->graph;
    uint32_t *first = arena_indexes(findings->scratch, graph.node_count);
    uint32_t *next = arena_indexes(findings->scratch, graph.edge_count);
    for (uint32_t i = graph.edge_count; i-- > 0;) {
        next[i] = first[graph.edges[i].from];
        first[graph.edges[i].from] = i;
    }
    findings->first_edges = first;
    findings->next_edges = next;
}

static void fill_slot(Drive *drive, Slot *slot, uint32_t worker, uint32_t index)
{
    const Analyzer *analyzer = drive->analyzer;
    Arena *scratch = &drive->scratch[worker].arena;
    FrontFunction function = {0};
    Findings findings = {analyzer, &function, .scratch = scratch};
    const char *reason = analyzer->front->read(analyzer->front, worker, index, scratch, &function);
    if (reason) {
        findings.digest =
            (Digest){.name = function.name, .reason = reason, .address = function.address};
    } else {
        findings.analysis = analyze_function(&function, model_resources(analyzer->model), scratch);
        findings.digest = digest_function(&findings.analysis, analyzer->sweep, scratch);
    }
    findings.digest.index = index;
    if (!reason && drive->outlet.render) {
        link_edges(&findings);
        drive->outlet.render(drive->outlet.context, &findings, &slot->text);
    }
    slot->digest = digest_copy(&findings.digest, &slot->arena);
    arena_reset(scratch);
}

static void empty_slot(Drive *drive, Slot *slot)
{
    totals_add(&drive->totals, &slot->digest);
    drive->totals.has_text |= slot->text.size > 0;
    if (slot->text.size > 0 && drive->outlet.take)
        drive->outlet.take(drive->outlet.context, buffer_bytes(&slot->text));
    slot->text.size = 0;
    if (slot->text.capacity > LARGEST_KEPT_TEXT)
        buffer_free(&slot->text);
    arena_reset(&slot->arena);
}

/* The lock is held, except while a slot is emptied. */
static void empty_ring(Drive *drive)
{
    for (Slot *slot; (slot = &drive->slots[drive->taken_count % RING_SLOTS])->is_full;) {
        pthread_mutex_unlock(&drive->lock);
        empty_slot(drive, slot);
        pthread_mutex_lock(&drive->lock);
        drive->spare_texts[drive->spare_count++] = slot->text;
        slot->is_full = false;
        drive->taken_count++;
        pthread_cond_broadcast(&drive->has_room);
    }
}

/* Turns are handed out in rising order, so the oldest one never waits. */
static void take_turn(void *context, uint32_t worker, uint32_t turn)
{
    Drive *drive = context;
    Slot *slot = &drive->slots[turn % RING_SLOTS];
    pthread_mutex_lock(&drive->lock);
    while (turn - drive->taken_count >= RING_SLOTS)
        pthread_cond_wait(&drive->has_room, &drive->lock);
    slot->text = drive->spare_count ? drive->spare_texts[--drive->spare_count] : (Buffer){0};
    pthread_mutex_unlock(&drive->lock);

    fill_slot(drive, slot, worker, drive->chosen ? drive->chosen->items[turn] : turn);

    pthread_mutex_lock(&drive->lock);
    slot->is_full = true;
    if (turn == drive->taken_count)
        empty_ring(drive);
    pthread_mutex_unlock(&drive->lock);
}

Totals analyze_program(const Analyzer *analyzer, const IndexVec *chosen, Outlet outlet)
{
    if (analyzer->totals && !chosen && !outlet.render)
        return *analyzer->totals;
    Drive drive = {.analyzer = analyzer,
                   .chosen = chosen,
                   .outlet = outlet,
                   .lock = PTHREAD_MUTEX_INITIALIZER,
                   .has_room = PTHREAD_COND_INITIALIZER};
    parallel_for_long(chosen ? chosen->count : analyzer->front->function_count, take_turn, &drive);
    for (uint32_t i = 0; i < RING_SLOTS; i++) {
        if (i < drive.spare_count)
            buffer_free(&drive.spare_texts[i]);
        arena_free(&drive.slots[i].arena);
    }
    for (uint32_t i = 0; i < MAX_WORKERS; i++)
        arena_free(&drive.scratch[i].arena);
    totals_finish(&drive.totals);
    return drive.totals;
}
