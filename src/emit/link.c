#include "emit/link.h"

#include "emit/idle_text.h"
#include "emit/retirements.h"
#include "emit/runtime_image.h"
#include "x86/encode.h"

typedef struct {
    const LinkInput *input;
    const Program *program;
    Overlay *overlay;
    RuntimeImage runtime; /* empty unless the copies count */
    const Copy **copy_of; /* by region number */
    uint8_t *text;
    Buffer data;
    Buffer counter_sites;
    uint64_t counter_site_count, last_counter_site;
    VEC(FrameDescription) frames;
    Arena scratch;
} Linker;

static uint64_t address_of(const Copy *copy, Place place)
{
    return copy->parts[place.part].address + place.offset;
}

static bool is_for_file(const Linker *linker)
{
    return linker->input->destination.way == INTO_FILE;
}

static uint64_t place_parts(const LinkInput *input, PartKind part, uint64_t address)
{
    for (uint32_t i = 0; i < input->copy_count; i++) {
        Fragment *fragment = &input->copies[i]->parts[part];
        if (fragment->size) {
            fragment->address = align_up(address, fragment->alignment);
            address = fragment->address + fragment->size;
        }
    }
    return address;
}

static void assign_addresses(Linker *linker)
{
    const LinkInput *input = linker->input;
    Overlay *overlay = linker->overlay;
    uint64_t start = input->destination.start, state_bytes = input->counting ? PAGE_BYTES : 0;
    if (is_for_file(linker)) {
        start = align_up(linker->program->module->image.end, PAGE_BYTES);
        state_bytes += input->counting ? input->counting->config.block_bytes : 0;
    }
    overlay->state = (AddressRange){start, start + state_bytes};
    overlay->text.address = overlay->state.end;

    uint64_t end = place_parts(input, PART_HOT, overlay->text.address + linker->runtime.bytes.size);
    end = place_parts(input, PART_COLD, end);
    overlay->text.bytes.size = end - overlay->text.address;
    overlay->data.address = align_up(end, PAGE_BYTES);
    overlay->data.bytes.size =
        place_parts(input, PART_TABLES, overlay->data.address) - overlay->data.address;
}

static uint64_t destination_of(const Linker *linker, uint64_t address)
{
    const Region *entry = program_entry_at(linker->program, address);
    const Copy *copy = entry ? linker->copy_of[region_number(linker->program, entry)] : NULL;
    return copy ? address_of(copy, copy->direct_entry) : address;
}

static void note_counter_site(Linker *linker, uint64_t field, Fixup fixup)
{
    Overlay *overlay = linker->overlay;
    if (!is_for_file(linker)) {
        vec_push(&overlay->arena, &overlay->live.counter_fields,
                 (uint32_t)(field - overlay->text.address));
        return;
    }
    uint64_t site = field - fixup.lead - overlay->text.address;
    write_uleb(&linker->counter_sites, site - linker->last_counter_site);
    linker->last_counter_site = site;
    linker->counter_site_count++;
}

static uint64_t resolve(Linker *linker, const Copy *copy, const Fragment *fragment, Fixup fixup,
                        uint64_t value)
{
    uint64_t field = fragment->address + fixup.offset;
    switch (fixup.kind) {
    case FIXUP_ORIGINAL:
        return value - fragment->address;
    case FIXUP_PART_DISTANCE:
        return value + copy->parts[fixup.part].address - fragment->address;
    case FIXUP_COUNTER:
        note_counter_site(linker, field, fixup);
        return value + (uint64_t)copy->first_counter * WORD_BYTES;
    case FIXUP_COUNTER_NUMBER:
        return value + copy->first_counter;
    case FIXUP_FUNCTION:
        return destination_of(linker, linker->program->module->image.start + value) - field -
               FIELD_BYTES;
    case FIXUP_RUNTIME:
        return linker->overlay->text.address + linker->runtime.routines[value] - field -
               FIELD_BYTES;
    default:
        return value + copy->parts[fixup.part].address;
    }
}

