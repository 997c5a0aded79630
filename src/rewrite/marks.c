/* marks.c - a mark is converted if each function that has its address moves, and has an access to
 * it. The marks of an interval are converted all together or not at all. */
#include "rewrite/marks.h"

#include "emit/load_notice.h"
#include "passes/marks.h"
#include "passes/pipelines.h"
#include "rewrite/settle.h"
#include "x86/encode.h"

typedef struct {
    Mentions mentions;
    IndexVec accessed; /* variables */
} Findings;

typedef struct {
    Copier *copier;
    const Optimized *optimized; /* or NULL */
    Copy **optimized_copies;    /* by region number; set aside until the marks are settled */
    MarkVariables variables;
    Mentions *in_regions; /* from decoding; by region number */
    Findings *in_copies;  /* likewise, from lifting, which passes over dead code */
    LeftMark *fates;      /* by variable */
} Converter;

static void find_mentions(void *context, uint32_t worker, uint32_t number)
{
    Converter *converter = context;
    Program *program = &converter->copier->program;
    const Region *region = &program->regions.items[number];
    Bytes code = module_bytes_at(program->module, region->start);
    size_t size = MIN(code.size, region->end - region->start);
    for (size_t offset = 0; offset < size;) {
        const uint8_t *bytes = code.data + offset;
        const Shape *shape = decode(&program->decoders[worker], bytes, size - offset);
        Mention mention = shape ? mention_in(program->module, &converter->variables, shape, bytes,
                                             region->start + offset)
                                : (Mention){NO_INDEX, 0};
        if (mention.variable != NO_INDEX)
            vec_push(&converter->copier->workers[worker].kept, &converter->in_regions[number],
                     mention);
        offset += shape ? shape->length : 1;
    }
}

/* What has the address of a mark is code, whoever calls it. */
static IndexVec choose_functions(Converter *converter)
{
    Copier *copier = converter->copier;
    Program *program = &copier->program;
    parallel_for(program->regions.count, find_mentions, converter);
    bool *is_marked = arena_array(&copier->arena, bool, program->regions.count);
    for (uint32_t i = 0; i < program->regions.count; i++)
        is_marked[program->regions.items[i].family] |= converter->in_regions[i].count > 0;
    VEC_EACH (region, &program->regions)
        if (is_marked[region->family] && region->reason == REASON_NOT_PROVED_CODE)
            region->reason = copier->reasons[region_number(program, region)] = REASON_NONE;

    IndexVec chosen = {0}, others = {0};
    VEC_EACH (number, &program->functions)
        vec_push(&copier->arena,
                 is_marked[program->regions.items[*number].family] ? &chosen : &others, *number);
    copier_copy(copier, &others, NULL, NULL); /* Their tables may lead to where a patch would go. */
    return chosen;
}

static Reason convert(void *context, Function *function, Arena *kept)
{
    Converter *converter = context;
    uint32_t number = region_number(function->program, function->entry);
    Findings *findings = &converter->in_copies[number];
    *findings = (Findings){.mentions = function_mentions(function, &converter->variables, kept)};
    MarkAccesses accesses = find_marks(function, &converter->variables, &findings->mentions);
    VEC_EACH (access, &accesses)
        VEC_EACH (use, &access->uses)
            vec_push(kept, &findings->accessed, use->variable);
    const Optimized *optimized = converter->optimized;
    if (!optimized || !converter->optimized_copies[number] ||
        optimized->module->mode == PROFILE_SAMPLE)
        return convert_function_marks(function, &converter->variables, &accesses, NULL, NULL);
    return convert_function_marks(function, &converter->variables, &accesses, optimized->module,
                                  optimized->profiles[number]);
}

static void note_failure(Converter *converter, uint32_t variable, LeftMark failure)
{
    LeftMark *fate = &converter->fates[variable];
    if (fate->outcome == MARK_CONVERTED) {
        fate->outcome = failure.outcome;
        fate->reason = failure.reason;
        fate->function = failure.function;
    }
}

static bool is_believed(const Converter *converter, const Mention *mention)
{
    return mention->kind != MENTION_DOUBTFUL || !converter->fates[mention->variable].has_sites;
}

static void judge_copy(Converter *converter, uint32_t number, uint32_t *last_accessor)
{
    const Findings *findings = &converter->in_copies[number];
    LeftMark lost = {.function = converter->copier->program.regions.items[number].start,
                     .outcome = MARK_ADDRESS_LOST};
    VEC_EACH (variable, &findings->accessed)
        last_accessor[*variable] = number;
    VEC_EACH (mention, &findings->mentions)
        if (last_accessor[mention->variable] != number && is_believed(converter, mention))
            note_failure(converter, mention->variable, lost);
}

