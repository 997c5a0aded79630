#include "live/agent_link.h"

#include <string.h>
#include <sys/mman.h>

#include "live/agent_image.h"
#include "live/auxiliary.h"
#include "live/inject.h"
#include "live/tool_events.h"
#include "x86/encode.h"

void agent_describe(AgentOverlay *overlay, AddressRange text, AddressRange data,
                    AddressRange frame_index)
{
    const AddressRange ranges[AGENT_SEGMENTS] = {text, data, frame_index};
    overlay->text = text.start;
    overlay->text_size = text.end - text.start;
    overlay->frame_index = frame_index.start;
    for (size_t i = 0; i < AGENT_SEGMENTS; i++) {
        uint64_t offset = ranges[i].start - text.start, size = ranges[i].end - ranges[i].start;
        overlay->segments[i] =
            (Elf64_Phdr){.p_type = i + 1 < AGENT_SEGMENTS ? PT_LOAD : PT_GNU_EH_FRAME,
                         .p_flags = i == 0 ? PF_R | PF_X : PF_R,
                         .p_offset = offset,
                         .p_vaddr = offset,
                         .p_paddr = offset,
                         .p_filesz = size,
                         .p_memsz = size,
                         .p_align = 1};
    }
}

uint32_t agent_free_entry(const Process *process)
{
    uint32_t entry = 0;
    while (entry < process->table.count && process->table.items[entry].text_size)
        entry++;
    return entry < MAX_AGENT_OVERLAYS ? entry : NO_INDEX;
}

void agent_set_entry(Process *process, uint32_t entry, const AgentOverlay *overlay)
{
    uint64_t address = AGENT_FIELD(process, overlays) + entry * sizeof *overlay;
    if (entry == process->table.count)
        vec_push(&process->arena, &process->table, *overlay);
    process->table.items[entry] = *overlay;
    if (overlay->text_size)
        process_write(process, address + WORD_BYTES, (const uint8_t *)overlay + WORD_BYTES,
                      sizeof *overlay - WORD_BYTES);
    process_write_word(process, address, overlay->text_size);
    process_write_word(process, AGENT_FIELD(process, overlay_count), process->table.count);
}

bool agent_read_table(Process *process)
{
    uint64_t count = 0;
    process_read(process, AGENT_FIELD(process, overlay_count), &count, sizeof count);
    process->table.count = process->table.capacity = MIN(count, MAX_AGENT_OVERLAYS);
    process->table.items = arena_array(&process->arena, AgentOverlay, process->table.count);
    return process_read(process, AGENT_FIELD(process, overlays), process->table.items,
                        process->table.count * sizeof(AgentOverlay));
}

bool agent_find(Process *process)
{
    process->agent = runner_agent(process);
    process->table.count = 0;
    return process->agent && agent_read_table(process);
}

bool agent_lists(const Process *process, const Loaded *module)
{
    return module->entry < process->table.count &&
           memcmp(&process->table.items[module->entry], &module->overlay, sizeof(AgentOverlay)) ==
               0;
}

/* The agent's own frames are in its table too, for callbacks that unwind through them. */
static void add_own_entry(Process *process, uint64_t neighbour)
{
    const AgentImage *image = agent_image();
    AgentOverlay own = {.module_address = neighbour};
    AddressRange tables = {process->agent + image->header->frame_index,
                           process->agent + image->bytes.size};
    agent_describe(&own, (AddressRange){process->agent, tables.start}, tables, tables);
    agent_set_entry(process, 0, &own);
}

static bool map_agent(Thread *thread, const Maps *maps, uint64_t neighbour, Error *err)
{
    Process *process = thread->process;
    uint64_t data_bytes = align_up(sizeof(AgentData), PAGE_BYTES);
    uint64_t address = maps_room_near(maps, neighbour, AGENT_TEXT_BYTES + data_bytes);
    int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE;
    Batch batch;
    batch.count = 0;
    batch_add(&batch, mmap, address, AGENT_TEXT_BYTES, PROT_READ | PROT_EXEC, flags, -1);
    batch_then(&batch, mmap, address + AGENT_TEXT_BYTES, data_bytes, PROT_READ | PROT_WRITE, flags,
               -1);
    if (!inject(thread, &batch, err) || !batch_succeeded(&batch, 0, err))
        return false;
    if (!process_write(process, address, agent_image()->bytes.data, agent_image()->bytes.size))
        return error_from_errno(err, "its code cannot be written");
    process->agent = address;
    add_own_entry(process, neighbour);
    runner_note_agent(process);
    return true;
}

bool agent_install(Thread *thread, const Maps *maps, uint64_t neighbour, Error *err)
{
    Process *process = thread->process;
    return (process->agent || map_agent(thread, maps, neighbour, err)) &&
           (process_write_word(process, AGENT_FIELD(process, is_traced), true) ||
            error_set(err, "it has ended"));
}