static void write_fragment(Linker *linker, const Copy *copy, const Fragment *fragment, uint8_t *out)
{
    memcpy(out, fragment->bytes, fragment->size);
    for (const Fixup *fixup = fragment->fixups; fixup < fragment->fixups + fragment->fixup_count;
         fixup++) {
        uint8_t *field = out + fixup->offset;
        uint8_t width = fixup->kind == FIXUP_PART_64 ? WORD_BYTES : FIELD_BYTES;
        uint64_t value =
            resolve(linker, copy, fragment, *fixup, (uint64_t)signed_field(field, width));
        memcpy(field, &value, width);
    }
}

static void describe_frame(Linker *linker, const Copy *copy, const Fragment *fragment)
{
    CallSite *sites = arena_array(&linker->scratch, CallSite, fragment->site_count);
    for (uint32_t i = 0; i < fragment->site_count; i++) {
        CopySite site = fragment->sites[i];
        sites[i] = (CallSite){{fragment->address + site.start, fragment->address + site.end},
                              site.has_pad ? address_of(copy, site.pad) : 0,
                              site.action};
    }
    vec_push(&linker->scratch, &linker->frames,
             (FrameDescription){{fragment->address, fragment->address + fragment->size},
                                {fragment->unwind, fragment->unwind_size},
                                copy->personality,
                                copy->handlers,
                                sites,
                                fragment->site_count});
}

/* The function's name goes where all its callers arrive, which is what a debugger breaks at. */
static void add_symbols(Linker *linker, const Copy *copy, PartKind part)
{
    Overlay *overlay = linker->overlay;
    const Fragment *fragment = &copy->parts[part];
    const Symbol *symbol = module_function_at(linker->program->module, copy->entry->start);
    uint32_t prelude = part == PART_HOT ? copy->direct_entry.offset : 0;
    if (prelude)
        vec_push(&overlay->arena, &overlay->symbols,
                 (OverlaySymbol){fragment->address, prelude, 0, "hone_entry", false});
    vec_push(&overlay->arena, &overlay->symbols,
             (OverlaySymbol){fragment->address + prelude, fragment->size - prelude,
                             copy->entry->start, symbol ? symbol->name : NULL, part == PART_COLD});
}

static void add_code(Linker *linker, const Copy *copy, PartKind part)
{
    Overlay *overlay = linker->overlay;
    const Fragment *fragment = &copy->parts[part];
    if (!fragment->size)
        return;
    write_fragment(linker, copy, fragment,
                   linker->text + (fragment->address - overlay->text.address));
    add_symbols(linker, copy, part);
    VEC_EACH (block, &copy->blocks)
        if (block->place.part == part)
            vec_push(&overlay->arena, &overlay->origins,
                     (Origin){address_of(copy, block->place), block->origin});
    if (copy->has_unwind)
        describe_frame(linker, copy, fragment);
}

static void add_runtime(Linker *linker)
{
    Overlay *overlay = linker->overlay;
    uint64_t base = overlay->text.address;
    memcpy(linker->text, linker->runtime.bytes.data, linker->runtime.bytes.size);
    VEC_EACH (symbol, &linker->runtime.symbols) {
        vec_push(&overlay->arena, &overlay->symbols, *symbol);
        vec_last(&overlay->symbols).address += base;
    }
    VEC_EACH (frame, &linker->runtime.frames) {
        vec_push(&linker->scratch, &linker->frames, *frame);
        vec_last(&linker->frames).range =
            (AddressRange){base + frame->range.start, base + frame->range.end};
    }
}

