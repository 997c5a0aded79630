#include "code/stubs.h"

uint64_t stub_slot(const Module *module, Decoder *decoder, uint64_t address)
{
    Bytes code = module_bytes_at(module, address);
    const Shape *shape = decode(decoder, code.data, code.size);
    size_t offset = shape && shape->operation == OP_END_BRANCH ? shape->length : 0;
    if (offset)
        shape = decode(decoder, code.data + offset, code.size - offset);
    if (!shape || shape->flow != FLOW_INDIRECT_JUMP)
        return 0;
    return shape_target(shape, code.data + offset, address + offset);
}
