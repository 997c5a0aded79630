/* sites.c - rewrites a module's counting instructions before any thread has run one.
 *
 *     65 48 ff 04 25 offset     incq %gs:offset           as linked
 *     65 49 ff 04 25 offset     the same                  moved; REX.B has no other effect
 *     3e f0 48 ff 05 distance   lock incq distance(%rip)  atomic; the first prefix is padding
 *
 * The second byte shows whether a site is done, so a child forked halfway can start again. */
#include "runtime/state.h"
#include "runtime/system.h"

enum { LINKED_SECOND_BYTE = 0x48, GS_PREFIX = 0x65, PADDING_PREFIX = 0x3e };

typedef struct __attribute__((packed)) {
    uint8_t prefix;
    uint64_t rest; /* the displacement is the upper half */
} Site;

#define MOVED_FORM UINT64_C(0x2504ff49)
#define ATOMIC_FORM UINT64_C(0x05ff48f0)

static uint64_t next_distance(const uint8_t **cursor)
{
    uint64_t value = 0;
    for (int shift = 0;; shift += 7) {
        uint8_t byte = *(*cursor)++;
        value |= (uint64_t)(byte & 0x7f) << shift;
        if (byte < 0x80)
            return value;
    }
}

static Site moved(const Site *site, uint64_t first_counter, bool is_atomic)
{
    Site result = {is_atomic ? PADDING_PREFIX : GS_PREFIX, site->rest};
    if ((uint8_t)site->rest != LINKED_SECOND_BYTE)
        return result;
    uint64_t counter = (site->rest >> 32) - FIRST_COUNTER_OFFSET + first_counter;
    result.rest = is_atomic ? (counter - (uintptr_t)(site + 1)) << 32 | ATOMIC_FORM
                            : counter << 32 | MOVED_FORM;
    return result;
}

void sites_move(uint64_t first_counter, bool is_atomic)
{
    /* The text stays executable, for it holds this code. Where the system forbids writable code,
     * write as a debugger would. */
    uint64_t size = align_up(hone_config.text_bytes, PAGE_BYTES);
    bool writable = SYSTEM(mprotect, hone_image, size, PROT_READ | PROT_WRITE | PROT_EXEC) == 0;
    long memory = writable ? -1 : SYSTEM(open, "/proc/self/mem", O_WRONLY | O_CLOEXEC);

    const uint8_t *cursor = (const uint8_t *)image_address(hone_config.counter_sites);
    uintptr_t address = image_address(0);
    for (uint64_t i = 0; i < hone_config.counter_site_count; i++) {
        address += next_distance(&cursor);
        Site site = moved((const Site *)address, first_counter, is_atomic);
        if (writable)
            *(Site *)address = site;
        else if (SYSTEM(pwrite64, memory, &site, sizeof site, address) != sizeof site)
            give_up("the system forbids moving its counters");
    }
    if (writable)
        SYSTEM(mprotect, hone_image, size, PROT_READ | PROT_EXEC);
    else
        SYSTEM(close, memory);
}