static void add_copies(Linker *linker)
{
    const LinkInput *input = linker->input;
    Overlay *overlay = linker->overlay;
    for (PartKind part = PART_HOT; part < CODE_PART_COUNT; part++)
        for (uint32_t i = 0; i < input->copy_count; i++)
            add_code(linker, input->copies[i], part);
    for (uint32_t i = 0; i < input->copy_count; i++) {
        const Copy *copy = input->copies[i];
        const Fragment *tables = &copy->parts[PART_TABLES];
        if (tables->size) {
            write_padding(&linker->data, tables->alignment, 0);
            write_fragment(linker, copy, tables, buffer_extend(&linker->data, tables->size));
        }
        VEC_EACH (probe, &copy->probes)
            vec_push(&overlay->arena, &overlay->probes,
                     (ProbeCopy){probe->origin, address_of(copy, probe->place)});
        VEC_EACH (twin, &copy->loops)
            vec_push(&overlay->arena, &overlay->live.loops,
                     (ProbeCopy){twin->origin, address_of(copy, twin->place)});
    }
    vec_sort(&overlay->probes, compare_leading_address);
    vec_sort(&overlay->live.loops, compare_leading_address);
}

/* Returns the distance from the runtime image. */
static int64_t add_data(Linker *linker, const void *data, size_t size)
{
    write_padding(&linker->data, WORD_BYTES, 0);
    uint64_t address = linker->overlay->data.address + linker->data.size;
    write_bytes(&linker->data, data, size);
    return (int64_t)(address - linker->overlay->text.address);
}

/* In a file the runtime finds the profile and its own counters. */
static void equip_for_file(Linker *linker, const Counting *counting, RuntimeConfig *config)
{
    config->plan = add_data(linker, counting->plan.data, counting->plan.size);
    config->counter_sites =
        add_data(linker, linker->counter_sites.data, linker->counter_sites.size);
    config->counter_site_count = linker->counter_site_count;
}

static void equip_for_process(Linker *linker, const Counting *counting, RuntimeConfig config)
{
    Overlay *overlay = linker->overlay;
    size_t size = overlay->text.bytes.size;
    uint8_t *idle = arena_copy(&overlay->arena, linker->text, size, 1);
    for (uint32_t i = 0; i < linker->input->copy_count; i++)
        make_text_idle(idle, overlay->text.address, linker->input->copies[i]);
    overlay->live.idle_text = (Bytes){idle, size};
    overlay->live.plan =
        (Bytes){arena_copy(&overlay->arena, counting->plan.data, counting->plan.size, 1),
                counting->plan.size};
    overlay->live.config = config;
    overlay->live.retirements.count = counting->probe_count;
    overlay->live.retirements.items =
        arena_array(&overlay->arena, Retirement, counting->probe_count);
    for (uint32_t i = 0; counting->probe_count && i < linker->input->copy_count; i++)
        plan_retirements(linker->text, overlay->text.address, linker->input->copies[i],
                         overlay->live.retirements.items);
}

static void configure_runtime(Linker *linker, const Counting *counting)
{
    RuntimeConfig config = counting->config;
    config.module_origin = -(int64_t)linker->overlay->text.address;
    config.module_end = linker->program->module->image.end;
    config.text_bytes = linker->overlay->text.bytes.size;
    config.program_uses_gs = linker->program->uses_gs;
    if (is_for_file(linker))
        equip_for_file(linker, counting, &config);
    memcpy(linker->text + linker->runtime.config, &config, sizeof config);
    if (!is_for_file(linker))
        equip_for_process(linker, counting, config);
}

static void add_patch(Overlay *overlay, uint64_t address, bool is_short, uint64_t target)
{
    Patch patch = {address, is_short ? SHORT_JUMP_BYTES : JUMP_BYTES, {0}};
    memcpy(patch.bytes, encode_jump(is_short, (int32_t)(target - address - patch.size)).bytes,
           patch.size);
    vec_push(&overlay->arena, &overlay->patches, patch);
}

static void add_patches(Overlay *overlay, const RedirectVec *redirects)
{
    VEC_EACH (redirect, redirects) {
        if (redirect->short_jump)
            add_patch(overlay, redirect->short_jump, true, redirect->jump);
        if (redirect->jump)
            add_patch(overlay, redirect->jump, false, address_of(redirect->copy, redirect->place));
    }
    vec_sort(&overlay->patches, compare_leading_address);
}

