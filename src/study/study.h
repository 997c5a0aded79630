/* study.h - a profile together with the binaries and the debug information that it speaks of, for
 * reports and exports. Each of those is looked for when it is first asked for. What cannot be had
 * is NULL, after one notice. Modules go by their number in the profile. */
#pragma once

#include "debug/source_map.h"
#include "study/source_sum.h"

typedef struct StudiedModule StudiedModule;

typedef struct {
    Profile profile;
    Search search;
    void (*notify)(const char *line);
    StudiedModule *modules;
    SourceSum source;    /* what `hone cc` counted */
    const char *refusal; /* the last notice about one of `search.binaries` */
    Arena arena;
} Study;

typedef enum { CODE_THAT_RAN, ALL_CODE } Extent;

/* Reads the profile. Functions with no name get one where the binary or its debug file suggests
 * it. That brings no notice, but one of `search.binaries` that matches no module does. */
bool study_open(Study *study, const char *path, Search search, void (*notify)(const char *line),
                Error *err);
void study_close(Study *study);

/* Whether this is the best of its file's modes, which is the one that an export takes. */
bool study_is_best(const Study *study, uint32_t module);

/* The function's name if it is a real symbol; NULL if it has none, or one that hone made up. */
const char *study_symbol(const Study *study, uint32_t module, const ProfileFunction *function);

const Module *study_binary(Study *study, uint32_t module);

/* Only the first call for a module has a say in the extent. */
const SourceMap *study_source(Study *study, uint32_t module, Extent extent);

/* The module with graphs: itself in `exact` and `cover`, else with counts that are inferred so that
 * they add up (rewrite/inferred.h). With ALL_CODE, functions that were measured and never ran have
 * graphs too, if they have source lines. Bursts stay as they are if the binary is gone. */
const ProfileModule *study_graphs(Study *study, uint32_t module, Extent extent);

/* A notice of something that this module lacks. */
void study_tell_of_lack(Study *study, uint32_t module, const char *message);

/* Why something that was asked for could not be had for this module, or NULL. */
const char *study_lack(const Study *study, uint32_t module);
