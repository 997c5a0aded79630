/* annotation_text.c - an annotated function for people. A line of the disassembly has a margin for
 * the count; what is said of the code, and its source, comes after a semicolon. */
#include <inttypes.h>

#include "report/annotation.h"
#include "report/facts.h"
#include "report/names.h"
#include "report/numbers.h"
#include "report/places.h"

enum { INSTRUCTION_WIDTH = 40, MIN_COUNT_WIDTH = 7 };

typedef struct {
    Annotation *annotation;
    const Listing *listing;
    ProfileMode mode;
    int margin;
    const SourceRow *shown; /* the position that was last printed */
    uint32_t *jumps_to;     /* for each dispatch block, until it has been printed */
    Arena *arena;
    FILE *out;
} Printer;

static const char *estimate_mark(const Printer *printer)
{
    return counts_are_estimates(printer->mode) ? "~" : "";
}

static const char *count_text(const Printer *printer, uint64_t count)
{
    if (printer->mode == PROFILE_COVER)
        return count ? "ran" : "never";
    return arena_printf(printer->arena, "%s%s", estimate_mark(printer),
                        grouped(printer->arena, count));
}

/* "25.00% (1,000)". The size of a count that comes from samples means nothing. */
static const char *part_text(const Printer *printer, double probability, uint64_t count)
{
    if (probability < 0 || printer->mode == PROFILE_COVER)
        return count_text(printer, count);
    const char *share =
        arena_printf(printer->arena, "%s%.2f%%", estimate_mark(printer), 100 * probability);
    if (printer->mode == PROFILE_SAMPLE)
        return share;
    return arena_printf(printer->arena, "%s (%s)", share, count_text(printer, count));
}

static void print_head(const Printer *printer)
{
    const ProfileModule *module = printer->annotation->module;
    const ProfileFunction *function = printer->listing->function;
    Arena *arena = printer->arena;
    fprintf(printer->out, "%s\n  0x%" PRIx64 " in %s, %s\n",
            display_name(arena, function->name, function->address), function->address,
            display_text(arena, module->path), counted(arena, function->size, "byte"));
    if (function->reason && printer->mode != PROFILE_SAMPLE) {
        fprintf(printer->out, "  Not measured (%s): the function %s.\n",
                display_text(arena, function->reason), explain_reason(function->reason));
        return;
    }
    uint64_t cost = printer->listing->cost;
    fprintf(printer->out, "  %s%s, %.2f%% of the module", printer->mode == PROFILE_BURST ? "~" : "",
            counted(arena, cost, cost_unit(printer->mode)),
            100 * share_of(MIN(cost, module_cost(module)), module_cost(module)));
    if (printer->mode == PROFILE_EXACT || printer->mode == PROFILE_BURST)
        fprintf(printer->out, ", in %s%s", estimate_mark(printer),
                counted(arena, function->calls, "call"));
    fputc('\n', printer->out);
    print_mode_and_caveats(module, printer->out);
    if (counts_are_estimates(printer->mode) && printer->listing->has_graph)
        fputs("  " ESTIMATE_NOTE "\n", printer->out);
}

/* An empty row stands for the lines that are left out. */
static void print_excerpt(const Printer *printer, uint32_t start, uint32_t end)
{
    const ExcerptLine *lines = printer->annotation->excerpts.items;
    Rows rows = {0};
    for (uint32_t i = start; i < end; i++) {
        const Row *row = &printer->annotation->lines.items[i];
        if (i > start && lines[i].text && lines[i].line != lines[i - 1].line + 1) {
            Row gap = *row;
            vec_keep(printer->arena, &gap.fields);
            VEC_EACH (field, &gap.fields)
                field->is_unknown = true;
            vec_push(printer->arena, &rows, gap);
        }
        vec_push(printer->arena, &rows, *row);
    }
    print_rows(&rows, printer->out);
}

static void print_source(const Printer *printer)
{
    const Annotation *annotation = printer->annotation;
    const ExcerptLine *lines = annotation->excerpts.items;
    for (uint32_t start = 0, end = 0; start < annotation->excerpts.count; start = end) {
        bool has_text = false;
        for (; end < annotation->excerpts.count && lines[end].file == lines[start].file; end++)
            has_text |= lines[end].text != NULL;
        const char *path = annotation->lister.source->files.items[lines[start].file];
        fprintf(printer->out, "\nSource in %s%s\n", display_text(printer->arena, path),
                has_text ? "" : " (not found; see --source-dir)");
        print_excerpt(printer, start, end);
    }
}

