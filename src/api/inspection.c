#include "api/inspection.h"

#include <pthread.h>

#include "base/naming.h"
#include "base/text.h"
#include "code/stubs.h"
#include "host/host.h"

static pthread_mutex_t list_lock = PTHREAD_MUTEX_INITIALIZER;
static Inspection *inspections;

void inspection_begin(Inspection *inspection)
{
    pthread_mutex_lock(&list_lock);
    inspection->next = inspections;
    inspections = inspection;
    pthread_mutex_unlock(&list_lock);
}

void inspection_end(Inspection *inspection)
{
    pthread_mutex_lock(&list_lock);
    Inspection **link = &inspections;
    while (*link != inspection)
        link = &(*link)->next;
    *link = inspection->next;
    pthread_mutex_unlock(&list_lock);
    source_map_free(&inspection->sources);
    arena_free(&inspection->operands.arena);
    arena_free(&inspection->arena);
}

Inspection *inspection_of(const hone_module *handle, const char *function)
{
    pthread_mutex_lock(&list_lock);
    Inspection *inspection = inspections;
    while (inspection && inspection->handle != handle)
        inspection = inspection->next;
    pthread_mutex_unlock(&list_lock);
    if (!handle)
        host_misuse(function, "the hone_module is NULL");
    if (!inspection)
        host_misuse(function, "the module's code is not being visited; ask in hone_on_module, and "
                              "keep the answer with hone_module_set_data");
    return inspection;
}

Inspection *inspection_of_program(const Program *program)
{
    Inspection *found = NULL;
    pthread_mutex_lock(&list_lock);
    for (Inspection *each = inspections; each; each = each->next)
        if (each->program == program ||
            (!found && !each->program && each->module == program->module))
            found = each;
    pthread_mutex_unlock(&list_lock);
    return found;
}

const char *keep_text(Inspection *inspection, const char *text)
{
    return inspection->is_standalone ? arena_copy(&inspection->arena, text, strlen(text) + 1, 1)
                                     : host_keep_text(text);
}

static const char *make_name(Inspection *inspection, TextKind kind, const char *text)
{
    char demangled[MAX_DEMANGLED_BYTES];
    if (kind != TEXT_PLAIN)
        text = display_text(&inspection->arena, demangle(text, true, demangled) ? demangled : text);
    return keep_text(inspection,
                     kind == TEXT_STUB ? arena_printf(&inspection->arena, "%s@plt", text) : text);
}

const char *keep_name(Inspection *inspection, TextKind kind, const char *text)
{
    uint64_t key = (uint64_t)(uintptr_t)text << 2 | kind;
    uint32_t number = map_get(&inspection->kept_numbers, key);
    if (number != NO_INDEX)
        return inspection->kept.items[number];
    const char *name = make_name(inspection, kind, text);
    map_put(&inspection->arena, &inspection->kept_numbers, key, inspection->kept.count);
    vec_push(&inspection->arena, &inspection->kept, name);
    return name;
}

const char *entry_symbol(Program *program, const Region *entry)
{
    const Module *module = program->module;
    if (entry->is_stub)
        return slot_symbol(module, long_stub_slot(module, &program->decoders[0], entry->start));
    const Symbol *symbol = module_function_at(module, entry->start);
    return symbol && symbol->name[0] ? symbol->name : NULL;
}

const char *entry_name(Inspection *inspection, const Region *entry, bool as_import)
{
    const char *symbol = entry_symbol(inspection->program, entry);
    if (symbol)
        return keep_name(inspection, entry->is_stub && !as_import ? TEXT_STUB : TEXT_DEMANGLED,
                         symbol);
    if (!inspection->unnamed)
        inspection->unnamed =
            arena_array(&inspection->arena, const char *, inspection->program->regions.count);
    const char **name = &inspection->unnamed[region_number(inspection->program, entry)];
    if (!*name)
        *name = keep_text(inspection, arena_printf(&inspection->arena, UNNAMED_FUNCTION_FORMAT,
                                                   (unsigned long long)entry->start));
    return *name;
}

hone_source_line source_line_at(Inspection *inspection, uint64_t address)
{
    SourceMap *map = &inspection->sources;
    Error unused;
    if (!inspection->has_read_sources &&
        !source_map_read(map, &(Search){0}, inspection->module, NULL, &unused))
        *map = (SourceMap){0};
    inspection->has_read_sources = true;
    const SourceRow *row = map->rows.count ? source_row_at(map, address) : NULL;
    if (!row || row->position.file == NO_INDEX)
        return (hone_source_line){0};
    return (hone_source_line){
        keep_name(inspection, TEXT_PLAIN, map->files.items[row->position.file]), row->position.line,
        row->position.column};
}
