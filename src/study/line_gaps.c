/* line_gaps.c - where paths join, the compiler may give each its own copy of the lines that follow,
 * and then fold the copy that ran to nothing:
 *
 *     if (rare)
 *         name = find();
 *     if (name)               only the path through find() still has this test
 *         fail(name);
 *
 * The machine code is then the same as if the test had been nested, so only the source can tell. A
 * line was passed by only if its block was never entered, or was left early. The machine code must
 * agree: calls are seldom split or moved, so one vouches for its own line and the plain lines that
 * lead up to it, and a branch before the gap that never went one way vouches for plain code. */
#include "study/line_gaps.h"

/* A line of the text, between those that ran. */
typedef struct {
    LineShape shape;
    Verdict *verdict;   /* NULL if it has no code */
    bool is_followed;   /* a later line of its block ran */
    bool leads_to_call; /* a later line of its block has a call, with no branch or exit between */
} GapLine;

typedef VEC(GapLine) GapLines;

static GapLines read_gap(Gap gap, const Outline *outline, Arena *arena)
{
    GapLines lines = {0};
    uint32_t last = gap.after ? gap.after->line.line - 1 : gap.end[-1].line.line;
    Verdict *next = gap.first;
    for (uint32_t number = gap.before->line.line + 1; number <= last; number++) {
        GapLine line = {.shape = outline->items[number - 1]};
        if (next < gap.end && next->line.line == number)
            line.verdict = next++;
        if (line.verdict || !line.shape.is_filler)
            vec_push(arena, &lines, line);
    }
    return lines;
}

static void look_ahead(GapLines *lines, uint32_t after_depth)
{
    uint32_t lowest = after_depth, call_depth = 0;
    for (uint32_t i = lines->count; i-- > 0;) {
        GapLine *line = &lines->items[i];
        uint8_t traits = line->verdict ? line->verdict->traits : 0;
        line->is_followed = lowest >= line->shape.depth;
        bool leaves = line->shape.leaves != NO_DEPTH;
        line->leads_to_call = call_depth >= line->shape.depth && !leaves;
        lowest = MIN(lowest, line->shape.breaks_in);
        if (traits & LINE_CALLS)
            call_depth = line->shape.breaks_in;
        else if (traits & LINE_BRANCHES || leaves)
            call_depth = 0;
        call_depth = MIN(call_depth, line->shape.breaks_in);
    }
}

/* A test may have been decided at compile time for the path that ran, so only the branch that it is
 * nested in vouches for it. */
static bool is_vouched_for(const GapLine *line, bool is_guarded, bool is_nested)
{
    uint8_t traits = line->verdict->traits;
    bool has_lost_test = line->shape.tests && !(traits & LINE_BRANCHES);
    if (line->shape.is_fragment || has_lost_test)
        return false;
    if (traits & LINE_CALLS)
        return true;
    if (traits & LINE_BRANCHES)
        return is_guarded && is_nested;
    return line->leads_to_call || (is_guarded && traits & LINE_HAS_CODE);
}

/* Once a line is sure, so is the rest of its block. */
static void judge(const GapLines *lines, Gap gap, LineShape before)
{
    uint32_t lowest = NO_DEPTH, left = before.leaves, sure_depth = NO_DEPTH;
    VEC_EACH (line, lines) {
        uint32_t depth = line->shape.depth;
        lowest = MIN(lowest, line->shape.breaks_in);
        sure_depth = line->shape.breaks_in < sure_depth ? NO_DEPTH : sure_depth;
        if (line->verdict && sure_depth == NO_DEPTH) {
            bool was_entered = MIN(lowest, before.depth) >= depth;
            bool is_guarded =
                gap.before->traits & LINE_GUARDS && (!was_entered || line->verdict == gap.first);
            line->verdict->is_unsure |= line->is_followed || (was_entered && left > depth) ||
                                        !is_vouched_for(line, is_guarded, lowest > before.depth);
            sure_depth = line->verdict->is_unsure ? NO_DEPTH : depth;
        }
        if (sure_depth == NO_DEPTH)
            left = MIN(left, line->shape.leaves);
    }
}

void doubt_gap(Gap gap, const Outline *outline, Arena *scratch)
{
    if (!gap.before || (gap.after ? gap.after : gap.end - 1)->line.line > outline->count) {
        for (Verdict *line = gap.first; line < gap.end; line++)
            line->is_unsure |= !gap.before || !(line->traits & LINE_CALLS);
        return;
    }
    GapLines lines = read_gap(gap, outline, scratch);
    look_ahead(&lines, gap.after ? outline->items[gap.after->line.line - 1].breaks_in : 0);
    judge(&lines, gap, outline->items[gap.before->line.line - 1]);
}
