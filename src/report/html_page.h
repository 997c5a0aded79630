/* html_page.h - all that goes into the page. It is gathered first. Then each chunk
 * is written from it, on any thread; the columns that a writer names are the fields that page/
 * reads. */
#pragma once

#include "base/parallel.h"
#include "debug/source_text.h"
#include "report/call_edges.h"
#include "report/html.h"
#include "report/html_chunks.h"
#include "report/html_layout.h"
#include "report/selection.h"
#include "study/line_counts.h"
#include "study/listing.h"

/* For the whole page, and spent on the hottest first. */
enum { MAX_PAGE_INSTRUCTIONS = 300000, MAX_PAGE_SOURCE_BYTES = 16 << 20 };

typedef struct {
    const ProfileFunction *recorded; /* or else the same as `drawn` */
    const ProfileFunction *drawn;    /* with its graph, if it has one */
    uint64_t inclusive;              /* samples */
    Covered blocks;
    bool has_run, has_code;
} PageFunction;

typedef struct {
    const LineCount *counts; /* `lines.all` of them */
    Covered lines;
    uint64_t cost;
    SourceText text; /* `path` is NULL without it */
} PageFile;

typedef struct {
    uint32_t id; /* its number in the profile */
    const ProfileModule *recorded;
    uint64_t mode_cost; /* of all the modules in its mode */
    Lister lister;
    Namer namers[MAX_WORKERS];
    VEC(PageFunction) functions;
    VEC(PageFile) files; /* alongside the SourceMap's */
    Covered function_coverage, bytes, blocks, branches, lines;
    uint32_t left_in_place;
    LayoutInput layout_input;
    Layout layout;
} PageModule;

typedef struct {
    Study *study;
    const PageOptions *options;
    OptimizedFile optimized;
    Selection selection;
    Stacks stacks;
    CallEdges sampled_calls;
    VEC(PageModule) modules;   /* those selected, the costliest first */
    SourceText *counted_texts; /* alongside the files of the selection's coverage */
    Buffer analyses;           /* as elements */
    Arena arena, layout_arena;
} Page;

/* It has to be closed even after a failure. */
bool page_gather(Page *page, Study *study, const PageOptions *options, Error *err);
void page_close(Page *page);

/* What one chunk is about, and what its writer may change. */
typedef struct {
    const Page *page;
    const PageModule *module; /* or NULL */
    uint32_t index;           /* of a function or a file in it */
    Namer *namer;
    Arena *scratch;
} Subject;

typedef void ChunkWriter(Chunk *chunk, const Subject *subject);

/* html_lists.c */
ChunkWriter put_summary, put_functions_that_ran, put_other_functions, put_calls, put_files;

/* html_code.c */
ChunkWriter put_code, put_source;

/* html_source.c */
ChunkWriter put_counted_lists, put_counted_file;

/* html_stacks.c */
ChunkWriter put_stacks;
