/* sample_files.h - the files that sampled processes have mapped. Each is read when a sample first
 * needs it. */
#pragma once

#include <sys/stat.h>

#include "base/map.h"
#include "live/cache.h"
#include "live/sample_frames.h"
#include "live/sample_origins.h"

typedef struct {
    const char *path;   /* as the process knows it */
    const char *source; /* how hone reaches it; NULL if it cannot */
    struct stat status;
    bool was_opened, is_usable;

    Module module;
    FrameFinder frames;
    Translator translator;
    uint8_t identity[MODULE_IDENTITY_BYTES]; /* of the original, as is the build id */
    Bytes build_id;
} SampledFile;

typedef struct {
    VEC(SampledFile *) files;
    IndexMap latest; /* by a hash of the path and the inode */
    void (*notify)(const char *line);
    Cache *cache;
    Decoder decoder;
    Arena arena;
} SampledFiles;

/* The file's number, or NO_INDEX for memory that is no file's. */
uint32_t files_note(SampledFiles *files, uint32_t process, const CodeMapping *mapping);

/* The same for a file that lies at `path` now. */
uint32_t files_add(SampledFiles *files, const char *path);

/* Reads the file, which must not have been opened yet. A failure brings no notice. */
bool files_read(SampledFiles *files, uint32_t number, Error *err);

/* NULL, with one notice, for a file that is gone or is no module. */
SampledFile *files_open(SampledFiles *files, uint32_t number);

void files_free(SampledFiles *files);
