#include "debug/debug_file.h"

#include <elfutils/libdwelf.h>
#include <fcntl.h>
#include <gelf.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/compression.h"
#include "base/parallel.h"
#include "base/prefixes.h"
#include "debug/elfutils.h"
#include "elf/size_limit.h"

enum {
    COMPRESSED_WITH_ZSTD = 2, /* which libelf does not know yet */
    MAX_EXPANSION = 4096,
};

bool debug_file_open(DebugFile *file, const char *path, Error *err)
{
    *file = (DebugFile){.path = path};
    struct stat status;
    if (stat(path, &status) != 0 || !S_ISREG(status.st_mode))
        return error_set(err, "%s: there is no such file", path);
    if (!check_elf_size((uint64_t)status.st_size, err))
        return error_wrap(err, "%s", path);
    file->descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
    if (file->descriptor < 0)
        return error_from_errno(err, "%s: cannot open", path);
    elf_version(EV_CURRENT);
    file->elf = elf_begin(file->descriptor, ELF_C_READ_MMAP, NULL);
    const Elf64_Ehdr *header = elf64_getehdr(file->elf);
    heed_elfutils();
    if (header && header->e_ident[EI_DATA] == ELFDATA2LSB)
        return true;
    elf_end(file->elf);
    close(file->descriptor);
    file->elf = NULL;
    return error_set(err, "%s: is not an ELF file for x86-64", path);
}

void debug_file_close(DebugFile *file)
{
    if (file->elf) {
        heed_elfutils();
        elf_end(file->elf);
        close(file->descriptor);
    }
    arena_free(&file->arena);
    *file = (DebugFile){0};
}

static const char *section_name(const DebugFile *file, Elf_Scn *section)
{
    size_t names;
    const Elf64_Shdr *header = elf64_getshdr(section);
    if (!header || header->sh_type == SHT_NOBITS || elf_getshdrstrndx(file->elf, &names) != 0)
        return "";
    const char *name = elf_strptr(file->elf, names, header->sh_name);
    return name ? name : "";
}

/* NULL if it holds no debug information. */
static const char *section_kind(const char *name)
{
    static const char *const prefixes[] = {".debug_", ".zdebug_"};
    for (size_t i = 0; i < COUNT(prefixes); i++)
        if (starts_with(name, prefixes[i]))
            return name + strlen(prefixes[i]);
    return NULL;
}

static Bytes section_bytes(Elf_Scn *section)
{
    const Elf_Data *data = elf_getdata(section, NULL);
    heed_elfutils();
    return data && data->d_buf ? (Bytes){data->d_buf, data->d_size} : (Bytes){0};
}

Bytes debug_file_section(const DebugFile *file, const char *kind)
{
    for (Elf_Scn *section = NULL; (section = elf_nextscn(file->elf, section));) {
        const char *found = section_kind(section_name(file, section));
        if (found && strcmp(found, kind) == 0)
            return section_bytes(section);
    }
    return (Bytes){0};
}

static bool maps_code(const char *kind)
{
    static const char *const kinds[] = {"abbrev", "addr",     "info", "line",        "line_str",
                                        "ranges", "rnglists", "str",  "str_offsets", "types"};
    for (size_t i = 0; i < COUNT(kinds); i++)
        if (strcmp(kind, kinds[i]) == 0)
            return true;
    return false;
}

typedef struct {
    const char *name;
    uint32_t method;
    Bytes packed;
    Elf_Data *data;
    bool succeeded;
} Expansion;

typedef VEC(Expansion) ExpansionVec;

/* Gives the section room for its contents, which libelf then takes for the file's own. */
static Expansion plan_expansion(DebugFile *file, Elf_Scn *section)
{
    elf64_getshdr(section)->sh_flags &= ~(uint64_t)SHF_COMPRESSED;
    Expansion expansion = {.name = section_name(file, section)};
    Bytes bytes = section_bytes(section);
    Elf64_Chdr header;
    if (bytes.size < sizeof header)
        return expansion;
    expansion.packed = (Bytes){bytes.data + sizeof header, bytes.size - sizeof header};
    memcpy(&header, bytes.data, sizeof header);
    if (header.ch_size / MAX_EXPANSION > bytes.size)
        return expansion;
    char *room = arena_reserve(&file->arena, header.ch_size + 1, 1);
    room[header.ch_size] = '\0'; /* libdw does not check that the last string ends */
    expansion.method = header.ch_type;
    expansion.data = elf_getdata(section, NULL);
    expansion.data->d_buf = room;
    expansion.data->d_size = header.ch_size;
    return expansion;
}

