/* call_sites.h - the calls that a function made, from its graph. */
#pragma once

#include "profile/profile.h"

typedef enum { CALL_DIRECT, CALL_INDIRECT, CALL_TAIL, CALL_INDIRECT_TAIL } CallKind;

/* An indirect call has one of these for each target. */
typedef struct {
    uint64_t site;   /* the calling instruction */
    uint64_t target; /* a function or a PLT stub; 0 for another module, or if it is not known */
    uint64_t count;
    uint32_t block; /* that ends with the call */
    uint8_t kind;   /* CallKind */
} ProfiledCall;

typedef VEC(ProfiledCall) ProfiledCalls;

/* Those that ran, sorted by block, then the most frequent first. */
ProfiledCalls find_call_sites(const ProfileFunction *function, Arena *arena);

static inline bool call_is_indirect(CallKind kind)
{
    return kind == CALL_INDIRECT || kind == CALL_INDIRECT_TAIL;
}

/* "direct", "indirect", "tail" or "indirect-tail". */
const char *call_kind_name(CallKind kind);

/* The address of the block's last instruction; of the block itself if it has none. */
uint64_t last_instruction(const ProfileBlock *block);
