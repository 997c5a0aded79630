/* registry.h - the optimizing passes by name, and which of them are to run. */
#pragma once

#include "base/error.h"
#include "base/patterns.h"
#include "passes/pass.h"

/* Whatever order the user names passes in, the stages keep theirs. */
typedef enum { CODE_STAGE, LAYOUT_STAGE, MODULE_STAGE } PassStage;

typedef struct {
    const Pass *pass;
    const char *group;
    PassStage stage;
    bool is_default;
} Registration;

/* In the order in which they run. */
const Registration *registry_start(void);
const Registration *registry_end(void);

enum { MAX_PIPELINE = 64, MAX_ADDED_PASSES = 16 };

#define ADDED_GROUP "own"

/* Before any pipeline is made: one more default pass, in that group. It outlives the registry. */
bool register_pass(const Pass *pass, Error *err);
uint32_t added_pass_count(void);
bool is_added_pass(const Pass *pass);

typedef struct Pipeline {
    const Pass *passes[MAX_PIPELINE];
    uint32_t count;
    uint64_t limit; /* only the steps up to this one are taken: see manager.h */
    bool verifies;
    bool is_timed;
    bool dumps_input;
    uint64_t dumps_after; /* a bit for each of `passes` */
    Patterns dumped;      /* functions */
} Pipeline;

Pipeline default_pipeline(void);

/* `text` has passes and groups, "default", "all" or "none", with commas. A name after "-" is taken
 * out, and one after "+" goes where the registry has it; if the list starts so, it changes the
 * default. */
bool parse_pipeline(const char *text, Pipeline *pipeline, Error *err);

/* One word of such a list. */
bool pipeline_change(Pipeline *pipeline, const char *word, Error *err);

/* `name` is that of a pass in the pipeline, "input" or "all". */
bool pipeline_dump_after(Pipeline *pipeline, const char *name, Error *err);

const Registration *registration_of(const Pass *pass);

void pipeline_take_out(Pipeline *pipeline, const Pass *pass);

/* NO_INDEX if it is not there. */
uint32_t pipeline_position(const Pipeline *pipeline, const Pass *pass);

/* Those that src/rewrite asks about. */
extern const Pass BIND_IMPORTS, INLINE_IMPORTS, INLINE_CALLS, INLINE_EXITS, ORDER_FUNCTIONS;
extern const Pass DIRECT_POINTERS, MERGE_FUNCTIONS, MERGE_COLD;

/* One that would lead past what a tool has inserted. */
extern const Pass SKIP_STUBS;

/* Those that want more of a training run than its edges. */
extern const Pass MOVES_TO_BRANCHES;
