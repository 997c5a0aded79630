#include "rewrite/versions.h"

#include "passes/milestones.h"

enum { FIXED_BYTES = 64 << 10, BYTES_PER_PART = 160, BYTES_PER_SITE = 24, BYTES_PER_HANDLER = 16 };

static void leave_patched_functions(Copier *copier, const AddressVec *patches)
{
    Program *program = &copier->program;
    VEC_EACH (address, patches) {
        const Region *region = program_region_at(program, *address);
        copier_pin(copier, *address, MAX_PATCH_BYTES);
        for (uint32_t i = region ? region->family : NO_INDEX; i != NO_INDEX;
             i = program->regions.items[i].next_in_family)
            copier->reasons[i] = program->regions.items[i].reason = REASON_NOT_SELECTED;
    }
}

bool versions_open(Copier *copier, const Module *module, Destination destination,
                   const AddressVec *foreign_patches, Error *err)
{
    if (!copier_open(copier, module, destination, program_survey, err))
        return false;
    copier_find_tables(copier, NULL);
    leave_patched_functions(copier, foreign_patches);
    copier->destination.lone_return = find_lone_return(&copier->program, NULL, destination);
    copier_pin(copier, copier->destination.lone_return, 1);
    copier_clear(copier);
    return true;
}

static Reason cut_down(void *context, Function *function, Arena *kept)
{
    Wish *const *wishes = context;
    (void)kept;
    cut_down_to_milestones(function,
                           &wishes[region_number(function->program, function->entry)]->milestones);
    return REASON_NONE;
}

LinkInput version_that_meters(Copier *copier, Wish *const *wishes)
{
    IndexVec functions = {0};
    VEC_EACH (number, &copier->program.functions)
        if (wishes[*number] && wishes[*number]->milestones.count)
            vec_push(&copier->arena, &functions, *number);
    copier_copy(copier, &functions, cut_down, (void *)wishes);
    VEC_EACH (number, &functions)
        if (copier->copies[*number])
            copier->copies[*number]->is_partial = true;
    return copier_prepare_link(copier, &functions);
}

static uint64_t size_of_handlers(const Handlers *handlers)
{
    return handlers
               ? (uint64_t)BYTES_PER_HANDLER * (handlers->actions.count + handlers->types.count +
                                                handlers->specifications.count)
               : 0;
}

uint64_t version_size(const LinkInput *input)
{
    uint64_t size = FIXED_BYTES;
    for (uint32_t i = 0; i < input->copy_count; i++) {
        const Copy *copy = input->copies[i];
        for (const Fragment *part = copy->parts; part < copy->parts + PART_COUNT; part++)
            if (part->size)
                size += BYTES_PER_PART + part->size + part->unwind_size +
                        (uint64_t)BYTES_PER_SITE * part->site_count +
                        size_of_handlers(copy->handlers);
    }
    return align_up(size, PAGE_BYTES);
}

void version_describe(const LinkInput *input, Buffer *out)
{
    for (uint32_t i = 0; i < input->copy_count; i++) {
        const Copy *copy = input->copies[i];
        write_uleb(out, copy->entry->start);
        write_byte(out, copy->is_partial);
        for (const Fragment *part = copy->parts; part < copy->parts + PART_COUNT; part++) {
            write_uleb(out, part->size);
            write_uleb(out, part->fixup_count);
            if (part->size)
                write_bytes(out, part->bytes, part->size);
            if (part->fixup_count)
                write_bytes(out, part->fixups, part->fixup_count * sizeof *part->fixups);
        }
        VEC_EACH (label, &copy->labels)
            write_uleb(out, label->origin);
    }
}
