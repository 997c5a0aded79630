#include "emit/link.h"

#include <assert.h>

#include "code/print.h"
#include "emit/cells.h"
#include "emit/idle_text.h"
#include "emit/retirements.h"
#include "emit/runtime_image.h"
#include "emit/undo_table.h"
#include "x86/encode.h"

typedef struct {
    const LinkInput *input;
    const Program *program;
    Overlay *overlay;
    RuntimeImage runtime; /* empty unless the copies count or run a tool */
    RoutineCopies routines;
    uint64_t block_bytes, first_counter; /* the latter counts from FIRST_COUNTER_OFFSET */
    Copy **copy_of;                      /* by region number */
    IndexMap cells;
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

static bool has_runtime(const LinkInput *input)
{
    return input->counting || input->tooling;
}

/* In a process, all modules share one ThreadArea. A file has its own, in front of its counters. */
static void lay_out_block(Linker *linker, const Tooling *tooling)
{
    uint64_t counter_bytes = (uint64_t)tooling->counter_count * WORD_BYTES;
    linker->first_counter = is_for_file(linker) ? THREAD_AREA_BYTES : 0;
    linker->block_bytes =
        linker->first_counter +
        (counter_bytes ? align_up(FIRST_COUNTER_OFFSET % PAGE_BYTES + counter_bytes, PAGE_BYTES)
                       : 0);
}

static Copy *written_for(Copy *copy)
{
    return copy->stand_in ? copy->stand_in : copy;
}

static uint64_t place_part(Fragment *fragment, uint64_t address)
{
    if (!fragment->size)
        return address;
    fragment->address = align_up(address, fragment->alignment);
    return fragment->address + fragment->size;
}

/* A coroutine starts with a function's address as its return address, and an unwinder looks at the
 * byte before that. It must not be another copy's. */
static uint64_t place_parts(Copy *const *copies, uint32_t count, PartKind part, uint64_t address)
{
    for (uint32_t i = 0; i < count; i++) {
        bool needs_gap = part == PART_HOT && copies[i]->is_pointed_to;
        address = place_part(&written_for(copies[i])->parts[part], address + needs_gap);
    }
    for (uint32_t i = 0; i < count; i++) {
        Fragment *fragment = &copies[i]->parts[part];
        for (const Fragment *kept = fragment->same_as; kept; kept = kept->same_as)
            fragment->address = kept->address;
    }
    return address;
}

static uint64_t place_code(Copy *const *copies, uint32_t count, uint64_t address)
{
    for (PartKind part = PART_HOT; part < CODE_PART_COUNT; part++)
        address = place_parts(copies, count, part, address);
    return address;
}

/* They come first, since a runtime finds its own state by the distance from the text. */
static uint64_t bytes_of_site_states(const LinkInput *input)
{
    uint64_t count = 0;
    for (uint32_t i = 0; i < input->copy_count; i++)
        count += input->copies[i]->marks.count;
    return align_up(count * sizeof(SiteState), PAGE_BYTES);
}

static void assign_addresses(Linker *linker)
{
    const LinkInput *input = linker->input;
    Overlay *overlay = linker->overlay;
    RoutineCopies routines = linker->routines;
    uint64_t start = input->destination.start, state_bytes = has_runtime(input) ? PAGE_BYTES : 0;
    if (is_for_file(linker)) {
        start = align_up(linker->program->module->image.end, PAGE_BYTES);
        state_bytes += bytes_of_site_states(input) + linker->block_bytes;
    }
    overlay->state = (AddressRange){start, start + state_bytes};
    overlay->text.address = overlay->state.end;

    start = overlay->text.address + linker->runtime.bytes.size + input->spare_bytes;
    overlay->live.routines =
        (AddressRange){start, place_code(routines.copies, routines.count, start)};
    uint64_t end = place_code(input->copies, input->copy_count, overlay->live.routines.end);
    overlay->text.bytes.size = end - overlay->text.address;
    overlay->data.address = align_up(end, PAGE_BYTES);
    end = place_parts(routines.copies, routines.count, PART_TABLES,
                      overlay->data.address + bytes_of_cells(overlay));
    end = place_parts(input->copies, input->copy_count, PART_TABLES, end);
    overlay->data.bytes.size = end - overlay->data.address;
}

static Copy *copy_at(const Linker *linker, uint64_t address)
{
    const Region *entry = program_entry_at(linker->program, address);
    return entry ? linker->copy_of[region_number(linker->program, entry)] : NULL;
}

static uint64_t destination_of(const Linker *linker, uint64_t address)
{
    const Copy *copy = copy_at(linker, address);
    return copy ? address_of(copy, copy->direct_entry) : address;
}

/* How far a pointer to that address in the module has moved. */
static uint64_t pointer_shift(const Linker *linker, uint64_t address)
{
    Copy *copy = linker->overlay->addresses.count ? copy_at(linker, address) : NULL;
    return copy && copy->is_pointed_to ? written_for(copy)->parts[PART_HOT].address - address : 0;
}

static uint64_t side_entry_of(const Linker *linker, uint32_t code)
{
    const Copy *copy = linker->copy_of[code / MAX_SIDE_ENTRIES];
    return address_of(copy, copy->side_entries.items[code % MAX_SIDE_ENTRIES]);
}

static void note_counter_site(Linker *linker, uint64_t field, Fixup fixup)
{
    Overlay *overlay = linker->overlay;
    if (!is_for_file(linker)) {
        vec_push(&overlay->arena, &overlay->live.counter_fields,
                 (uint32_t)(field - overlay->text.address));
        return;
    }
    uint64_t site = field - (linker->input->tooling ? 0 : fixup.lead) - overlay->text.address;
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
        if (fixup_takes_address(fragment, fixup))
            value += pointer_shift(linker, fixup_original_target(fragment, fixup));
        return value - fragment->address;
    case FIXUP_PART_DISTANCE:
        return value + copy->parts[fixup.part].address - fragment->address;
    case FIXUP_COUNTER:
        note_counter_site(linker, field, fixup);
        return value + linker->first_counter + (uint64_t)copy->first_counter * WORD_BYTES;
    case FIXUP_THREAD_FIELD:
        if (is_for_file(linker))
            note_counter_site(linker, field, fixup);
        return value;
    case FIXUP_ROUTINE:
        return linker->routines.copies[value]->parts[PART_HOT].address - field - FIELD_BYTES;
    case FIXUP_COUNTER_NUMBER:
        return value + copy->first_counter;
    case FIXUP_FUNCTION:
        return destination_of(linker, linker->program->module->image.start + value) - field -
               FIELD_BYTES;
    case FIXUP_SIDE_ENTRY:
        return side_entry_of(linker, (uint32_t)value) - field - FIELD_BYTES;
    case FIXUP_CELL:
        return use_cell(linker->overlay, &linker->cells, (uint32_t)value, field) - field -
               FIELD_BYTES;
    case FIXUP_RUNTIME:
        assert(linker->runtime.routines[value]);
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
                             copy->entry->start, symbol ? symbol->name : NULL, part != PART_HOT});
}

