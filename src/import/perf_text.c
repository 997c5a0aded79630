/* perf_text.c - reads the output of `perf script`. A sample is a line of fields, then perhaps a
 * line for each frame of its call chain, and then a line of branches. With no fields but the
 * address, only blank lines part one call chain from the next. */
#include <inttypes.h>

#include "import/chain_spacing.h"
#include "import/events.h"
#include "import/perf_places.h"

#define ADVICE                                                                                     \
    "import the perf.data itself, or the text of 'perf script --show-mmap-events "                 \
    "--show-task-events -F pid,tid,period,event,ip,dso,brstack'"

/* No program's code is loaded below this, so a smaller number is an offset in some file. */
enum { LOWEST_CODE_ADDRESS = 0x200000 };

typedef struct {
    uint64_t line; /* where it starts; 0 between samples */
    uint32_t process, depth;
    uint64_t period;
    bool has_fields, has_stray_end, has_chain, has_branches, is_skipped;
    bool may_be_title, has_adjacent_frames;
    Place frames[MAX_STACK_DEPTH];
} OpenSample;

/* Samples at one address, whose file a later line may yet place. */
typedef struct {
    Place place;
    uint32_t process;
    uint64_t count, weight;
} Waiting;

typedef struct {
    Importer *importer;
    Lines *lines;
    Places places;
    Events events;
    OpenSample sample;
    VEC(Waiting) waiting;
    IndexMap waiting_numbers;
    uint64_t samples, unplaced_samples, branches, unplaced_branches;
    uint64_t first_line, first_empty_line; /* of samples: with fields, and with no address */
    bool has_times, has_events;            /* as the first sample does */
    bool has_addresses, has_chains;
    uint64_t first_bare_line; /* of a call chain with no fields before it */
    uint64_t chain_spacing;   /* more blank lines than this end such a chain */
} PerfText;

static void put_off(PerfText *text, const OpenSample *sample)
{
    Arena *arena = &text->importer->arena;
    const Place *place = &sample->frames[0];
    uint64_t parts[] = {sample->process, place->binary->number, place->said.address};
    uint64_t key = hash_name((const char *)parts, sizeof parts);
    uint32_t number = map_get(&text->waiting_numbers, key);
    if (number == NO_INDEX) {
        map_put(arena, &text->waiting_numbers, key, number = text->waiting.count);
        vec_push(arena, &text->waiting, (Waiting){*place, sample->process, 0, 0});
    }
    text->waiting.items[number].count++;
    text->waiting.items[number].weight += sample->period;
}

static void count_waiting(PerfText *text)
{
    VEC_EACH (waiting, &text->waiting) {
        Stack stack = {0};
        Location location = places_locate(&text->places, waiting->process, &waiting->place);
        text->unplaced_samples += location.is_code ? 0 : waiting->count;
        stack_push(text->importer, &stack, location, false);
        stack_count(text->importer, &stack, waiting->weight);
    }
}

/* The first frame outside the kernel is where the program stood; the rest are return addresses. */
static bool count_stack(PerfText *text, OpenSample *sample, Error *err)
{
    Stack stack;
    bool is_first = true;
    stack.depth = 0;
    if (sample->has_chain)
        places_complete_frames(&text->places, sample->frames, sample->depth);
    for (const Place *frame = sample->frames; frame < sample->frames + sample->depth; frame++) {
        Location location = places_locate(&text->places, sample->process, frame);
        if (!location.is_code && sample->depth == 1 && frame->binary) {
            put_off(text, sample);
            return true;
        }
        if (!location.is_code && is_first && sample->has_chain &&
            frame->said.address >= PAGE_BYTES && frame->said.address < LOWEST_CODE_ADDRESS)
            return error_set(err, "this call chain has offsets, but not their files; " ADVICE);
        text->unplaced_samples += !location.is_code && !stack.depth;
        stack_push(text->importer, &stack, location, !is_first);
        is_first &= is_kernel_address(frame->said.address);
    }
    if (!stack.depth)
        stack_push(text->importer, &stack, (Location){0}, false);
    stack_count(text->importer, &stack, sample->period);
    return true;
}

