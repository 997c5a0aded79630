/* spans.c - the overlay says where each run of copied instructions came from, but not where the run
 * ends: jumps are written anew, no-ops are left out and padding is added. Decoding both sides in
 * step finds that out, at no cost to a module without debug information. */
#include "install/spans.h"

#include "code/shape_at.h"
#include "x86/encode.h"

static AddressRange *free_part(Moved *moved)
{
    return &moved->parts[moved->parts[PART_WARM].end ? PART_COLD : PART_WARM];
}

MovedVec list_moved(const Overlay *overlay, Arena *arena)
{
    MovedVec moved = {0};
    VEC_EACH (symbol, &overlay->symbols)
        if (symbol->origin && !symbol->is_cold)
            vec_push(arena, &moved,
                     (Moved){symbol->origin,
                             symbol->name,
                             {{symbol->address, symbol->address + symbol->size}}});
    vec_sort_by_address(&moved);
    VEC_EACH (symbol, &overlay->symbols) {
        uint32_t index = vec_count_below(&moved, symbol->origin);
        if (symbol->is_cold && index < moved.count && moved.items[index].entry == symbol->origin)
            *free_part(&moved.items[index]) =
                (AddressRange){symbol->address, symbol->address + symbol->size};
    }
    return moved;
}

typedef struct {
    const Module *module;
    const Overlay *overlay;
    Decoder *decoder;
    Arena *arena;
    AddressVec block_origins; /* of the whole function; sorted */
    SpanVec *spans;

    Origin run;
    uint64_t run_end;
    struct {
        uint64_t address, origin;
    } at;
    Span last; /* the run's latest instruction, which is not yet among the spans */
} Walk;

static uint64_t size_of(AddressRange range)
{
    return range.end - range.start;
}

static void add_span(Walk *walk, Span span)
{
    Span *before = walk->spans->count ? &vec_last(walk->spans) : NULL;
    if (!size_of(span.origin))
        return;
    if (before && size_of(span.copy) && before->origin.end == span.origin.start &&
        before->kind == RUN_COPIED && span.kind == RUN_COPIED &&
        size_of(before->origin) == size_of(before->copy)) {
        before->origin.end = span.origin.end;
        before->copy.end = span.copy.end;
        before->filler = span.filler;
    } else {
        vec_push(walk->arena, walk->spans, span);
    }
}

static void take(Walk *walk, uint64_t origin_size, uint64_t copy_size)
{
    add_span(walk, walk->last);
    AddressRange origin = {walk->at.origin, walk->at.origin + origin_size};
    AddressRange copy = {walk->at.address, walk->at.address + copy_size};
    walk->at.origin = origin.end;
    walk->at.address = copy.end;
    walk->last = (Span){origin, copy, copy.end, RUN_COPIED, false};
}

static bool is_jump(const Shape *shape)
{
    return shape_is_direct_transfer(shape) && shape->flow != FLOW_CALL;
}

static bool does_nothing(const Shape *shape)
{
    return shape->operation == OP_NOP || shape->operation == OP_END_BRANCH;
}

static bool is_in_another_run(const Walk *walk, uint64_t origin)
{
    return origin != walk->run.origin && addresses_contain(&walk->block_origins, origin);
}

/* A line may consist of no-ops or a jump that the copy does without. Padding after the run runs
 * just as often, and so does its last instruction; the next run may not. */
static void place_left_out(Walk *walk)
{
    bool is_early = walk->at.address == walk->run_end;
    Span host = walk->last;
    if (is_early && size_of(host.copy)) {
        walk->last = (Span){0};
        walk->at.address = host.copy.start;
    }
    for (bool goes_on = true; goes_on && !is_in_another_run(walk, walk->at.origin);) {
        const Shape *shape = shape_at(walk->module, walk->decoder, walk->at.origin);
        if (!shape || (shape->operation != OP_NOP && shape->flow != FLOW_JUMP))
            break;
        take(walk, shape->length, 0);
        walk->last.is_early = is_early;
        goes_on = shape->flow != FLOW_JUMP;
    }
    if (is_early && size_of(host.copy)) {
        add_span(walk, walk->last);
        walk->last = host;
    }
}