static uint64_t real_function(const Process *process, Hook hook)
{
    uint64_t real = 0;
    process_read(process, AGENT_FIELD(process, real) + hook * sizeof real, &real, sizeof real);
    return real;
}

static uint64_t stand_in(const Process *process, Hook hook)
{
    return process->agent + agent_image()->header->hooks[hook];
}

/* Its one instruction is replaced last, so a thread finds the old function or the whole jump. */
static void hook_loader(Process *process, const Loaded *loader)
{
    const ModuleFacts *facts = &loader->file->facts;
    uint64_t address = loader->bias + facts->loader_hook;
    int64_t distance =
        (int64_t)(process->agent + agent_image()->header->loader_hook - address - JUMP_BYTES);
    if (distance != (int32_t)distance) {
        process_report_gap(
            process,
            "libraries that it loads later are left out: there is no room near its loader");
        return;
    }
    Encoding jump = encode_jump(false, (int32_t)distance);
    process_write(process, address + 1, jump.bytes + 1, JUMP_BYTES - 1);
    process_write(process, address, jump.bytes, 1);
    process->loader_state = facts->loader_state ? loader->bias + facts->loader_state : 0;
}

typedef struct {
    const HookSite *items;
    uint32_t count;
} HookSites;

#define SITES_OF(module)                                                                           \
    (&(HookSites){(module)->file->facts.hook_sites, (module)->file->facts.hook_site_count})

static void hook_symbol(const Process *process, const Loaded *module, const HookSite *site)
{
    process_write_word(process, module->bias + site->address,
                       stand_in(process, site->hook) - module->bias);
}

void agent_hook_module(Process *process, const Loaded *module)
{
    if (module->file->facts.loader_hook)
        hook_loader(process, module);
    VEC_EACH (site, SITES_OF(module)) {
        if (!site->is_symbol ||
            (site->hook >= FIRST_TOOL_HOOK && !tool_sees_code(process->session->job)))
            continue;
        /* The first C library that has a function is the one to stand in for. */
        uint64_t real = real_function(process, site->hook),
                 function = module->bias + site->function;
        if (real && real != function)
            continue;
        process_write_word(process, AGENT_FIELD(process, real) + site->hook * sizeof real,
                           function);
        hook_symbol(process, module, site);
    }
}

static void hook_slot(const Process *process, const Loaded *module, const HookSite *site,
                      uint64_t function)
{
    uint64_t bound = 0;
    if (!site->is_symbol &&
        process_read(process, module->bias + site->address, &bound, sizeof bound) && bound &&
        bound == function)
        process_write_word(process, module->bias + site->address, stand_in(process, site->hook));
}

void agent_hook_slots(const Process *process, const Loaded *module)
{
    VEC_EACH (site, SITES_OF(module))
        hook_slot(process, module, site, real_function(process, site->hook));
}

/* Of all the hooks, this one does the same whichever C library is asked. */
void agent_hook_outsiders(const Process *process, const LoadedVec *modules)
{
    const Hook hook = HOOK__dl_find_object;
    if (!real_function(process, hook))
        return;
    VEC_EACH (library, modules)
        VEC_EACH (symbol, SITES_OF(library)) {
            if (!symbol->is_symbol || symbol->hook != hook)
                continue;
            hook_symbol(process, library, symbol);
            VEC_EACH (user, modules)
                VEC_EACH (slot, SITES_OF(user))
                    if (slot->hook == hook)
                        hook_slot(process, user, slot, library->bias + symbol->function);
        }
}

bool agent_extend_headers(Thread *thread, const Loaded *program)
{
    const Process *process = thread->process;
    Elf64_Phdr segments[MAX_STATIC_SEGMENTS];
    Auxiliary table = auxiliary_find(thread, AT_PHDR), number = auxiliary_find(thread, AT_PHNUM);
    uint64_t address = AGENT_FIELD(process, static_segments), count = 0;
    if (number.value > MAX_STATIC_SEGMENTS - AGENT_SEGMENTS ||
        !process_read(process, table.value, segments, number.value * sizeof *segments))
        return false;
    for (uint64_t i = 0; i < number.value; i++) {
        if (segments[i].p_type == PT_PHDR)
            segments[i].p_vaddr = address - program->bias;
        if (segments[i].p_type != PT_GNU_EH_FRAME)
            segments[count++] = segments[i];
    }
    for (size_t i = 0; i < AGENT_SEGMENTS; i++) {
        segments[count] = program->overlay.segments[i];
        segments[count++].p_vaddr += program->overlay.text - program->bias;
    }
    return process_write(process, address, segments, count * sizeof *segments) &&
           process_write_word(process, table.address, address) &&
           process_write_word(process, number.address, count);
}
