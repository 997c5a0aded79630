/* reasons.h - why a function stays where it is. Profiles store the names, so the order is free. */
#pragma once

#define REASONS(X)                                                                                 \
    X(NONE, "", "stayed for a reason that this version of hone does not know")                     \
    X(UNDECODABLE, "undecodable", "holds bytes that are no instruction")                           \
    X(UNREACHED_BYTES, "unreached-bytes", "holds data, or code that no branch leads to")           \
    X(UNSUPPORTED_INSTRUCTION, "unsupported-instruction", "holds an instruction that cannot move") \
    X(CALLS_OWN_LABEL, "calls-own-label", "calls a label of its own")                              \
    X(RETURN_ADDRESS_USED, "return-address-used", "calls code that reads past its return address") \
    X(LABEL_TAKEN, "label-taken", "has an inner address that other code or data holds")            \
    X(READ_AS_DATA, "read-as-data", "has bytes that the program reads, copies or measures")        \
    X(COMPUTED_JUMP, "computed-jump", "has a computed jump whose targets are unknown")             \
    X(UNWIND_TABLE, "unwind-table", "has unwind rules that do not carry over to a copy")           \
    X(EXCEPTION_TABLE, "exception-table", "has an exception table that does not carry over")       \
    X(RELOCATED_CODE, "relocated-code", "is changed by the loader")                                \
    X(NOT_PROVED_CODE, "not-proved-code", "has no unwind entry and no known caller")               \
    X(MANAGED_CODE, "managed-code", "belongs to a runtime that looks up its own addresses")        \
    X(GO_CODE, "go-code", "is Go code, whose runtime looks up its own addresses")                  \
    X(NO_ROOM_AT_ENTRY, "no-room-at-entry", "has no room for a jump at an entry")                  \
    X(SHARES_CODE, "shares-code", "shares code with a function that stays in place")               \
    X(TOO_LARGE, "too-large", "has more than a million instructions")                              \
    X(LOADER_HOOK, "loader-hook", "is how the loader tells hone of new libraries")                 \
    X(OTHER_SEGMENT, "other-segment", "lies outside the main code segment of a live module")       \
    X(NOT_REPLACEABLE, "not-replaceable", "has ties to its caller that a routine cannot keep")     \
    X(NOT_SELECTED, "not-selected", "was not selected")                                            \
    X(PROFILE_MISMATCH, "profile-mismatch", "differs from the code that was profiled")

typedef enum {
#define X(id, name, text) REASON_##id,
    REASONS(X)
#undef X
        REASON_COUNT
} Reason;

const char *reason_name(Reason reason);

/* REASON_NONE for a name that only a later hone knows. */
Reason reason_from_name(const char *name);

/* Completes "the function ...". */
const char *reason_text(Reason reason);