/* Returns whether control may go on from the last instruction taken to what followed it. */
static bool take_instructions(Walk *walk)
{
    const PlacedBytes *text = &walk->overlay->text;
    while (walk->at.address < walk->run_end) {
        const Shape *copy =
            decode(walk->decoder, text->bytes.data + (walk->at.address - text->address),
                   walk->run_end - walk->at.address);
        const Shape *original = shape_at(walk->module, walk->decoder, walk->at.origin);
        if (!copy || !original)
            return false;
        if (copy->operation == OP_NOP && !addresses_contain(&walk->module->probes, walk->at.origin))
            return true;
        if (does_nothing(original) && copy->operation != original->operation) {
            if (is_in_another_run(walk, walk->at.origin))
                return false;
            take(walk, original->length, 0);
            continue;
        }
        if (is_jump(copy) && (!is_jump(original) || is_in_another_run(walk, walk->at.origin)))
            return false;
        take(walk, original->length, copy->length);
        if (is_jump(copy) || shape_is_terminator(copy) || copy->length != original->length)
            return false;
    }
    return true;
}

/* Takes what has been removed in front of `origin`, whose lines start where the copy goes on. */
static void take_removed(Walk *walk, uint64_t origin)
{
    while (walk->at.origin < origin) {
        const Shape *shape = shape_at(walk->module, walk->decoder, walk->at.origin);
        if (!shape || shape->flow != FLOW_NEXT)
            break;
        take(walk, shape->length, 0);
    }
}

/* The whole run stands for one instruction. */
static void take_whole(Walk *walk, RunKind kind)
{
    const Shape *shape = shape_at(walk->module, walk->decoder, walk->run.origin);
    bool replaces = kind != RUN_ADDED && shape;
    walk->at.origin = walk->run.origin;
    if (replaces || walk->run.address < walk->run_end)
        take(walk, replaces ? shape->length : 1, walk->run_end - walk->run.address);
    else
        return;
    walk->last.kind = (uint8_t)kind;
    walk->at.origin = replaces ? walk->at.origin : walk->run.origin;
    const PlacedBytes *text = &walk->overlay->text;
    Bytes code = {text->bytes.data + (walk->run.address - text->address),
                  walk->run_end - walk->run.address};
    const Shape *first = kind == RUN_REPLACED ? decode(walk->decoder, code.data, code.size) : NULL;
    walk->last.filler = first ? walk->run.address + first->length : walk->last.filler;
}

/* Added jumps and padding count as part of the instruction before them. */
static void walk_run(Walk *walk, Origin run, uint64_t end)
{
    walk->run = run;
    walk->run_end = end;
    walk->last = (Span){0};
    walk->at.address = run.address;
    if (!run.starts_block)
        take_removed(walk, run.origin);
    walk->at.origin = run.origin;
    if (run.kind != RUN_COPIED)
        take_whole(walk, run.kind);
    else if (take_instructions(walk))
        place_left_out(walk);
    if (run.address < end && walk->at.address == run.address && !size_of(walk->last.origin))
        take_whole(walk, RUN_ADDED);
    add_span(walk, walk->last);
    if (run.address < end && walk->spans->count)
        vec_last(walk->spans).copy.end = end;
}

static void walk_part(Walk *walk, AddressRange part)
{
    const Origin *runs = walk->overlay->origins.items;
    uint32_t end = vec_count_below(&walk->overlay->origins, part.end);
    for (uint32_t i = vec_count_below(&walk->overlay->origins, part.start); i < end; i++)
        walk_run(walk, runs[i], i + 1 < end ? runs[i + 1].address : part.end);
}

