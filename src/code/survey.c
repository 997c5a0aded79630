/* survey.c - cuts a module's code into regions, and decides which of them start functions. */
#include "code/conventions.h"
#include "code/families.h"
#include "code/imports.h"
#include "code/program.h"
#include "code/read_code.h"
#include "code/references.h"
#include "code/stubs.h"
#include "code/sweep.h"
#include "code/trust.h"
#include "x86/encode.h"
#include "x86/gs_setters.h"

typedef struct {
    Program *program;
    SweepWorker workers[MAX_WORKERS];
    AddressVec mentions;
    Arena scratch;
} Survey;

static void add_region(Program *program, uint64_t start, uint64_t end, const UnwindEntry *unwind)
{
    if (start < end)
        vec_push(&program->arena, &program->regions,
                 (Region){.start = start, .end = end, .unwind = unwind});
}

/* This goes by the bytes, as a linker that pads with zeros puts decoding out of step. */
static void add_unnamed_code(Program *program, uint64_t start, uint64_t end)
{
    const uint64_t first = start;
    const uint8_t *code = module_bytes_at(program->module, first).data;
    for (uint64_t frame = first + 1; program->trusts_frames && frame < end; frame++) {
        if (!bytes_start_with((Bytes){code + (frame - first), end - frame}, MAKE_FRAME))
            continue;
        uint64_t zeros = frame;
        while (zeros > start && code[zeros - 1 - first] == 0)
            zeros--;
        if (zeros > start && code[zeros - 1 - first] != RETURN_BYTE)
            continue;
        add_region(program, start, zeros, NULL);
        add_region(program, zeros, frame, NULL);
        start = frame;
    }
    add_region(program, start, end, NULL);
}

/* Symbols say where decoding must start afresh. */
static void add_gap(Program *program, uint64_t start, uint64_t end)
{
    const Module *module = program->module;
    for (uint32_t i = vec_count_below(&module->functions, start);
         i < module->functions.count && module->functions.items[i].address < end; i++) {
        const Symbol *symbol = &module->functions.items[i];
        if (symbol->address < start)
            continue;
        add_unnamed_code(program, start, symbol->address);
        start = symbol->address + MIN(symbol->size, end - symbol->address);
        add_region(program, symbol->address, start, NULL);
    }
    add_unnamed_code(program, start, end);
}

static void cut_by_unwind_entries(Program *program, AddressRange code)
{
    const UnwindTable *table = &program->unwind;
    uint64_t covered = code.start;
    for (uint32_t i = vec_count_below(&table->entries, code.start);
         i < table->entries.count && table->entries.items[i].range.start < code.end; i++) {
        const UnwindEntry *entry = &table->entries.items[i];
        add_gap(program, covered, entry->range.start);
        add_region(program, entry->range.start, entry->range.end, entry);
        if (entry->is_signal_frame)
            vec_last(&program->regions).reason = REASON_UNWIND_TABLE;
        covered = entry->range.end;
    }
    add_gap(program, covered, code.end);
}

static void sweep_if_new(void *context, uint32_t worker, uint32_t number)
{
    Survey *survey = context;
    Program *program = survey->program;
    Region *region = &program->regions.items[number];
    if (!region->links)
        sweep_region(program, region, &program->decoders[worker], &survey->workers[worker]);
}

static void sweep_new_regions(Survey *survey)
{
    program_index_regions(survey->program);
    parallel_for(survey->program->regions.count, sweep_if_new, survey);
}

/* Functions inside an unwind entry show only by being called from elsewhere. */
static bool starts_function(const Program *program, const Region *region, const Region *source,
                            const Link *link)
{
    uint8_t marks = program_marks(program, link->target);
    if (!(marks & MARK_INSTRUCTION))
        return false;
    if (link->kind == LINK_CALL)
        return source != region || (!region->unwind && (marks & MARK_AFTER_STOP));
    if (region->unwind || !(marks & MARK_AFTER_STOP))
        return false;
    if (link->kind != LINK_ADDRESS)
        return link->kind == LINK_JUMP &&
               (source->unwind || (program->module->was_converted && source != region));
    const Symbol *symbol = module_function_at(program->module, region->start);
    return source != region || !symbol || !symbol->size;
}

