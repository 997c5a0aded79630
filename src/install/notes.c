/* notes.c - the notes of an output file: hone's own, the build id, sites and USDT probes. */
#include "elf/notes.h"

#include <string.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "install/draft.h"

#define BUILD_ID_SECTION ".note.gnu.build-id"

enum { NOTE_ALIGNMENT = 4, NEW_BUILD_ID_BYTES = 20 };

static void begin_note(Buffer *out, const char *owner, uint32_t type, size_t description_size)
{
    Elf64_Nhdr header = {(Elf64_Word)strlen(owner) + 1, (Elf64_Word)description_size, type};
    write_bytes(out, &header, sizeof header);
    write_string(out, owner);
    write_padding(out, NOTE_ALIGNMENT, 0);
}

static void write_hone_note(Buffer *out, const Module *module, OverlayPurpose purpose)
{
    uint8_t identity[MODULE_IDENTITY_BYTES];
    module_identity(module, identity);
    begin_note(out, HONE_NOTE_OWNER, HONE_NOTE_TYPE,
               sizeof(uint32_t) + sizeof identity + module->build_id.size);
    write_unsigned(out, purpose, sizeof(uint32_t));
    write_bytes(out, identity, sizeof identity);
    write_bytes(out, module->build_id.data, module->build_id.size);
    write_padding(out, NOTE_ALIGNMENT, 0);
}

/* A module's own build id is overwritten. If it has none, one follows hone's note. */
void make_notes(Draft *draft)
{
    Buffer out = {0};
    write_hone_note(&out, draft->module, draft->overlay->purpose);
    draft->hone_note_size = out.size;
    if (draft->module->build_id.size == 0) {
        begin_note(&out, ELF_NOTE_GNU, NT_GNU_BUILD_ID, NEW_BUILD_ID_BYTES);
        memset(buffer_extend(&out, NEW_BUILD_ID_BYTES), 0, NEW_BUILD_ID_BYTES);
    }
    draft->new_notes = buffer_finish(&out, &draft->arena);
}

static void add_note_section(Draft *draft, const char *name, size_t start, size_t end)
{
    if (start == end)
        return;
    Elf64_Shdr header = {.sh_type = SHT_NOTE,
                         .sh_flags = SHF_ALLOC,
                         .sh_addr = draft->head_address + draft->new_notes_offset + start,
                         .sh_addralign = NOTE_ALIGNMENT};
    add_placed_section(draft, name, header, end - start);
}

void add_note_sections(Draft *draft)
{
    add_note_section(draft, ".note.hone", 0, draft->hone_note_size);
    add_note_section(draft, BUILD_ID_SECTION, draft->hone_note_size, draft->new_notes.size);
}

static uint64_t end_of_read_only_parts(const Overlay *overlay)
{
    const PlacedBytes parts[] = {overlay->data, overlay->frames.exceptions, overlay->frames.frames,
                                 overlay->frames.index};
    uint64_t end = 0;
    for (size_t i = 0; i < COUNT(parts); i++)
        end = MAX(end, parts[i].address + parts[i].bytes.size);
    return end;
}

void make_site_notes(Draft *draft)
{
    if (draft->overlay->sites.count == 0)
        return;
    uint64_t start = align_up(end_of_read_only_parts(draft->overlay), NOTE_ALIGNMENT);
    size_t header_size = sizeof(Elf64_Nhdr) + align_up(sizeof SITE_NOTE_OWNER, NOTE_ALIGNMENT);
    Buffer out = {0}, description = {0};
    VEC_EACH (site, &draft->overlay->sites) {
        description.size = 0;
        site_describe(site, start + out.size + header_size, &description);
        begin_note(&out, SITE_NOTE_OWNER, NOTE_SITE, description.size);
        write_bytes(&out, description.data, description.size);
        write_padding(&out, NOTE_ALIGNMENT, 0);
    }
    buffer_free(&description);
    draft->site_notes =
        (PlacedBytes){.address = start, .bytes = buffer_finish(&out, &draft->arena)};
    Elf64_Shdr header = {.sh_type = SHT_NOTE,
                         .sh_flags = SHF_ALLOC,
                         .sh_addr = start,
                         .sh_addralign = NOTE_ALIGNMENT};
    add_section(draft, ".note.hone.sites", header, draft->site_notes.bytes);
}

static size_t distances_in(const Note *note)
{
    if (note_is(note, SITE_NOTE_OWNER, NOTE_SITE))
        return offsetof(SiteNote, key) / sizeof(int32_t);
    return note_is(note, SITE_NOTE_OWNER, NOTE_LIBRARY);
}

void retarget_site_notes(uint8_t *notes, size_t size, uint64_t distance)
{
    NoteReader reader = {reader_over((Bytes){notes, size}), NOTE_ALIGNMENT};
    for (Note note; note_next(&reader, &note);) {
        uint8_t *field = notes + (note.description.data - notes);
        for (size_t i = MIN(distances_in(&note), note.description.size / sizeof(int32_t)); i > 0;
             i--, field += sizeof(int32_t)) {
            uint32_t value;
            memcpy(&value, field, sizeof value);
            value -= (uint32_t)distance;
            memcpy(field, &value, sizeof value);
        }
    }
}