static bool is_patched(const Overlay *overlay, uint64_t address)
{
    uint32_t begun = vec_count_below(&overlay->patches, address + 1);
    return begun && address - overlay->patches.items[begun - 1].address <
                        overlay->patches.items[begun - 1].size;
}

/* Best is a return from a function with no frame, through which a backtrace goes on. */
static uint64_t find_lone_return(const Linker *linker)
{
    const Program *program = linker->program;
    uint64_t found = 0;
    VEC_EACH (region, &program->regions) {
        Bytes code = module_bytes_at(program->module, region->start);
        uint64_t last = region->end - 1;
        if (code.size < region->end - region->start ||
            code.data[last - region->start] != RETURN_BYTE || last == region->start ||
            is_patched(linker->overlay, last) ||
            region->start == linker->input->destination.loader_hook)
            continue;
        found = last;
        FrameRowVec rows = {0};
        Arena scratch = {0};
        bool has_no_frame = region->unwind && region->is_entry &&
                            unwind_rows(program->module, region->unwind, &scratch, &rows) &&
                            rows.count == 1;
        arena_free(&scratch);
        if (has_no_frame)
            break;
    }
    return found;
}

/* At a fixed address below 2 GB, code names its tables by 32-bit absolute addresses. */
static bool check_span(const Module *module, const Overlay *overlay, Error *err)
{
    int64_t start = module->image.start < MAX_OVERLAY_SPAN ? 0 : (int64_t)module->image.start;
    int64_t end = (int64_t)(overlay->data.address + overlay->data.bytes.size);
    return MAX(end, (int64_t)module->image.end) - MIN(start, (int64_t)overlay->state.start) <=
               (int64_t)MAX_OVERLAY_SPAN ||
           error_set(err, "%s: its code, its data and the new code do not fit in 2 GB",
                     module->path);
}

static bool add_frames(Linker *linker, Error *err)
{
    static const UnwindTable none;
    Overlay *overlay = linker->overlay;
    bool merges = is_for_file(linker) || linker->input->destination.is_static;
    return frames_build(linker->program->module, merges ? &linker->program->unwind : &none,
                        linker->frames.items, linker->frames.count,
                        overlay->data.address + overlay->data.bytes.size, &overlay->arena,
                        &overlay->frames, err);
}

static bool link_copies(Linker *linker, Error *err)
{
    const LinkInput *input = linker->input;
    const Program *program = linker->program;
    Overlay *overlay = linker->overlay;
    if (input->counting && !runtime_image_read(&linker->runtime, &linker->scratch, err))
        return false;
    assign_addresses(linker);
    if (!check_span(program->module, overlay, err))
        return false;

    linker->copy_of = arena_array(&linker->scratch, const Copy *, program->regions.count);
    for (uint32_t i = 0; i < input->copy_count; i++)
        linker->copy_of[region_number(program, input->copies[i]->entry)] = input->copies[i];
    overlay->text.bytes.data = linker->text =
        arena_reserve(&overlay->arena, overlay->text.bytes.size, 1);
    memset(linker->text, BREAKPOINT_BYTE, overlay->text.bytes.size);
    if (input->counting)
        add_runtime(linker);
    add_copies(linker);
    if (input->counting)
        configure_runtime(linker, input->counting);
    add_patches(overlay, &input->redirects);
    overlay->data.bytes = buffer_finish(&linker->data, &overlay->arena);
    if (!is_for_file(linker))
        overlay->live.lone_return = find_lone_return(linker);
    return overlay->text.bytes.size == 0 || add_frames(linker, err);
}

bool link_overlay(const LinkInput *input, Overlay *overlay, Error *err)
{
    Linker linker = {.input = input, .program = input->program, .overlay = overlay};
    *overlay = (Overlay){.purpose = input->counting ? OVERLAY_INSTRUMENTED : OVERLAY_OPTIMIZED};
    bool ok = link_copies(&linker, err);
    buffer_free(&linker.counter_sites);
    arena_free(&linker.scratch);
    if (!ok)
        arena_free(&overlay->arena);
    return ok;
}
