#include "live/facts.h"

#include "base/prefixes.h"
#include "x86/decode.h"
#include "x86/encode.h"
#include "x86/gs_setters.h"

static const char *const hook_names[HOOK_COUNT] = {
#define X(name) #name,
    AGENT_HOOKS(X)
#undef X
};

static Hook hook_named(const char *name)
{
    Hook hook = 0;
    while (hook < HOOK_COUNT && strcmp(hook_names[hook], name) != 0)
        hook++;
    return hook;
}

static void add_site(ModuleFacts *facts, HookSite site)
{
    if (site.hook < HOOK_COUNT && facts->hook_site_count < MAX_HOOK_SITES)
        facts->hook_sites[facts->hook_site_count++] = site;
}

/* Others that define these names wrap the C library's, and find the hook when they look for it. */
static bool is_c_library(const Module *module)
{
    static const char *const prefixes[] = {"libc.so", "libc.musl", "libdl.so", "ld-linux"};
    const char *soname = module_soname(module);
    for (size_t i = 0; soname && i < COUNT(prefixes); i++)
        if (starts_with(soname, prefixes[i]))
            return true;
    return module_has_dynamic_symbol(module, "_dl_debug_addr"); /* musl's may have no name */
}

/* The function does nothing, so a jump can replace it if padding follows. */
static bool has_room_for_hook(const Module *module, uint64_t address)
{
    Decoder decoder = {0};
    Bytes code = module_bytes_at(module, address);
    size_t offset = 0;
    for (const Shape *shape; offset < JUMP_BYTES &&
                             (shape = decode(&decoder, code.data + offset, code.size - offset)) &&
                             (shape_is_padding(shape) || shape->flow == FLOW_RETURN ||
                              shape->operation == OP_END_BRANCH);)
        offset += shape->length;
    decoder_free(&decoder);
    return offset >= JUMP_BYTES;
}

static void read_symbols(const Module *module, ModuleFacts *facts)
{
    const SymbolTable *table = &module->dynamic_symbols;
    for (uint32_t i = 0; i < table->count; i++) {
        const Elf64_Sym *symbol = &table->items[i];
        const char *name = symbol_name(table, symbol);
        if (symbol->st_shndx == SHN_UNDEF)
            continue;

        uint64_t value_field = module_dynamic_value(module, DT_SYMTAB) + i * sizeof *symbol +
                               offsetof(Elf64_Sym, st_value);
        if (ELF64_ST_TYPE(symbol->st_info) == STT_FUNC)
            add_site(facts, (HookSite){value_field, symbol->st_value, hook_named(name), true});
        if (strcmp(name, "_dl_debug_state") == 0 && has_room_for_hook(module, symbol->st_value))
            facts->loader_hook = symbol->st_value;
        if (strcmp(name, "_r_debug") == 0)
            facts->loader_state = symbol->st_value;
    }
}

/* It makes its own system calls, and may be linked in with no symbols. So this goes by its text,
 * which is in two parts here lest hone find it in itself. */
static bool holds_leak_checker(const Module *module)
{
    static const char *const message[] = {"LeakSanitizer does not work", " under ptrace"};
    VEC_EACH (segment, &module->loads) {
        Bytes bytes = module_segment_bytes(module, segment);
        const uint8_t *found = memmem(bytes.data, bytes.size, message[0], strlen(message[0]));
        size_t rest = found ? bytes.size - (size_t)(found - bytes.data) - strlen(message[0]) : 0;
        if (rest >= strlen(message[1]) &&
            memcmp(found + strlen(message[0]), message[1], strlen(message[1])) == 0)
            return true;
    }
    return false;
}

static void set_text(ModuleFacts *facts, const Elf64_Phdr *text)
{
    facts->text = (AddressRange){text->p_vaddr, text->p_vaddr + text->p_filesz};
    facts->text_offset = text->p_offset;
}

void facts_turn_to_converted(ModuleFacts *facts)
{
    if (facts->converted.p_filesz == 0)
        return;
    set_text(facts, &facts->converted);
    facts->obstacle = (Error){0};
}

static void find_obstacle(const Module *module, ModuleFacts *facts)
{
    const Elf64_Phdr *text = NULL;
    VEC_EACH (segment, &module->loads)
        if ((segment->p_flags & PF_X) && (!text || segment->p_filesz > text->p_filesz))
            text = segment;
    if (text)
        set_text(facts, text);
    VEC_EACH (segment, &module->loads)
        if (module->was_converted && (segment->p_flags & PF_X))
            facts->converted = *segment;
    VEC_EACH (code, &module->code)
        facts->code_bytes += code->end - code->start;

    if (module->made_by_hone)
        error_set(&facts->obstacle, "hone wrote it; sample it with --mode sample");
    else if (!text || !module->code.count)
        error_set(&facts->obstacle, "it holds no code");
    else if ((text->p_flags & PF_W) || module_dynamic_tag(module, DT_TEXTREL) ||
             (module_dynamic_value(module, DT_FLAGS) & DF_TEXTREL))
        error_set(&facts->obstacle, "its code is changed at run time");
}

void module_facts(const Module *module, ModuleFacts *facts)
{
    memset(facts, 0, sizeof *facts);
    facts->is_module = true;
    facts->image = module->image;
    facts->position_independent = module->position_independent;
    facts->is_library = module_serves_as_library(module);
    facts->has_go_code = module->has_go_code;
    facts->sets_gs = file_sets_gs(module->file);
    facts->site_count = module->sites.count;
    VEC_EACH (site, &module->sites)
        if (!facts->site_guard || site->state < facts->site_guard)
            facts->site_guard = site->state;
    if (module_soname(module))
        strncpy(facts->soname, module_soname(module), sizeof facts->soname - 1);
    find_obstacle(module, facts);
    if (is_c_library(module))
        read_symbols(module, facts);
    facts->checks_for_leaks = holds_leak_checker(module);
    facts->is_library |= facts->loader_hook != 0;
    facts->is_static = !facts->is_library && !module_segment(module, PT_INTERP);
    VEC_EACH (relocation, &module->relocations)
        if (relocation->symbol)
            add_site(facts,
                     (HookSite){relocation->address, 0, hook_named(relocation->symbol), false});
}
