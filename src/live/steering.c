#include "live/steering.h"

#include <fcntl.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "live/counters.h"
#include "live/rearrange.h"
#include "live/session.h"
#include "profile/writer.h"

enum {
    PATIENCE = SECOND / 2, /* for a process that does not stop */
    MAX_CHOSEN = 4,
    BUSY_SHARE = 8, /* of the busiest process's time */
    MAX_LAYOUTS = 8,
    MAX_PLACES_TRIED = 256,
};

bool steering_open(Steering *steering, Error *err)
{
    pthread_mutex_init(&steering->lock, NULL);
    pthread_cond_init(&steering->changed, NULL);
    pthread_cond_init(&steering->ended, NULL);
    steering->wake = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    return (steering->wake >= 0 || error_from_errno(err, "cannot start the optimizer")) &&
           store_open(&steering->store, err);
}

bool job_is_lazy(const Job *job)
{
    return job->steering && job->steering->is_lazy;
}

void steering_unlock(Steering *steering)
{
    pthread_mutex_unlock(&steering->lock);
}

void steering_lock(Steering *steering)
{
    pthread_mutex_lock(&steering->lock);
}

void steering_begin(Steering *steering, Session *session)
{
    steering_lock(steering);
    steering->session = session;
    session->is_steered = true;
    session->child->has_begun |= steering->is_lazy;
    steering->begin(session->child->pid);
}

void steering_end(Steering *steering)
{
    steering->session = NULL;
    steering->is_over = true;
    steering->visiting = NULL;
    pthread_cond_broadcast(&steering->changed);
    pthread_cond_broadcast(&steering->ended);
    steering_unlock(steering);
}

uint64_t steering_deadline(const Steering *steering)
{
    return steering->checker.interval && !session_is_over(steering->session)
               ? steering->checker.next
               : 0;
}

void steering_note_release(Steering *steering, pid_t pid)
{
    if (!steering->is_over)
        vec_push(&steering->arena, &steering->released, (uint32_t)pid);
}

static bool is_within(const Arrangement *arrangement, const Loaded *module,
                      const ModuleArrangement *part)
{
    return part && arrangement_for(arrangement, module->file) == part;
}

static bool is_in_use(const Steering *steering, const Arrangement *arrangement)
{
    const Process *process;
    LIST_FOREACH (process, &steering->session->processes, siblings) {
        if (process->steered.arrangement == arrangement)
            return true;
        VEC_EACH (module, &process->modules) {
            if (is_within(arrangement, module, module->failed))
                module->failed = NULL;
            if (is_within(arrangement, module, module->arranged))
                return true;
        }
    }
    return false;
}

/* A failure on the way in is no reason to stop: the other processes are optimized all the same. */
static void admit_newcomers(Steering *steering)
{
    Session *session = steering->session;
    VEC_EACH (pid, &steering->newcomers) {
        Error err;
        TaskStatus status;
        uint64_t image = process_image((pid_t)*pid);
        if (!image || session_attach(session, (pid_t)*pid, &err) ||
            process_image((pid_t)*pid) != image || !task_status_read((pid_t)*pid, &status) ||
            status.is_ending)
            continue;
        job_notify(session->job, "%s is left alone: %s", status.name, err.message);
        steering->has_refused = true;
        *pid = 0;
    }
    steering->newcomers = (IndexVec){0};
}

void steering_work(Steering *steering)
{
    Session *session = steering->session;
    uint64_t ignored, now = monotonic_nanoseconds();
    (void)!read(steering->wake, &ignored, sizeof ignored);
    admit_newcomers(steering);
    Process *process;
    LIST_FOREACH (process, &session->processes, siblings)
        if (process->phase == PHASE_FOLLOWING && !process->deadline && !is_arranged(process))
            process->deadline = now;
    if (steering->checker.interval && now >= steering->checker.next)
        ask_for_spot_check(&steering->checker, session);
    for (uint32_t i = steering->discarded.count; i-- > 0;)
        if (!is_in_use(steering, steering->discarded.items[i])) {
            arrangement_free(steering->discarded.items[i]);
            steering->discarded.items[i] = vec_pop(&steering->discarded);
        }
    pthread_cond_broadcast(&steering->changed);
}

/* Returns whether the session goes on and there was time left. */
static bool await(Steering *steering, pthread_cond_t *condition, uint64_t deadline)
{
    struct timespec time = timespec_of(deadline);
    return steering->session &&
           pthread_cond_clockwait(condition, &steering->lock, CLOCK_MONOTONIC, &time) == 0 &&
           steering->session;
}

static bool finish_call(Steering *steering)
{
    bool goes_on = steering->session;
    steering_unlock(steering);
    return goes_on;
}

void steering_wake(const Steering *steering)
{
    eventfd_write(steering->wake, 1);
}