static bool close_sample(PerfText *text, Error *err)
{
    OpenSample *sample = &text->sample;
    uint64_t line = sample->line;
    sample->line = 0;
    if (!line || sample->is_skipped)
        return true;
    if (!sample->depth && !text->first_empty_line)
        text->first_empty_line = line;
    text->has_addresses |= sample->depth > 0;
    text->samples++;
    bool ok =
        sample->depth || !sample->has_stray_end
            ? importer_admit(text->importer, sample->period, err) && count_stack(text, sample, err)
            : error_set(err, "is neither a sample with an address, nor an event of perf's");
    return ok || error_wrap(err, "line %" PRIu64, line);
}

static bool open_sample(PerfText *text, const PerfFields *fields, Error *err)
{
    OpenSample *sample = &text->sample;
    if (!close_sample(text, err))
        return false;
    sample->line = text->lines->number;
    sample->process = places_process(&text->places, fields);
    sample->period = fields->has_period ? fields->period : 1;
    sample->depth = 0;
    sample->has_stray_end = fields->has_stray_end;
    sample->may_be_title = fields->has_stray_end && !fields->has_task && !fields->has_time;
    sample->has_adjacent_frames = false;
    sample->has_fields = sample->has_chain = sample->has_branches = sample->is_skipped = false;
    return true;
}

static bool meet_bare_chain(PerfText *text, Error *err)
{
    text->first_bare_line = text->lines->number;
    if (text->first_line)
        return error_set(err, "this call chain has no fields before it, as in line %" PRIu64,
                         text->first_line) ||
               lines_blame(text->lines, err);
    return judge_chain_spacing(&text->places, text->lines, &text->chain_spacing, err);
}

/* A title above chains with no fields reads as a command, and would join them all. */
static bool find_sample_of_frame(PerfText *text, Error *err)
{
    OpenSample *sample = &text->sample;
    uint64_t gap = text->lines->blanks_before;
    if (!sample->line || sample->has_branches || (!sample->has_fields && gap > text->chain_spacing))
        return open_sample(text, &(PerfFields){0}, err);
    sample->has_adjacent_frames |= sample->has_chain && !gap;
    return !sample->may_be_title || !sample->has_adjacent_frames || gap < GAP_OF_PERF ||
           error_set(err, "line %" PRIu64 ": is above several call chains; start a title with #",
                     sample->line);
}

static bool read_frame(PerfText *text, char *line, Error *err)
{
    OpenSample *sample = &text->sample;
    PerfPlace said;
    if (!split_perf_frame(line, &said))
        return error_expected(err, "a frame of a call chain", past_blanks(line)) ||
               lines_blame(text->lines, err);
    if (!find_sample_of_frame(text, err))
        return false;
    if (!sample->has_chain)
        sample->depth = 0;
    sample->has_chain = text->has_chains = true;
    const PerfPlace *inner = sample->depth ? &sample->frames[sample->depth - 1].said : NULL;
    sample->depth -= inner && inner->is_inlined && inner->address == said.address;
    if (sample->depth < MAX_STACK_DEPTH && !sample->is_skipped)
        sample->frames[sample->depth++] = places_keep(&text->places, &said);
    return sample->has_fields || text->first_bare_line || meet_bare_chain(text, err);
}

/* The latest comes first, so the code from one's target ran up to the source of the one before. */
static bool read_branches(PerfText *text, char *rest, Error *err)
{
    OpenSample *sample = &text->sample;
    Location next_source = {0};
    sample->has_branches = true;
    /* The sample's own symbol may be the first to show where its file was loaded. */
    if (sample->depth && !sample->has_chain)
        places_locate(&text->places, sample->process, &sample->frames[0]);
    while (!sample->is_skipped && has_next_branch(rest)) {
        PerfPlace said_from, said_to;
        char *start = rest;
        if (!scan_branch(&rest, &said_from, &said_to))
            return error_expected(err, "a branch, as FROM/TO/FLAGS", past_blanks(start)) ||
                   lines_blame(text->lines, err);
        Place source = places_keep(&text->places, &said_from);
        Place target = places_keep(&text->places, &said_to);
        if (!sample->depth)
            sample->frames[sample->depth++] = target;
        Location from = places_locate(&text->places, sample->process, &source);
        Location to = places_locate(&text->places, sample->process, &target);
        collector_add_branch(&text->importer->collector, from, to, 1);
        collector_add_run(&text->importer->collector, to, next_source, 1);
        next_source = from;
        text->branches++;
        text->unplaced_branches += !from.is_code;
    }
    return true;
}

