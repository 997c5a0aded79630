/* perf_places.h - finds where in which file an address of perf's lies. Mapping events tell best.
 * Without them, a symbol with its offset shows where its file was loaded, and a file that is not
 * position-independent needs neither. */
#pragma once

#include "import/importer.h"
#include "import/perf_fields.h"

/* perf prints names raw, so that is the only way for its own lines to be malformed. */
#define SPLIT_NAME                                                                                 \
    "a path or a thread's name holds a newline, which perf prints raw; rename it and record "      \
    "again, or use 'hone record --mode sample'"

/* A place that no longer points into its line. */
typedef struct {
    PerfPlace said;
    Binary *binary;  /* NULL if perf named none */
    bool is_outside; /* in the kernel, or in code that is no file's */
} Place;

/* Ready once `importer` is set and the rest is zero. */
typedef struct {
    Importer *importer;
    Spaces spaces; /* its files are numbers of binaries */
    IndexMap process_of_thread;
    IndexMap checked;   /* addresses whose symbols have been compared */
    uint64_t inherited; /* mappings, by all processes */
    uint64_t lost;      /* records */
    enum { FRAMES_UNKNOWN, FRAMES_ARE_OFFSETS, FRAMES_ARE_ADDRESSES } frame_style;
} Places;

void places_free(Places *places);

/* `record` is what follows "PERF_RECORD_". */
bool places_take_record(Places *places, char *record, Error *err);

/* The number that stands for the process of a sample. */
uint32_t places_process(const Places *places, const PerfFields *fields);

Place places_keep(Places *places, const PerfPlace *said);

/* Some versions of perf print a call chain's addresses, and others file offsets. This finds out
 * which, marks the offsets, and finds the files that perf leaves out for inlined functions. */
void places_complete_frames(Places *places, Place *frames, uint32_t count);

/* The location `is_code` unless the text says too little, so far, to tell where it is. */
Location places_locate(Places *places, uint32_t process, const Place *place);

static inline bool is_kernel_address(uint64_t address)
{
    return address >> 63;
}