static void write_probe_copies(Buffer *out, const Draft *draft, const Note *note)
{
    ProbeAddress probe = probe_address(draft->module, note);
    const Overlay *overlay = draft->overlay;
    for (uint32_t i = vec_count_below(&overlay->probes, probe.actual);
         i < overlay->probes.count && overlay->probes.items[i].origin == probe.actual; i++) {
        size_t field = out->size + (size_t)(note->description.data - note->record.data);
        uint64_t address = probe.recorded + (overlay->probes.items[i].address - probe.actual);
        write_bytes(out, note->record.data, note->record.size);
        write_padding(out, NOTE_ALIGNMENT, 0);
        memcpy(out->data + field, &address, sizeof address);
    }
}

void add_probe_notes(Draft *draft)
{
    const Module *module = draft->module;
    const Elf64_Shdr *old = module_section(module, PROBE_NOTE_SECTION);
    if (!old || (old->sh_flags & SHF_ALLOC) || draft->overlay->probes.count == 0)
        return;
    Buffer out = {0};
    NoteReader notes = notes_in_section(module, old);
    for (Note note; note_next(&notes, &note);) {
        write_bytes(&out, note.record.data, note.record.size);
        write_padding(&out, NOTE_ALIGNMENT, 0);
        if (note_is(&note, PROBE_NOTE_OWNER, PROBE_NOTE_TYPE))
            write_probe_copies(&out, draft, &note);
    }
    replace_contents(&draft->sections.items[old - module->sections.items],
                     buffer_finish(&out, &draft->arena));
}

static bool is_part_of(Bytes part, Bytes whole)
{
    return (uintptr_t)part.data - (uintptr_t)whole.data < whole.size;
}

/* The module's own bytes need no second reading: hone's note holds their hash. */
static void hash_contents(const Draft *draft, uint8_t *id, size_t size)
{
    XXH3_state_t state;
    XXH3_128bits_reset(&state);
    VEC_EACH (piece, &draft->pieces) {
        XXH3_128bits_update(&state, &piece->offset, sizeof piece->offset);
        if (piece->bytes.size > 0 && !is_part_of(piece->bytes, draft->module->file))
            XXH3_128bits_update(&state, piece->bytes.data, piece->bytes.size);
    }
    for (size_t done = 0; done < size; done += sizeof(XXH128_canonical_t)) {
        XXH128_canonical_t digest;
        XXH128_canonicalFromHash(&digest, XXH3_128bits_digest(&state));
        memcpy(id + done, &digest, MIN(sizeof digest, size - done));
        XXH3_128bits_update(&state, &digest, sizeof digest);
    }
}

/* Where in the file the build id has ended up. */
static AddressRange build_id_offsets(const Draft *draft)
{
    Bytes old = draft->module->build_id;
    if (old.size == 0) {
        uint64_t end = draft->new_notes_offset + draft->new_notes.size;
        return (AddressRange){end - NEW_BUILD_ID_BYTES, end};
    }
    VEC_EACH (section, &draft->sections) {
        if (is_part_of(old, section->bytes)) {
            uint64_t start = section->header.sh_offset + (uint64_t)(old.data - section->bytes.data);
            return (AddressRange){start, start + old.size};
        }
    }
    uint64_t start = kept_offset(draft, (uint64_t)(old.data - draft->module->file.data));
    return (AddressRange){start, start + old.size};
}

/* Keeps the pieces in order, and splits the one that `change` lies in, if any. */
static void overwrite(Draft *draft, FilePiece change)
{
    uint64_t end = change.offset + change.bytes.size;
    FilePiece *before = &draft->pieces.items[vec_count_below(&draft->pieces, change.offset) - 1];
    Bytes rest = {0};
    if (before->offset + before->bytes.size >= end) {
        size_t skipped = end - before->offset;
        rest = (Bytes){before->bytes.data + skipped, before->bytes.size - skipped};
        before->bytes.size = change.offset - before->offset;
    }
    put_bytes(draft, change.offset, change.bytes);
    put_bytes(draft, end, rest);
    vec_sort_by_address(&draft->pieces);
}

void write_build_id(Draft *draft)
{
    AddressRange place = build_id_offsets(draft);
    size_t size = place.end - place.start;
    uint8_t *id = arena_reserve(&draft->arena, size, 1);
    hash_contents(draft, id, size);
    draft->build_id = (Bytes){id, size};
    overwrite(draft, (FilePiece){place.start, draft->build_id});
}

void repeat_build_id(Draft *companion, Bytes id)
{
    Buffer out = {0};
    begin_note(&out, ELF_NOTE_GNU, NT_GNU_BUILD_ID, id.size);
    write_bytes(&out, id.data, id.size);
    write_padding(&out, NOTE_ALIGNMENT, 0);
    Bytes note = buffer_finish(&out, &companion->arena);
    VEC_EACH (section, &companion->sections) {
        if (strcmp(section->name, BUILD_ID_SECTION) == 0) {
            section->header.sh_type = SHT_NOTE;
            replace_contents(section, note);
            return;
        }
    }
    add_section(companion, BUILD_ID_SECTION,
                (Elf64_Shdr){.sh_type = SHT_NOTE, .sh_addralign = NOTE_ALIGNMENT}, note);
}
