/* image.c - loads the tool at its address, and shares its memory with the program.
 *
 * The loader takes the address of a file's first segment as a hint, so it gets a copy of the file
 * that has been moved there. All symbols are bound at once: the slots of the PLT may share a page
 * with the globals, where nothing but the tool may make changes. */
#include <dlfcn.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/prefixes.h"
#include "host/internal.h"

/* Plus a symbol's index. It is the kernel's, so a call to it faults. */
static const uint64_t MISSING_CALLS = 0xffffc00000000000;

ToolObject tool_object;

static bool check_definition(Error *err)
{
    uint32_t version;
    const Elf64_Sym *symbol = object_find_symbol(&tool_object, "hone_tool");
    const void *place = symbol && symbol->st_shndx != SHN_UNDEF
                            ? object_at(&tool_object, symbol->st_value, sizeof version)
                            : NULL;
    if (!place)
        return error_set(err, "it does not define hone_tool; a tool needs a HONE_TOOL(...) { }");
    memcpy(&version, place, sizeof version);
    if (version != HONE_API_VERSION)
        return error_set(err,
                         "it was built for API version %u, and this hone has version %d; build it "
                         "again with this hone's header",
                         version, HONE_API_VERSION);
    return symbol->st_size >= sizeof(hone_tool_definition) ||
           error_set(err, "its hone_tool is not what HONE_TOOL defines");
}

bool image_prepare(uint64_t seed, Error *err)
{
    if (!object_open(&tool_object, host.options.object, &host_arena, err) || !check_definition(err))
        return false;
    uint64_t size = tool_object.image.end - tool_object.image.start, step = tool_object.alignment;
    uint64_t first = align_up(TOOL_IMAGE_START, step);
    if (first > TOOL_IMAGE_END || size > TOOL_IMAGE_END - first)
        return error_set(err,
                         "its code and globals take over %d MB; use hone_alloc for large arrays",
                         (TOOL_IMAGE_END - TOOL_IMAGE_START) >> 20);
    object_move(&tool_object, first + seed % ((TOOL_IMAGE_END - first - size) / step + 1) * step);
    host.object = (Bytes){tool_object.data, tool_object.size};
    host.config.image = tool_object.image;
    return true;
}

bool image_imports(const char *name)
{
    const Elf64_Sym *symbol = object_find_symbol(&tool_object, name);
    return symbol && symbol->st_shndx == SHN_UNDEF;
}

uint64_t host_tool_address(const char *symbol)
{
    return object_find_symbol(&tool_object, symbol)->st_value;
}

const char *image_missing_call(uint64_t address)
{
    const ObjectSymbols *symbols = &tool_object.dynamic_symbols;
    uint64_t index = address - MISSING_CALLS;
    return index < symbols->count ? object_symbol_name(symbols, &symbols->items[index]) : NULL;
}

static void bind_symbol(Elf64_Sym *symbol, uint64_t address)
{
    symbol->st_info = ELF64_ST_INFO(STB_LOCAL, STT_FUNC);
    symbol->st_shndx = SHN_ABS;
    symbol->st_value = address;
}

/* The tool's own globals win over any of the same name in hone's libraries, as they do in routines.
 * The sidecar lacks the calls that inspect code, and has no use for them. */
static void settle_symbols(const ObjectSymbols *symbols)
{
    bool is_sidecar = !dlsym(RTLD_DEFAULT, "hone_insert_call") && host.options.is_baked;
    for (size_t i = 1; i < symbols->count; i++) {
        Elf64_Sym *symbol = &symbols->items[i];
        const char *name = object_symbol_name(symbols, symbol);
        if (symbol->st_shndx != SHN_UNDEF) {
            if (ELF64_ST_BIND(symbol->st_info) == STB_GLOBAL)
                symbol->st_other = STV_PROTECTED;
        } else if (is_sidecar) {
            if (starts_with(name, "hone_") && !dlsym(RTLD_DEFAULT, name))
                bind_symbol(symbol, MISSING_CALLS + i);
        } else if (host.options.is_baked && private_blocks_stand_in(name)) {
            bind_symbol(symbol, (uint64_t)private_blocks_stand_in(name));
        }
    }
}