static void expand(void *context, uint32_t worker, uint32_t index)
{
    (void)worker;
    Expansion *expansion = &((ExpansionVec *)context)->items[index];
    Bytes packed = expansion->packed;
    Elf_Data *data = expansion->data;
    if (expansion->method == ELFCOMPRESS_ZLIB) {
        uLongf size = data->d_size;
        expansion->succeeded =
            zlib_result(uncompress(data->d_buf, &size, packed.data, packed.size)) == Z_OK &&
            size == data->d_size;
    } else if (expansion->method == COMPRESSED_WITH_ZSTD) {
        expansion->succeeded = zstd_result(ZSTD_decompress(data->d_buf, data->d_size, packed.data,
                                                           packed.size)) == data->d_size;
    }
}

static bool has_addresses(const char *kind)
{
    return maps_code(kind) || strcmp(kind, "loc") == 0 || strcmp(kind, "loclists") == 0 ||
           strcmp(kind, "aranges") == 0;
}

static bool expand_obsolete_form(Elf_Scn *section)
{
    bool is_expanded = elf_compress_gnu(section, 0, 0) >= 0;
    heed_elfutils();
    return is_expanded;
}

static bool unpack(DebugFile *file, bool (*is_wanted)(const char *kind), Error *err)
{
    ExpansionVec expansions = {0};
    for (Elf_Scn *section = NULL; (section = elf_nextscn(file->elf, section));) {
        const char *name = section_name(file, section), *kind = section_kind(name);
        Elf64_Shdr *header = elf64_getshdr(section); /* libelf's own copy */
        if (kind && !is_wanted(kind))
            header->sh_type = SHT_NOBITS;
        else if (kind && (header->sh_flags & SHF_COMPRESSED))
            vec_push(&file->arena, &expansions, plan_expansion(file, section));
        else if (kind && name[1] == 'z' && !expand_obsolete_form(section))
            return error_set(err, "cannot expand %s", name);
    }
    heed_elfutils();
    parallel_for_long(expansions.count, expand, &expansions);
    VEC_EACH (expansion, &expansions)
        if (!expansion->succeeded)
            return error_set(err, "cannot expand %s", expansion->name);
    return true;
}

bool debug_file_unpack(DebugFile *file, Error *err)
{
    return unpack(file, maps_code, err);
}

bool debug_file_unpack_all(DebugFile *file, Error *err)
{
    return unpack(file, has_addresses, err);
}

Bytes debug_file_build_id(const DebugFile *file)
{
    const void *id;
    ssize_t size = dwelf_elf_gnu_build_id(file->elf, &id);
    return size > 0 ? (Bytes){id, (size_t)size} : (Bytes){0};
}

uint32_t debug_file_checksum(const DebugFile *file)
{
    size_t size;
    const char *bytes = elf_rawfile(file->elf, &size);
    heed_elfutils();
    return (uint32_t)crc32_z(0, (const uint8_t *)bytes, size);
}

static int compare_symbols(const void *a, const void *b)
{
    const Symbol *left = a, *right = b;
    if (left->address != right->address)
        return compare_numbers(left->address, right->address);
    int order = compare_numbers(left->name[0] == '_', right->name[0] == '_');
    order = order ? order : compare_numbers(strlen(left->name), strlen(right->name));
    return order ? order : strcmp(left->name, right->name);
}

static void add_functions(const DebugFile *file, Elf_Scn *table, SymbolVec *functions, Arena *arena)
{
    Elf_Data *data = elf_getdata(table, NULL);
    Bytes strings = section_bytes(elf_getscn(file->elf, elf64_getshdr(table)->sh_link));
    if (!strings.size || strings.data[strings.size - 1] != '\0')
        return;
    const char *kept = arena_copy(arena, strings.data, strings.size, 1);
    Elf64_Sym symbol;
    for (int i = 0; gelf_getsym(data, i, &symbol); i++) {
        unsigned type = ELF64_ST_TYPE(symbol.st_info);
        if ((type == STT_FUNC || type == STT_GNU_IFUNC) && symbol.st_shndx != SHN_UNDEF &&
            symbol.st_name < strings.size && kept[symbol.st_name])
            vec_push(arena, functions,
                     (Symbol){symbol.st_value, symbol.st_size, kept + symbol.st_name, false});
    }
}

SymbolVec debug_file_functions(const DebugFile *file, Arena *arena)
{
    SymbolVec functions = {0};
    for (Elf_Scn *section = NULL; (section = elf_nextscn(file->elf, section));) {
        const Elf64_Shdr *header = elf64_getshdr(section);
        if (header && header->sh_type == SHT_SYMTAB) {
            add_functions(file, section, &functions, arena);
            break;
        }
    }
    vec_sort(&functions, compare_symbols);
    return functions;
}
