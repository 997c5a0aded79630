/* pipelines.h - what is done to a lifted function, for each purpose. */
#pragma once

#include "code/function.h"
#include "passes/evidence.h"
#include "passes/manager.h"
#include "passes/marks.h"
#include "passes/wishes.h"
#include "profile/profile.h"

typedef struct {
    ProfileMode mode;    /* not PROFILE_SAMPLE */
    bool paths, moves;   /* not with `checks_threads`; moves only with PROFILE_EXACT */
    bool checks_threads; /* in a file; in a followed process, hone sets up each thread */
    bool is_version;     /* see loop_transfers.h */
} CountingOptions;

/* Fills in the graph and counters of `description`. `reasons` has, for each region, why it stays in
 * place as far as that is known. */
Reason instrument_function(Function *function, CountingOptions options, const uint8_t *reasons,
                           ProfileFunction *description);

ModuleView module_view(const ProfileModule *module);

/* For every mode but PROFILE_SAMPLE. Only a version has a `wish`. */
Reason optimize_function(PassManager *manager, Function *function, const ProfileFunction *profile,
                         const Wish *wish);

/* Fills in the graph and the inferred counts of `description`, in the function's arena. */
Reason optimize_sampled_function(PassManager *manager, Function *function, const Evidence *evidence,
                                 ProfileFunction *description);

/* Every run of the function stays in the copy. Its blocks keep their order unless there is a
 * `profile`, which is as for optimize_function. */
Reason convert_function_marks(Function *function, const MarkVariables *variables,
                              const MarkAccesses *accesses, const ProfileModule *module,
                              const ProfileFunction *profile);