static int compare_spans(const void *a, const void *b)
{
    int order = compare_leading_address(a, b);
    return order ? order
                 : compare_numbers(((const Span *)a)->copy.start, ((const Span *)b)->copy.start);
}

static void sort_by_origin(Spans *spans, Arena *arena)
{
    uint64_t reach = 0;
    vec_sort(&spans->by_origin, compare_spans);
    VEC_EACH (span, &spans->by_origin) {
        spans->has_repeats |= span->origin.start < reach;
        reach = MAX(reach, span->origin.end);
        vec_push(arena, &spans->reach, reach);
    }
}

Spans find_spans(const Module *module, const Overlay *overlay, const Moved *moved, Decoder *decoder,
                 Arena *arena)
{
    Spans spans = {0};
    Walk walk = {.module = module, .overlay = overlay, .decoder = decoder, .arena = arena};
    for (const AddressRange *part = moved->parts; part < moved->parts + CODE_PART_COUNT; part++)
        for (uint32_t i = vec_count_below(&overlay->origins, part->start);
             i < overlay->origins.count && overlay->origins.items[i].address < part->end; i++) {
            spans.unsure = overlay->origins.items[i].unsure;
            if (overlay->origins.items[i].starts_block)
                vec_push(arena, &walk.block_origins, overlay->origins.items[i].origin);
        }
    addresses_sort_unique(&walk.block_origins);

    for (PartKind part = PART_HOT; part < CODE_PART_COUNT; part++) {
        walk.spans = &spans.parts[part];
        walk_part(&walk, moved->parts[part]);
        VEC_EACH (span, walk.spans) {
            if (size_of(span->copy))
                vec_push(arena, &spans.by_origin, *span);
            else
                vec_push(arena, &spans.left_out, span->origin.start);
        }
    }
    addresses_sort_unique(&spans.left_out);
    sort_by_origin(&spans, arena);
    return spans;
}

/* The first span that may hold the address or lie behind it. */
static const Span *first_reaching(const Spans *spans, uint64_t origin)
{
    return spans->by_origin.items + vec_count_below(&spans->reach, origin + 1);
}

static bool starts_before(const Spans *spans, const Span *span, uint64_t origin)
{
    return span < spans->by_origin.items + spans->by_origin.count && span->origin.start < origin;
}

void copies_of_range(Spans *spans, AddressRange origin, bool of_values, RangeVec *copies,
                     Arena *arena)
{
    for (const Span *span = first_reaching(spans, origin.start);
         starts_before(spans, span, origin.end); span++) {
        AddressRange copy = {span_translate(span, origin.start), span_translate(span, origin.end)};
        if (of_values && origin.end <= span->origin.end)
            copy.end = MIN(copy.end, span->filler);
        spans->visits++;
        if (copy.start < copy.end)
            vec_push(arena, copies, copy);
    }
}

uint64_t copy_of_address(const Spans *spans, uint64_t origin)
{
    uint64_t copy = 0;
    for (const Span *span = first_reaching(spans, origin);
         starts_before(spans, span, origin + (copy ? 1 : MAX_INSTRUCTION_BYTES + 1)); span++)
        if (span->kind != RUN_ADDED && span->origin.end > origin)
            copy = MIN(copy ? copy : UINT64_MAX, span_translate(span, origin));
    return copy;
}

bool spans_hold(const Spans *spans, uint64_t origin)
{
    return starts_before(spans, first_reaching(spans, origin), origin + 1) ||
           addresses_contain(&spans->left_out, origin);
}

void join_ranges(RangeVec *ranges)
{
    vec_sort_by_address(ranges);
    uint32_t kept = 0;
    VEC_EACH (range, ranges) {
        if (kept && range->start <= ranges->items[kept - 1].end)
            ranges->items[kept - 1].end = MAX(ranges->items[kept - 1].end, range->end);
        else
            ranges->items[kept++] = *range;
    }
    ranges->count = kept;
}
