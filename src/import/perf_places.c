#include "import/perf_places.h"

#include <string.h>

#include "base/prefixes.h"

/* ANY_PROCESS has the mappings of all, for samples whose process is not known. Where two processes
 * have different code at an address, it has the file IN_DOUBT. */
#define ANY_PROCESS NO_INDEX
#define IN_DOUBT (NO_INDEX - 1)

/* Each change of a process's mappings takes time for all of them. */
enum { MAX_SHARED_MAPPINGS = 1024, MAX_MAPPINGS = 16384, MAX_INHERITED_MAPPINGS = 1 << 26 };
enum { OFFSET_BITS = 40 };

static const Location OUTSIDE = {.is_code = true}, UNKNOWN = {0};

void places_free(Places *places)
{
    arena_free(&places->spaces.arena);
}

/* As perf and the kernel name other memory, such as a JIT compiler's. */
static bool names_no_file(const char *path)
{
    static const char *const starts[] = {"//anon", "/memfd:", "/dev/zero", "/anon_hugepage",
                                         "/SYSV"};
    for (size_t i = 0; i < COUNT(starts); i++)
        if (starts_with(path, starts[i]))
            return true;
    return starts_with(path, "/tmp/perf-") && strstr(path, ".map");
}

/* NULL for a name that is no path, such as "[vdso]". */
static Binary *binary_of_path(Places *places, Slice path, Bytes build_id)
{
    static const char deleted[] = " (deleted)";
    if (*path.start != '/')
        return NULL;
    size_t kept = path.length - MIN(path.length, strlen(deleted));
    if (starts_with(path.start + kept, deleted))
        path.length = kept;
    Binary *binary = binary_named(places->importer, path.start, path.length, build_id);
    binary->was_sought = binary->was_sought || names_no_file(binary->path);
    return binary;
}

static bool is_same_code(const MappedCode *a, const MappedCode *b)
{
    return a->file == b->file && a->range.start - a->offset == b->range.start - b->offset;
}

static void add_mapping(Places *places, uint32_t process, MappedCode code)
{
    Spaces *spaces = &places->spaces;
    if (process != ANY_PROCESS)
        spaces_map(spaces, process, code);
    const uint64_t ends[] = {code.range.start, code.range.end - 1};
    for (size_t i = 0; i < COUNT(ends); i++) {
        const MappedCode *other = spaces_find(spaces, ANY_PROCESS, ends[i]);
        if (other && other->file != NO_INDEX && !is_same_code(other, &code))
            code.file = IN_DOUBT;
    }
    if (spaces_size(spaces, ANY_PROCESS) > MAX_SHARED_MAPPINGS)
        spaces_exec(spaces, ANY_PROCESS);
    spaces_map(spaces, ANY_PROCESS, code);
}

/* "PID" `between` "TID" */
static bool scan_ids(char **text, const char *between, uint32_t *process, uint32_t *thread)
{
    return scan_task(text, process) && scan_text(text, between) && scan_task(text, thread);
}

static bool scan_number(char **text, uint64_t *number)
{
    *text = past_blanks(*text);
    scan_text(text, "0x");
    return scan_hex(text, number);
}

/* PID/TID: [0xSTART(0xSIZE) @ 0xOFFSET DEVICE INODE GENERATION or <BUILD-ID>]: r-xp PATH */
static bool take_mapping(Places *places, char *text, Error *err)
{
    uint32_t process, thread;
    uint64_t start, size, offset;
    char *end = strstr(text, "]:");
    if (!end || !scan_ids(&text, "/", &process, &thread) || !scan_text(&text, ": [") ||
        !scan_number(&text, &start) || !scan_text(&text, "(") || !scan_number(&text, &size) ||
        !scan_text(&text, ") @") || !scan_number(&text, &offset) || start + size < start)
        return error_expected(err, "a mapping, as PID/TID: [START(SIZE) @ OFFSET ...]: MODE PATH",
                              text);
    Bytes build_id =
        scan_text(&text, " <") ? scan_build_id(&text, &places->importer->arena) : (Bytes){0};
    text = end + strlen("]:");
    const char *mode = take_word(&text), *path = past_blanks(text);
    if (!strchr(mode, 'x') || is_kernel_address(start) || !size)
        return true;
    if (spaces_size(&places->spaces, process) >= MAX_MAPPINGS)
        return error_set(err, "a process has %d mappings of code, which is the limit",
                         MAX_MAPPINGS);
    const Binary *binary = binary_of_path(places, (Slice){path, strlen(path)}, build_id);
    bool is_file = binary && (binary->file || !binary->was_sought);
    map_put(&places->importer->arena, &places->process_of_thread, thread, process);
    add_mapping(places, process,
                (MappedCode){{start, start + size}, offset, is_file ? binary->number : NO_INDEX});
    return true;
}