static void write_code(Linker *linker, const Copy *copy, const Fragment *fragment)
{
    write_fragment(linker, copy, fragment,
                   linker->text + (fragment->address - linker->overlay->text.address));
    if (copy->has_unwind)
        describe_frame(linker, copy, fragment);
}

static void write_tables(Linker *linker, const Copy *copy)
{
    const Fragment *tables = &copy->parts[PART_TABLES];
    if (tables->size) {
        write_padding(&linker->data, tables->alignment, 0);
        write_fragment(linker, copy, tables, buffer_extend(&linker->data, tables->size));
    }
}

static void add_code(Linker *linker, const Copy *copy, PartKind part)
{
    Overlay *overlay = linker->overlay;
    const Fragment *fragment = &copy->parts[part];
    if (!fragment->size)
        return;
    write_code(linker, copy, fragment);
    add_symbols(linker, copy, part);
    VEC_EACH (run, &copy->runs)
        if (run->part == part)
            vec_push(&overlay->arena, &overlay->origins,
                     (Origin){fragment->address + run->offset, run->origin, run->kind,
                              run->starts_block, copy->unsure});
}

static void add_routines(Linker *linker)
{
    Overlay *overlay = linker->overlay;
    RoutineCopies routines = linker->routines;
    for (PartKind part = PART_HOT; part < CODE_PART_COUNT; part++)
        for (uint32_t i = 0; i < routines.count; i++) {
            const Fragment *fragment = &routines.copies[i]->parts[part];
            if (!fragment->size)
                continue;
            write_code(linker, routines.copies[i], fragment);
            const char *name = arena_printf(&overlay->arena, "%s", routines.names[i]);
            vec_push(&overlay->arena, &overlay->symbols,
                     (OverlaySymbol){fragment->address, fragment->size, 0, name, part != PART_HOT});
        }
    for (uint32_t i = 0; i < routines.count; i++)
        write_tables(linker, routines.copies[i]);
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

static void add_sites(Overlay *overlay, const Copy *copy)
{
    VEC_EACH (mark, &copy->marks) {
        MarkSite site = mark->site;
        site.address = address_of(copy, mark->place);
        site.state = overlay->state.start + overlay->sites.count * sizeof(SiteState);
        vec_push(&overlay->arena, &overlay->sites, site);
    }
}

/* So that a breakpoint on a function that shares another's body is still hit. */
static void name_shared_bodies(Linker *linker)
{
    Overlay *overlay = linker->overlay;
    uint32_t known = overlay->symbols.count;
    for (uint32_t i = 0; i < linker->input->copy_count; i++) {
        const Copy *copy = linker->input->copies[i];
        const Fragment *body = &copy->parts[PART_HOT];
        if (!body->same_as)
            continue;
        while (body->same_as)
            body = body->same_as;
        const char *name = function_name(linker->program, copy->entry, &overlay->arena);
        vec_push(&overlay->arena, &overlay->symbols,
                 (OverlaySymbol){body->address, body->size, 0, name, false});
    }
    if (overlay->symbols.count > known)
        vec_sort_by_address(&overlay->symbols);
}

static void add_copies(Linker *linker)
{
    const LinkInput *input = linker->input;
    Overlay *overlay = linker->overlay;
    for (PartKind part = PART_HOT; part < CODE_PART_COUNT; part++)
        for (uint32_t i = 0; i < input->copy_count; i++)
            add_code(linker, written_for(input->copies[i]), part);
    for (uint32_t i = 0; i < input->copy_count; i++) {
        const Copy *copy = input->copies[i];
        write_tables(linker, copy);
        if (is_for_file(linker))
            add_sites(overlay, copy);
        VEC_EACH (probe, &copy->probes)
            vec_push(&overlay->arena, &overlay->probes,
                     (ProbeCopy){probe->origin, address_of(copy, probe->place)});
        VEC_EACH (twin, &copy->loops)
            vec_push(&overlay->arena, &overlay->live.loops,
                     (ProbeCopy){twin->origin, address_of(copy, twin->place)});
        VEC_EACH (twin, &copy->inlined)
            vec_push(
                &overlay->arena, &overlay->live.inlined,
                (InlinedPlace){address_of(copy, twin->place),
                               linker->routines.copies[twin->origin]->parts[PART_HOT].address});
    }
    name_shared_bodies(linker);
    vec_sort_by_address(&overlay->probes);
    vec_sort_by_address(&overlay->live.loops);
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

static void add_idle_text(Linker *linker)
{
    Overlay *overlay = linker->overlay;
    size_t size = overlay->text.bytes.size;
    uint8_t *idle = arena_copy(&overlay->arena, linker->text, size, 1);
    for (uint32_t i = 0; i < linker->input->copy_count; i++) {
        const Copy *copy = linker->input->copies[i];
        make_text_idle(idle, overlay->text.address, copy);
        if (overlay->live.is_version)
            send_calls_back(idle, overlay->text.address, linker->program->module->image.start,
                            copy);
    }
    overlay->live.idle_text = (Bytes){idle, size};
}

static void equip_for_process(Linker *linker, const Counting *counting, RuntimeConfig config)
{
    Overlay *overlay = linker->overlay;
    if (!linker->input->tooling || linker->input->destination.way != INTO_NEW_MODULE)
        add_idle_text(linker);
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

/* To the runtime, a tool's overlay counts with no plan. In a process, the notes take its place. */
static void configure_tool_runtime(Linker *linker, const Tooling *tooling)
{
    ToolConfig config = tooling->config;
    Counting counting = {.config.block_bytes = linker->block_bytes};
    if (is_for_file(linker)) {
        config.cargo = add_data(linker, tooling->cargo.data, tooling->cargo.size);
        config.cargo_bytes = tooling->cargo.size;
        config.undo = write_undo_table(linker->input, linker->overlay, &linker->data);
    } else {
        counting.plan = tooling->cargo;
    }
    memcpy(linker->text + linker->runtime.tool_config, &config, sizeof config);
    configure_runtime(linker, &counting);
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
    vec_sort_by_address(&overlay->patches);
}

static bool is_patched(const Overlay *overlay, uint64_t address)
{
    uint32_t begun = vec_count_below(&overlay->patches, address + 1);
    return begun && address - overlay->patches.items[begun - 1].address <
                        overlay->patches.items[begun - 1].size;
}

static void list_new_addresses(Linker *linker)
{
    Overlay *overlay = linker->overlay;
    for (uint32_t i = 0; i < linker->input->copy_count; i++) {
        const Copy *copy = written_for(linker->input->copies[i]);
        const Fragment *hot = &copy->parts[PART_HOT];
        if (copy->is_pointed_to)
            vec_push(&overlay->arena, &overlay->addresses,
                     (NewAddress){copy->entry->start, hot->address, hot->size});
    }
    vec_sort_by_address(&overlay->addresses);
}

static bool is_trap(const Overlay *overlay, uint64_t address)
{
    uint32_t begun = vec_count_below(&overlay->traps, address + 1);
    return begun && address < overlay->traps.items[begun - 1].end;
}

/* An instruction that a patch cuts into never runs again. */
static void change_pointers(Linker *linker)
{
    Overlay *overlay = linker->overlay;
    VEC_EACH (field, &linker->input->pointers) {
        uint64_t value = field->entry->start + pointer_shift(linker, field->entry->start);
        if (!field->is_distance)
            vec_push(&overlay->arena, &overlay->fields,
                     (FieldChange){field->address, value, WORD_BYTES});
        else if (!is_trap(overlay, field->address) && !is_patched(overlay, field->address) &&
                 !is_patched(overlay, field->address + FIELD_BYTES - 1))
            vec_push(
                &overlay->arena, &overlay->fields,
                (FieldChange){field->address, value - field->address - FIELD_BYTES, FIELD_BYTES});
    }
}

/* Best is a return from a function with no frame, through which a backtrace goes on. */
uint64_t find_lone_return(const Program *program, const Overlay *overlay, Destination destination)
{
    uint64_t found = 0;
    VEC_EACH (region, &program->regions) {
        Bytes code = module_bytes_at(program->module, region->start);
        uint64_t last = region->end - 1;
        if (code.size < region->end - region->start ||
            code.data[last - region->start] != RETURN_BYTE || last == region->start ||
            (overlay ? is_patched(overlay, last) : region->reason != REASON_NONE) ||
            region->start == destination.loader_hook)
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

static void list_entries(Linker *linker)
{
    Overlay *overlay = linker->overlay;
    VEC_EACH (number, &linker->program->functions) {
        uint64_t entry = linker->program->regions.items[*number].start;
        if (linker->copy_of[*number])
            vec_push(&overlay->arena, &overlay->live.entries,
                     (ProbeCopy){entry, destination_of(linker, entry)});
    }
}

static void finish_for_process(Linker *linker)
{
    const LinkInput *input = linker->input;
    Overlay *overlay = linker->overlay;
    bool is_version = overlay->live.is_version;
    overlay->live.lone_return =
        is_version ? input->destination.lone_return
                   : find_lone_return(linker->program, overlay, input->destination);
    if (has_runtime(input))
        return;
    if (!is_version) {
        list_entries(linker);
        return;
    }
    for (uint32_t i = 0; i < input->copy_count; i++)
        take_out_meters(linker->text, input->copies[i], overlay);
    add_idle_text(linker);
}

static bool link_copies(Linker *linker, Error *err)
{
    const LinkInput *input = linker->input;
    const Program *program = linker->program;
    Overlay *overlay = linker->overlay;
    if (has_runtime(input) &&
        !runtime_image_read(&linker->runtime, input->tooling != NULL, &linker->scratch, err))
        return false;
    if (input->tooling) {
        linker->routines = input->tooling->routines;
        lay_out_block(linker, input->tooling);
        uint64_t *routines = linker->runtime.routines;
        if (!is_for_file(linker)) /* wrappers check, wherever they go */
            routines[RUNTIME_CHECK_THREAD] = routines[RUNTIME_CHECK_NOTHING];
    } else if (input->counting) {
        linker->block_bytes = input->counting->config.block_bytes;
    }
    linker->cells = gather_cells(input, overlay, &linker->scratch);
    assign_addresses(linker);
    if (!check_span(program->module, overlay, err))
        return false;

    linker->copy_of = arena_array(&linker->scratch, Copy *, program->regions.count);
    for (uint32_t i = 0; i < input->copy_count; i++)
        if (!input->copies[i]->is_partial)
            linker->copy_of[region_number(program, input->copies[i]->entry)] = input->copies[i];
    overlay->text.bytes.data = linker->text =
        arena_reserve(&overlay->arena, overlay->text.bytes.size, 1);
    memset(linker->text, BREAKPOINT_BYTE, overlay->text.bytes.size);
    if (has_runtime(input))
        add_runtime(linker);
    for (uint64_t done = 0; done < bytes_of_cells(overlay); done += WORD_BYTES)
        write_unsigned(&linker->data, EMPTY_CELL, WORD_BYTES);
    list_new_addresses(linker);
    add_routines(linker);
    add_copies(linker);
    add_patches(overlay, &input->redirects);
    overlay->traps = input->traps;
    vec_keep(&overlay->arena, &overlay->traps);
    change_pointers(linker);
    if (input->tooling)
        configure_tool_runtime(linker, input->tooling);
    else if (input->counting)
        configure_runtime(linker, input->counting);
    overlay->data.bytes = buffer_finish(&linker->data, &overlay->arena);
    if (!is_for_file(linker))
        finish_for_process(linker);
    return overlay->text.bytes.size == 0 || add_frames(linker, err);
}

bool link_overlay(const LinkInput *input, Overlay *overlay, Error *err)
{
    Linker linker = {.input = input, .program = input->program, .overlay = overlay};
    *overlay = (Overlay){.purpose = has_runtime(input) ? OVERLAY_INSTRUMENTED : OVERLAY_OPTIMIZED};
    overlay->live.is_version = input->destination.way == INTO_VERSIONS;
    overlay->live.counter_offset = linker.first_counter = input->destination.counter_offset;
    bool ok = link_copies(&linker, err);
    buffer_free(&linker.counter_sites);
    arena_free(&linker.scratch);
    if (!ok)
        arena_free(&overlay->arena);
    return ok;
}
