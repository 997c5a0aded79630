#include "live/binder.h"

#include "x86/encode.h"

static const char *loader_name(const Loaded *module)
{
    const KnownFile *file = module->file;
    return file->facts.soname[0] ? file->facts.soname : basename(file->path);
}

static bool has_namesake(const Process *process, const Loaded *module)
{
    VEC_EACH (other, &process->modules)
        if (other != module && strcmp(loader_name(other), loader_name(module)) == 0)
            return true;
    return false;
}

static bool is_guessed(const Loaded *module, const Binding *binding)
{
    return memcmp(module->file->identity, binding->provider, sizeof binding->provider) == 0;
}

static bool outlives(const Process *process, const Loaded *provider, const Loaded *caller,
                     const Binding *binding)
{
    return provider == caller || provider->is_permanent ||
           (binding->is_needed && is_guessed(provider, binding) &&
            !has_namesake(process, provider));
}

static const Loaded *guessed_provider(const Process *process, const Loaded *caller,
                                      const Binding *binding)
{
    if (is_guessed(caller, binding))
        return caller;
    const Loaded *found = NULL;
    VEC_EACH (module, &process->modules)
        if (is_guessed(module, binding) && (!found || module->is_permanent))
            found = module;
    return found;
}

static const Loaded *module_holding(const Process *process, uint64_t address)
{
    VEC_EACH (module, &process->modules)
        if (range_contains(module->file->facts.text, address - module->bias))
            return module;
    return NULL;
}

/* The function itself if it has none. */
static uint64_t copy_of(const Loaded *module, uint64_t function)
{
    if (!module->package)
        return function;
    const PackageHeader *header = module->package->header;
    const ProbeCopy *entries = package_piece(header, PIECE_ENTRIES);
    uint32_t count = (uint32_t)(header->pieces[PIECE_ENTRIES].size / sizeof *entries);
    uint32_t found = count_below(entries, count, sizeof *entries, function - module->bias);
    return found < count && entries[found].origin == function - module->bias
               ? module->bias + entries[found].address
               : function;
}

/* A slot that the loader has yet to fill will most likely get the guess. */
static void fill_cells(const Process *process, const Loaded *caller, const Binding *binding,
                       uint64_t held, uint64_t cells[CELL_KINDS])
{
    const Loaded *guessed = guessed_provider(process, caller, binding);
    uint64_t guess = guessed ? guessed->bias + binding->function : EMPTY_CELL;
    bool is_filled = held && held != binding->unbound && held != caller->bias + binding->unbound;
    uint64_t function = is_filled ? held : guess;
    const Loaded *provider = module_holding(process, function);
    cells[CELL_FUNCTION] = function;
    cells[CELL_TARGET] = provider && outlives(process, provider, caller, binding)
                             ? copy_of(provider, function)
                             : function;
    /* Heads come from the file, and a module whose code has been changed has no package. */
    cells[CELL_INLINED] = guessed && guessed->package && outlives(process, guessed, caller, binding)
                              ? guess
                              : EMPTY_CELL;
}

/* NULL if the slots cannot be read. They lie close together, so they are read at once. */
static const uint64_t *find_cells(const Process *process, const Loaded *module, uint32_t count,
                                  Arena *scratch)
{
    const Binding *bindings = package_piece(module->package->header, PIECE_BINDINGS);
    AddressRange range = {UINT64_MAX, 0};
    for (uint32_t i = 0; i < count; i++)
        range = (AddressRange){MIN(range.start, bindings[i].slot),
                               MAX(range.end, bindings[i].slot + WORD_BYTES)};
    uint64_t *slots = arena_reserve(scratch, range.end - range.start, 1);
    if (!process_read(process, module->bias + range.start, slots, range.end - range.start))
        return NULL;
    uint64_t *cells = arena_array(scratch, uint64_t, (size_t)count * CELL_KINDS);
    for (size_t i = 0; i < count; i++)
        fill_cells(process, module, &bindings[i],
                   slots[(bindings[i].slot - range.start) / WORD_BYTES], cells + i * CELL_KINDS);
    return cells;
}

/* A write that is cut off ends between two pages, so it must not be inside an instruction. */
static bool shorten(uint8_t *page, uint64_t field, uint64_t value)
{
    int64_t distance = (int64_t)(value - field - sizeof(int32_t));
    uint64_t offset = field % PAGE_BYTES;
    return distance == (int32_t)distance && offset >= DIRECT_FORM_LEAD &&
           offset + sizeof(int32_t) <= PAGE_BYTES &&
           name_directly(page + offset, (int32_t)distance);
}

/* Where a cell's value is within reach, the code names it instead of the cell. */
static void shorten_uses(const Process *process, const Loaded *module, const uint64_t *cells)
{
    const PackageHeader *header = module->package->header;
    const uint8_t *text = package_piece(header, PIECE_TEXT);
    const CellUse *use = package_piece(header, PIECE_CELL_USES),
                  *end = use + header->pieces[PIECE_CELL_USES].size / sizeof *use;
    uint8_t page[PAGE_BYTES];
    while (use < end) {
        uint32_t start = use->field - use->field % PAGE_BYTES;
        bool has_changed = false;
        memcpy(page, text + start, sizeof page);
        for (; use < end && use->field - start < PAGE_BYTES; use++)
            has_changed |= cells[use->cell] != EMPTY_CELL &&
                           shorten(page, module->overlay.text + use->field, cells[use->cell]);
        if (has_changed)
            process_write(process, module->overlay.text + start, page, sizeof page);
    }
}

static void bind_module(const Process *process, const Loaded *module, Arena *scratch)
{
    const Piece *pieces = module->package->header->pieces;
    uint32_t count = (uint32_t)(pieces[PIECE_BINDINGS].size / sizeof(Binding));
    const uint64_t *cells = count ? find_cells(process, module, count, scratch) : NULL;
    if (cells && process_write(process, module->bias + pieces[PIECE_DATA].address, cells,
                               (size_t)count * CELL_KINDS * sizeof *cells))
        shorten_uses(process, module, cells);
}

void bind_new_modules(Process *process, bool are_permanent)
{
    Arena scratch = {0};
    VEC_EACH (module, &process->modules)
        module->is_permanent |= are_permanent || !module->file->facts.position_independent;
    VEC_EACH (module, &process->modules) {
        if (module->package && !module->is_bound)
            bind_module(process, module, &scratch);
        module->is_bound = true;
    }
    arena_free(&scratch);
}
