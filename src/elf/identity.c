/* identity.c - a hash of a module's memory image that `strip` does not change.
 *
 * strip rewrites the headers, moves the ends of segments, zeroes the padding between sections and
 * renumbers the sections that dynamic symbols name. So the image is rebuilt page by page with zeros
 * in all those places, and the pages that hold anything are hashed with their addresses. A file
 * that has lost its section headers keeps its identity if its padding was zero to begin with. */
#include <string.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "elf/module.h"

typedef struct {
    uint64_t address;
    Bytes bytes;
} Piece;

typedef VEC(Piece) PieceVec;

typedef struct {
    XXH3_state_t state;
    const Module *module;
    uint64_t page_address;
    uint8_t page[PAGE_BYTES];
} Hasher;

static void hash_page(Hasher *hasher)
{
    static const uint8_t zeros[PAGE_BYTES];
    if (memcmp(hasher->page, zeros, PAGE_BYTES) == 0)
        return;
    XXH3_128bits_update(&hasher->state, &hasher->page_address, sizeof hasher->page_address);
    XXH3_128bits_update(&hasher->state, hasher->page, PAGE_BYTES);
    memset(hasher->page, 0, PAGE_BYTES);
}

/* Zeroes, in `copy`, whatever part of `field` lies in `source`. Both point into the file. */
static void blank(uint8_t *copy, Bytes source, const void *field, size_t size)
{
    const uint8_t *start = MAX((const uint8_t *)field, source.data);
    const uint8_t *end = MIN((const uint8_t *)field + size, source.data + source.size);
    if (start < end)
        memset(copy + (start - source.data), 0, (size_t)(end - start));
}

static void blank_section_numbers(uint8_t *copy, Bytes source, const SymbolTable *table)
{
    if (table->count == 0)
        return;
    ptrdiff_t offset = source.data - (const uint8_t *)table->items;
    for (size_t i = (size_t)MAX(offset, 0) / sizeof(Elf64_Sym);
         i < table->count && (const uint8_t *)&table->items[i] < source.data + source.size; i++)
        blank(copy, source, &table->items[i].st_shndx, sizeof table->items[i].st_shndx);
}

static void add_piece(Hasher *hasher, Piece piece)
{
    const Module *module = hasher->module;
    for (size_t done = 0; done < piece.bytes.size;) {
        uint64_t address = piece.address + done, offset = address % PAGE_BYTES;
        if (address - offset != hasher->page_address) {
            hash_page(hasher);
            hasher->page_address = address - offset;
        }
        Bytes source = {piece.bytes.data + done, MIN(piece.bytes.size - done, PAGE_BYTES - offset)};
        uint8_t *copy = memcpy(hasher->page + offset, source.data, source.size);
        blank(copy, source, module->header, sizeof(Elf64_Ehdr));
        blank(copy, source, module->segments.items, module->segments.count * sizeof(Elf64_Phdr));
        blank_section_numbers(copy, source, &module->dynamic_symbols);
        done += source.size;
    }
}

static PieceVec loaded_pieces(const Module *module, Arena *arena)
{
    PieceVec pieces = {0};
    VEC_EACH (section, &module->sections) {
        Bytes bytes = module_bytes_at(module, section->sh_addr);
        bytes.size = MIN(bytes.size, module_section_bytes(module, section).size);
        if ((section->sh_flags & SHF_ALLOC) && bytes.size > 0)
            vec_push(arena, &pieces, (Piece){section->sh_addr, bytes});
    }
    vec_sort_by_address(&pieces);
    if (pieces.count > 0)
        return pieces;
    VEC_EACH (segment, &module->loads) {
        vec_push(arena, &pieces, (Piece){segment->p_vaddr, module_segment_bytes(module, segment)});
    }
    return pieces;
}

void module_identity(const Module *module, uint8_t identity[MODULE_IDENTITY_BYTES])
{
    Hasher hasher = {.module = module};
    XXH3_128bits_reset(&hasher.state);
    XXH3_128bits_update(&hasher.state, &module->header->e_entry, sizeof module->header->e_entry);

    Arena scratch = {0};
    PieceVec pieces = loaded_pieces(module, &scratch);
    uint64_t covered = 0;
    VEC_EACH (piece, &pieces) {
        if (piece->address < covered) /* only in a corrupt file; keeps the work linear */
            continue;
        add_piece(&hasher, *piece);
        covered = piece->address + piece->bytes.size;
    }
    hash_page(&hasher);
    arena_free(&scratch);

    XXH128_canonical_t digest;
    XXH128_canonicalFromHash(&digest, XXH3_128bits_digest(&hasher.state));
    memcpy(identity, digest.digest, MODULE_IDENTITY_BYTES);
}
