#include "live/sample_origins.h"

#include "code/shape_at.h"
#include "elf/notes.h"

/* Nothing that is executable lies above the copies. */
static AddressRange find_copies(const Module *module)
{
    const Elf64_Shdr *text = module_section(module, ".hone.text");
    if (text)
        return (AddressRange){text->sh_addr, text->sh_addr + text->sh_size};
    return !module->section_names && module->code.count > 1 ? vec_last(&module->code)
                                                            : (AddressRange){0};
}

Translator translator_open(const Module *module, Decoder *decoder, Arena *arena)
{
    if (!module->made_by_hone)
        return (Translator){.module = module};
    const Elf64_Shdr *section = module_section(module, ORIGINS_SECTION);
    Bytes map = section ? module_section_bytes(module, section) : (Bytes){0};
    return (Translator){module, find_copies(module), origins_open(map, arena), decoder};
}

uint64_t translator_skip_patch(const Translator *translator, uint64_t address)
{
    if (!translator->copies.end || range_contains(translator->copies, address))
        return address;
    const Shape *shape = shape_at(translator->module, translator->decoder, address);
    if (!shape || shape->flow != FLOW_JUMP)
        return address;
    uint64_t target =
        shape_target(shape, module_bytes_at(translator->module, address).data, address);
    return range_contains(translator->copies, target) ? target : address;
}

static bool is_left_out(const Shape *shape)
{
    return shape && (shape_is_padding(shape) || shape->operation == OP_END_BRANCH);
}

/* A copy has the block's instructions at their old distances, up to the jumps and padding that end
 * it. Those are written anew, so all of them stand for the first. */
static uint64_t offset_in_block(const Translator *translator, uint64_t start, uint64_t address)
{
    uint64_t offset = 0;
    for (const Shape *shape;
         (shape = shape_at(translator->module, translator->decoder, start + offset));
         offset += shape->length) {
        if (shape_is_padding(shape) ||
            (shape_is_direct_transfer(shape) && shape->flow != FLOW_CALL))
            break;
        if (address < start + offset + shape->length)
            return address - start;
    }
    return offset;
}

uint64_t translate_address(Translator *translator, uint64_t address)
{
    if (!range_contains(translator->copies, address))
        return address;
    const CopiedBlock *block = origins_find(&translator->map, address);
    if (!block)
        return 0;
    uint64_t start = block->origin;
    if (block->is_one_instruction)
        return start;
    if (address > block->copy.start &&
        !is_left_out(shape_at(translator->module, translator->decoder, block->copy.start)))
        for (const Shape *shape;
             is_left_out(shape = shape_at(translator->module, translator->decoder, start));)
            start += shape->length;
    return start + offset_in_block(translator, block->copy.start, address);
}

uint64_t translator_end_of_run(Translator *translator, uint64_t address)
{
    const CopiedBlock *block = origins_find(&translator->map, address);
    return block ? block->copy.end : UINT64_MAX;
}

bool original_identity(const Module *module, uint8_t identity[MODULE_IDENTITY_BYTES],
                       Bytes *build_id)
{
    Note note;
    if (!module_find_note(module, HONE_NOTE_OWNER, HONE_NOTE_TYPE, &note))
        return false;
    Reader reader = reader_over(note.description);
    read_unsigned(&reader, sizeof(uint32_t)); /* the purpose */
    Bytes stored = read_bytes(&reader, MODULE_IDENTITY_BYTES);
    if (reader.failed)
        return false;
    memcpy(identity, stored.data, MODULE_IDENTITY_BYTES);
    *build_id = read_bytes(&reader, reader_remaining(&reader));
    return true;
}