bool steering_sleep(Steering *steering, uint64_t nanoseconds)
{
    uint64_t deadline = monotonic_nanoseconds() + nanoseconds;
    steering_lock(steering);
    while (await(steering, &steering->ended, deadline))
        continue;
    return finish_call(steering);
}

bool steering_attach(Steering *steering, IndexVec *pids)
{
    steering_lock(steering);
    steering->newcomers = *pids;
    steering_wake(steering);
    while (steering->session && steering->newcomers.count)
        pthread_cond_wait(&steering->changed, &steering->lock);
    uint64_t deadline = monotonic_nanoseconds() + PATIENCE;
    while (steering->session && session_is_arriving(steering->session) &&
           await(steering, &steering->changed, deadline))
        continue;
    steering->newcomers = (IndexVec){0};
    steering->checker.next_census = 0;
    return finish_call(steering);
}

IndexVec steering_take_released(Steering *steering, Arena *arena)
{
    steering_lock(steering);
    IndexVec released = steering->released;
    vec_keep(arena, &released);
    steering->released.count = 0;
    steering_unlock(steering);
    return released;
}

void steering_check_every(Steering *steering, uint64_t nanoseconds)
{
    steering_lock(steering);
    steering->checker.interval = nanoseconds;
    steering->checker.next = monotonic_nanoseconds();
    steering->checker.next_census = 0;
    steering_wake(steering);
    steering_unlock(steering);
}

SpotCheckVec steering_take_checks(Steering *steering, Arena *arena)
{
    steering_lock(steering);
    SpotCheckVec checks = steering->checker.checks;
    vec_keep(arena, &checks);
    steering->checker.checks.count = 0;
    steering_unlock(steering);
    return checks;
}

static void note_tool(const Loaded *module, Sighting *sighting, Arena *arena)
{
    sighting->handle = module->handle;
    if (!module->package || sighting->foreign_patches.count)
        return;
    const PackageHeader *header = module->package->header;
    const uint32_t *offsets = package_piece(header, PIECE_PATCHES);
    for (size_t i = 0; i < header->pieces[PIECE_PATCHES].size / sizeof *offsets; i++)
        vec_push(arena, &sighting->foreign_patches,
                 header->pieces[PIECE_PATCHED].address + offsets[i]);
}

bool steering_sight(Steering *steering, const KnownFile *file, Sighting *sighting, Arena *arena)
{
    steering_lock(steering);
    if (!steering->session)
        return finish_call(steering);
    *sighting = (Sighting){.file = fcntl(file->file, F_DUPFD_CLOEXEC, 0),
                           .path = arena_printf(arena, "%s", file->path),
                           .facts = file->facts,
                           .is_selected = file->is_selected};
    const Process *process;
    LIST_FOREACH (process, &steering->session->processes, siblings)
        VEC_EACH (module, &process->modules)
            if (module->file == file)
                note_tool(module, sighting, arena);
    return finish_call(steering);
}

typedef struct {
    pid_t pid;
    uint64_t bias;
    Maps maps;
} Layout;

/* Processes with the module at one address are most likely forks, so one stands for all. */
static uint32_t list_layouts(const Session *session, const KnownFile *file, Layout *layouts)
{
    uint32_t count = 0;
    const Process *process;
    LIST_FOREACH (process, &session->processes, siblings)
        VEC_EACH (module, &process->modules) {
            uint32_t i = 0;
            while (i < count && layouts[i].bias != module->bias)
                i++;
            if (module->file != file || i == MAX_LAYOUTS || !process->thread_count ||
                (i < count && !process->steered.is_chosen))
                continue;
            layouts[i] = (Layout){LIST_FIRST(&process->threads)->tid, module->bias, {0}};
            count += i == count;
        }
    return count;
}

/* A version that was never put to use is not mapped yet, but has its place. */
static bool claim_room(Steering *steering, const Layout *layouts, uint32_t count, uint64_t start,
                       uint64_t size)
{
    AddressRange first = {layouts->bias + start, layouts->bias + start + size};
    VEC_EACH (taken, &steering->promised)
        if (taken->start < first.end && first.start < taken->end)
            return false;
    for (const Layout *each = layouts; each < layouts + count; each++)
        if (each->maps.count &&
            !maps_have_room(&each->maps,
                            (AddressRange){each->bias + start, each->bias + start + size}))
            return false;
    vec_push(&steering->promise_arena, &steering->promised, first);
    return true;
}

