/* format.h - the fixed parts of a profile file, as docs/profile-format.md describes them. The
 * counting runtime writes these and the reader checks them. */
#pragma once

#define RECORD_HEADER_BYTES 64
#define RECORD_CAVEATS_OFFSET 4

#define CAVEAT_COUNTERS_SHARED 1
#define CAVEAT_COUNTS_LOST 2
#define CAVEAT_TARGETS_LOST 4
#define CAVEAT_CUT_OFF 8 /* in listings; from counters, the reader finds it out */

#define TARGET_KEY_BIT 63
#define TARGET_OUTSIDE 0xffffffff
#define TARGET_PROBES 64 /* entries that a search of the target table tries */

#ifndef __ASSEMBLER__
#include "base/common.h"

#define PROFILE_MAGIC UINT64_C(0x464f5250454e4f48) /* "HONEPROF" */

enum { PROFILE_VERSION = 1 };

/* The mode of a plan whose chunks are translation units. The other modes are in profile.h. */
enum { PLAN_OF_SOURCE = 5 };

typedef struct {
    uint64_t magic;
    uint64_t version;
    uint64_t end; /* of the last whole record; a killed writer may leave bytes after it */
} FileHeader;

enum {
    RECORD_PLAN = 1,
    RECORD_COUNTERS = 2,
    RECORD_SUMS = 3, /* the counters of any number of blocks, without the zeros */
    RECORD_SAMPLES = 4,
    RECORD_LISTING = 5,            /* like samples, but its modules have any mode, and graphs */
    FIRST_OPTIONAL_RECORD = 0x100, /* a reader skips unknown kinds from here up */
};

typedef struct {
    uint64_t pid, pid_namespace;
    uint64_t birth; /* tells apart the programs that one process runs in turn */
} BlockOwner;

typedef struct {
    uint32_t kind;
    uint32_t caveats;
    uint64_t size; /* with this header */
    uint64_t plan; /* the hash of a plan record's contents */
    uint64_t runs;
    BlockOwner owner;
    uint64_t reserved;
} RecordHeader;

_Static_assert(sizeof(RecordHeader) == RECORD_HEADER_BYTES, "assembly code knows the size");
_Static_assert(offsetof(RecordHeader, caveats) == RECORD_CAVEATS_OFFSET, "and this field");

/* In a plan of PROFILE_COVER, blocks and edges name bytes, which fill the counters in turn. */
enum { PROBES_PER_COUNTER = 8 };

/* A slot or an entry of the target table is a key and a count. The key has its top bit set, unlike
 * any counter. Its low half is that of the target's address, or TARGET_OUTSIDE; in the table, the
 * bits between give the slot that had no room for it. */
enum { TARGET_SLOT_WORDS = 2, TARGET_ENTRY_BYTES = 16 };

/* Records start on pages, so that they can be mapped. */
static inline uint64_t record_after(uint64_t end)
{
    return align_up(end, PAGE_BYTES);
}

static inline bool record_fits(const RecordHeader *record, uint64_t offset, uint64_t end)
{
    return record->size >= sizeof *record && record->size <= end - offset;
}
#endif