/* Where intervals start in this same function, the ends of scopes that it has are only theirs. */
static void judge_unmoved(Converter *converter, const Region *region, const bool *starts_scopes)
{
    const Copier *copier = converter->copier;
    const Program *program = &copier->program;
    const Mentions *mentions = &converter->in_regions[region_number(program, region)];
    const Region *entry = mentions->count ? program_function_at(program, region->start) : NULL;
    LeftMark failure = {.function = region->start,
                        .outcome = MARK_IN_UNMOVED_CODE,
                        .reason = REASON_NOT_PROVED_CODE};
    if (entry && copier->copies[region_number(program, entry)])
        return;
    if (entry) {
        failure.function = entry->start;
        failure.reason = copier->reasons[region_number(program, entry)];
    }
    VEC_EACH (mention, mentions)
        if ((mentions->count > 1 || is_believed(converter, mention)) &&
            (converter->variables.items[mention->variable].kind != VARIABLE_SCOPE_END ||
             !starts_scopes[region->family]))
            note_failure(converter, mention->variable, failure);
}

static void judge_variables(Converter *converter)
{
    Copier *copier = converter->copier;
    const Program *program = &copier->program;
    uint32_t count = converter->variables.count;
    uint32_t *last_accessor = arena_indexes(&copier->arena, count);
    bool *starts_scopes = arena_array(&copier->arena, bool, program->regions.count);
    converter->fates = arena_array(&copier->arena, LeftMark, count);
    for (uint32_t i = 0; i < program->regions.count; i++) {
        VEC_EACH (mention, &converter->in_regions[i])
            starts_scopes[program->regions.items[i].family] |=
                converter->variables.items[mention->variable].kind == VARIABLE_SCOPE;
        VEC_EACH (variable, &converter->in_copies[i].accessed)
            converter->fates[*variable].has_sites |= copier->copies[i] != NULL;
    }
    for (uint32_t i = 0; i < program->regions.count; i++) {
        if (copier->copies[i])
            judge_copy(converter, i, last_accessor);
        judge_unmoved(converter, &program->regions.items[i], starts_scopes);
    }
    for (uint32_t i = 0; i < count; i++) {
        converter->fates[i].name = converter->variables.items[i].name;
        if (!converter->fates[i].has_sites)
            note_failure(converter, i, (LeftMark){.outcome = MARK_UNUSED});
    }
}

/* The marks of one kind that belong together. One that no code uses does no harm to the rest. */
typedef struct {
    bool exists, has_sites, has_failed;
} Half;

static void add_to_half(Half *half, const LeftMark *fate)
{
    half->exists = true;
    half->has_sites |= fate->has_sites;
    half->has_failed |= fate->outcome != MARK_CONVERTED && fate->outcome != MARK_UNUSED;
}

static bool is_broken(Half half)
{
    return half.has_failed || (half.exists && !half.has_sites);
}

static int compare_names(const void *a, const void *b)
{
    return strcmp((*(MarkVariable *const *)a)->name, (*(MarkVariable *const *)b)->name);
}

static LeftMark *fate_of(const Converter *converter, const MarkVariable *variable)
{
    return &converter->fates[variable - converter->variables.items];
}

/* Returns whether a mark that has sites is to be left after all. */
static bool judge_interval(Converter *converter, MarkVariable **marks, uint32_t count,
                           Half scope_ends)
{
    Half begins = {0}, ends = {0};
    bool is_left = false, has_changed = false;
    for (uint32_t i = 0; i < count; i++) {
        add_to_half(marks[i]->kind == VARIABLE_END ? &ends : &begins, fate_of(converter, marks[i]));
        is_left |= marks[i]->is_left || (marks[i]->kind == VARIABLE_SCOPE &&
                                         (scope_ends.has_failed || !scope_ends.has_sites));
    }
    is_left |= is_broken(begins) || is_broken(ends);
    for (uint32_t i = 0; i < count && is_left; i++) {
        LeftMark *fate = fate_of(converter, marks[i]);
        has_changed |= fate->has_sites && !marks[i]->is_left;
        marks[i]->is_left = true;
        fate->has_sites = false;
        if (fate->outcome == MARK_CONVERTED)
            fate->outcome = MARK_HALF_OF_INTERVAL;
    }
    return has_changed;
}

static bool judge_intervals(Converter *converter)
{
    VEC(MarkVariable *) marks = {0};
    Half scope_ends = {0};
    VEC_EACH (variable, &converter->variables)
        if (variable->kind == VARIABLE_SCOPE_END)
            add_to_half(&scope_ends, fate_of(converter, variable));
        else if (variable->kind != VARIABLE_POINT && variable->kind != VARIABLE_VALUE)
            vec_push(&converter->copier->arena, &marks, variable);
    vec_sort(&marks, compare_names);
    bool has_changed = false;
    for (uint32_t first = 0, end; first < marks.count; first = end) {
        for (end = first;
             end < marks.count && !compare_names(marks.items + first, marks.items + end);)
            end++;
        has_changed |= judge_interval(converter, marks.items + first, end - first, scope_ends);
    }
    return has_changed;
}

