/* front.h - what a front end makes of its input: functions as graphs of operations. */
#pragma once

#include "base/vec.h"
#include "flow/probability.h"
#include "machine/model.h"
#include "profile/profile.h"

/* Beside each Operation. */
typedef struct {
    const char *text; /* only if texts are wanted */
    const char *form; /* as the model was asked for it; it outlives the function */
    uint64_t address; /* 0 in IR */
    bool is_known;    /* to the model */
} FrontInstruction;

typedef struct {
    const char *name;      /* raw; an unnamed IR block has its number, machine code its address */
    uint32_t first, count; /* of the function's operations */
    const char *file;      /* of its last instruction, or NULL */
    uint32_t line;
    uint32_t expected_edge; /* that __builtin_expect calls likely, or NO_INDEX */
} FrontBlock;

typedef struct {
    const char *name; /* raw */
    uint64_t address;
    Graph graph; /* a node for each block */
    Hints hints;
    const FrontBlock *blocks;
    Operations operations;
    const FrontInstruction *instructions;
    const char *const *location_names; /* only if texts are wanted */
    double calls;                      /* by the profile, or -1 */
    const double *frequencies;         /* by block, if the profile has counted them; or NULL */
} FrontFunction;

typedef struct {
    const char *path;
    const Model *model;
    const char *profile;         /* or NULL */
    const char *passes;          /* an LLVM pipeline, or NULL */
    const char *const *patterns; /* of the functions that are wanted; none for all */
    uint32_t pattern_count;
    const AddressVec *entries;   /* of machine code, sorted: in place of patterns; or NULL */
    const ProfileModule *counts; /* of machine code, with graphs: in place of `profile`; or NULL */
    const Module *binary;        /* of machine code: `path`, if it is open already; or NULL */
    struct Program *survey;      /* of machine code, to be used in place of a new one; or NULL */
    bool wants_texts;
} FrontOptions;

/* What the pipeline did to a function. One that it made or removed has zeros on one side. */
typedef struct {
    const char *name;
    uint32_t blocks[2], instructions[2];
} PassChange;

typedef struct Front {
    uint32_t function_count;
    const PassChange *changes;
    uint32_t change_count;
    const char *notice; /* a line that the user should see, or NULL */

    /* Returns NULL, or why the function is passed over; its name is set either way. Several workers
     * may call it at once. */
    const char *(*read)(struct Front *front, uint32_t worker, uint32_t index, Arena *arena,
                        FrontFunction *function);
    void (*close)(struct Front *front);
} Front;

/* Returns NULL on failure. The other is in llvm/front.h. */
typedef Front *FrontOpener(const FrontOptions *options, Error *err);
Front *machine_code_front(const FrontOptions *options, Error *err);
