#include "live/tool_memory.h"

#include <errno.h>
#include <string.h>
#include <sys/mman.h>

#include "base/prefixes.h"
#include "live/agent_link.h"
#include "live/inject.h"
#include "live/tool_events.h"

enum { ROOM_FOR_OVERLAYS = 256 << 20 }; /* and for windows */

static uint64_t shared_bytes(void)
{
    uint64_t size = 0;
    VEC_EACH (piece, &host.pieces)
        size += piece->range.end - piece->range.start;
    return size;
}

uint64_t tool_allowance(void)
{
    return host.pieces.count ? shared_bytes() + ROOM_FOR_OVERLAYS : 0;
}

void tool_take_back_allowance(const Process *process)
{
    struct rlimit limits;
    if (!tool_sees_code(process->session->job) ||
        prlimit(process->pid, RLIMIT_AS, NULL, &limits) != 0)
        return;
    limits = limits_as_asked(limits, tool_allowance());
    prlimit(process->pid, RLIMIT_AS, &limits, NULL);
}

/* The agent lists the pieces before they are mapped, so one that is listed may not be there. */
static bool is_piece(const Maps *maps, AddressRange range)
{
    const Mapping *mapping = maps_at(maps, range.start);
    return mapping && mapping->is_shared && range.start < range.end &&
           range.end <= mapping->range.end && starts_with(mapping->name, "/memfd:hone");
}

static bool unmap_listed(Thread *thread, Error *err)
{
    const Process *process = thread->process;
    AddressRange listed[MAX_TOOL_PIECES] = {0};
    Arena scratch = {0};
    Maps maps;
    Batch batch;
    batch.count = 0;
    process_read(process, AGENT_FIELD(process, tool_pieces), listed, sizeof listed);
    if (listed[0].end && maps_read(thread->tid, &scratch, &maps, err))
        for (size_t i = 0; i < COUNT(listed); i++)
            if (is_piece(&maps, listed[i]))
                batch_add(&batch, munmap, listed[i].start, listed[i].end - listed[i].start);
    arena_free(&scratch);
    return batch.count == 0 || (inject(thread, &batch, err) && batch_succeeded(&batch, 0, err));
}

static bool list_pieces(const Process *process, Error *err)
{
    AddressRange listed[MAX_TOOL_PIECES] = {0};
    if (host.pieces.count > MAX_TOOL_PIECES)
        return error_set(err, "the tool has more than %d segments", MAX_TOOL_PIECES - 1);
    for (uint32_t i = 0; i < host.pieces.count; i++)
        listed[i] = host.pieces.items[i].range;
    if (shared_bytes() > process_spare_addresses(process))
        return error_set(err, TOO_FEW_ADDRESSES);
    process_write_word(process, AGENT_FIELD(process, allowance), tool_allowance());
    return process_write(process, AGENT_FIELD(process, tool_pieces), listed, sizeof listed) ||
           error_set(err, "it has ended");
}

/* A core dump would fill in every hole, and so would an earlier mlockall. */
static void add_piece(Batch *batch, const SharedPiece *piece, int file)
{
    uint64_t size = piece->range.end - piece->range.start;
    batch_then(batch, mmap, piece->range.start, size, PROT_NONE,
               MAP_SHARED | MAP_NORESERVE | MAP_FIXED_NOREPLACE, file, piece->offset);
    batch_then(batch, munlock, piece->range.start, size);
    batch_then(batch, madvise, piece->range.start, size, MADV_DONTDUMP);
    batch_then(batch, mprotect, piece->range.start, size,
               piece->is_writable ? PROT_READ | PROT_WRITE : PROT_READ);
}

/* Older kernels refuse, which does no harm. */
static bool add_fence(Thread *thread, Error *err)
{
    Batch batch;
    batch.count = 0;
    batch_add(&batch, madvise, commons_fence(host.config.commons), PAGE_BYTES, ADVICE_FENCE);
    return inject(thread, &batch, err);
}

/* After a failure, takes out the pieces that did go in. */
static void take_back(Thread *thread, const Batch *made)
{
    Error ignored;
    Batch batch;
    batch.count = 0;
    for (const AgentCall *call = made->calls; call < made->calls + made->count; call++)
        if (call->number == SYS_mmap && (uint64_t)call->result == call->arguments[0])
            batch_add(&batch, munmap, call->arguments[0], call->arguments[1]);
    inject(thread, &batch, &ignored);
    process_write(thread->process, AGENT_FIELD(thread->process, tool_pieces),
                  (AddressRange[MAX_TOOL_PIECES]){0}, sizeof(AddressRange[MAX_TOOL_PIECES]));
}

static bool map_pieces(Thread *thread, Error *err)
{
    Loan loan;
    Batch batch;
    batch.count = 0;
    if (!lend_files(thread, NULL, &host.memory, 1, &loan, err))
        return false;
    VEC_EACH (piece, &host.pieces)
        add_piece(&batch, piece, loan.numbers[0]);
    batch_return_loan(&batch, &loan);
    if (!inject(thread, &batch, err))
        return false;
    if (batch_succeeded(&batch, 0, err))
        return true;
    if (errno == EEXIST)
        error_set(err, "it uses the addresses that the tool's memory needs");
    take_back(thread, &batch);
    return false;
}

bool tool_memory_map(Thread *thread, Error *err)
{
    return !tool_sees_code(thread->process->session->job) ||
           (unmap_listed(thread, err) && list_pieces(thread->process, err) &&
            map_pieces(thread, err) && add_fence(thread, err));
}