static LinkInput copy_functions(Converter *converter)
{
    Copier *copier = converter->copier;
    converter->in_regions = arena_array(&copier->arena, Mentions, copier->program.regions.count);
    converter->in_copies = arena_array(&copier->arena, Findings, copier->program.regions.count);
    IndexVec functions = choose_functions(converter);
    copier_copy(copier, &functions, convert, converter);
    copier_copy_helpers(copier, convert, converter);
    for (;;) {
        LinkInput input = copier_settle(copier);
        judge_variables(converter);
        if (!judge_intervals(converter))
            return input;
        functions.count = 0;
        VEC_EACH (number, &copier->program.functions)
            if (copier->copies[*number])
                vec_push(&copier->arena, &functions, *number);
        copier_copy(copier, &functions, convert, converter);
    }
}

/* Marks are counted only if their patches stay, so the others make do with the room that is left.
 */
static RedirectVec add_optimized_redirects(Converter *converter, RedirectVec settled)
{
    Copier *copier = converter->copier;
    IndexVec others = {0};
    VEC_EACH (redirect, &settled) {
        copier_pin(copier, redirect->jump, redirect->jump ? JUMP_BYTES : 0);
        copier_pin(copier, redirect->short_jump, redirect->short_jump ? SHORT_JUMP_BYTES : 0);
    }
    VEC_EACH (number, &converter->optimized->order)
        if (!copier->copies[*number]) {
            copier->copies[*number] = converter->optimized_copies[*number];
            vec_push(&copier->arena, &others, *number);
        }
    RedirectVec redirects = copier_prepare_link(copier, &others).redirects;
    VEC_EACH (redirect, &settled)
        vec_push(&copier->arena, &redirects, *redirect);
    vec_sort_by_address(&redirects);
    return redirects;
}

/* The functions that ran keep their order. Those that only have marks follow. */
static void add_optimized_copies(Converter *converter, LinkInput *input)
{
    Copier *copier = converter->copier;
    VEC(Copy *) copies = {0};
    input->redirects = add_optimized_redirects(converter, input->redirects);
    VEC_EACH (number, &converter->optimized->order)
        vec_push(&copier->arena, &copies, copier->copies[*number]);
    VEC_EACH (number, &copier->program.functions)
        if (copier->copies[*number] && !converter->optimized_copies[*number])
            vec_push(&copier->arena, &copies, copier->copies[*number]);
    input->copies = copies.items;
    input->copy_count = copies.count;
}

/* A word that will hold the address of dl_iterate_phdr or of its stub; or 0. */
static uint64_t find_finder(const Module *module, const MarkVariables *variables)
{
    VEC_EACH (variable, variables) {
        const Relocation *slot =
            module_relocation_at(module, variable->address + offsetof(MarkLayout, finder));
        if (slot)
            return slot->address;
    }
    return 0;
}

static bool link_marks(Converter *converter, Overlay *overlay, MarksSummary *summary, Error *err)
{
    const Module *module = converter->copier->program.module;
    uint64_t finder = find_finder(module, &converter->variables);
    LinkInput input = copy_functions(converter);
    if (converter->optimized)
        add_optimized_copies(converter, &input);
    input.spare_bytes = finder ? load_notice_size(module) : 0;
    if (!link_overlay(&input, overlay, err))
        return false;
    summary->is_unannounced = module->is_library && !input.spare_bytes && !module->sites.count;
    if (input.spare_bytes)
        add_load_notice(module, finder, overlay);
    VEC_EACH (variable, &converter->variables) {
        const LeftMark *fate = fate_of(converter, variable);
        if (variable->key)
            patch_number(overlay, variable->address + offsetof(MarkLayout, key), variable->key);
        if (variable->kind == VARIABLE_SCOPE_END)
            continue;
        summary->mark_count++;
        summary->converted_count += fate->outcome == MARK_CONVERTED;
        if (fate->outcome != MARK_CONVERTED)
            vec_push(&overlay->arena, &summary->left, *fate);
    }
    vec_sort_by_address(&overlay->patches);
    return true;
}

bool convert_module_marks(const Module *module, Overlay *overlay, MarksSummary *summary, Error *err)
{
    Copier copier;
    Converter converter = {.copier = &copier};
    *overlay = (Overlay){0};
    *summary = (MarksSummary){0};
    if (!copier_open(&copier, module, (Destination){0}, program_survey_by_frames, err))
        return false;
    bool ok = find_mark_variables(module, &copier.arena, &converter.variables, err) &&
              (converter.variables.count == 0 || link_marks(&converter, overlay, summary, err));
    overlay->purpose = OVERLAY_MARKS;
    copier_close(&copier);
    return ok;
}

bool link_optimized_with_marks(Copier *copier, const Optimized *optimized, Overlay *overlay,
                               MarksSummary *summary, Error *err)
{
    Program *program = &copier->program;
    Converter converter = {.copier = copier, .optimized = optimized};
    *summary = (MarksSummary){0};
    converter.optimized_copies = arena_array(&copier->arena, Copy *, program->regions.count);
    VEC_EACH (number, &optimized->order)
        converter.optimized_copies[*number] = copier->copies[*number];
    for (uint32_t i = 0; i < program->regions.count; i++)
        copier_leave_in_place(copier, i, program->regions.items[i].reason);
    return find_mark_variables(program->module, &copier->arena, &converter.variables, err) &&
           link_marks(&converter, overlay, summary, err);
}