static void print_remark(const Printer *printer, const char *remark)
{
    fprintf(printer->out, "  %*s  ; %s\n", printer->margin, "", remark);
}

static const char *frame_name(const Printer *printer, const InlineFrame *frame)
{
    return frame->function && frame->function->name
               ? display_name(printer->arena, frame->function->name, 0)
               : "?";
}

static void print_inline_stack(const Printer *printer, const SourceRow *row)
{
    const SourceMap *map = printer->annotation->lister.source;
    InlineFrame frames[MAX_INLINE_FRAMES];
    for (uint32_t level = inline_stack(map, row, frames); level-- > 1;) {
        SourcePosition call = frames[level].position;
        print_remark(printer, arena_printf(printer->arena, "%s inlines %s",
                                           display_line(printer->arena, map, call.file, call.line),
                                           frame_name(printer, &frames[level - 1])));
    }
}

static void print_position(Printer *printer, const SourceRow *row)
{
    const SourceRow *shown = printer->shown;
    if (!row ||
        (shown && shown->scope == row->scope && shown->position.line == row->position.line &&
         shown->position.file == row->position.file))
        return;
    printer->shown = row;
    if (!shown || shown->scope != row->scope)
        print_inline_stack(printer, row);
    const SourceMap *map = printer->annotation->lister.source;
    SourcePosition position = row->position;
    const char *remark = display_line(printer->arena, map, position.file, position.line);
    const char *text = position.file == NO_INDEX
                           ? NULL
                           : cached_source_line(&printer->annotation->sources,
                                                map->files.items[position.file], position.line);
    if (text)
        remark = arena_printf(printer->arena, "%s  %s", remark,
                              display_source(printer->arena, text + strspn(text, " \t")));
    print_remark(printer, remark);
}

static const char *branch_text(const Printer *printer, const ListedBlock *block)
{
    if (block->end != PROFILE_END_BRANCH || block->edge_count != 2 || block->count == 0)
        return "";
    const ListedEdge *taken = &printer->listing->edges.items[block->first_edge];
    if (printer->mode == PROFILE_COVER)
        return !taken[0].count  ? "  never taken"
               : taken[1].count ? "  both ways"
                                : "  always taken";
    return arena_printf(printer->arena, "  taken %s",
                        part_text(printer, taken->probability, taken->count));
}

static const char *margin_text(const Printer *printer, const ListedBlock *block,
                               const ListedInstruction *instruction)
{
    if (printer->mode == PROFILE_SAMPLE)
        return instruction->samples ? grouped(printer->arena, instruction->samples) : "";
    return annotation_has_counts(printer->annotation) ? count_text(printer, block->count) : "";
}

/* The function's own name, which may be long, is not repeated on each of its branches. */
static const char *target_text(const Printer *printer, const ListedInstruction *instruction)
{
    uint64_t entry = printer->listing->function->address;
    AddressName name = instruction->target_name;
    if (name.kind == NAME_FUNCTION && name.start == entry && instruction->target != entry)
        return arena_printf(printer->arena, "+0x%" PRIx64, instruction->target - entry);
    return display_address(printer->arena, name, instruction->target);
}

static void print_instruction(Printer *printer, const ListedBlock *block, uint32_t index)
{
    const ListedInstruction *instruction =
        &printer->listing->instructions.items[block->first_instruction + index];
    const char *name = target_text(printer, instruction);
    const char *text = instruction->text ? instruction->text : "?";
    if (name)
        text = arena_printf(printer->arena, "%s <%s>", text, name);
    const char *branch = index + 1 == block->instruction_count ? branch_text(printer, block) : "";
    print_position(printer, instruction->source);
    fprintf(printer->out, "  %*s  %" PRIx64 ":  %-*s%s\n", printer->margin,
            margin_text(printer, block, instruction), instruction->address,
            *branch ? INSTRUCTION_WIDTH : 0, text, branch);
}

static void print_target(const Printer *printer, const char *target, double probability,
                         uint64_t count)
{
    print_remark(printer, arena_printf(printer->arena, "  -> %s  %s", target,
                                       part_text(printer, probability, count)));
}

/* With the binary, a direct call's instruction names the callee. */
static void print_callees(const Printer *printer, const ListedBlock *block)
{
    for (uint32_t i = 0; i < block->call_count; i++) {
        const ListedCall *listed = &printer->listing->calls.items[block->first_call + i];
        if (call_is_indirect(listed->call.kind) || !printer->annotation->lister.namer.binary)
            print_target(printer, display_callee(printer->arena, listed->callee),
                         share_of(MIN(listed->call.count, block->count), block->count),
                         listed->call.count);
    }
}