static bool check_fields(PerfText *text, const PerfFields *fields, Error *err)
{
    bool has_event = fields->event.start;
    if (text->first_bare_line)
        return error_set(err, "is no part of a call chain like that of line %" PRIu64,
                         text->first_bare_line);
    if (!text->first_line) {
        text->first_line = text->lines->number;
        text->has_times = fields->has_time;
        text->has_events = has_event;
    }
    if (fields->has_time != text->has_times || has_event != text->has_events)
        return error_set(err, "is not a sample with the fields of line %" PRIu64, text->first_line);
    return !has_event || events_meet(text->importer, &text->events, fields->event.start,
                                     fields->event.length, err);
}

static bool read_fields(PerfText *text, const PerfFields *fields, Error *err)
{
    OpenSample *sample = &text->sample;
    if (text->importer->ran_perf && !fields->event.start && !fields->branches)
        return error_set(err, SPLIT_NAME);
    if (!open_sample(text, fields, err))
        return false;
    bool is_only_branches =
        fields->branches && past_blanks(fields->branches) == past_blanks(text->lines->text);
    if ((text->first_line || !is_only_branches) && !check_fields(text, fields, err))
        return lines_blame(text->lines, err);
    sample->has_fields = true;
    sample->is_skipped = text->events.skips_latest;
    if (fields->place.has_address && !sample->is_skipped)
        sample->frames[sample->depth++] = places_keep(&text->places, &fields->place);
    return !fields->branches || read_branches(text, fields->branches, err);
}

/* An editor may have turned the tab in front of a frame into blanks. */
static bool is_frame(const PerfText *text, char *line)
{
    const OpenSample *sample = &text->sample;
    if (*line == '\t')
        return true;
    if (text->first_bare_line || (!text->first_line && text->lines->blanks_before))
        return is_indented_frame(line);
    return sample->line && sample->has_fields && !sample->has_branches &&
           (sample->has_chain || !sample->depth) && starts_with_address(line);
}

static bool read_line(PerfText *text, char *line, Error *err)
{
    const OpenSample *sample = &text->sample;
    if (is_frame(text, line))
        return read_frame(text, line, err);
    PerfFields fields = split_perf_line(line);
    if (fields.record)
        return close_sample(text, err) && (places_take_record(&text->places, fields.record, err) ||
                                           lines_blame(text->lines, err));
    bool goes_on = sample->line && !fields.place.has_address && !fields.has_time;
    if (goes_on && fields.branches && !sample->has_branches &&
        (sample->has_chain || is_source_line(line)))
        return read_branches(text, fields.branches, err);
    return (goes_on && !fields.branches && (is_source_line(line) || is_trailing_fields(line))) ||
           read_fields(text, &fields, err);
}

static void report_gaps(PerfText *text)
{
    Importer *importer = text->importer;
    if (text->places.lost)
        importer_notice(importer, "perf lost %" PRIu64 " records", text->places.lost);
    if (text->unplaced_samples || text->unplaced_branches)
        importer_notice(
            importer, "the text does not tell where %" PRIu64 " of %" PRIu64 " %s lie%s",
            text->unplaced_samples ? text->unplaced_samples : text->unplaced_branches,
            text->unplaced_samples ? text->samples : text->branches,
            text->unplaced_samples ? "samples" : "branches", importer->ran_perf ? "" : "; " ADVICE);
}

static bool read_all(PerfText *text, Error *err)
{
    while (lines_next(text->lines, err))
        if (!read_line(text, text->lines->text, err))
            return false;
    if (text->lines->failed || !close_sample(text, err) ||
        !events_check_choice(text->importer, &text->events, err))
        return false;
    /* perf prints a call chain that is empty as no lines at all. */
    if (text->first_empty_line && !text->has_chains)
        return error_set(err, "line %" PRIu64 ": this sample has no address%s",
                         text->first_empty_line, text->has_addresses ? "" : "; " ADVICE);
    count_waiting(text);
    tally_scale(&text->importer->collector.tally, text->samples);
    report_gaps(text);
    return true;
}

bool read_perf_text(Importer *importer, Lines *lines, Error *err)
{
    PerfText *text = arena_array(&importer->arena, PerfText, 1);
    text->importer = text->places.importer = importer;
    text->lines = lines;
    bool ok = read_all(text, err);
    places_free(&text->places);
    return ok;
}
