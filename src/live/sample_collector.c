#include "live/sample_collector.h"

enum { OFFSET_BITS = 40 };

/* 0 outside the file's segments. */
static uint64_t address_of_offset(const Module *module, uint64_t offset)
{
    VEC_EACH (segment, &module->loads)
        if (offset - segment->p_offset < segment->p_filesz && (segment->p_flags & PF_X))
            return segment->p_vaddr + (offset - segment->p_offset);
    return 0;
}

/* By the unwind entry, else by a symbol. Code that has neither is a function of one byte. */
static ProfileFunction function_around(const Module *module, uint64_t address, AddressRange entry)
{
    uint32_t begun = vec_count_below(&module->functions, address + 1);
    const Symbol *symbol = begun ? &module->functions.items[begun - 1] : NULL;
    if (symbol && address - symbol->address < symbol->size &&
        (!entry.end || symbol->address > entry.start))
        entry = (AddressRange){symbol->address, symbol->address + symbol->size};
    if (!entry.end)
        entry = (AddressRange){address, address + 1};
    symbol = module_function_at(module, entry.start);
    return (ProfileFunction){.address = entry.start,
                             .size = entry.end - entry.start,
                             .name = symbol && symbol->name[0] ? symbol->name : NULL};
}

static Site site_in_no_module(const Collector *collector)
{
    return (Site){NO_INDEX, !collector->modules.count && !collector->functions.count,
                  STEP_ALONG_FRAME_POINTERS};
}

static Site study_site(Collector *collector, SampledFile *file, uint64_t address)
{
    arena_reset(&collector->scratch);
    FrameFacts facts = frame_facts_at(&file->frames, address, &collector->scratch);
    Site site = site_in_no_module(collector);
    site.step = facts.step;
    uint64_t original = translate_address(&file->translator, address);
    if (!original || !patterns_match_file(&collector->modules, file->path))
        return site;
    if (original != address)
        facts = frame_facts_at(&file->frames, original, &collector->scratch);

    ProfileModule module = {.path = file->path, .build_id = file->build_id, .runs = 1};
    memcpy(module.identity, file->identity, sizeof module.identity);
    ProfileFunction function = function_around(&file->module, original, facts.function);
    site.spot = tally_spot(&collector->tally, tally_module(&collector->tally, &module), &function,
                           original);
    site.is_wanted =
        patterns_match_function(&collector->functions, function.name, function.address);
    return site;
}

Location collector_locate_offset(Collector *collector, uint32_t file, uint64_t offset)
{
    SampledFile *opened = file != NO_INDEX ? files_open(&collector->files, file) : NULL;
    uint64_t address = opened ? address_of_offset(&opened->module, offset) : 0;
    return address ? (Location){opened, file, address, true} : (Location){.is_code = true};
}

static Location locate(Collector *collector, uint32_t process, uint64_t address)
{
    const MappedCode *code = spaces_find(&collector->spaces, process, address);
    return code ? collector_locate_offset(collector, code->file,
                                          code->offset + (address - code->range.start))
                : (Location){0};
}

static Site site_at(Collector *collector, Location location)
{
    if (!location.file)
        return site_in_no_module(collector);
    uint64_t key = (uint64_t)location.file_number << OFFSET_BITS ^ location.address;
    uint32_t index = map_get(&collector->site_indexes, key);
    if (index != NO_INDEX)
        return collector->sites.items[index];
    Site site = study_site(collector, location.file, location.address);
    map_put(&collector->arena, &collector->site_indexes, key, collector->sites.count);
    vec_push(&collector->arena, &collector->sites, site);
    return site;
}

/* Only for the start of an instruction. */
static Location past_patch(Location location)
{
    if (location.file)
        location.address = translator_skip_patch(&location.file->translator, location.address);
    return location;
}

uint32_t collector_spot(Collector *collector, Location location, bool is_start)
{
    return site_at(collector, is_start ? past_patch(location) : location).spot;
}