/* (PID:TID):(PARENT:TID) */
static bool take_fork(Places *places, char *text, Error *err)
{
    uint32_t child, thread, parent, parent_thread;
    if (!scan_ids(&text, ":", &child, &thread) || !scan_text(&text, "):(") ||
        !scan_ids(&text, ":", &parent, &parent_thread))
        return error_expected(err, "a fork, as (PID:TID):(PID:TID)", text);
    map_put(&places->importer->arena, &places->process_of_thread, thread, child);
    if (child == parent)
        return true;
    spaces_fork(&places->spaces, parent, child);
    places->inherited += spaces_size(&places->spaces, child);
    return places->inherited <= MAX_INHERITED_MAPPINGS ||
           error_set(err, "processes inherit more than %d mappings, which is the limit",
                     MAX_INHERITED_MAPPINGS);
}

/* COMMAND:PID/TID */
static bool take_exec(Places *places, char *text, Error *err)
{
    uint32_t process, thread;
    char *ids = strrchr(text, ':');
    if (!ids || !scan_text(&ids, ":") || !scan_ids(&ids, "/", &process, &thread))
        return places->importer->ran_perf
                   ? error_set(err, SPLIT_NAME)
                   : error_expected(err, "an exec, as COMMAND:PID/TID", text);
    spaces_exec(&places->spaces, process);
    return true;
}

bool places_take_record(Places *places, char *record, Error *err)
{
    uint64_t lost;
    if (scan_text(&record, "MMAP2") || scan_text(&record, "MMAP"))
        return take_mapping(places, past_blanks(record), err);
    if (scan_text(&record, "FORK("))
        return take_fork(places, record, err);
    if (scan_text(&record, "COMM exec:"))
        return take_exec(places, record, err);
    if (scan_text(&record, "LOST lost ") && scan_decimal(&record, &lost))
        places->lost += lost;
    return true;
}

uint32_t places_process(const Places *places, const PerfFields *fields)
{
    if (!fields->has_task || fields->process)
        return fields->has_task ? fields->process : ANY_PROCESS;
    uint32_t process = map_get(&places->process_of_thread, fields->thread);
    return process == NO_INDEX ? fields->thread : process;
}

Place places_keep(Places *places, const PerfPlace *said)
{
    Place place = {*said, NULL, is_kernel_address(said->address)};
    if (said->file.start && !place.is_outside) {
        place.binary = binary_of_path(places, said->file, (Bytes){0});
        place.is_outside = !place.binary;
    }
    place.said.file = (Slice){0};
    return place;
}

static bool has_own_symbol(const Place *place)
{
    return place->said.symbol && place->said.has_offset && !place->said.is_inlined;
}

/* A large program that is not position-independent has numbers that could be either. */
static void judge_frame_style(Places *places, const Place *frame)
{
    Binary *binary = frame->binary;
    if (binary && frame->said.has_file_offset) {
        places->frame_style = frame->said.file_offset == frame->said.address ? FRAMES_ARE_OFFSETS
                                                                             : FRAMES_ARE_ADDRESSES;
        return;
    }
    if (!binary || !binary_open(places->importer, binary))
        return;
    const Module *module = &binary->file->module;
    uint64_t address = frame->said.address;
    if (address >= module->file.size)
        places->frame_style = FRAMES_ARE_ADDRESSES;
    else if (module->position_independent || !binary_at_address(binary, address).file)
        places->frame_style = FRAMES_ARE_OFFSETS;
    else if (has_own_symbol(frame))
        places->frame_style =
            symbols_agree(&binary->symbols, frame->said.symbol, address - frame->said.offset)
                ? FRAMES_ARE_ADDRESSES
                : FRAMES_ARE_OFFSETS;
}

static bool starts_function(Places *places, Binary *binary, uint64_t offset)
{
    Location start = binary ? binary_at_offset(places->importer, binary, offset) : UNKNOWN;
    if (!start.file || module_function_at(&start.file->module, start.address))
        return start.file;
    Arena *scratch = &places->importer->collector.scratch;
    arena_reset(scratch);
    return frame_facts_at(&start.file->frames, start.address, scratch).function.start ==
           start.address;
}

/* The nearest frame's file that has a function where this one's starts. */
static Binary *find_file_of_inlined(Places *places, const Place *frames, uint32_t count,
                                    uint32_t own)
{
    uint64_t start = frames[own].said.address - frames[own].said.offset;
    const Binary *tried = NULL;
    for (uint32_t step = 2; step < 2 * count; step++) {
        uint32_t other = step % 2 ? own - step / 2 : own + step / 2;
        if (other >= count || !frames[other].binary || frames[other].binary == tried)
            continue;
        if (starts_function(places, frames[other].binary, start))
            return frames[other].binary;
        tried = frames[other].binary;
    }
    return NULL;
}