static void add_cut(Survey *survey, AddressVec *cuts, const Region *source, const Link *link)
{
    const Region *region = program_region_at(survey->program, link->target);
    if (region && link->target != region->start &&
        starts_function(survey->program, region, source, link))
        vec_push(&survey->scratch, cuts, link->target);
}

/* Lets a function in a gap start after the padding, and keeps that padding usable. */
static void cut_leading_padding(Survey *survey, AddressVec *cuts, const Region *gap)
{
    uint64_t address = gap->start;
    while (address < gap->end && !(program_marks(survey->program, address) & MARK_AFTER_STOP))
        address++;
    if (address > gap->start && address < gap->end &&
        !module_function_at(survey->program->module, gap->start) &&
        !(program_marks(survey->program, gap->start) & MARK_CALLED))
        vec_push(&survey->scratch, cuts, address);
}

static bool leads_to_import(Program *program, Decoder *decoder, uint64_t address)
{
    const char *name;
    uint64_t slot = long_stub_slot(program->module, decoder, address);
    return slot && import_slot(program->module, slot, &name);
}

/* Calls have cut most stubs out of their table, but not those that are only jumped to. */
static void cut_between_stubs(Survey *survey, AddressVec *cuts)
{
    Program *program = survey->program;
    VEC_EACH (range, &program->module->plt)
        for (uint64_t address = range->start; address < range->end; address++)
            if ((program_marks(program, address) & MARK_AFTER_STOP) &&
                program_region_at(program, address)->start != address &&
                leads_to_import(program, &program->decoders[0], address))
                vec_push(&survey->scratch, cuts, address);
}

/* With no sections to say where that table is, such a stub shows by its kind of slot. */
static void cut_at_stubs_jumped_to(Survey *survey, AddressVec *cuts, const Region *source)
{
    Program *program = survey->program;
    for (const Link *link = source->links; link < source->links + source->link_count; link++) {
        if ((link->kind != LINK_JUMP && link->kind != LINK_BRANCH) ||
            !(program_marks(program, link->target) & MARK_AFTER_STOP) ||
            program_region_at(program, link->target)->start == link->target)
            continue;
        const Relocation *slot = module_relocation_at(
            program->module, stub_slot(program->module, &program->decoders[0], link->target));
        if (slot && slot->kind == RELOCATION_PLT_SLOT)
            vec_push(&survey->scratch, cuts, link->target);
    }
}

static AddressVec find_cuts(Survey *survey)
{
    const Program *program = survey->program;
    AddressVec cuts = {0};
    VEC_EACH (region, &program->regions) {
        for (uint32_t i = 0; i < region->link_count; i++)
            add_cut(survey, &cuts, region, &region->links[i]);
        if (!region->unwind && !region->is_padding)
            cut_leading_padding(survey, &cuts, region);
        if (has_no_known_end(program, region))
            find_unnamed_entries(program, region, &cuts, &survey->scratch);
        if (program->lists_stubs && program->module->sections.count == 0)
            cut_at_stubs_jumped_to(survey, &cuts, region);
    }
    VEC_EACH (address, &program->module->initializers)
        add_cut(survey, &cuts, NULL, &(Link){*address, LINK_CALL, false});
    VEC_EACH (symbol, &program->module->functions)
        if (symbol->exported)
            add_cut(survey, &cuts, NULL, &(Link){symbol->address, LINK_CALL, false});
    if (program->lists_stubs)
        cut_between_stubs(survey, &cuts);
    addresses_sort_unique(&cuts);
    return cuts;
}

static AddressVec find_late_cuts(Survey *survey)
{
    Program *program = survey->program;
    AddressVec cuts = {0};
    VEC_EACH (region, &program->regions)
        if (has_no_known_end(program, region))
            find_lone_entries(program, &program->decoders[0], region, &cuts, &survey->scratch);
    return cuts;
}

static void cut_regions(Survey *survey, AddressVec cuts)
{
    Program *program = survey->program;
    if (!cuts.count)
        return;
    uint32_t old_count = program->regions.count, cut = 0;
    const Region *old = program->regions.items;
    program->regions.capacity = old_count + cuts.count + 1;
    program->regions.items = arena_reserve(&program->arena, program->regions.capacity, sizeof *old);
    program->regions.count = 0;

    for (const Region *region = old; region < old + old_count; region++) {
        Region piece = *region;
        for (; cut < cuts.count && cuts.items[cut] < region->end; cut++) {
            piece.links = NULL;
            piece.end = cuts.items[cut];
            vec_push(&program->arena, &program->regions, piece);
            piece.start = piece.end;
        }
        piece.end = region->end;
        vec_push(&program->arena, &program->regions, piece);
    }
    sweep_new_regions(survey);
    mark_links(program);
}

