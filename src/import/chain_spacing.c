/* chain_spacing.c - perf puts no blank line inside a chain and two between chains. For any other
 * gap the code decides: a chain goes on with a return address, and seldom starts with one. */
#include "import/chain_spacing.h"

#include "code/shape_at.h"
#include "x86/decode.h"

enum { MAX_GAP = 64, MAX_CALL_BYTES = 8, MIN_RETURNS_FOR_EACH_OTHER = 4 };

/* Of the frames that come after some number of blank lines. */
typedef struct {
    uint32_t frames, returns, others;
} Gap;

typedef struct {
    Places *places;
    Decoder decoder;
    Gap gaps[MAX_GAP + 1];
} Survey;

/* When perf unwinds a stack itself, it prints the call's last byte instead. */
static bool is_return_address(Decoder *decoder, Location location)
{
    for (uint32_t back = 1; back <= MAX_CALL_BYTES; back++) {
        const Shape *shape = shape_at(&location.file->module, decoder, location.address - back);
        if (shape && shape_is_call(shape) && shape->length - back <= 1)
            return true;
    }
    return false;
}

static void weigh_frame(Survey *survey, Gap *gap, const PerfPlace *said)
{
    Place frame = places_keep(survey->places, said);
    places_complete_frames(survey->places, &frame, 1);
    Location location = places_locate(survey->places, NO_INDEX, &frame);
    if (location.file)
        ++*(is_return_address(&survey->decoder, location) ? &gap->returns : &gap->others);
}

/* No return address follows the kernel's last frame, or an inlined function's. */
static void survey_frames(Survey *survey, Lines *ahead)
{
    PerfPlace inner = {.has_address = true}, said;
    Error ignored;
    for (; lines_next(ahead, &ignored); inner = said) {
        if (!is_indented_frame(ahead->text) || !split_perf_frame(ahead->text, &said)) {
            said = is_source_line(ahead->text) ? inner : (PerfPlace){0};
        } else if (inner.has_address) {
            Gap *gap = &survey->gaps[MIN(ahead->blanks_before, MAX_GAP)];
            gap->frames++;
            if (ahead->blanks_before && !inner.is_inlined && !is_kernel_address(inner.address))
                weigh_frame(survey, gap, &said);
        }
    }
}

static uint64_t widest_inner_gap(const Gap *gaps)
{
    uint32_t limit = gaps[0].frames ? GAP_OF_PERF : MAX_GAP, widest = 0;
    bool has_wide_gaps = false;
    for (uint32_t size = GAP_OF_PERF; size <= MAX_GAP; size++)
        has_wide_gaps |= gaps[size].frames > 0;
    for (uint32_t size = 1; size < limit; size++) {
        const Gap *gap = &gaps[size];
        if (gap->returns || gap->others ? gap->returns > MIN_RETURNS_FOR_EACH_OTHER * gap->others
                                        : size < GAP_OF_PERF && (has_wide_gaps || !gap->frames))
            widest = size;
        else if (gap->frames)
            break;
    }
    return widest;
}

bool judge_chain_spacing(Places *places, Lines *lines, uint64_t *widest, Error *err)
{
    Survey survey = {.places = places};
    Lines ahead;
    if (!lines_look_ahead(lines, &ahead, err))
        return false;
    survey_frames(&survey, &ahead);
    *widest = widest_inner_gap(survey.gaps);
    lines_close(&ahead);
    decoder_free(&survey.decoder);
    return true;
}
