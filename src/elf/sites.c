#include "elf/sites.h"

#include <inttypes.h>
#include <string.h>

#include "base/map.h"
#include "elf/load.h"
#include "elf/notes.h"

enum { FIELD_BYTES = 4, JUMP_OPCODE = 0xe9 };

static const char *const REGISTER_NAMES[] = {"rax", "rcx", "rdx", "rbx", "rsp", "rbp",
                                             "rsi", "rdi", "r8",  "r9",  "r10", "r11",
                                             "r12", "r13", "r14", "r15"};

static uint8_t register_from_name(const char *name)
{
    for (size_t i = 0; i < COUNT(REGISTER_NAMES); i++)
        if (strcmp(name + (*name == '%'), REGISTER_NAMES[i]) == 0)
            return (uint8_t)i;
    return SITE_NO_REGISTER;
}

static uint64_t read_distance(Reader *fields, uint64_t start)
{
    uint64_t field = start + fields->position;
    return field + (uint64_t)read_signed(fields, FIELD_BYTES);
}

static bool read_site(Bytes description, uint64_t address, MarkSite *site)
{
    Reader fields = reader_over(description);
    site->address = read_distance(&fields, address);
    site->state = read_distance(&fields, address);
    site->key = (uint32_t)read_unsigned(&fields, FIELD_BYTES);
    site->kind = read_byte(&fields);
    site->flags = read_byte(&fields);
    site->reg = register_from_name(read_string(&fields));
    site->name = read_string(&fields);
    bool reads_register = site->kind == SITE_POINT_INTEGER || site->kind == SITE_POINT_REAL ||
                          site->kind == SITE_END_OF_REGISTER;
    return !fields.failed && site->kind <= SITE_END_OF_REGISTER &&
           reads_register == (site->reg != SITE_NO_REGISTER);
}

void site_describe(const MarkSite *site, uint64_t address, Buffer *out)
{
    write_unsigned(out, site->address - (address + offsetof(SiteNote, code)), FIELD_BYTES);
    write_unsigned(out, site->state - (address + offsetof(SiteNote, state)), FIELD_BYTES);
    write_unsigned(out, site->key, FIELD_BYTES);
    write_byte(out, site->kind);
    write_byte(out, site->flags);
    if (site->reg != SITE_NO_REGISTER)
        write_byte(out, '%');
    write_string(out, site->reg == SITE_NO_REGISTER ? "" : REGISTER_NAMES[site->reg]);
    write_string(out, site->kind == SITE_END_OF_KEY ? "" : site->name);
}

static bool has_no_op(const Module *module, const MarkSite *site)
{
    Bytes code = module_bytes_at(module, site->address);
    return code.size >= SITE_BYTES && code.data[SITE_SWITCH] == SITE_OFF &&
           code.data[SITE_SWITCH + 1] == JUMP_OPCODE &&
           module_is_code(module, (AddressRange){site->address, site->address + SITE_BYTES});
}

static bool has_state(const Module *module, const MarkSite *site)
{
    VEC_EACH (load, &module->loads)
        if (site->state - load->p_vaddr < load->p_memsz)
            return (load->p_flags & PF_W) &&
                   site->state - load->p_vaddr + sizeof(SiteState) <= load->p_memsz;
    return false;
}

static bool read_segment(Module *module, const Elf64_Phdr *segment, Error *err)
{
    NoteReader notes = notes_in_segment(module, segment);
    notes.alignment = FIELD_BYTES; /* Some linkers put notes of both alignments in one segment. */
    for (Note note; note_next(&notes, &note);) {
        if (!note_is(&note, SITE_NOTE_OWNER, NOTE_SITE))
            continue;
        uint64_t address =
            segment->p_vaddr + (uint64_t)(note.description.data - notes.reader.bytes.data);
        MarkSite site;
        if (!read_site(note.description, address, &site))
            return error_set(err, "corrupt note of a mark at 0x%" PRIx64, address);
        if (has_no_op(module, &site) && has_state(module, &site))
            vec_push(&module->arena, &module->sites, site);
    }
    return true;
}

static void name_keyed_ends(Module *module)
{
    Arena scratch = {0};
    IndexMap begins = {0};
    VEC_EACH (site, &module->sites)
        if (site->kind == SITE_BEGIN && site->key)
            map_put(&scratch, &begins, site->key, (uint32_t)(site - module->sites.items));
    VEC_EACH (site, &module->sites) {
        uint32_t begin = site->kind == SITE_END_OF_KEY ? map_get(&begins, site->key) : NO_INDEX;
        if (begin != NO_INDEX)
            site->name = module->sites.items[begin].name;
    }
    arena_free(&scratch);
}

bool load_sites(Module *module, Error *err)
{
    uint64_t total = 0;
    VEC_EACH (segment, &module->segments) {
        if (segment->p_type != PT_NOTE)
            continue;
        total += notes_in_segment(module, segment).reader.bytes.size;
        if (total > 2 * module->file.size) /* or each note could be read thousands of times */
            return error_set(err, "corrupt program headers: the segments of notes overlap");
        if (!read_segment(module, segment, err))
            return false;
    }
    vec_sort_by_address(&module->sites);
    name_keyed_ends(module);
    return true;
}

const MarkSite *module_site_at(const Module *module, uint64_t address)
{
    uint32_t index = vec_count_below(&module->sites, address);
    bool found = index < module->sites.count && module->sites.items[index].address == address;
    return found ? &module->sites.items[index] : NULL;
}
