#include "live/retire.h"

#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "live/counters.h"
#include "profile/format.h"

/* hone looks for a hundredth of the time at most, and seldom while nothing new fires. */
enum { TIME_SHARE = 100, SHORTEST_INTERVAL = 5000000, LONGEST_INTERVAL = 200000000 };
enum { SLOTS_AT_ONCE = 4, WORDS_AT_ONCE = 8192 };

/* So that the store is one instruction. */
typedef uint32_t __attribute__((aligned(1))) UnalignedWord;

static uint64_t probe_count(const Package *package)
{
    return package->header->pieces[PIECE_RETIREMENTS].size / sizeof(Retirement);
}

bool retire_prepare(Package *package, Error *err)
{
    if (probe_count(package) == 0 || package->own_text)
        return true;
    size_t size = align_up(package->header->pieces[PIECE_TEXT].size, PAGE_BYTES);
    int file = memfd_create("hone-text", MFD_CLOEXEC | MFD_ALLOW_SEALING);
    void *text = write(file, package_piece(package->header, PIECE_TEXT), size) == (ssize_t)size
                     ? mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0)
                     : MAP_FAILED;
    if (text == MAP_FAILED ||
        fcntl(file, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_FUTURE_WRITE | F_SEAL_SEAL) !=
            0) {
        error_from_errno(err, "cannot make memory for its code");
        close(file);
        return false;
    }
    package->own_text = text;
    package->own_text_file = file;
    return true;
}

static void retire(const Package *package, uint64_t first_probe, uint64_t fired)
{
    const Retirement *retirements = package_piece(package->header, PIECE_RETIREMENTS);
    for (const Retirement *retirement = retirements + first_probe; fired; retirement++, fired >>= 8)
        if ((uint8_t)fired && retirement->offset)
            *(volatile UnalignedWord *)(package->own_text + retirement->offset) = retirement->value;
}

static bool look_at(Session *session, Package *package, uint32_t slot)
{
    uint64_t words[WORDS_AT_ONCE], total = probe_count(package) / PROBES_PER_COUNTER;
    bool found = false;
    if (!package->retired)
        package->retired = arena_array(&session->arena, uint64_t, total);
    for (uint64_t first = 0; first < total; first += WORDS_AT_ONCE) {
        uint64_t count = MIN(total - first, WORDS_AT_ONCE);
        if (!counters_read(session, package, slot, first, words, count))
            break;
        for (uint64_t i = 0, *retired = package->retired + first; i < count; i++)
            if (words[i] & ~retired[i]) {
                retire(package, (first + i) * PROBES_PER_COUNTER, words[i] & ~retired[i]);
                retired[i] |= words[i];
                found = true;
            }
    }
    return found;
}

void retire_fired_probes(Session *session)
{
    uint32_t slot_count = session->counters.slot_count;
    uint64_t start = monotonic_nanoseconds();
    bool found = false;
    for (uint32_t i = 0; i < MIN(slot_count, SLOTS_AT_ONCE); i++, session->round_count++)
        VEC_EACH (package, &session->catalog.packages)
            if ((*package)->own_text)
                found |= look_at(session, *package, session->round_count % slot_count);
    uint64_t now = monotonic_nanoseconds();
    uint64_t interval =
        found ? SHORTEST_INTERVAL : MAX(2 * session->round_interval, SHORTEST_INTERVAL);
    session->round_interval = MIN(MAX(interval, TIME_SHARE * (now - start)), LONGEST_INTERVAL);
    session->next_round = now + session->round_interval;
}
