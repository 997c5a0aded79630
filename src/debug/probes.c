/* probes.c - a function goes by its GUID, the first 8 bytes of its name's MD5.
 *
 *     .pseudo_probe_desc   GUID, checksum (8 bytes each), the name's length (ULEB), the name
 *     .pseudo_probe        GUID, the numbers of probes and of inlined calls (ULEB), the probes,
 *                          and for each call its probe's id (ULEB) and a record like this one
 *     a probe              id (ULEB), flags, address, and perhaps a discriminator (ULEB)
 *
 * An address is a distance from the one before (SLEB) or else 8 bytes. clang 14 starts with a real
 * address. Later versions start at the function's symbol, or at the one whose GUID is the "address"
 * of a sentinel probe. */
#include "debug/probes.h"

#include <md5.h>
#include <string.h>

#include "base/map.h"

enum {
    KIND_MASK = 0x0f, /* 0 is a block, and the others are calls */
    IS_SENTINEL = 0x20,
    HAS_DISCRIMINATOR = 0x40,
    IS_DISTANCE = 0x80,
};

typedef struct {
    uint32_t scope; /* NO_INDEX if it, or one around it, has no description */
    uint64_t calls_left;
} OpenRecord;

typedef struct {
    ProbeMap *map;
    Arena *arena, scratch;
    Reader reader;
    IndexMap functions, symbols; /* by GUID */
    uint64_t *symbol_addresses;  /* 0 for a name that several have */
    VEC(OpenRecord) open;
    uint64_t address;
    bool has_address, has_real_addresses;
} Parser;

static Bytes section_bytes(const Module *binary, const char *name)
{
    const Elf64_Shdr *section = module_section(binary, name);
    return section ? module_section_bytes(binary, section) : (Bytes){0};
}

bool module_has_pseudo_probes(const Module *binary)
{
    return section_bytes(binary, ".pseudo_probe").size &&
           section_bytes(binary, ".pseudo_probe_desc").size;
}

static void add_symbol(Parser *parser, const char *name, uint64_t address)
{
    MD5_CTX hash;
    uint64_t digest[MD5_DIGEST_LENGTH / sizeof(uint64_t)];
    MD5Init(&hash);
    MD5Update(&hash, (const uint8_t *)name, strlen(name));
    MD5Final((uint8_t *)digest, &hash);
    uint32_t known = map_get(&parser->symbols, digest[0]);
    if (known == NO_INDEX) {
        parser->symbol_addresses[parser->symbols.count] = address;
        map_put(&parser->scratch, &parser->symbols, digest[0], parser->symbols.count);
    } else if (parser->symbol_addresses[known] != address) {
        parser->symbol_addresses[known] = 0;
    }
}

static void add_symbols(Parser *parser, const SymbolTable *table, const SourceMap *source)
{
    size_t most = (size_t)table->count + (source ? source->scopes.count : 0);
    parser->symbol_addresses = arena_array(&parser->scratch, uint64_t, most);
    for (const Elf64_Sym *symbol = table->items; symbol != table->items + table->count; symbol++)
        if (ELF64_ST_TYPE(symbol->st_info) == STT_FUNC && symbol->st_shndx != SHN_UNDEF)
            add_symbol(parser, symbol_name(table, symbol), symbol->st_value);
    for (uint32_t i = 0; source && i < source->scopes.count; i++) {
        const SourceScope *scope = &source->scopes.items[i];
        if (scope->caller == NO_INDEX && source->functions.items[scope->function].name)
            add_symbol(parser, source->functions.items[scope->function].name, scope->entry);
    }
}

static bool read_descriptions(Parser *parser, Bytes section)
{
    Reader reader = reader_over(section);
    while (reader_remaining(&reader)) {
        uint64_t guid = read_unsigned(&reader, sizeof guid);
        uint64_t checksum = read_unsigned(&reader, sizeof checksum);
        Bytes name = read_bytes(&reader, read_uleb(&reader));
        if (reader.failed)
            return false;
        if (!name.size || !name.data[0] || map_get(&parser->functions, guid) != NO_INDEX)
            continue;
        char *text = memcpy(arena_array(parser->arena, char, name.size + 1), name.data, name.size);
        map_put(&parser->scratch, &parser->functions, guid, parser->map->functions.count);
        vec_push(parser->arena, &parser->map->functions, (ProbedFunction){text, checksum});
    }
    return true;
}