/* A PLT stub is a jump through a slot that the loader fills, perhaps after an endbr64. */
static void recognize_stub(Program *program, Region *region, Decoder *decoder)
{
    const Module *module = program->module;
    bool in_plt = false;
    VEC_EACH (range, &module->plt)
        in_plt |= range_contains(*range, region->start);

    uint64_t slot = stub_slot(module, decoder, region->start);
    bool jumps_to_import = slot && import_slot(module, slot, &region->import);
    region->is_stub = in_plt || (jumps_to_import && module->sections.count == 0);
    if (!region->is_stub)
        return;
    region->is_listed_stub =
        program->lists_stubs && leads_to_import(program, decoder, region->start);
    region->link_count = 0;
    region->has_indirect_jump = region->takes_flags = false;
    region->may_return = !import_never_returns(region->import);
    region->may_leave = region->calls_outside = !import_always_returns(region->import);
}

static bool starts_with_empty_frame(const Program *program, const Region *region)
{
    FrameRow row;
    if (!region->unwind || region->start != region->unwind->range.start)
        return true;
    return unwind_first_row(program->module, region->unwind, &row) && !row.cfa_expression &&
           row.cfa_register == FRAME_AT_ENTRY.cfa_register &&
           row.cfa_offset == FRAME_AT_ENTRY.cfa_offset;
}

/* Until entries are decided, `is_entry` is true of all but the regions that a branch leads to. */
static void note_jumps_between_regions(Program *program)
{
    VEC_EACH (region, &program->regions)
        region->is_entry = !region->is_padding;
    VEC_EACH (region, &program->regions)
        for (const Link *link = region->links; link < region->links + region->link_count; link++) {
            if (!link_transfers_control(link) || link->kind == LINK_CALL)
                continue;
            Region *target = program_region_at(program, link->target);
            if (target && target->is_padding)
                target = program_region_at(program, target->end);
            else if (target && target->start != link->target)
                continue;
            if (!target)
                continue;
            target->is_jumped_to = true;
            target->is_entry &= link->kind != LINK_BRANCH && link->kind != LINK_LANDING_PAD;
        }
}

static void decide_entry(void *context, uint32_t worker, uint32_t number)
{
    Program *program = context;
    Region *region = &program->regions.items[number];
    if (region->is_padding)
        return;
    recognize_stub(program, region, &program->decoders[worker]);
    uint8_t marks = program_marks(program, region->start);
    bool is_referenced = marks & (MARK_TAKEN | MARK_LOOKS_TAKEN);
    region->is_entry =
        region->is_stub || (marks & MARK_CALLED) ||
        ((region->is_entry || is_referenced) && starts_with_empty_frame(program, region));
    /* What nothing calls may be a leaf's cold part, which only a table leads to. */
    region->is_jumped_to |= !region->unwind || !(marks & MARK_CALLED);
    if (!region->is_entry || !(marks & (MARK_CALLED | MARK_TARGET)))
        return;
    ReturnAddressUse use = return_address_use(program, &program->decoders[worker], region);
    region->uses_return_address =
        use == RETURN_ADDRESS_FOLLOWED || import_uses_return_address(region->import);
    region->may_leave |= use == RETURN_ADDRESS_HANDLED;
}

/* These runtimes find stack maps by return address, in tables that no relocation marks. */
static bool has_managed_code(const Module *module)
{
    return module_has_dynamic_symbol(module, "caml_frametable") ||
           module_has_dynamic_symbol(module, "caml_call_gc") ||
           module_section(module, ".llvm_stackmaps") || module_section(module, ".svm_heap");
}

static void rule_out_foreign_code(Survey *survey)
{
    Program *program = survey->program;
    const uint8_t *doubts = find_doubts(program, &survey->scratch);
    bool managed = has_managed_code(program->module);
    program->uses_gs = file_sets_gs(program->module->file);
    VEC_EACH (region, &program->regions) {
        if (region->is_padding)
            continue;
        if (!region->unwind && program->module->has_go_code)
            region->reason = REASON_GO_CODE;
        else if (managed)
            region->reason = REASON_MANAGED_CODE;
        else if (doubts[region_number(program, region)] && !region->is_listed_stub)
            region->reason = doubts[region_number(program, region)];
        else
            program->uses_gs |= region->uses_gs;
    }
}