void places_complete_frames(Places *places, Place *frames, uint32_t count)
{
    for (uint32_t i = 0; i < count && places->frame_style == FRAMES_UNKNOWN; i++)
        judge_frame_style(places, &frames[i]);
    if (places->frame_style == FRAMES_ARE_ADDRESSES)
        return;
    for (uint32_t i = 0; i < count; i++) {
        Place *frame = &frames[i];
        if (frame->said.is_inlined && !frame->is_outside) {
            frame->binary = find_file_of_inlined(places, frames, count, i);
            frame->is_outside = !frame->binary;
        }
        if (frame->binary && !frame->said.has_file_offset) {
            frame->said.file_offset = frame->said.address;
            frame->said.has_file_offset = true;
        }
    }
}

static Location check_symbol(Places *places, Binary *binary, const Place *place, Location location)
{
    uint64_t key = (uint64_t)binary->number << OFFSET_BITS ^ location.address ^ place->said.symbol;
    if (!has_own_symbol(place) || !binary->file || binary->build_id.size ||
        map_get(&places->checked, key) != NO_INDEX)
        return location;
    map_put(&places->importer->arena, &places->checked, key, 0);
    if (symbols_agree(&binary->symbols, place->said.symbol, location.address - place->said.offset))
        binary->agreeing++;
    else if (symbols_first(&binary->symbols, place->said.symbol))
        binary->disagreeing++;
    return location;
}

static Location locate_offset(Places *places, Binary *binary, const Place *place, uint64_t offset)
{
    return check_symbol(places, binary, place, binary_at_offset(places->importer, binary, offset));
}

/* The only code of that name which has room for the offset, and lies right within its page. */
static Location locate_symbol(Binary *binary, const PerfPlace *said)
{
    Location found = UNKNOWN;
    for (const NamedCode *code = symbols_first(&binary->symbols, said->symbol); code;
         code = symbols_next(&binary->symbols, code)) {
        uint64_t address = code->address + said->offset;
        if ((code->size && said->offset >= code->size) ||
            (said->has_address && (said->address - address) % PAGE_BYTES))
            continue;
        if (found.file)
            return UNKNOWN;
        found = binary_at_address(binary, address);
    }
    return found;
}

static void learn_mappings(Places *places, uint32_t process, const Binary *binary, uint64_t bias)
{
    VEC_EACH (segment, &binary->file->module.loads) {
        uint64_t start = bias + segment->p_vaddr;
        if (segment->p_flags & PF_X && start < start + segment->p_filesz &&
            spaces_size(&places->spaces, process) < MAX_MAPPINGS)
            add_mapping(places, process,
                        (MappedCode){
                            {start, start + segment->p_filesz}, segment->p_offset, binary->number});
    }
}

/* The field brstackoff has offsets where an address is expected. The place's file is open. */
static Location locate_small_number(Places *places, const Place *place)
{
    return place->binary && place->said.address < place->binary->file->module.file.size
               ? locate_offset(places, place->binary, place, place->said.address)
               : UNKNOWN;
}

static Location locate_unmapped(Places *places, uint32_t process, const Place *place)
{
    const PerfPlace *said = &place->said;
    Binary *binary = place->binary ? place->binary : only_binary(places->importer);
    if (!binary || !binary_open(places->importer, binary))
        return binary ? OUTSIDE : UNKNOWN;
    if (said->has_address && !binary->file->module.position_independent) {
        Location location = binary_at_address(binary, said->address);
        return location.file ? check_symbol(places, binary, place, location)
                             : locate_small_number(places, place);
    }
    Location location = has_own_symbol(place) ? locate_symbol(binary, said) : UNKNOWN;
    if (location.file && said->has_address)
        learn_mappings(places, process, binary, said->address - location.address);
    if (location.file)
        return said->has_address ? check_symbol(places, binary, place, location) : location;
    if (!place->binary || !said->has_address)
        return UNKNOWN;
    location = locate_small_number(places, place);
    return location.is_code ? location : check_symbol(places, binary, place, UNKNOWN);
}

static const MappedCode *find_mapping(const Places *places, uint32_t process, const Place *place)
{
    const MappedCode *code = spaces_find(&places->spaces, process, place->said.address);
    if (!code || code->file == IN_DOUBT)
        return NULL;
    if (!place->binary || code->file == place->binary->number)
        return code;
    /* A path can have had several builds. */
    const Binary *mapped =
        code->file == NO_INDEX ? NULL : places->importer->binaries.items[code->file];
    return mapped && !strcmp(mapped->path, place->binary->path) ? code : NULL;
}

Location places_locate(Places *places, uint32_t process, const Place *place)
{
    const PerfPlace *said = &place->said;
    if (said->has_file_offset && place->binary)
        return locate_offset(places, place->binary, place, said->file_offset);
    if (place->is_outside || (!said->has_address && !said->symbol))
        return OUTSIDE;
    const MappedCode *code = said->has_address ? find_mapping(places, process, place) : NULL;
    if (!code && said->has_address)
        code = find_mapping(places, ANY_PROCESS, place);
    if (!code)
        return locate_unmapped(places, process, place);
    return code->file == NO_INDEX
               ? OUTSIDE
               : locate_offset(places, places->importer->binaries.items[code->file], place,
                               code->offset + (said->address - code->range.start));
}
