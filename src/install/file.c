/* file.c - plans the output as pieces over the module's bytes, then writes it in one pass. */
#include "install/file.h"

#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/output.h"
#include "debug/paths.h"
#include "debug/search.h"
#include "install/draft.h"
#include "install/origins.h"
#include "x86/encode.h"

void put_bytes(Draft *draft, uint64_t offset, Bytes bytes)
{
    if (bytes.size > 0)
        vec_push(&draft->arena, &draft->pieces, (FilePiece){offset, bytes});
}

uint64_t append_bytes(Draft *draft, Bytes bytes, uint64_t alignment)
{
    uint64_t offset = align_up(draft->size, alignment);
    put_bytes(draft, offset, bytes);
    draft->size = offset + bytes.size;
    return offset;
}

static uint64_t end_in_file(const Module *module, Bytes bytes)
{
    return bytes.size ? (uint64_t)(bytes.data + bytes.size - module->file.data) : 0;
}

static uint64_t end_of_segments(const Module *module)
{
    uint64_t end = module->header->e_phoff + module->segments.count * sizeof(Elf64_Phdr);
    VEC_EACH (segment, &module->segments)
        end = MAX(end, end_in_file(module, module_segment_bytes(module, segment)));
    return end;
}

/* What follows everything that the ELF headers describe. */
static Bytes appended_data(const Module *module)
{
    uint64_t end = MAX(end_of_segments(module),
                       module->header->e_shoff + module->sections.count * sizeof(Elf64_Shdr));
    VEC_EACH (section, &module->sections)
        end = MAX(end, end_in_file(module, module_section_bytes(module, section)));
    return (Bytes){module->file.data + end, module->file.size - end};
}

static void apply_patches(Draft *draft)
{
    VEC_EACH (patch, &draft->overlay->patches)
        put_at_address(draft, patch->address, (Bytes){patch->bytes, patch->size});
}

static void lay_traps(Draft *draft)
{
    uint64_t longest = 0;
    VEC_EACH (range, &draft->overlay->traps)
        longest = MAX(longest, range->end - range->start);
    const uint8_t *traps =
        memset(arena_reserve(&draft->arena, longest, 1), BREAKPOINT_BYTE, longest);
    VEC_EACH (range, &draft->overlay->traps)
        put_at_address(draft, range->start, (Bytes){traps, range->end - range->start});
}

/* It is not loaded, and strip keeps what it does not know. */
static void add_origins(Draft *draft)
{
    const Overlay *overlay = draft->overlay;
    if (overlay->origins.count)
        add_section(
            draft, ORIGINS_SECTION, (Elf64_Shdr){.sh_type = SHT_PROGBITS, .sh_addralign = 1},
            origins_encode(overlay->origins.items, overlay->origins.count,
                           overlay->text.address + overlay->text.bytes.size, &draft->arena));
}

/* The files that are written, and the one that their debug information comes from. */
typedef struct {
    Draft draft;
    Output output;
    Companion companion;
    DebugFile debug_file;
} Installer;

static bool is_separate(const Installer *installer)
{
    return strcmp(installer->debug_file.path, installer->draft.module->path) != 0;
}

/* Leaves it closed if there is none, or no use for it: a pipe has no folder for a companion. */
static void open_debug_file(Installer *installer)
{
    Draft *draft = &installer->draft;
    const char *path = draft->overlay->text.bytes.size
                           ? find_debug_file(&(Search){0}, draft->module, &draft->arena)
                           : NULL;
    Error unreadable;
    if (!path || !debug_file_open(&installer->debug_file, path, &unreadable))
        return;
    if (is_separate(installer) && !installer->output.target)
        debug_file_close(&installer->debug_file);
    else
        draft->has_source_lines = draft->overlay->origins.count > 0;
}

static bool add_debug_information(Installer *installer, Error *err)
{
    Draft *draft = &installer->draft;
    bool has_changed;
    if (!installer->debug_file.elf)
        return true;
    if (!is_separate(installer))
        return revise_debug_sections(draft, &installer->debug_file, &has_changed, err);

    Companion *companion = &installer->companion;
    begin_companion(companion, draft, &installer->debug_file);
    if (!revise_debug_sections(&companion->draft, &installer->debug_file, &has_changed, err))
        return false;
    if (has_changed)
        link_to_companion(draft, companion);
    return true;
}

