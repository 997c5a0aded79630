#include "probe/threads.h"

#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "host/host.h"
#include "live/procfs.h"
#include "probe/timeline.h"

enum { NAME_BYTES = 64 };

typedef struct {
    Timeline timeline;
    uint32_t place; /* among the living */
    char name[NAME_BYTES];
} Followed;

typedef struct {
    ThreadShare *share;
    int pid; /* whose perf events it may still hold open, or 0 */
} SpareShare;

static Tallies *tallies;
static VEC(Followed *) by_id, living;
static VEC(SpareShare) spares;
static Arena arena;

static Followed *followed_of(const hone_thread *thread)
{
    return by_id.items[hone_thread_id(thread)];
}

static void update_name(Followed *followed)
{
    const Occasion *ids = &followed->timeline.occasion;
    char name[NAME_BYTES] = "";
    int file = tallies->sink.name ? procfs_open(ids->tid, "comm", O_RDONLY) : -1;
    if (file < 0)
        return;
    ssize_t size = read(file, name, sizeof name);
    close(file);
    if (size <= 0)
        return;
    name[size - 1] = '\0';
    if (strcmp(name, followed->name) != 0)
        tallies->sink.name(tallies->sink.context, ids->pid, ids->tid, name);
    memcpy(followed->name, name, sizeof name);
}

static void drain(hone_thread *thread, const void *records, size_t count)
{
    Timeline *timeline = &followed_of(thread)->timeline;
    timeline_take(timeline, records, count);
    if (!timeline->names_changed)
        return;
    timeline->names_changed = false;
    VEC_EACH (other, &living)
        if ((*other)->timeline.occasion.pid == timeline->occasion.pid)
            update_name(*other);
}

static void forget_sources(ThreadShare *share)
{
    share->sources = (SourceState){0};
    share->is_second_hand = false;
}

/* The id now stands for another address space. */
static void forget_process(int pid)
{
    VEC_EACH (spare, &spares)
        spare->pid = spare->pid == pid ? 0 : spare->pid;
}

/* Only a thread of the same process can close the perf events of one that has ended. */
static ThreadShare *take_share(int pid)
{
    if (!spares.count)
        return host_alloc_for_routines(sizeof(ThreadShare));
    SpareShare *best = &vec_last(&spares);
    VEC_EACH (spare, &spares)
        best = spare->pid == pid ? spare : best;
    SpareShare taken = *best;
    *best = vec_pop(&spares);
    taken.share->own_faults = 0;
    if (taken.pid == pid)
        taken.share->is_second_hand = true;
    else
        forget_sources(taken.share);
    return taken.share;
}

static void start_thread(hone_thread *thread)
{
    int pid = hone_thread_pid(thread), tid = hone_thread_tid(thread);
    Followed *followed = heap_resize(NULL, 1, sizeof *followed);
    *followed = (Followed){.place = living.count};
    timeline_open(&followed->timeline, tallies, pid, tid);
    vec_push(&arena, &by_id, followed);
    vec_push(&arena, &living, followed);
    if (pid == tid)
        forget_process(pid);
    hone_thread_set_data(thread, take_share(pid));
    update_name(followed);
}

static void end_thread(hone_thread *thread)
{
    Followed *followed = followed_of(thread), *last = vec_pop(&living);
    last->place = followed->place;
    living.items[followed->place] = last;
    timeline_close(&followed->timeline);
    free(followed);
    by_id.items[hone_thread_id(thread)] = NULL;
    vec_push(&arena, &spares, (SpareShare){hone_thread_data(thread), hone_thread_pid(thread)});
}

/* The child has to report the returns that its parent waits for, or it would stay inside them. */
static void fork_thread(hone_thread *parent, hone_thread *child)
{
    Timeline *timeline = &followed_of(child)->timeline;
    ThreadShare *share = hone_thread_data(child);
    if (!followed_of(parent))
        return;
    timeline_inherit(timeline, &followed_of(parent)->timeline);
    for (uint32_t i = 0; i < timeline->stack.count; i++) {
        const Interval *interval = interval_at(timeline, &timeline->stack, i);
        if (interval->is_in_tail)
            *tail_flag(share, interval->frame) = true;
    }
}

static void start_program(hone_thread *thread, const char *path)
{
    (void)path;
    Followed *followed = followed_of(thread);
    int pid = hone_thread_pid(thread);
    timeline_close(&followed->timeline);
    timeline_open(&followed->timeline, tallies, pid, pid);
    forget_process(pid);
    forget_sources(hone_thread_data(thread));
    update_name(followed);
}

hone_buffer *follow_threads(Tallies *all_tallies)
{
    tallies = all_tallies;
    hone_on_thread_start(start_thread);
    hone_on_thread_end(end_thread);
    hone_on_fork(fork_thread);
    hone_on_exec(start_program);
    return hone_buffer_new(sizeof(Record) + tallies->reading_count * sizeof(uint64_t), drain);
}
