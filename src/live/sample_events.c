#include "live/sample_events.h"

#include <errno.h>
#include <sys/epoll.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/clock.h"

enum {
    USUAL_RING_BYTES = 512 << 10, /* what any user may lock for each processor */
    MIN_RING_BYTES = 64 << 10,
    MAX_RING_BYTES = 16 << 20,
    RING_FILLS_PER_SECOND = 16,
};

void events_init(PerfEvents *events, uint32_t frequency)
{
    *events = (PerfEvents){.frequency = frequency, .poller = epoll_create1(EPOLL_CLOEXEC)};
}

static struct perf_event_attr user_event(uint32_t type, uint64_t config)
{
    return (struct perf_event_attr){.size = sizeof(struct perf_event_attr),
                                    .type = type,
                                    .config = config,
                                    .exclude_kernel = 1,
                                    .exclude_hv = 1,
                                    .use_clockid = 1,
                                    .clockid = CLOCK_MONOTONIC};
}

static bool raise_descriptor_limit(void)
{
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) != 0 || limit.rlim_cur == limit.rlim_max)
        return false;
    limit.rlim_cur = limit.rlim_max;
    return setrlimit(RLIMIT_NOFILE, &limit) == 0;
}

static int open_event(struct perf_event_attr attributes, pid_t thread, int processor)
{
    long descriptor;
    do
        descriptor =
            syscall(SYS_perf_event_open, &attributes, thread, processor, -1, PERF_FLAG_FD_CLOEXEC);
    while (descriptor < 0 && errno == EMFILE && raise_descriptor_limit());
    return (int)descriptor;
}

/* Thread 0 is hone's own. Leaves errno as it was. */
static bool explain_refusal(pid_t thread, Error *err)
{
    int cause = errno;
    if ((cause == EACCES || cause == EPERM) && thread)
        error_set(err, "no permission to sample it; run hone as its user, or as root if it is "
                       "set-uid or has changed its user");
    else if (cause == EACCES || cause == EPERM)
        error_set(err, "no permission to open perf events; set kernel.perf_event_paranoid to 2, "
                       "let the container call perf_event_open, or use --mode burst");
    else if (cause == ENOSYS || cause == ENOENT)
        error_set(err, "this kernel has no perf events; use --mode burst");
    else if (cause == EMFILE)
        error_set(err, "sampling needs a descriptor for each thread on each processor; raise "
                       "'ulimit -n'");
    else
        error_from_errno(err, "cannot open a perf event");
    errno = cause;
    return false;
}

static void close_rings(PerfEvents *events)
{
    while (events->rings.count) {
        Ring ring = vec_pop(&events->rings);
        munmap(ring.control, PAGE_BYTES + ring.size);
        close(ring.descriptor);
    }
}

/* A ring belongs to an event that counts nothing, so it outlasts any thread. */
static bool open_ring(PerfEvents *events, int processor, uint32_t size, bool *too_large, Error *err)
{
    struct perf_event_attr attributes = user_event(PERF_TYPE_SOFTWARE, PERF_COUNT_SW_DUMMY);
    attributes.disabled = attributes.watermark = 1;
    attributes.wakeup_watermark = size / 4;
    int descriptor = open_event(attributes, 0, processor);
    if (descriptor < 0)
        return errno == ENODEV || explain_refusal(0, err); /* a processor may be offline */
    uint8_t *pages =
        mmap(NULL, PAGE_BYTES + size, PROT_READ | PROT_WRITE, MAP_SHARED, descriptor, 0);
    if (pages == MAP_FAILED) {
        *too_large = true;
        close(descriptor);
        return error_set(err, "cannot lock memory for samples; end other profilers, or raise "
                              "kernel.perf_event_mlock_kb or 'ulimit -l'");
    }
    vec_push(&events->arena, &events->rings,
             (Ring){.control = (struct perf_event_mmap_page *)pages,
                    .data = pages + PAGE_BYTES,
                    .size = size,
                    .descriptor = descriptor,
                    .processor = processor});
    return true;
}

static bool open_rings(PerfEvents *events, Error *err)
{
    uint64_t wanted = (uint64_t)events->frequency * SAMPLE_RECORD_BYTES / RING_FILLS_PER_SECOND;
    uint32_t size = USUAL_RING_BYTES;
    while (size < MIN(wanted, MAX_RING_BYTES))
        size *= 2;
    long processor_count = sysconf(_SC_NPROCESSORS_CONF);
    for (bool too_large = true; too_large && size >= MIN_RING_BYTES; size /= 2) {
        int processor = 0;
        too_large = false;
        while (processor < processor_count && open_ring(events, processor, size, &too_large, err))
            processor++;
        if (processor == processor_count)
            return true;
        close_rings(events);
    }
    return false;
}

static struct perf_event_attr sampling_event(const PerfEvents *events, bool at_exec)
{
    bool is_timer = events->source == SOURCE_TIMER;
    struct perf_event_attr attributes =
        is_timer ? user_event(PERF_TYPE_SOFTWARE, PERF_COUNT_SW_CPU_CLOCK)
                 : user_event(PERF_TYPE_HARDWARE, PERF_COUNT_HW_CPU_CYCLES);
    event_request_fields(&attributes, events->source == SOURCE_BRANCH_RECORDS);
    attributes.freq = !is_timer;
    attributes.sample_period = is_timer ? SECOND / events->frequency : events->frequency;
    attributes.inherit = 1;
    attributes.disabled = attributes.enable_on_exec = at_exec;
    return attributes;
}

static bool follow_on(PerfEvents *events, const Ring *ring, pid_t thread, bool at_exec, Error *err)
{
    int descriptor;
    while ((descriptor = open_event(sampling_event(events, at_exec), thread, ring->processor)) <
           0) {
        if (events->descriptors.count || events->source == SOURCE_TIMER || errno == ESRCH)
            return explain_refusal(thread, err);
        events->source++;
    }
    vec_push(&events->arena, &events->descriptors, descriptor);
    struct epoll_event interest = {.events = EPOLLIN, .data.fd = descriptor};
    if (ioctl(descriptor, PERF_EVENT_IOC_SET_OUTPUT, ring->descriptor) != 0 ||
        epoll_ctl(events->poller, EPOLL_CTL_ADD, descriptor, &interest) != 0)
        return explain_refusal(thread, err);
    events->running_count++;
    return true;
}

bool events_follow(PerfEvents *events, pid_t thread, bool at_exec, Error *err)
{
    if (events->rings.count == 0 && !open_rings(events, err))
        return false;
    VEC_EACH (ring, &events->rings)
        if (!follow_on(events, ring, thread, at_exec, err))
            return false;
    return true;
}

void events_notice_ends(PerfEvents *events)
{
    struct epoll_event ready[64];
    for (uint32_t before = NO_INDEX; before != events->running_count;) {
        before = events->running_count;
        int count = epoll_wait(events->poller, ready, COUNT(ready), 0);
        for (int i = 0; i < count; i++)
            if ((ready[i].events & EPOLLHUP) &&
                epoll_ctl(events->poller, EPOLL_CTL_DEL, ready[i].data.fd, NULL) == 0)
                events->running_count--;
    }
}

void events_stop(PerfEvents *events)
{
    while (events->descriptors.count)
        close(vec_pop(&events->descriptors));
    events->running_count = 0;
}

void events_free(PerfEvents *events)
{
    events_stop(events);
    close_rings(events);
    close(events->poller);
    arena_free(&events->arena);
}