uint64_t steering_find_room(Steering *steering, const KnownFile *file, uint64_t size,
                            uint64_t above, Error *err)
{
    Layout layouts[MAX_LAYOUTS];
    Arena scratch = {0};
    KnownFile copy;
    Job job = {0};
    steering_lock(steering);
    uint32_t count = steering->session ? list_layouts(steering->session, file, layouts) : 0;
    if (count)
        copy = *file;
    steering_unlock(steering);
    for (Layout *each = layouts; each < layouts + count; each++)
        maps_read(each->pid, &scratch, &each->maps, &(Error){0});
    uint64_t start = 0;
    for (uint32_t attempt = 0; count && !start && attempt < MAX_PLACES_TRIED; attempt++) {
        start = attempt || !above ? catalog_start_for(&job, &copy, size, attempt) : above - size;
        if (!is_within_reach(&copy.facts, start, size) ||
            !claim_room(steering, layouts, count, start, size))
            start = 0;
    }
    arena_free(&scratch);
    if (count && !start)
        error_set(err, NO_ROOM_IN_REACH);
    return start;
}

uint64_t steering_counter_offset(Steering *steering)
{
    steering_lock(steering);
    uint64_t offset = steering->session ? steering->session->catalog.version_counters.start : 0;
    steering_unlock(steering);
    return offset;
}

/* Reading takes a while, so it goes by a descriptor of its own, outside the lock. */
static bool borrow_counters(Steering *steering, CounterMemory *memory)
{
    steering_lock(steering);
    if (steering->session)
        *memory =
            (CounterMemory){.file = fcntl(steering->session->counters.file, F_DUPFD_CLOEXEC, 0),
                            .slot_bytes = steering->session->counters.slot_bytes,
                            .slot_count = steering->session->counters.slot_count};
    return finish_call(steering);
}

bool steering_read_counts(Steering *steering, const Version *version, Bytes plan, FILE *out)
{
    CounterMemory memory;
    if (!borrow_counters(steering, &memory))
        return false;
    Arena scratch = {0};
    RawCounts counts = counters_of(&memory, &version->header, plan, &scratch);
    counts.runs = 1;
    profile_write_counts(out, &counts, 1, &(Error){0});
    arena_free(&scratch);
    close(memory.file);
    return true;
}

void steering_clear_counts(Steering *steering, const Version *version)
{
    CounterMemory memory;
    if (!borrow_counters(steering, &memory))
        return;
    counters_clear(&memory, &version->header);
    close(memory.file);
}

static bool all_are_arranged(const Session *session)
{
    const Process *process;
    LIST_FOREACH (process, &session->processes, siblings)
        if (process->phase == PHASE_FOLLOWING && !is_arranged(process))
            return false;
    return true;
}

static bool arrange(Steering *steering, const Arrangement **which, const Arrangement *arrangement)
{
    uint64_t deadline = monotonic_nanoseconds() + PATIENCE;
    steering_lock(steering);
    if (!steering->session)
        return finish_call(steering);
    *which = arrangement;
    steering_wake(steering);
    while (!all_are_arranged(steering->session) && await(steering, &steering->changed, deadline))
        continue;
    return finish_call(steering);
}

bool steering_rest(Steering *steering, const Arrangement *arrangement)
{
    return arrange(steering, &steering->resting, arrangement);
}

bool steering_visit(Steering *steering, const Arrangement *arrangement)
{
    return arrange(steering, &steering->visiting, arrangement);
}

static Process *busiest_unchosen(const Session *session)
{
    Process *process, *busiest = NULL;
    LIST_FOREACH (process, &session->processes, siblings)
        if (process->phase == PHASE_FOLLOWING && !process->steered.is_chosen &&
            (!busiest || process->steered.recent_time > busiest->steered.recent_time))
            busiest = process;
    return busiest;
}

static void choose_busiest(Steering *steering)
{
    Process *process;
    take_census(&steering->checker, steering->session);
    LIST_FOREACH (process, &steering->session->processes, siblings)
        process->steered.is_chosen = false;
    uint64_t most = 0;
    for (int i = 0; i < MAX_CHOSEN && (process = busiest_unchosen(steering->session)) &&
                    process->steered.recent_time >= most / BUSY_SHARE;
         i++) {
        most = MAX(most, process->steered.recent_time);
        process->steered.is_chosen = true;
    }
}

void steering_choose(Steering *steering)
{
    steering_lock(steering);
    if (steering->session)
        choose_busiest(steering);
    steering_unlock(steering);
}

Slice *steering_take_slices(Steering *steering, uint32_t *count, Arena *arena)
{
    steering_lock(steering);
    *count = steering->slices.count;
    Slice *slices = arena_copy(arena, steering->slices.items, *count, sizeof *slices);
    steering->slices.count = 0;
    steering_unlock(steering);
    return slices;
}

void steering_discard(Steering *steering, Arrangement *arrangement)
{
    steering_lock(steering);
    vec_push(&steering->arena, &steering->discarded, arrangement);
    steering_unlock(steering);
}
