#include "emit/load_notice.h"

#include <hone/marks.h>

#include "x86/encode.h"

enum { SIZE = 256 };

static const uint8_t BEFORE_SLOT[] = {HONE_BEFORE_SLOT_}, AFTER_SLOT[] = {HONE_AFTER_SLOT_};
static const Register ARGUMENTS[] = {RDI, RSI, RDX};

uint32_t load_notice_size(const Module *module)
{
    return module_serves_as_library(module) && module_dynamic_value(module, DT_INIT) ? SIZE : 0;
}

void patch_number(Overlay *overlay, uint64_t address, uint32_t number)
{
    Patch patch = {address, sizeof number, {0}};
    memcpy(patch.bytes, &number, sizeof number);
    vec_push(&overlay->arena, &overlay->patches, patch);
}

static void add(Buffer *code, Encoding encoding)
{
    write_bytes(code, encoding.bytes, encoding.length);
}

/* The last four bytes become the distance to `target`, which counts from the start of the code. */
static void aim(Buffer *code, uint64_t target)
{
    uint32_t distance = (uint32_t)(target - code->size);
    memcpy(code->data + code->size - sizeof distance, &distance, sizeof distance);
}

static void write_initializer(Buffer *code, uint64_t old_initializer)
{
    add(code, INDIRECT_TARGET_MARK);
    for (size_t i = 0; i < COUNT(ARGUMENTS); i++)
        add(code, encode_push(ARGUMENTS[i]));
    add(code, encode_call());
    aim(code, 0);
    for (size_t i = COUNT(ARGUMENTS); i-- > 0;)
        add(code, encode_pop(ARGUMENTS[i]));
    add(code, encode_jump(false, 0));
    aim(code, old_initializer);
}

void add_load_notice(const Module *module, uint64_t slot, Overlay *overlay)
{
    uint64_t start = overlay->text.address;
    const Elf64_Dyn *tag = module_dynamic_tag(module, DT_INIT);
    Buffer code = {0};
    write_bytes(&code, BEFORE_SLOT, sizeof BEFORE_SLOT);
    write_unsigned(&code, 0, sizeof(uint32_t));
    aim(&code, slot - start);
    write_bytes(&code, AFTER_SLOT, sizeof AFTER_SLOT);
    patch_number(overlay,
                 module_segment(module, PT_DYNAMIC)->p_vaddr +
                     (uint64_t)(tag - module->dynamic.items) * sizeof *tag +
                     offsetof(Elf64_Dyn, d_un),
                 (uint32_t)(start + code.size));
    write_initializer(&code, tag->d_un.d_ptr - start);

    memcpy((uint8_t *)overlay->text.bytes.data, code.data, code.size);
    vec_push(&overlay->arena, &overlay->symbols,
             (OverlaySymbol){start, code.size, 0, "hone_loaded", false});
    vec_sort_by_address(&overlay->symbols);
    buffer_free(&code);
}