/* It stays open, as the loader knows the tool by the descriptor's number. */
static int file_for_loader(void)
{
    Arena arena = {0};
    ToolObject copy;
    Error ignored;
    int file = -1;
    if (object_open(&copy, host.object, &arena, &ignored)) {
        settle_symbols(&copy.dynamic_symbols);
        file = memfd_create("hone-tool-file", MFD_CLOEXEC);
    }
    bool is_written = file >= 0 && write(file, copy.data, copy.size) == (ssize_t)copy.size;
    arena_free(&arena);
    return is_written ? file : -1;
}

typedef struct {
    char path[32];
    void *library;
} Opening;

static void open_library(void *context)
{
    Opening *opening = context;
    opening->library = dlopen(opening->path, RTLD_NOW | RTLD_LOCAL);
}

static bool is_zero_page(const uint8_t *page)
{
    return page[0] == 0 && memcmp(page, page + 1, PAGE_BYTES - 1) == 0;
}

static bool copy_to_memory_file(const Elf64_Phdr *segment)
{
    for (uint64_t page = segment->p_vaddr / PAGE_BYTES * PAGE_BYTES;
         page < segment->p_vaddr + segment->p_memsz; page += PAGE_BYTES)
        if (!is_zero_page((const uint8_t *)page) &&
            pwrite(memory_file_at(page), (void *)page, PAGE_BYTES, (off_t)shared_offset(page)) !=
                PAGE_BYTES)
            return false;
    return true;
}

static void add_piece(uint64_t start, uint64_t end, bool is_writable)
{
    if (start < end && memory_file_at(start) == host.memory)
        vec_push(&host_arena, &host.pieces,
                 (SharedPiece){{start, end}, shared_offset(start), is_writable});
}

static bool share_image(void)
{
    AddressRange image = tool_object.image, writable = tool_object.writable;
    for (size_t i = 0; i < tool_object.segments.count; i++) {
        const Elf64_Phdr *segment = &tool_object.segments.items[i];
        if (segment->p_type == PT_LOAD && (segment->p_flags & PF_R) &&
            !copy_to_memory_file(segment))
            return false;
    }
    add_piece(image.start, writable.start, false);
    add_piece(writable.start, writable.end, true);
    add_piece(writable.end, image.end, false);
    for (uint32_t i = 0; i < commons_parts.count; i++)
        add_piece(commons_parts.items[i].start, commons_parts.items[i].end, true);
    return writable.start == writable.end ||
           mmap((void *)writable.start, writable.end - writable.start, PROT_READ | PROT_WRITE,
                MAP_SHARED | MAP_FIXED, memory_file_at(writable.start),
                (off_t)shared_offset(writable.start)) != MAP_FAILED;
}

static const char *loader_complaint(const char *path)
{
    const char *text = dlerror();
    size_t length = strlen(path);
    if (!text)
        return "the loader does not say why";
    return strncmp(text, path, length) == 0 && text[length] == ':' ? text + length + 2 : text;
}

const hone_tool_definition *image_load(void)
{
    Opening opening = {0};
    int file = file_for_loader();
    if (file < 0) {
        host_fail("cannot load it: %m");
        return NULL;
    }
    snprintf(opening.path, sizeof opening.path, "/proc/self/fd/%d", file);
    if (!host_guard(STAGE_START, "constructors", open_library, &opening))
        return NULL;
    const void *definition = (const void *)object_find_symbol(&tool_object, "hone_tool")->st_value;
    if (!opening.library)
        host_fail("cannot load it: %s", loader_complaint(opening.path));
    else if (dlsym(opening.library, "hone_tool") != definition)
        host_fail("cannot load it: the address %#lx is taken", tool_object.image.start);
    else if (!share_image())
        host_fail("cannot share its memory: %m");
    return host.has_failed ? NULL : definition;
}

void image_run_destructors(void)
{
    const hone_routine *table = (void *)object_dynamic_value(&tool_object, DT_FINI_ARRAY);
    size_t count = object_dynamic_value(&tool_object, DT_FINI_ARRAYSZ) / sizeof *table;
    while (table && count > 0)
        table[--count]();
}