static int compare_most_frequent_first(const void *left, const void *right)
{
    const ListedEdge *a = left, *b = right;
    int order = compare_numbers(b->count, a->count);
    return order ? order : compare_numbers(a->to, b->to);
}

/* Jumps through one table share its counts, which are printed after the first that ran. */
static void print_jump_targets(const Printer *printer, const ListedBlock *jump)
{
    const Listing *listing = printer->listing;
    if (jump->end != PROFILE_END_INDIRECT_JUMP || jump->edge_count == 0 || jump->count == 0)
        return;
    uint32_t id = listing->edges.items[jump->first_edge].to, jumps = printer->jumps_to[id];
    printer->jumps_to[id] = 0;
    if (jumps == 0) {
        print_remark(printer, "  shares its targets with a jump above");
        return;
    }
    if (jumps > 1)
        print_remark(printer,
                     arena_printf(printer->arena, "  targets of %u jumps together:", jumps));
    const ListedBlock *dispatch = &listing->blocks.items[id];
    ListedEdge *edges = arena_copy(printer->arena, listing->edges.items + dispatch->first_edge,
                                   dispatch->edge_count, sizeof *edges);
    if (dispatch->edge_count > 1)
        qsort(edges, dispatch->edge_count, sizeof *edges, compare_most_frequent_first);
    for (uint32_t i = 0; i < dispatch->edge_count && edges[i].count > 0; i++)
        print_target(
            printer,
            arena_printf(printer->arena, "0x%" PRIx64, listing->blocks.items[edges[i].to].address),
            edges[i].probability, edges[i].count);
}

static void print_block_head(const Printer *printer, uint32_t id)
{
    const Listing *listing = printer->listing;
    const ListedBlock *block = &listing->blocks.items[id];
    uint64_t cost =
        printer->mode == PROFILE_SAMPLE ? block->samples : block->count * block->instruction_count;
    fprintf(printer->out, "\n  block %u", id);
    if (printer->mode != PROFILE_COVER)
        fprintf(printer->out, ": %s time%s, %.2f%% of the %s", count_text(printer, block->count),
                block->count == 1 ? "" : "s", 100 * share_of(cost, listing->cost),
                cost_heading(printer->mode));
    if (listing->nest.innermost[id] != NO_INDEX) {
        const CostedLoop *loop = &listing->nest.loops.items[listing->nest.innermost[id]];
        fprintf(printer->out, ", %s loop 0x%" PRIx64, loop->header == id ? "header of" : "in",
                listing->blocks.items[loop->header].address);
    }
    fputs(id > 0 && listing->function->blocks.items[id].is_entry ? ", landing pad\n" : "\n",
          printer->out);
}

static void print_block(Printer *printer, uint32_t id)
{
    const ListedBlock *block = &printer->listing->blocks.items[id];
    if (block->instruction_count == 0)
        return;
    if (printer->listing->has_graph)
        print_block_head(printer, id);
    printer->shown = NULL;
    for (uint32_t i = 0; i < block->instruction_count; i++)
        print_instruction(printer, block, i);
    print_callees(printer, block);
    print_jump_targets(printer, block);
}

static void print_disassembly(Printer *printer)
{
    const Listing *listing = printer->listing;
    uint64_t largest = 0;
    printer->jumps_to = arena_array(printer->arena, uint32_t, listing->blocks.count);
    VEC_EACH (block, &listing->blocks) {
        largest = MAX(largest, printer->mode == PROFILE_SAMPLE ? block->samples : block->count);
        if (block->end == PROFILE_END_INDIRECT_JUMP && block->edge_count > 0 && block->count > 0)
            printer->jumps_to[listing->edges.items[block->first_edge].to]++;
    }
    printer->margin = MAX((int)strlen(count_text(printer, largest)), MIN_COUNT_WIDTH);
    if (listing->instructions.count > 0)
        fprintf(printer->out, "\nDisassembly%s\n",
                printer->mode == PROFILE_SAMPLE ? ", with samples" : "");
    for (uint32_t i = 0; i < listing->blocks.count; i++)
        print_block(printer, listing->order[i]);
}

void print_annotation(Annotation *annotation, FILE *out)
{
    Printer printer = {annotation, &annotation->listing, annotation->module->mode,
                       .arena = &annotation->arena, .out = out};
    print_head(&printer);
    print_source(&printer);
    if (annotation->loops.count > 0)
        fputs("\nLoops\n", out);
    print_rows(&annotation->loops, out);
    print_disassembly(&printer);
}