static void add_stack(Collector *collector, uint32_t process, const Sample *sample)
{
    FrameRegisters registers = sample->registers;
    Site site = site_at(collector, past_patch(locate(collector, process, registers.address)));
    if (!site.is_wanted)
        return;
    uint32_t spots[MAX_STACK_DEPTH], depth = 0;
    spots[depth++] = site.spot;
    while (depth < MAX_STACK_DEPTH && frame_step(sample, site.step, &registers)) {
        bool was_interrupted = site.step.kind == STEP_OUT_OF_SIGNAL;
        Location caller = locate(collector, process, registers.address - !was_interrupted);
        if (!caller.is_code)
            break;
        site = site_at(collector, was_interrupted ? past_patch(caller) : caller);
        if (site.spot != NO_INDEX || spots[depth - 1] != NO_INDEX)
            spots[depth++] = site.spot;
    }
    tally_stack(&collector->tally, spots, depth, 1);
}

void collector_add_branch(Collector *collector, Location from, Location to, uint64_t count)
{
    Site source = site_at(collector, from);
    if (source.is_wanted && source.spot != NO_INDEX && past_patch(from).address == from.address)
        tally_pair(&collector->tally, &collector->tally.branches, source.spot,
                   to.file == from.file ? site_at(collector, past_patch(to)).spot : NO_INDEX,
                   count);
}

/* A run through copies falls apart into the original blocks. An interrupt can leave a gap in the
 * records, so a run that goes backwards or far is none. */
void collector_add_run(Collector *collector, Location start, Location last, uint64_t count)
{
    if (!start.file || start.file != last.file || last.address - start.address > MAX_RUN_BYTES ||
        past_patch(start).address != start.address)
        return;
    const SampleTally *tally = &collector->tally;
    for (Location end = start; start.address <= last.address; start.address = end.address + 1) {
        uint64_t limit = translator_end_of_run(&start.file->translator, start.address);
        end.address = MIN(limit - 1, last.address);
        Site first = site_at(collector, start), final = site_at(collector, end);
        if (first.is_wanted && first.spot != NO_INDEX && final.spot != NO_INDEX &&
            tally->spots.items[first.spot].address <= tally->spots.items[final.spot].address)
            tally_pair(&collector->tally, &collector->tally.ranges, first.spot, final.spot, count);
    }
}

static void add_branches(Collector *collector, uint32_t process, Bytes branches)
{
    struct perf_branch_entry entry;
    Location next_source = {0};
    for (size_t offset = 0; offset + sizeof entry <= branches.size; offset += sizeof entry) {
        memcpy(&entry, branches.data + offset, sizeof entry);
        Location from = locate(collector, process, entry.from);
        Location to = locate(collector, process, entry.to);
        collector_add_branch(collector, from, to, 1);
        collector_add_run(collector, to, next_source, 1);
        next_source = from;
    }
}

void collector_take(Collector *collector, const Event *event)
{
    const CodeMapping *mapping = &event->mapping;
    switch (event->kind) {
    case EVENT_SAMPLE:
        add_stack(collector, event->process, &event->sample);
        add_branches(collector, event->process, event->sample.branches);
        break;
    case EVENT_MAPPING:
        spaces_map(&collector->spaces, event->process,
                   (MappedCode){mapping->range, mapping->offset,
                                files_note(&collector->files, event->process, mapping)});
        break;
    case EVENT_NEW_THREAD:
        if (event->process != event->parent_process)
            spaces_fork(&collector->spaces, event->parent_process, event->process);
        break;
    case EVENT_EXEC:
        spaces_exec(&collector->spaces, event->process);
        break;
    default:
        collector->lost += event->lost;
    }
}

void collector_free(Collector *collector)
{
    files_free(&collector->files);
    profile_free(&collector->tally.profile);
    arena_free(&collector->spaces.arena);
    arena_free(&collector->arena);
    arena_free(&collector->scratch);
}
