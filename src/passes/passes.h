/* passes.h - the passes that pipelines.c runs in order, one to a file. registry.h has those that a
 * user can choose. */
#pragma once

#include "code/function.h"
#include "flow/inference.h"
#include "passes/evidence.h"
#include "passes/pass.h"

/* Its address, size, hash and name. */
ProfileFunction describe_entry(const Program *program, const Region *entry, Decoder *decoder);

/* The function as a profile holds it, with the same block and edge numbers, and no counts. */
void describe_function(const Function *function, ProfileFunction *description);

/* Adds to that the counts that the function has now. */
void describe_counts(const Function *function, ProfileFunction *description);

/* Sets the counts of blocks and edges: from the graph's shape, or from a profile of the same code.
 */
void estimate_counts(Function *function);
void apply_profile(Function *function, const ProfileFunction *profile);

/* Tells indirect calls and tail calls where they went. The profile has to outlive the function. */
void attach_targets(Function *function, const ProfileFunction *profile);

/* Each sets counts that add up: from what was seen of each block and edge, or from a sparse
 * profile. */
void infer_counts(Function *function, const Observation *blocks, const Observation *edges);
void even_out_counts(Function *function); /* which are what was seen */
void apply_bursts(Function *function, const ProfileFunction *profile);
void apply_samples(Function *function, const Evidence *evidence);

/* The same from an earlier build. `old_ids` has, for each block, the one that it was, or NO_INDEX.
 */
void apply_matches(Function *function, const ProfileFunction *old, const uint32_t *old_ids);
void scale_to_calls(Function *function, uint64_t calls); /* after estimate_counts */

/* After apply_samples and describe_function: adds the counts, the targets and the sample count. */
void describe_samples(const Function *function, const Evidence *evidence,
                      ProfileFunction *description);

/* Makes jumps through tables read the copy's own. */
Reason redirect_tables(Function *function);
Reason redirect_tables_from(Function *function, uint32_t first_dispatch);

/* Other indirect jumps within the function yield addresses in the original. They can look up the
 * copy of their target, which always stays in the copy, or go to the original and be sent back from
 * there, which is much quicker but needs room for a patch. */
void look_up_labels(Function *function);
void patch_labels(Function *function);

/* Adds counters, and notes them in `description`. */
void count_edges(Function *function, ProfileFunction *description);
void count_directly(Function *function, ProfileMode mode, ProfileFunction *description);
void count_paths(Function *function, ProfileFunction *description); /* after either of those */
void count_moves(Function *function, ProfileFunction *description); /* after count_edges */
void record_targets(Function *function, const ProfileFunction *description);

/* Lets the runtime see a new thread or process before it counts. `reasons` has, for each region,
 * why it stays in place. */
void check_threads(Function *function, const uint8_t *reasons);
bool may_change_threads(const Function *function,
                        const uint8_t *reasons); /* so it would check inside */

/* Before any other change, for a copy that a live process will enter and leave. */
void mark_transfers(Function *function, bool gates);

/* After every other change, for any copy in a process. With `has_exits`, a thread can leave the
 * copy when a site's routine returns. */
void follow_sites(Function *function, bool has_exits);

/* Layout, which is also for code that is not otherwise changed. */
void skip_jumps(PassRun *run);
void order_blocks_by_mode(PassRun *run);
void align_loops(PassRun *run);

void order_hot_blocks(Function *function);
void order_sampled_blocks(Function *function);
void split_unused_blocks(Function *function);