/* Only a computed address can have parted this gap from the one before it. */
static bool may_continue_function(const Program *program, const Region *region)
{
    const Region *before = region - 1;
    return !region->unwind && !before->unwind && !before->is_padding &&
           before->end == region->start && !(program_marks(program, region->start) & MARK_CALLED) &&
           !module_function_at(program->module, region->start) &&
           !looks_like_entry(program, region->start);
}

static bool may_jump_to_later_piece(const Program *program, const Region *first, const Region *end)
{
    for (const Region *piece = first; piece < end; piece++)
        for (uint32_t i = 0; i < piece->link_count && piece->has_indirect_jump; i++) {
            const Region *target = program_entry_at(program, piece->links[i].target);
            if (piece->links[i].kind == LINK_ADDRESS && target && target > first && target < end)
                return true;
        }
    return false;
}

/* With no symbol or unwind entry, a computed goto's label looks like the start of a function. The
 * pieces' copies would miss one another's labels, and so their counts. */
static void rule_out_split_functions(Program *program)
{
    Region *last = program->regions.items + program->regions.count;
    for (Region *first = program->regions.items, *end; first < last; first = end) {
        for (end = first + 1; end < last && may_continue_function(program, end);)
            end++;
        if (end > first + 1 && may_jump_to_later_piece(program, first, end))
            for (Region *piece = first; piece < end; piece++)
                piece->reason = piece->reason ? piece->reason : REASON_COMPUTED_JUMP;
    }
}

static void list_functions(Program *program)
{
    VEC_EACH (region, &program->regions)
        if (region->is_entry && (!region->is_stub || region->is_listed_stub))
            vec_push(&program->arena, &program->functions, region_number(program, region));
}

static void gather_workers(Survey *survey)
{
    Program *program = survey->program;
    for (SweepWorker *worker = survey->workers; worker < survey->workers + MAX_WORKERS; worker++) {
        VEC_EACH (address, &worker->data_references)
            vec_push(&program->arena, &program->data_references, *address);
        VEC_EACH (address, &worker->mentions)
            vec_push(&survey->scratch, &survey->mentions, *address);
        arena_adopt(&program->arena, &worker->kept);
        arena_free(&worker->scratch);
    }
    addresses_sort_unique(&program->data_references);
    addresses_sort_unique(&survey->mentions);
}

static bool survey_module(Program *program, Error *err)
{
    const Module *module = program->module;
    if (!unwind_read(module, &program->arena, &program->unwind, err)) {
        program_free(program);
        return false;
    }
    if (module->code.count)
        program->span = (AddressRange){module->code.items[0].start, vec_last(&module->code).end};
    program->offset_table = find_offset_table(module);
    program->marks = arena_array(&program->arena, uint8_t, program->span.end - program->span.start);
    VEC_EACH (code, &module->code)
        cut_by_unwind_entries(program, *code);

    Survey survey = {.program = program};
    sweep_new_regions(&survey);
    mark_links(program);
    mark_references_from_data(program);
    cut_regions(&survey, find_cuts(&survey));
    cut_regions(&survey, find_late_cuts(&survey));
    gather_workers(&survey);

    note_jumps_between_regions(program);
    parallel_for(program->regions.count, decide_entry, program);
    rule_out_read_code(program, &survey.mentions, &survey.scratch);
    rule_out_foreign_code(&survey);
    rule_out_split_functions(program);
    find_families(program);
    propagate_conventions(program);
    list_functions(program);
    arena_free(&survey.scratch);
    return true;
}

bool program_survey(Program *program, const Module *module, Error *err)
{
    *program = (Program){.module = module};
    return survey_module(program, err);
}

bool program_survey_with_stubs(Program *program, const Module *module, Error *err)
{
    *program = (Program){.module = module, .lists_stubs = true};
    return survey_module(program, err);
}

bool program_survey_by_frames(Program *program, const Module *module, Error *err)
{
    *program = (Program){.module = module, .trusts_frames = true};
    return survey_module(program, err);
}