static bool plan(Installer *installer, Error *err)
{
    Draft *draft = &installer->draft;
    const Module *module = draft->module;
    open_debug_file(installer);
    take_sections(draft);
    add_overlay_sections(draft);
    make_notes(draft);
    make_site_notes(draft);
    add_dynamic_aliases(draft); /* first, because the tables that it moves leave room */
    make_room_for_head(draft);

    /* Some programs find their appended data from the end of the file, and others by an offset that
     * they have stored. So it stays where it is, and ends the file as well. */
    Bytes appended = appended_data(module);
    draft->keeps_whole_file = appended.size > 0 && draft->shift == 0;
    draft->kept = module->file;
    if (!draft->keeps_whole_file)
        draft->kept.size = end_of_segments(module);

    lay_out_segments(draft);
    retarget_dynamic_tags(draft);
    apply_patches(draft);
    lay_traps(draft);
    change_function_pointers(draft);
    hide_aliases_from_linkers(draft);
    add_note_sections(draft);
    add_probe_notes(draft);
    add_origins(draft);
    if (!add_debug_information(installer, err))
        return false;
    add_symbol_table(draft);

    Elf64_Ehdr header = *module->header;
    if (!lay_out_sections(draft, &header, err))
        return false;
    append_bytes(draft, appended, 1);
    write_head(draft, header);
    vec_sort_by_address(&draft->pieces);
    write_build_id(draft);
    return !installer->companion.link || finish_companion(&installer->companion, draft, err);
}

/* What the output holds from `offset` on where no piece lies: the module's bytes, or zeros. */
static Bytes background_at(const Draft *draft, uint64_t offset)
{
    static const uint8_t zeros[PAGE_BYTES];
    const AddressRange halves[] = {{0, draft->split}, {draft->split, draft->kept.size}};
    for (size_t i = 0; i < COUNT(halves); i++) {
        uint64_t start = kept_offset(draft, halves[i].start),
                 size = halves[i].end - halves[i].start;
        if (offset < start)
            return (Bytes){zeros, MIN(start - offset, sizeof zeros)};
        if (offset - start < size)
            return (Bytes){draft->kept.data + halves[i].start + (offset - start),
                           size - (offset - start)};
    }
    return (Bytes){zeros, sizeof zeros};
}

static void write_background(const Draft *draft, uint64_t start, uint64_t end, FILE *file)
{
    while (start < end) {
        Bytes next = background_at(draft, start);
        next.size = MIN(next.size, end - start);
        fwrite(next.data, 1, next.size, file);
        start += next.size;
    }
}

static void write_pieces(const Draft *draft, FILE *file)
{
    uint64_t position = 0;
    VEC_EACH (piece, &draft->pieces) {
        if (piece->offset < position) /* corrupt tables can overlap */
            continue;
        write_background(draft, position, piece->offset, file);
        fwrite(piece->bytes.data, 1, piece->bytes.size, file);
        position = piece->offset + piece->bytes.size;
    }
}

/* The companion appears first, and goes again if the output cannot follow. */
static bool commit_with_companion(Installer *installer, Error *err)
{
    Draft *draft = &installer->companion.draft;
    const char *folder = path_folder(&draft->arena, installer->output.target);
    const char *path = path_join(&draft->arena, folder, installer->companion.link);
    bool existed = path_is_file(path);
    Output output;
    if (!output_open(&output, path, draft->module->mode & DEFFILEMODE, err))
        return false;
    write_pieces(draft, output.file);
    if (!output_commit(&output, err))
        return false;
    bool committed = output_commit(&installer->output, err);
    if (!committed && !existed)
        unlink(path);
    return committed;
}

static bool write_files(Installer *installer, Error *err)
{
    if (!plan(installer, err))
        return error_wrap(err, "%s", installer->draft.module->path);
    write_pieces(&installer->draft, installer->output.file);
    return installer->companion.link ? commit_with_companion(installer, err)
                                     : output_commit(&installer->output, err);
}

static void free_draft(Draft *draft)
{
    buffer_free(&draft->head);
    arena_free(&draft->arena);
}

bool install_file(const Module *module, const Overlay *overlay, const char *path,
                  void (*wrote_debug_file)(const char *name), Error *err)
{
    Installer installer = {.draft = {.module = module, .overlay = overlay}};
    bool installed = output_open(&installer.output, path, module->mode & ACCESSPERMS, err) &&
                     write_files(&installer, err);
    if (installed && installer.companion.link && wrote_debug_file)
        wrote_debug_file(installer.companion.link);
    output_discard(&installer.output);
    debug_file_close(&installer.debug_file);
    free_draft(&installer.companion.draft);
    free_draft(&installer.draft);
    return installed;
}
