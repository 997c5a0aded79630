#include "passes/providers.h"

#include <assert.h>

#include "profile/heat.h"

/* A function that wraps another of the same name runs about as often, and comes first. */
enum { INTERPOSER_WEIGHT = 4 };

static const ProfileFunction *more_called(const ProfileFunction *best, const Provider *provider,
                                          uint64_t address)
{
    const ProfileFunction *other = function_with_entry(provider->profile, address);
    return other && other->calls > (best ? best->calls : 0) ? other : best;
}

/* Of the functions that the resolver names, the one that was called most; or NULL. */
static const ProfileFunction *find_implementation(const Provider *provider, Decoder *decoder,
                                                  uint64_t address)
{
    const Module *module = &provider->module;
    const ProfileFunction *resolver = function_with_entry(provider->profile, address), *best = NULL;
    Bytes code = module_bytes_at(module, address);
    size_t size = resolver ? MIN(code.size, resolver->size) : 0, offset = 0;
    for (const Shape *shape;
         offset < size && (shape = decode(decoder, code.data + offset, size - offset));
         offset += shape->length) {
        const uint8_t *bytes = code.data + offset;
        uint64_t named = shape->base == RIP ? shape_target(shape, bytes, address + offset)
                                            : (uint64_t)shape_immediate(shape, bytes);
        const Relocation *word = module_relocation_at(module, named);
        if (shape->flow == FLOW_NEXT && (shape->base == RIP || !module->position_independent))
            best = more_called(best, provider, word ? word->value : named);
    }
    return best;
}

static void add_exports(Providers *providers, const Provider *provider, Decoder *decoder)
{
    const SymbolTable *table = &provider->module.dynamic_symbols;
    for (const Elf64_Sym *symbol = table->items; symbol < table->items + table->count; symbol++) {
        if (symbol->st_shndx == SHN_UNDEF)
            continue;
        const ProfileFunction *function =
            ELF64_ST_TYPE(symbol->st_info) == STT_GNU_IFUNC
                ? find_implementation(provider, decoder, symbol->st_value)
                : more_called(NULL, provider, symbol->st_value);
        if (function)
            vec_push(&providers->arena, &providers->exports,
                     (Export){symbol_name(table, symbol), provider, function});
    }
}

static bool open_provider(Provider *provider, const ProfileModule *profile)
{
    Error ignored;
    uint8_t identity[MODULE_IDENTITY_BYTES];
    provider->profile = profile;
    if (!module_open(&provider->module, profile->path, &ignored))
        return false;
    module_identity(&provider->module, identity);
    bool is_same = memcmp(identity, profile->identity, sizeof identity) == 0;
    if (!is_same)
        module_close(&provider->module);
    return is_same;
}

static int compare_exports(const void *a, const void *b)
{
    const Export *first = a, *second = b;
    int order = strcmp(first->name, second->name);
    order = order ? order : strcmp(first->provider->profile->path, second->provider->profile->path);
    return order ? order : compare_numbers(first->function->address, second->function->address);
}

void providers_open(Providers *providers, const Profile *profile, const Patterns *files)
{
    Decoder decoder = {0};
    *providers = (Providers){0};
    VEC_EACH (module, &profile->modules) {
        if (!module_is_hot(profile, module) || !patterns_match_file(files, module->path) ||
            profile_find_module(profile, module->identity) != module)
            continue;
        Provider *provider = arena_array(&providers->arena, Provider, 1);
        if (!open_provider(provider, module))
            continue;
        vec_push(&providers->arena, &providers->modules, provider);
        add_exports(providers, provider, &decoder);
    }
    vec_sort(&providers->exports, compare_exports);
    decoder_free(&decoder);
}

void providers_close(Providers *providers)
{
    VEC_EACH (provider, &providers->modules)
        module_close(&(*provider)->module);
    arena_free(&providers->arena);
}

static bool is_needed(const Module *module, const Provider *provider)
{
    const char *soname = module_soname(&provider->module);
    Bytes names = module->dynamic_symbols.strings;
    VEC_EACH (entry, &module->dynamic)
        if (entry->d_tag == DT_NEEDED && entry->d_un.d_val < names.size &&
            strcmp(basename((const char *)names.data + entry->d_un.d_val),
                   soname ? soname : basename(provider->module.path)) == 0)
            return true;
    return false;
}

static uint32_t exports_before(const Providers *providers, const char *name)
{
    uint32_t low = 0, high = providers->exports.count;
    while (low < high) {
        uint32_t middle = low + (high - low) / 2;
        if (strcmp(providers->exports.items[middle].name, name) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static Export guess_by_name(const Providers *providers, const Module *module, const char *name)
{
    Export best = {0};
    double best_weight = 0;
    for (uint32_t i = exports_before(providers, name);
         i < providers->exports.count && strcmp(providers->exports.items[i].name, name) == 0; i++) {
        Export each = providers->exports.items[i];
        bool interposes =
            each.provider->profile != providers->own && !is_needed(module, each.provider);
        double weight = (double)each.function->calls * (interposes ? INTERPOSER_WEIGHT : 1);
        if (weight > best_weight) {
            best = each;
            best_weight = weight;
        }
    }
    return best;
}

Export guess_export(const Providers *providers, const Module *module, Decoder *decoder,
                    uint64_t slot)
{
    const Relocation *relocation = module_relocation_at(module, slot);
    if (relocation->symbol)
        return guess_by_name(providers, module, relocation->symbol);
    VEC_EACH (provider, &providers->modules)
        if ((*provider)->profile == providers->own) {
            const ProfileFunction *function =
                find_implementation(*provider, decoder, relocation->value);
            return (Export){NULL, function ? *provider : NULL, function};
        }
    return (Export){0};
}

Binding guess_binding(const Providers *providers, const Module *module, Decoder *decoder,
                      uint64_t slot)
{
    Export guess = guess_export(providers, module, decoder, slot);
    assert(guess.function && guess.provider);
    Reader word = reader_over(module_bytes_at(module, slot));
    Binding binding = {.slot = slot,
                       .unbound = read_unsigned(&word, sizeof(uint64_t)),
                       .function = guess.function->address,
                       .is_needed = is_needed(module, guess.provider)};
    memcpy(binding.provider, guess.provider->profile->identity, sizeof binding.provider);
    return binding;
}
