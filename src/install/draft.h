/* draft.h - an output file while it is being planned. Private to src/install.
 *
 * No code or data of the module changes its address. The file is laid out as
 *
 *     head | the module's segments, with the new text among or after them |
 *     new read-only segment | other sections | section headers | data appended to the module
 *
 * The head holds the ELF header, the program headers and the notes. Old kernels and `strip` want
 * the program headers right after the ELF header, so the head grows over the start of the module's
 * first segment. The loader's tables that were there move to the new read-only segment. Where
 * something else is in the way, the head gets a segment of its own. */
#pragma once

#include "debug/debug_file.h"
#include "emit/overlay.h"

typedef struct {
    Elf64_Shdr header;
    const char *name;
    uint64_t old_address;
    Bytes bytes;
    bool is_fresh; /* `bytes` are not at their place among the bytes kept from the module */
} Section;

typedef VEC(Section) SectionVec;

/* Bytes at an offset of the output. They take the place of what the module has there. */
typedef struct {
    uint64_t offset;
    Bytes bytes;
} FilePiece;

typedef struct {
    const Module *module;
    const Overlay *overlay;
    Arena arena;

    /* The module's come first and keep their indexes until the tables are written. Adding a section
     * moves the others. */
    SectionVec sections;
    uint32_t old_section_count;
    uint32_t old_loaded_end, new_loaded_count; /* new loaded sections will follow the old ones */
    VEC(Elf64_Phdr) segments;

    Buffer head;
    uint64_t head_address;
    bool head_has_segment;
    Bytes kept;          /* the start of the module's file, which is copied */
    uint64_t shift;      /* the offset in the output of its first byte */
    uint64_t split, gap; /* `gap` bytes are inserted at its offset `split` */
    bool keeps_whole_file;
    VEC(FilePiece) pieces;
    uint64_t size; /* of the file so far */

    Bytes new_notes;
    size_t hone_note_size;     /* it is the first of them */
    uint64_t new_notes_offset; /* in the head */
    PlacedBytes site_notes;    /* for the copies, in the new read-only segment */
    Bytes build_id;            /* once it is written */
    uint32_t text_section, alias_count;
    bool has_source_lines; /* for the copies, here or in a companion */
    bool is_companion;     /* it is not loaded, and holds nothing of the module's file */
} Draft;

/* The offset in the output of a byte that is kept from the module's file. */
static inline uint64_t kept_offset(const Draft *draft, uint64_t old)
{
    return draft->shift + old + (old >= draft->split ? draft->gap : 0);
}

/* file.c */
void put_bytes(Draft *draft, uint64_t offset, Bytes bytes);

/* Adds bytes at the end of the file, and returns their offset. */
uint64_t append_bytes(Draft *draft, Bytes bytes, uint64_t alignment);

static inline bool is_loaded(const Section *section)
{
    return section->header.sh_flags & SHF_ALLOC;
}

/* inferred_sections.c */
SectionVec infer_sections(const Module *module, Arena *arena);

/* loader_tables.c: the tables that only dynamic tags refer to, which is why they can move. */

typedef struct {
    const char *name;
    uint32_t type, entry_size;
    int64_t address_tag, size_tag; /* some have no size tag */
} LoaderTable;

enum { LOADER_TABLE_COUNT = 10 };
extern const LoaderTable LOADER_TABLES[LOADER_TABLE_COUNT];

/* NULL unless one section is exactly that table. */
Section *loader_table_section(Draft *draft, int64_t address_tag);
bool is_loader_table(const Draft *draft, const Section *section);

/* Places the fresh tables from `address` on, and returns where they end. */
uint64_t place_loader_tables(Draft *draft, uint64_t address);
void retarget_dynamic_tags(Draft *draft);

/* aliases.c */
void add_dynamic_aliases(Draft *draft);
void hide_aliases_from_linkers(Draft *draft); /* after the segments are laid out */

/* pointers.c */

/* NULL unless pointers to the function that starts there now lead to its copy. */
const NewAddress *new_address_of(const Overlay *overlay, uint64_t origin);

/* After the segments are laid out. */
void change_function_pointers(Draft *draft);

/* notes.c */
void make_notes(Draft *draft);
void add_note_sections(Draft *draft);
void add_probe_notes(Draft *draft);
void make_site_notes(Draft *draft);

/* The notes of sites hold distances. These notes have just moved up by `distance`. */
void retarget_site_notes(uint8_t *notes, size_t size, uint64_t distance);
void write_build_id(Draft *draft);
void repeat_build_id(Draft *companion, Bytes id);

/* head.c */
void make_room_for_head(Draft *draft);
void write_head(Draft *draft, Elf64_Ehdr header);

/* segments.c */
uint32_t count_new_segments(const Draft *draft); /* at most, and without one for the head */
void lay_out_segments(Draft *draft);

/* The offset in the output of a loaded address. */
uint64_t offset_of_address(const Draft *draft, uint64_t address);
void put_at_address(Draft *draft, uint64_t address, Bytes bytes);

/* sections.c */

/* Returns the new section's index. All loaded sections are added before any other. */
uint32_t add_section(Draft *draft, const char *name, Elf64_Shdr header, Bytes bytes);
void replace_contents(Section *section, Bytes bytes);

/* A loaded section over bytes that are written anyway, or over zeros that take no room. */
void add_placed_section(Draft *draft, const char *name, Elf64_Shdr header, uint64_t size);

/* One that is not loaded, or NULL. */
Section *find_section(Draft *draft, const char *name);

void take_sections(Draft *draft);
void add_overlay_sections(Draft *draft);

/* The index that a section has in the output, once all loaded sections are added. */
uint32_t final_index(const Draft *draft, uint32_t index);
bool lay_out_sections(Draft *draft, Elf64_Ehdr *header, Error *err);

/* symbols.c */
void add_symbol_table(Draft *draft);

/* debug_sections.c */

/* Replaces the draft's debug sections, which are those of `file`, by ones that cover the copies.
 * What is damaged stays as it is. */
bool revise_debug_sections(Draft *draft, DebugFile *file, bool *has_changed, Error *err);

/* companion.c */

typedef struct {
    Module module; /* this and the overlay have the symbols of the debug file */
    Overlay overlay;
    Draft draft;
    char *link; /* the output's debug link, which starts with the name; NULL: none is needed */
} Companion;

/* The output has all its loaded sections by then. `file` outlives the companion. */
void begin_companion(Companion *companion, const Draft *output, const DebugFile *file);
void link_to_companion(Draft *output, Companion *companion);

/* Needs the output's build id, and fills in its link. */
bool finish_companion(Companion *companion, const Draft *output, Error *err);