static void go_to_symbol(Parser *parser, uint64_t guid, uint32_t scope)
{
    ProbeMap *map = parser->map;
    uint32_t symbol = map_get(&parser->symbols, guid);
    uint64_t address = symbol == NO_INDEX ? 0 : parser->symbol_addresses[symbol];
    if (address && scope != NO_INDEX)
        vec_push(parser->arena, &map->starts,
                 (ProbedStart){address, map->scopes.items[scope].function});
    if (!parser->has_real_addresses) {
        parser->address = address;
        parser->has_address = address;
    }
}

static void read_probe(Parser *parser, uint32_t scope)
{
    Reader *reader = &parser->reader;
    uint64_t id = read_uleb(reader);
    uint8_t flags = read_byte(reader);
    if (flags & IS_DISTANCE) {
        parser->address += (uint64_t)read_sleb(reader);
    } else if (flags & IS_SENTINEL) {
        go_to_symbol(parser, read_unsigned(reader, sizeof(uint64_t)), scope);
    } else {
        parser->address = read_unsigned(reader, sizeof(uint64_t));
        parser->has_address = parser->address; /* the linker writes 0 for code that it dropped */
        parser->has_real_addresses = true;
    }
    if (flags & HAS_DISCRIMINATOR)
        read_uleb(reader);
    if (!(flags & IS_SENTINEL) && parser->has_address && scope != NO_INDEX && id <= UINT16_MAX)
        vec_push(parser->arena, &parser->map->probes,
                 (Probe){parser->address, scope, (uint32_t)id, flags & KIND_MASK});
}

/* Reads a record up to its inlined calls, and leaves it open for them. */
static void open_record(Parser *parser)
{
    Reader *reader = &parser->reader;
    bool is_inlined = parser->open.count;
    uint32_t caller = is_inlined ? vec_last(&parser->open).scope : NO_INDEX, scope = NO_INDEX;
    uint64_t call_id = is_inlined ? read_uleb(reader) : 0;
    uint64_t guid = read_unsigned(reader, sizeof guid);
    uint32_t function = map_get(&parser->functions, guid);
    if (function != NO_INDEX && (!is_inlined || caller != NO_INDEX) && call_id <= UINT16_MAX) {
        scope = parser->map->scopes.count;
        vec_push(parser->arena, &parser->map->scopes,
                 (ProbeScope){function, caller, (uint32_t)call_id});
    }
    if (!is_inlined)
        go_to_symbol(parser, guid, scope);
    uint64_t probe_count = read_uleb(reader), call_count = read_uleb(reader);
    for (uint64_t i = 0; i < probe_count && !reader->failed; i++)
        read_probe(parser, scope);
    vec_push(&parser->scratch, &parser->open, (OpenRecord){scope, call_count});
}

static bool read_records(Parser *parser)
{
    while (!parser->reader.failed && (parser->open.count || reader_remaining(&parser->reader))) {
        if (parser->open.count && !vec_last(&parser->open).calls_left--)
            parser->open.count--;
        else
            open_record(parser);
    }
    return !parser->reader.failed;
}

bool probe_map_read(ProbeMap *map, const Module *binary, const SourceMap *source, Arena *arena,
                    Error *err)
{
    *map = (ProbeMap){0};
    Parser parser = {
        .map = map, .arena = arena, .reader = reader_over(section_bytes(binary, ".pseudo_probe"))};
    add_symbols(&parser, binary->symbols.count ? &binary->symbols : &binary->dynamic_symbols,
                source);
    bool ok = read_descriptions(&parser, section_bytes(binary, ".pseudo_probe_desc")) &&
              read_records(&parser);
    arena_free(&parser.scratch);
    if (!ok)
        return error_set(err, "%s: its pseudo-probes are damaged", binary->path);
    if (!map->probes.count)
        return error_set(err, "%s has pseudo-probes, but not the symbols that place them",
                         binary->path);
    vec_sort(&map->probes, compare_leading_address);
    vec_sort(&map->starts, compare_leading_address);
    return true;
}
