/* direct_pointers.c - makes a copy's start the address of its function, so that a call through a
 * pointer need not pass the patch in the original. All references to a function change, or none.
 *
 * This is for files only. A running process has pointers in its heap, its registers and its other
 * modules; and a package must leave a module that works once the overlay is taken away. */
#include "code/function_pointers.h"
#include "rewrite/module_passes.h"
#include "x86/encode.h"

enum { MAX_ALIGNMENT = 64 };

static bool starts_with_end_branch(Decoder *decoder, Bytes code)
{
    const Shape *first = decode(decoder, code.data, code.size);
    return first && first->operation == OP_END_BRANCH;
}

/* C++ tells a pointer to a member by its low bit, and other tags take more. A function that asks
 * for more than is usual raises its section's alignment. */
static uint64_t alignment_of(const Module *module, const Region *entry)
{
    const Elf64_Shdr *text = module_section(module, ".text");
    uint64_t bits = entry->start | MAX(text ? text->sh_addralign : 0, POINTER_ALIGNMENT);
    return bits & -bits;
}

static bool can_stand_in(ModuleRun *run, const Copy *copy)
{
    Program *program = &run->copier->program;
    const Fragment *hot = &copy->parts[PART_HOT];
    Decoder *decoder = &program->decoders[0];
    /* A copy of a table holds the original's addresses for the code outside its function. */
    return manager_allows(run->manager, &DIRECT_POINTERS, copy->entry) &&
           alignment_of(program->module, copy->entry) <= MAX_ALIGNMENT &&
           !addresses_contain(&run->copier->table_targets, copy->entry->start) &&
           (starts_with_end_branch(decoder, (Bytes){hot->bytes, hot->size}) ||
            !starts_with_end_branch(decoder, module_bytes_at(program->module, copy->entry->start)));
}

/* Passes may have made other uses of an address than the original has. */
static void check_copy(FunctionPointers *pointers, const Copy *copy)
{
    for (const Fragment *part = copy->parts; part < copy->parts + CODE_PART_COUNT; part++)
        for (const Fixup *fixup = part->fixups; fixup < part->fixups + part->fixup_count; fixup++)
            if (fixup->kind == FIXUP_ORIGINAL && !fixup_takes_address(part, *fixup))
                keep_address(pointers, fixup_original_target(part, *fixup));
}

static uint32_t *list_fields(ModuleRun *run, const FunctionPointers *pointers)
{
    Copier *copier = run->copier;
    uint32_t *counts = arena_array(&copier->arena, uint32_t, copier->program.regions.count);
    VEC_EACH (field, &pointers->fields) {
        uint32_t number = region_number(&copier->program, field->entry);
        counts[number]++;
        if (pointers->can_change[number])
            vec_push(&copier->arena, &run->input->pointers, *field);
    }
    return counts;
}

static void stand_in(const Module *module, Copy *copy)
{
    uint64_t alignment = alignment_of(module, copy->entry);
    copy->parts[PART_HOT].alignment = (uint8_t)MAX(copy->parts[PART_HOT].alignment, alignment);
    copy->is_pointed_to = true;
}

void direct_pointers(ModuleRun *run)
{
    const Program *program = &run->copier->program;
    Copy *const *copies = run->input->copies, *const *end = copies + run->input->copy_count;
    if (run->input->destination.way != INTO_FILE || copies == end)
        return;
    bool *wanted = arena_array(&run->copier->arena, bool, program->regions.count);
    for (Copy *const *copy = copies; copy < end; copy++)
        wanted[region_number(program, (*copy)->entry)] = can_stand_in(run, *copy);
    FunctionPointers pointers = find_function_pointers(program, wanted, &run->copier->arena);
    for (Copy *const *copy = copies; copy < end; copy++)
        check_copy(&pointers, *copy);

    const uint32_t *field_counts = list_fields(run, &pointers);
    for (Copy *const *copy = copies; copy < end; copy++) {
        uint32_t number = region_number(program, (*copy)->entry);
        if (pointers.can_change[number]) {
            stand_in(program->module, *copy);
            copy_changed(run, &DIRECT_POINTERS, *copy, MAX(field_counts[number], 1));
        }
    }
}
