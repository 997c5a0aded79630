#include "emit/cells.h"

static void gather_from(const Fragment *fragment, uint64_t image, IndexMap *positions,
                        Overlay *overlay, Arena *scratch)
{
    for (uint32_t i = 0; i < fragment->fixup_count; i++) {
        if (fragment->fixups[i].kind != FIXUP_CELL)
            continue;
        uint32_t code =
            (uint32_t)signed_field(fragment->bytes + fragment->fixups[i].offset, FIELD_BYTES);
        uint32_t slot = code - code % SLOT_ALIGNMENT;
        if (map_get(positions, slot) != NO_INDEX)
            continue;
        map_put(scratch, positions, slot, overlay->live.bindings.count);
        vec_push(&overlay->arena, &overlay->live.bindings, (Binding){.slot = image + slot});
    }
}

IndexMap gather_cells(const LinkInput *input, Overlay *overlay, Arena *scratch)
{
    IndexMap positions = {0};
    for (uint32_t i = 0; input->destination.way != INTO_FILE && i < input->copy_count; i++)
        for (PartKind part = PART_HOT; part < CODE_PART_COUNT; part++)
            gather_from(&input->copies[i]->parts[part], cell_origin(input->program->module),
                        &positions, overlay, scratch);
    return positions;
}

uint64_t use_cell(Overlay *overlay, const IndexMap *positions, uint32_t code, uint64_t field)
{
    uint32_t kind = code % SLOT_ALIGNMENT;
    uint32_t cell = map_get(positions, code - kind) * CELL_KINDS + kind;
    vec_push(&overlay->arena, &overlay->live.cell_uses,
             (CellUse){(uint32_t)(field - overlay->text.address), cell});
    return overlay->data.address + cell * sizeof(uint64_t);
}
