#include "code/fingerprint.h"

#include "code/imports.h"

/* A larger one may be an address. */
enum { LARGEST_NUMBER = 0xffff };

static uint32_t mix(uint32_t hash, uint32_t value)
{
    hash = (hash ^ value) * 0x9e3779b1U;
    return hash ^ hash >> 15;
}

static uint32_t small_number(int64_t value)
{
    return value >= -LARGEST_NUMBER && value <= LARGEST_NUMBER ? (uint32_t)value : 0;
}

static uint32_t mix_instruction(uint32_t hash, const Instruction *instruction)
{
    const Shape *shape = instruction->shape;
    hash = mix(hash, shape->mnemonic);
    hash = mix(hash, (shape->reads & GENERAL_REGISTERS) | shape->writes << REGISTER_COUNT);
    if (shape->base != RIP && shape->base != RSP)
        hash = mix(hash, small_number(shape_displacement(shape, instruction->bytes)));
    if (!shape_is_direct_transfer(shape))
        hash = mix(hash, small_number(shape_immediate(shape, instruction->bytes)));
    return hash;
}

static uint32_t hash_of_import(const Function *function, const Block *block)
{
    const Program *program = function->program;
    const Region *callee = block->callee ? program_region_at(program, block->callee) : NULL;
    const char *name = callee ? callee->import : NULL;
    if (!callee && block->end == END_CALL)
        import_slot(program->module, block_last(block)->target, &name);
    uint32_t hash = 0;
    for (; name && *name; name++)
        hash = mix(hash, (uint8_t)*name);
    return hash;
}

uint32_t block_fingerprint(const Function *function, const Block *block)
{
    uint32_t strict = hash_of_import(function, block), loose = strict;
    for (uint32_t i = 0; i < block->instruction_count; i++) {
        const Shape *shape = block->instructions[i].shape;
        if (shape_is_padding(shape) || shape->flow == FLOW_JUMP)
            continue;
        /* A branch is the same when it is inverted. */
        strict = shape->flow == FLOW_BRANCH ? mix(strict, shape->condition | 1U)
                                            : mix_instruction(strict, &block->instructions[i]);
        if (shape->flow != FLOW_BRANCH && shape->operation != OP_MOVE)
            loose += mix(0, shape->mnemonic);
    }
    return (strict & 0xffff0000U) | (loose & 0xffffU);
}
